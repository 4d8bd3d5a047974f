"""Reading images, whatever their format."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..core.runtime.progress import emit_warning
from .atomic import PathLike
from .discovery import group_files
from .formats.base import SeriesSource, translate_errors
from .formats.registry import FORMATS, FORMATS_BY_SUFFIX, detect_format, is_dicom, is_zarr
from .formats.slices import read_slices
from .image_file import ImageFile, Series

type ImagePath = PathLike | Sequence[PathLike]

_MAX_LISTED_SERIES = 8  # in a message


def read(path: ImagePath, series: int | str | None = None) -> ImageFile:
    """Read an image with its axes, geometry and channel names.

    Parameters
    ----------
    path : path or list of paths
        A file or an OME-Zarr. DICOM files or numbered slices are given as a directory or a list.
    series : int or str, optional
        The index or name of one of `list_series`. By default the first, with a warning if there are
        others; among several DICOM series, one must be chosen.

    Returns
    -------
    ImageFile
        With ``.data``, ``.axes``, ``.spacing``, ``.unit`` and ``.channel_names``. Declared alpha is
        dropped.

    Raises
    ------
    ValueError
        If the file is damaged or its format is unknown. The message names the file and the cause.
    """
    paths = _resolve_paths(path)
    sources = _find_series(paths)
    name = _get_display_name(paths)
    if series is None and len(sources) > 1:
        message = f"{name} holds {len(sources)} series [{_format_names(sources)}]."
        if any(map(is_dicom, _list_files(paths))):
            raise ValueError(f"{message} Choose one with `series`.")
        emit_warning(f"{message} Only the first is read; choose another with `series`.")
    index = _get_series_index(series or 0, sources, name)
    image = sources[index].read_image()
    return replace(image, series=index) if len(sources) > 1 else image


def list_series(path: ImagePath) -> list[Series]:
    """List the images at `path` without reading their pixels.

    Parameters
    ----------
    path : path or list of paths
        As for `read`.

    Returns
    -------
    list of Series
        Each scene, position, field, dataset or DICOM series, with ``.index``, ``.name`` and
        ``.description``. Thumbnails and localizers are left out.
    """
    sources = _find_series(_resolve_paths(path))
    return [Series(index, source.name, source.description) for index, source in enumerate(sources)]


def _resolve_paths(path: ImagePath) -> list[Path]:
    """Return absolute paths, so that lazy arrays work on a worker in another directory."""
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if not paths:
        raise ValueError("path is an empty list of files.")
    for item in paths:
        if not Path(item).exists():
            raise FileNotFoundError(f"There is no file {os.fspath(item)!r}.")
    return [Path(item).absolute() for item in paths]


def _list_files(paths: list[Path]) -> list[Path]:
    """Return `paths`, or the images in them if they are one plain directory."""
    if len(paths) > 1 or not paths[0].is_dir() or is_zarr(paths[0]):
        return paths
    visible_paths = [path for path in sorted(paths[0].iterdir()) if not path.name.startswith(".")]
    return [path for path in visible_paths if path.is_file() and detect_format(path)]


def _find_series(paths: list[Path]) -> list[SeriesSource]:
    name = _get_display_name(paths)
    files = _list_files(paths)
    is_directory = files != paths
    dicom_files = [file for file in files if is_dicom(file)]
    if dicom_files and (is_directory or dicom_files == files):
        spec = FORMATS["dicom"]
        files = dicom_files
    elif is_directory:
        return _find_slice_series(files, name)
    elif len(files) > 1:
        return [SeriesSource("s0", name, partial(read_slices, files, read))]
    elif detected_spec := detect_format(files[0]):
        spec = detected_spec
    else:
        suffixes = ", ".join(FORMATS_BY_SUFFIX)
        raise ValueError(f"Cannot read {name}: the format is unknown. These are read: {suffixes}.")

    module = spec.load_module()
    with translate_errors(name, spec.title):
        if spec.has_series:
            sources = module.find_series(*files)
        else:
            sources = [SeriesSource("s0", name, partial(module.read_image, *files))]
    if not sources:
        raise ValueError(f"Cannot read {name}: it holds no {spec.title} image.")
    return [
        source._replace(read_image=translate_errors(name, spec.title)(source.read_image))
        for source in sources
    ]


def _find_slice_series(files: list[Path], directory_name: str) -> list[SeriesSource]:
    groups = group_files(files, stack_slices=True)
    stacks = [group for group in groups if len(group) > 1]
    if len(groups) == 1 and not stacks:  # such as an OME-TIFF set
        return _find_series([*groups[0]])
    if not stacks:
        raise ValueError(
            f"Cannot read {directory_name}: the directory is no OME-Zarr, and holds neither DICOM "
            "files nor numbered slices."
        )
    return [
        SeriesSource(f"s{index}", f"{s[0].name} to {s[-1].name}", partial(read_slices, s, read))
        for index, s in enumerate(stacks)
    ]


def _get_series_index(series: int | str, sources: list[SeriesSource], file_name: str) -> int:
    for index, source in enumerate(sources):
        if series in (index, source.name):
            return index
    raise ValueError(f"{file_name} has no series {series!r}. It has [{_format_names(sources)}].")


def _format_names(sources: list[SeriesSource]) -> str:
    names = [f"{index}: {s.description}" for index, s in enumerate(sources[:_MAX_LISTED_SERIES])]
    return "; ".join(names) + ("; ..." if len(sources) > len(names) else "")


def _get_display_name(paths: list[Path]) -> str:
    return paths[0].name if len(paths) == 1 else f"{paths[0].name} to {paths[-1].name}"
