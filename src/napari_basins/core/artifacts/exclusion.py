"""The pixels of a frame that were not measured: its padding and its overlay."""

from dataclasses import dataclass, replace

import numpy as np

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from .matching import match_color
from .morphology import dilate_mask
from .overlay import Overlay, find_overlay_pixels
from .padding import Padding, find_padding_pixels


@dataclass(frozen=True)
class Artifacts:
    """What was detected in one frame. Each chunk of the frame finds its own part of them."""

    padding: Padding | None = None
    overlay: Overlay | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for the user about each artifact."""
        notes = {
            "The blank border around the image was left out.": self.padding,
            "A burnt-in scale bar and its text were ignored.": self.overlay,
        }
        return tuple(note for note, artifact in notes.items() if artifact)


def is_only_padding(image: MultichannelImage, artifacts: Artifacts | None) -> bool:
    """Return whether a chunk has no pixel in the field of view of its frame."""
    if artifacts is None or artifacts.padding is None:
        return False
    is_equal = match_color(image.values, artifacts.padding.value, artifacts.padding.tolerance)
    return bool(is_equal.all(where=True if image.mask is None else image.mask))


def remove_padding(image: MultichannelImage, padding: Padding | None) -> MultichannelImage:
    """Take the padding out of the mask, and its interpolated rim out of the inlier mask."""
    if padding is None:
        return image
    is_padding = find_padding_pixels(image, padding)
    mask = ~is_padding if image.mask is None else image.mask & ~is_padding
    if not mask.any() or not is_padding.any():
        return image
    image = replace(image, mask=mask)
    if padding.rim_width:
        image = _remove_inliers(image, dilate_mask(is_padding, padding.rim_width))
    return image


def remove_overlay(image: MultichannelImage, overlay: Overlay | None) -> MultichannelImage:
    """Take the overlay out of the inlier mask. It stays in the mask, so it divides no object."""
    return _remove_inliers(image, find_overlay_pixels(image, overlay)) if overlay else image


def _remove_inliers(image: MultichannelImage, is_removed: Array) -> MultichannelImage:
    is_inlier = np.logical_not(is_removed, out=is_removed)
    if image.statistics_mask is not None:
        is_inlier &= image.statistics_mask
    return replace(image, inlier_mask=is_inlier) if is_inlier.any() else image
