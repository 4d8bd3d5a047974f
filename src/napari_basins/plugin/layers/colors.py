"""A colormap that shows each label in the mean color of its pixels."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Image
from napari.utils.colormaps import CyclicLabelColormap

from ...core.regions.statistics import RegionStatistics
from ...core.runtime.compilation import Array


def build_mean_colormap(
    layers: Sequence[Image], statistics: RegionStatistics, lut: Array
) -> CyclicLabelColormap:
    """Return each label's mean as `layers` display it. `statistics` are those of the basins."""
    labels = lut[1 : len(statistics.sizes) + 1]
    sums = [np.bincount(labels, statistics.sizes * mean, 2) for mean in statistics.means.T]
    means = sums / np.bincount(labels, statistics.sizes, 2).clip(1)
    sample_counts = np.array([3 if layer.rgb else 1 for layer in layers])
    channel_stops = np.cumsum(sample_counts) * (len(means) // sample_counts.sum())
    colors = np.zeros((means.shape[1], 4))
    for layer, layer_means in zip(layers, np.split(means, channel_stops[:-1]), strict=True):
        low, high = layer.contrast_limits
        levels = ((layer_means - low) / (high - low)).clip(0, 1) ** layer.gamma
        colors[:, :3] += levels[:3].T if layer.rgb else layer.colormap.map(levels.mean(0))[:, :3]
    colors[1:, 3] = 1
    return CyclicLabelColormap(colors=colors.clip(0, 1))
