"""From scored outlines to labels, with the splits and merges that other counts apply."""

from typing import NamedTuple

import numpy as np

from ...basins.growth import grow_regions, keep_largest_components, read_component_labels
from ...basins.oversegmentation import Oversegmentation
from ...image.maps import FOREGROUND_THRESHOLD
from ...image.multichannel import MultichannelImage
from ...regions.connectivity import label_components
from ...regions.contingency import ContingencyTable
from ...regions.geometry import RegionGeometry
from ...regions.labels import apply_lut, relabel_sequential
from ...runtime.compilation import Array, kernel
from ..base import SUGGESTED_HEIGHT, Hierarchy, restrict_merges
from .components import MIN_COMPONENT_PROBABILITY, Component, divide_mask
from .detection import NucleiParameters
from .rasterization import compute_boxes, rasterize_outlines
from .rays import get_ray_set
from .scoring import Detections, suppress_non_maxima
from .signal import compute_signal

# Fitted by benchmarks/fit_nuclei.py. A candidate is suggested if its probability, plus this weight
# times its coverage, exceeds the threshold: a blob that is surely nuclear needs a looser outline.
COVERAGE_WEIGHT = 0.2
SCORE_THRESHOLD = 0.5

_MAP_SCORE_THRESHOLD = 0.2  # where a foreground map has settled that there is a nucleus
_MAX_PART_RADIUS = 0.87  # of the radius of the nucleus that is split
_MIN_REPLACED_FRACTION = 0.4  # of an outline's pixels, for a component to replace it
_MIN_BLOB_RADIUS = 0.4  # of the typical radius: smaller blobs of a foreground map are not suggested
_HEIGHT_MARGIN = 1e-3  # keeps a split or merge on its side of the suggested height


class Forest(NamedTuple):
    """The finest objects, and for each the cut height above which it joins its parent.

    Attributes
    ----------
    labels : (Z, Y, X) int32 array
        0..n. A label may have no pixel.
    parents, heights : (n + 1,) arrays
        Parent 0 is the background. No object is higher than its parent. Entry 0 is unused.
    """

    labels: Array
    parents: Array
    heights: Array


def build_forest(
    image: MultichannelImage,
    detections: Detections,
    components: list[Component],
    parameters: NucleiParameters,
) -> Forest:
    """Paint the best compatible candidates. Those that they suppress become splits and merges."""
    candidates, scores, conflicts = detections
    is_foreground = _compute_foreground(image, parameters)
    has_map = is_foreground is not None
    threshold = _MAP_SCORE_THRESHOLD if has_map else SCORE_THRESHOLD
    heights = (scores.probabilities + COVERAGE_WEIGHT * scores.coverages) / threshold
    is_kept = suppress_non_maxima(conflicts, heights)
    is_suggested = is_kept & (heights > SUGGESTED_HEIGHT)
    kept = np.flatnonzero(is_suggested if has_map else is_kept)
    kept = kept[np.argsort(-heights[kept], kind="stable")]
    candidate_labels = np.zeros(len(heights), np.int64)
    candidate_labels[kept] = np.arange(1, len(kept) + 1)

    outlines = candidates.outlines.select(kept)
    outlines = outlines._replace(extents=outlines.extents * np.float32(scores.growths[kept, None]))
    shape = parameters.geometry.get_view_shape(image)
    spacing = parameters.geometry.get_spacing(image)
    rays = get_ray_set(3 if shape[0] > 1 else 2)
    labels = rasterize_outlines(outlines, ~is_suggested[kept], rays, spacing, shape)
    forest = Forest(labels, np.zeros(len(kept) + 1, np.int64), np.r_[np.inf, heights[kept]])
    if components:
        forest, is_replaced = _paint_components(forest, components, outlines.centers / spacing)
        is_suggested[kept[is_replaced]] = False
    boxes = compute_boxes(outlines, rays, spacing, shape)
    if shape != image.grid_shape:  # a projection's nuclei run through all planes
        forest = forest._replace(labels=forest.labels.repeat(image.grid_shape[0], axis=0))
        boxes[:, 1, 0] = image.grid_shape[0]
    if image.mask is not None:
        forest.labels[~image.mask] = 0
    if is_foreground is not None:
        forest = _cover_foreground(forest, is_foreground, spacing, parameters.typical_radius)
        geometry = RegionGeometry.from_labels(forest.labels)
        boxes = np.stack([geometry.starts, geometry.stops], axis=1)[1:]

    _link_clumps(forest, detections, heights, is_suggested, candidate_labels)
    owners, parts = _find_parts(detections, heights, is_suggested)
    centers = candidates.outlines.centers[parts]
    forest = _split_nuclei(
        forest, candidate_labels[owners], centers, heights[parts], boxes, spacing
    )
    keep_largest_components(forest.labels)
    return forest


def build_hierarchy(
    oversegmentation: Oversegmentation, forest: Forest, regions: Array
) -> tuple[Hierarchy, Array]:
    """Return the cuts of `forest`, and for each basin its value of `regions`.

    `regions` equals ``forest.labels`` but for its sign. Basins are cut wherever it changes, unless
    they are the user's own: each of those takes the region that it overlaps most.
    """
    basins = oversegmentation.basins
    if oversegmentation.has_user_basins:
        offset = len(forest.parents)
        region_indices, region_values = relabel_sequential(regions + offset)
        overlaps = ContingencyTable(basins, region_indices)
        order = np.argsort(overlaps.intersections, kind="stable")
        basin_regions = np.zeros(basins.max() + 1, np.int32)
        basin_regions[overlaps.rows[order]] = region_values[overlaps.columns[order]] - offset
    else:
        basins = label_components(basins, regions)
        basin_regions = read_component_labels(basins, regions)
    basin_regions[0] = 0

    # The background outweighs all, so it keeps its label in every merge.
    sizes = np.zeros(len(forest.parents))
    measured_sizes = RegionGeometry.from_labels(forest.labels).sizes
    sizes[: len(measured_sizes)] = measured_sizes
    sizes[0] = np.inf
    order = 1 + np.argsort(forest.heights[1:], kind="stable")
    pairs = np.column_stack([order, forest.parents[order]]).astype(np.int32)
    members, member_indices = np.unique(np.abs(basin_regions), return_inverse=True)
    pairs, heights = restrict_merges(members, pairs, forest.heights[order])
    tree = Hierarchy.from_merges(basins, sizes[members], pairs, heights)
    suggested = int(np.count_nonzero(heights > SUGGESTED_HEIGHT))
    hierarchy = Hierarchy(
        basins.reshape(oversegmentation.image.shape),
        tree.finest_lut[1 + member_indices] - 1,
        (tree.parents[1:] - 1).clip(0),
        tree.heights[1:],
        min(suggested, 1),
        suggested,
    )
    return hierarchy, basin_regions


def _compute_foreground(image: MultichannelImage, parameters: NucleiParameters) -> Array | None:
    """Return the (Z, Y, X) pixels that a foreground map or a binary image says are nuclear."""
    if "foreground" in image.maps:
        is_foreground = image.maps["foreground"] >= FOREGROUND_THRESHOLD
    elif parameters.is_binary and parameters.population:
        inside, outside = parameters.population.levels
        is_foreground = compute_signal(image, parameters.source).values[0] > (inside + outside) / 2
    else:
        return None
    return is_foreground if image.mask is None else is_foreground & image.mask


def _paint_components(
    forest: Forest, components: list[Component], centers: Array
) -> tuple[Forest, Array]:
    """Let each component replace the outlines that it mostly covers; also return which those are.

    `centers` are those of the n outlines, in pixels. The two best that a component replaces become
    its split.
    """
    labels = forest.labels
    sizes = np.bincount(labels.ravel(), minlength=len(centers) + 1)
    is_replaced = np.zeros(len(sizes), bool)
    parents, heights = forest.parents.tolist(), forest.heights.tolist()
    for box, mask, probability in components:
        label = len(parents)
        covered, overlaps = np.unique(labels[box][mask], return_counts=True)
        is_outline = (covered > 0) & (covered < len(sizes))
        covered, overlaps = covered[is_outline], overlaps[is_outline]
        covered = covered[overlaps > _MIN_REPLACED_FRACTION * sizes[covered]]
        is_replaced[covered] = True
        labels[box][mask] = label
        parents.append(0)
        heights.append(SUGGESTED_HEIGHT * probability / MIN_COMPONENT_PROBABILITY)
        if len(covered) > 1:
            first, second = centers[covered[:2] - 1]
            offsets = np.moveaxis(np.mgrid[box], 0, -1) - (first + second) / 2
            labels[box][divide_mask(mask, offsets @ (second - first) > 0)] = label + 1
            parents.append(label)
            heights.append(SUGGESTED_HEIGHT * (1 - probability) / (1 - MIN_COMPONENT_PROBABILITY))
    lut = np.arange(len(parents), dtype=np.int32)
    lut[np.flatnonzero(is_replaced)] = 0
    apply_lut(lut, labels, out=labels)
    return Forest(labels, np.array(parents), np.array(heights)), is_replaced[1:]


def _cover_foreground(
    forest: Forest, is_foreground: Array, spacing: Array, typical_radius: float
) -> Forest:
    """Make the labels fill exactly the foreground. A blob without a nucleus becomes one."""
    costs = np.where(is_foreground, np.float32(1), np.float32(np.inf))
    seeds = keep_largest_components(forest.labels * is_foreground)
    labels = keep_largest_components(grow_regions(seeds, costs, spacing)[0])
    blobs = label_components(is_foreground & (labels == 0))
    widths = np.minimum(2 * _MIN_BLOB_RADIUS * typical_radius / spacing, labels.shape).clip(1)
    min_size = widths.prod() * np.pi / (6 if len(labels) > 1 else 4)
    sizes = RegionGeometry.from_labels(blobs).sizes[1:]
    labels += apply_lut(
        np.r_[0, len(forest.parents) + np.arange(len(sizes))].astype(np.int32), blobs
    )
    parents = np.r_[forest.parents, np.zeros(len(sizes), np.int64)]
    return Forest(labels, parents, np.r_[forest.heights, 2 * sizes / (sizes + min_size)])


def _link_clumps(
    forest: Forest, detections: Detections, heights: Array, is_suggested: Array, labels: Array
) -> None:
    """Let a nucleus join a higher one that it overlaps, if some candidate encloses both."""
    conflicts = detections.conflicts
    covers, nuclei = conflicts.pairs[conflicts.is_enclosed & is_suggested[conflicts.pairs[:, 1]]].T
    order = np.lexsort([-heights[nuclei], covers])
    covers, nuclei = covers[order], nuclei[order]
    highest = nuclei[np.searchsorted(covers, covers)]
    touching = conflicts.pairs[is_suggested[conflicts.pairs].all(axis=1)] @ [len(heights), 1]
    links = np.flatnonzero(np.isin(nuclei * len(heights) + highest, touching))
    links = links[
        np.argsort(heights[covers[links]], kind="stable")
    ]  # the best cover is written last
    children, parents = labels[nuclei[links]], labels[highest[links]]
    is_ordered = parents < children
    children, parents, links = children[is_ordered], parents[is_ordered], links[is_ordered]
    forest.parents[children] = parents
    # The better the cover is against the nucleus, the sooner the merge.
    child_heights = forest.heights[children]
    margins = (child_heights - SUGGESTED_HEIGHT) * (1 - heights[covers[links]] / child_heights)
    forest.heights[children] = SUGGESTED_HEIGHT + margins.clip(_HEIGHT_MARGIN)


def _find_parts(detections: Detections, heights: Array, is_suggested: Array) -> tuple[Array, Array]:
    """Return pairs of a suggested nucleus and a smaller candidate in it, sorted, the best first."""
    candidates, _, conflicts = detections
    owners, parts = conflicts.pairs[conflicts.is_enclosed & is_suggested[conflicts.pairs[:, 0]]].T
    is_part = ~is_suggested[parts] & (
        candidates.radii[parts] < _MAX_PART_RADIUS * candidates.radii[owners]
    )
    owners, parts = owners[is_part], parts[is_part]
    priorities = np.zeros(len(heights))
    priorities[parts] = heights[parts]
    is_kept = suppress_non_maxima(conflicts, priorities)[parts]
    owners, parts = owners[is_kept], parts[is_kept]
    order = np.lexsort([-heights[parts], owners])
    return owners[order], parts[order]


def _split_nuclei(
    forest: Forest, owners: Array, centers: Array, heights: Array, boxes: Array, spacing: Array
) -> Forest:
    """Divide each nucleus that has two parts or more at the bisector of the two best ones."""
    is_first = np.diff(owners, prepend=-1) != 0
    seconds = 1 + np.flatnonzero(is_first[:-1] & ~is_first[1:])
    normals = centers[seconds] - centers[seconds - 1]
    offsets = np.vecdot(normals, centers[seconds] + centers[seconds - 1]) / 2
    planes = np.column_stack([normals * spacing, -offsets])
    _relabel_beyond(forest.labels, owners[seconds], boxes, planes, len(forest.parents))
    # A part that its nucleus suppressed may be as high as that, so its height is squashed below 1.
    split_heights = SUGGESTED_HEIGHT * np.tanh(heights[seconds])
    return Forest(
        forest.labels, np.r_[forest.parents, owners[seconds]], np.r_[forest.heights, split_heights]
    )


@kernel
def _relabel_beyond(
    labels: Array, owners: Array, boxes: Array, planes: Array, first_label: int
) -> None:
    """Give a new label to each owner's pixels where its plane ``(a, b, c, d)`` is positive."""
    for index in range(len(owners)):
        box, plane = boxes[owners[index] - 1], planes[index]
        for z in range(box[0, 0], box[1, 0]):
            for y in range(box[0, 1], box[1, 1]):
                for x in range(box[0, 2], box[1, 2]):
                    is_beyond = plane[0] * z + plane[1] * y + plane[2] * x + plane[3] > 0
                    if is_beyond and labels[z, y, x] == owners[index]:
                        labels[z, y, x] = first_label + index
