"""Which files form an image, and what that image is called."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from .formats.base import translate_errors
from .formats.medical.dicom.series import get_series_name, group_series_files, read_header
from .formats.registry import FORMATS, detect_format, get_suffix, is_dicom, is_zarr
from .formats.slices import group_numbered_files

_SLICE_FORMATS = (FORMATS["png"], FORMATS["jpeg"], FORMATS["tiff"])


def is_image(path: Path) -> bool:
    """Return whether `path` has a known suffix, is a Zarr store, or is DICOM without a suffix."""
    return detect_format(path) is not None


def group_files(paths: Iterable[Path], stack_slices: bool = False) -> list[tuple[Path, ...]]:
    """Return one tuple of `paths` per input of `read` and `list_series`.

    DICOM files are grouped by series, without reports, and without localizers beside a volume. An
    OME-TIFF set is represented by one of its files. With `stack_slices`, numbered 2D files are
    grouped into volumes.
    """
    dicom_paths = []
    slice_paths = []
    groups: list[tuple[Path, ...]] = []
    covered_paths: set[Path] = set()
    for path in paths:
        spec = detect_format(path)
        if spec is FORMATS["dicom"]:
            dicom_paths.append(path)
        elif path not in covered_paths:
            members = list_source_files([path]) if spec is FORMATS["tiff"] else [path]
            covered_paths.update(members)
            if stack_slices and spec in _SLICE_FORMATS and len(members) == 1 and _is_plane(path):
                slice_paths.append(path)
            else:
                groups.append((path,))
    groups += [(*group.values(),) for group in group_numbered_files(slice_paths)]
    return groups + [(*files,) for files in group_series_files(dicom_paths)]


def get_image_name(files: Sequence[Path], group_count: int = 1) -> str:
    """Return the stem of the outputs of one tuple from `group_files`.

    Several files are named after their directory. If it has several groups (`group_count`), the
    DICOM series number or the first slice's name follows. A group inside a Zarr store, such as a
    well or a field, is named by its path from the store's root.
    """
    path = files[0].absolute()
    if len(files) > 1:
        if group_count == 1:
            return path.parent.name
        detail = get_series_name(read_header(path)) if is_dicom(path) else _remove_suffix(path)
        return f"{path.parent.name}_{detail}"
    roots = [p for p in path.parents[:3] if is_zarr(p)] if is_zarr(path) else []
    if not roots:
        return _remove_suffix(path)
    parts = path.relative_to(roots[-1]).parts
    if len(parts) > 1 and parts[0] != "labels":  # a plate's row and column
        parts = (parts[0] + parts[1], *parts[2:])
    return "_".join([_remove_suffix(roots[-1]), *parts])


def list_source_files(files: Sequence[Path]) -> list[Path]:
    """Return `files` and the existing files that hold their pixels. Damaged headers name none."""
    paths = list(files)
    for path in files:
        spec = detect_format(path)
        if spec and spec.has_data_files:
            with (
                suppress(ValueError, OSError, ImportError),
                translate_errors(path.name, spec.title),
            ):
                paths += filter(Path.exists, spec.load_module().list_data_files(path))
    return list(dict.fromkeys(paths))


def _is_plane(path: Path) -> bool:
    """Return whether a PNG, JPEG or TIFF file has one plane; a damaged one counts as a plane."""
    if detect_format(path) is FORMATS["tiff"]:
        with suppress(ValueError), translate_errors(path.name, "TIFF"):
            return FORMATS["tiff"].load_module().is_single_plane(path)
    return True


def _remove_suffix(path: Path) -> str:
    stem = path.name[: len(path.name) - len(get_suffix(path))]
    return stem[: -len(".ome")] if stem.lower().endswith(".ome") else stem
