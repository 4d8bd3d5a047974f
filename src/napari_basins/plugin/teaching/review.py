"""Guided review of an annotation, and learning boundaries from it."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import scipy
from napari.components import ViewerModel
from qtpy.QtCore import QObject, Signal

from ...core.annotation.basin_map import Selection
from ...core.annotation.boxes import (
    Box,
    Point,
    get_box_origin,
    intersect_boxes,
    merge_boxes,
    translate_box,
)
from ...core.annotation.cleanup import merge_labels
from ...core.annotation.editor import Edit, Editor
from ...core.annotation.review.ranking import suggest_edits
from ...core.annotation.review.suggestion import SuggestedEdit, select_reviewed_objects
from ...core.pipeline.model import Model
from ...core.pipeline.training import train_model
from ...core.runtime.compilation import Array
from ..document.document import Change, Document
from ..editing.commands import AnnotationCommands
from ..editing.toolbox import Toolbox
from ..jobs.notifications import show_info
from ..jobs.runner import Job, JobRunner
from ..jobs.segmenter import Segmenter
from ..layers.layer_list import set_visible
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region
from .outline import Outline

# napari binds these only on layers of other types.
NEXT_KEY = "T"
YES_KEY = "Y"
NO_KEY = "R"

_BATCH_SIZE = 20  # suggestions that one job computes
_REFILL_LENGTH = 5  # of the queue, at which the next job starts
_VIEW_MARGIN = 1.3  # the view's size, as a multiple of that of the outlined objects
_MIN_VIEW_RADIUS = 60  # pixels


@dataclass(eq=False)
class ReviewState:
    """The review of one region of one layer. Positions index that region."""

    layer: object
    region: Region
    outline: Outline
    queue: list[SuggestedEdit] = field(default_factory=list)
    current: SuggestedEdit | None = None
    seen: list[SuggestedEdit] = field(default_factory=list)
    answered: list[SuggestedEdit] = field(default_factory=list)
    is_waiting: bool = False  # for a job, to show its first suggestion
    is_finished: bool = False


class ReviewCommands(QObject):
    """Shows one suggested edit at a time. The next ones are computed in the background."""

    changed = Signal()

    def __init__(
        self,
        viewer: ViewerModel,
        commands: AnnotationCommands,
        toolbox: Toolbox,
        segmenter: Segmenter,
        runner: JobRunner,
    ) -> None:
        super().__init__()
        self._viewer = viewer
        self._documents = commands.documents
        self._commands = commands
        self._segmenter = segmenter
        self._runner = runner
        self._active_state: ReviewState | None = None
        toolbox.add_shortcut(NEXT_KEY, self.show_next)
        toolbox.add_shortcut(YES_KEY, partial(self.answer_suggestion, True))
        toolbox.add_shortcut(NO_KEY, partial(self.answer_suggestion, False))
        self._documents.subscribe(Change.ANNOTATION | Change.RESULT, self.stop_review)

    @property
    def state(self) -> ReviewState | None:
        """The review of the active document's annotation, in the segmented region."""
        document = self._documents.active
        state = document.extensions.get(ReviewState)
        region = document.segmentation.frame.region if document.segmentation else None
        is_valid = state and state.layer is document.annotation and state.region == region
        return state if is_valid else None

    def show_next(self) -> None:
        """Center and outline the next suggestion, skipping the current one."""
        annotation = self._commands.require_annotation(may_create=False)
        self._commands.get_basin_map()
        document = self._documents.active
        _, region = document.require_result()
        if (state := self.state) is None:
            state = ReviewState(annotation.layer, region, Outline(document.previews))
            document.extensions[ReviewState] = state
        self._active_state = state
        set_visible(annotation.layer, True)
        document.previews.hide_layer(PREVIEW_ROLE)
        self._viewer.layers.selection.active = annotation.layer
        state.is_finished = False
        self._advance(state)
        if len(state.queue) < _REFILL_LENGTH and not self._runner.count_jobs(state):
            labels = self._read_labels().copy()
            result, _ = document.require_result()
            compute = partial(suggest_edits, result, labels, _BATCH_SIZE, rejected=[*state.seen])
            on_done = partial(self._store_queue, state, len(state.seen))
            self._runner.submit(Job(compute, on_done, state))

    def answer_suggestion(self, is_accepted: bool) -> None:
        """Make the current edit as one undo step, or reject it; then show the next."""
        state = self.state
        if not (state and (suggestion := state.current)):
            raise ValueError(f"There is no suggestion yet. Press Next ({NEXT_KEY}).")
        if self._is_open(suggestion):  # the user may have made the edit by hand in the meantime
            origin = self._commands.get_basin_map().origin
            if is_accepted:
                self._commands.perform_edit(partial(_build_edit, suggestion, origin))
            state.answered.append(suggestion)
        self.show_next()

    def stop_review(self) -> None:
        """Remove the outline and the queue. The answers are kept."""
        if state := self._active_state:
            self._active_state = None
            self._runner.cancel_jobs(state)
            if state.current:
                state.seen.remove(state.current)
            state.queue = []
            state.current = None
            state.is_waiting = state.is_finished = False
            state.outline.hide()
        self.changed.emit()

    def learn_boundaries(self, only_reviewed: bool) -> None:
        """Fit a model to the annotation, or to its reviewed objects, and segment with it."""
        document = self._documents.active
        result, _ = document.require_result()
        if result.recipe.method_spec.learn_grouping is None:
            raise ValueError("Boundaries are learned for regions, bright walls and dark walls.")
        self._commands.require_annotation(may_create=False)
        labels = self._read_labels().copy()
        answered = [*self.state.answered] if self.state else []
        if only_reviewed and not answered:
            raise ValueError("Answer some suggestions first, or learn from all labels.")
        assert document.segmentation
        image = document.segmentation.frame.pipeline.image

        def fit_model() -> Model:
            examples = select_reviewed_objects(labels, answered) if only_reviewed else labels
            return train_model([image], [examples], result.recipe)

        self._segmenter.runner.submit(Job(fit_model, partial(self._use_model, document), document))

    def _use_model(self, document: Document, model: Model) -> None:
        self._segmenter.set_recipe(model, reset_count=True, document=document)
        document.mark_modified(Change.SAVED)
        if document.annotation is not None:
            document.annotation.visible = False  # it would cover the preview
        show_info("The boundaries are learned. The preview shows them, and your labels are hidden.")

    def _read_labels(self) -> Array:
        """Return a view of the annotation in the segmented region."""
        basin_map = self._commands.get_basin_map()
        labels = self._commands.require_annotation().editor.labels[basin_map.box]
        return labels.reshape(basin_map.result.basins.shape)

    def _is_open(self, suggestion: SuggestedEdit) -> bool:
        labels = self._read_labels()
        sides = {int(labels[suggestion.position]), int(labels[suggestion.opposite_position])}
        excluded = {0, *self._commands.require_annotation().tracked.locked}
        return not (suggestion.is_applied(labels) or sides & excluded)

    def _advance(self, state: ReviewState) -> None:
        state.current = None
        while state.queue and state.current is None:
            state.seen.append(suggestion := state.queue.pop(0))
            state.current = suggestion if self._is_open(suggestion) else None
        state.is_waiting = state.current is None
        if state.current:
            self._show_suggestion(state, state.current)
        else:
            state.outline.hide()
        self.changed.emit()

    def _store_queue(self, state: ReviewState, seen_count: int, queue: list[SuggestedEdit]) -> None:
        # The job knew nothing of the suggestions that were shown while it ran.
        recent = {(each.kind, each.position) for each in state.seen[seen_count:]}
        state.queue = [each for each in queue if (each.kind, each.position) not in recent]
        if state.is_waiting and queue:
            self.show_next()
        elif state.is_waiting:
            state.is_waiting = False
            state.is_finished = True
            self.changed.emit()

    def _show_suggestion(self, state: ReviewState, suggestion: SuggestedEdit) -> None:
        annotation = self._commands.require_annotation()
        basin_map = self._commands.get_basin_map()
        editor = annotation.editor
        origin = basin_map.origin
        changed = _get_changed_pixels(suggestion, origin)
        other_label = int(editor.labels[_to_point(suggestion.opposite_position, origin)])
        box = intersect_boxes(editor.get_label_mask(other_label)[0], basin_map.box)
        if suggestion.is_local:  # a class is everywhere, so only its part nearby is outlined
            box = intersect_boxes(box, _dilate_box(changed.box, _MIN_VIEW_RADIUS))
        # After an edit, the index's box may be larger than the label.
        (inner_box,) = scipy.ndimage.find_objects(
            (editor.labels[box] == other_label).view(np.uint8)
        )
        box = translate_box(inner_box, get_box_origin(box))
        other = Selection(box, editor.labels[box] == other_label)
        axes = [
            axis
            for axis, extent in enumerate(annotation.get_displayed_box())
            if extent.stop - extent.start > 1
        ]
        state.outline.show_selections([other, changed], state.region, origin, axes)
        spacing = np.r_[1, state.region.get_spacing()][-3:]
        extents = np.array([(a.start, a.stop) for a in merge_boxes(other.box, changed.box)])
        annotation.center_point(_to_point(suggestion.position, origin))
        annotation.center_camera(extents.mean(axis=1) - 0.5)
        radii = np.ptp(extents, axis=1) * spacing / 2
        radius = max(_VIEW_MARGIN * radii[axes].max(), _MIN_VIEW_RADIUS * spacing[axes].min())
        self._viewer.scene.camera.zoom = min(self._viewer.canvas.size) / (2 * radius)


def _to_point(position: tuple[int, ...], origin: Array) -> Point:
    return tuple(((0, *position)[-3:] + origin).tolist())


def _dilate_box(box: Box, margin: int) -> Box:
    return tuple(slice(axis.start - margin, axis.stop + margin) for axis in box)


def _get_changed_pixels(suggestion: SuggestedEdit, origin: Array) -> Selection:
    box = translate_box((slice(0, 1), *suggestion.bounding_box)[-3:], origin)
    return Selection(box, suggestion.mask.reshape((1, *suggestion.mask.shape)[-3:]))


def _build_edit(suggestion: SuggestedEdit, origin: Array, editor: Editor) -> Edit:
    """Return the edit as its changed pixels; `SuggestedEdit.apply` would copy the whole frame."""
    label = int(editor.labels[_to_point(suggestion.position, origin)])
    target = int(editor.labels[_to_point(suggestion.opposite_position, origin)])
    if suggestion.kind == "split":
        target = editor.get_unused_label()
    elif not suggestion.is_local:
        return merge_labels(editor, label, target)
    box, mask = _get_changed_pixels(suggestion, origin)
    return Edit.from_mask(box, mask & (editor.labels[box] == label), target)
