"""The basins under an annotation, and the edits that assign whole basins."""

import heapq
import math
from typing import NamedTuple

import numpy as np

from ..graph.adjacency_list import AdjacencyList
from ..pipeline.result import Result
from ..regions.labels import apply_lut, relabel_sequential
from ..runtime.compilation import Array
from .boxes import Box, Point, get_box_origin, get_full_box, intersect_boxes, translate_box
from .editor import Edit, Editor

MAX_BRUSH_SIZE = 12  # size 0 selects one basin, and this size one object
_DEFAULT_OBJECT_SIDE = 16  # pixels; the brush's scale in a result without objects


class Selection(NamedTuple):
    """Some pixels of an annotation, as a box and a bool mask of that box."""

    box: Box
    mask: Array

    def contains_point(self, point: Array | Point) -> bool:
        """Return whether the pixel at `point` is selected."""
        local_point = point - get_box_origin(self.box)
        is_in_box = ((local_point >= 0) & (local_point < self.mask.shape)).all()
        return bool(is_in_box and self.mask[*local_point])


class BasinMap:
    """A result whose first pixel lies at `origin` in the (Z, Y, X) annotation."""

    def __init__(self, result: Result, origin: Point = (0, 0, 0)) -> None:
        oversegmentation = result.oversegmentation
        self.result = result
        self.basins = oversegmentation.basins
        self.origin = np.array(origin)
        self._geometry = oversegmentation.geometry
        self._means = oversegmentation.statistics.means
        self._graph = AdjacencyList.from_edges(
            oversegmentation.adjacency.pairs, len(self._geometry.sizes)
        )
        self._luts: dict[int, Array] = {}

    @property
    def box(self) -> Box:
        """The part of the annotation that has basins."""
        return translate_box(get_full_box(self.basins.shape), self.origin)

    def get_basin(self, point: Array | Point) -> int:
        """Return the basin at a pixel of the annotation; 0 outside the mask or the crop."""
        local_point = point - self.origin
        is_inside = ((local_point >= 0) & (local_point < self.basins.shape)).all()
        return int(self.basins[*local_point]) if is_inside else 0

    def get_lut(self, count: int) -> Array:
        """Return the result's LUT. Those of the most recent counts are cached."""
        if count not in self._luts:
            self._luts = dict(list(self._luts.items())[-MAX_BRUSH_SIZE:])
            self._luts[count] = self.result.get_lut(count)
        return self._luts[count]

    def select_basins(self, basins: Array, limit: Box | None = None) -> Selection:
        """Return the pixels of `basins` that lie in the box `limit`."""
        box = translate_box(self._geometry.get_bounding_box(basins), self.origin)
        box = intersect_boxes(box, limit)
        is_selected = np.zeros(len(self._geometry.sizes), np.uint8)
        is_selected[basins] = True
        mask = apply_lut(is_selected, self.basins[translate_box(box, -self.origin)])
        return Selection(box, mask.view(bool))

    def select_region(
        self, point: Array | Point, size: int, count: int, limit: Box | None = None
    ) -> Selection:
        """Return what a brush of `size` selects at `point`, which must lie on a basin.

        The sizes interpolate between the finest cut and the cut at `count`. The background is one
        region in every cut, so there the selection is at most as large as a typical object.
        """
        basin = self.get_basin(point)
        max_count = self.result.counts[-1]
        level = max_count * (max(count, 1) / max(max_count, 1)) ** (size / MAX_BRUSH_SIZE)
        level = count if size == MAX_BRUSH_SIZE else self.result.grouping.clamp(round(level))
        lut = self.get_lut(level)
        if not lut[basin]:
            return self._select_background(point, size, count, limit)
        basins = self._graph.find_component(basin, lut) if size else np.array([basin])
        return self.select_basins(basins, limit)

    def find_next_size(self, point: Point, size: int, step: int, count: int) -> int:
        """Return the next brush size, in the direction `step`, that changes the selection."""
        pixel_count = self.select_region(point, size, count).mask.sum()
        while 0 <= size + step <= MAX_BRUSH_SIZE:
            size += step
            if self.select_region(point, size, count).mask.sum() != pixel_count:
                break
        return size

    def _select_background(
        self, point: Array | Point, size: int, count: int, limit: Box | None
    ) -> Selection:
        basin = self.get_basin(point)
        lut = self.get_lut(count)
        object_sizes = np.bincount(lut, self._geometry.sizes)[1:]
        object_size = _DEFAULT_OBJECT_SIDE ** len(self.result.oversegmentation.image.active_axes)
        if object_sizes.any():
            object_size = np.median(object_sizes[object_sizes > 0])
        if self._geometry.sizes[basin] > object_size:
            return self._select_ball(point, object_size * (size + 1) / (MAX_BRUSH_SIZE + 1), limit)
        basins = self._grow_by_similarity(basin, lut, object_size * size / MAX_BRUSH_SIZE)
        return self.select_basins(basins, limit)

    def _grow_by_similarity(self, seed: int, lut: Array, max_pixel_count: float) -> Array:
        """Add background basins to `seed`, best first by mean, up to `max_pixel_count` pixels."""
        sizes = self._geometry.sizes
        selected = [seed]
        visited = {seed}
        queue: list[tuple[float, int]] = []
        pixel_count = sizes[seed]
        while True:
            start, stop = self._graph.offsets[selected[-1] : selected[-1] + 2]
            for neighbor in set(self._graph.neighbors[start:stop].tolist()) - visited:
                visited.add(neighbor)
                if not lut[neighbor]:
                    distance = math.dist(self._means[neighbor - 1], self._means[seed - 1])
                    heapq.heappush(queue, (distance, neighbor))
            if not queue or pixel_count + sizes[queue[0][1]] > max_pixel_count:
                return np.array(selected)
            selected.append(heapq.heappop(queue)[1])
            pixel_count += sizes[selected[-1]]

    def _select_ball(
        self, point: Array | Point, pixel_count: float, limit: Box | None
    ) -> Selection:
        """Select the part of the basin at `point` that lies in a ball of `pixel_count` pixels."""
        image = self.result.oversegmentation.image
        ndim = len(image.active_axes)
        unit_ball_volume = math.pi ** (ndim / 2) / math.gamma(ndim / 2 + 1)
        volume = pixel_count * image.spacing[image.active_axes].prod()
        radii = (volume / unit_ball_volume) ** (1 / ndim) / image.spacing
        ball_box = tuple(
            slice(int(center) - int(radius), int(center) + int(radius) + 1)
            for center, radius in zip(point, radii, strict=True)
        )
        basins = np.array([self.get_basin(point)])
        box, mask = self.select_basins(basins, intersect_boxes(ball_box, limit))
        squared_distances = sum(
            ((grid - center) / radius) ** 2
            for grid, center, radius in zip(np.ogrid[box], point, radii, strict=True)
        )
        return Selection(box, mask & (squared_distances <= 1))


def paint_selection(
    editor: Editor, selection: Selection, label: int, overwrite: bool = True
) -> Edit:
    """Assign `label` to a selection; 0 erases it."""
    editor.check_unlocked(label)
    box, mask = selection
    return Edit.from_mask(box, mask if overwrite else mask & (editor.labels[box] == 0), label)


def detach_basin(
    editor: Editor, basin_map: BasinMap, point: Point, limit: Box | None = None
) -> Edit:
    """Assign a new label to those pixels of the basin at `point` that share its label."""
    label = int(editor.labels[point])
    editor.check_unlocked(label)
    if not (basin := basin_map.get_basin(point)):
        raise ValueError("There is no basin here: this pixel is outside the mask or the crop.")
    box, mask = basin_map.select_basins(np.array([basin]), limit)
    return Edit.from_mask(box, mask & (editor.labels[box] == label), editor.get_unused_label())


def accept_selection(
    editor: Editor, selection: Selection, label: int, overwrite: bool = False
) -> Edit:
    """Copy one class or object. It keeps `label`, unless that is in use."""
    is_reserved = label in editor.locked or label in editor.reserved
    if is_reserved or editor.get_label_mask(label)[1].any():
        label = editor.get_unused_label()
    return paint_selection(editor, selection, label, overwrite)


def accept_labels(editor: Editor, labels: Array, box: Box, overwrite: bool = False) -> Edit:
    """Copy all `labels` into `box`. Each keeps its value, unless that remains in use."""
    remaining = editor.labels
    mask = labels > 0
    if overwrite:
        remaining = remaining.copy()
        remaining[box][mask] = 0
    else:
        mask &= remaining[box] == 0
    edit = Edit.from_mask(box, mask, labels)
    used = np.union1d(relabel_sequential(remaining)[1], list(editor.locked)).astype(np.int64)
    sequential, values = relabel_sequential(np.asarray(edit.labels))
    collides = np.isin(values, used[1:])
    max_label = max(used[-1], values[-1], *editor.reserved)
    new_values = np.where(collides, max_label + np.cumsum(collides), values)
    return edit._replace(labels=new_values.astype(np.min_scalar_type(new_values.max()))[sequential])
