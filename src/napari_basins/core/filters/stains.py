"""Separation of the nuclear stain from its counterstain in a brightfield RGB image."""

from dataclasses import dataclass, replace

import numpy as np

from ..image.multichannel import MultichannelImage
from ..image.sampling import sample_pixels
from ..runtime.compilation import Array
from ..runtime.parallel import map_slabs

type Color = tuple[float, float, float]

_RANGE_QUANTILES = 0.001, 0.99  # of the darkest stain, and of each channel's unstained background
# Of the intensity range. The offset of an image is unknown, so black is assumed this far below its
# darkest pixels.
_BLACK_MARGIN = 0.12
# The nuclear stain has the color of this fraction of the pixels: the darkest by these weights of
# red, green and blue. Eosin and erythrocytes absorb little red.
_NUCLEAR_FRACTION = 0.03
_DARKNESS_WEIGHTS = np.array([2, 1, 1])
_EXTREME_FRACTION = 0.1  # of the stained pixels: those with the reddest hue
_MAX_SAMPLE_SIZE = 1 << 14  # pixels
# Exact unmixing, a suppression of 1, amplifies noise without bound as the two vectors approach each
# other. Those of eosin and hematoxylin may coincide; those of a chromogen and hematoxylin do not.
_EOSIN_SUPPRESSION = 0.5
_CHROMOGEN_SUPPRESSION = 0.9
_MAX_CHROMOGEN_COSINE = 0.93  # with the bluest hue; a more similar color is the same stain
# Below this quantile of the nuclear stain lie lumens and gaps. Their contrast is reduced by this
# factor, so that their edges do not outweigh those of nuclei.
_TISSUE_QUANTILE = 0.4
_LUMEN_GAIN = 0.2
_NUCLEAR_QUANTILE = 0.99  # of the nuclear stain: the darkest nuclei
_MAX_TISSUE_LEVEL = 0.25  # of the darkest nuclei; in a crowded field the quantile lies in nuclei


@dataclass(frozen=True)
class StainVectors:
    """The colors of two stains, as unit vectors of RGB absorbance.

    Attributes
    ----------
    black : float
        The intensity of no transmitted light.
    white : (red, green, blue)
        The intensities of the unstained background.
    nuclear, counterstain : (red, green, blue)
    suppression : float
        In 0..1: the fraction of the absorbance along `counterstain` that is removed.
    tissue_level : float
        The nuclear stain of the tissue between the nuclei.
    """

    black: float
    white: Color
    nuclear: Color
    counterstain: Color
    suppression: float
    tissue_level: float = 0


def fit_stain_vectors(image: MultichannelImage) -> list[StainVectors]:
    """Estimate the nuclear stain from the darkest pixels, whatever their hue.

    The counterstain is an extreme hue of the stained pixels (Macenko et al., 2009). With a single
    stain, the two vectors nearly coincide. A chromogen such as DAB may mark nuclei or cytoplasm,
    so it gives two alternatives: the first keeps it, and the second leaves only the bluest stain.
    """
    pixels = sample_pixels(image.values, image.statistics_mask).astype(np.float64)
    pixels = pixels[:, :: 1 + pixels.shape[1] // _MAX_SAMPLE_SIZE]
    darkest = np.quantile(pixels, _RANGE_QUANTILES[0])
    white = np.quantile(pixels, _RANGE_QUANTILES[1], axis=1).clip(darkest)
    black = darkest - _BLACK_MARGIN * ((white.max() - darkest) or 1)
    absorbances = _compute_absorbances(pixels, black, white).clip(1e-6)
    darkness = _DARKNESS_WEIGHTS @ absorbances
    nuclear = _average_color(absorbances, darkness, _NUCLEAR_FRACTION)
    lengths = np.linalg.norm(absorbances, axis=0)
    hues = (absorbances / lengths)[:, lengths >= np.median(lengths)]
    bluest = _average_color(absorbances, absorbances[0] - absorbances[2], _NUCLEAR_FRACTION)
    counterstain = _average_color(hues, hues[1] - hues[0], _EXTREME_FRACTION)
    is_eosin = np.argmax(counterstain) == 1
    suppression = _EOSIN_SUPPRESSION if is_eosin else 0.0
    stains = StainVectors(float(black), tuple(white.tolist()), nuclear, counterstain, suppression)
    alternatives = [stains]
    if not is_eosin and np.dot(bluest, counterstain) < _MAX_CHROMOGEN_COSINE:
        alternatives.append(replace(stains, nuclear=bluest, suppression=_CHROMOGEN_SUPPRESSION))
    return [replace(each, tissue_level=_fit_tissue_level(pixels, each)) for each in alternatives]


def extract_nuclear_stain(values: Array, stains: StainVectors) -> Array:
    """Return the (...) float32 nuclear stain of (3, ...) `values`.

    This is a regularized color deconvolution (Ruifrok and Johnston, 2001).
    """
    counterstain = np.array(stains.counterstain)
    overlap = counterstain @ stains.nuclear
    weights = stains.nuclear - stains.suppression * overlap * counterstain
    unmixing = (weights / (weights @ stains.nuclear)).astype(np.float32)
    pixels = values.reshape(3, -1)
    white = np.array(stains.white, np.float32)
    output = np.empty(pixels.shape[1], np.float32)

    def unmix_pixels(start: int, stop: int) -> None:
        absorbances = _compute_absorbances(pixels[:, start:stop], stains.black, white)
        nuclear = output[start:stop]
        np.einsum("c,cn->n", unmixing, absorbances, out=nuclear, casting="same_kind")
        nuclear += (1 - _LUMEN_GAIN) * (stains.tissue_level - nuclear).clip(0)

    map_slabs(unmix_pixels, pixels.shape[1], 1 << 15)
    return output.reshape(values.shape[1:])


def _fit_tissue_level(pixels: Array, stains: StainVectors) -> float:
    """Return the nuclear stain of the tissue between the nuclei, in (3, n) `pixels`."""
    nuclear_stain = extract_nuclear_stain(pixels, stains)
    tissue_level, nuclear_level = np.quantile(nuclear_stain, [_TISSUE_QUANTILE, _NUCLEAR_QUANTILE])
    return float(min(tissue_level, _MAX_TISSUE_LEVEL * nuclear_level))


def _average_color(absorbances: Array, scores: Array, fraction: float) -> Color:
    """Return the unit mean of the `fraction` of (3, n) `absorbances` with the highest `scores`."""
    total = absorbances[:, scores >= np.quantile(scores, 1 - fraction)].sum(axis=1)
    red, green, blue = (total / np.linalg.norm(total)).tolist()
    return red, green, blue


def _compute_absorbances(pixels: Array, black: float, white: Array) -> Array:
    """Return ``1 - sqrt(transmittance)`` of (3, n) pixels.

    This is proportional to the optical density of a faint stain, but stays bounded in the darkest
    pixels, where the logarithm depends on the unknown black level.
    """
    transmittances = (pixels - black) / (white[:, np.newaxis] - black)
    return 1 - np.sqrt(transmittances.clip(0, out=transmittances))
