"""Putting one file's array on the pixel grid of another, without interpolation."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..core.image.axes import CHANNEL_AXES, rearrange_axes
from ..core.runtime.compilation import Array
from .geometry import AFFINE_AXES
from .image_file import ImageFile

_INDEX_TOLERANCE = 0.1  # voxels; headers round positions and direction cosines


def align_image(image: ImageFile, like: ImageFile, name: str) -> ImageFile:
    """Return `image` on the grid of `like`: its own channel axes, then ``like.label_axes``.

    If both are in patient coordinates, axes are permuted and flipped to match, and a cropped
    segmentation is padded with 0. Otherwise axes are matched by letter, or else by position.
    """
    channel_sizes = {axis: n for axis, n in image.sizes.items() if axis in CHANNEL_AXES}
    axes = "".join(channel_sizes) + like.label_axes
    shape = (*channel_sizes.values(), *like.label_shape)
    if image.axes.count("T") < 2 and _are_in_patient_space(image, like):
        data = _match_axes(*_reorient(image, like, name), axes, shape)
    else:
        data = _match_axes(image.data, image.axes, axes, shape)
    if data.shape != shape:
        raise ValueError(
            f"{name} has shape {image.data.shape} on the axes {image.axes}, but shape "
            f"{like.label_shape} on the axes {like.label_axes} is expected."
        )
    geometry = replace(like.geometry, axes=axes)
    return replace(image, data=data, geometry=geometry, coarser=(), axes_assumed=False)


def _match_axes(data: Any, axes: str, target_axes: str, target_shape: tuple[int, ...]) -> Any:
    """Return `data` on `target_axes`, or unchanged if it does not fit. Length 1 is ignored."""
    sizes = [(a, n) for a, n in zip(axes, data.shape, strict=True) if n > 1]
    target_sizes = [(a, n) for a, n in zip(target_axes, target_shape, strict=True) if n > 1]
    if sorted(sizes) == sorted(target_sizes) and max(axes.count("T"), target_axes.count("T")) < 2:
        return rearrange_axes(data, axes, target_axes)
    has_same_lengths = [n for _, n in sizes] == [n for _, n in target_sizes]
    has_merged_time = (  # label files have one T axis
        target_axes.count("T") > 1
        and data.shape[-2:] == target_shape[-2:]
        and data.size == np.prod(target_shape)
    )
    return data.reshape(target_shape) if has_same_lengths or has_merged_time else data


def _are_in_patient_space(image: ImageFile, like: ImageFile) -> bool:
    """Return whether both affines locate their arrays; scripts save an identity for none."""
    geometries = (image.geometry, like.geometry)
    if not all(geometry.is_anatomical for geometry in geometries):
        return False
    has_placeholder = any(np.array_equal(abs(g.affine), np.eye(4)) for g in geometries)
    return not has_placeholder or _find_index_map(image, like, allow_crop=False) is not None


def _reorient(image: ImageFile, like: ImageFile, name: str) -> tuple[Any, str]:
    """Return the flipped and padded data of `image`, and the axes of `like` that it is on."""
    index_map = _find_index_map(image, like, allow_crop=image.is_labels)
    if index_map is None:
        raise ValueError(
            f"{name} has another geometry: {_describe_grid(image)}, but {_describe_grid(like)} is "
            "expected. Resample it onto that grid."
        )
    permutation, offsets = index_map
    # Name each of the image's axes after the axis of `like` that it runs along.
    target_rows = abs(permutation).argmax(axis=0)
    letters = {a: AFFINE_AXES[row] for a, row in zip(AFFINE_AXES, target_rows, strict=True)}
    stored_axes = image.axes if "Z" in image.axes else "Z" + image.axes
    axes = "".join(letters.get(axis, axis) for axis in stored_axes)
    data = rearrange_axes(image.data, image.axes, stored_axes)
    padding = [(0, 0)] * data.ndim
    for row, axis in enumerate(AFFINE_AXES):
        index = axes.index(axis)
        start = offsets[row]
        if permutation[row].sum() < 0:
            data = np.flip(data, index)
            start -= data.shape[index] - 1
        padding[index] = (start, like.sizes.get(axis, 1) - start - data.shape[index])
    if np.any(padding):
        data = np.pad(data, padding)
    return data, axes


def _find_index_map(
    image: ImageFile, like: ImageFile, allow_crop: bool
) -> tuple[Array, list[int]] | None:
    """Return the signed (3, 3) permutation and the offsets from indices of `image` to `like`.

    Return None unless the voxels of `image` coincide with all those of `like`, or with
    `allow_crop` with some.
    """
    affine, target_affine = (item.geometry.convert_unit("mm").affine for item in (image, like))
    matrix = np.linalg.solve(target_affine, affine)[:3]
    last_index, last_target_index = (
        np.array([item.sizes.get(axis, 1) - 1 for axis in AFFINE_AXES]) for item in (image, like)
    )
    permutation = np.zeros((3, 3), int)
    rows = abs(matrix[:, :3]).argmax(axis=0)
    permutation[rows, range(3)] = np.sign(matrix[rows, range(3)])
    offsets = np.rint(matrix[:, 3]).astype(int)
    error = abs(matrix[:, :3] - permutation) @ last_index + abs(matrix[:, 3] - offsets)
    if len(set(rows)) < 3 or error.max() > _INDEX_TOLERANCE:
        return None
    low, high = np.sort([offsets, permutation @ last_index + offsets], axis=0)
    is_inside = (low >= 0).all() and (high <= last_target_index).all()
    is_whole = not low.any() and (high == last_target_index).all()
    return (permutation, offsets.tolist()) if is_whole or (allow_crop and is_inside) else None


def _describe_grid(image: ImageFile) -> str:
    geometry = image.geometry.convert_unit("mm")
    directions = (geometry.directions.T.round(3) + 0).tolist()
    spacing = ", ".join(f"{step:.4g}" for step in geometry.spacing)
    origin = ", ".join(f"{position + 0:.5g}" for position in geometry.origin.values())
    return (
        f"shape {image.label_shape}, spacing ({spacing}), origin ({origin}), "
        f"directions {directions}"
    )
