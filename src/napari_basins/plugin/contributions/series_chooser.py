"""A list of the series of a file, from which the user opens more."""

from collections.abc import Sequence

from napari import Viewer
from napari.layers import Layer
from qtpy.QtWidgets import QSizePolicy
from superqt import ensure_main_thread

from ..layers.metadata import get_file_origin
from ..session import Session
from ..widgets.controls.inputs import ValueComboBox
from ..widgets.controls.layout import Column
from .opening import SeriesEntry

DOCK_NAME = "Series"


class SeriesChooser(Column):
    """Shows the chosen series alone, and opens it if necessary. It hides when its files close."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._entries: Sequence[SeriesEntry] = ()
        self._series = ValueComboBox("The image to show.", self._show_series, "series")
        self.add_widgets(self._series)
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Fixed)
        viewer.layers.events.removed.connect(self._hide_if_closed)

    def set_entries(self, entries: Sequence[SeriesEntry]) -> None:
        """Replace the list."""
        self._entries = entries
        self._series.set_options(((entry.description, entry) for entry in entries), entries[0])

    def _find_layer(self, entry: SeriesEntry) -> Layer | None:
        key = str(entry.files[0].resolve()), entry.series
        origins = ((layer, get_file_origin(layer)) for layer in self._viewer.layers)
        return next((layer for layer, o in origins if o and (o.files[0], o.series) == key), None)

    def _show_series(self, entry: SeriesEntry) -> None:
        documents = Session.get(self._viewer).documents
        if (layer := self._find_layer(entry)) is None:
            for layer_data in entry.read_layers():
                layer = self._viewer.add_layer(Layer.create(*layer_data))
        documents.show_alone(documents.find_owner(layer) or documents.active)
        self._viewer.layers.selection.active = layer
        self._viewer.fit_to_view(layers=[layer])

    def _hide_if_closed(self) -> None:
        origins = filter(None, map(get_file_origin, self._viewer.layers))
        open_paths = {origin.files[0] for origin in origins}
        if not any(str(entry.files[0].resolve()) in open_paths for entry in self._entries):
            self.parent().hide()


# The panel reads files in a worker thread.
@ensure_main_thread  # type: ignore[untyped-decorator]
def show_series_chooser(viewer: Viewer, entries: Sequence[SeriesEntry]) -> None:
    """Dock the chooser of `viewer`, with `entries` in place of any earlier ones."""
    chooser = viewer.window.dock_widgets.get(DOCK_NAME)
    if chooser is None:
        chooser = SeriesChooser(viewer)
        viewer.window.add_dock_widget(chooser, name=DOCK_NAME, area="left")
    chooser.set_entries(entries)
    chooser.parent().show()
