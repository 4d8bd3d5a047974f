"""Reliefs: images that are high on boundaries."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..image.multichannel import MultichannelImage
from ..image.validation import Spacing
from ..runtime.compilation import Array
from ..runtime.parallel import map_rows
from ..runtime.registry import get_registered
from .orientation_energy import compute_orientation_energy
from .separable import compute_derivatives

_SLAB_VALUES = 1 << 16  # so that the derivatives of a slab stay in the cache


def compute_gradient_magnitude(image: MultichannelImage) -> Array:
    """Return the (Z, Y, X) root of the summed squared derivatives of all channels."""
    return _reduce_derivatives(image, lambda derivatives: np.sqrt(_sum_squares(derivatives)))


def compute_principal_gradient(image: MultichannelImage) -> Array:
    """Return the gap between the structure tensor's two largest eigenvalues (Di Zenzo, 1986)."""
    return _reduce_derivatives(image, _compute_eigenvalue_gap)


def compute_brightness(image: MultichannelImage) -> Array:
    """Return the mean of the channels, for boundaries that are bright lines."""
    return image.values.mean(axis=0) if image.channel_count > 1 else image.values[0].copy()


def compute_darkness(image: MultichannelImage) -> Array:
    """Return the negated mean of the channels, for boundaries that are dark lines."""
    return -(image.values.mean(axis=0) if image.channel_count > 1 else image.values[0])


RELIEFS: dict[str, Callable[[MultichannelImage], Array]] = {
    "gradient": compute_gradient_magnitude,
    "pca": compute_principal_gradient,
    "energy": compute_orientation_energy,
    "bright": compute_brightness,
    "dark": compute_darkness,
}


def relief(
    image: ArrayLike,
    method: str = "gradient",
    *,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
) -> Array:
    """Compute the relief that `oversegment` floods.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    method : {"gradient", "pca", "energy", "bright", "dark"}
    channel_axis, spacing, mask
        As in `segment`.

    Returns
    -------
    ([Z,] Y, X) float32 array
        NaN where the image is not finite, so that those pixels get label 0.

    Examples
    --------
    >>> relief([[0, 0, 4, 4]])
    array([[0., 2., 2., 0.]], dtype=float32)
    """
    function = get_registered(RELIEFS, method, "relief")
    multichannel = MultichannelImage.from_array(image, channel_axis, spacing, mask).to_float(
        np.float32
    )
    heights = function(multichannel.fill_outside_mask())
    if multichannel.mask is not None:
        heights[~np.isfinite(multichannel.values).all(axis=0)] = np.nan
    return heights.reshape(multichannel.shape)


def _reduce_derivatives(image: MultichannelImage, reduce: Callable[[Array], Array]) -> Array:
    """Apply `reduce`, from (axes, C, rows, X) derivatives to (rows, X), to each slab."""
    output = np.empty(image.grid_shape, np.float32)
    rows = output.reshape(-1, image.grid_shape[2])

    def fill_rows(start: int, stop: int) -> None:
        rows[start:stop] = reduce(compute_derivatives(image.values, image.spacing, start, stop))

    map_rows(fill_rows, image.grid_shape, _SLAB_VALUES // image.channel_count)
    return output


def _sum_squares(derivatives: Array) -> Array:
    return np.einsum("acyx,acyx->yx", derivatives, derivatives)


def _compute_eigenvalue_gap(derivatives: Array) -> Array:
    if derivatives.shape[1] == 1:  # the tensor of one channel has rank 1
        return _sum_squares(derivatives)
    tensor = np.einsum("icyx,jcyx->ijyx", derivatives, derivatives, dtype=np.float64)
    if len(tensor) == 2:
        return np.hypot(tensor[0, 0] - tensor[1, 1], 2 * tensor[0, 1])
    # The trigonometric solution of the traceless tensor's characteristic cubic (Smith, 1961).
    tensor[[0, 1, 2], [0, 1, 2]] -= np.trace(tensor) / 3
    scale = np.sqrt((tensor**2).sum(axis=(0, 1)) / 6)
    (a, b, c), (_, d, e), (_, _, f) = tensor / np.where(scale > 0, scale, 1)
    determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    angle = np.arccos(np.clip(determinant / 2, -1, 1)) / 3
    return 2 * np.sqrt(3) * scale * np.sin(np.pi / 3 - angle)
