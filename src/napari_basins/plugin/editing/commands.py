"""The annotation of the active document, and the commands on it that need no mouse."""

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from qtpy.QtCore import QObject, Signal

from ...core.annotation.basin_map import BasinMap, Selection, accept_labels
from ...core.annotation.boxes import Box, get_full_box, translate_box
from ...core.annotation.cleanup import renumber_labels
from ...core.annotation.editor import Edit, Editor
from ...core.pipeline.result import Result
from ...core.regions.labels import apply_lut
from ...core.runtime.compilation import Array
from ..document.document import Acceptance, Change
from ..document.registry import DocumentRegistry
from ..document.source import Source
from ..jobs.runner import Job, JobRunner
from ..layers.layer_list import get_display_dtype, set_visible
from ..layers.metadata import get_base_name
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region
from ..layers.tracked_labels import is_editable
from .annotation import Annotation, FrameIndex, get_annotation_axes, widen_dtype


class AcceptMode(Enum):
    """What Accept does where the annotation already has labels. The values are shown."""

    NEW_LAYER = "start a new layer"
    FILL = "fill around them"
    OVERWRITE = "overwrite them"


class AnnotationCommands(QObject):
    """Each command is one undo step, or raises a ValueError that is written for the user.

    Attributes
    ----------
    annotation : Annotation or None
        The adapter of the active document's annotation layer.
    """

    annotation_replaced = Signal()

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry, runner: JobRunner) -> None:
        super().__init__()
        self.documents = documents
        self.annotation: Annotation | None = None
        self.accept_mode = AcceptMode.NEW_LAYER
        self._viewer = viewer
        self._runner = runner
        self._basin_map: BasinMap | None = None
        documents.subscribe(Change.ANNOTATION | Change.SOURCE, self._follow_annotation)
        documents.subscribe(Change.ANNOTATION | Change.RESULT, self._prepare_basin_map)
        documents.subscribe(Change.LABELS, self._invalidate_index)

    def choose_layer(self, layer: Labels | None) -> None:
        """Make `layer` the annotation. Of a lazy layer, the segmented region is copied."""
        document = self.documents.active
        if layer is None:
            document.set_annotation(None)
        elif is_editable(layer):
            self.documents.move_labels(layer, document)
            document.set_annotation(layer)
        elif document.segmentation:
            region = document.segmentation.frame.region
            self._add_layer(region, region.read_labels(layer), f"{layer.name} copy")
            layer.visible = False  # or an erased object would seem to stay
        else:
            raise ValueError(
                f"napari cannot edit {layer.name!r}. Press Run, then choose it to edit a copy."
            )

    def create_layer(self) -> None:
        """Start an empty annotation, for all frames of the image."""
        document = self.documents.active
        if document.segmentation:
            self._add_layer(document.segmentation.frame.region)
        else:
            self._add_layer(document.require_source().get_region(self._viewer.dims.point))

    def require_annotation(self, may_create: bool = True) -> Annotation:
        """Return the annotation; without one, the selected Labels layer or else a new layer."""
        document = self.documents.active
        if self.annotation is None:
            source = document.source
            inputs = (source and source.mask, source and source.basins)
            layer = self._viewer.layers.selection.active
            tracked = document.labels.get(layer)
            if tracked and not tracked.seed_mode and layer not in inputs:
                self.choose_layer(layer)
            elif may_create:
                self.create_layer()
        if self.annotation is None:
            raise ValueError("There are no labels yet. Press Accept, or select a Labels layer.")
        return self.annotation

    def get_basin_map(self) -> BasinMap:
        """Return the result of the displayed frame, positioned on the annotation."""
        result, region = self._require_displayed_result()
        annotation = self.require_annotation()
        if (location := annotation.locate_region(region)) is None:
            raise ValueError(
                f"{annotation.layer.name!r} does not cover the pixels that were segmented. "
                "Choose another layer, or press New."
            )
        if not self._basin_map or self._basin_map.result is not result:
            self._basin_map = BasinMap(result)
        self._basin_map.origin = np.array(location[1])
        return self._basin_map

    def limit_to_intensity_range(self, selection: Selection) -> Selection:
        """Return the pixels of `selection` whose values are in the document's intensity range."""
        document = self.documents.active
        if not (document.intensity_range and document.segmentation):
            return selection
        low, high = document.intensity_range
        box = translate_box(selection.box, -self.get_basin_map().origin)
        values = document.segmentation.frame.pipeline.image.values[0][box]
        return Selection(selection.box, selection.mask & (values >= low) & (values <= high))

    def perform_edit(self, build_edit: Callable[[Editor], Edit]) -> int:
        """Apply an edit to the displayed frame, and return the number of changed pixels."""
        annotation = self.require_annotation(may_create=False)
        edit = build_edit(annotation.editor)
        with annotation.group_edits():
            pixel_count = annotation.editor.apply_edit(edit)
        self._viewer.status = f"{pixel_count:,} pixels changed"
        return pixel_count

    def accept_preview(self) -> None:
        """Copy the preview to the annotation, in the frame that was segmented."""
        document = self.documents.active
        result, region = document.require_result()
        proposal = None if document.is_preview_visible else document.proposal
        is_result = proposal is None
        if proposal:
            labels = proposal.compute_labels()
        else:
            lut = result.get_lut(document.count)
            labels = apply_lut(lut.astype(_get_annotation_dtype(int(lut.max()))), result.basins)
        labels = labels.reshape(result.oversegmentation.basins.shape)
        if not any(plane.any() for plane in labels):
            raise ValueError("The preview is empty, so there is nothing to accept.")
        is_exact_copy = self._copy_labels(labels, region, is_result)
        layer = self.require_annotation().layer
        if is_exact_copy and is_result:
            document.acceptance = Acceptance(layer, result.grouping, document.count)
            if result.model:
                document.labels[layer].add_properties(result.model.names)
        document.previews.hide_layer(proposal.role if proposal else PREVIEW_ROLE)
        if document.seeds is not None:
            set_visible(document.seeds, False)
        set_visible(layer, True)
        self._viewer.layers.selection.active = layer

    def renumber_labels(self) -> None:
        """Close the gaps in the numbering of the displayed frame."""
        if self.require_annotation(may_create=False).tracked.parents is not None:
            raise ValueError("Renumbering would break the tracks. Press Track objects instead.")
        self.perform_edit(renumber_labels)

    def select_unused_label(self) -> None:
        """Make the brushes paint a label that is not in use."""
        annotation = self.require_annotation()
        label = annotation.editor.get_unused_label()
        widen_dtype(annotation.layer, label)
        annotation.layer.selected_label = label

    def toggle_lock(self) -> None:
        """Lock or unlock the selected label."""
        if self.annotation and (label := int(self.annotation.layer.selected_label)):
            self.annotation.tracked.toggle_lock(label)

    def _require_displayed_result(self) -> tuple[Result, Region]:
        document = self.documents.active
        result, region = document.require_result()
        source = Source((region.image,), region.axes, level=region.level)
        if source.get_region(self._viewer.dims.point).frame_index != region.frame_index:
            raise ValueError("The result is that of another frame. Press Run for this one.")
        return result, region

    def _copy_labels(self, labels: Array, region: Region, is_result: bool) -> bool:
        """Write (Z, Y, X) `labels`, and return whether the annotation now equals them there."""
        annotation = self.annotation
        if annotation is None or (location := annotation.locate_region(region)) is None:
            self._add_layer(region, labels)
            return True
        frame_index, origin = location
        editor = annotation.create_editor(frame_index)
        box = translate_box(get_full_box(labels.shape), np.array(origin))
        if is_result and self.accept_mode is AcceptMode.NEW_LAYER and editor.labels[box].any():
            if labels.size == annotation.layer.data.size:
                self._add_layer(region, labels)
                return True
            annotation = self._duplicate_annotation(frame_index, box)
            editor = annotation.create_editor(frame_index)
        overwrite = self.accept_mode is AcceptMode.OVERWRITE
        model = self.documents.active.require_result()[0].model
        if is_result and model and model.finds_classes:  # a label means the same class everywhere
            edit = Edit.from_mask(
                box, (labels > 0) & (overwrite | (editor.labels[box] == 0)), labels
            )
        else:
            edit = accept_labels(editor, labels, box, overwrite)
        with annotation.group_edits():
            pixel_count = editor.apply_edit(edit)
        annotation.invalidate_index()
        if not pixel_count:
            raise ValueError("Nothing was accepted: those pixels already have labels.")
        return np.array_equal(editor.labels[box], labels)

    def _duplicate_annotation(self, frame_index: FrameIndex, box: Box) -> Annotation:
        """Continue in a copy of the annotation, in which `box` of one frame is empty."""
        original = self.require_annotation()
        data = original.layer.data.copy()
        frame = data[frame_index]
        frame[box[-frame.ndim :]] = 0
        geometry = Region.from_level(original.layer, original.axes).get_output_geometry()
        self._insert_annotation(Labels(data, name=original.layer.name, opacity=0.5, **geometry))
        names = original.tracked.names
        duplicate = self.require_annotation()
        duplicate.tracked.add_properties(
            {label: name for label, name in names.items() if label in data},
            [label for label in original.tracked.locked if label in data],
        )
        return duplicate

    def _add_layer(self, region: Region, labels: Array | None = None, name: str = "") -> None:
        """Add an annotation for all frames, which takes over `labels` in the frame of `region`."""
        series = region.expand_axes("T")
        if labels is None:
            data = np.zeros(series.output_shape, np.uint16)
        elif labels.dtype == np.uint16 and labels.flags.writeable and series == region:
            data = labels.reshape(region.output_shape)
        else:
            data = np.zeros(series.output_shape, _get_annotation_dtype(int(labels.max())))
            pairs = zip(region.axes, region.slices, strict=True)
            index = tuple(extent if axis == "T" else slice(None) for axis, extent in pairs)
            data[index[region.output_axes]] = labels.reshape(region.output_shape)
        name = name or f"{get_base_name(region.image)} labels"
        layer = Labels(data, name=name, opacity=0.5, **series.get_output_geometry())
        self._insert_annotation(layer)
        if labels is not None:
            self.documents.active.mark_modified(Change.LABELS)

    def _insert_annotation(self, layer: Labels) -> None:
        """Make a new layer the annotation, and hide the previous one, which would show through."""
        document = self.documents.active
        if document.annotation is not None:
            set_visible(document.annotation, False)
        self.documents.insert_labels(document, layer)
        document.set_annotation(layer)

    def _follow_annotation(self) -> None:
        document = self.documents.active
        layer = document.annotation
        axes = "" if layer is None else get_annotation_axes(document, layer)
        previous = self.annotation
        if (layer, axes) == ((previous.layer, previous.axes) if previous else (None, "")):
            return
        if previous:
            previous.disconnect_layer()
        self.annotation = None
        if layer is not None:
            self.annotation = Annotation(self._viewer, document.labels[layer], axes, self._runner)
        self.annotation_replaced.emit()

    def _invalidate_index(self) -> None:
        if self.annotation:
            self.annotation.invalidate_index()

    def _prepare_basin_map(self) -> None:
        result = self.documents.active.result
        if self._basin_map and self._basin_map.result is result:
            return
        self._basin_map = None
        self._runner.cancel_jobs(self)
        if result and self.annotation:
            self._runner.submit(Job(partial(BasinMap, result), self._store_basin_map, self))

    def _store_basin_map(self, basin_map: BasinMap) -> None:
        self._basin_map = basin_map


def _get_annotation_dtype(max_label: int) -> np.dtype[Any]:
    """Return a dtype of at least 16 bits, which leaves room for the labels that the user adds."""
    if max_label >= 1 << 31:
        return np.dtype(np.uint64)
    return np.promote_types(get_display_dtype(max_label), np.uint16)
