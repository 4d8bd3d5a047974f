"""The first stage: what is not specimen is set aside, and intensities are made uniform."""

from dataclasses import replace

import numpy as np

from ..artifacts.exclusion import Artifacts, remove_overlay, remove_padding
from ..artifacts.overlay import detect_overlay
from ..artifacts.padding import detect_padding
from ..filters.normalization import (
    Normalization,
    detect_scan_padding,
    fit_normalization,
    normalize_image,
)
from ..illumination.shading import correct_shading
from ..illumination.shading_fit import fit_shading
from ..image.channels import ChannelKey
from ..image.multichannel import MultichannelImage
from ..runtime.blas import limit_blas_threads
from .fitted import FittedParameters


@limit_blas_threads()
def preprocess_image(
    image: MultichannelImage,
    fitted: FittedParameters,
    channels: tuple[ChannelKey, ...] | None,
    normalize: bool,
    lab: bool = False,
    exclude_artifacts: bool = False,
    clip_outliers: bool = True,
    correct_illumination: bool = False,
) -> tuple[MultichannelImage, FittedParameters]:
    """Return the float32 image and this stage's parameters; those not in `fitted` are fitted.

    The other arguments are the recipe's parameters of the same names.
    """
    image = image.select_channels(channels)
    if not normalize:
        return image.to_float(np.float32).fill_outside_mask(), FittedParameters()
    artifacts = None
    if exclude_artifacts:
        image, artifacts = remove_artifacts(image, fitted.artifacts)
    normalization = fitted.normalization or fit_normalization(
        image, lab, detect_outliers=exclude_artifacts, clip=clip_outliers
    )
    image = normalize_image(image, normalization, clip_outliers)
    shading = None
    if correct_illumination:
        shading = fitted.shading or fit_shading(image, _group_channels(normalization, image))
        correct_shading(image, shading)
    return image, FittedParameters(normalization, artifacts=artifacts, shading=shading)


def _group_channels(
    normalization: Normalization, image: MultichannelImage
) -> list[tuple[int, ...]]:
    """Return the channels that share a light source: all of RGB, but of Lab only the lightness."""
    channels = tuple(range(1 if normalization.floors is None else image.channel_count))
    return [channels] if len(normalization.ranges) == 1 else [(index,) for index in channels]


def remove_artifacts(
    image: MultichannelImage, artifacts: Artifacts | None
) -> tuple[MultichannelImage, Artifacts]:
    """Take `artifacts` out of the masks of `image`, and return them; None detects them first."""
    if artifacts is not None:
        image = remove_padding(image, artifacts.padding)
    else:
        # The round border of a CT scan is not left out: normalization joins it to the air.
        is_scan = detect_scan_padding(image) is not None
        artifacts = Artifacts(detect_padding(image, allow_circle=not is_scan))
        image = remove_padding(image, artifacts.padding)
        artifacts = replace(artifacts, overlay=detect_overlay(image))
    return remove_overlay(image, artifacts.overlay), artifacts
