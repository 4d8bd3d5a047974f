"""What each mouse tool does with the pixels that a click or a drag passes."""

from dataclasses import dataclass

import numpy as np

from ...core.annotation.basin_map import (
    MAX_BRUSH_SIZE,
    Selection,
    accept_selection,
    detach_basin,
    paint_selection,
)
from ...core.annotation.boxes import Point
from ...core.annotation.cleanup import delete_component, merge_labels
from ...core.annotation.splitting import split_between_points, split_label
from ...core.runtime.compilation import Array
from .commands import AcceptMode, AnnotationCommands


@dataclass
class ToolOptions:
    """The state that the tools share."""

    brush_size: int = 0
    slice_only: bool = False
    merge_target: int = 0  # the label of the first click of a merge


class Gesture:
    """One press of the mouse button, until its release. It stays on the frame where it began."""

    def __init__(
        self, commands: AnnotationCommands, options: ToolOptions, start: Point, has_shift: bool
    ) -> None:
        self.commands = commands
        self.options = options
        self.start = start
        self.has_shift = has_shift
        self.annotation = commands.require_annotation()
        self.editor = self.annotation.editor
        self.count = commands.documents.active.count
        self.limit = self.annotation.get_displayed_box() if options.slice_only else None

    def select_target(self) -> Selection | None:
        """Return the displayed pixels that a click at `start` would change, for the highlight."""
        return None

    def handle_move(self, points: Array) -> None:
        """Handle the (N, 3) pixels that the mouse has passed."""

    def handle_release(self, end: Point) -> None:
        """Handle the release of the button."""


class BrushGesture(Gesture):
    """Paints regions with the selected label; with Shift, erases them."""

    _last_selection: Selection | None = None

    @property
    def size(self) -> int:
        """The size of the selected regions."""
        return self.options.brush_size

    def select_target(self) -> Selection | None:
        basin_map = self.commands.get_basin_map()
        if not basin_map.get_basin(self.start):
            return None
        limit = self.annotation.get_displayed_box()
        return basin_map.select_region(self.start, self.size, self.count, limit)

    def handle_move(self, points: Array) -> None:
        basin_map = self.commands.get_basin_map()
        for point in points:
            is_repeated = self._last_selection and self._last_selection.contains_point(point)
            if not is_repeated and (basin := basin_map.get_basin(point)):
                selection = basin_map.select_region(point, self.size, self.count, self.limit)
                self._last_selection = selection
                self.apply_selection(selection, basin)

    def apply_selection(self, selection: Selection, basin: int) -> None:
        """Edit the region around `basin`."""
        layer = self.annotation.layer
        label = 0 if self.has_shift else int(layer.selected_label)
        overwrite = self.has_shift or not layer.preserve_labels
        if label:
            selection = self.commands.limit_to_intensity_range(selection)
        self.editor.apply_edit(paint_selection(self.editor, selection, label, overwrite))


class PickGesture(BrushGesture):
    """Copies objects of the preview; with Shift, whole classes."""

    @property
    def size(self) -> int:
        return MAX_BRUSH_SIZE

    def select_target(self) -> Selection | None:
        basin_map = self.commands.get_basin_map()
        is_object = basin_map.get_lut(self.count)[basin_map.get_basin(self.start)]
        return super().select_target() if is_object else None

    def apply_selection(self, selection: Selection, basin: int) -> None:
        basin_map = self.commands.get_basin_map()
        lut = basin_map.get_lut(self.count)
        if not (label := int(lut[basin])):
            return
        if self.has_shift:
            selection = basin_map.select_basins(np.flatnonzero(lut == label), self.limit)
            self._last_selection = selection
        overwrite = self.commands.accept_mode is AcceptMode.OVERWRITE
        self.editor.apply_edit(accept_selection(self.editor, selection, label, overwrite))


class MergeGesture(Gesture):
    """Merges the labels under a drag into its first, or a second click's into the first's."""

    _has_merged = False

    def handle_move(self, points: Array) -> None:
        options = self.options
        for label in dict.fromkeys(self.editor.labels[tuple(points.T)].tolist()):
            if label and not options.merge_target:
                options.merge_target = self.annotation.layer.selected_label = label
            elif label and label != options.merge_target:
                target = options.merge_target
                options.merge_target = 0  # a refused merge starts again
                self.editor.apply_edit(merge_labels(self.editor, label, target))
                options.merge_target = target
                self._has_merged = True

    def handle_release(self, end: Point) -> None:
        if self._has_merged or not self.editor.labels[end]:
            self.options.merge_target = 0


class SplitGesture(Gesture):
    """Splits a label at its strongest inner boundary, or between the two ends of a drag."""

    def handle_release(self, end: Point) -> None:
        basin_map = self.commands.get_basin_map()
        if np.abs(np.subtract(end, self.start)).max() <= 1:
            edit = split_label(self.editor, basin_map, self.start, self.limit)
        else:
            edit = split_between_points(self.editor, basin_map, [self.start, end], self.limit)
        self.editor.apply_edit(edit)


class DeleteGesture(Gesture):
    """Erases each object that it touches; with Shift, all of each label."""

    def handle_move(self, points: Array) -> None:
        for point in map(tuple, points.tolist()):
            if not (label := int(self.editor.labels[point])):
                continue
            if self.has_shift:
                self.editor.apply_edit(merge_labels(self.editor, label, 0))
            else:
                self.editor.apply_edit(delete_component(self.editor, point))


class DetachGesture(Gesture):
    """Assigns a new label to one basin."""

    def select_target(self) -> Selection | None:
        basin_map = self.commands.get_basin_map()
        if not (basin := basin_map.get_basin(self.start)):
            return None
        return basin_map.select_basins(np.array([basin]), self.annotation.get_displayed_box())

    def handle_release(self, end: Point) -> None:
        basin_map = self.commands.get_basin_map()
        self.editor.apply_edit(detach_basin(self.editor, basin_map, self.start, self.limit))
