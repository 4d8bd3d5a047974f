"""The seeds layer, and the preview that follows each stroke on it."""

from functools import partial

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels

from ...core.annotation.seeds import BACKGROUND, get_geodesic_graph, propagate
from ...core.pipeline.result import Result
from ...core.runtime.compilation import Array
from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from ..document.segmentation import Proposal
from ..jobs.notifications import run_command
from ..jobs.runner import Job, JobRunner
from ..layers.layer_list import get_display_dtype, set_visible
from ..layers.metadata import get_base_name
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region

SEED_PREVIEW_ROLE = "seed preview"

_BRUSH_FRACTION = 0.01  # of the image's shorter side
_MIN_BRUSH_SIZE = 3  # pixels


class SeedCommands:
    """Seeds are painted with napari's own brush, in an ordinary Labels layer."""

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry, runner: JobRunner) -> None:
        self._viewer = viewer
        self._documents = documents
        self._runner = runner
        documents.changed.connect(self._on_change)

    def start_painting(self, is_background: bool = False) -> None:
        """Make napari's brush paint seeds: of the background, or of an object that has none."""
        document = self._documents.active
        result, region = document.require_result()
        layer = self.activate_layer(region, "grow")
        next_label = max(int(layer.data.max()), BACKGROUND) + 1
        layer.selected_label = BACKGROUND if is_background else next_label
        self._runner.submit(Job(partial(get_geodesic_graph, result.oversegmentation)))
        self._update_preview(document)

    def activate_layer(self, region: Region, mode: str) -> Labels:
        """Select the layer for seeds ("grow") or class strokes ("alike"), with napari's brush.

        That is the newest one that covers `region`, or else a new one.
        """
        document = self._documents.active
        layers = reversed(document.list_seed_layers(mode))
        layer = next((each for each in layers if region.find_origin(each) is not None), None)
        if document.seeds is not None and document.seeds is not layer:
            set_visible(document.seeds, False)
        if layer is None:
            series = region.expand_axes("T")
            layer = Labels(
                np.zeros(series.output_shape, np.uint16),
                name=f"{get_base_name(region.image)} {'seeds' if mode == 'grow' else 'strokes'}",
                opacity=1,
                **series.get_output_geometry(),
            )
            brush_size = int(_BRUSH_FRACTION * min(region.spatial_shape[-2:]))
            layer.brush_size = max(brush_size, _MIN_BRUSH_SIZE)
            self._documents.insert_labels(document, layer, mode)
        document.seeds = layer
        set_visible(layer, True)
        layer.mode = "paint"
        self._viewer.layers.selection.active = layer
        return layer

    def clear_seeds(self, mode: str) -> None:
        """Erase all seeds ("grow") or strokes ("alike"), as one undo step of each layer."""
        document = self._documents.active
        for layer in document.list_seed_layers(mode):
            layer.data_setitem(np.nonzero(layer.data), 0)
        if document.seed_mode == mode:
            document.notify(Change.SEEDS)

    def set_intensity_range(self, limits: tuple[float, float] | None) -> None:
        """Limit the brush and the seeds to a range of values, or with None to none."""
        document = self._documents.active
        document.intensity_range = limits
        document.notify(Change.DISPLAY)
        preview = document.previews.get_layer(SEED_PREVIEW_ROLE)
        if preview is not None and preview.visible:
            self._update_preview(document)

    def _on_change(self, document: Document, change: Change) -> None:
        if change is Change.SEEDS:  # alone: activating a document reports every change
            run_command(self._update_preview, document)

    def _update_preview(self, document: Document) -> None:
        if document.seeds is None or document.result is None or document.seed_mode != "grow":
            self._runner.cancel_jobs(document)
            document.previews.hide_layer(SEED_PREVIEW_ROLE)
            document.proposal = None
            return
        result, region = document.require_result()
        seeds = region.read_labels(document.seeds).reshape(result.basins.shape)
        compute_labels = partial(_grow_seeds, result, seeds, document.intensity_range)
        document.proposal = Proposal(SEED_PREVIEW_ROLE, compute_labels)
        document.previews.hide_layer(PREVIEW_ROLE)

        def show_labels(labels: Array) -> None:
            previews = document.previews
            is_shown = previews.get_layer(SEED_PREVIEW_ROLE) is not None
            if document.proposal and document.result is result and (is_shown or labels.any()):
                layer = previews.show_array(
                    SEED_PREVIEW_ROLE, labels, region, document.seeds, opacity=0.45
                )
                set_visible(layer, True)

        self._runner.submit(Job(compute_labels, show_labels, document, is_incremental=True))


def _grow_seeds(result: Result, seeds: Array, intensity_range: tuple[float, float] | None) -> Array:
    if not seeds.any():
        return np.zeros(seeds.shape, np.uint8)
    labels = propagate(result, seeds, "grow", intensity_range=intensity_range)
    labels *= labels != BACKGROUND
    return labels.astype(get_display_dtype(int(seeds.max())))
