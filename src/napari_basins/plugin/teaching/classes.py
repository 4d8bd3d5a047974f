"""Classes that follow the user's strokes. What they teach becomes the document's model."""

from collections import deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from napari.components import ViewerModel

from ...core.learning.class_ensemble import TrainingRows
from ...core.pipeline.model import Model
from ...core.pipeline.recipe import Recipe
from ...core.pipeline.result import Result
from ...core.pipeline.teaching import ClassPrediction, TeachingSession
from ...core.regions.labels import apply_lut
from ...core.runtime.compilation import Array
from ...io.workspace.layers import compute_checksum
from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from ..document.segmentation import LoadedFrame, Segmentation
from ..document.source import FrameSnapshot, Source
from ..editing.seeding import SeedCommands
from ..jobs.downloads import confirm_download
from ..jobs.notifications import run_command
from ..jobs.runner import Job
from ..jobs.segmenter import Segmenter
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region, find_covered_region

UNCERTAINTY_ROLE = "uncertainty"

_MAX_RETAINED_EXAMPLES = 8  # each is segmented again when another image is taught


class _Example(NamedTuple):
    """The strokes on another image or frame. `key` changes whenever its training rows would."""

    key: Hashable
    image: FrameSnapshot
    strokes: Array


class _Fit(NamedTuple):
    """The value of one teaching job."""

    segmentation: Segmentation
    prediction: ClassPrediction
    example_rows: dict[Hashable, TrainingRows]


@dataclass(eq=False)
class TeachingState:
    """What a document keeps of its teaching.

    Attributes
    ----------
    is_live : bool
        Whether each stroke and each new result is followed by a fit.
    is_outdated : bool
        Whether there are strokes that wait for a run to finish.
    features : str or None
        Replaces the recipe's at the next fit.
    """

    is_live: bool = False
    is_outdated: bool = False
    features: str | None = None
    last_fit: _Fit | None = None

    @property
    def model(self) -> Model | None:
        """The model of the last fit."""
        return self.last_fit.prediction.result.model if self.last_fit else None


def get_teaching_state(document: Document) -> TeachingState:
    """Return the teaching state of `document`."""
    return document.extensions.setdefault(TeachingState, TeachingState())


def _list_stroke_classes(document: Document) -> list[int]:
    """Return the labels of the document's strokes."""
    return _list_labels([np.asarray(layer.data) for layer in document.list_seed_layers("alike")])


class ClassTeacher:
    """Fits a classifier after each stroke, to the strokes of all frames, crops and open images."""

    def __init__(
        self,
        viewer: ViewerModel,
        documents: DocumentRegistry,
        segmenter: Segmenter,
        seeds: SeedCommands,
    ) -> None:
        self.uses_other_images = True
        self.shows_uncertainty = False
        self._viewer = viewer
        self._documents = documents
        self._segmenter = segmenter
        self._seeds = seeds
        self._retained: deque[tuple[Hashable, _Example]] = deque(maxlen=_MAX_RETAINED_EXAMPLES)
        documents.changed.connect(self._on_change)

    def list_classes(self) -> list[int]:
        """Return the classes that have strokes in the active document or in those that it uses."""
        document = self._documents.active
        labels = set(_list_stroke_classes(document))
        if self.uses_other_images:
            labels.update(*map(_list_stroke_classes, self._list_other_documents(document)))
            labels.update(_list_labels([each.strokes for each in self._list_retained(document)]))
        return sorted(labels)

    def has_other_images(self, document: Document) -> bool:
        """Return whether other images have strokes that can be learned with this one's."""
        return bool(self._list_other_documents(document) or self._list_retained(document))

    def retain_strokes(self, document: Document) -> None:
        """Keep learning from the strokes of `document` after it is closed."""
        if source := document.source:
            for example in _snapshot_examples(document):
                # The key must not refer to a layer, which may show another image later.
                self._retained.append((_get_layout(source), example._replace(key=object())))

    def discard_retained_strokes(self) -> None:
        """Stop learning from the strokes of closed documents."""
        self._retained.clear()

    def paint_class(self, label: int | None = None) -> None:
        """Make napari's brush paint strokes of `label`; by default of a new class."""
        document = self._documents.active
        region = document.require_source().get_region(self._viewer.dims.point)
        layer = self._seeds.activate_layer(region, "alike")
        layer.selected_label = label or max(self.list_classes(), default=0) + 1
        self.set_live(True)
        self._segmenter.call_after_run(partial(_hide_untaught_preview, document))

    def set_live(self, is_live: bool) -> None:
        """Show the taught classes, or go back to those that the recipe finds by itself."""
        document = self._documents.active
        state = get_teaching_state(document)
        if is_live:
            document.require_source()
            self._prepare_basins(document)
        elif state.is_live and document.model:
            state.is_live = False
            self._segmenter.set_recipe(document.recipe, reset_count=True)
        state.is_live = is_live
        self._teach(document)
        document.notify(Change.DISPLAY)

    def set_features(self, features: str) -> None:
        """Choose one of `FEATURE_SETS`."""
        document = self._documents.active
        confirm_download(Recipe(features=features))
        get_teaching_state(document).features = features
        self._teach(document)

    def set_uses_other_images(self, is_used: bool) -> None:
        """Choose whether the strokes on the other open images are learned too."""
        self.uses_other_images = is_used
        self._teach(self._documents.active)

    def set_shows_uncertainty(self, is_shown: bool) -> None:
        """Add or remove the layer that shows where the classifier is least sure."""
        self.shows_uncertainty = is_shown
        self._show_uncertainty(self._documents.active)

    def _list_other_documents(self, document: Document) -> list[Document]:
        return [
            other
            for other in self._documents
            if other is not document
            and other.source
            and document.source
            and other.list_seed_layers("alike")
            and _get_layout(other.source) == _get_layout(document.source)
        ]

    def _list_retained(self, document: Document) -> list[_Example]:
        layout = document.source and _get_layout(document.source)
        return [example for example_layout, example in self._retained if example_layout == layout]

    def _prepare_basins(self, document: Document) -> None:
        """Strokes are learned on the basins of a recipe for classes, in the displayed frame."""
        if not document.recipe.finds_classes:
            self._segmenter.set_recipe(Recipe.preset("classes"), reset_count=True)
        region = document.require_source().get_region(self._viewer.dims.point)
        is_current = document.result and document.require_result()[1] == region
        if not (is_current or self._segmenter.runner.count_jobs(document)):
            self._segmenter.run()

    def _on_change(self, document: Document, change: Change) -> None:
        if change == ~Change(0):  # the document has only become active
            return
        state = get_teaching_state(document)
        if change is Change.SEEDS and document.seed_mode == "alike" and document.seeds is not None:
            if document is self._documents.active and document.recipe.finds_classes:
                state.is_live = True
                run_command(self._prepare_basins, document)
            run_command(self._teach, document)
        elif Change.RECIPE in change and state.is_live:
            model = document.model
            is_loaded = model and model.classifier is not (state.model and state.model.classifier)
            state.is_live = document.recipe.finds_classes and not is_loaded
        elif Change.RESULT in change:
            self._show_uncertainty(document)
            if state.is_outdated or (document.result and not document.result.model):
                run_command(self._teach, document)

    def _teach(self, document: Document) -> None:
        state = get_teaching_state(document)
        if not state.is_live or document.seeds is None or document.seed_mode != "alike":
            return
        segmentation = document.segmentation
        runner = self._segmenter.runner
        state.is_outdated = not document.result or runner.count_jobs(document) > 0
        if state.is_outdated or not (segmentation and (result := segmentation.result)):
            return
        recipe = result.recipe.replace(features=state.features or result.recipe.features)
        confirm_download(recipe)
        frame = segmentation.frame
        strokes = frame.region.read_labels(document.seeds).reshape(result.basins.shape)
        examples = list(_snapshot_examples(document, frame.region))
        if self.uses_other_images:
            for other in self._list_other_documents(document):
                examples += _snapshot_examples(other)
            examples += self._list_retained(document)
        cached_rows = {}
        if (fit := state.last_fit) and fit.prediction.result.recipe == recipe:
            is_same_basins = fit.segmentation.oversegmentation is result.oversegmentation
            cached_rows = fit.example_rows if is_same_basins else {}
        compute = partial(
            _fit_strokes, frame, replace(result, recipe=recipe), strokes, examples, cached_rows
        )
        runner.submit(Job(compute, partial(self._show_fit, document), state, is_incremental=True))

    def _show_fit(self, document: Document, fit: _Fit | None) -> None:
        state = get_teaching_state(document)
        current = document.segmentation
        if not (fit and state.is_live and current):
            return
        is_superseded = self._segmenter.runner.count_jobs(document) > 0
        if is_superseded or current.oversegmentation is not fit.segmentation.oversegmentation:
            return
        state.last_fit = fit
        result = fit.prediction.result
        if state.features == result.recipe.features:
            state.features = None
        document.recipe = result.recipe
        document.model = result.model
        document.notify(Change.RECIPE)
        self._segmenter.show_segmentation(document, fit.segmentation)

    def _show_uncertainty(self, document: Document) -> None:
        fit = get_teaching_state(document).last_fit
        if not (self.shows_uncertainty and fit and document.segmentation is fit.segmentation):
            if document.source:  # the previews of a closed image are removed later
                document.previews.remove_layer(UNCERTAINTY_ROLE)
            return
        result, region = document.require_result()
        document.previews.show_array(
            UNCERTAINTY_ROLE,
            apply_lut(fit.prediction.uncertainty, result.basins),
            region,
            below=document.seeds,
            contrast_limits=(0, 1),
            colormap="yellow",
            blending="additive",
            opacity=0.5,
        )


def _get_layout(source: Source) -> Hashable:
    """Return what two images must share for their strokes to be learned together."""
    return source.channel_count, "Z" in source.axes


def _list_labels(arrays: list[Array]) -> list[int]:
    return sorted({label for each in arrays for label in np.unique(each[each != 0]).tolist()})


def _hide_untaught_preview(document: Document) -> None:
    """The classes that the recipe finds have the colors of the strokes, but not their meaning."""
    if document.model is None:
        document.previews.hide_layer(PREVIEW_ROLE)


def _snapshot_examples(document: Document, taught: Region | None = None) -> Iterator[_Example]:
    """Yield each frame of each stroke layer at the chosen level, except the one being `taught`."""
    source = document.require_source()
    for layer in document.list_seed_layers("alike"):
        series = find_covered_region(source.image, source.axes, layer)
        if series is None or series.level != source.level:
            continue
        for frame_index in np.ndindex(*np.array(series.stops)[series.match_axes("T")]):
            if taught and layer is document.seeds and frame_index == taught.frame_index:
                continue
            region = series.select_frame(frame_index)
            strokes = region.read_labels(layer).reshape(region.spatial_shape)
            if strokes.any():
                key = source, region, compute_checksum(strokes)
                yield _Example(key, source.snapshot_frame(region), strokes)


def _fit_strokes(
    frame: LoadedFrame,
    result: Result,
    strokes: Array,
    examples: list[_Example],
    cached_rows: dict[Hashable, TrainingRows],
) -> _Fit | None:
    """Return None while the strokes mark fewer than two classes."""
    session = TeachingSession(result)
    session.compute_features()
    if len(_list_labels([strokes, *(example.strokes for example in examples)])) < 2:
        return None
    rows = {
        key: cached_rows[key]
        if key in cached_rows
        else session.with_example(image.read_image(), example_strokes).other_rows[0]
        for key, image, example_strokes in examples
    }
    prediction = TeachingSession(result, tuple(rows.values())).fit_strokes(strokes)
    return _Fit(Segmentation.from_result(frame, prediction.result), prediction, rows)
