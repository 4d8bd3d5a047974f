"""napari's reader and writer of workspaces, for its File menu and for drag and drop."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import napari
from napari.layers import Layer

from ...io.workspace.archive import SUFFIX
from ..jobs.notifications import disable_markup
from ..layers.previews import is_preview
from ..persistence.restoring import read_workspace_layers
from ..session import Session


def get_reader(path: str | Sequence[str]) -> Callable[[str], list[Layer]] | None:
    """Return the reader if `path` names a workspace."""
    return read_workspace if isinstance(path, str) and path.lower().endswith(SUFFIX) else None


def read_workspace(path: str) -> list[Layer]:
    """Return the layers of a workspace. The viewer's session turns them into a document."""
    if viewer := napari.current_viewer():
        Session.get(viewer)
    try:
        return read_workspace_layers(Path(path))
    except ValueError as error:
        raise ValueError(disable_markup(str(error))) from None


def write_workspace(path: str, layer_data: list[tuple[Any, dict[str, Any], str]]) -> list[str]:
    """Save the chosen layers, with all else that belongs to their image."""
    if not (viewer := napari.current_viewer()):
        raise ValueError("A workspace is saved from an open viewer.")
    session = Session.get(viewer)
    documents = session.documents
    # napari passes copies of the layers' state, and names are unique within a viewer.
    layers = [session.viewer.layers[settings["name"]] for _, settings, _ in layer_data]
    owners = [owner for layer in layers if (owner := documents.find_owner(layer))]
    document = owners[0] if owners and documents.active not in owners else documents.active
    extra_layers = [layer for layer in layers if not is_preview(layer)]
    session.saver.save_document_now(document, Path(path), extra_layers)
    return [path]
