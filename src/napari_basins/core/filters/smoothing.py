"""Smoothing, which removes the noise that would cause spurious basins."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..image.multichannel import MultichannelImage
from ..image.validation import Spacing
from ..runtime.compilation import Array
from ..runtime.registry import get_registered
from .bilateral import BilateralParameters, filter_bilateral
from .diffusion import DiffusionParameters, filter_curvature_diffusion
from .separable import filter_gaussian

type SmoothingParameters = DiffusionParameters | BilateralParameters


def _smooth_gaussian(
    image: MultichannelImage, fitted: None, sigma: float = 1.0
) -> tuple[Array, None]:
    """Blur by a Gaussian whose `sigma` is in the units of the spacing."""
    if not sigma >= 0:
        raise ValueError(f"sigma must be at least 0, not {sigma}.")
    return filter_gaussian(image.values, sigma / image.spacing), None


def _skip_smoothing(image: MultichannelImage, fitted: None) -> tuple[Array, None]:
    return image.values, None


# Each takes an image, its fitted parameters or None, and its settings. It returns the smoothed
# values and the parameters that it used.
SMOOTHINGS: dict[str, Callable[..., tuple[Array, SmoothingParameters | None]]] = {
    "curvature": filter_curvature_diffusion,
    "bilateral": filter_bilateral,
    "gaussian": _smooth_gaussian,
    "none": _skip_smoothing,
}


def smooth(
    image: ArrayLike,
    method: str = "curvature",
    *,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
    **settings: Any,
) -> Array:
    """Smooth an image.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
    method : {"curvature", "bilateral", "gaussian", "none"}
    channel_axis, spacing, mask
        As in `segment`.
    **settings
        For "curvature": ``conductance=0.3``, ``iterations=5`` and ``time_step``, by default just
        under the stable limit, which makes it 0.12 in 2D and 0.06 in 3D. For "gaussian":
        ``sigma=1``, in the units of `spacing`. For "bilateral": ``sigma=1`` and
        ``range_sigma``, in the image's units, by default from its range and noise.

    Returns
    -------
    float32 array, shaped like `image`
        Pixels that are outside the mask or not finite keep their values, and affect no others.

    Examples
    --------
    >>> smooth(np.eye(4), "curvature", conductance=0.3, time_step=0.12, iterations=5).shape
    (4, 4)
    """
    function = get_registered(SMOOTHINGS, method, "smoothing")
    multichannel = MultichannelImage.from_array(image, channel_axis, spacing, mask).to_float(
        np.float32
    )
    values, _ = function(multichannel.fill_outside_mask(), None, **settings)
    if multichannel.mask is not None:
        values = np.where(multichannel.mask, values, multichannel.values)
    elif values is multichannel.values:
        values = values.copy()
    return multichannel.with_values(values).to_array(channel_axis)
