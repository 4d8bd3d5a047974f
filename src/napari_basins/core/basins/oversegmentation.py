"""An image with its basins: the input of every grouping method."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ..filters.normalization import fit_normalization, normalize_image
from ..filters.reliefs import compute_gradient_magnitude
from ..filters.separable import filter_gaussian
from ..image.multichannel import MultichannelImage
from ..regions.adjacency import RegionAdjacency
from ..regions.geometry import RegionGeometry
from ..regions.labels import validate_user_basins
from ..regions.statistics import RegionStatistics
from ..runtime.compilation import Array

_DEFAULT_SIGMA = 0.8  # pixels; the smoothing of the `regions` preset


@dataclass(frozen=True, eq=False)
class Oversegmentation:
    """An image with its basins, and what is derived from them on demand.

    Attributes
    ----------
    image, smoothed : MultichannelImage
        Of floats, before and after smoothing.
    basins : (Z, Y, X) int32 array
        Numbered 1..n, and 0 outside the mask.
    flooded_relief : (Z, Y, X) array or None
        The relief that the basins came from, if it is known.
    has_user_basins : bool
        Whether the caller supplied the basins, in which case no method may subdivide them.
    relief_scale : float
        The unit, in finest-axis pixels, in which lengths on the relief are measured.
    """

    image: MultichannelImage
    smoothed: MultichannelImage
    basins: Array
    flooded_relief: Array | None = None
    has_user_basins: bool = False
    relief_scale: float = 1

    @classmethod
    def from_basins(cls, image: MultichannelImage, basins: ArrayLike) -> Self:
        """Wrap a caller's float image and basins, without normalizing or smoothing."""
        return cls(image, image, validate_user_basins(basins, image))

    @classmethod
    def from_raw_image(cls, image: MultichannelImage, basins: ArrayLike) -> Self:
        """Normalize and smooth a caller's image, for methods whose parameters have no unit."""
        image = normalize_image(image, fit_normalization(image, lab=True))
        smoothed = image.with_values(filter_gaussian(image.values, _DEFAULT_SIGMA / image.spacing))
        return cls(image, smoothed, validate_user_basins(basins, image))

    def with_basins(self, basins: Array) -> Self:
        """Return the same image with the basins of a grouping, which may have subdivided them."""
        if np.may_share_memory(basins, self.basins):
            return self
        return replace(self, basins=basins.reshape(self.image.grid_shape))

    @property
    def shaped_basins(self) -> Array:
        """The basins in the caller's spatial shape."""
        return self.basins.reshape(self.image.shape)

    @property
    def pixel_lengths(self) -> Array:
        """The (3,) spacing, in units of `relief_scale` finest-axis pixels."""
        return self.image.spacing / self.image.min_spacing / self.relief_scale

    @cached_property
    def relief(self) -> Array:
        """The flooded relief or, where that is unknown, the gradient magnitude."""
        if self.flooded_relief is None:
            return compute_gradient_magnitude(self.smoothed)
        return self.flooded_relief

    @cached_property
    def statistics(self) -> RegionStatistics:
        """The statistics of the image over the basins 1..n."""
        return RegionStatistics(self.image.values, self.basins)

    @cached_property
    def relief_statistics(self) -> RegionStatistics:
        """The statistics of the relief over the basins 1..n."""
        return RegionStatistics(self.relief[np.newaxis], self.basins)

    @cached_property
    def geometry(self) -> RegionGeometry:
        """The sizes, centroids and bounding boxes of the basins 0..n."""
        return RegionGeometry.from_labels(self.basins)

    @cached_property
    def adjacency(self) -> RegionAdjacency:
        """The pairs of adjacent basins, with the relief along their boundaries."""
        return RegionAdjacency.from_basins(self.basins, self.relief, self.image.spacing)
