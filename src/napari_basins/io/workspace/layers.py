"""A layer in a workspace: its pixels, or a link to the files that hold them."""

import os
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...core.runtime.compilation import Array
from ..image_file import ImageFile
from ..images import read

# The checksum of a lazy array covers its center: so many pixels along its two longest axes...
_CHECKSUM_SIDE = 512
_CHECKSUM_DEPTH = 4  # ...and along each of the others


@dataclass(frozen=True)
class FileLink:
    """Identifies the pixels of a layer in an image file.

    Attributes
    ----------
    files : tuple of str
        Absolute in memory; a workspace stores them relative to itself.
    series : int
    part : int or None
        An index into `ImageFile.layers`; None for `ImageFile.data`.
    checksum : int
        From `compute_checksum`.
    """

    files: tuple[str, ...]
    series: int
    part: int | None
    checksum: int

    def read_file(self) -> ImageFile:
        """Read the linked file, or raise FileNotFoundError if it has moved."""
        if not (path := Path(self.files[0])).exists():
            raise FileNotFoundError(
                f"The image {path.name} has moved. Open it, or put it beside the workspace."
            )
        return read(self.files, series=self.series)

    def select_levels(self, image: ImageFile) -> list[Any]:
        """Return the layer's pyramid levels in the linked file, or raise if they have changed."""
        name = Path(self.files[0]).name
        with suppress(IndexError):
            levels = (
                [image.data, *image.coarser] if self.part is None else image.layers()[self.part]
            )
            if compute_checksum(levels[0]) == self.checksum:
                return levels
        raise ValueError(f"The image {name} has changed since the workspace was saved.")

    def make_relative(self, directory: Path) -> Self:
        """Return the link from `directory`, which names no directory above their common one."""
        with suppress(ValueError):  # Windows has no relative path to another drive
            files = (Path(os.path.relpath(file, directory)).as_posix() for file in self.files)
            return replace(self, files=tuple(files))
        return self

    def make_absolute(self, directory: Path) -> Self:
        """Resolve the link from `directory`, or else to files of the same names in it."""
        linked = tuple(os.path.normpath(directory / file) for file in self.files)
        adjacent = tuple(str(directory / Path(file).name) for file in self.files)
        has_moved = not Path(linked[0]).exists() and Path(adjacent[0]).exists()
        return replace(self, files=adjacent if has_moved else linked)


@dataclass(frozen=True, eq=False)
class StoredLayer:
    """A layer. docs/formats.md lists the roles and the settings.

    Attributes
    ----------
    role : str
    kind : {"image", "labels"}
    settings : dict
        napari's keywords for the name, the geometry and the display, and "orientation".
    pixels : array or None
    link : FileLink or None
    names : dict of int to str
    locked : set of int
    parents : dict of int to int, or None
        Of tracked labels: the label that each daughter came from.
    """

    role: str
    kind: str
    settings: dict[str, Any]
    pixels: Array | None = None
    link: FileLink | None = None
    names: dict[int, str] = field(default_factory=dict)
    locked: set[int] = field(default_factory=set)
    parents: dict[int, int] | None = None

    def read_levels(self) -> list[Any]:
        """Return the pyramid levels, or raise if their file has moved or changed."""
        if self.pixels is not None:
            return [self.pixels]
        if self.link is None:
            raise ValueError(f"{self.settings['name']!r} had no file, and was too large to store.")
        return self.link.select_levels(self.link.read_file())


def find_file_link(pixels: Any, files: Sequence[str], series: int = 0) -> FileLink | None:
    """Return a link to `files` if reading them gives `pixels`, and otherwise None."""
    try:
        paths = tuple(str(Path(file).resolve()) for file in files)
        modified_times = tuple(Path(path).stat().st_mtime_ns for path in paths)
        return _find_part(paths, series, pixels.shape, compute_checksum(pixels), modified_times)
    except OSError, ValueError, ImportError:
        return None


@lru_cache(maxsize=64)  # so that each autosave does not read the image again
def _find_part(
    files: tuple[str, ...],
    series: int,
    shape: tuple[int, ...],
    checksum: int,
    modified_times: tuple[int, ...],
) -> FileLink | None:
    image = read(files, series=series)
    for part, levels in [(None, [image.data]), *enumerate(image.layers())]:
        if levels[0].shape == shape and compute_checksum(levels[0]) == checksum:
            return FileLink(files, series, part, checksum)
    return None


def compute_checksum(pixels: Any) -> int:
    """Return the CRC-32, in C order, of a NumPy array or of the center of a lazy array."""
    if not isinstance(pixels, np.ndarray):
        sides = np.full(pixels.ndim, _CHECKSUM_DEPTH)
        sides[np.argsort(pixels.shape, kind="stable")[-2:]] = _CHECKSUM_SIDE
        starts = (pixels.shape - sides).clip(0) // 2
        center = tuple(map(slice, starts.tolist(), (starts + sides).tolist(), strict=True))
        pixels = np.asarray(pixels[center])
    checksum = 0
    for block in np.nditer(pixels, ["external_loop", "buffered"], buffersize=1 << 20, order="C"):
        checksum = zlib.crc32(np.ascontiguousarray(block).data, checksum)
    return checksum
