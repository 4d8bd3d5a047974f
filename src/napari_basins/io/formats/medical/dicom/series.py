"""Sorting DICOM files into series."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base import SeriesSource, sanitize_name
from .frames import count_frames, read_dataset
from .volume import read_volume

_AUXILIARY_IMAGE_TYPES = {"LOCALIZER", "LABEL", "OVERVIEW", "THUMBNAIL"}
_ORIENTATION_TOLERANCE = 0.01  # between the direction cosines of the slices of one volume


def find_series(*paths: Path) -> list[SeriesSource]:
    """Return the series in `paths`, named by their series numbers."""
    sources = []
    name_counts: Counter[str] = Counter()
    for files, header in _group_by_header(paths):
        name = get_series_name(header)
        name_counts[name] += 1
        if name_counts[name] > 1:
            name += f"_{name_counts[name]}"
        details = [header.get(key) for key in ("Modality", "SeriesNumber", "SeriesDescription")]
        title = " ".join(str(detail) for detail in details if detail) or files[0].name
        if _is_damaged(header):
            title = f"{files[0].name}, truncated or damaged"
        description = f"{title} ({len(files)} {'file' if len(files) == 1 else 'files'})"
        sources.append(SeriesSource(name, description, partial(read_volume, files)))
    return sources


def group_series_files(paths: Iterable[Path]) -> list[list[Path]]:
    """Return the files of each image: the slices of a series, or a file that stands alone."""
    return [files for files, _ in _group_by_header(paths)]


def get_series_name(header: Any) -> str:
    """Return a name, such as "series301", that holds no patient data."""
    number = header.get("SeriesNumber")
    return sanitize_name(f"series{'' if number is None else number}")


def read_header(path: Path) -> Any:
    """Return a file's attributes without its pixels, or an empty dictionary if it is damaged."""
    try:
        return read_dataset(path, stop_before_pixels=True)
    except ImportError:
        raise
    except Exception:  # reading the image reports the cause
        return {}


def _group_by_header(paths: Iterable[Path]) -> list[tuple[list[Path], Any]]:
    """Return each image's files and first header; localizers only if there is nothing else."""
    groups: dict[object, tuple[list[Path], Any]] = {}
    orientations: dict[object, list[Any]] = defaultdict(list)
    damaged_files = []
    for path in paths:
        header = read_header(path)
        if _is_non_image(header):
            continue
        if _is_damaged(header):
            damaged_files.append((path, header))
            continue
        key: object = path
        if header.get("ImagePositionPatient") and count_frames(header) == 1:
            key = (header.get("SeriesInstanceUID"), header.Rows, header.get("Columns"))
            orientation = np.array(header.get("ImageOrientationPatient") or 0, float)
            key = (key, _is_auxiliary(header), _register(orientation, orientations[key]))
        groups.setdefault(key, ([], header))[0].append(path)
    # A damaged slice fails its series, which would otherwise be read without it.
    keys_by_uid = {header.get("SeriesInstanceUID"): key for key, (_, header) in groups.items()}
    for path, header in damaged_files:
        key = keys_by_uid.get(header.get("SeriesInstanceUID") or path, path)
        groups.setdefault(key, ([], header))[0].append(path)
    return [group for group in groups.values() if not _is_auxiliary(group[1])] or [*groups.values()]


def _register(orientation: Any, known_orientations: list[Any]) -> int:
    """Return the index of `orientation` in `known_orientations`, appending it if it is new."""
    for index, known in enumerate(known_orientations):
        if np.allclose(orientation, known, atol=_ORIENTATION_TOLERANCE):
            return index
    known_orientations.append(orientation)
    return len(known_orientations) - 1


def _is_non_image(header: Any) -> bool:
    """Return whether a file is a report or an index, as opposed to an image that is truncated."""
    sop_class = getattr(header, "file_meta", {}).get("MediaStorageSOPClassUID")
    return "Rows" not in header and sop_class is not None and "Image" not in sop_class.name


def _is_damaged(header: Any) -> bool:
    """Return whether an image's header ends before the description of its pixels."""
    return "BitsAllocated" not in header


def _is_auxiliary(header: Any) -> bool:
    return not _AUXILIARY_IMAGE_TYPES.isdisjoint(header.get("ImageType") or ())
