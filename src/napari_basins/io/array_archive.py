"""The container of models and workspaces: a zip of one JSON index and NumPy arrays.

In the index, ``{"$array": "3.npy"}`` stands for the array in that member.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..core.runtime.compilation import Array
from ..core.runtime.memory import check_memory
from .atomic import PathLike, atomic_write

_ARRAY_KEY = "$array"


class ArchiveReader:
    """An open archive. Arrays are read only for the parts of `index` that are asked for."""

    def __init__(self, archive: zipfile.ZipFile, index: dict[str, Any]) -> None:
        self._archive = archive
        self.index = index

    def load_arrays(self, value: Any) -> Any:
        """Return a part of the index with each array reference replaced by its array."""
        if isinstance(value, list):
            return [self.load_arrays(item) for item in value]
        if not isinstance(value, dict):
            return value
        if _ARRAY_KEY in value:
            return self._read_array(value[_ARRAY_KEY])
        return {key: self.load_arrays(item) for key, item in value.items()}

    def _read_array(self, name: str) -> Array:
        with self._archive.open(name) as file:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            if math.prod(shape) * dtype.itemsize > self._archive.getinfo(name).file_size:
                raise ValueError(f"{name} declares the shape {shape}, which it does not hold.")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)


class NewerVersionError(ValueError):
    """A later release wrote the file."""


@contextmanager
def open_archive(path: PathLike, format_name: str, max_version: int) -> Iterator[ArchiveReader]:
    """Open an archive whose index is ``<format_name>.json``.

    Errors of decoding and validation, also in the ``with`` body, become one ValueError that names
    the file.
    """
    file_name = Path(path).name
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                byte_count = sum(member.file_size for member in archive.infolist())
                check_memory(byte_count, file_name, "Open it on a larger machine.")
                index = json.loads(archive.read(f"{format_name}.json"))
                _check_version(index["version"], max_version, file_name)
                yield ArchiveReader(archive, index)
        except NewerVersionError:
            raise
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            LookupError,
            OSError,  # a corrupt offset
            RuntimeError,  # deep nesting, encryption or an unknown compression
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(
                f"{file_name} is truncated, damaged or not a {format_name} file: {error}"
            ) from None


def write_archive(path: PathLike, format_name: str, index: dict[str, Any]) -> None:
    """Write `index`, which may hold arrays. An existing file is replaced atomically."""
    text, arrays = encode_index(index)
    with (
        atomic_write(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(name, "w", force_zip64=True) as file:
                np.save(file, array, allow_pickle=False)
        archive.writestr(f"{format_name}.json", text)


def encode_index(index: dict[str, Any]) -> tuple[str, dict[str, Array]]:
    """Return the JSON text of `index`, and the arrays that it refers to by member name."""
    arrays: dict[str, Array] = {}

    def encode_array(array: Array) -> Any:
        if isinstance(array, np.generic):
            return array.item()
        name = f"{len(arrays)}.npy"
        arrays[name] = array
        return {_ARRAY_KEY: name}

    return json.dumps(index, default=encode_array, indent=1), arrays


def _check_version(version: Any, max_version: int, file_name: str) -> None:
    if type(version) is not int or version < 1:
        raise ValueError(f"version must be a whole number from 1, not {version!r}.")
    if version > max_version:
        raise NewerVersionError(
            f"{file_name} has format version {version}, but this napari-basins reads up to "
            f"version {max_version}. Update napari-basins."
        )
