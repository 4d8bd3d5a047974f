"""The intensity statistics of each label."""

import numpy as np

from ..image.multichannel import MultichannelImage
from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_parallel
from .shape import Table


def measure_intensity(labels: Array, label_count: int, image: MultichannelImage) -> Table:
    """Return the statistics of each channel over the (Z, Y, X) int32 labels 1..`label_count`.

    Pixels outside the image's mask are left out. A label without any other gets NaN.
    """
    valid_labels = labels if image.mask is None else labels * image.mask
    statistics = RegionStatistics(image.to_float().values, valid_labels)
    sorted_values, offsets = statistics.sorted_values
    medians = np.zeros((image.channel_count, len(offsets) - 1))
    map_parallel(
        lambda channel: _select_medians(sorted_values[channel], offsets, medians[channel]),
        range(image.channel_count),
    )
    columns = {
        "mean": statistics.means,
        "median": medians.T,
        "sum": statistics.means * statistics.sizes[:, np.newaxis],
        "std": np.sqrt(statistics.variances),
        "min": statistics.minima,
        "max": statistics.maxima,
    }
    if image.values.dtype.kind != "f":
        columns["sum"] = columns["sum"].round()
    measured_rows = np.flatnonzero(statistics.sizes)
    table = {}
    for channel in range(image.channel_count):
        suffix = f"-{channel}" if image.channel_count > 1 else ""
        for name, values in columns.items():
            column = table[f"intensity_{name}{suffix}"] = np.full(label_count, np.nan)
            column[measured_rows] = values[measured_rows, channel]
    return table


@kernel
def _select_medians(values: Array, offsets: Array, medians: Array) -> None:
    """Find the median of each segment of `values` by Hoare's selection, which permutes it."""
    for region in range(len(medians)):
        segment = values[offsets[region] : offsets[region + 1]]
        if not len(segment):
            continue
        middle = len(segment) // 2
        low, high = 0, len(segment) - 1
        random_state = 1
        while low < high:
            # A random pivot: a fixed one takes quadratic time on the symmetric profile of a blob.
            random_state = random_state * 48271 % 2147483647
            pivot = segment[low + random_state % (high - low + 1)]
            left, right = low, high
            while left <= right:
                while segment[left] < pivot:
                    left += 1
                while segment[right] > pivot:
                    right -= 1
                if left <= right:
                    segment[left], segment[right] = segment[right], segment[left]
                    left, right = left + 1, right - 1
            if right < middle:
                low = left
            if middle < left:
                high = right
        lower_median = segment[middle]
        if len(segment) % 2 == 0:
            lower_median = segment[0]
            for value in segment[:middle]:
                lower_median = max(lower_median, value)
        medians[region] = (np.float64(lower_median) + segment[middle]) / 2
