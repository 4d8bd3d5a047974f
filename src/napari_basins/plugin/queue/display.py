"""The layers and the document of the image that a queue shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from napari.layers import Image, Labels, Layer

from ...batch.inputs import Input
from ...core.pipeline.stages import Pipeline
from ...core.runtime.compilation import Array
from ...io.image_file import ImageFile
from ..contributions.layer_data import create_image_layers
from ..document.document import Acceptance, Document
from ..document.segmentation import LoadedFrame, Segmentation
from ..layers.layer_list import remove_layers, set_visible
from ..layers.region import Region
from ..session import Session
from .preparation import PreparedImage

# The settings of an image layer that must be equal for it to show another image.
_FIXED_SETTINGS = ("rgb", "axis_labels", "units", "contrast_limits")


@dataclass(frozen=True, eq=False)
class DisplayedImage:
    """An image of a queue in the viewer.

    Attributes
    ----------
    initial_layer : Labels
        The annotation that it was shown with. Accept may have started another since.
    layout : list of list
        The `_FIXED_SETTINGS` of each image layer.
    """

    image: ImageFile
    document: Document
    initial_layer: Labels
    is_saved: bool
    layout: list[list[Any]]

    @classmethod
    def show(
        cls,
        session: Session,
        prepared: PreparedImage,
        item: Input,
        name: str,
        previous: Self | None,
    ) -> Self:
        """Show an image in a new document, in place of `previous`.

        Its layers are reused if they fit: napari takes far longer to add and remove a layer than
        to draw it.
        """
        layer_data = create_image_layers(prepared.image, item.files, name)
        layout = [[settings.get(key) for key in _FIXED_SETTINGS] for _, settings, _ in layer_data]
        images: list[Image] = []
        labels = None
        if previous and previous.can_reuse(layout):
            images = list(previous.document.images)
            labels = previous.document.annotation
        if previous:
            previous.close(session, [*images, labels])
        for layer, (data, settings, _) in zip(images, layer_data, strict=False):
            _update_image_layer(layer, data, settings)
        images = images or [Image(data, **settings) for data, settings, _ in layer_data]

        document = session.documents.create_document(prepared.method)
        for layer in images:  # first, or another document with the same file could take a channel
            document.add_image(layer)
        source = document.require_source()
        region = Region.from_level(source.image, source.axes)
        settings = region.get_output_geometry() | {"name": f"{name} labels"}
        if labels is None:
            labels = Labels(prepared.labels, opacity=0.5, **settings)
        else:
            _update_labels_layer(labels, prepared.labels, settings)
        if (result := prepared.result) and prepared.frame:
            frame = LoadedFrame(source, region, Pipeline(prepared.frame), None, ())
            document.segmentation = Segmentation.from_result(frame, result)
            document.count = result.suggested
            document.is_grouping_requested = True
            if not prepared.is_saved:
                document.acceptance = Acceptance(labels, result.grouping, result.suggested)
        document.add_labels(labels).add_properties(prepared.names)
        document.set_annotation(labels)

        viewer = session.viewer
        for layer in (*images, labels):
            if layer not in viewer.layers:
                viewer.add_layer(layer)
        session.documents.activate(document)
        viewer.layers.selection.active = labels
        viewer.reset_view()
        return cls(prepared.image, document, labels, prepared.is_saved, layout)

    @property
    def is_open(self) -> bool:
        """Whether the user has not closed the image."""
        return self.document.source is not None

    @property
    def is_edited(self) -> bool:
        """Whether there is an annotation, and the user has changed anything since it was shown."""
        document = self.document
        return self.is_open and document.revision > 0 and document.annotation is not None

    @property
    def shows_preview(self) -> bool:
        """Whether labels are on screen that Accept would copy to the annotation."""
        proposal = self.document.proposal
        layer = self.document.previews.get_layer(proposal.role) if proposal else None
        return self.document.is_preview_visible or (layer is not None and layer.visible)

    def copy_annotation(self) -> tuple[Array, dict[int, str]]:
        """Return the annotation on the image's label axes, and its names."""
        document = self.document
        if document.annotation is None:
            raise ValueError("There are no labels to save. Press Accept, or choose a layer.")
        source = document.require_source()
        labels = Region.from_level(source.image, source.axes).read_labels(document.annotation)
        names = dict(document.labels[document.annotation].names)
        return labels.reshape(self.image.label_shape), names

    def mark_saved(self, session: Session) -> None:
        """Record that the annotation is on disk. Any further layer is left to the autosave."""
        document = self.document
        seed_layers = document.list_seed_layers("grow", "alike")
        if document.labels.keys() <= {document.annotation, self.initial_layer, *seed_layers}:
            session.saver.mark_saved(document)

    def can_reuse(self, layout: list[list[Any]]) -> bool:
        """Return whether the image layers and the annotation suit an image of this `layout`."""
        annotation = self.document.annotation
        return (
            layout == self.layout
            and len(self.document.images) == len(layout)
            and annotation is not None
            and annotation.ndim == len(self.image.label_axes)
        )

    def close(self, session: Session, kept_layers: Sequence[Layer | None] = ()) -> None:
        """Close the document, and remove its layers from the viewer except `kept_layers`."""
        document = self.document
        session.teacher.retain_strokes(document)
        layers = [*document.previews, *document.labels, *document.images]
        remove_layers(session.viewer, [layer for layer in layers if layer not in kept_layers])
        for layer in layers:
            if layer in kept_layers:
                session.documents.detach_layer(layer)


def _update_image_layer(layer: Image, data: Array, settings: dict[str, Any]) -> None:
    layer.data = data
    layer.metadata = settings["metadata"]
    _apply_settings(layer, {"affine": np.eye(layer.ndim + 1)} | settings)
    if "contrast_limits" not in settings:  # a CT keeps the user's window
        layer.reset_contrast_limits_range()
        layer.reset_contrast_limits()


def _update_labels_layer(layer: Labels, data: Array, settings: dict[str, Any]) -> None:
    mode = layer.mode
    layer.editable = False  # clears the undo history, which belongs to the previous data
    layer.data = data
    layer.editable = True
    layer.metadata = {}
    if len(layer.features):
        layer.features = {}
    _apply_settings(layer, settings)
    set_visible(layer, True)
    layer.mode = mode


def _apply_settings(layer: Layer, settings: dict[str, Any]) -> None:
    """Set the name and the position. Each assignment makes napari update, so equal ones are not."""
    layer.name = settings["name"]
    current = {
        "scale": layer.scale,
        "translate": layer.translate,
        "affine": layer.affine.affine_matrix,
    }
    for key, value in current.items():
        if not np.array_equal(value, settings[key]):
            setattr(layer, key, settings[key])
