"""Shows the pixels that a click would change."""

import numpy as np
from napari.utils.colormaps import CyclicLabelColormap

from ...core.annotation.basin_map import Selection
from ...core.annotation.boxes import translate_box
from ...core.runtime.compilation import Array
from ..layers.layer_list import set_visible
from ..layers.previews import Previews
from .commands import AnnotationCommands

_ROLE = "highlight"


class Highlight:
    """A preview layer in which only the pixels that change are written."""

    def __init__(self, commands: AnnotationCommands) -> None:
        self._commands = commands
        self._previews: Previews | None = None
        self._selection: Selection | None = None
        self._lit_pixels: Array | None = None  # a view of the layer's data

    def show_selection(self, selection: Selection) -> None:
        """Highlight a selection of the annotation, which must lie in the segmented region."""
        previous = self._selection
        if previous and previous.box == selection.box and (previous.mask == selection.mask).all():
            return
        document = self._commands.documents.active
        _, region = document.require_result()
        basin_map = self._commands.get_basin_map()
        self._previews = document.previews
        if (layer := document.previews.get_layer(_ROLE, region)) is None:
            data = np.zeros(region.output_shape, np.uint8)
            white = CyclicLabelColormap(colors=[[0, 0, 0, 0], [1, 1, 1, 1]])
            layer = document.previews.show_array(_ROLE, data, region, colormap=white, opacity=0.45)
        self._erase_pixels()
        self._selection = selection
        box = translate_box(selection.box, -basin_map.origin)
        self._lit_pixels = layer.data.reshape(basin_map.basins.shape)[box]
        self._lit_pixels[...] = selection.mask
        set_visible(layer, True)
        document.previews.redraw_layer(_ROLE)

    def clear(self) -> None:
        """Highlight nothing."""
        if self._selection and self._previews:
            self._erase_pixels()
            self._previews.redraw_layer(_ROLE)

    def hide_layer(self) -> None:
        """Hide the layer. Removing it and adding it again would each stall the viewer."""
        self._erase_pixels()
        if previews := self._previews:
            self._previews = None
            previews.hide_layer(_ROLE)

    def _erase_pixels(self) -> None:
        if self._lit_pixels is not None:
            self._lit_pixels[...] = 0
        self._lit_pixels = self._selection = None
