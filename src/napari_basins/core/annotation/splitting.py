"""Edits that split one label in two."""

from collections.abc import Sequence

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..grouping.merge.method import split_in_two
from ..regions.connectivity import label_components
from ..regions.labels import apply_lut
from ..runtime.compilation import Array
from .basin_map import BasinMap
from .boxes import Box, Point, get_box_origin, intersect_boxes, translate_box
from .editor import Edit, Editor
from .seeds import assign_nearest_seeds


def split_label(
    editor: Editor, basin_map: BasinMap, point: Point, limit: Box | None = None
) -> Edit:
    """Split the label at `point` along its strongest inner boundary. The smaller part is new.

    If the label has several connected components, the one at `point` is separated instead.
    """
    box, oversegmentation = _crop_to_label(editor, basin_map, point, limit)
    components = label_components(oversegmentation.basins > 0)
    if components.max() > 1:
        mask = components == components[*(point - get_box_origin(box))]
        return Edit.from_mask(box, mask, editor.get_unused_label())
    if oversegmentation.basins.max() == 1:
        raise ValueError("This label has no boundary inside. Drag from one part to the other.")
    recipe = basin_map.result.recipe
    cue = recipe.cue if recipe.uses_parameter("cue") else "appearance"
    sides = split_in_two(oversegmentation, cue)
    smaller_side = np.bincount(sides, oversegmentation.statistics.sizes).argmin()
    is_new = np.r_[False, sides == smaller_side].view(np.uint8)
    mask = apply_lut(is_new, oversegmentation.basins).view(bool)
    return Edit.from_mask(box, mask, editor.get_unused_label())


def split_between_points(
    editor: Editor, basin_map: BasinMap, points: Sequence[Point], limit: Box | None = None
) -> Edit:
    """Split the label at the first of two `points` between them. The second's part is new."""
    box, oversegmentation = _crop_to_label(editor, basin_map, points[0], limit)
    seeds = np.zeros(oversegmentation.basins.shape, np.uint8)
    for side, point in enumerate(np.subtract(points, get_box_origin(box)), 1):
        if (point < 0).any() or (point >= seeds.shape).any() or not oversegmentation.basins[*point]:
            raise ValueError("Both ends of the drag must lie in the label that is to be split.")
        seeds[*point] = side
    mask = assign_nearest_seeds(oversegmentation, seeds) == 2
    return Edit.from_mask(box, mask, editor.get_unused_label())


def _crop_to_label(
    editor: Editor, basin_map: BasinMap, point: Point, limit: Box | None
) -> tuple[Box, Oversegmentation]:
    """Return the box of the label at `point`, and the basins there intersected with the label."""
    label = int(editor.labels[point])
    editor.check_unlocked(label)
    if not label or not basin_map.get_basin(point):
        raise ValueError("Click on a label in the segmented area.")
    box = intersect_boxes(editor.get_label_mask(label)[0], intersect_boxes(basin_map.box, limit))
    local_box = translate_box(box, -basin_map.origin)
    source = basin_map.result.oversegmentation
    basins: Array = label_components(source.basins[local_box] * (editor.labels[box] == label))
    image = source.image.crop(local_box)
    smoothed = source.smoothed.crop(local_box)
    relief = source.relief[local_box].copy()
    return box, Oversegmentation(image, smoothed, basins, relief, relief_scale=source.relief_scale)
