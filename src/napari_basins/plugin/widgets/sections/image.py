"""The choice of the image, its channels, axes, mask and extent."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Shapes
from qtpy.QtCore import QSignalBlocker, Qt
from qtpy.QtWidgets import QLineEdit, QListWidget, QListWidgetItem

from ....core.runtime.memory import estimate_segmentation_bytes, format_bytes
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ...jobs.notifications import run_command
from ...layers.geometry import get_level_count, get_level_shape, get_view_corners
from ...layers.metadata import get_base_name
from ..controls.inputs import ValueComboBox, create_text_label, list_layer_options
from ..controls.layout import create_form, create_row
from ..section import Section

_MAX_VISIBLE_CHANNELS = 4


class ImageSection(Section):
    """The image, and which of the layers of its shape are its channels."""

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry) -> None:
        super().__init__(documents)
        self._viewer = viewer
        self._candidates: list[Image] = []
        self._image = ValueComboBox(
            "The image to work on. Choosing one here hides the others.", self._select_image, "image"
        )
        self._channels = QListWidget(objectName="channels", toolTip="Tick the channels to segment.")
        self._channels.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self._channels.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self._channels.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self._channels.itemChanged.connect(self._on_channel_toggled)
        self._form = create_form([("Layer", self._image), ("Channels", self._channels)])
        self.add_widgets(self._form)
        self.observe(Change.LAYERS | Change.SOURCE, self._show_source)

    def _show_source(self) -> None:
        source = self.document.source
        images = [document.source.image for document in self.documents if document.source]
        options = ((get_base_name(layer), layer) for layer in images)
        self._image.set_options(options, source and source.image)
        channels = source.channels if source else ()
        # The layers of a file say that they are channels; others may be, if their shapes agree.
        layers = self.document.file_channels.values() or self.documents.get_user_layers(Image)
        shape = get_level_shape(source.image).tolist() if source else None
        maps = list(source.maps.values()) if source else []
        candidates = [
            layer
            for layer in layers
            if get_level_shape(layer).tolist() == shape and layer not in maps
        ]
        prefix = f"{get_base_name(source.image)} " if source and self.document.file_channels else ""
        with QSignalBlocker(self._channels):
            if candidates != self._candidates:  # rebuilding would delete the clicked item
                self._channels.clear()
                for _ in candidates:
                    QListWidgetItem(self._channels)
            for row, layer in enumerate(candidates):
                state = Qt.CheckState.Checked if layer in channels else Qt.CheckState.Unchecked
                self._channels.item(row).setText(layer.name.removeprefix(prefix))
                self._channels.item(row).setCheckState(state)
        self._candidates = candidates
        row_count = min(len(candidates), _MAX_VISIBLE_CHANNELS)
        self._channels.setFixedHeight(row_count * self._channels.sizeHintForRow(0) + 8)
        self._form.layout().setRowVisible(self._channels, len(candidates) > 1)

    def _select_image(self, layer: Image) -> None:
        self.documents.show_alone(self.documents.find_owner(layer) or self.document)
        self._viewer.layers.selection.active = layer

    def _on_channel_toggled(self) -> None:
        run_command(self._apply_channels)
        self._show_source()

    def _apply_channels(self) -> None:
        document = self.document
        channels = [
            layer
            for row, layer in enumerate(self._candidates)
            if self._channels.item(row).checkState() == Qt.CheckState.Checked
        ]
        if not any(layer in document.images for layer in channels):
            raise ValueError("Keep one of this image's channels ticked, or choose another layer.")
        channels.sort(key=lambda layer: layer not in document.images)
        document.set_source(replace(document.require_source(), channels=tuple(channels)))


class ExtentSection(Section):
    """The pyramid level and the crop, with the memory that they need."""

    def __init__(self, viewer: ViewerModel, documents: DocumentRegistry) -> None:
        super().__init__(documents)
        self._viewer = viewer
        self._level = ValueComboBox(
            "The resolution to work at.",
            partial(change_source, documents, "level"),
            "pyramid_level",
        )
        self._crop = ValueComboBox(
            "Segment only what is on screen, or in the last shape drawn.", self._set_crop, "crop"
        )
        self._memory = create_text_label(name="memory")
        self._memory.setWordWrap(False)
        self._memory.setMinimumWidth(0)
        crop_row = create_row(self._crop, self._memory, stretch=0)
        self._form = create_form([("Level", self._level), ("Region", crop_row)])
        self.add_widgets(self._form)
        self.observe(Change.SOURCE, self._show_source)

    def _show_source(self) -> None:
        source = self.document.source
        self.setEnabled(source is not None)
        levels = []
        crops = [("whole image", "whole"), ("current view", "view"), ("drawn rectangle", "shape")]
        self._memory.clear()
        if source:
            for level in range(get_level_count(source.image)):
                levels.append((_format_shape(get_level_shape(source.image, level)), level))
            shape = source.get_region((0,) * source.image.ndim).spatial_shape
            crops += [(_format_shape(shape), "crop")] if source.crop else []
            byte_count = estimate_segmentation_bytes(math.prod(shape), source.channel_count)
            self._memory.setText(f"needs {format_bytes(max(byte_count, 1 << 20))}")
        self._level.set_options(levels, source and source.level)
        self._crop.set_options(crops, "crop" if source and source.crop else "whole")
        self._form.layout().setRowVisible(self._level, len(levels) > 1)

    def _set_crop(self, kind: str) -> None:
        source = self.document.require_source()
        if kind == "shape":
            layers = [each for each in self.documents.get_user_layers(Shapes) if len(each.data)]
            if not layers:
                raise ValueError("Add a Shapes layer, and draw a rectangle on it first.")
            source = source.with_crop([layers[-1].data_to_world(p) for p in layers[-1].data[-1]])
        elif kind == "view":
            source = source.with_crop(get_view_corners(self._viewer))
        elif kind == "whole":
            source = replace(source, crop=None)
        self.document.set_source(source)


class AxesAndMaskSection(Section):
    """The meaning of the image's axes, and its mask."""

    def __init__(self, documents: DocumentRegistry) -> None:
        super().__init__(documents)
        self._axes = QLineEdit(objectName="axes")
        self._axes.setFixedWidth(60)
        self._axes.setToolTip(
            "One letter for each axis: Z, Y, X, C (channels), S (colour) or T (time).\n"
            "Along T, the frame on screen is segmented. Write T for Z to work on single slices."
        )
        self._axes.editingFinished.connect(self._on_axes_edited)
        self._mask = ValueComboBox(
            "Only pixels that are labelled in this layer are segmented.",
            partial(change_source, documents, "mask"),
            "mask",
        )
        mask_row = create_form([("Mask", self._mask)], label_width=0)
        self.add_widgets(create_form([("Axes", create_row(self._axes, mask_row, stretch=1))]))
        self.observe(Change.LAYERS | Change.SOURCE, self._show_source)

    def _show_source(self) -> None:
        source = self.document.source
        self.setEnabled(source is not None)
        self._axes.setText(source.axes + "S" * source.image.rgb if source else "")
        masks = list_layer_options(self.documents.get_user_layers(Labels))
        self._mask.set_options([("none", None), *masks], source and source.mask)

    def _on_axes_edited(self) -> None:
        if (source := self.document.source) and self._axes.text() != source.axes:
            run_command(lambda: self.document.set_source(source.with_axes(self._axes.text())))
            self._show_source()


def change_source(documents: DocumentRegistry, field_name: str, value: Any) -> None:
    """Set one field of the active document's source."""
    document = documents.active
    document.set_source(replace(document.require_source(), **{field_name: value}))


def _format_shape(shape: Any) -> str:
    return " × ".join(map(str, shape))
