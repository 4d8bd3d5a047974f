"""Binds the tools to the mouse and the keys of the annotation layer."""

from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer, Signal

from ...core.annotation.boxes import Point, rasterize_line
from ..jobs.notifications import run_command, show_error
from ..layers.layer_list import set_visible
from . import gestures
from .commands import AnnotationCommands
from .gestures import Gesture, ToolOptions
from .highlight import Highlight


class Tool(NamedTuple):
    """A gesture, its key, and its instructions."""

    gesture_class: type[Gesture]
    key: str
    help: str


# fmt: off
TOOLS = {
    "Brush": Tool(gestures.BrushGesture, "Q",
                  "Click or drag to paint regions. Shift erases. Shift+wheel resizes."),
    "Merge": Tool(gestures.MergeGesture, "W",
                  "Drag across labels, or click one and then another."),
    "Split": Tool(gestures.SplitGesture, "G",
                  "Click a label, or drag from one of its parts to the other."),
    "Delete": Tool(gestures.DeleteGesture, "K",
                   "Click an object to erase it. Shift+click erases its whole label."),
    "Pick": Tool(gestures.PickGesture, "J",
                 "Click an object of the preview to copy it. Shift+click copies its class."),
    "Detach": Tool(gestures.DetachGesture, "H",
                   "Click a basin to give it a label of its own."),
}
# fmt: on
NEW_LABEL_KEY = "N"
LOCK_KEY = "U"

_CLICK_TOLERANCE = 2  # screen pixels


class Toolbox(QObject):
    """The active tool. While there is one, a drag edits instead of panning."""

    changed = Signal()  # the tool or its options

    def __init__(self, viewer: ViewerModel, commands: AnnotationCommands) -> None:
        super().__init__()
        self.options = ToolOptions()
        self.tool_name: str | None = None
        self._viewer = viewer
        self._commands = commands
        self._layer: Labels | None = None
        self._highlight = Highlight(commands)
        self._is_panning = False
        self._key_commands: dict[str, Callable[[], object]] = {
            NEW_LABEL_KEY: commands.select_unused_label,
            LOCK_KEY: commands.toggle_lock,
            **{tool.key: partial(self.toggle_tool, name) for name, tool in TOOLS.items()},
        }
        commands.annotation_replaced.connect(self._follow_annotation)
        viewer.dims.events.point.connect(self._on_point)
        viewer.dims.events.ndisplay.connect(self._update_mouse_pan)

    def set_tool(self, name: str | None) -> None:
        """Activate one of `TOOLS`, or with None deactivate it."""
        try:
            if name:
                layer = self._commands.require_annotation().layer
                layer.mode = "pan_zoom"
                set_visible(layer, True)
                self._viewer.layers.selection.active = layer
            else:  # not at once: napari may be in the middle of removing layers
                QTimer.singleShot(0, self._hide_idle_highlight)
            self.tool_name = name
            self.options.merge_target = 0
            self._highlight.clear()
            self._update_mouse_pan()
        finally:
            self.changed.emit()

    def toggle_tool(self, name: str) -> None:
        """Activate a tool, or deactivate it if it is active."""
        self.set_tool(None if name == self.tool_name else name)

    def add_shortcut(self, key: str, command: Callable[[], object]) -> None:
        """Bind `key` on the annotation layer, now and whenever that is replaced."""
        self._key_commands[key] = command
        if self._layer is not None:
            self._bind_keys(self._layer)

    def _bind_keys(self, layer: Labels) -> None:
        for key, command in self._key_commands.items():
            layer.bind_key(key, lambda _, command=command: run_command(command), overwrite=True)

    def _list_mouse_callbacks(self, layer: Labels) -> list[tuple[list[Any], Any]]:
        return [
            (layer.mouse_drag_callbacks, self._on_drag),
            (layer.mouse_move_callbacks, self._on_move),
            (layer.mouse_wheel_callbacks, self._on_wheel),
        ]

    def _follow_annotation(self) -> None:
        if (previous := self._layer) is not None:
            self.set_tool(None)
            previous.events.mode.disconnect(self._on_mode)
            for callbacks, callback in self._list_mouse_callbacks(previous):
                callbacks.remove(callback)
            for key in self._key_commands:
                previous.bind_key(key, None, overwrite=True)
        annotation = self._commands.annotation
        self._layer = annotation.layer if annotation else None
        if annotation:
            annotation.frame_changed.connect(self._cancel_merge)
            annotation.layer.events.mode.connect(self._on_mode)
            for callbacks, callback in self._list_mouse_callbacks(annotation.layer):
                callbacks.append(callback)
            self._bind_keys(annotation.layer)

    def _cancel_merge(self) -> None:
        self.options.merge_target = 0
        self.changed.emit()

    def _hide_idle_highlight(self) -> None:
        if self.tool_name is None:
            self._highlight.hide_layer()

    def _update_mouse_pan(self) -> None:
        if (layer := self._layer) is not None:
            is_editing = self.tool_name is not None and self._viewer.dims.ndisplay == 2
            layer.mouse_pan = layer.mode == "pan_zoom" and (self._is_panning or not is_editing)
            layer.bind_key("Space", self._pan_while_held if is_editing else None, overwrite=True)

    def _pan_while_held(self, layer: Labels) -> Iterator[None]:
        self._is_panning = layer.mouse_pan = True
        yield
        self._is_panning = False
        self._update_mouse_pan()

    def _on_point(self) -> None:
        self._highlight.clear()

    def _on_mode(self, event: Any) -> None:
        if self.tool_name and event.mode != "pan_zoom":  # the user chose a tool of napari's
            self.set_tool(None)

    def _start_gesture(self, event: Any) -> Gesture | None:
        annotation = self._commands.annotation
        if not (self.tool_name and annotation and (point := annotation.pick_point(event))):
            return None
        gesture_class = TOOLS[self.tool_name].gesture_class
        return gesture_class(self._commands, self.options, point, "Shift" in event.modifiers)

    def _on_drag(self, layer: Labels, event: Any) -> Iterator[None]:
        if not self.tool_name or self._is_panning or event.button != 1:
            return
        is_2d = self._viewer.dims.ndisplay == 2
        if not is_2d:  # a drag rotates the view, so only a click edits
            press_position = np.array(event.pos)
            yield
            while event.type == "mouse_move":
                yield
            if np.abs(event.pos - press_position).max() > _CLICK_TOLERANCE:
                return
        try:
            if gesture := self._start_gesture(event):
                with gesture.annotation.group_edits():
                    gesture.handle_move(np.array([gesture.start]))
                    end = (yield from _follow_drag(gesture, event)) if is_2d else gesture.start
                    gesture.handle_release(end)
        except ValueError as error:
            show_error(error)
        self.changed.emit()

    def _on_move(self, layer: Labels, event: Any) -> None:
        if not self.tool_name or self._viewer.dims.ndisplay != 2:
            return
        selection = None
        with suppress(ValueError):  # a click reports the cause
            gesture = self._start_gesture(event)
            selection = gesture.select_target() if gesture else None
        if selection:
            self._highlight.show_selection(selection)
        else:
            self._highlight.clear()

    def _on_wheel(self, layer: Labels, event: Any) -> None:
        if self.tool_name != "Brush" or "Shift" not in event.modifiers:
            return
        with suppress(ValueError):
            basin_map = self._commands.get_basin_map()
            step = int(np.sign(sum(event.delta)))
            gesture = self._start_gesture(event)
            if step and gesture and basin_map.get_basin(gesture.start):
                self.options.brush_size = basin_map.find_next_size(
                    gesture.start, self.options.brush_size, step, gesture.count
                )
                self.changed.emit()
                self._on_move(layer, event)


def _follow_drag(gesture: Gesture, event: Any) -> Generator[None, None, Point]:
    """Pass a drag to `gesture` until its release, and return its last pixel in the frame."""
    end = gesture.start
    position: Any = gesture.start
    while event.type != "mouse_release":
        yield
        previous_position = position
        position = gesture.annotation.convert_from_world(event.position)
        points = rasterize_line(previous_position, position)
        points = points[((points >= 0) & (points < gesture.editor.labels.shape)).all(axis=1)]
        if len(points):
            gesture.handle_move(points)
            end = tuple(points[-1].tolist())
    return end
