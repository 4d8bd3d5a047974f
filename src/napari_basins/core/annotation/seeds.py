"""Seeds: a few labeled pixels, propagated over the basins."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..basins.oversegmentation import Oversegmentation
from ..pipeline.result import Result
from ..pipeline.teaching import TeachingSession
from ..regions.connectivity import label_components
from ..regions.labels import apply_lut, validate_labels
from ..runtime.compilation import Array
from ..runtime.registry import get_registered
from .growth.geodesics import GeodesicGraph
from .growth.objects import get_seed_graph, grow_objects

BACKGROUND = 1  # when seeds grow, the label of all that no object takes

_MIN_FRACTION_IN_RANGE = 0.25  # of a basin's pixels, for an object to grow through it
_MIN_RELATIVE_DEPTH = 0.25  # bounds the weights of the seeds in one basin
_SIMILARITY_FRACTION = 0.5  # of the image's mean distance from a lone class's color


class _Seeds(NamedTuple):
    """The seeded pixels by flat index, with their labels renumbered 1..k as int32 `codes`."""

    pixels: Array
    codes: Array
    labels: Array  # the original label of each of the codes 0..k

    @classmethod
    def from_array(cls, seeds: Array) -> Self:
        pixels = np.flatnonzero(seeds != 0)
        labels, indices = np.unique(seeds.ravel()[pixels], return_inverse=True)
        dtype = np.int32 if labels.max(initial=0) <= np.iinfo(np.int32).max else np.uint64
        return cls(pixels, indices.astype(np.int32) + 1, np.insert(labels.astype(dtype), 0, 0))

    @property
    def background_code(self) -> int:
        """The code of `BACKGROUND` if there are other labels too, and 0 otherwise."""
        return int(len(self.labels) > 2 and self.labels[1] == BACKGROUND)

    def compute_majority_lut(self, oversegmentation: Oversegmentation) -> Array:
        """Return the int32 LUT from the basins 0..n to their most frequent code, or to 0."""
        basins = oversegmentation.basins.ravel()[self.pixels]
        keys, counts = np.unique(basins.astype(np.int64) << 32 | self.codes, return_counts=True)
        keys = keys[np.argsort(counts, kind="stable")]
        lut = np.zeros(len(oversegmentation.statistics.sizes) + 1, np.int32)
        lut[keys >> 32] = keys & 0xFFFFFFFF
        lut[0] = 0
        return lut


def propagate(
    result: Result,
    seeds: ArrayLike,
    mode: str = "grow",
    *,
    intensity_range: tuple[float, float] | None = None,
) -> Array:
    """Spread a few dots or scribbles for each label over the basins of a result.

    Parameters
    ----------
    result : Result
    seeds : integer array
        Shaped like the basins; 0 is unmarked.
    mode : {"grow", "alike"}
        "grow" fills the connected object around each seed. Among other labels, 1 is the
        background, and takes whatever no object does; without it, that stays 0.
        "alike" learns the labels as classes, as `fit_model` does, and assigns every basin.
    intensity_range : (low, high), optional
        In the units of a one-channel image, such as HU; a limit may be infinite. Pixels outside it
        get the background's label or 0, and objects do not grow through them.

    Returns
    -------
    array
        The seeds' labels, grown. Seeded pixels keep theirs. A basin with seeds of several labels
        is divided pixel by pixel.

    Examples
    --------
    >>> from napari_basins import segment
    >>> propagate(segment([[0] * 8] * 2, "regions"), [[0] * 8, [3, 0, 0, 0, 0, 0, 0, 5]])[0]
    array([3, 3, 3, 3, 5, 5, 5, 5], dtype=int32)
    """
    spread_seeds = get_registered(MODES, mode, "mode")
    seeded = _Seeds.from_array(validate_labels(seeds, result.basins.shape, "seeds"))
    is_in_range = None if intensity_range is None else _select_range(result, intensity_range)
    codes = spread_seeds(result, seeded, is_in_range)
    codes.ravel()[seeded.pixels] = seeded.codes
    return apply_lut(seeded.labels, codes).reshape(result.basins.shape)


def get_geodesic_graph(oversegmentation: Oversegmentation) -> GeodesicGraph:
    """Return the cached graph on which seeds grow. Call it early to speed up the first click."""
    return get_seed_graph(oversegmentation).geodesic


def assign_nearest_seeds(oversegmentation: Oversegmentation, seeds: Array) -> Array:
    """Give each pixel the label of its geodesically nearest (Z, Y, X) seed; 0 if it has none."""
    seeded = _Seeds.from_array(seeds)
    parts = np.zeros(seeds.shape, np.int32)
    _divide_contested_basins(oversegmentation, seeded, parts)
    divided = oversegmentation.with_basins(label_components(oversegmentation.basins, parts))
    lut = seeded.compute_majority_lut(divided)
    graph = GeodesicGraph.from_oversegmentation(divided)
    lut[1:] = lut[1 + graph.find_shortest_paths(np.flatnonzero(lut[1:])).sources]
    return apply_lut(seeded.labels[lut], divided.basins)


def _select_range(result: Result, intensity_range: tuple[float, float]) -> Array:
    """Return the (Z, Y, X) mask of the pixels whose original value is within the range."""
    limits = np.asarray(intensity_range, np.float64)
    if limits.shape != (2,) or not limits[0] <= limits[1]:
        raise ValueError(f"intensity_range must be (low, high), not {intensity_range!r}.")
    image = result.source.select_channels(result.recipe.channels)
    if image.channel_count != 1:
        raise ValueError(
            f"intensity_range needs one channel, but image has {image.channel_count}; "
            "select one with `channels`."
        )
    return (image.values[0] >= limits[0]) & (image.values[0] <= limits[1])


def _grow_seeds(result: Result, seeds: _Seeds, is_in_range: Array | None) -> Array:
    oversegmentation = result.oversegmentation
    basins = oversegmentation.basins
    lut = seeds.compute_majority_lut(oversegmentation)
    is_blocked = None
    if is_in_range is not None:
        counts = np.bincount(basins[is_in_range], minlength=len(lut))[1:]
        is_blocked = counts < _MIN_FRACTION_IN_RANGE * oversegmentation.statistics.sizes
    codes = grow_objects(oversegmentation, lut, seeds.background_code, is_blocked)
    _divide_contested_basins(oversegmentation, seeds, codes, weighs_depth=True)
    if is_in_range is not None:
        codes[~is_in_range & (basins > 0)] = seeds.background_code
    return codes


def _classify_basins(result: Result, seeds: _Seeds, is_in_range: Array | None) -> Array:
    oversegmentation = result.oversegmentation
    basins = oversegmentation.basins
    if len(np.unique(seeds.codes[basins.ravel()[seeds.pixels] > 0])) > 1:
        strokes = np.zeros(result.basins.shape, np.int32)
        strokes.ravel()[seeds.pixels] = seeds.codes
        lut = TeachingSession(result).fit_strokes(strokes).result.get_lut()
    else:
        lut = _select_similar_basins(oversegmentation, seeds.compute_majority_lut(oversegmentation))
    codes = apply_lut(lut, basins)
    _divide_contested_basins(oversegmentation, seeds, codes)
    return codes if is_in_range is None else codes * is_in_range


def _select_similar_basins(oversegmentation: Oversegmentation, lut: Array) -> Array:
    """Extend a lone class, which has nothing to be told from, to the basins of similar color."""
    is_seeded = lut[1:] > 0
    if not is_seeded.any():
        return lut
    statistics = oversegmentation.statistics
    distances = np.linalg.norm(statistics.means - statistics.means[is_seeded].mean(axis=0), axis=1)
    is_similar = distances <= _SIMILARITY_FRACTION * np.average(distances, weights=statistics.sizes)
    return np.r_[False, is_similar | is_seeded] * lut.max()


MODES: dict[str, Callable[[Result, _Seeds, Array | None], Array]] = {
    "grow": _grow_seeds,
    "alike": _classify_basins,
}


def _divide_contested_basins(
    oversegmentation: Oversegmentation, seeds: _Seeds, out: Array, weighs_depth: bool = False
) -> None:
    """In basins with seeds of several labels, write each pixel's nearest seed's code to `out`.

    With `weighs_depth`, a label's distances are divided by the depth of its deepest seed in the
    basin, so that a dot near the boundary of a large basin corrects only its surroundings.
    """
    geometry = oversegmentation.geometry
    spacing = oversegmentation.image.spacing
    seed_basins = oversegmentation.basins.ravel()[seeds.pixels]
    last_codes = np.zeros(seed_basins.max(initial=0) + 1, np.int32)
    last_codes[seed_basins] = seeds.codes
    is_contested = (last_codes[seed_basins] != seeds.codes) & (seed_basins > 0)
    for basin in np.unique(seed_basins[is_contested]):
        box = geometry.get_bounding_box(basin)
        is_in_basin = seed_basins == basin
        mask = oversegmentation.basins[box] == basin
        seed_points = np.transpose(np.unravel_index(seeds.pixels[is_in_basin], out.shape))
        seed_points -= geometry.starts[basin]
        seed_codes = seeds.codes[is_in_basin]
        codes = np.unique(seed_codes)
        depths = np.ones(len(seed_codes))
        if weighs_depth:
            depths = _measure_depths(mask, spacing)[*seed_points.T]
            depths = depths.clip(_MIN_RELATIVE_DEPTH * depths.max())
        points = np.argwhere(mask) * spacing
        distances = [
            scipy.spatial.KDTree(seed_points[seed_codes == code] * spacing).query(points)[0]
            / depths[seed_codes == code].max()
            for code in codes
        ]
        out[box][mask] = codes[np.argmin(distances, axis=0)]


def _measure_depths(mask: Array, spacing: Array) -> Array:
    """Return each pixel's distance from the outside of a (Z, Y, X) mask, at the same index."""
    widths = (int(len(mask) > 1), 1, 1)
    padded = np.pad(mask, [(width, width) for width in widths])
    return scipy.ndimage.distance_transform_edt(padded, spacing)[widths[0] :, 1:, 1:]
