"""A sample of tiles from several frames or a large one, on which a model is fitted once."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..core.image.multichannel import MultichannelImage
from ..core.image.placement import Placement
from ..core.runtime.compilation import Array
from ..core.runtime.progress import check_cancelled
from .frames import Frame

type TileGrid = list[list[slice]]  # for each spatial axis, the extents of the tiles

MAX_SAMPLE_PIXELS = 1 << 22

# Pixels, by the number of axes. Many small tiles show all classes; objects need room.
_CLASS_TILE_SIDES = {2: 256, 3: 32}
_OBJECT_TILE_SIDES = {2: 512, 3: 128}


def sample_frames(
    frames: Sequence[Frame], finds_classes: bool, anchor: Array | None = None
) -> MultichannelImage:
    """Read the same grid of tiles from each of `frames`, and join them along X.

    Small frames are read whole. One tile covers the (Z, Y, X) position `anchor`, if it is given.
    """
    first = frames[0]
    tile_side = (_CLASS_TILE_SIDES if finds_classes else _OBJECT_TILE_SIDES)[len(first.shape)]
    tiles = _plan_tiles(first.shape, tile_side, MAX_SAMPLE_PIXELS // len(frames))
    if anchor is not None:
        for sides, length, index in zip(tiles, first.shape, anchor[-len(tiles) :], strict=True):
            _move_nearest_tile(sides, length, int(index))

    def read_mosaic(arrays: Iterable[Any]) -> Array:
        return np.asarray(np.concatenate([_join_tiles(array, tiles) for array in arrays], axis=-1))

    pixels = read_mosaic(frame.pixels for frame in frames)
    mask = None if first.mask is None else read_mosaic(frame.mask for frame in frames)
    maps = {name: read_mosaic(frame.rescaled_maps[name] for frame in frames) for name in first.maps}
    image = first.build_image(pixels, mask, first.fingerprint if len(frames) == 1 else None, maps)
    indices = [np.r_[*sides] for sides in tiles]
    indices[-1] = np.tile(indices[-1], len(frames))
    return replace(image, placement=Placement.from_indices(first.shape, indices))


def _plan_tiles(frame_shape: tuple[int, ...], tile_side: int, max_pixels: int) -> TileGrid:
    """Return a grid of evenly spaced tiles with at most `max_pixels` pixels in all."""
    shape = np.array(frame_shape)
    tile_shape = shape if shape.prod() <= max_pixels else np.minimum(shape, tile_side)
    tile_counts = shape // tile_shape
    while math.prod(tile_counts * tile_shape) > max_pixels and tile_counts.max() > 1:
        tile_counts[tile_counts.argmax()] -= 1 + tile_counts.max() // 16
    tiles = []
    for count, length, tile_length in zip(tile_counts, shape, tile_shape, strict=True):
        starts = ((np.arange(count) + 0.5) * length / count - tile_length / 2).astype(int)
        tiles.append([slice(start, start + tile_length) for start in starts])
    return tiles


def _move_nearest_tile(sides: list[slice], axis_length: int, index: int) -> None:
    """Center the nearest of the tile extents `sides` on `index`, as far as the frame allows."""
    tile_length = sides[0].stop - sides[0].start
    start = min(max(index - tile_length // 2, 0), axis_length - tile_length)
    nearest = int(np.argmin([abs(side.start - start) for side in sides]))
    sides[nearest] = slice(start, start + tile_length)


def _join_tiles(array: Any, tiles: TileGrid) -> Any:
    """Concatenate the tiles along the trailing axes of `array`. Dask reads only those tiles."""
    check_cancelled()
    if not tiles:
        return array
    trailing = (slice(None),) * (len(tiles) - 1)
    strips = [_join_tiles(array[..., side, *trailing], tiles[1:]) for side in tiles[0]]
    return np.concatenate(strips, axis=-len(tiles))
