"""Other tools' boundary and probability maps."""

from functools import partial

from napari.layers import Image

from ....core.image.maps import MapName
from ...document.document import Change
from ...document.registry import DocumentRegistry
from ..controls.inputs import ValueComboBox, list_layer_options
from ..controls.layout import create_form
from ..section import Section

_MAP_CONTROLS: dict[MapName, tuple[str, str]] = {
    "relief": ("Boundaries", "A layer that is bright on boundaries, as from ilastik or PlantSeg."),
    "foreground": ("Foreground", "A layer with the probability that a pixel is in an object."),
}


class MapsSection(Section):
    """Chooses image layers as maps. It is hidden while no other layer could be one."""

    def __init__(self, documents: DocumentRegistry) -> None:
        super().__init__(documents)
        self._choices = {
            name: ValueComboBox(tooltip, partial(self._set_map, name), f"{name}_map")
            for name, (_, tooltip) in _MAP_CONTROLS.items()
        }
        self._form = create_form(
            (_MAP_CONTROLS[name][0], box) for name, box in self._choices.items()
        )
        self.add_widgets(self._form)
        self.observe(Change.LAYERS | Change.SOURCE, self._show_maps)

    def _show_maps(self) -> None:
        source = self.document.source
        layers = [
            layer
            for layer in self.documents.get_user_layers(Image)
            if source and not layer.rgb and layer not in self.document.images
        ]
        for name, choice in self._choices.items():
            current = source.maps.get(name) if source else None
            choice.set_options([("none", None), *list_layer_options(layers)], current)
        self._form.setVisible(bool(layers))

    def _set_map(self, name: MapName, layer: Image | None) -> None:
        self.document.set_source(self.document.require_source().with_map(name, layer))
        if layer is not None:
            layer.visible = False  # it would cover the image
