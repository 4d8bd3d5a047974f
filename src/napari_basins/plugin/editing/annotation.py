"""A Labels layer as the core's editor sees it."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import QObject, QTimer, Signal

from ...core.annotation.boxes import BoundingBoxIndex, Box, Point, get_box_origin
from ...core.annotation.editor import Edit, Editor
from ...core.image.axes import SPATIAL_AXES
from ...core.runtime.compilation import Array
from ..document.document import Document
from ..jobs.runner import Job, JobRunner
from ..layers.geometry import get_displayed_slice, get_layer_axes
from ..layers.region import Region, match_label_axes
from ..layers.tracked_labels import TrackedLabels

type FrameIndex = tuple[int | slice, ...]  # selects the spatial axes of a layer

_RAY_SAMPLES_PER_PIXEL = 2
_INDEXING_DELAY = 100  # milliseconds after an edit


class Annotation(QObject):
    """Edits one frame of a layer at a time, through napari's own undo history."""

    label_selected = Signal()
    frame_changed = Signal()

    def __init__(
        self, viewer: ViewerModel, tracked: TrackedLabels, axes: str, runner: JobRunner
    ) -> None:
        super().__init__()
        self.layer = tracked.layer
        self.tracked = tracked
        self.axes = axes
        self._viewer = viewer
        self._runner = runner
        self._spatial_axes = [index for index, axis in enumerate(axes) if axis in SPATIAL_AXES]
        self._frame_index = self.find_frame_index()
        self._editor: Editor | None = None
        self._is_editing = False
        self._view_state = self._get_view_state()
        self._indexing_timer = QTimer(self, singleShot=True, interval=_INDEXING_DELAY)
        self._indexing_timer.timeout.connect(self._build_index)
        self._indexing_timer.start()
        for emitter, callback in self._list_connections():
            emitter.connect(callback)

    @property
    def editor(self) -> Editor:
        """The editor of the displayed frame. It raises ValueError if the layer lacks that frame."""
        self._on_point()
        if self._frame_index is None:
            raise ValueError(
                f"{self.layer.name!r} does not cover this frame. Go to its frame, or press New."
            )
        self._editor = self._editor or self.create_editor(self._frame_index)
        return self._editor

    def create_editor(self, frame_index: FrameIndex) -> Editor:
        """Return an editor that stays on one frame."""
        reserved: Collection[int] = self.tracked.names
        if self.tracked.parents is not None:  # a new label must not continue another frame's track
            reserved = [*reserved, int(self.layer.data.max())]
        return Editor(
            partial(_read_frame, self.layer, frame_index),
            partial(_write_edit, self.layer, frame_index),
            self.tracked.locked,
            reserved,
        )

    def find_frame_index(self) -> FrameIndex | None:
        """Return the index of the displayed frame, or None if the layer does not cover it."""
        point = np.round(self.layer.world_to_data(self._viewer.dims.point)).astype(int)
        clipped = point.clip(0, np.array(self.layer.data.shape) - 1)
        if (point != clipped)[np.array(list(self.axes)) == "T"].any():
            return None
        pairs = zip(self.axes, clipped.tolist(), strict=True)
        return tuple(slice(None) if axis in SPATIAL_AXES else index for axis, index in pairs)

    def locate_region(self, region: Region) -> tuple[FrameIndex, Point] | None:
        """Return the frame of `region` and its (z, y, x) origin; None unless it is covered."""
        if (origin := region.find_origin(self.layer)) is None:
            return None
        pairs = zip(self.axes, origin.tolist(), strict=True)
        frame_index = tuple(slice(None) if axis in SPATIAL_AXES else i for axis, i in pairs)
        return frame_index, tuple(self.select_zyx(origin).tolist())

    @contextmanager
    def group_edits(self) -> Iterator[None]:
        """Make the edits of the ``with`` body one undo step."""
        self._is_editing = True
        try:
            # napari commits the step only if no exception passes through its context.
            history_block = self.layer.block_history()
            history_block.__enter__()
            try:
                yield
            finally:
                history_block.__exit__(None, None, None)
        finally:
            self._is_editing = False
            self._runner.cancel_jobs(self)
            self._indexing_timer.start()

    def invalidate_index(self) -> None:
        """Discard the bounding boxes, because the pixels were changed by other code."""
        if not self._is_editing:
            self._editor = None
            self._runner.cancel_jobs(self)
            self._indexing_timer.start()

    def pick_point(self, event: Any) -> Point | None:
        """Return the pixel under the mouse; in the 3D view, the first labeled one on the ray."""
        labels = self.editor.labels
        shape = np.array(labels.shape)
        if self._viewer.dims.ndisplay == 2:
            point = self.convert_from_world(event.position).round().astype(int)
            return tuple(point.tolist()) if ((point >= 0) & (point < shape)).all() else None
        near, far = self.layer.get_ray_intersections(
            event.position, event.view_direction, event.dims_displayed
        )
        if near is None:
            return None
        ray = np.linspace(near, far, 2 + int(_RAY_SAMPLES_PER_PIXEL * np.linalg.norm(far - near)))
        points = np.array([self.select_zyx(step) for step in ray])
        points = points.round().clip(0, shape - 1).astype(int)
        hits = points[labels[tuple(points.T)] != 0]
        return tuple(hits[0].tolist()) if len(hits) else None

    def convert_from_world(self, world_point: Sequence[float]) -> Array:
        """Return world coordinates as (z, y, x) in pixels."""
        return self.select_zyx(self.layer.world_to_data(world_point))

    def select_zyx(self, values: Sequence[Any] | Array, default: Any = 0) -> Array:
        """Return the (z, y, x) entries of `values`, which has one for each axis of the layer."""
        return np.array([default, *(values[axis] for axis in self._spatial_axes)][-3:])

    def get_displayed_box(self) -> Box:
        """Return the part of the frame that is displayed."""
        slices = self.select_zyx(get_displayed_slice(self._viewer, self.layer), slice(None))
        pairs = zip(slices, self.editor.labels.shape, strict=True)
        return tuple(slice(*axis.indices(length)[:2]) for axis, length in pairs)

    def center_point(self, point: Sequence[float] | Array) -> None:
        """Move the slice and the camera to a (z, y, x) pixel of the displayed frame."""
        dims = self._viewer.dims
        dims.set_point(range(dims.ndim), self._convert_to_world(point))
        self.center_camera(point)

    def center_camera(self, point: Sequence[float] | Array) -> None:
        """Move the camera, but not the slice, to a (z, y, x) position in pixels."""
        world_point = self._convert_to_world(point)
        self._viewer.scene.camera.center = tuple(world_point[list(self._viewer.dims.displayed)])

    def center_label(self, label: int) -> None:
        """Select `label`, and center the view on its pixel that is nearest its centroid."""
        self.layer.selected_label = label
        box, mask = self.editor.get_label_mask(label)
        if len(pixels := np.argwhere(mask)):
            center = pixels[np.linalg.norm(pixels - pixels.mean(axis=0), axis=1).argmin()]
            self.center_point(center + get_box_origin(box))

    def disconnect_layer(self) -> None:
        """Stop observing the layer."""
        self._indexing_timer.stop()
        self._runner.cancel_jobs(self)
        for emitter, callback in self._list_connections():
            emitter.disconnect(callback)

    def _convert_to_world(self, point: Sequence[float] | Array) -> Array:
        world_point = np.array(self._viewer.dims.point, float)
        position = np.array(self.layer.world_to_data(world_point))
        position[self._spatial_axes] = point[-len(self._spatial_axes) :]
        world_point[-self.layer.ndim :] = self.layer.data_to_world(position)
        return world_point

    def _list_connections(self) -> list[tuple[Any, Any]]:
        return [
            (self.layer.events.selected_label, self._on_selected_label),
            (self.layer.events.set_data, self._on_refresh),
            (self._viewer.dims.events.point, self._on_point),
        ]

    def _get_view_state(self) -> object:
        dims = self._viewer.dims
        return dims.point, dims.order, dims.ndisplay

    def _on_selected_label(self) -> None:
        self.label_selected.emit()

    def _on_point(self) -> None:
        if self._viewer.dims.ndim < self.layer.ndim:  # the layer is being removed
            return
        if (frame_index := self.find_frame_index()) != self._frame_index:
            self._frame_index = frame_index
            self._editor = None
            self.invalidate_index()
            self.frame_changed.emit()

    def _on_refresh(self) -> None:
        """A refresh without a change of the view means that a script wrote to the array."""
        previous_state = self._view_state
        self._view_state = self._get_view_state()
        if previous_state == self._view_state:
            self.invalidate_index()

    def _build_index(self) -> None:
        if self._frame_index is None or self._is_editing or (editor := self.editor).cached_index:
            return
        # The job makes its own copy, as that takes long. An edit in the meantime cancels it.
        labels = editor.labels
        on_done = partial(self._store_index, editor)
        self._runner.submit(Job(lambda: BoundingBoxIndex(labels.copy()), on_done, self))

    def _store_index(self, editor: Editor, index: BoundingBoxIndex) -> None:
        if not self._is_editing:
            editor.cached_index = index


def get_annotation_axes(document: Document, layer: Labels) -> str:
    """Return the axes of `layer`: those of the image, if they fit."""
    if source := document.source:
        try:
            return "".join(source.axes[axis] for axis in match_label_axes(source.axes, layer))
        except ValueError:
            pass
    return get_layer_axes(layer)


def widen_dtype(layer: Labels, label: int) -> None:
    """Convert the layer's data if their dtype cannot hold `label`."""
    dtype = layer.data.dtype
    if dtype.kind == "b" or label > np.iinfo(dtype).max:
        wider = np.promote_types(dtype, np.min_scalar_type(max(label, 256)))
        layer.data = layer.data.astype(np.uint64 if wider.kind == "f" else wider)


def _read_frame(layer: Labels, frame_index: FrameIndex) -> Array:
    labels = layer.data[frame_index]
    labels = labels.view(np.uint8) if labels.dtype == bool else labels
    return labels if labels.ndim == 3 else labels[np.newaxis]


def _write_edit(layer: Labels, frame_index: FrameIndex, edit: Edit) -> None:
    widen_dtype(layer, int(np.max(edit.labels)))
    spatial_indices = iter(edit.indices[-sum(isinstance(i, slice) for i in frame_index) :])
    indices = tuple(
        next(spatial_indices)
        if isinstance(index, slice)
        else np.full(edit.pixel_count, index, np.min_scalar_type(index))
        for index in frame_index
    )
    layer.data_setitem(indices, edit.labels)
