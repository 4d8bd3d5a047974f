"""Discovery of the images in the files and directories that the user names."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..core.runtime.progress import emit_warning
from ..io.discovery import get_image_name, group_files, is_image, list_source_files
from ..io.formats.registry import is_dicom
from ..io.image_file import ImageFile
from ..io.images import list_series, read
from .manifest import list_output_names

type SeriesKey = int | str  # an index from 0, or a name

# Marks an exported training set, whose copies of the images are no further inputs.
EXPORT_MARKER_NAME = ".napari-basins-export"

_MAX_LISTED_FILES = 3  # of each suffix, in the warning about skipped files


@dataclass(frozen=True)
class Input:
    """One image: a file, an OME-Zarr, a set of slices, or one series of these.

    Attributes
    ----------
    files : tuple of Path
    stem : str
        The image's name without a suffix. It includes the series name if there are several.
    series : int, str or None
        None if `files` hold a single series.
    search_root : Path or None
        The directory whose search found it.
    """

    files: tuple[Path, ...]
    stem: str
    series: SeriesKey | None = None
    search_root: Path | None = None

    @property
    def path(self) -> Path:
        """The file, or the directory of the slices."""
        return self.files[0].parent if len(self.files) > 1 else self.files[0]

    def __str__(self) -> str:
        is_whole_path = self.stem.casefold() in self.path.absolute().name.casefold()
        return str(self.path) if is_whole_path else f"{self.path} ({self.stem})"

    def read_image(self, axes: str | None = None) -> ImageFile:
        """Read the image. `axes` overrides those of the file, which are reported if guessed."""
        image = read(self.files, series=self.series)
        if axes:
            return image.with_axes(axes)
        if image.axes_assumed:
            emit_warning(f"Shape {image.data.shape} is taken as {image.axes}. --axes changes that.")
        return image


def find_inputs(
    paths: Iterable[Path],
    output_directory: Path | None = None,
    series: Sequence[SeriesKey] | None = None,
    axes: str | None = None,
) -> list[Input]:
    """Return the images at `paths`, and warn about the files that are not images.

    Parameters
    ----------
    paths : iterable of Path
        Directories are searched recursively. Outputs of earlier runs are ignored.
    output_directory : Path, optional
        Is not searched, unless it is in `paths`.
    series : sequence of int or str, optional
        The series to take from each file; by default all.
    axes : str, optional
        If it has one axis more than numbered 2D files, these form one image.
    """
    excluded_directory = output_directory and output_directory.resolve()
    listed_files = []
    found_inputs = []
    for path in paths:
        if not path.is_dir() or is_image(path):
            listed_files.append(path)
            continue
        inputs = _search_directory(path, excluded_directory, axes)
        found_inputs += [replace(item, search_root=path) for item in inputs]
    unique_inputs: dict[Path, Input] = {}
    for item in (*_group_inputs(listed_files, axes), *found_inputs):
        unique_inputs.setdefault(item.files[0].resolve(), item)
    inputs = list(unique_inputs.values())
    if series is None:
        return [part for item in inputs for part in _expand_series(item).values()]
    return _select_series(inputs, series)


def normalize_path(path: Path) -> Path:
    """Return the absolute path without "..". Links stay, since users know files by them."""
    return Path(os.path.normpath(path.absolute()))


def get_natural_key(name: str) -> list[str | int]:
    """Return a sort key that compares numbers by value, so that "f2" precedes "f10"."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _search_directory(root: Path, excluded_directory: Path | None, axes: str | None) -> list[Input]:
    inputs = []
    other_paths = []
    for paths in _walk_directories(root, excluded_directory):
        # An unreadable path may be an image, so it becomes an input that fails.
        image_paths = dict.fromkeys(p for p in paths if not _is_readable(p) or is_image(p))
        inputs += _group_inputs(list(image_paths), axes)
        other_paths += [path for path in paths if path not in image_paths]
    if other_paths:
        source_files = {file.resolve() for item in inputs for file in list_source_files(item.files)}
        _report_skipped([path for path in other_paths if path.resolve() not in source_files])
    if not inputs:
        raise ValueError(f"There are no images in {str(root)!r}.")
    return inputs


def _walk_directories(directory: Path, excluded_directory: Path | None) -> Iterator[list[Path]]:
    """Yield the entries of each directory, except those that are searched, hidden or outputs."""
    output_names = list_output_names(directory)
    entries = []
    subdirectories = []
    for path in sorted(directory.iterdir(), key=lambda path: get_natural_key(path.name)):
        if path.name.startswith(".") or path.name in output_names:
            continue
        if not path.is_dir() or not _is_readable(path) or is_image(path):
            entries.append(path)
        elif path.is_symlink():
            emit_warning(f"Skipped the link {str(path)!r}. Pass it as an input to follow it.")
        elif path.resolve() != excluded_directory and not (path / EXPORT_MARKER_NAME).exists():
            subdirectories.append(path)
    yield entries
    for path in subdirectories:
        yield from _walk_directories(path, excluded_directory)


def _is_readable(path: Path) -> bool:
    return os.access(path, os.R_OK)


def _report_skipped(paths: list[Path]) -> None:
    names_by_suffix = defaultdict(list)
    for path in paths:
        names_by_suffix[path.suffix.lower()].append(path.name)
    for names in names_by_suffix.values():
        omitted_count = len(names) - _MAX_LISTED_FILES
        remainder = f" and {omitted_count} more" if omitted_count > 0 else ""
        emit_warning(f"Skipped {', '.join(names[:_MAX_LISTED_FILES])}{remainder}: unknown format.")


def _group_inputs(paths: list[Path], axes: str | None) -> list[Input]:
    stacks_slices = bool(axes and {"Z", "T"} & set(axes.upper()))
    groups: list[tuple[Path, ...]] = []
    for files in group_files(filter(_is_readable, paths), stacks_slices):
        is_whole = axes and len(files) > 1 and _has_all_axes(files[0], axes)
        groups += [(path,) for path in files] if is_whole else [files]
    groups += [(path,) for path in paths if not _is_readable(path)]
    group_counts = Counter(files[0].parent for files in groups)
    return [
        Input(files, get_image_name([*map(normalize_path, files)], group_counts[files[0].parent]))
        for files in groups
    ]


def _has_all_axes(path: Path, axes: str) -> bool:
    """Return whether `axes` describes a file on its own, and not as a slice of a stack."""
    with suppress(ValueError, OSError):  # the stack fails when it is read
        return not is_dicom(path) and read(path, series=0).data.ndim >= len(axes.strip())
    return False


def _expand_series(item: Input) -> dict[str, Input]:
    """Return an input for each series, by name. What cannot be read fails later, on its own."""
    try:
        all_series = list_series(item.files)
    except ValueError, OSError, ImportError, MemoryError:
        return {"": item}
    if len(all_series) == 1:
        return {all_series[0].name: item}
    return {
        series.name: replace(item, stem=f"{item.stem}_{series.name}", series=series.index)
        for series in all_series
    }


def _select_series(inputs: list[Input], keys: Sequence[SeriesKey]) -> list[Input]:
    """Return the series of each file, or of each directory of DICOM files, that `keys` name."""
    containers = defaultdict(list)
    for item in inputs:
        is_slice = _is_readable(item.files[0]) and is_dicom(item.files[0])
        containers[item.files[0].parent if is_slice else item.files[0]].append(item)
    selected = []
    for members in containers.values():
        container = replace(members[0], files=tuple(f for item in members for f in item.files))
        series = _expand_series(container)
        names = list(series)
        parts = members if len(members) > 1 else list(series.values())
        for key in keys:
            index = names.index(key) if key in names else key
            if isinstance(index, int) and index < len(parts):
                selected.append(parts[index])
            else:  # reading it fails with the list of series
                selected.append(replace(container, stem=f"{container.stem}_{key}", series=key))
    return list(dict.fromkeys(selected))
