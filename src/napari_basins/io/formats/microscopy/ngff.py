"""The multiscales metadata of OME-NGFF 0.1 to 0.6, to and from a `Geometry`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ....core.image.axes import SPATIAL_AXES
from ....core.runtime.compilation import Array
from ...geometry import Geometry
from ...units import convert_to_common_unit, get_unit_name
from ..base import ContentError

_AXES_BEFORE_0_3 = "tczyx"
_TYPES_BY_NAME = {"t": "time", "c": "channel", "z": "space", "y": "space", "x": "space"}
_COORDINATE_SYSTEM = "physical"


def parse_geometry(multiscale: Any) -> Geometry:
    """Return the geometry of the first level of a multiscales entry."""
    transforms = multiscale["datasets"][0].get("coordinateTransformations") or []
    if "coordinateSystems" in multiscale:  # 0.6: the levels map to the intrinsic system
        output = transforms[0]["output"]
        name = output if isinstance(output, str) else output["name"]
        entries = next(s["axes"] for s in multiscale["coordinateSystems"] if s["name"] == name)
    else:
        entries = multiscale.get("axes") or list(_AXES_BEFORE_0_3)
        transforms = [*transforms, *(multiscale.get("coordinateTransformations") or ())]
    entries = [{"name": entry} if isinstance(entry, str) else entry for entry in entries]
    axes = _assign_letters(entries)
    scale, translation = _compose_transforms(transforms, len(axes))
    units = [entry.get("unit") for entry in entries]
    indices = {axis: axes.index(axis) for axis in SPATIAL_AXES if axis in axes}
    steps, unit = convert_to_common_unit({a: (scale[i], units[i]) for a, i in indices.items()})
    origin, _ = convert_to_common_unit({a: (translation[i], units[i]) for a, i in indices.items()})
    geometry = Geometry.from_steps(axes, steps, unit, origin)
    if "T" not in axes:
        return geometry
    time_index = axes.index("T")
    return geometry.with_time(scale[time_index], units[time_index], translation[time_index])


def format_multiscale(geometry: Geometry, factors: Sequence[Array], version: str) -> dict[str, Any]:
    """Return the multiscales entry of levels "0", "1", ..., which keep every factor-th pixel."""
    axes = []
    for axis in geometry.axes:
        unit_name = get_unit_name(geometry.time_unit if axis == "T" else geometry.unit)
        entry = {"name": axis.lower(), "type": _TYPES_BY_NAME[axis.lower()]}
        axes.append(entry | ({"unit": unit_name} if unit_name else {}))
    scale = [geometry.time_step or 1.0 if a == "T" else geometry.steps[a] for a in geometry.axes]
    origin = {"T": geometry.time_origin, **(geometry.origin if geometry.is_axis_aligned else {})}
    datasets = []
    for level, level_factors in enumerate(factors):
        transforms: list[Any] = [
            {"type": "scale", "scale": (level_factors * scale).tolist()},
            {"type": "translation", "translation": [origin.get(a, 0.0) for a in geometry.axes]},
        ]
        if version == "0.6":
            endpoints = {"input": {"path": str(level)}, "output": {"name": _COORDINATE_SYSTEM}}
            transforms = [{"type": "sequence", "transformations": transforms} | endpoints]
        datasets.append({"path": str(level), "coordinateTransformations": transforms})
    if version == "0.6":
        systems = [{"name": _COORDINATE_SYSTEM, "axes": axes}]
        return {"name": "labels", "coordinateSystems": systems, "datasets": datasets}
    return {"name": "labels", "axes": axes, "datasets": datasets}


def _assign_letters(entries: list[Any]) -> str:
    """Return a letter per axis by its type. Spatial axes with other names than z, y, x are ZYX."""
    names = [entry["name"].lower() for entry in entries]
    types = [e.get("type") or _TYPES_BY_NAME.get(n) for e, n in zip(entries, names, strict=True)]
    spatial_names = [name for name, kind in zip(names, types, strict=True) if kind == "space"]
    if len(spatial_names) not in (2, 3):
        raise ContentError(f"it has {len(spatial_names)} axes of type space, not 2 or 3")
    spatial_axes = SPATIAL_AXES[-len(spatial_names) :]
    if sorted(spatial_names) == sorted(spatial_axes.lower()):
        spatial_axes = "".join(spatial_names).upper()
    spatial_letters = iter(spatial_axes)
    axes = ""
    for kind in types:
        if kind == "space":
            axes += next(spatial_letters)
        else:  # an axis of a custom type holds the channels, unless another does
            is_channel = kind == "channel" or (kind != "time" and "channel" not in types)
            axes += "C" if is_channel and "C" not in axes else "T"
    return axes


def _compose_transforms(transforms: Iterable[Any], ndim: int) -> tuple[Array, Array]:
    """Return the (ndim,) scale and translation of `transforms`, applied in their order."""
    scale = np.ones(ndim)
    translation = np.zeros(ndim)
    for transform in _flatten_sequences(transforms):
        kind = transform["type"]
        if kind == "scale" and "scale" in transform:
            scale *= transform["scale"]
            translation *= transform["scale"]
        elif kind == "translation" and "translation" in transform:
            translation += transform["translation"]
        elif kind != "identity":
            raise ContentError(f"its {kind!r} transformation is not an inline scale or translation")
    return scale, translation


def _flatten_sequences(transforms: Iterable[Any]) -> Iterator[Any]:
    for transform in transforms:
        if transform["type"] == "sequence":
            yield from _flatten_sequences(transform["transformations"])
        else:
            yield transform
