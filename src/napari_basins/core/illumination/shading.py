"""Shading: a smooth gain field, such as the bias of an MRI coil or uneven illumination.

The level of black is unknown, because results must not depend on an image's offset. So a field is
described by what it adds at the mean intensity, and by how that grows with intensity::

    observed = true + shift(position) * (1 + slope * (true - pivot))

This is a pure gain if black lies at ``pivot - 1 / slope``, and an additive glow if `slope` is 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.legendre import legvander

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from ..runtime.parallel import map_rows

MIN_GAIN = 0.2  # a lower one would amplify only noise


@dataclass(frozen=True, eq=False)
class GainField:
    """The shading of some channels, in normalized intensities.

    Attributes
    ----------
    channels : tuple of int
    coefficients : (Z, Y, X) float64 array
        The Legendre series of the shift, over a frame that extends from -1 to 1 along each axis.
    shift_range : (low, high)
        Limits the series where no pixel constrained it.
    pivot, slope : float
    clipped_values : tuple of float
        Saturated or blanked pixels have these values, and keep them.
    """

    channels: tuple[int, ...]
    coefficients: Array
    shift_range: tuple[float, float]
    pivot: float
    slope: float
    clipped_values: tuple[float, ...]


@dataclass(frozen=True)
class Shading:
    """The gain fields of one frame; none if it shows no evidence of shading.

    `is_bleached` says that the frame's normalization also makes up for bleaching.
    """

    fields: tuple[GainField, ...] = ()
    is_bleached: bool = False

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for the user about each correction."""
        notes = {
            "Uneven brightness across the image was corrected.": self.fields,
            "The fading of the signal over time was corrected.": self.is_bleached,
        }
        return tuple(note for note, is_applied in notes.items() if is_applied)


def correct_shading(image: MultichannelImage, shading: Shading) -> None:
    """Remove `shading` in place from `image`, which must own its contiguous float32 values."""
    for field in shading.fields:
        _correct_field(image, field)


def _correct_field(image: MultichannelImage, field: GainField) -> None:
    placement = image.get_placement()
    z_basis, y_basis, x_basis = (
        legvander(placement.get_coordinates(axis), length - 1)
        for axis, length in enumerate(field.coefficients.shape)
    )
    # Each row is a series in X. einsum, unlike BLAS, gives the same sums on any number of threads.
    row_series = np.einsum("zi,yj,ijk->zyk", z_basis, y_basis, field.coefficients)
    row_series = row_series.reshape(-1, x_basis.shape[1]).astype(np.float32)
    x_terms = np.ascontiguousarray(x_basis.T, np.float32)
    rows = image.values.reshape(image.channel_count, len(row_series), -1)

    def correct_rows(start: int, stop: int) -> None:
        shifts = np.einsum("rk,kx->rx", row_series[start:stop], x_terms).clip(*field.shift_range)
        gains = np.maximum(1 + field.slope * shifts, MIN_GAIN)
        for channel in field.channels:
            values = rows[channel, start:stop]
            is_measured = np.ones(values.shape, bool)
            for value in field.clipped_values:
                is_measured &= values != value
            corrected = field.pivot + (values - field.pivot - shifts) / gains
            np.maximum(corrected, 0, out=values, where=is_measured)

    map_rows(correct_rows, image.grid_shape, 1 << 16)
