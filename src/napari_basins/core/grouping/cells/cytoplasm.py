"""Where cells may grow, and at what cost, according to the channels other than the nuclear one."""

from dataclasses import dataclass

import numpy as np

from ...filters.separable import dilate, filter_gaussian
from ...image.maps import FOREGROUND_THRESHOLD
from ...image.multichannel import MultichannelImage
from ...image.sampling import sample_indices, take_pixels
from ...regions.connectivity import label_components
from ...regions.geometry import RegionGeometry
from ...regions.labels import apply_lut
from ...runtime.compilation import Array
from ..nuclei.signal import get_relative_spacing

# Fitted by benchmarks/fit_cells.py. Lengths are in radii of a typical nucleus.
DENOISING_SIGMA = 0.07
THRESHOLD = 0.48  # of the typical level, in a neighborhood whose peak has that level
PEAK_RADIUS = 0.5
PEAK_EXPONENT = 0.6  # the threshold follows the local peak by this power
DISTANCE_GAIN = 0.3  # by which the threshold rises with each radius of distance from a nucleus
MIN_PEAK = 0.3  # of the typical level
MIN_EXPANSION = 0.35  # every cell extends this far beyond its nucleus
LINE_SIGMA = 0.35
# For each unit of log contrast of a line; plain cytoplasm costs 1. Dark lines are often texture.
BRIGHT_LINE_COST = 12.0
DARK_LINE_COST = 2.0
EDGE_SIGMA = 0.1
EDGE_COST = 2.5  # for each unit of log contrast in one radius, as between unequally bright cells

_DISTANCE_RANGE = 1.0, 2.5  # where that threshold is unchanged, and where it stops rising
_LOG_OFFSET = 0.2  # of the typical level; it keeps the logarithm of the background finite
_MIN_DENOISING_SIGMA = 0.7  # finest-axis pixels; a narrower Gaussian removes little noise
_MAP_COST = 60.0  # of a pixel that a boundary map is sure of
_MAX_HOLE_RADIUS = 0.5
_RING_WIDTH = 0.6  # of the zone around the nuclei in which the cytoplasm is measured
_WALL_DISTANCE = 3.0  # walls lie nearer to a nucleus, and background farther
_MIN_BACKGROUND_FRACTION = 0.002  # of the pixels
_MIN_GAP_DEPTH = 0.15  # of the typical level
_BACKGROUND_QUANTILE = 0.05
_WALL_QUANTILE = 0.95
_MAX_HOLLOW_LEVEL = 0.2  # of the walls' level: darker cytoplasm means a membrane stain
_MIN_SIGNIFICANCE = 4.0  # standard deviations of the noise, for a channel to show cells


@dataclass(frozen=True)
class Cytoplasm:
    """The linear map from the channels to a signal that is 0 in the background and 1 in cells.

    Attributes
    ----------
    weights : tuple of float
        One for each channel.
    offset : float
    is_hollow : bool
        Whether only the cells' walls are stained.
    is_confluent : bool
        Whether the image has no background.
    """

    weights: tuple[float, ...]
    offset: float
    is_hollow: bool
    is_confluent: bool


def fit_cytoplasm(
    image: MultichannelImage, nuclear_channel: int, distances: Array, radius: float
) -> Cytoplasm | None:
    """Measure the other channels around the nuclei; None if they show nothing there.

    `distances` is the (Z, Y, X) distance to the nearest nucleus. It and `radius` are in pixels.
    """
    indices = sample_indices(image.grid_shape, image.statistics_mask)
    distances = take_pixels(distances[np.newaxis], indices)[0] / radius
    is_ring = (distances > 0) & (distances < _RING_WIDTH)
    is_near = (distances > 0) & (distances < _WALL_DISTANCE)
    if not is_ring.any():
        return None
    weights = np.zeros(image.channel_count)
    signal = np.zeros(len(distances))
    for channel in set(range(image.channel_count)) - {nuclear_channel}:
        values = image.values[channel, np.newaxis]
        denoised = take_pixels(_denoise(values, image, radius), indices)[0]
        low = np.quantile(denoised, _BACKGROUND_QUANTILE)
        contrast = np.quantile(denoised[is_near], _WALL_QUANTILE) - low
        # Noise is what a small blur removes. A channel of noise alone has less contrast than that.
        noise = np.median(np.abs(take_pixels(values, indices)[0] - denoised))
        if contrast > _MIN_SIGNIFICANCE * noise:
            weights[channel] = 1 / contrast
            signal += denoised / contrast
    if not weights.any():
        return None
    is_outer = distances >= _RING_WIDTH
    background = np.quantile(signal[is_outer] if is_outer.any() else signal, _BACKGROUND_QUANTILE)
    darkest, level = np.quantile(signal[is_ring], [_BACKGROUND_QUANTILE, 0.5]) - background
    wall_level = np.quantile(signal[is_near], _WALL_QUANTILE) - background
    if wall_level <= 0:
        return None
    is_hollow = bool(level < _MAX_HOLLOW_LEVEL * wall_level)
    scale = 1 / (wall_level if is_hollow else level)
    # Background lies far from all nuclei, or is darker than any cytoplasm next to them.
    is_crowded = np.mean(distances >= _WALL_DISTANCE) < _MIN_BACKGROUND_FRACTION
    is_confluent = bool(is_crowded and darkest < _MIN_GAP_DEPTH * level)
    weights *= scale
    return Cytoplasm(tuple(weights.tolist()), float(-background * scale), is_hollow, is_confluent)


def compute_costs(
    image: MultichannelImage, cytoplasm: Cytoplasm | None, distances: Array, radius: float
) -> Array:
    """Return the (Z, Y, X) float32 cost of growing through each pixel; infinity outside cells."""
    spacing = get_relative_spacing(image)
    costs = np.ones(image.grid_shape, np.float32)
    is_inside = np.ones(image.grid_shape, bool)
    if cytoplasm:
        weights = np.array(cytoplasm.weights, np.float32)
        signal = np.einsum("c,c...->...", weights, image.values)[np.newaxis]
        signal = (_denoise(signal, image, radius) + cytoplasm.offset).clip(0)
        if cytoplasm.is_hollow or not cytoplasm.is_confluent:
            is_inside = _find_cells(signal, cytoplasm.is_hollow, distances, radius, spacing)
        signal = np.log(signal + _LOG_OFFSET)
        smoothed = filter_gaussian(signal, EDGE_SIGMA * radius / spacing)[0]
        axes = [axis for axis, length in enumerate(image.grid_shape) if length > 1]
        slopes = (np.gradient(smoothed, float(spacing[axis]), axis=axis) for axis in axes)
        costs += EDGE_COST * radius * np.sqrt(sum(slope**2 for slope in slopes))
        signal -= filter_gaussian(signal, LINE_SIGMA * radius / spacing)
        costs += np.maximum(BRIGHT_LINE_COST * signal[0], -DARK_LINE_COST * signal[0])
    if "relief" in image.maps:
        costs = 1 + _MAP_COST * image.maps["relief"]
    if "foreground" in image.maps:
        is_inside = image.maps["foreground"] >= FOREGROUND_THRESHOLD
    if image.mask is not None:
        is_inside &= image.mask
    costs[~is_inside] = np.inf
    return costs


def _find_cells(
    signal: Array, is_hollow: bool, distances: Array, radius: float, spacing: Array
) -> Array:
    """Threshold a (1, Z, Y, X) `signal` relative to its local peak, and fill the holes."""
    peaks = dilate(signal, PEAK_RADIUS * radius / spacing).clip(MIN_PEAK)
    thresholds = THRESHOLD * peaks[0] ** np.float32(PEAK_EXPONENT)
    if not is_hollow:  # far from a nucleus, faint signal is more often haze than cytoplasm
        neutral_distance, max_distance = _DISTANCE_RANGE
        excess = (distances / radius).clip(max=max_distance) - neutral_distance
        thresholds *= 1 + DISTANCE_GAIN * excess
    is_inside = signal[0] > thresholds
    holes = label_components(~is_inside)
    widths = np.minimum(2 * _MAX_HOLE_RADIUS * radius / spacing, holes.shape).clip(1)
    is_filled = RegionGeometry.from_labels(holes).sizes < widths.prod()
    if is_hollow:
        is_filled[holes[distances == 0]] = True
    return is_inside | apply_lut(is_filled, holes) | (distances < MIN_EXPANSION * radius)


def _denoise(values: Array, image: MultichannelImage, radius: float) -> Array:
    sigma = max(DENOISING_SIGMA * radius, _MIN_DENOISING_SIGMA)
    return filter_gaussian(values, sigma / get_relative_spacing(image))
