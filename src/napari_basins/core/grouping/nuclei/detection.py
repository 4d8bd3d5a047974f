"""From an image to the scored outlines of its nuclei."""

from dataclasses import dataclass, replace

import numpy as np

from ...image.channels import ChannelKey
from ...image.multichannel import MultichannelImage
from ...image.sampling import sample_pixels
from ...runtime.blas import limit_blas_threads
from .candidates import Pyramid, SearchRange, find_candidates
from .components import Component, find_components
from .noise import is_noise
from .scoring import (
    Detections,
    Population,
    describe_context,
    fit_population,
    get_peer_evidence,
    predict_scores,
    score_locally,
)
from .signal import SignalSource, compute_signal, list_signal_sources
from .stacks import StackGeometry, fit_stack_geometry
from .survey import crop_sample, survey_sources

_DEFAULT_RADIUS = 8.0  # pixels, for an image without nuclei
_EMPTY_IMAGE_EXPONENT = 7  # without a population, only an evident nucleus stays probable
_MAX_CONTEXT_GAIN = 8.0  # on a probability: a typical size alone does not make a nucleus
_NOISE_MARGIN = 1.5  # by which a nucleus must exceed the strongest response of a noise field


@dataclass(frozen=True)
class NucleiParameters:
    """The whole-image statistics of nucleus detection.

    Attributes
    ----------
    geometry : StackGeometry
    source : SignalSource
    is_binary : bool
        Whether the signal is a mask, which the nuclei then cover exactly.
    search : SearchRange
    population : Population or None
        None if the image had no evident nucleus.
    max_length : float
        Of the nuclei that no outline fits, in finest-axis pixels.
    notes : tuple of str
        What was chosen for the user.
    """

    geometry: StackGeometry
    source: SignalSource
    is_binary: bool
    search: SearchRange
    population: Population | None
    max_length: float
    notes: tuple[str, ...]

    @property
    def typical_radius(self) -> float:
        """The median radius of the nuclei, in finest-axis pixels."""
        if self.population is None:
            return max(self.search.min_radius, _DEFAULT_RADIUS)
        return self.population.typical_radius


@limit_blas_threads()
def detect_nuclei(
    image: MultichannelImage,
    fitted: NucleiParameters | None,
    diameter: float | None,
    polarity: str,
    nuclear_channel: ChannelKey | None,
) -> tuple[Detections, list[Component], NucleiParameters]:
    """Find and score the candidates of `image`, with the `fitted` parameters or else its own."""
    radius = diameter and diameter / 2 / image.min_spacing
    geometry = fitted.geometry if fitted else fit_geometry(image)
    view = geometry.equalize_planes(geometry.build_view(image))
    parameters = fitted or _survey_view(view, geometry, radius, polarity, nuclear_channel)
    pyramid = Pyramid(compute_signal(view, parameters.source), parameters.search.max_radius)
    candidates = find_candidates(pyramid, parameters.search)
    detections, is_kept = score_locally(candidates, pyramid.rays, radius)
    population = fitted.population if fitted else fit_population(detections, is_kept, radius)
    if population and not fitted:
        peer_evidence = get_peer_evidence(detections, is_kept)
        if is_noise(pyramid, peer_evidence, population.typical_radius):
            min_response = _NOISE_MARGIN * float(candidates.responses.max())
            search = replace(parameters.search, min_response=min_response)
            fitted = replace(parameters, search=search)
            return detect_nuclei(image, fitted, diameter, polarity, nuclear_channel)
    if population is None:
        probabilities = detections.scores.probabilities**_EMPTY_IMAGE_EXPONENT
        coverages = detections.scores.coverages * probabilities
        scores = detections.scores._replace(probabilities=probabilities, coverages=coverages)
        return detections._replace(scores=scores), [], parameters

    components = find_components(pyramid, detections, is_kept, population)
    features = describe_context(detections, is_kept, population)
    scores = predict_scores("context", features, detections.candidates.radii, radius)
    max_probabilities = _MAX_CONTEXT_GAIN * detections.scores.probabilities
    scores = scores._replace(probabilities=np.minimum(scores.probabilities, max_probabilities))
    if not fitted:
        lengths = [np.max(component.mask.shape * view.spacing) for component in components]
        max_length = float(max(lengths, default=0))
        parameters = replace(parameters, population=population, max_length=max_length)
    return detections._replace(scores=scores), components, parameters


def fit_geometry(image: MultichannelImage) -> StackGeometry:
    """Return the geometry in which the nuclei of `image` are round."""
    return fit_stack_geometry(crop_sample(image)) if image.grid_shape[0] > 1 else StackGeometry()


def _survey_view(
    view: MultichannelImage,
    geometry: StackGeometry,
    radius: float | None,
    polarity: str,
    nuclear_channel: ChannelKey | None,
) -> NucleiParameters:
    sources = list_signal_sources(view, nuclear_channel, polarity)
    source, search = survey_sources(view, sources, radius)
    notes = []
    if nuclear_channel is None and source.channel is not None and view.channel_count > 1:
        if view.channel_names:
            notes.append(f"Nuclei were found in the channel {view.channel_names[source.channel]}.")
        else:
            notes.append(
                f"Nuclei were found in channel {source.channel + 1} of {view.channel_count}."
            )
    is_binary = source.channel is not None and _has_two_values(view, source.channel)
    return NucleiParameters(geometry, source, is_binary, search, None, 0.0, tuple(notes))


def _has_two_values(image: MultichannelImage, channel: int) -> bool:
    pixels = sample_pixels(image.values[channel, np.newaxis], image.mask)
    low, high = pixels.min(), pixels.max()
    return bool(low < high and ((pixels == low) | (pixels == high)).all())
