"""Color and texture at several scales, pooled over each basin and over its neighborhood.

No feature depends on orientation, and each depends only on the pixels near its basin. The order
of the columns is part of the model format. benchmarks/quality_teaching.py scores the constants.
"""

import math
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..filters.separable import filter_gaussian
from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array
from ..runtime.memory import check_memory
from ..runtime.progress import check_cancelled, report_progress
from .cell_grid import CellGrid
from .derivative_responses import (
    LOCAL_COLUMNS,
    WINDOW_COLUMNS,
    average_responses,
    describe_local_responses,
    describe_window_responses,
)

SCALES = (1, 2, 4, 8, 16)  # Gaussian sigmas, in pixels of the finest axis
WINDOWS = (4, 8, 16)  # sigmas over which the responses of at most half that scale are averaged

_FINE_SCALES = SCALES[:2]  # their features are also diffused along the basin graph
_CONTEXT_SCALE = 32  # the sigma of one more average of RGB colors; gray images gain nothing by it
_DIFFUSION_STEPS = (4, 16)  # added one after the other
_MAX_TEXTURE_CHANNELS = 4  # with more, as with RGB, only the mean of the channels has texture
_CELLS_PER_SIGMA = 2


def count_multiscale_features(channel_count: int, is_rgb: bool) -> int:
    """Return the number of columns of `compute_multiscale_features`."""
    texture_count = channel_count if _has_texture_per_channel(channel_count, is_rgb) else 1
    window_count = sum(len(_get_windows(scale)) for scale in SCALES)
    per_scale = 2 * channel_count + texture_count * LOCAL_COLUMNS
    fine_count = 2 * channel_count + len(_FINE_SCALES) * per_scale
    coarse_count = (len(SCALES) - len(_FINE_SCALES)) * per_scale
    window_columns = texture_count * window_count * WINDOW_COLUMNS
    context_count = channel_count if is_rgb else 0
    return (1 + len(_DIFFUSION_STEPS)) * fine_count + coarse_count + window_columns + context_count


def compute_multiscale_features(oversegmentation: Oversegmentation, diffusion: Any) -> Array:
    """Return one float32 row for each of the basins 1..n. The first C columns are its color.

    `diffusion` is the sparse matrix of one edge-preserving averaging step on the basin graph.
    """
    image = oversegmentation.image
    column_count = count_multiscale_features(image.channel_count, image.is_rgb)
    shape = len(oversegmentation.statistics.sizes), column_count
    check_memory(
        4 * math.prod(shape),
        f"Learning from {shape[0]:,} basins",
        "Raise `level` or `min_size`, select fewer channels, or crop the image.",
    )
    features = np.empty(shape, np.float32, order="F")  # trees read one column at a time
    stop = 0
    for block in _iterate_feature_blocks(oversegmentation, diffusion):
        start, stop = stop, stop + block.shape[1]
        features[:, start:stop] = block
        report_progress("Measuring texture", stop / column_count)
    return features


def _has_texture_per_channel(channel_count: int, is_rgb: bool) -> bool:
    return not is_rgb and channel_count <= _MAX_TEXTURE_CHANNELS


def _get_windows(scale: int) -> list[int]:
    return [window for window in WINDOWS if window >= 2 * scale]


def _iterate_feature_blocks(oversegmentation: Oversegmentation, diffusion: Any) -> Iterator[Array]:
    image = oversegmentation.image
    has_primaries = image.is_rgb and not image.is_lab  # Lab is an opponent space already
    colors = _convert_to_opponent(image.values) if has_primaries else image.values
    pooling = _Pooling(oversegmentation)
    statistics = RegionStatistics(colors, oversegmentation.basins)
    finer_means = statistics.means
    block = np.hstack([finer_means, np.sqrt(statistics.variances)], dtype=np.float32)
    yield from _diffuse_block(block, diffusion)

    grid = CellGrid.from_side(image, 1)
    for scale in SCALES:
        source = grid
        grid = pooling.get_grid(scale)
        colors = grid.downsample_values(colors, source)
        blurred = pooling.blur_values(colors, grid, scale)
        means = pooling.pool_values(blurred, grid)
        local_blocks = [means, finer_means - means]
        finer_means = means
        if image.is_rgb:
            blurred = blurred[:1]
        elif not _has_texture_per_channel(image.channel_count, image.is_rgb):
            blurred = blurred.mean(axis=0, keepdims=True)
        for channel in blurred:
            local_block, *window_blocks = _describe_texture(channel, scale, pooling)
            local_blocks.append(local_block)
            yield from window_blocks
        block = np.hstack(local_blocks, dtype=np.float32)
        yield from _diffuse_block(block, diffusion) if scale in _FINE_SCALES else [block]
    if image.is_rgb:
        yield pooling.pool_values(pooling.blur_values(colors, grid, _CONTEXT_SCALE), grid)


def _convert_to_opponent(rgb: Array) -> Array:
    """Return luminance, red minus blue, and magenta minus green."""
    red, green, blue = rgb
    return np.stack([(red + green + blue) / 3, (red - blue) / 2, (red + blue) / 2 - green])


def _diffuse_block(block: Array, diffusion: Any) -> Iterator[Array]:
    """Yield the block itself, then ever wider averages of it that stop at strong boundaries."""
    yield block
    for step_count in _DIFFUSION_STEPS:
        for _ in range(step_count):
            check_cancelled()
            block = diffusion @ block
        yield block


def _describe_texture(blurred: Array, scale: int, pooling: _Pooling) -> Iterator[Array]:
    """Yield the features of one blurred channel in each basin, then in each window around it."""
    oversegmentation = pooling.oversegmentation
    grid = pooling.get_grid(scale)
    average = partial(average_responses, blurred, pooling.get_cell_lengths(grid) / scale)
    if grid.shape == grid.image_shape:
        # At full resolution the responses are only summed, never stored for each pixel.
        local = average(oversegmentation.basins)[1:]
        grid = pooling.get_grid(max(WINDOWS[0], scale))
        table = average(grid.label_pixels())
    else:
        table = average(np.arange(blurred.size, dtype=np.int32).reshape(blurred.shape))
        local = pooling.get_matrix(grid) @ table
    yield describe_local_responses(local)

    responses = np.ascontiguousarray(table.T).reshape(-1, *grid.shape)
    del table
    for window in _get_windows(scale):
        source = grid
        grid = pooling.get_grid(window)
        responses = grid.downsample_values(responses, source)
        averages = pooling.pool_values(pooling.blur_values(responses, grid, window), grid)
        yield describe_window_responses(averages, local)


class _Pooling:
    """The grids of one oversegmentation, with their cached pooling matrices."""

    def __init__(self, oversegmentation: Oversegmentation) -> None:
        self.oversegmentation = oversegmentation
        self.get_matrix = cache(lambda grid: grid.build_pooling_matrix(oversegmentation))

    def get_grid(self, sigma: int) -> CellGrid:
        return CellGrid.from_side(self.oversegmentation.image, sigma / _CELLS_PER_SIGMA)

    def get_cell_lengths(self, grid: CellGrid) -> Array:
        image = self.oversegmentation.image
        return image.spacing / image.min_spacing * grid.factors

    def blur_values(self, values: Array, grid: CellGrid, sigma: int) -> Array:
        return filter_gaussian(values, sigma / self.get_cell_lengths(grid))

    def pool_values(self, values: Array, grid: CellGrid) -> Array:
        """Return the (basins, C) means of (C, *grid.shape) values."""
        if grid.shape == grid.image_shape:
            return RegionStatistics(values, self.oversegmentation.basins).means
        return self.get_matrix(grid) @ values.reshape(len(values), -1).T
