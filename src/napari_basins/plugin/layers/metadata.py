"""What the plugin keeps in a layer's `metadata`."""

import re
from dataclasses import dataclass
from pathlib import Path

from napari.layers import Layer

ORIGIN_KEY = "napari-basins origin"  # a `FileOrigin`
ORIENTATION_KEY = "napari-basins orientation"  # the 4×4 affine from the world to the patient
PENDING_KEY = "napari-basins pending"  # set while the other layers of a workspace are being added


@dataclass(frozen=True)
class FileOrigin:
    """The file that a layer was read from.

    Attributes
    ----------
    files : tuple of str
        Absolute paths; several for a DICOM series.
    series : int
    channel_index : int or None
        The channel of the file that the layer holds; None if it holds all of them.
    channel_names : tuple of str
        Of all channels of the file, or empty.
    channel_count : int
        Of the file; 0 if it is unknown.
    """

    files: tuple[str, ...]
    series: int = 0
    channel_index: int | None = None
    channel_names: tuple[str, ...] = ()
    channel_count: int = 0

    @property
    def channel_name(self) -> str:
        """The suffix of the layer's name; empty if the layer holds all channels."""
        if (index := self.channel_index) is None:
            return ""
        return self.channel_names[index] if self.channel_names else f"ch{index + 1}"


def get_file_origin(layer: Layer) -> FileOrigin | None:
    """Return the file of `layer`, whichever plugin read it."""
    if origin := layer.metadata.get(ORIGIN_KEY):
        return origin
    path = layer.source.path
    return FileOrigin((str(Path(path).resolve()),)) if path else None


def get_base_name(layer: Layer) -> str:
    """Return the name of `layer` without that of its channel, for layers that derive from it."""
    origin: FileOrigin | None = layer.metadata.get(ORIGIN_KEY)
    if not (origin and origin.channel_name):
        return layer.name
    # napari appends a number in brackets to a name that is in use.
    return re.sub(rf" {re.escape(origin.channel_name)}(?=( \[\d+\])?$)", "", layer.name)
