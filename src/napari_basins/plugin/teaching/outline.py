"""Outlines the two sides of a suggested edit."""

import numpy as np
import scipy
from napari.utils.colormaps import CyclicLabelColormap

from ...core.annotation.basin_map import Selection
from ...core.annotation.boxes import translate_box
from ...core.runtime.compilation import Array
from ..layers.layer_list import set_visible
from ..layers.previews import Previews
from ..layers.region import Region

OUTLINE_ROLE = "suggestion"

_COLORS = [[0, 0, 0, 0], [1, 1, 1, 1], [1, 0.9, 0, 1]]  # none, the other side, the changed part


class Outline:
    """A preview layer in which only the pixels that change are written.

    napari's own contour would be recomputed over the whole slice for each suggestion.
    """

    def __init__(self, previews: Previews) -> None:
        self._previews = previews
        self._drawn_views: list[Array] = []

    def show_selections(
        self, selections: list[Selection], region: Region, origin: Array, axes: list[int]
    ) -> None:
        """Outline two selections along the displayed (z, y, x) `axes`. `region` is at `origin`."""
        if (layer := self._previews.get_layer(OUTLINE_ROLE, region)) is None:
            data = np.zeros(region.output_shape, np.uint8)
            colormap = CyclicLabelColormap(colors=_COLORS)
            layer = self._previews.show_array(
                OUTLINE_ROLE,
                data,
                region,
                colormap=colormap,
                opacity=1,
                blending="translucent_no_depth",
            )
        for view in self._drawn_views:
            view[...] = 0
        pixels = layer.data.reshape((1, *region.spatial_shape)[-3:])
        self._drawn_views = [pixels[translate_box(box, -origin)] for box, _ in selections]
        size = [3 if axis in axes else 1 for axis in range(3)]
        for value, (view, (_, mask)) in enumerate(
            zip(self._drawn_views, selections, strict=True), 1
        ):
            view[mask & ~scipy.ndimage.minimum_filter(mask, size, mode="constant")] = value
        self._previews.raise_layer(OUTLINE_ROLE)
        set_visible(layer, True)
        self._previews.redraw_layer(OUTLINE_ROLE)

    def hide(self) -> None:
        """Show no outline."""
        self._previews.hide_layer(OUTLINE_ROLE)
