"""Axis strings, such as "TZCYX", which give the meaning of each axis of an array."""

from collections.abc import Sequence
from typing import Any

from ..runtime.compilation import Array

SPATIAL_AXES = "ZYX"
CHANNEL_AXES = "CS"  # S: the samples of a color

_MAX_GUESSED_CHANNEL_COUNT = 4


def validate_axes(axes: str, shape: Sequence[int]) -> str:
    """Return `axes` in upper case if they describe `shape`. Only T may repeat."""
    letters = axes.strip().upper()
    if (
        len(letters) != len(shape)
        or set(letters) - set("TCZYXS")
        or not {"Y", "X"} <= set(letters)
        or any(letters.count(letter) > 1 for letter in "CZYXS")
    ):
        raise ValueError(
            f"The axes {axes!r} do not fit shape {tuple(shape)}. Give one letter per axis: Y and "
            "X, and any of Z (depth), C (channels), S (color samples) and T (time)."
        )
    return letters


def guess_axes(shape: Sequence[int], rgb: bool = False) -> str:
    """Return the most likely axes of `shape`. An axis of length 2 to 4 is taken as channels."""
    if rgb:
        return f"{'T' * (len(shape) - 4)}ZYXS"[-len(shape) :]
    if len(shape) > 2 and 1 < shape[-1] <= _MAX_GUESSED_CHANNEL_COUNT < min(shape[-3:-1]):
        return guess_axes(shape, rgb=True).replace("S", "C")
    letters = ""
    for length in reversed(shape[:-2]):
        if 1 < length <= _MAX_GUESSED_CHANNEL_COUNT and "C" not in letters:
            letters = "C" + letters
        else:
            letters = ("T" if "Z" in letters else "Z") + letters
    return letters + "YX"


def drop_channel_axes(axes: str) -> str:
    """Return `axes` without C and S."""
    return "".join(axis for axis in axes if axis not in CHANNEL_AXES)


def rearrange_axes(array: Any, axes: str, target_axes: str) -> Any:
    """Return a view of a NumPy or Dask array on `target_axes`.

    An axis that only `target_axes` has is inserted with length 1. One that only `axes` has is
    indexed at 0. Repeated letters keep their order.
    """
    array = array[tuple(slice(None) if axis in target_axes else 0 for axis in axes)]
    kept_axes = [axis for axis in axes if axis in target_axes]
    order: list[int] = []
    for axis in target_axes:
        order += [i for i, kept in enumerate(kept_axes) if kept == axis and i not in order][:1]
    return array.transpose(order)[tuple(slice(None) if a in axes else None for a in target_axes)]


def move_channels_first(frame: Any, axes: str) -> Array:
    """Return one frame as (C, *space). T axes must have length 1; space keeps its order."""
    other_indices = [index for index, axis in enumerate(axes) if axis not in SPATIAL_AXES]
    spatial_indices = [index for index, axis in enumerate(axes) if axis in SPATIAL_AXES]
    spatial_shape = [frame.shape[index] for index in spatial_indices]
    return frame.transpose(other_indices + spatial_indices).reshape(-1, *spatial_shape)


def is_rgb(axes: str, shape: Sequence[int]) -> bool:
    """Return whether the only channels are red, green and blue."""
    sizes = dict(zip(axes, shape, strict=True))
    return sizes.get("S") == 3 and sizes.get("C", 1) == 1
