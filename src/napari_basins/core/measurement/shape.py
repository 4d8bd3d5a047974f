"""The size, position and shape of each label, as scikit-image's `regionprops` defines them."""

import math

import numpy as np

from ..regions.geometry import RegionGeometry
from ..runtime.compilation import Array, kernel
from ..runtime.parallel import map_slabs
from .outlines import measure_outlines
from .surfaces import measure_surfaces

type Table = dict[str, Array]  # columns by name

_LABELS_PER_CALL = 1024


def measure_geometry(labels: Array, spacing: Array, origin: Array | int = 0) -> Table:
    """Return the size, centroid and bounding box of the (Z, Y, X) int32 labels 1..n.

    `spacing` has one entry for each of the last 2 or 3 axes. `origin` is the index of the first
    pixel in a larger image.
    """
    geometry = RegionGeometry.from_labels(labels)
    ndim = len(spacing)
    centroids = (geometry.centroids[1:, -ndim:] + origin) * spacing
    corners = np.hstack([geometry.starts[1:, -ndim:] + origin, geometry.stops[1:, -ndim:] + origin])
    return {
        "num_pixels": geometry.sizes[1:],
        "area": geometry.sizes[1:] * spacing.prod(),
        **{f"centroid-{axis}": column for axis, column in enumerate(centroids.T)},
        **{f"bbox-{index}": column for index, column in enumerate(corners.T)},
    }


def measure_shape(labels: Array, sizes: Array, spacing: Array) -> Table:
    """Return the shape descriptors of the (Z, Y, X) int32 labels 1..n, of `sizes` pixels."""
    ndim = len(spacing)
    pixel_indices = _sort_pixels_by_label(labels)
    offsets = np.r_[0, np.cumsum(sizes)]
    covariances = np.zeros((len(sizes), 3, 3))
    map_slabs(
        lambda start, stop: _compute_covariances(
            pixel_indices, offsets[start : stop + 1], labels.shape, covariances[start:stop]
        ),
        len(sizes),
        _LABELS_PER_CALL,
    )
    variances = np.linalg.eigvalsh(covariances[:, -ndim:, -ndim:] * np.outer(spacing, spacing))
    minor_variances = variances[:, 0].clip(0)
    major_variances = variances[:, -1].clip(0)

    if ndim == 2:
        perimeters, convex_sizes = measure_outlines(labels[0], pixel_indices, offsets, spacing)
        ratios = minor_variances / np.where(major_variances, major_variances, 1)
        eccentricities = np.sqrt(1 - ratios) * (major_variances > 0)
        table = {"perimeter": perimeters, "eccentricity": eccentricities}
    else:
        surface_areas, convex_sizes = measure_surfaces(labels, pixel_indices, offsets, spacing)
        table = {"surface_area": surface_areas}
    # A solid ellipse or ellipsoid has a variance of radius² / (ndim + 2) along each of its axes.
    return table | {
        "axis_major_length": 2 * np.sqrt((ndim + 2) * major_variances),
        "axis_minor_length": 2 * np.sqrt((ndim + 2) * minor_variances),
        "equivalent_diameter_area": (2 * ndim * sizes * spacing.prod() / math.pi) ** (1 / ndim),
        "solidity": sizes / convex_sizes,
    }


def _sort_pixels_by_label(labels: Array) -> Array:
    """Return the flat int64 indices of the labelled pixels, by label and then in raster order."""
    indices = np.flatnonzero(labels)
    keys = labels.ravel()[indices].astype(np.int64)
    keys <<= 32
    keys |= indices
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


@kernel
def _compute_covariances(
    pixel_indices: Array, offsets: Array, shape: tuple[int, ...], covariances: Array
) -> None:
    """Fill the lower triangle of each label's 3×3 covariance of pixel coordinates."""
    _, height, width = shape
    for region in range(len(covariances)):
        indices = pixel_indices[offsets[region] : offsets[region + 1]]
        # Coordinates relative to the first pixel keep the sums small, and so exact.
        first_row, first_x = divmod(indices[0], width)
        first_z, first_y = divmod(first_row, height)
        sum_z = sum_y = sum_x = zz = yz = yy = xz = xy = xx = 0.0
        for index in indices:
            row, x = divmod(index, width)
            z, y = divmod(row, height)
            z, y, x = z - first_z, y - first_y, x - first_x
            sum_z, sum_y, sum_x = sum_z + z, sum_y + y, sum_x + x
            zz, yy, xx = zz + z * z, yy + y * y, xx + x * x
            yz, xz, xy = yz + y * z, xz + x * z, xy + x * y
        sums = (sum_z, sum_y, sum_x)
        products = ((zz, 0.0, 0.0), (yz, yy, 0.0), (xz, xy, xx))
        size = len(indices)
        for i in range(3):
            for j in range(i + 1):
                covariances[region, i, j] = (products[i][j] - sums[i] * sums[j] / size) / size
