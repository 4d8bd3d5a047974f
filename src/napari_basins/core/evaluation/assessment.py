"""The quality of cuts without ground truth: Liu and Yang's F, and Borsotti's F' and Q."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ..grouping.base import Grouping
from ..image.multichannel import MultichannelImage
from ..image.validation import Spacing
from ..regions.aggregation import average_by_group
from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array, vector_kernel
from ..runtime.parallel import map_slabs
from ..runtime.progress import check_cancelled, emit_warning
from ..runtime.registry import get_registered

# A function of the areas and the color errors of a cut's classes.
type Assessment = Callable[[Array, Array], float]

# The published normalizing constants.
_LIU_YANG_SCALE = 1000
_BORSOTTI_SCALE = 10_000
_BASINS_PER_TASK = 4096


def compute_f(areas: Array, errors: Array) -> float:
    """Return F (Liu and Yang, 1994)."""
    return np.sqrt(len(areas)) / (_LIU_YANG_SCALE * areas.sum()) * (errors / np.sqrt(areas)).sum()


def compute_f_prime(areas: Array, errors: Array) -> float:
    """Return F' (Borsotti et al., 1998), which also penalizes many small classes."""
    distinct_areas, multiplicities = np.unique(areas, return_counts=True)
    penalty = np.sqrt((multiplicities ** (1 + 1 / distinct_areas)).sum())
    return penalty / (_BORSOTTI_SCALE * areas.sum()) * (errors / np.sqrt(areas)).sum()


def compute_q(areas: Array, errors: Array) -> float:
    """Return Q (Borsotti et al., 1998), which weights the errors of large classes more than F."""
    _, inverse, multiplicities = np.unique(areas, return_inverse=True, return_counts=True)
    terms = errors / (1 + np.log(areas)) + (multiplicities[inverse] / areas) ** 2
    return np.sqrt(len(areas)) / (_BORSOTTI_SCALE * areas.sum()) * terms.sum()


ASSESSMENTS: dict[str, Assessment] = {"F": compute_f, "F'": compute_f_prime, "Q": compute_q}


@dataclass(frozen=True, eq=False)
class Curve:
    """Assessments of a grouping over some counts; lower is better.

    ``curve["Q"]`` has one value for each of ``curve.counts``.
    """

    counts: Array
    values: Mapping[str, Array]
    gaps: Array | None = None  # between consecutive merges, where the cuts nest

    def __getitem__(self, name: str) -> Array:
        return get_registered(self.values, name, "assessment")

    def best(self, name: str = "Q") -> int:
        """Return the smallest count at which the assessment `name` is minimal."""
        return int(self.counts[self[name].argmin()])

    def local_minima(self, name: str = "Q") -> list[int]:
        """Return the counts at the interior local minima, the most prominent first."""
        values = self[name]
        run_starts = np.flatnonzero(np.diff(values, prepend=np.nan))
        values = values[run_starts]
        minima = 1 + np.flatnonzero((values[1:-1] < values[:-2]) & (values[1:-1] < values[2:]))
        prominences = [min(_compute_rise(values[i::-1]), _compute_rise(values[i:])) for i in minima]
        order = np.argsort(np.negative(prominences), kind="stable")
        return self.counts[run_starts[minima[order]]].tolist()

    def largest_gap(self) -> int:
        """Return the count in the widest gap between consecutive merges."""
        if self.gaps is None:
            raise ValueError("The largest gap needs nested cuts, which this method does not make.")
        return int(self.counts[self.gaps.argmax()])


def _compute_rise(values: Array) -> float:
    """Return the one-sided prominence of ``values[0]``; scipy.signal takes a second to import."""
    return values[np.minimum.accumulate(values) == values[0]].max() - values[0]


def assess(
    image: ArrayLike,
    grouping: Grouping,
    counts: Iterable[int] = range(2, 21),
    error: str = "distance",
    *,
    functions: Mapping[str, Assessment] | None = None,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
) -> Curve:
    """Rate the cuts of a grouping by F, F' and Q.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    grouping : Grouping
    counts : iterable of int
        Clamped, with a warning, to the grouping's counts.
    error : {"distance", "squared"}
        A class's colour error: the square of its pixels' summed distances to its mean, or the sum
        of their squares.
    functions : mapping of str to callable, optional
        Further assessments. Each is given the areas and the errors of the classes of one cut.
    channel_axis, spacing, mask
        As in `segment`.

    Returns
    -------
    Curve

    Examples
    --------
    >>> from napari_basins import cluster
    >>> image = [[0, 1, 50, 51, 99, 98]]
    >>> assess(image, cluster(image, [[1, 2, 3, 4, 5, 6]]), range(2, 5)).best("Q")
    3
    """
    multichannel = MultichannelImage.from_array(image, channel_axis, spacing, mask).to_float()
    if grouping.basins.shape != multichannel.shape:
        raise ValueError(
            f"grouping has basins of shape {grouping.basins.shape}, "
            f"but image has shape {multichannel.shape}."
        )
    requested = sorted(set(counts))
    if not requested:
        raise ValueError("counts is empty: there is no count to assess.")
    valid_counts = sorted({grouping.clamp(count) for count in requested})
    if valid_counts != requested:
        emit_warning(f"The curve is clamped to the counts {valid_counts[0]}..{valid_counts[-1]}.")
    basins = grouping.basins.reshape(multichannel.grid_shape)
    if multichannel.mask is not None:
        basins = basins * multichannel.mask
    return compute_curve(
        RegionStatistics(multichannel.values, basins), grouping, valid_counts, error, functions
    )


def compute_curve(
    statistics: RegionStatistics,
    grouping: Grouping,
    counts: list[int],
    error: str,
    functions: Mapping[str, Assessment] | None = None,
) -> Curve:
    """Run `assess` on basin `statistics`, for ascending valid `counts`. Background is a class."""
    generate_errors = get_registered(ERROR_FORMS, error, "error form")
    functions = {**ASSESSMENTS, **(functions or {})}
    rows = []
    for areas, errors in generate_errors(statistics, grouping, counts[::-1]):
        check_cancelled()
        present = np.flatnonzero(areas)
        rows.append([function(areas[present], errors[present]) for function in functions.values()])
    values = dict(zip(functions, np.array(rows[::-1], np.float64).T, strict=True))
    count_array = np.array(counts)
    for name, measure in grouping.measures.items():
        values[name] = measure[count_array - grouping.counts[0]]
    gaps = grouping.hierarchy.get_height_gaps(count_array) if grouping.hierarchy else None
    return Curve(count_array, values, gaps)


class _Moments(NamedTuple):
    """One row for each basin or class."""

    areas: Array
    means: Array  # (n, C)
    squared_errors: Array

    @classmethod
    def from_statistics(cls, statistics: RegionStatistics) -> Self:
        squared_errors = statistics.sizes * statistics.variances.sum(axis=1)
        return cls(statistics.sizes, np.asfortranarray(statistics.means), squared_errors)

    def pool(self, classes: Array) -> Self:
        """Return the moments of the unions of rows, by the law of total variance."""
        means, areas = average_by_group(self.means, classes, self.areas)
        offsets = self.means.T - means.T.take(classes, axis=1)
        between = self.areas * np.einsum("ci,ci->i", offsets, offsets)
        return type(self)(areas, means, np.bincount(classes, self.squared_errors + between))


def _get_basin_classes(grouping: Grouping, count: int, statistics: RegionStatistics) -> Array:
    return grouping.lut(count)[1 : len(statistics.sizes) + 1].astype(np.intp)


def _generate_squared_errors(
    statistics: RegionStatistics, grouping: Grouping, counts: list[int]
) -> Iterator[tuple[Array, Array]]:
    basin_moments = _Moments.from_statistics(statistics)
    moments = None
    for count in counts:
        if moments and grouping.hierarchy:  # the previous, finer cut has fewer rows to pool
            moments = moments.pool(grouping.hierarchy.find_ancestors(count, len(moments.areas)))
        else:
            moments = basin_moments.pool(_get_basin_classes(grouping, count, statistics))
        yield moments.areas, moments.squared_errors


def _generate_distance_errors(
    statistics: RegionStatistics, grouping: Grouping, counts: list[int]
) -> Iterator[tuple[Array, Array]]:
    values, offsets = statistics.sorted_values
    distance_sums = np.zeros(len(statistics.sizes))
    centers = np.full(statistics.means.shape, np.nan)
    for count in counts:
        classes = _get_basin_classes(grouping, count, statistics)
        class_means, areas = average_by_group(statistics.means, classes, statistics.sizes)
        previous_centers = centers
        centers = class_means.take(classes, axis=0)
        changed = np.flatnonzero((centers != previous_centers).any(axis=1))
        sum_slab = partial(_sum_distances, values, offsets, centers, changed, distance_sums)
        map_slabs(sum_slab, len(changed), _BASINS_PER_TASK)
        yield areas, np.bincount(classes, distance_sums) ** 2


# Each yields the areas and errors of the classes, for descending counts.
ERROR_FORMS = {"squared": _generate_squared_errors, "distance": _generate_distance_errors}


@vector_kernel
def _sum_distances(
    values: Array, offsets: Array, centers: Array, basins: Array, sums: Array, start: int, stop: int
) -> None:
    """Sum the distances from the sorted `values` of ``basins[start:stop]`` to their `centers`."""
    for basin in basins[start:stop]:
        total = 0.0
        for pixel in range(offsets[basin], offsets[basin + 1]):
            squared_distance = 0.0
            for channel in range(len(values)):
                squared_distance += (values[channel, pixel] - centers[basin, channel]) ** 2
            total += np.sqrt(squared_distance)
        sums[basin] = total
