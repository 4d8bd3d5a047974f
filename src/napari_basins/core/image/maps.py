"""Maps from other tools: a boundary map ("relief") and a probability map ("foreground")."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

type MapName = Literal["relief", "foreground"]
type Maps = Mapping[MapName, Any]  # NumPy or Dask arrays with the image's spatial shape

FOREGROUND_THRESHOLD = 0.5  # probability

# An 8-bit map whose maximum is below this grey level is an empty field, not a scaled probability.
_MAX_EMPTY_UINT8 = 64
# A map whose minimum is below this fraction of its maximum holds logits or signed distances.
_MIN_SIGNED_RATIO = -0.1
# Beside a zero, a label is as large as labels are on average; a probability has fallen far lower.
_MIN_LABEL_EDGE_RATIO = 0.7


def collect_maps(relief: Any = None, foreground: Any = None) -> Maps:
    """Return those of the two maps that are not None, by name."""
    maps: dict[MapName, Any] = {"relief": relief, "foreground": foreground}
    return {name: values for name, values in maps.items() if values is not None}


def check_map(name: MapName, values: Any, image_shape: tuple[int, ...]) -> None:
    """Raise unless `values` is a real array with the spatial shape of its image."""
    if isinstance(values, str):
        raise TypeError(
            f"{name} must be an array, not {values!r}. Read a file with `read`, and select a "
            "built-in relief with `Recipe.replace`."
        )
    if (shape := np.shape(values)) != image_shape:
        hint = " Select one channel of the map." if len(shape) > len(image_shape) else ""
        raise ValueError(
            f"{name} has shape {shape}, but the spatial shape of image is {image_shape}.{hint}"
        )
    if hasattr(values, "dtype") and np.dtype(values.dtype).kind not in "buif":
        raise TypeError(f"{name} must hold real numbers, not {values.dtype}.")


def rescale_maps(maps: Maps, image_shape: tuple[int, ...]) -> Maps:
    """Validate each map, and convert it to float32 in 0..1. A Dask array stays lazy.

    Values in 0..1 are kept, so any part of a rescaled map can be passed here again. Non-finite
    values become 0.
    """
    for name, values in maps.items():
        check_map(name, values, image_shape)
    return {name: _rescale_map(name, values) for name, values in maps.items()}


def _is_label_image(values: Any) -> bool:
    """Return whether an integer map numbers objects, instead of grading a probability."""
    if values.dtype.kind not in "iu" or values.min() != 0:
        return False
    edges = values[..., 1:] * (values[..., :-1] == 0)
    if not (edge_count := int((edges > 0).sum())):
        return False
    mean_value = float(values.sum(dtype=float)) / int((values > 0).sum())
    return float(edges.sum(dtype=float)) / edge_count > _MIN_LABEL_EDGE_RATIO * mean_value


def _rescale_map(name: MapName, values: Any) -> Any:
    if not hasattr(values, "dask"):
        values = np.asarray(values)
    if name == "foreground" and _is_label_image(values):
        values = values > 0
    is_uint8 = values.dtype == np.uint8
    values = values.astype(np.result_type(values.dtype, np.float32))
    is_finite = np.isfinite(values)
    low = float(np.where(is_finite, values, np.inf).min())
    high = float(np.where(is_finite, values, -np.inf).max())
    if low >= 0 and high <= 1:
        low, high = 0, 1
    elif name == "foreground" and low < _MIN_SIGNED_RATIO * high:
        high = max(high, -low)  # so that 0 maps to FOREGROUND_THRESHOLD
        low = -high
    elif is_uint8 and high < _MAX_EMPTY_UINT8 and ((values > low) & (values < high)).any():
        low, high = 0, np.iinfo(np.uint8).max
    elif low == high:
        low = high - 1
    return np.where(is_finite, (values - low) / (high - low), 0).astype(np.float32).clip(0, 1)
