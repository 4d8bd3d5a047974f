"""The one channel in which nuclei are bright, and the ways to derive it from an image."""

import re
from dataclasses import dataclass, replace

import numpy as np

from ...filters.normalization import WHITE
from ...filters.stains import StainVectors, extract_nuclear_stain, fit_stain_vectors
from ...image.channels import ChannelKey, resolve_channels
from ...image.multichannel import MultichannelImage
from ...image.sampling import sample_pixels
from ...runtime.compilation import Array

POLARITIES = ("auto", "bright", "dark")
MEAN_CHANNEL = "mean"  # the value of `nuclear_channel` that averages all channels

_NUCLEAR_NAME = re.compile(
    r"dapi|hoechst|draq|to-?pro|sytox|sir-?dna|spy\d*-?dna|propidium|h2b|histone|ha?ematoxylin"
    r"|(?<![a-z])(dna|nuc|nucleus|nuclei|nuclear)(?![a-z])",
    re.IGNORECASE,
)
# Of the range between the darkest and brightest pixels. The median of a fluorescence image, which
# is mostly background, is lower.
_MIN_BRIGHTFIELD_MEDIAN = 0.3
_RANGE_QUANTILES = 0.001, 0.99  # of those darkest and brightest pixels
# Relative to the usual polarity: the priors of dark nuclei in a gray or fluorescence image, and of
# bright ones in a brightfield RGB image, whose bright blobs are mostly lumens and fat.
_DARK_PRIOR = 0.7
_LUMEN_PRIOR = 0.3
_GRAY_LUMEN_PRIOR = 0.65  # in a gray plane that is mostly bright: a section, or a confluent field
_UNMIXED_PRIOR = 0.6  # of a source that discards a chromogen, and with it any positive nuclei


@dataclass(frozen=True)
class SignalSource:
    """How the nuclear signal is derived from an image that has no foreground map.

    Attributes
    ----------
    channel : int or None
        None is the mean of all channels, or with `stains` their nuclear stain.
    polarity : "bright" or "dark"
    stains : StainVectors or None
    """

    channel: int | None
    polarity: str
    stains: StainVectors | None = None


def list_signal_sources(
    image: MultichannelImage, nuclear_channel: ChannelKey | None, polarity: str
) -> dict[SignalSource, float]:
    """Return the sources that the recipe and the channel names leave open, each with its prior."""
    if "foreground" in image.maps:
        return {SignalSource(None, "bright"): 1}
    channels: list[int] | list[None] = list(range(image.channel_count))
    stain_alternatives = []
    priors = {"bright": 1.0, "dark": _DARK_PRIOR}
    if nuclear_channel == MEAN_CHANNEL:
        channels = [None]
    elif nuclear_channel is not None:
        channels = resolve_channels([nuclear_channel], image.channel_count, image.channel_names)
    elif image.is_rgb:
        stain_alternatives = fit_stain_vectors(image)
        if _is_brightfield(image):
            channels, priors = [None], {"bright": _LUMEN_PRIOR, "dark": 1.0}
    elif named_channels := find_nuclear_channels(image):
        channels = named_channels
    elif _is_gray_plane(image) and _is_brightfield(image):
        priors = {"bright": _GRAY_LUMEN_PRIOR, "dark": 1.0}
    sources = {SignalSource(channel, "bright"): priors["bright"] for channel in channels}
    for index, stains in enumerate(stain_alternatives):
        sources[SignalSource(None, "dark", stains)] = priors["dark"] * _UNMIXED_PRIOR**index
    if not stain_alternatives:
        sources |= {SignalSource(channel, "dark"): priors["dark"] for channel in channels}
    return {
        source: prior for source, prior in sources.items() if polarity in ("auto", source.polarity)
    }


def find_nuclear_channels(image: MultichannelImage) -> list[int]:
    """Return the indices of the channels whose names are those of a nuclear stain."""
    return [index for index, name in enumerate(image.channel_names) if _NUCLEAR_NAME.search(name)]


def compute_signal(image: MultichannelImage, source: SignalSource) -> MultichannelImage:
    """Return a one-channel image that is bright in nuclei.

    A foreground map replaces the image, and a boundary map darkens the signal.
    """
    if "foreground" in image.maps:
        values = image.maps["foreground"][np.newaxis]
    elif source.stains:
        values = extract_nuclear_stain(image.values, source.stains)[np.newaxis]
    else:
        if source.channel is None:
            values = image.values.mean(axis=0, keepdims=True)
        else:
            values = image.values[source.channel, np.newaxis]
        if source.polarity == "dark":
            values = WHITE - values
    if "relief" in image.maps:
        values = values * (1 - image.maps["relief"])
    return replace(image, values=values, is_rgb=False, channel_names=())


def get_relative_spacing(image: MultichannelImage) -> Array:
    """Return the spacing in finest-axis pixels, the unit of all lengths in this package."""
    return (image.spacing / image.min_spacing).clip(1)


def _is_gray_plane(image: MultichannelImage) -> bool:
    """Return whether `image` has one channel, and its whole frame has one plane."""
    return image.channel_count == 1 and image.get_placement().frame_shape[0] == 1


def _is_brightfield(image: MultichannelImage) -> bool:
    pixels = sample_pixels(image.values, image.statistics_mask)
    low, high = np.quantile(pixels, _RANGE_QUANTILES)
    return bool(np.median(pixels.mean(axis=0)) > low + _MIN_BRIGHTFIELD_MEDIAN * (high - low))
