"""The similarity graph: similar means, and no intervening contour (Leung and Malik, 1998)."""

import numpy as np
import scipy

from ...basins.oversegmentation import Oversegmentation
from ...features.appearance import BasinAppearance, compute_channel_scales, compute_texture_features
from ...filters.orientation_energy import compute_orientation_energy
from ...filters.separable import filter_gaussian
from ...regions.aggregation import average_by_group
from ...runtime.compilation import Array, kernel
from ...runtime.parallel import map_slabs

# These were chosen on BSDS500's training images; see benchmarks/quality_ncut.py.
_RADIUS_PER_NODE_WIDTH = 3.5  # in 2D; in 3D the radius spans as many nodes
_TEXTURE_WEIGHT = 0.6  # of the log gradient amplitude, beside colors of about unit variance
_STRONG_CONTOUR_QUANTILE = 0.95  # of the edges' contours
_CONTOUR_SIGMA = 0.6  # pixels: the blur before the orientation energy
_SURROUND_SIGMA = 6  # pixels: the neighborhood that normalizes the energy
_SURROUND_OFFSET = 0.55  # of the image's mean amplitude

_SLAB_EDGES = 1 << 14


def compute_similarities(
    oversegmentation: Oversegmentation,
    appearance: BasinAppearance,
    nodes: Array,
    contour_sigma: float,
    mean_sigma: float,
    radius: float | None,
) -> tuple[Array, Array]:
    """Return (E, 2) int32 pairs of nodes and their weights. `nodes` has each basin's node index."""
    image = oversegmentation.image
    basin_sizes = oversegmentation.statistics.sizes
    centroids, sizes = average_by_group(oversegmentation.geometry.centroids[1:], nodes, basin_sizes)
    if radius is None:
        node_volume = sizes.mean() * image.spacing[image.active_axes].prod()
        radius = (_RADIUS_PER_NODE_WIDTH**2 * node_volume) ** (1 / len(image.active_axes))
    adjacent_pairs = oversegmentation.adjacency.relabel(np.r_[0, nodes + 1]).pairs - 1
    pairs = _find_pairs(centroids * image.spacing, radius, adjacent_pairs)
    if not len(pairs):
        return pairs, np.empty(0)

    amplitudes = compute_texture_features(appearance.tensor_sums, basin_sizes)[:, 0]
    features = np.c_[appearance.colors, _TEXTURE_WEIGHT * amplitudes]
    means, _ = average_by_group(features, nodes, basin_sizes)
    variance = np.average((means - np.average(means, 0, sizes)) ** 2, 0, sizes).sum()
    first, second = pairs.T
    squared_distances = sum((column[first] - column[second]) ** 2 for column in means.T)
    contours = compute_intervening_contours(_compute_contours(oversegmentation), centroids, pairs)
    exponents = contours / (contour_sigma**2 * np.quantile(contours, _STRONG_CONTOUR_QUANTILE) or 1)
    exponents += squared_distances / (mean_sigma**2 * variance or 1)
    return pairs, np.exp(-exponents) * np.sqrt(sizes[first] * sizes[second])


def compute_intervening_contours(contours: Array, centroids: Array, pairs: Array) -> Array:
    """Return the maximum of (Z, Y, X) `contours` on the line between each pair of `centroids`."""
    maxima = np.empty(len(pairs), np.float32)

    def fill_slab(start: int, stop: int) -> None:
        _find_line_maxima(contours, centroids, pairs[start:stop], maxima[start:stop])

    map_slabs(fill_slab, len(pairs), _SLAB_EDGES)
    return maxima


def _compute_contours(oversegmentation: Oversegmentation) -> Array:
    """Return the orientation energy relative to its surround, which suppresses texture."""
    image = oversegmentation.smoothed
    energy = compute_orientation_energy(
        image, _CONTOUR_SIGMA, compute_channel_scales(oversegmentation)
    )
    amplitude = np.sqrt(energy, out=energy)
    sigmas = _SURROUND_SIGMA * image.min_spacing / image.spacing
    surround = filter_gaussian(amplitude[np.newaxis], sigmas)[0]
    mean_amplitude = surround.mean(where=True if image.mask is None else image.mask)
    surround += _SURROUND_OFFSET * mean_amplitude or 1
    amplitude /= surround
    return np.square(amplitude, out=amplitude)


def _find_pairs(centroids: Array, radius: float, adjacent_pairs: Array) -> Array:
    """Return the int32 pairs of nodes that are adjacent, or whose centroids are within `radius`."""
    near_pairs = scipy.spatial.KDTree(centroids).query_pairs(radius, output_type="ndarray")
    offsets = centroids[adjacent_pairs[:, 0]] - centroids[adjacent_pairs[:, 1]]
    is_far = np.linalg.norm(offsets, axis=1) > radius
    return np.concatenate([near_pairs, adjacent_pairs[is_far]]).astype(np.int32)


@kernel
def _find_line_maxima(image: Array, points: Array, pairs: Array, maxima: Array) -> None:
    """Sample each line at the nearest pixels, as a digital differential analyzer does."""
    for edge in range(len(pairs)):
        a = points[pairs[edge, 0]]
        b = points[pairs[edge, 1]]
        step_count = int(max(abs(b[0] - a[0]), abs(b[1] - a[1]), abs(b[2] - a[2]))) + 1
        z, y, x = a[0] + 0.5, a[1] + 0.5, a[2] + 0.5
        dz = (b[0] - a[0]) / step_count
        dy = (b[1] - a[1]) / step_count
        dx = (b[2] - a[2]) / step_count
        maximum = np.float32(0)
        for _ in range(step_count + 1):
            value = image[np.uint32(z), np.uint32(y), np.uint32(x)]
            maximum = value if value > maximum else maximum
            z, y, x = z + dz, y + dy, x + dx
        maxima[edge] = maximum
