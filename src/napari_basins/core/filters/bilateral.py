"""The bilateral filter: a Gaussian over similar neighbors (Tomasi and Manduchi, 1998)."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ..image.multichannel import MultichannelImage
from ..image.padding import PaddedImage
from ..image.sampling import sample_pixels
from ..runtime.compilation import Array, compute_negative_exp, vector_kernel
from ..runtime.parallel import map_rows
from .normalization import compute_robust_range

_TRUNCATION = 2  # sigmas
_MAX_TAP_COUNT = 1 << 14
_TAPS_PER_SLAB = 1 << 21
_SIGMAS_PER_MEDIAN_DEVIATION = 1 / NormalDist().inv_cdf(3 / 4)

# The default `range_sigma` is a fraction of the intensity range plus a multiple of the noise's
# sigma. Both were chosen for `ncut` on BSDS500's training images; see benchmarks/quality_ncut.py.
_RANGE_FRACTION = 0.04
_NOISE_MULTIPLE = 5.5


@dataclass(frozen=True)
class BilateralParameters:
    """The intensity difference above which an edge is preserved."""

    range_sigma: float


def filter_bilateral(
    image: MultichannelImage,
    fitted: BilateralParameters | None = None,
    sigma: float = 1.0,
    range_sigma: float | None = None,
) -> tuple[Array, BilateralParameters]:
    """Smooth within `sigma`, in the spacing's units, over differences within `range_sigma`."""
    if range_sigma is None:
        range_sigma = fitted.range_sigma if fitted else _estimate_range_sigma(image)
    if not (sigma >= 0 and range_sigma > 0):
        raise ValueError(f"sigma and range_sigma must be positive, not {sigma} and {range_sigma}.")
    radii = np.where(np.array(image.grid_shape) > 1, _TRUNCATION * sigma // image.spacing, 0)
    if np.prod(2 * radii + 1) > _MAX_TAP_COUNT:
        raise ValueError(f"sigma={sigma} is too wide for the bilateral filter. Use gaussian.")
    radii = radii.astype(int)
    shifts = np.argwhere(np.ones(2 * radii + 1)) - radii
    squared_distances = ((shifts * image.spacing / (sigma or 1)) ** 2).sum(axis=1)
    is_tap = squared_distances <= _TRUNCATION**2
    padded = PaddedImage.from_values(image.values, radii)
    offsets = shifts[is_tap] @ padded.strides
    exponents = (squared_distances[is_tap] / 2).astype(np.float32)
    decay = np.float32(1 / (2 * range_sigma**2))
    output = np.empty_like(image.values)
    rows = output.reshape(image.channel_count, -1, image.grid_shape[2])

    def fill_rows(start: int, stop: int) -> None:
        scratch = np.empty((2, rows.shape[2]), np.float32)
        _filter_rows(padded, offsets, exponents, decay, start, stop, scratch, rows)

    map_rows(fill_rows, image.grid_shape, _TAPS_PER_SLAB // len(offsets))
    return output, BilateralParameters(range_sigma)


def estimate_noise(image: MultichannelImage) -> Array:
    """Return each channel's noise sigma, from its median Haar detail (Donoho, 1995)."""
    detail = image.values
    mask = image.mask
    for axis in image.active_axes[-2:]:
        if detail.shape[axis + 1] > 1:
            detail = np.diff(detail, axis=axis + 1) / np.float32(np.sqrt(2))
            mask = None if mask is None else np.delete(mask, 0, axis)
    if mask is not None and not mask.any():
        mask = None
    return _SIGMAS_PER_MEDIAN_DEVIATION * np.median(np.abs(sample_pixels(detail, mask)), axis=1)


def _estimate_range_sigma(image: MultichannelImage) -> float:
    low, high = compute_robust_range(image.values, image.mask)
    noise = np.linalg.norm(estimate_noise(image))
    return float(_RANGE_FRACTION * (high - low) + _NOISE_MULTIPLE * noise) or 1


@vector_kernel
def _filter_rows(
    padded: PaddedImage,
    offsets: Array,
    spatial_exponents: Array,
    decay: np.float32,
    start_row: int,
    stop_row: int,
    scratch: Array,
    output: Array,
) -> None:
    channels = padded.channels
    width = output.shape[2]
    weights = scratch[0]
    total_weights = scratch[1]
    zero = np.float32(0)
    for row in range(start_row, stop_row):
        start = padded.starts[row]
        for tap in range(len(offsets)):
            for channel in range(len(channels)):
                center = channels[channel, start:]
                neighbor = channels[channel, start + offsets[tap] :]
                for x in range(width):
                    exponent = weights[x] if channel else spatial_exponents[tap]
                    weights[x] = exponent + decay * (center[x] - neighbor[x]) ** 2
            for x in range(width):
                weights[x] = compute_negative_exp(weights[x])
                total_weights[x] = weights[x] + (total_weights[x] if tap else zero)
            # Summing differences leaves flat areas exactly unchanged.
            for channel in range(len(channels)):
                center = channels[channel, start:]
                neighbor = channels[channel, start + offsets[tap] :]
                sums = output[channel, row]
                for x in range(width):
                    sums[x] = weights[x] * (neighbor[x] - center[x]) + (sums[x] if tap else zero)
        for channel in range(len(channels)):
            center = channels[channel, start:]
            sums = output[channel, row]
            for x in range(width):
                sums[x] = center[x] + sums[x] / total_weights[x]
