"""Reading and writing workspaces. docs/formats.md describes the format."""

import zipfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...core.grouping.base import Grouping
from ...core.pipeline.model import Model
from ...core.pipeline.recipe import Recipe
from ...core.runtime.compilation import Array
from ..array_archive import open_archive, write_archive
from ..atomic import PathLike
from ..model.archive import deserialize_model, serialize_model
from ..records import serialize_value, validate_record
from .layers import StoredLayer
from .migrations import migrate_classifier, migrate_version_1
from .schema import WorkspaceRecord, serialize_grouping
from .view import View

VERSION = 2
SUFFIX = ".basins"


@dataclass(frozen=True, eq=False)
class Workspace:
    """Everything that is needed to resume the work on one image.

    Attributes
    ----------
    recipe : Recipe
    layers : list of StoredLayer
        The image, the annotation, the seeds and others, from the bottom of the layer list.
    grouping : Grouping or None
        With its basins; None before the first run.
    count : int
    model : Model or None
        What ``--like`` applies.
    view : View or None
    thresholds : dict of str to float
        By measurement column: the value from which an object is positive.
    """

    recipe: Recipe
    layers: list[StoredLayer]
    grouping: Grouping | None = None
    count: int = 0
    model: Model | None = None
    view: View | None = None
    thresholds: dict[str, float] = field(default_factory=dict)

    @property
    def annotation(self) -> Array | None:
        """The user's labels, which are available without the image."""
        return self._read_pixels("annotation")

    @property
    def seeds(self) -> Array | None:
        """The painted seeds."""
        return self._read_pixels("seeds")

    @property
    def names(self) -> dict[int, str]:
        """The names of the annotation's labels."""
        return layer.names if (layer := self.find_layer("annotation")) else {}

    @property
    def locked(self) -> set[int]:
        """The annotation's locked labels."""
        return layer.locked if (layer := self.find_layer("annotation")) else set()

    def find_layer(self, role: str) -> StoredLayer | None:
        """Return the first layer with `role`."""
        return next((layer for layer in self.layers if layer.role == role), None)

    def image(self) -> Any:
        """Return the pixels of the image layer, or raise if its file has moved or changed."""
        return self._read_pixels("image")

    def save(self, path: PathLike) -> None:
        """Write a `.basins` file. An existing file is replaced atomically."""
        directory = Path(path).resolve().parent
        layers = [
            replace(layer, link=layer.link and layer.link.make_relative(directory))
            for layer in self.layers
        ]
        index = {
            "version": VERSION,
            "recipe": serialize_value(self.recipe),
            "layers": serialize_value(layers),
            "grouping": self.grouping and serialize_grouping(self.grouping),
            "count": self.count,
            "model": self.model and serialize_model(self.model),
            "view": serialize_value(self.view),
            "thresholds": self.thresholds,
        }
        write_archive(path, "workspace", index)

    def _read_pixels(self, role: str) -> Any:
        return layer.read_levels()[0] if (layer := self.find_layer(role)) else None


def open_workspace(path: PathLike) -> Workspace:
    """Open a `.basins` file. Its image is read only on request.

    Parameters
    ----------
    path : path

    Returns
    -------
    Workspace

    Raises
    ------
    ValueError
        If the file is damaged or is from a later release.
    """
    directory = Path(path).resolve().parent
    with open_archive(path, "workspace", VERSION) as reader:
        index = reader.load_arrays(reader.index)
        if index["version"] == 1:
            index = migrate_version_1(index, directory)
        record = validate_record(WorkspaceRecord, index)
        layers = [layer.build_value() for layer in record.layers]
        return Workspace(
            record.recipe,
            [
                replace(layer, link=layer.link and layer.link.make_absolute(directory))
                for layer in layers
            ],
            record.grouping.build_value() if record.grouping else None,
            record.count,
            None if record.model is None else deserialize_model(record.model),
            record.view.build_value() if record.view else None,
            record.thresholds,
        )


def is_workspace(path: PathLike) -> bool:
    """Return whether `path` is a workspace, by its content or else by its suffix."""
    if not zipfile.is_zipfile(path):
        return Path(path).suffix.lower() == SUFFIX
    with suppress(zipfile.BadZipFile, NotImplementedError, OSError, ValueError):
        return zipfile.Path(path, "workspace.json").exists()
    return False


def read_workspace_name(path: PathLike) -> str:
    """Return the name of a workspace's first layer, without reading any array."""
    with open_archive(path, "workspace", VERSION) as reader:
        return str(reader.index["layers"][0]["settings"]["name"])


def read_workspace_model(path: PathLike) -> Model:
    """Read the model of a workspace, without its large arrays."""
    with open_archive(path, "workspace", VERSION) as reader:
        if reader.index["version"] == 1:
            classifier = reader.load_arrays(reader.index["classifier"])
            index = None if classifier is None else migrate_classifier(classifier)
        else:
            index = reader.load_arrays(reader.index["model"])
        if index is not None:
            return deserialize_model(dict(index))
    raise ValueError(f"{Path(path).name} holds no result. Open it, press Run and save it.")
