"""Assembling DICOM frames into one array with its geometry."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from .....core.runtime.compilation import Array
from .....core.runtime.progress import emit_warning
from ....geometry import Geometry, compute_normal
from ....image_file import ImageFile
from ...base import ContentError, check_array_memory, translate_errors
from .frames import Frame, read_dataset, read_frames
from .tiles import read_tiled_image

_POSITION_TOLERANCE = 0.01  # millimeters within which two frames are at the same depth
_COSINE_TOLERANCE = 0.01
_GAP_TOLERANCE = 0.1  # of the smallest gap; scanners round positions
_MAX_UPSAMPLING = 10  # resampled slices per stored slice


def read_volume(paths: Sequence[Path]) -> ImageFile:
    """Read the files of one series as ([T,] [Z,] Y, X [, S]), with slices sorted by position."""
    dataset = read_dataset(paths[0])
    if "TotalPixelMatrixColumns" in dataset:
        return read_tiled_image(dataset)
    frames = read_frames(dataset)
    check_array_memory(
        (2 * len(paths) * len(frames), *frames[0].pixels.shape), frames[0].pixels.dtype
    )
    for path in paths[1:]:
        try:
            with translate_errors(path.name, "DICOM"):
                frames += read_frames(read_dataset(path))
        except ValueError as error:
            raise ContentError(str(error).removeprefix("Cannot read ").rstrip(".")) from error
    first = frames[0]
    if not all(
        np.allclose(f.orientation, first.orientation, atol=_COSINE_TOLERANCE) for f in frames
    ):
        raise ContentError("its frames have different orientations, so they form no volume")
    normal = compute_normal(*first.orientation)

    # A classic multi-frame file, such as SPECT or RT dose, keeps its stored direction.
    is_ordered = len(paths) == 1 and "PerFrameFunctionalGroupsSequence" not in dataset
    rows = _arrange_frames(frames, normal, is_ordered)
    pixels = np.stack([frame.pixels for row in rows for frame in row])
    pixels = pixels.reshape(len(rows), -1, *first.pixels.shape)
    origin = np.zeros(3) if rows[0][0].position is None else rows[0][0].position
    slice_step = normal * (first.slice_spacing or first.thickness or 1)
    if pixels.shape[1] > 1 and first.position is not None:
        positions = np.array([frame.position for frame in rows[0]])
        pixels, slice_step = _space_evenly(pixels, positions, min(first.pixel_spacing or (1,)))

    y_step, x_step = first.pixel_spacing or (1, 1)
    affine = np.eye(4)
    affine[:3] = np.c_[
        first.orientation[0] * x_step, first.orientation[1] * y_step, slice_step, origin
    ]
    lengths = {axis: n for axis, n in zip("TZ", pixels.shape, strict=False) if n > 1}
    axes = "".join(lengths) + "YXS"[: first.pixels.ndim]
    unit = "mm" if first.pixel_spacing else None
    geometry = Geometry(axes, affine, unit, is_anatomical=first.position is not None)
    frame_time = dataset.get("FrameTime")
    geometry = geometry.with_time(float(frame_time) if frame_time else None, "ms")
    return ImageFile(pixels.reshape(*lengths.values(), *first.pixels.shape), geometry, "dicom")


def _arrange_frames(frames: list[Frame], normal: Array, is_ordered: bool) -> list[list[Frame]]:
    """Return the frames by time point, then by slice. Frames at one position are time points."""
    if any(frame.position is None for frame in frames):
        return [frames] if frames[0].slice_spacing else [[frame] for frame in frames]
    frames = sorted(frames, key=lambda frame: frame.instance_number)
    positions = np.array([frame.position for frame in frames])
    depths = positions @ normal
    if is_ordered and depths[-1] < depths[0]:
        depths = -depths
    order = np.argsort(depths, kind="stable")
    starts = np.flatnonzero(np.diff(depths[order]) > _POSITION_TOLERANCE) + 1
    columns = [np.sort(indices) for indices in np.split(order, starts)]
    max_offset = min(frames[0].pixel_spacing or (1,))
    if any(np.ptp(positions[indices], axis=0).max() > max_offset for indices in columns):
        raise ContentError("its frames are tiles at different positions in one plane")
    if len({len(indices) for indices in columns}) > 1:
        raise ContentError(
            "some slice positions occur more often than others; files are duplicated or missing"
        )
    return [[frames[index] for index in row] for row in zip(*columns, strict=True)]


def _space_evenly(pixels: Array, positions: Array, max_offset: float) -> tuple[Array, Array]:
    """Return (T, Z, ...) `pixels` on evenly spaced slices, and the (3,) step between those.

    Slices at uneven (Z, 3) `positions` are interpolated linearly, at about the smallest gap.
    """
    offsets = positions - positions[0]
    length = np.linalg.norm(offsets[-1])
    distances = offsets @ offsets[-1] / length
    if np.abs(offsets - np.outer(distances / length, offsets[-1])).max() > max_offset:
        raise ContentError("its slices are shifted against each other, so they form no volume")
    gaps = np.diff(distances)
    if np.ptp(gaps) <= _GAP_TOLERANCE * gaps.min():
        return pixels, offsets[-1] / len(gaps)

    gap_range = f"{gaps.min():.3g} to {gaps.max():.3g} mm apart"
    gap_count = round(length / gaps.min())
    if gap_count > _MAX_UPSAMPLING * len(gaps):
        raise ContentError(
            f"its slices are {gap_range}, so they form no volume; some may be missing"
        )
    shape = (len(pixels), gap_count + 1, *pixels.shape[2:])
    dtype = np.uint8 if pixels.ndim == 5 else np.float32  # color stays 8-bit
    check_array_memory(shape, dtype)
    resampled = np.empty(shape, dtype)
    coordinates = np.interp(np.linspace(0, length, gap_count + 1), distances, range(len(distances)))
    for index, coordinate in enumerate(coordinates):
        lower = min(int(coordinate), len(gaps) - 1)
        weight = coordinate - lower
        resampled[:, index] = (1 - weight) * pixels[:, lower] + weight * pixels[:, lower + 1]
    emit_warning(
        f"The slices are unevenly spaced, {gap_range}; some may be missing. They are "
        f"interpolated to {gap_count + 1} slices at a spacing of {length / gap_count:.3g} mm."
    )
    return resampled, offsets[-1] / gap_count
