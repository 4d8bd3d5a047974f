"""From a workspace to layers, and from those layers to a document."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from ...core.pipeline.model import Model
from ...core.pipeline.recipe import Recipe
from ...core.pipeline.stages import Pipeline
from ...io.image_file import ImageFile
from ...io.workspace.archive import Workspace, open_workspace
from ...io.workspace.layers import StoredLayer, compute_checksum
from ..document.document import Acceptance, Change, Document, RestoredModel
from ..document.registry import DocumentRegistry
from ..document.segmentation import LoadedFrame, Segmentation
from ..document.source import Source
from ..jobs.downloads import confirm_download
from ..jobs.notifications import run_command, show_warning
from ..jobs.runner import Job
from ..jobs.segmenter import Segmenter, apply_model
from ..jobs.warmup import WARM_UP
from ..layers.geometry import GEOMETRY_ATTRIBUTES, get_level_count, get_level_data
from ..layers.metadata import ORIENTATION_KEY, ORIGIN_KEY, PENDING_KEY, FileOrigin
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region
from ..measuring.tracking import TrackingCommands
from .snapshot import OTHER_SEED_MODES

_CHANNEL_ROLES = ("image", "channel")


@dataclass(frozen=True, eq=False)
class OpenedWorkspace:
    """A workspace and its layers, which have not all been added to a viewer yet."""

    path: Path
    workspace: Workspace
    layers: dict[Layer, StoredLayer]

    def get_layers(self, *roles: str) -> list[Layer]:
        """Return the layers that have one of `roles`."""
        return [layer for layer, stored in self.layers.items() if stored.role in roles]


def read_workspace_layers(path: Path) -> list[Layer]:
    """Build all layers of a workspace, so that a damaged file adds none.

    An image that has moved or changed is left out, with a warning.
    """
    workspace = open_workspace(path)
    opened = OpenedWorkspace(path, workspace, {})
    image_files: dict[object, ImageFile] = {}
    for stored in workspace.layers:
        try:
            levels, origin = _read_levels(stored, image_files)
        except (OSError, ValueError, ImportError) as error:
            if all(layer.pixels is None for layer in workspace.layers) and stored.role != "other":
                raise
            show_warning(f"{error} The rest opens without it.")
            continue
        try:
            opened.layers[_create_layer(stored, levels, origin, opened)] = stored
        except Exception as error:  # napari has no one class for invalid settings
            raise ValueError(f"{path.name} is damaged: a layer is invalid: {error}") from None
    view = workspace.view
    for image in opened.get_layers("image"):
        if view and (len(view.axes) != image.ndim or view.level >= get_level_count(image)):
            raise ValueError(f"{path.name} is damaged: its axes or level do not fit its image.")
    return list(opened.layers)


def _read_levels(
    stored: StoredLayer, image_files: dict[object, ImageFile]
) -> tuple[list[object], FileOrigin | None]:
    """Read a layer. `image_files` caches each file, which its channels share."""
    if stored.pixels is not None or (link := stored.link) is None:
        return stored.read_levels(), None
    key = link.files, link.series
    image = image_files[key] = image_files.get(key) or link.read_file()
    levels = link.select_levels(image)
    part_count = len(image.layers())
    channel_index = link.part if part_count > 1 else None
    return levels, FileOrigin(*key, channel_index, image.channel_names, part_count)


def _create_layer(
    stored: StoredLayer, levels: list[object], origin: FileOrigin | None, opened: OpenedWorkspace
) -> Layer:
    settings = dict(stored.settings)
    metadata: dict[str, object] = {PENDING_KEY: opened}
    if "orientation" in settings:
        metadata[ORIENTATION_KEY] = settings.pop("orientation")
    if origin:
        metadata[ORIGIN_KEY] = origin
    settings |= {"metadata": metadata, "multiscale": len(levels) > 1}
    return Layer.create(levels if len(levels) > 1 else levels[0], settings, stored.kind)


class WorkspaceRestorer:
    """Builds a document once all layers of a workspace are in the viewer."""

    def __init__(
        self,
        viewer: ViewerModel,
        documents: DocumentRegistry,
        segmenter: Segmenter,
        tracking: TrackingCommands,
    ) -> None:
        self._viewer = viewer
        self._documents = documents
        self._segmenter = segmenter
        self._tracking = tracking
        documents.pending_layer_added.connect(self._on_pending_layer)
        documents.image_added.connect(self._on_image_added)
        for layer in list(viewer.layers):
            self._on_pending_layer(layer)

    def open_workspace(self, path: Path) -> Document:
        """Add a workspace to the viewer, and return its document."""
        for layer in read_workspace_layers(path):
            self._viewer.add_layer(layer)
        return self._documents.active

    def _on_pending_layer(self, layer: Layer) -> None:
        opened: OpenedWorkspace | None = layer.metadata.get(PENDING_KEY)
        if opened and all(each in self._viewer.layers for each in opened.layers):
            run_command(self._create_document, opened)

    def _create_document(self, opened: OpenedWorkspace) -> None:
        workspace = opened.workspace
        document = self._documents.create_document(workspace.recipe)
        document.path = opened.path
        document.thresholds = dict(workspace.thresholds)
        seed_mode = workspace.view.seed_mode if workspace.view else "grow"
        seed_modes = OTHER_SEED_MODES | {"seeds": seed_mode}
        for layer, stored in opened.layers.items():
            del layer.metadata[PENDING_KEY]
            if stored.kind == "labels":
                tracked = document.add_labels(layer)
                tracked.add_properties(stored.names, stored.locked)
                tracked.parents = stored.parents
                tracked.seed_mode = seed_modes.get(stored.role)
        document.annotation = next(iter(opened.get_layers("annotation")), None)
        document.seeds = next(iter(opened.get_layers("seeds")), None)
        channels = opened.get_layers(*_CHANNEL_ROLES)
        stored_images = [stored for stored in workspace.layers if stored.kind == "image"]
        if stored_images:
            document.stored_state = partial(replace, workspace, layers=stored_images)
        expected_count = sum(stored.role in _CHANNEL_ROLES for stored in stored_images)
        document.is_image_missing = not 0 < len(channels) == expected_count
        maps = opened.get_layers("relief", "foreground")
        self._documents.activate(document)
        for layer in opened.layers:
            if not isinstance(layer, Image):
                continue
            is_separate = document.is_image_missing or layer in maps
            (self._documents.create_document(Recipe()) if is_separate else document).add_image(
                layer
            )
        if not document.is_image_missing:
            roles = ("mask", "basins", "relief", "foreground")
            inputs: Any = {role: next(iter(opened.get_layers(role)), None) for role in roles}
            self._resume(document, workspace, Source(tuple(channels), "", **inputs))

    def _on_image_added(self, document: Document, image: Image) -> None:
        """If `image` is the one that an open workspace could not find, reunite the two."""
        for orphan in self._documents:
            if orphan.source or not (orphan.stored_state and orphan.is_image_missing):
                continue
            workspace = replace(orphan.stored_state(), thresholds=orphan.thresholds)
            links = [layer.link for layer in workspace.layers if layer.role in _CHANNEL_ROLES]
            by_checksum = {compute_checksum(get_level_data(each)): each for each in document.images}
            channels = [by_checksum.get(link.checksum) if link else None for link in links]
            if not channels or any(channel is None for channel in channels):
                continue
            stored_images = (layer for layer in workspace.layers if layer.role in _CHANNEL_ROLES)
            for channel, stored in zip(channels, stored_images, strict=True):
                for name in stored.settings.keys() & set(GEOMETRY_ATTRIBUTES):
                    setattr(channel, name, stored.settings[name])
            annotation = orphan.annotation
            seeds = orphan.seeds
            document.path = orphan.path
            for layer in list(orphan.labels):
                self._documents.move_labels(layer, document)
            document.seeds = seeds
            document.set_annotation(annotation)
            layers = self._viewer.layers
            layers.move_multiple([layers.index(layer) for layer in document.labels], len(layers))
            run_command(self._resume, document, workspace, Source(tuple(channels), ""))
            return

    def _resume(self, document: Document, workspace: Workspace, source: Source) -> None:
        """Restore the source and the recipe, and in the background the result."""
        document.stored_state = None
        if (view := workspace.view) is None:
            return
        source = replace(source, axes=view.axes, level=view.level, crop=view.crop)
        # The layers are the selection; a recipe's own applies only within a single layer.
        recipe = workspace.recipe
        if len(source.channels) > 1 or source.channel_count == 1:
            recipe = recipe.replace(channels=None)
        model = workspace.model.replace(recipe=recipe) if workspace.model else None
        document.intensity_range = view.intensity_range
        document.set_source(source)
        document.set_recipe(recipe, model if view.uses_model else None)
        document.thresholds = dict(workspace.thresholds)
        document.notify(Change.SEEDS | Change.LAYERS | Change.THRESHOLDS)
        self._tracking.show_tracks(document)
        grouping = workspace.grouping
        if not (grouping and view.region_starts and view.region_stops):
            return
        region = Region(source.image, view.axes, view.level, view.region_starts, view.region_stops)
        is_inside = np.less_equal(region.stops, region.expand_axes(view.axes).stops).all()
        if not is_inside or region.spatial_shape != grouping.basins.shape:
            raise ValueError("The saved result does not fit the image. Press Run.")
        document.stored_state = partial(replace, workspace, layers=[])
        document.count = workspace.count
        document.is_count_chosen = document.is_grouping_requested = True
        if model and view.uses_model:
            confirm_download(recipe)
        snapshot = source.snapshot_frame(region, list(document.file_channels.values()))
        load_frame = partial(LoadedFrame.read, source, region, snapshot)

        def restore_segmentation() -> Segmentation:
            if model and view.uses_model:
                return apply_model(load_frame, model)
            WARM_UP.wait_until_ready(recipe)
            frame = load_frame()
            # A pipeline of its own: the fitted parameters hold for this recipe only.
            fitted = model.fitted if model else None
            pipeline = Pipeline(frame.pipeline.image, frame.user_basins, fitted)
            return Segmentation.from_result(frame, pipeline.restore_result(recipe, grouping))

        on_done = partial(self._show_segmentation, document, model, view.accepted_count)
        self._segmenter.runner.submit(Job(restore_segmentation, on_done, document))

    def _show_segmentation(
        self,
        document: Document,
        model: Model | None,
        accepted_count: int | None,
        segmentation: Segmentation,
    ) -> None:
        self._segmenter.show_segmentation(document, segmentation)
        if model and segmentation.result:
            document.restored_model = RestoredModel(model, segmentation.result, document.count)
        if (annotation := document.annotation) is not None:
            document.previews.hide_layer(PREVIEW_ROLE)
            if accepted_count is not None and segmentation.result:
                grouping = segmentation.result.grouping
                document.acceptance = Acceptance(annotation, grouping, accepted_count)
        elif document.seeds is not None and document.seed_mode == "grow":
            document.notify(Change.SEEDS)
