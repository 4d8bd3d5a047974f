"""Runs a document's recipe or model in the background, and shows the result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.utils.colormaps import CyclicLabelColormap, label_colormap
from qtpy.QtCore import QTimer

from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.recipe import PARAMETERS, Recipe
from ...core.pipeline.segmentation import segment_image
from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from ..document.segmentation import LoadedFrame, Segmentation
from ..layers.colors import build_mean_colormap
from ..layers.layer_list import get_display_dtype, set_visible
from ..layers.previews import NUCLEI_ROLE, PREVIEW_ROLE, Previews
from .downloads import confirm_download
from .runner import Job, JobRunner
from .warmup import WARM_UP

STAGE_ROLES = ("basins", "smoothed", "relief")
STYLES = ("filled", "outlines", "mean colours")

_NUCLEI_COLORS = [[0, 0, 0, 0], [1, 1, 1, 1]]


class Segmenter:
    """The commands of the Segment step. Each acts on the active document.

    A job is keyed by its document, so it finishes there even if another becomes active.
    """

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry, runner: JobRunner) -> None:
        self._viewer = viewer
        self._documents = documents
        self.runner = runner

    def run(self) -> None:
        """Read the displayed frame, and segment it."""
        document = self._documents.active
        load_frame = self._snapshot_frame(document)
        document.is_grouping_requested = True
        self._submit_run(document, load_frame)

    def find_basins(self) -> None:
        """Read the displayed frame, and show its basins."""
        document = self._documents.active
        load_frame = self._snapshot_frame(document)
        document.displayed_stages.add("basins")
        self._show_stages(document)
        self._submit_run(document, load_frame)

    def call_after_run(self, command: Callable[[], object]) -> None:
        """Call `command` now, or once the running segmentation of the active document is shown.

        Cancel, or activating another document, drops the call.
        """
        document = self._documents.active

        def retry_command(_: None) -> None:
            if document is self._documents.active:
                self.call_after_run(command)

        if self.runner.count_jobs(document):
            self.runner.submit(Job(lambda: None, retry_command))
        else:
            command()

    def set_recipe(
        self,
        recipe_or_model: RecipeOrModel,
        reset_count: bool = False,
        document: Document | None = None,
    ) -> None:
        """Change the recipe or choose a model, and update the result if there is one."""
        document = document or self._documents.active
        confirm_download(get_recipe(recipe_or_model))
        previous = (document.recipe, document.model, document.source)
        previous_recipe = document.recipe
        model = recipe_or_model if isinstance(recipe_or_model, Model) else None
        document.set_recipe(get_recipe(recipe_or_model), model)
        recipe = document.recipe
        if reset_count or recipe.get_settings("count") != previous_recipe.get_settings("count"):
            document.is_count_chosen = False
        is_changed = previous != (recipe, document.model, document.source)
        if not is_changed or not (document.segmentation or self.runner.count_jobs(document)):
            return
        frame = document.segmentation.frame if document.segmentation else None
        source = document.require_source()
        region = source.get_region(self._viewer.dims.point)
        if frame and (frame.source, frame.region) == (source, region):
            is_incremental = previous_recipe.replace(level=recipe.level) == recipe
            self._submit_run(document, lambda: frame, is_incremental)
        else:
            self._submit_run(document, self._snapshot_frame(document))

    def change_parameters(self, **changes: Any) -> None:
        """Change some recipe parameters. A model outlasts only changes of the post-processing."""
        document = self._documents.active
        recipe = document.recipe.replace(**changes)
        if document.model and all(PARAMETERS[name].stage == "postprocess" for name in changes):
            self.set_recipe(document.model.replace(recipe=document.export_recipe(recipe)))
        else:
            self.set_recipe(recipe)

    def set_count(self, count: int, is_dragging: bool = False) -> None:
        """Show another count; while `is_dragging`, only in the displayed slice."""
        document = self._documents.active
        if document.result:
            document.count = document.result.grouping.clamp(count)
            document.is_count_chosen = True
            self._show_preview(document, is_dragging)
            document.notify(Change.COUNT)

    def set_style(self, style: str) -> None:
        """Draw the preview in one of `STYLES`."""
        document = self._documents.active
        document.style = style
        self._show_preview(document, is_restyled=True)
        document.notify(Change.DISPLAY)

    def set_stage_displayed(self, role: str, is_displayed: bool) -> None:
        """Add or remove the layer of one of `STAGE_ROLES`."""
        document = self._documents.active
        (document.displayed_stages.add if is_displayed else document.displayed_stages.discard)(role)
        self._show_stages(document)
        document.notify(Change.DISPLAY)

    def show_segmentation(self, document: Document, segmentation: Segmentation) -> None:
        """Make the value of a job the document's current segmentation."""
        previous = document.segmentation
        document.segmentation = segmentation
        if not previous or previous.oversegmentation is not segmentation.oversegmentation:
            self._show_stages(document)
        if result := segmentation.result:
            count = document.count if document.is_count_chosen else result.suggested
            document.count = result.grouping.clamp(count)
            document.stored_state = None
            self._show_preview(document)
        document.notify(Change.RESULT | Change.COUNT)

    def _snapshot_frame(self, document: Document) -> Callable[[], LoadedFrame]:
        source = document.require_source()
        region = source.get_region(self._viewer.dims.point)
        snapshot = source.snapshot_frame(region, list(document.file_channels.values()))
        previous = document.segmentation.frame if document.segmentation else None
        return partial(LoadedFrame.read, source, region, snapshot, previous)

    def _submit_run(
        self,
        document: Document,
        load_frame: Callable[[], LoadedFrame],
        is_incremental: bool = False,
    ) -> None:
        recipe = document.recipe
        confirm_download(recipe)
        if document.model:
            compute = partial(apply_model, load_frame, document.model.replace(recipe=recipe))
            on_done = partial(self.show_segmentation, document)
        else:
            compute = partial(_compute_basins, load_frame, recipe)
            on_done = partial(self._on_basins, document, recipe)
        self.runner.submit(Job(compute, on_done, document, is_incremental))

    def _on_basins(self, document: Document, recipe: Recipe, segmentation: Segmentation) -> None:
        # Unless the basins are on display, the last result stays until the new one is complete.
        if document.displayed_stages or not document.result:
            previous = document.segmentation
            if not previous or previous.oversegmentation is not segmentation.oversegmentation:
                self.show_segmentation(document, segmentation)
        if document.is_grouping_requested and not self.runner.count_jobs(document):
            compute = partial(_compute_result, segmentation.frame, recipe)
            self.runner.submit(Job(compute, partial(self.show_segmentation, document), document))

    def _show_preview(
        self, document: Document, is_dragging: bool = False, is_restyled: bool = False
    ) -> None:
        segmentation = document.segmentation
        if not (segmentation and (result := segmentation.result)):
            return
        if document.proposal:
            document.previews.hide_layer(document.proposal.role)
            document.proposal = None
        frame = segmentation.frame
        lut = result.get_lut(document.count)
        previous_layer = document.previews.get_layer(PREVIEW_ROLE)
        layer = document.previews.show_lut(
            PREVIEW_ROLE, lut, result.basins, frame.region, is_dragging, document.seeds, opacity=0.5
        )
        is_new = layer is not previous_layer
        if is_restyled or (is_new and document.style != "filled"):
            layer.contour = int(document.style == "outlines")
            layer.opacity = 0.5 if document.style == "filled" else 1
        if document.style == "mean colours":
            statistics = segmentation.raw_statistics
            layer.colormap = build_mean_colormap(frame.source.channels, statistics, lut)
        elif is_restyled:
            layer.colormap = label_colormap()
        set_visible(layer, True)
        if is_new:
            layer.events.visible.connect(partial(_copy_visibility, document.previews))
        if result.has_nuclei and document.previews.get_layer(NUCLEI_ROLE, frame.region) is None:
            QTimer.singleShot(0, partial(_show_nuclei, document))  # one new layer at a time
        else:
            _show_nuclei(document, is_dragging)

    def _show_stages(self, document: Document) -> None:
        segmentation = document.segmentation
        previews = document.previews
        for role in reversed(STAGE_ROLES):
            if role not in document.displayed_stages or not segmentation:
                previews.remove_layer(role)
                continue
            stages = segmentation.oversegmentation
            region = segmentation.frame.region
            if role == "basins":
                basins = stages.basins.astype(get_display_dtype(segmentation.basin_count))
                previews.show_array(role, basins, region, opacity=0.5)
            else:
                pixels = stages.relief if role == "relief" else stages.smoothed.values.mean(0)
                previews.show_array(role, pixels, region).reset_contrast_limits()


def _show_nuclei(document: Document, is_dragging: bool = False) -> None:
    """Show the nucleus of each cell of the preview, or remove that layer if there are none."""
    if document.source is None:  # the previews of a closed image are removed later
        return
    result = document.result
    if result is None or (nuclear_counts := result.grouping.nuclear_counts) is None:
        document.previews.remove_layer(NUCLEI_ROLE)
        return
    is_nucleus = (result.get_lut(document.count) > 0) & (nuclear_counts <= document.count)
    document.previews.show_lut(
        NUCLEI_ROLE,
        is_nucleus,
        result.basins,
        document.require_result()[1],
        is_dragging,
        document.seeds,
        colormap=CyclicLabelColormap(colors=_NUCLEI_COLORS),
        opacity=0.35,
        visible=document.is_preview_visible,
    )


def _copy_visibility(previews: Previews, event: Any) -> None:
    """Show and hide the nuclei together with the preview."""
    if (layer := previews.get_layer(NUCLEI_ROLE)) is not None:
        set_visible(layer, event.source.visible)


def apply_model(load_frame: Callable[[], LoadedFrame], model: Model) -> Segmentation:
    """Apply `model` to a frame. Call this in a job."""
    WARM_UP.wait_until_ready(model.recipe)
    frame = load_frame()
    result = segment_image(frame.pipeline.image, model, frame.user_basins)
    return Segmentation.from_result(frame, result)


def _compute_basins(load_frame: Callable[[], LoadedFrame], recipe: Recipe) -> Segmentation:
    WARM_UP.wait_until_ready(recipe)
    frame = load_frame()
    oversegmentation, _ = frame.pipeline.oversegment(recipe)
    return Segmentation(frame, oversegmentation, int(oversegmentation.basins.max()))


def _compute_result(frame: LoadedFrame, recipe: Recipe) -> Segmentation:
    return Segmentation.from_result(frame, frame.pipeline.run(recipe))
