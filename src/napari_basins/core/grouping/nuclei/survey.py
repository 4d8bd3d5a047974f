"""A first look at a sample of the image: which signal shows nuclei, and at which scales."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...filters.normalization import WHITE
from ...image.multichannel import MultichannelImage
from ...runtime.compilation import Array
from ...runtime.parallel import map_parallel
from .candidates import Candidates, Pyramid, SearchRange, find_candidates, get_rays
from .scale_space import LEVEL_RADII, estimate_white_noise
from .scoring import score_locally
from .signal import SignalSource, compute_signal

_MAX_VIEW_PIXELS = {2: 1 << 18, 3: 1 << 20}  # by the number of axes
_SEEDS_PER_SCALE = 32
_MAX_RADIUS_FRACTION = 0.3  # of a view's longest side
_MIN_RELATIVE_RESPONSE = 1e-5  # of the signal's largest value; below it are rounding errors
_MIN_PROBABILITY = 0.3  # of a nucleus that counts as evidence
_FRAGMENT_WEIGHT = 0.75  # several fragments make one nucleus, and fibers look like them
_MIN_RELATIVE_EVIDENCE = 0.3  # of the best source's, for a source to be surveyed further
# Pixels. Size lets nuclei outweigh the puncta of another channel, but in a stained section a gland
# would outweigh many nuclei. Radii of 8 and 16 chose about equally well on crops of such sections.
_MAX_EVIDENCE_RADIUS = 12.0

_NUCLEUS_TO_CELL_RADIUS = 0.33, 0.7  # nucleoli and puncta are smaller, relative to a nucleus
_MIN_NUCLEI_PER_CELL = 0.3  # among those surveyed; an overview of a large image shows only cells
# An overview does not resolve small nuclei, so their colonies look like nuclei in it. With this
# many nuclei in the crop, an object of this many times their radius is taken for a cluster.
_MIN_CLUSTER_COUNT = 15
_MIN_CLUSTER_RADIUS = 6.0

# The search extends beyond these quantiles of the surveyed nuclei by these factors.
_RADIUS_QUANTILES = 0.1, 0.95
_RADIUS_FACTORS = np.array([0.4, 2.0])
_RESPONSE_QUANTILE = 0.25
_RESPONSE_FACTOR = 0.06
_MIN_NARROWING_PROBABILITY = 0.7  # of the best nucleus; below it, all scales are searched
_RELIABLE_COUNT = 6  # nuclei; fewer, which may be debris, narrow the search less


class Findings(NamedTuple):
    """The (n,) radii, seed responses and probabilities of the surveyed nuclei."""

    radii: Array
    responses: Array
    probabilities: Array

    def compute_evidence(self, max_radius: float) -> float:
        """Return a sum that grows with the nuclei's number, certainty, and size to `max_radius`."""
        return float(self.probabilities**3 @ np.sqrt(self.radii.clip(max=max_radius)))

    def select_certain_radii(self) -> Array:
        """Return the radii of the nuclei that are probable enough to narrow the search."""
        return self.radii[self.probabilities > _MIN_NARROWING_PROBABILITY]


def survey_sources(
    image: MultichannelImage, priors: dict[SignalSource, float], radius: float | None
) -> tuple[SignalSource, SearchRange]:
    """Return the source whose evidence, times its prior, is highest, and where to search in it.

    A large image is seen as a crop, for small nuclei, and as a subsampled overview.
    """
    crop = crop_sample(image)
    surveys = map_parallel(lambda source: _survey_view(crop, source, radius, 1), list(priors))
    findings = {source: survey[0] for source, survey in zip(priors, surveys, strict=True)}
    searches = {source: survey[1] for source, survey in zip(priors, surveys, strict=True)}

    mixes_channels = all(source.channel is None for source in priors)
    max_radius = _MAX_EVIDENCE_RADIUS if mixes_channels else math.inf

    def weigh_source(source: SignalSource) -> float:
        return priors[source] * findings[source].compute_evidence(max_radius)

    if crop is not image and not radius:
        overview = _subsample_image(image)
        scale = overview.min_spacing / image.min_spacing
        overview = replace(overview, spacing=overview.spacing / scale)
        min_evidence = _MIN_RELATIVE_EVIDENCE * max(map(weigh_source, priors)) - 1
        for source in [source for source in priors if weigh_source(source) >= min_evidence]:
            more_findings, _ = _survey_view(overview, source, None, scale)
            more_findings = _discard_clusters(more_findings, findings[source])
            joined = map(np.concatenate, zip(findings[source], more_findings, strict=True))
            findings[source] = Findings(*joined)
    source = max(priors, key=weigh_source)
    # Round cells pass for large nuclei, unless another channel shows the nuclei within them.
    inner_sources = [
        other
        for other in priors
        if other.polarity == source.polarity == "bright"
        and other.channel != source.channel
        and _are_nuclei_of(findings[other], findings[source])
    ]
    source = max(inner_sources, key=weigh_source, default=source)
    search = narrow_search(searches[source], findings[source])
    if radius:  # the user's scales hold, whatever the sample shows
        search = replace(searches[source], min_response=search.min_response)
    return source, search


def _discard_clusters(overview: Findings, crop: Findings) -> Findings:
    """Return the findings of `overview` without those that dwarf many certain nuclei of `crop`."""
    radii = crop.select_certain_radii()
    if len(radii) < _MIN_CLUSTER_COUNT:
        return overview
    is_kept = overview.radii < _MIN_CLUSTER_RADIUS * np.median(radii)
    return Findings(*(array[is_kept] for array in overview))


def _are_nuclei_of(inner: Findings, outer: Findings) -> bool:
    """Return whether `inner` holds enough certain objects of the size of nuclei in `outer`."""
    inner_radii = inner.select_certain_radii()
    outer_radii = outer.select_certain_radii()
    if not len(outer_radii) or len(inner_radii) < _MIN_NUCLEI_PER_CELL * len(outer_radii):
        return False
    low, high = _NUCLEUS_TO_CELL_RADIUS
    return bool(low < np.median(inner_radii) / np.median(outer_radii) < high)


def crop_sample(image: MultichannelImage) -> MultichannelImage:
    """Halve a large image until it is small, each time keeping the half that varies more."""
    max_pixels = _MAX_VIEW_PIXELS[get_rays(image).ndim]
    starts, lengths = np.zeros(3, int), np.array(image.grid_shape)
    if lengths.prod() <= max_pixels:
        return image
    values = image.maps["foreground"][np.newaxis] if "foreground" in image.maps else image.values
    steps = _choose_steps(image, max_pixels // 4)
    values = values[:, :: steps[0], :: steps[1], :: steps[2]]
    differences = np.diff(
        values, axis=1 + lengths.argmax(), prepend=values.take([0], 1 + lengths.argmax())
    )
    # Clipped, one bright speck does not outweigh many nuclei.
    energies = (differences.clip(-WHITE / 2, WHITE / 2) ** 2).sum(axis=0)

    def sum_energies(corner: Array) -> float:
        box = map(slice, corner // steps, (corner + lengths) // steps + 1, strict=True)
        return float(energies[*box].sum())

    while lengths.prod() > max_pixels:
        axis = int(np.argmax(lengths * image.spacing * (lengths > 3)))
        second_starts = starts.copy()
        second_starts[axis] += lengths[axis] - lengths[axis] // 2
        lengths[axis] //= 2
        starts = max(starts, second_starts, key=sum_energies)
    return image.crop(tuple(map(slice, starts, starts + lengths, strict=True)))


def find_strongest_candidates(
    signal: MultichannelImage, radius: float | None
) -> tuple[Candidates, SearchRange]:
    """Outline the strongest seeds at every scale, or at the scales around a given `radius`."""
    longest_side = np.multiply(signal.grid_shape, signal.spacing)[signal.active_axes].max()
    radii = (
        radius * _RADIUS_FACTORS if radius else np.array([1, _MAX_RADIUS_FRACTION * longest_side])
    )
    min_radius, max_radius = float(radii[0]), max(float(radii[1]), LEVEL_RADII[-1])
    pyramid = Pyramid(signal, max_radius)
    valid_fraction = 1.0 if signal.mask is None else float(signal.mask.mean())
    fine, coarse = (estimate_white_noise(level, valid_fraction) for level in pyramid.levels[:2])
    min_response = _MIN_RELATIVE_RESPONSE * (float(np.abs(signal.values[0]).max()) or 1)
    search = SearchRange(min_radius, max_radius, min_response, (fine, coarse))
    return find_candidates(pyramid, search, _SEEDS_PER_SCALE), search


def narrow_search(search: SearchRange, findings: Findings) -> SearchRange:
    """Restrict `search` to the scales and responses around those of the `findings`."""
    if not len(findings.select_certain_radii()):
        return search
    weights = findings.probabilities**2
    confidence = min(weights.sum() / _RELIABLE_COUNT, 1)
    radii = np.quantile(findings.radii, _RADIUS_QUANTILES, weights=weights, method="inverted_cdf")
    min_radius, max_radius = (radii * _RADIUS_FACTORS ** (2 - confidence)).tolist()
    response = np.quantile(
        findings.responses, _RESPONSE_QUANTILE, weights=weights, method="inverted_cdf"
    )
    min_response = max(float(_RESPONSE_FACTOR * confidence**2 * response), search.min_response)
    return SearchRange(min_radius, max(max_radius, LEVEL_RADII[-1]), min_response, search.noise)


def _survey_view(
    view: MultichannelImage, source: SignalSource, radius: float | None, scale: float
) -> tuple[Findings, SearchRange]:
    """Survey a view whose pixels are `scale` times those of the image."""
    signal = compute_signal(view, source)
    candidates, search = find_strongest_candidates(signal, radius)
    (candidates, scores, _), is_kept = score_locally(candidates, get_rays(signal), radius)
    fragment_probabilities = _FRAGMENT_WEIGHT * scores.fragment_probabilities
    evidence = scores._replace(fragment_probabilities=fragment_probabilities).evidence
    is_kept &= evidence > _MIN_PROBABILITY
    arrays = scale * candidates.radii, candidates.responses, evidence
    return Findings(*(array[is_kept] for array in arrays)), search


def _subsample_image(image: MultichannelImage) -> MultichannelImage:
    steps = _choose_steps(image, _MAX_VIEW_PIXELS[get_rays(image).ndim])
    return replace(image.crop(tuple(slice(None, None, step) for step in steps)), placement=None)


def _choose_steps(image: MultichannelImage, max_pixels: int) -> Array:
    """Return the (3,) strides that leave at most `max_pixels`, about as wide along each axis."""
    steps = np.ones(3, int)
    while math.prod(lengths := -(-np.array(image.grid_shape) // steps)) > max_pixels:
        steps[np.argmin(np.where(lengths > 3, steps * image.spacing, np.inf))] += 1
    return steps
