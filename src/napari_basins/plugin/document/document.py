"""The document: the one owner of an image's state in the viewer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Flag, auto
from pathlib import Path
from typing import Any

from napari.layers import Image, Labels, Layer

from ...core.grouping.base import Grouping
from ...core.image.channels import ChannelKey, resolve_channels
from ...core.pipeline.model import Model
from ...core.pipeline.recipe import Recipe
from ...core.pipeline.result import Result
from ...io.workspace.archive import Workspace
from ..layers.geometry import GEOMETRY_ATTRIBUTES
from ..layers.metadata import ORIENTATION_KEY, ORIGIN_KEY, FileOrigin, get_file_origin
from ..layers.previews import PREVIEW_ROLE, Previews
from ..layers.region import Region
from ..layers.tracked_labels import TrackedLabels
from .columns import renumber_channels
from .segmentation import Proposal, Segmentation
from .source import Source


class Change(Flag):
    """The parts of a document that observers can subscribe to."""

    LAYERS = auto()  # which layers are open, or their names
    SOURCE = auto()
    RECIPE = auto()  # or the model
    RESULT = auto()
    COUNT = auto()
    DISPLAY = auto()
    ANNOTATION = auto()  # which layer it is
    LABELS = auto()  # the pixels, names or locks of a Labels layer other than the seeds
    SEEDS = auto()
    THRESHOLDS = auto()
    SAVED = auto()


@dataclass(frozen=True, eq=False)
class Acceptance:
    """Records that `layer` began as a copy of a cut."""

    layer: Labels
    grouping: Grouping
    count: int


@dataclass(frozen=True, eq=False)
class RestoredModel:
    """The model of a workspace, which is saved again while `result` and `count` are unchanged."""

    model: Model
    result: Result
    count: int


class Document:
    """The layers, settings and results of one image. Only the main thread uses it.

    Attributes
    ----------
    images : list of Image
        One layer, or one for each channel of a file.
    labels : dict of Labels to TrackedLabels
        Every Labels layer of the image except the previews. All are saved.
    source : Source or None
        None while the document has no image.
    recipe : Recipe
        Where layers select the channels, its `channels` is None; see `export_recipe`.
    model : Model or None
        If set, Run applies it instead of running `recipe`.
    seeds : Labels or None
        The layer of seeds or strokes that is being painted.
    intensity_range : (low, high) or None
        The values of the pixels that the brush and the seeds may label.
    thresholds : dict of str to float
        By measurement column: the value from which an object is positive. A column names a
        channel by its index in the image's file, or else among the selected layers.
    stored_state : callable or None
        Returns what a save must keep although it is not in the viewer: the workspace of an image
        that is closed or has moved, or a result that is still being restored.
    revision, saved_revision : int
        `revision` counts the changes of the user's work.
    extensions : dict
        State that a feature keeps for this image, keyed by a class of that feature.
    """

    def __init__(
        self, previews: Previews, recipe: Recipe, on_change: Callable[[Document, Change], object]
    ) -> None:
        self._on_change = on_change
        self._channel_keys: Sequence[ChannelKey] | None = None
        self.previews = previews
        self.images: list[Image] = []
        self.labels: dict[Labels, TrackedLabels] = {}
        self.source: Source | None = None
        self.recipe = recipe
        self.model: Model | None = None
        self.segmentation: Segmentation | None = None
        self.is_grouping_requested = False
        self.count = 0
        self.is_count_chosen = False  # by the user, so that a rerun keeps it
        self.style = "filled"
        self.displayed_stages: set[str] = set()
        self.proposal: Proposal | None = None
        self.restored_model: RestoredModel | None = None
        self.acceptance: Acceptance | None = None
        self.annotation: Labels | None = None
        self.seeds: Labels | None = None
        self.intensity_range: tuple[float, float] | None = None
        self.thresholds: dict[str, float] = {}
        self.path: Path | None = None
        self.stored_state: Callable[[], Workspace] | None = None
        self.is_image_missing = False  # its workspace could not find it
        self.revision = 0
        self.saved_revision = 0
        self.extensions: dict[type, Any] = {}

    @property
    def result(self) -> Result | None:
        """The last result, unless the basins have changed since."""
        return self.segmentation.result if self.segmentation else None

    @property
    def seed_mode(self) -> str:
        """Whether `seeds` holds seeds of objects ("grow") or strokes of classes ("alike")."""
        return (self.seeds is not None and self.labels[self.seeds].seed_mode) or "grow"

    @property
    def directory(self) -> Path:
        """Where file dialogs start: at the workspace, the image's file or the current directory."""
        origin = get_file_origin(self.source.image) if self.source else None
        path = self.path or (Path(origin.files[0]) if origin else None)
        return path.parent if path else Path()

    @property
    def is_blank(self) -> bool:
        """Whether the document has never had an image."""
        return self.source is None and self.stored_state is None

    @property
    def is_modified(self) -> bool:
        """Whether the user's work has changed since it was last saved or opened."""
        return self.revision != self.saved_revision

    @property
    def is_preview_visible(self) -> bool:
        """Whether the layer that shows the result is visible."""
        layer = self.previews.get_layer(PREVIEW_ROLE)
        return layer is not None and layer.visible

    @property
    def file_channels(self) -> dict[int, Image]:
        """The layers that each hold one channel of the image's file, by its index there."""
        origins = ((layer, layer.metadata.get(ORIGIN_KEY)) for layer in self.images)
        channels = {o.channel_index: layer for layer, o in origins if o}
        return {index: channels[index] for index in sorted(channels.keys() - {None})}

    def list_seed_layers(self, *modes: str) -> list[Labels]:
        """Return the layers that hold seeds ("grow") or strokes ("alike"), the oldest first."""
        return [layer for layer, tracked in self.labels.items() if tracked.seed_mode in modes]

    def require_source(self) -> Source:
        """Return the source, or raise an error that tells the user what to do."""
        if self.source is None:
            raise ValueError("Open an image first. File > Open Sample > Basins has some.")
        return self.source

    def require_result(self) -> tuple[Result, Region]:
        """Return the result and its region, or raise an error that tells the user what to do."""
        if not (self.segmentation and self.segmentation.result):
            raise ValueError("There is no result yet. Press Run first.")
        return self.segmentation.result, self.segmentation.frame.region

    def notify(self, change: Change) -> None:
        """Tell the observers which attributes were changed."""
        self._on_change(self, change)

    def mark_modified(self, change: Change) -> None:
        """Record a change of the user's work, and tell the observers."""
        self.revision += 1
        self.notify(change)

    def owns_layer(self, layer: Layer) -> bool:
        """Return whether `layer` is one of the document's images, labels or previews."""
        return layer in self.images or layer in self.labels or layer in self.previews

    def is_sibling_channel(self, layer: Image) -> bool:
        """Return whether `layer` is a channel of this document's file that it does not have."""
        origin: FileOrigin | None = layer.metadata.get(ORIGIN_KEY)
        channels = self.file_channels
        if not (origin and channels) or origin.channel_index in (None, *channels):
            return False
        own_origin = next(iter(channels.values())).metadata[ORIGIN_KEY]
        return (origin.files, origin.series) == (own_origin.files, own_origin.series)

    def add_image(self, layer: Image) -> None:
        """Take the first image layer, or another channel of its file."""
        self.images.append(layer)
        for name in GEOMETRY_ATTRIBUTES:
            getattr(layer.events, name).connect(self.previews.update_geometry)
        if self.source is None:
            self.source = Source.from_image(layer)
            self._channel_keys = self.recipe.channels
            self.recipe = self.recipe.replace(channels=None)
            for labels in self.labels:
                self._copy_orientation(labels)
        if channels := self.file_channels:
            layers = tuple(channels.values())
            with suppress(ValueError):  # a selection from an earlier image may not exist here
                layers = self._find_channel_layers(self._channel_keys)
            self.source = replace(self.source, channels=layers)
        self.notify(Change.SOURCE | Change.RECIPE)

    def add_labels(self, layer: Labels, tracked: TrackedLabels | None = None) -> TrackedLabels:
        """Take a Labels layer. `tracked` carries its names and locks from another document."""

        def report_edit() -> None:
            self.mark_modified(Change.SEEDS if layer is self.seeds else Change.LABELS)

        self.labels[layer] = tracked or TrackedLabels(layer, report_edit)
        self.labels[layer].on_change = report_edit
        self._copy_orientation(layer)
        return self.labels[layer]

    def remove_labels(self, layer: Labels) -> TrackedLabels:
        """Release a Labels layer that is closed, or that moves to another document."""
        tracked = self.labels.pop(layer)
        if layer is self.seeds:
            self.seeds = None
            self.notify(Change.SEEDS)
        if layer is self.annotation:
            self.set_annotation(None)
        return tracked

    def release_layer(self, layer: Layer) -> None:
        """Drop the references to a closed layer, whichever document owns it."""
        if layer in self.labels:
            self.remove_labels(layer).disconnect()
        if self.acceptance and self.acceptance.layer is layer:
            self.acceptance = None
        if layer in self.images:
            self.images.remove(layer)
        if self.source is None or (source := self.source.without_layer(layer)) == self.source:
            return
        if self.images:
            self.set_source(replace(source, channels=source.channels or tuple(self.images)))
        else:
            self.recipe = self.export_recipe()
            self.source = self.segmentation = self.proposal = self.restored_model = None
            self.notify(Change.SOURCE | Change.RESULT)

    def set_annotation(self, layer: Labels | None) -> None:
        """Choose which of the document's Labels layers the tools edit."""
        self.annotation = layer
        if layer is not None and layer is not self.seeds:
            self.labels[layer].seed_mode = None
        self.notify(Change.ANNOTATION)

    def set_source(self, source: Source) -> None:
        """Change the channels, axes, mask or crop. The next run uses them."""
        if self.source and self.thresholds and not self.file_channels:
            channels = source.list_channels()
            old_channels = enumerate(self.source.list_channels())
            indices = {i: channels.index(each) for i, each in old_channels if each in channels}
            self.thresholds = renumber_channels(self.thresholds, indices, len(channels))
        self.source = source
        if self.annotation is not None and self.annotation in (source.mask, source.basins):
            self.set_annotation(None)
        self.notify(Change.SOURCE)

    def set_recipe(self, recipe: Recipe, model: Model | None = None) -> None:
        """Change the recipe. Its `channels`, if set, select among the layers of the file."""
        selects_all = (
            model is not None
            and self.source is not None
            and model.channel_count == len(self.file_channels) != len(self.source.channels)
        )
        if self.source and self.file_channels and (recipe.channels or selects_all):
            layers = self._find_channel_layers(recipe.channels)
            self.set_source(replace(self.source, channels=layers))
            recipe = recipe.replace(channels=None)
        is_new_model = model and not (self.model and self.model.thresholds == model.thresholds)
        if model and is_new_model and model.thresholds:
            self.thresholds = dict(model.thresholds)
        self.recipe = recipe
        self.model = model
        self.notify(Change.RECIPE | Change.THRESHOLDS)

    def export_recipe(self, recipe: Recipe | None = None, source: Source | None = None) -> Recipe:
        """Return a recipe with the selected layers as channel indices of the image's file."""
        recipe = recipe or self.recipe
        source = source or self.source
        indices = {layer: index for index, layer in self.file_channels.items()}
        if not source or not all(layer in indices for layer in source.channels):
            return recipe
        selection = tuple(indices[layer] for layer in source.channels)
        is_all = selection == tuple(range(self.get_file_channel_count()))
        return recipe.replace(channels=None if is_all else selection)

    def get_file_channel_count(self) -> int:
        """Return the number of channels in the file of `file_channels`, also of closed layers."""
        index, layer = self.file_channels.popitem()
        origin: FileOrigin = layer.metadata[ORIGIN_KEY]
        return max(origin.channel_count, len(origin.channel_names), index + 1)

    def _find_channel_layers(self, keys: Sequence[ChannelKey] | None) -> tuple[Image, ...]:
        channels = self.file_channels
        if keys is None:
            return tuple(channels.values())
        origin: FileOrigin = next(iter(channels.values())).metadata[ORIGIN_KEY]
        indices = resolve_channels(keys, self.get_file_channel_count(), origin.channel_names)
        if missing := set(indices) - channels.keys():
            raise ValueError(f"The layer of channel {min(missing)} is closed. Open the file again.")
        return tuple(channels[index] for index in indices)

    def _copy_orientation(self, layer: Labels) -> None:
        """The labels keep the patient orientation after the image is closed."""
        if self.source and ORIENTATION_KEY in self.source.image.metadata:
            layer.metadata.setdefault(ORIENTATION_KEY, self.source.image.metadata[ORIENTATION_KEY])
