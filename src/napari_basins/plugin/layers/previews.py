"""The read-only layers that the plugin owns."""

from collections.abc import Iterator
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer

from ...core.regions.labels import apply_lut
from ...core.runtime.compilation import Array
from .geometry import get_displayed_slice
from .layer_list import get_display_dtype, insert_layer, remove_layers, set_visible
from .metadata import get_base_name
from .region import Region

PREVIEW_ROLE = "preview"  # of the layer that shows the result
NUCLEI_ROLE = "nuclei"  # of the layer that shows the nuclei of its cells

_PREVIEW_KEY = "napari-basins preview"


def is_preview(layer: Layer) -> bool:
    """Return whether the plugin rewrites `layer`. A duplicate of a preview is not one."""
    return layer.metadata.get(_PREVIEW_KEY) == id(layer)


class Previews:
    """The preview layers of one image, by role. The role is the suffix of the layer's name."""

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._entries: dict[str, tuple[Layer, Region]] = {}

    def __contains__(self, layer: Layer) -> bool:
        return any(layer is preview for preview, _ in self._entries.values())

    def __iter__(self) -> Iterator[Layer]:
        return iter([layer for layer, _ in self._entries.values() if layer in self._viewer.layers])

    def get_layer(self, role: str, region: Region | None = None) -> Layer | None:
        """Return the layer of `role` if it is in the viewer, and on `region` if that is given."""
        layer, layer_region = self._entries.get(role, (None, None))
        is_present = layer is not None and layer in self._viewer.layers
        return layer if is_present and region in (None, layer_region) else None

    def show_array(
        self, role: str, data: Array, region: Region, below: Layer | None = None, **settings: Any
    ) -> Layer:
        """Show `data` on `region`: as labels if it holds integers, and otherwise as an image."""
        data = data.reshape(region.output_shape)
        if (layer := self.get_layer(role, region)) is not None:
            layer.data = data
            return layer
        self.remove_layer(role)
        settings |= region.get_output_geometry() | {"name": f"{get_base_name(region.image)} {role}"}
        is_labels = data.dtype.kind in "iu"
        layer = Labels(data, **settings) if is_labels else Image(data, rgb=False, **settings)
        return self.add_layer(role, layer, region, below)

    def add_layer(
        self, role: str, layer: Layer, region: Region, below: Layer | None = None
    ) -> Layer:
        """Add `layer`, which lies on `region`, without changing the selection."""
        layer.metadata[_PREVIEW_KEY] = id(layer)
        layer.editable = False
        layer.events.editable.connect(_reset_editable)
        selected_layers = set(self._viewer.layers.selection)
        insert_layer(self._viewer, layer, below)
        self._viewer.layers.selection = selected_layers
        self._entries[role] = layer, region
        return layer

    def show_lut(
        self,
        role: str,
        lut: Array,
        basins: Array,
        region: Region,
        slice_only: bool = False,
        below: Layer | None = None,
        **settings: Any,
    ) -> Labels:
        """Show ``lut[basins]``, in place if the layer's dtype is wide enough.

        `settings` are those of a new layer.
        """
        layer = self.get_layer(role, region)
        dtype = get_display_dtype(int(lut.max()))
        if layer is None or layer.data.dtype < dtype:
            labels = apply_lut(lut.astype(dtype), basins)
            return self.show_array(role, labels, region, below, **settings)
        lut = lut.astype(layer.data.dtype)
        index = get_displayed_slice(self._viewer, layer)
        if slice_only and layer.data[index].size < basins.size:
            layer.data[index] = lut.take(basins.reshape(region.output_shape)[index])
        else:
            apply_lut(lut, basins, layer.data)
        if slice_only:
            self.redraw_layer(role)
        else:
            layer.refresh(extent=False, highlight=False)
        return layer

    def redraw_layer(self, role: str) -> None:
        """Show labels that were written in place, without updating the thumbnail.

        A plane of 8 or 16 bits goes straight to the texture, as a stroke of napari's brush does.
        `refresh` would also rebuild the layer's transforms, which takes longer than the upload.
        """
        if (layer := self.get_layer(role)) is None or not layer.visible:
            return
        dims = self._viewer.dims
        shows_last_axes = dims.displayed == (dims.ndim - 2, dims.ndim - 1)
        if not shows_last_axes or layer.contour or layer.data.itemsize > 2:
            layer.refresh(extent=False, thumbnail=False, highlight=False)
        elif (plane := layer.data[get_displayed_slice(self._viewer, layer)]).size:
            layer.events.labels_update(data=plane.reshape(plane.shape[-2:]), offset=[0, 0])

    def raise_layer(self, role: str) -> None:
        """Move the layer of `role` to the top of the layer list."""
        layers = self._viewer.layers
        if (layer := self.get_layer(role)) is not None and layer is not layers[-1]:
            layers.move(layers.index(layer), len(layers))

    def hide_layer(self, role: str) -> None:
        """Make the layer of `role` invisible, if there is one."""
        if (layer := self.get_layer(role)) is not None:
            set_visible(layer, False)

    def remove_layer(self, role: str) -> None:
        """Remove the layer of `role` from the viewer, if there is one."""
        layer = self.get_layer(role)
        self._entries.pop(role, None)
        if layer is not None:
            self._viewer.layers.remove(layer)

    def remove_all(self) -> None:
        """Remove every preview from the viewer."""
        layers = list(self)
        self._entries.clear()
        remove_layers(self._viewer, layers)

    def update_geometry(self) -> None:
        """Move the previews after the image's transform has changed."""
        for layer, region in self._entries.values():
            for name, value in region.get_output_geometry().items():
                setattr(layer, name, value)


def _reset_editable(event: Any) -> None:
    event.source.editable = False
