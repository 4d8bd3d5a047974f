"""A preset's first stage: intensities and spacing in a standard range."""

from dataclasses import dataclass, replace

import numpy as np

from ..artifacts.outliers import Interval, Tails, classify_tails, exclude_outliers
from ..image.multichannel import MultichannelImage
from ..image.sampling import sample_indices, sample_pixels, take_pixels
from ..runtime.compilation import Array
from ..runtime.parallel import map_rows

WHITE = 255.0  # F, F' and Q were designed for 8-bit values

_TAIL_FRACTION = 0.001  # of the pixels, at each end, lie outside a robust range
_STEP_COUNT = 4080  # quantization steps in a range: 16 for each 8-bit value
_CLIP_MARGIN = 0.5  # ranges; values further outside a range are clipped
_OVERFLOW_MARGIN = 1000.0  # ranges; the margin that remains without clipping

# The corners of a CT scan. Not round, so that no integer value lies on a limit.
_MIN_SCAN_FRACTION = 0.7  # of the pixels are in the field of view
_MIN_SCAN_SIZE = 1000  # pixels
_MIN_PADDING_GAP = 0.25  # ranges, below the darkest pixels
_AIR_WIDTH = 0.0999  # ranges, above the darkest pixels
_MIN_AIR_FRACTION = 0.05  # of the field of view

# IEC 61966-2-1, with each row divided by the white point.
_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_SRGB_TO_RELATIVE_XYZ = (_SRGB_TO_XYZ / _SRGB_TO_XYZ.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Normalization:
    """The map from an image's intensities to about 0..255.

    Attributes
    ----------
    ranges : tuple of (low, high)
        One for each channel, or a single one that RGB channels share.
    floors : tuple of float or None
        Subtracted after scaling, because some metrics are undefined for negative values; one for
        each range. None converts RGB to Lab instead, with L in 0..255.
    padding : (value, replacement) or None
        The constant outside the field of view of a CT scan, and the value of its air.
    fences : tuple of (low, high) or None
        For each range, the values beyond which a pixel enters no statistic. May be empty.
    """

    ranges: tuple[Interval, ...]
    floors: tuple[float, ...] | None
    padding: tuple[float, float] | None = None
    fences: tuple[Interval | None, ...] = ()

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for the user about each correction."""
        notes = {
            "The corners outside the scanned circle count as air.": self.padding,
            "A few extremely bright or dark pixels did not set the contrast.": any(self.fences),
        }
        return tuple(note for note, is_applied in notes.items() if is_applied)


def fit_normalization(
    image: MultichannelImage, lab: bool, detect_outliers: bool = True, clip: bool = True
) -> Normalization:
    """Measure the intensity ranges of `image`. `lab` has an effect only on an RGB image."""
    padding = detect_scan_padding(image)
    image = image.with_values(_replace_padding(image.values, padding))
    groups = [image.values] if image.is_rgb else list(image.values[:, np.newaxis])
    mask = image.statistics_mask
    indices = sample_indices(image.grid_shape, mask)
    ranges = []
    tails = []
    for group in groups:
        ordered = _sort_values(take_pixels(group, indices))
        ranges.append(_trim_range(ordered) or compute_full_range(group, mask))
        tails.append(
            classify_tails(image.with_values(group), indices, ordered, not clip)
            if detect_outliers
            else Tails()
        )
    fences = tuple(tail.fences for tail in tails)
    for index, (group, tail) in enumerate(zip(groups, tails, strict=True)):
        if tail.fences:
            inlier_mask = exclude_outliers(image.with_values(group), (tail.fences,))
            ranges[index] = compute_robust_range(group, inlier_mask)
        if tail.signal_range:
            limits = (*ranges[index], *tail.signal_range)
            ranges[index] = min(limits), max(limits)

    if image.is_rgb and lab:
        return Normalization(tuple(ranges), None, padding, fences)
    minima = [(group if mask is None else group[:, mask]).min() for group in groups]
    steps = _quantize_values(np.reshape(minima, (-1, 1, 1)), tuple(ranges), clip)
    floors = tuple((steps * (WHITE / _STEP_COUNT)).ravel().tolist())
    return Normalization(tuple(ranges), floors, padding, fences)


def normalize_image(
    image: MultichannelImage, normalization: Normalization, clip: bool = True
) -> MultichannelImage:
    """Return float32 values of about 0..255, with a finest spacing of 1.

    Pixels outside the statistics mask of `image` take their nearest value inside it. Outliers keep
    their values, which `clip` limits, and leave the inlier mask of the result.
    """
    image = image.with_values(_replace_padding(image.values, normalization.padding))
    rows = image.values.reshape(image.channel_count, -1, image.grid_shape[2])
    output = np.empty(rows.shape, np.float32)

    def convert_rows(start: int, stop: int) -> None:
        with np.errstate(invalid="ignore", over="ignore"):  # from pixels outside the mask
            steps = _quantize_values(rows[:, start:stop], normalization.ranges, clip)
            if normalization.floors is None:
                output[:, start:stop] = _convert_to_lab(steps / _STEP_COUNT)
            else:
                floors = np.array(normalization.floors, np.float32).reshape(-1, 1, 1)
                np.maximum(steps * (WHITE / _STEP_COUNT) - floors, 0, out=output[:, start:stop])

    map_rows(convert_rows, image.grid_shape, (1 << 16) // image.channel_count)
    measured = replace(image, values=output.reshape(image.values.shape), mask=image.statistics_mask)
    inlier_mask = exclude_outliers(image, normalization.fences)
    return replace(
        image,
        values=measured.fill_outside_mask().values,
        spacing=np.maximum(np.round(image.spacing / image.min_spacing, 5), 1),
        inlier_mask=None if inlier_mask is image.mask else inlier_mask,
        is_lab=normalization.floors is None,
    )


def compute_robust_range(values: Array, mask: Array | None) -> Interval:
    """Return the range of the (C, Z, Y, X) `values` in `mask`, without 0.1% at each end."""
    ordered = _sort_values(sample_pixels(values, mask))
    return _trim_range(ordered) or compute_full_range(values, mask)


def compute_full_range(values: Array, mask: Array | None) -> Interval:
    """Return the minimum and maximum of the (C, Z, Y, X) `values` in `mask`."""
    pixels = values if mask is None else values[:, mask]
    return float(pixels.min()), float(pixels.max())


def detect_scan_padding(image: MultichannelImage) -> tuple[float, float] | None:
    """Return the value that fills the corners of a CT scan and that of its air, or None.

    Such padding is one exact value, far below the darkest pixels, which are many and noisy.
    """
    corners = image.values[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
    padding = corners.flat[0]
    if image.channel_count > 1 or image.mask is not None or (corners != padding).any():
        return None
    ordered = _sort_values(sample_pixels(image.values, None))
    field = ordered[ordered != padding]
    if len(field) < max(_MIN_SCAN_FRACTION * len(ordered), _MIN_SCAN_SIZE):
        return None
    low, high = np.quantile(field, [_TAIL_FRACTION, 1 - _TAIL_FRACTION])
    air = field[field < low + _AIR_WIDTH * (high - low)]
    has_air = len(air) >= _MIN_AIR_FRACTION * len(field) and air[0] != air[-1]
    if not has_air or padding > low - _MIN_PADDING_GAP * (high - low):
        return None
    return float(padding), float(air[len(air) // 2])


def _sort_values(pixels: Array) -> Array:
    """Return all values in ascending order as float64. Narrow floats sort fastest."""
    dtype = np.float32 if np.can_cast(pixels.dtype, np.float32) else np.float64
    return np.sort(pixels.astype(dtype), axis=None).astype(np.float64, copy=False)


def _trim_range(ordered: Array) -> Interval | None:
    """Return the range of sorted values without their tails, or None if only the tails vary."""
    tail_count = int(len(ordered) * _TAIL_FRACTION)
    low, high = float(ordered[tail_count]), float(ordered[-1 - tail_count])
    return (low, high) if low < high else None


def _replace_padding(values: Array, padding: tuple[float, float] | None) -> Array:
    if padding is None:
        return values
    values = values.copy()
    values[values == padding[0]] = padding[1]
    return values


def _quantize_values(values: Array, ranges: tuple[Interval, ...], clip: bool) -> Array:
    """Return whole steps, which remove the rounding that another dtype or gain left in `values`."""
    low, high = np.array(ranges).T.reshape(2, -1, 1, 1)
    margin = _STEP_COUNT * (_CLIP_MARGIN if clip else _OVERFLOW_MARGIN)
    steps = values - low
    steps *= _STEP_COUNT / np.where(high > low, high - low, 1)
    steps += 1 / 512  # no 8-bit value lands on the edge of a step
    np.clip(steps, -margin, _STEP_COUNT + margin, out=steps)
    return np.floor(steps, out=steps).astype(np.float32)


def _convert_to_lab(rgb: Array) -> Array:
    """Return CIELAB times 2.55. It extends past black and white, where scikit-image's clips."""
    linear = np.where(rgb > 0.04045, ((np.maximum(rgb, 0) + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = np.einsum("ij,j...->i...", _SRGB_TO_RELATIVE_XYZ, linear)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)]) * (WHITE / 100)
