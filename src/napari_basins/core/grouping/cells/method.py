"""The grouping method `cells`: nuclei from one channel, each grown along the others' boundaries."""

from dataclasses import dataclass, replace

import numpy as np

from ...basins.growth import grow_regions, keep_largest_components, read_component_labels
from ...basins.oversegmentation import Oversegmentation
from ...filters.separable import erode
from ...image.channels import ChannelKey
from ...image.multichannel import MultichannelImage
from ...regions.geometry import RegionGeometry
from ...regions.labels import apply_lut
from ...runtime.compilation import Array
from ..base import SUGGESTED_HEIGHT, Hierarchy
from ..nuclei import method as nuclei_method
from ..nuclei.detection import NucleiParameters, detect_nuclei
from ..nuclei.forest import Forest, build_forest, build_hierarchy
from ..nuclei.signal import get_relative_spacing
from ..spec import MethodSpec
from .cytoplasm import Cytoplasm, compute_costs, fit_cytoplasm

# Fitted by benchmarks/fit_cells.py, in radii of a typical nucleus. A smaller nucleus loses
# probability in proportion: a fragment of one has no cell of its own.
MIN_NUCLEUS_RADIUS = 0.62
# The factor on every nucleus's probability. A false nucleus also spoils the cell around it.
PROBABILITY_SCALE = 0.77
# In radii of a typical nucleus: the least distance of a nucleus's centroid from the image's border,
# for its cell to be suggested. The border cuts a nearer one at about its middle, or beyond.
MIN_BORDER_DISTANCE = 0.6

# The default `expansion`, in radii of a typical nucleus, with and without a cue for the outline.
_GUIDED_EXPANSION = 6.0
_UNGUIDED_EXPANSION = 1.0
_MAX_UNSUGGESTED_DEPTH = 2  # levels below a suggested cell: its split, and a nucleus hosted by that
_NEVER_NUCLEAR_COUNT = np.iinfo(np.int32).max  # of cytoplasm; above every count


@dataclass(frozen=True)
class CellParameters:
    """The whole-image statistics of `cells`.

    Attributes
    ----------
    nuclei : NucleiParameters
    cytoplasm : Cytoplasm or None
        None if no other channel shows cells.
    expansion : float
        The largest distance of a cell's pixel from a nucleus, in finest-axis pixels.
    """

    nuclei: NucleiParameters
    cytoplasm: Cytoplasm | None
    expansion: float

    @property
    def notes(self) -> tuple[str, ...]:
        """One line for the user about each automatic choice."""
        if self.cytoplasm:
            return self.nuclei.notes
        note = f"No other channel shows cells; nuclei grew by up to {self.expansion:.3g} pixels."
        return *self.nuclei.notes, note


def group_cells(
    oversegmentation: Oversegmentation,
    fitted: CellParameters | None,
    nuclear_channel: ChannelKey | None,
    diameter: float | None,
    polarity: str,
    expansion: float | None,
) -> tuple[Hierarchy, CellParameters]:
    """Rank cells as their nuclei rank. The maps of the image describe the cells."""
    image = oversegmentation.image
    nuclear_image = replace(image, maps={})
    detections, components, parameters = detect_nuclei(
        nuclear_image, fitted.nuclei if fitted else None, diameter, polarity, nuclear_channel
    )
    radius = parameters.typical_radius
    size_factors = (detections.candidates.radii / (MIN_NUCLEUS_RADIUS * radius)).clip(max=1) ** 2
    factors = PROBABILITY_SCALE * size_factors
    scores = detections.scores._replace(
        probabilities=detections.scores.probabilities * factors,
        coverages=detections.scores.coverages * factors,
    )
    nuclei = build_forest(nuclear_image, detections._replace(scores=scores), components, parameters)

    is_suggested = (nuclei.heights > SUGGESTED_HEIGHT) | (nuclei.parents > 0)
    all_labels = np.arange(len(is_suggested), dtype=np.int32)
    seeds = apply_lut(all_labels * is_suggested, nuclei.labels)
    expansion = expansion and expansion / image.min_spacing
    distances = _compute_distances(image, seeds, max(expansion or 0, _GUIDED_EXPANSION * radius))
    fitted = fitted or _fit_cells(image, parameters, distances, expansion)
    costs = compute_costs(image, fitted.cytoplasm, distances, radius)
    costs[distances > fitted.expansion] = np.inf
    del distances
    forest = _grow_cells(nuclei, seeds, is_suggested, costs, get_relative_spacing(image))
    forest = _demote_cells(forest, _find_truncated_nuclei(image, nuclei, radius))

    is_nuclear = (forest.labels == nuclei.labels) & (nuclei.labels > 0)
    regions = np.where(is_nuclear, -forest.labels, forest.labels)
    hierarchy, basin_regions = build_hierarchy(oversegmentation, forest, regions)
    # An unsuggested nucleus is cytoplasm until the count at which its own cell appears.
    first_counts = np.searchsorted(-hierarchy.heights[1:], -forest.heights, "right") * ~is_suggested
    nuclear_counts = np.where(
        basin_regions < 0, first_counts[np.abs(basin_regions)], _NEVER_NUCLEAR_COUNT
    )
    hierarchy.nuclear_counts = nuclear_counts.astype(np.int32)
    return hierarchy, fitted


def _compute_distances(image: MultichannelImage, seeds: Array, max_distance: float) -> Array:
    """Return the Euclidean distance to the nearest seed; beyond `max_distance`, a larger value."""
    spacing = get_relative_spacing(image)
    limit = max_distance + 1
    squares = np.where(seeds[np.newaxis] > 0, np.float32(0), np.float32(limit**2))
    return np.sqrt(erode(squares, limit / spacing, spacing**2)[0])


def _fit_cells(
    image: MultichannelImage, nuclei: NucleiParameters, distances: Array, expansion: float | None
) -> CellParameters:
    radius = nuclei.typical_radius
    cytoplasm = None
    if nuclei.source.channel is not None:
        cytoplasm = fit_cytoplasm(image, nuclei.source.channel, distances, radius)
    if expansion is None:
        expansion = radius * (_GUIDED_EXPANSION if cytoplasm or image.maps else _UNGUIDED_EXPANSION)
    return CellParameters(nuclei, cytoplasm, expansion)


def _grow_cells(
    nuclei: Forest, seeds: Array, is_suggested: Array, costs: Array, spacing: Array
) -> Forest:
    """Grow the suggested nuclei. Each other one takes a part of the cell or background it is in."""
    labels = keep_largest_components(grow_regions(seeds, costs, spacing)[0])
    if is_suggested.all():
        return Forest(labels, nuclei.parents, nuclei.heights)
    hosts = np.zeros(len(is_suggested), np.int32)
    found_hosts = read_component_labels(nuclei.labels, labels)
    hosts[: len(found_hosts)] = found_hosts
    all_cells = grow_regions(nuclei.labels, costs, spacing)[0]
    is_taken = apply_lut(np.where(is_suggested, np.int32(-1), hosts), all_cells) == labels
    labels[is_taken] = all_cells[is_taken]
    parents = np.where(is_suggested, nuclei.parents, hosts)
    heights = np.where(
        is_suggested, nuclei.heights, np.minimum(nuclei.heights, nuclei.heights[hosts])
    )
    return Forest(labels, parents, heights)


def _find_truncated_nuclei(image: MultichannelImage, nuclei: Forest, radius: float) -> Array:
    """Return, for each label of `nuclei`, whether it lies mostly outside the frame in Y or X."""
    geometry = RegionGeometry.from_labels(nuclei.labels)
    placement = image.get_placement()
    spacing = get_relative_spacing(image)
    is_truncated = np.zeros(len(nuclei.parents), bool)
    for axis in (1, 2):
        indices, length = placement.indices[axis], image.grid_shape[axis]
        centroids = geometry.centroids[:, axis]
        limit = MIN_BORDER_DISTANCE * radius / spacing[axis]
        at_start = (indices[0] == 0) & (geometry.starts[:, axis] == 0) & (centroids < limit)
        at_stop = (
            (indices[-1] == placement.frame_shape[axis] - 1)
            & (geometry.stops[:, axis] == length)
            & (centroids > length - 1 - limit)
        )
        is_truncated[: len(centroids)] |= at_start != at_stop  # both: a strip thinner than nuclei
    is_truncated[0] = False
    return is_truncated


def _demote_cells(forest: Forest, is_demoted: Array) -> Forest:
    """Rank cells below the suggested count. Their cytoplasm becomes background."""
    is_suggested = forest.heights > SUGGESTED_HEIGHT
    is_demoted = is_demoted & is_suggested
    is_detached = is_suggested & (is_demoted | is_demoted[forest.parents])
    parents = np.where(is_detached, 0, forest.parents)
    heights = np.where(is_demoted, SUGGESTED_HEIGHT * np.tanh(forest.heights), forest.heights)
    for _ in range(_MAX_UNSUGGESTED_DEPTH):
        heights = np.minimum(heights, heights[parents])
    return Forest(forest.labels, parents, heights)


CELLS = MethodSpec[CellParameters](
    group=group_cells,
    parameter_names=(*nuclei_method.PARAMETER_NAMES, "expansion"),
    supports_chunks=lambda settings: True,
    get_chunk_margin=lambda fitted, ndim: (
        nuclei_method.get_chunk_margin(fitted.nuclei, ndim) + fitted.expansion
    ),
    get_fixed_settings=lambda fitted, image: nuclei_method.get_fixed_settings(fitted.nuclei, image),
    uses_foreground=True,
    finds_nuclei=True,
)
