"""Orientation energy: the strongest response to an edge or a line (Perona and Malik, 1990)."""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from ..image.multichannel import MultichannelImage
from ..image.padding import PaddedImage
from ..runtime.compilation import Array, vector_kernel
from ..runtime.parallel import map_rows
from .separable import filter_gaussian

_SIGMA = 1.0  # pixels of the finest axis: the isotropic blur
_TANGENT_SIGMA = 2.0  # pixels of the finest axis: the further blur along a boundary
_TANGENT_STEPS = np.arange(-3, 4)
_EVEN_GAIN = 0.7  # relative to the odd filter; at this gain, a step still gives a single ridge
_SLAB_PIXELS = 1 << 15


class _FilterBank(NamedTuple):
    """One row for each orientation. Offsets are flat indices into a `PaddedImage`."""

    normal_offsets: Array
    tangent_offsets: Array  # (orientations, taps)
    tangent_weights: Array
    gains: Array  # (orientations, 2): of the first and the second difference along the normal

    @classmethod
    def from_axes(cls, axes: Array, strides: Array, image: MultichannelImage) -> Self:
        """Give each plane of two unit `axes` four orientations: its axes and its diagonals."""
        orientations = [
            pair
            for a, b in combinations(axes, 2)
            for pair in ((a, b), (b, a), (a + b, a - b), (a - b, a + b))
        ]
        normals, tangents = np.transpose(orientations, (1, 0, 2))
        spacing = image.spacing / image.min_spacing
        normal_lengths = np.linalg.norm(normals * spacing, axis=1)
        distances = np.outer(np.linalg.norm(tangents * spacing, axis=1), _TANGENT_STEPS)
        weights = np.exp(-((distances / _TANGENT_SIGMA) ** 2) / 2)
        gains = np.c_[1 / (2 * normal_lengths), _EVEN_GAIN * _SIGMA / normal_lengths**2]
        return cls(
            normal_offsets=normals @ strides,
            tangent_offsets=np.outer(tangents @ strides, _TANGENT_STEPS),
            tangent_weights=(weights / weights.sum(axis=1, keepdims=True)).astype(np.float32),
            gains=(gains / image.min_spacing).astype(np.float32),
        )


def compute_orientation_energy(
    image: MultichannelImage, extra_sigma: float = 0, channel_scales: Array | None = None
) -> Array:
    """Return the (Z, Y, X) maximum over orientations of odd² + even², summed over channels.

    The image is first blurred by `extra_sigma` finest-axis pixels, and scaled by `channel_scales`.
    """
    axes = np.eye(3, dtype=int)[0 if image.grid_shape[0] > 1 else 1 :]
    sigma = np.hypot(_SIGMA, extra_sigma)
    padded = PaddedImage.from_values(
        filter_gaussian(image.values, sigma * image.min_spacing / image.spacing),
        radii=(_TANGENT_STEPS[-1] + 1) * axes.sum(axis=0),
    )
    if channel_scales is not None:
        padded.channels[:] *= channel_scales[:, np.newaxis]
    bank = _FilterBank.from_axes(axes, padded.strides, image)
    output = np.zeros(image.grid_shape, np.float32)
    rows = output.reshape(-1, image.grid_shape[2])

    def fill_rows(start: int, stop: int) -> None:
        scratch = np.empty((3, rows.shape[1]), np.float32)
        _apply_bank(padded.channels, padded.starts[start:stop], bank, scratch, rows[start:stop])

    map_rows(fill_rows, image.grid_shape, _SLAB_PIXELS)
    return output


@vector_kernel
def _apply_bank(
    channels: Array, row_starts: Array, bank: _FilterBank, scratch: Array, output: Array
) -> None:
    odd = scratch[0]
    even = scratch[1]
    energy = scratch[2]
    zero = np.float32(0)
    for row in range(len(row_starts)):
        maxima = output[row]
        for orientation in range(len(bank.normal_offsets)):
            normal_offset = bank.normal_offsets[orientation]
            odd_gain = bank.gains[orientation, 0]
            even_gain = bank.gains[orientation, 1]
            for channel in range(len(channels)):
                for tap in range(bank.tangent_offsets.shape[1]):
                    start = row_starts[row] + bank.tangent_offsets[orientation, tap]
                    weight = bank.tangent_weights[orientation, tap]
                    center = channels[channel, start:]
                    following = channels[channel, start + normal_offset :]
                    preceding = channels[channel, start - normal_offset :]
                    for x in range(len(maxima)):
                        forward = following[x] - center[x]
                        backward = center[x] - preceding[x]
                        odd[x] = weight * (forward + backward) + (odd[x] if tap else zero)
                        even[x] = weight * (forward - backward) + (even[x] if tap else zero)
                for x in range(len(maxima)):
                    response = (odd_gain * odd[x]) ** 2 + (even_gain * even[x]) ** 2
                    energy[x] = response + (energy[x] if channel else zero)
            for x in range(len(maxima)):
                maxima[x] = energy[x] if energy[x] > maxima[x] else maxima[x]
