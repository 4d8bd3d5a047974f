"""DICOM whole-slide images, whose frames are the tiles of one matrix (PS3.3 C.7.6.17.3)."""

import math
from typing import Any

import numpy as np

from ....geometry import Geometry
from ....image_file import ImageFile
from ...base import ContentError, check_array_memory
from .frames import count_frames, decode_pixels, get_frame_attributes, get_pixel_spacing

type TileIndex = tuple[int, ...]  # optical path, focal plane, first row, first column


def read_tiled_image(dataset: Any) -> ImageFile:
    """Assemble the tiles of one file as ([C,] [Z,] Y, X [, S]). Absent tiles are 0."""
    is_full = dataset.get("DimensionOrganizationType") == "TILED_FULL"
    is_sparse = not is_full and "PerFrameFunctionalGroupsSequence" in dataset
    indices = _locate_sparse_tiles(dataset) if is_sparse else _locate_full_tiles(dataset)
    channel_count, plane_count = (np.max(indices, axis=0)[:2] + 1).tolist()
    height, width = dataset.TotalPixelMatrixRows, dataset.TotalPixelMatrixColumns
    tiles = decode_pixels(dataset)
    shape = (channel_count, plane_count, height, width, *tiles.shape[3:])
    check_array_memory(shape, tiles.dtype)
    pixels = np.zeros(shape, tiles.dtype)
    for tile, (channel, plane, top, left) in zip(tiles, indices, strict=True):
        visible = tile[max(-top, 0) : max(height - top, 0), max(-left, 0) : max(width - left, 0)]
        target = pixels[channel, plane, max(top, 0) :, max(left, 0) :]
        target[: visible.shape[0], : visible.shape[1]] = visible

    measures = get_frame_attributes(dataset, 0, "PixelMeasuresSequence")
    steps = dict(zip("YX", get_pixel_spacing(measures) or (), strict=False))
    steps["Z"] = float(measures.get("SpacingBetweenSlices") or 0)
    lengths = {axis: n for axis, n in zip("CZ", shape, strict=False) if n > 1}
    axes = "".join(lengths) + "YXS"[: tiles.ndim - 1]
    pixels = pixels.reshape(*lengths.values(), *shape[2:])
    return ImageFile(pixels, Geometry.from_steps(axes, steps, "mm"), "dicom")


def _locate_full_tiles(dataset: Any) -> list[TileIndex]:
    grid_shape = (
        int(dataset.get("NumberOfOpticalPaths") or 1),
        int(dataset.get("TotalPixelMatrixFocalPlanes") or 1),
        math.ceil(dataset.TotalPixelMatrixRows / dataset.Rows),
        math.ceil(dataset.TotalPixelMatrixColumns / dataset.Columns),
    )
    if math.prod(grid_shape) != count_frames(dataset):
        raise ContentError(
            f"it declares {math.prod(grid_shape):,} tiles, but has {count_frames(dataset):,}"
        )
    return [
        (channel, plane, row * dataset.Rows, column * dataset.Columns)
        for channel, plane, row, column in np.ndindex(grid_shape)
    ]


def _locate_sparse_tiles(dataset: Any) -> list[TileIndex]:
    rows = []
    for index in range(len(dataset.PerFrameFunctionalGroupsSequence)):
        position = get_frame_attributes(dataset, index, "PlanePositionSlideSequence")
        optical_path = get_frame_attributes(dataset, index, "OpticalPathIdentificationSequence")
        rows.append((
            str(optical_path.get("OpticalPathIdentifier")),
            float(position.get("ZOffsetInSlideCoordinateSystem") or 0),
            position.RowPositionInTotalImagePixelMatrix - 1,
            position.ColumnPositionInTotalImagePixelMatrix - 1,
        ))  # fmt: skip
    identifiers, depths, tops, lefts = zip(*rows, strict=True)
    channels = np.unique(identifiers, return_inverse=True)[1].tolist()
    planes = np.unique(depths, return_inverse=True)[1].tolist()
    return list(zip(channels, planes, tops, lefts, strict=True))
