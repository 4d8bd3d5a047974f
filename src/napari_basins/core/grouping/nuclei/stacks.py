"""The geometry in which the nuclei of a Z stack are round.

A stack may be thinner than its nuclei, its spacing may be unknown, and the optics stretch it along
Z. The correlation between its planes shows all three.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...filters.separable import filter_gaussian
from ...image.multichannel import MultichannelImage
from ...runtime.compilation import Array
from .signal import get_relative_spacing

# A column of a band is structure if its peak exceeds the noise by this many median magnitudes, and
# this fraction of a high quantile of all peaks.
_MIN_SIGNIFICANCE = 7.0
_MIN_RELATIVE_PEAK = 0.1
_PEAK_QUANTILE = 0.98
_MIN_VARIATION = 0.7  # of its peak: the range along Z of a column in which a nucleus ends
# A stack is projected unless this fraction of the structure varies at some scale, as it does from
# a thickness of about one nuclear radius. Shading and debris, which do not vary, are thus harmless.
_MIN_VARYING_FRACTION = 0.45
_MIN_COLUMN_COUNT = 12  # of structure, for a scale to count
_MAX_THIN_DEPTH = 48  # planes; nobody samples one nuclear radius more finely
_DEPTH_TOLERANCE = 1.5  # a model also projects stacks that are this much deeper than its own
# The ratio of the differences along Z to those in the plane, on spheres and on nuclei3d_plantseg.
_SPHERE_DIFFERENCE_RATIO = 1.25
_SPACING_TOLERANCE = 1.6  # a spacing that is within this factor of the estimate is kept
# Attenuation is evident if the log noise of this many planes changes by this much, and follows a
# line to within this fraction of that change.
_MIN_ATTENUATED_DEPTH = 8
_MIN_DECAY = 0.7
_MAX_RELATIVE_RESIDUAL = 0.12
MAX_ATTENUATION = 2.0
_MIN_PLANE_SIDE = 12  # pixels of the coarsest level that is band-passed
_PLANE_SIGMAS = np.array([0.0, 1, 1])  # pixels


@dataclass(frozen=True)
class StackGeometry:
    """How an image is viewed for detection.

    Attributes
    ----------
    z_scale : float
        The factor on the spacing along Z.
    max_projected_depth : int
        A stack of up to this many planes is averaged along Z.
    attenuation : float
        The logarithm of the factor by which the noise falls from the middle plane to the last.
    """

    z_scale: float = 1.0
    max_projected_depth: int = 1
    attenuation: float = 0.0

    def get_spacing(self, image: MultichannelImage) -> Array:
        """Return the (3,) spacing of the view, in finest-axis pixels of `image`."""
        return (get_relative_spacing(image) * [self.z_scale, 1, 1]).clip(1)

    def get_view_shape(self, image: MultichannelImage) -> tuple[int, ...]:
        """Return the (Z, Y, X) shape of the view."""
        depth, *plane_shape = image.grid_shape
        is_projected = image.get_placement().frame_shape[0] <= self.max_projected_depth
        return 1 if is_projected else depth, *plane_shape

    def build_view(self, image: MultichannelImage) -> MultichannelImage:
        """Return `image` or its projection, with the spacing of `get_spacing`."""
        view = image
        if self.get_view_shape(image) != image.grid_shape:
            view = replace(
                image.crop((slice(1),)),
                values=image.values.mean(axis=1, keepdims=True),
                mask=None if image.mask is None else image.mask.any(axis=0, keepdims=True),
                maps={name: each.mean(axis=0, keepdims=True) for name, each in image.maps.items()},
            )
        return replace(view, spacing=self.get_spacing(image))

    def equalize_planes(self, view: MultichannelImage) -> MultichannelImage:
        """Undo the attenuation, so that one noise level holds at every depth."""
        if not self.attenuation or view.is_rgb:
            return view
        gains = np.exp(self.attenuation * view.get_placement().get_coordinates(0))
        return view.with_values(view.values * gains.astype(np.float32)[:, np.newaxis, np.newaxis])


def fit_stack_geometry(sample: MultichannelImage) -> StackGeometry:
    """Compare the planes of a `sample` of a stack, at each scale."""
    if sample.grid_shape[0] == 1 or min(sample.grid_shape[1:]) < _MIN_PLANE_SIDE:
        return StackGeometry()
    values = sample.maps["foreground"][np.newaxis] if "foreground" in sample.maps else sample.values
    bands = _compute_bands(values)
    noise = np.median(np.abs(bands[2]), axis=(1, 2, 3))
    varying_columns = {}
    has_structure = False
    for step, band in bands.items():
        is_structure, is_varying = _classify_columns(band, noise * 2 / step)
        if is_structure.sum() >= _MIN_COLUMN_COUNT:
            has_structure = True
            if is_varying.sum() > _MIN_VARYING_FRACTION * is_structure.sum():
                varying_columns[step] = is_varying
    if not varying_columns:
        depth = sample.get_placement().frame_shape[0]
        is_projected = has_structure and sample.grid_shape[0] == depth <= _MAX_THIN_DEPTH
        return StackGeometry(
            max_projected_depth=int(_DEPTH_TOLERANCE * depth) if is_projected else 1
        )

    def compute_covariance(step: int) -> float:
        """Return that of adjacent planes, to which noise adds nothing."""
        band = bands[step]
        return float(np.mean((band[:, 1:] * band[:, :-1]).mean(axis=1) * varying_columns[step]))

    step = max(varying_columns, key=compute_covariance)
    z_energy, *plane_energies = (
        _compute_difference_energies(bands[step], axis)[varying_columns[step]].mean()
        for axis in (1, 2, 3)
    )
    z_spacing, *plane_spacing = get_relative_spacing(sample)
    plane_energy = np.mean(plane_energies / (step * np.array(plane_spacing)) ** 2)
    estimate = max(np.sqrt(z_energy / plane_energy) / _SPHERE_DIFFERENCE_RATIO, 1)
    z_scale = float(estimate / z_spacing)
    is_plausible = 1 / _SPACING_TOLERANCE < z_scale < _SPACING_TOLERANCE
    return StackGeometry(1.0 if is_plausible else z_scale, attenuation=_fit_attenuation(sample))


def _fit_attenuation(sample: MultichannelImage) -> float:
    """Return the exponential decay of the noise in `sample`, or 0 unless it is evident."""
    details = np.diff(np.diff(sample.values, 2, axis=2)[:, :, ::3], 2, axis=3)
    noise = np.median(np.abs(details), axis=(0, 2, 3))
    if len(noise) < _MIN_ATTENUATED_DEPTH or not noise.all():
        return 0.0
    coordinates = sample.get_placement().get_coordinates(0)
    slope, _ = np.polyfit(coordinates, np.log(noise), 1)
    residuals = np.log(noise) - slope * coordinates
    decay = abs(slope) * np.ptp(coordinates)
    if decay < _MIN_DECAY or residuals.std() > _MAX_RELATIVE_RESIDUAL * decay:
        return 0.0
    return float(np.clip(-slope, -MAX_ATTENUATION, MAX_ATTENUATION))


def _classify_columns(band: Array, noise: Array) -> tuple[Array, Array]:
    """Return which (C, Y, X) columns of a band hold structure, and in which that varies along Z."""
    lowest, highest = band.min(axis=1), band.max(axis=1)
    peaks = np.maximum(highest, -lowest)
    high_peaks = np.quantile(peaks, _PEAK_QUANTILE, axis=(1, 2))
    thresholds = np.maximum(_MIN_SIGNIFICANCE * noise, _MIN_RELATIVE_PEAK * high_peaks)
    is_structure = peaks > thresholds[:, np.newaxis, np.newaxis]
    return is_structure, is_structure & (highest - lowest > _MIN_VARIATION * peaks)


def _compute_difference_energies(band: Array, axis: int) -> Array:
    """Return the (C, Y, X) mean squared difference between neighbors along `axis` of a band."""
    padding = [(0, int(index == axis != 1)) for index in range(band.ndim)]
    return (np.diff(np.pad(band, padding, "edge"), axis=axis) ** 2).mean(axis=1)


def _compute_bands(values: Array) -> dict[int, Array]:
    """Return the Laplacian pyramid of each plane of (C, Z, Y, X) `values`, by its pixel size."""
    bands = {}
    step = 1
    blurred = filter_gaussian(values, _PLANE_SIGMAS)
    while min(blurred.shape[2:]) >= _MIN_PLANE_SIDE:
        step *= 2
        level = blurred[..., ::2, ::2]
        blurred = filter_gaussian(level, _PLANE_SIGMAS)
        bands[step] = level - blurred
    return bands
