"""NRRD, through pynrrd. The header is written here, since pynrrd's is limited to ASCII."""

import gzip
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ....core.runtime.compilation import Array
from ....core.runtime.memory import check_memory
from ....core.runtime.optional import import_optional
from ...geometry import Geometry
from ...image_file import ImageFile
from ...units import convert_length, normalize_unit
from ..base import MAX_DEFLATE_RATIO, ContentError, check_stored_size, count_bytes
from .index_space import Grid, arrange_on_grid, convert_grid_to_geometry
from .slicer import format_segment_fields, merge_segments

# The signs that convert each anatomical space to LPS.
_SPACE_SIGNS = {
    **dict.fromkeys(["lps", "left-posterior-superior"], (1, 1, 1)),
    **dict.fromkeys(["ras", "right-anterior-superior"], (-1, -1, 1)),
    **dict.fromkeys(["las", "left-anterior-superior"], (1, -1, 1)),
}
_DOMAIN_KINDS = ("domain", "space", "time", "???", "none")  # every other kind lists channels
_TYPE_NAMES = {"float32": "float", "float64": "double"}  # integer types have NumPy's names
_ITEM_SIZES = {"64|long|double": 8, "char|8": 1, "short|16": 2, "": 4}  # by pattern of the type


def read_image(path: Path) -> ImageFile:
    """Read a .nrrd file, or a .nhdr header with its data files. Channels become the last axis."""
    with path.open("rb") as file:
        header, data_paths = _read_header(path, file)
        _check_data_files(header, data_paths, file.tell() if data_paths == [path] else 0)
        pixels = _read_pixels(path, file, header, data_paths)
    channel_indices = _find_channel_axes(header)
    domain_indices = [index for index in range(pixels.ndim) if index not in channel_indices]
    if len(channel_indices) > 1 or not 2 <= len(domain_indices) <= 4:
        raise ContentError(f"its {pixels.ndim} axes are not space, time and one list of channels")
    pixels = pixels.transpose(domain_indices[::-1] + channel_indices)
    if channel_indices and pixels.shape[-1] == 1:
        pixels = pixels[..., 0]
    pixels = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder("="))
    axes = "TZYX"[-len(domain_indices) :]
    if pixels.ndim > len(axes):
        axes += "S" if pixels.shape[-1] == 3 and pixels.dtype == np.uint8 else "C"
    image = ImageFile(pixels, _read_geometry(header, domain_indices, axes), "nrrd")
    is_segmentation = _is_segmentation(path) or "Segment0_ID" in header
    return merge_segments(image, header) if is_segmentation else image


def write_image(path: Path, image: ImageFile) -> None:
    """Write one compressed file; with the suffix .seg.nrrd, a segmentation for 3D Slicer."""
    # ITK and Slicer ignore `space units`. They need millimeters, or the numbers of an NRRD source.
    unit = image.unit if image.format == "nrrd" and image.unit else "mm"
    data, grid = arrange_on_grid(image, unit, needs_depth=_is_segmentation(path))
    space = {3: "left-posterior-superior", 4: "left-posterior-superior-time"}.get(data.ndim)
    fields = {
        "type": _TYPE_NAMES.get(data.dtype.name, data.dtype.name),
        "dimension": data.ndim,
        **({"space": space} if space else {"space dimension": data.ndim}),
        "sizes": " ".join(map(str, data.shape[::-1])),
        "space directions": " ".join(map(_format_vector, grid.basis.T)),
        "kinds": " ".join(["domain"] * data.ndim),
        "endian": "little",
        "encoding": "gzip",
        "space origin": _format_vector(grid.origin),
    }
    if image.unit:
        units = [unit, unit, unit, image.geometry.time_unit or ""][: data.ndim]
        fields["space units"] = " ".join(f'"{name.replace("µ", "u")}"' for name in units)
    lines = ["NRRD0004", *(f"{key}: {value}" for key, value in fields.items())]
    if _is_segmentation(path):
        lines += [f"{key}:={value}" for key, value in format_segment_fields(data, image).items()]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode())
        file.write(gzip.compress(data.data.cast("B"), compresslevel=1, mtime=0))


def list_data_files(path: Path) -> list[Path]:
    """Return the files that hold the pixels."""
    with path.open("rb") as file:
        return _read_header(path, file)[1]


def _is_segmentation(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")


def _read_header(path: Path, file: BinaryIO) -> tuple[dict[str, Any], list[Path]]:
    """Return the fields and the data files, and leave `file` at the first byte after the header."""
    lines = []
    for line in file:
        if not line.strip():
            break
        lines.append(line.decode(errors="replace"))
        if re.match(r"data ?file: *LIST\b", lines[-1]):
            break
    header = import_optional("nrrd", "medical").read_header(lines or [""])
    name = header.get("data file", header.get("datafile"))
    if name is None:
        return header, [path]
    if name.split()[0] == "LIST":
        return header, [path.parent / line.decode().strip() for line in file if line.strip()]
    if "%" in name and len(parts := name.split()) >= 4:
        first, last, step = map(int, parts[1:4])
        numbers = range(first, last + (1 if step > 0 else -1), step)
        return header, [path.parent / (parts[0] % number) for number in numbers]
    return header, [path.parent / name]


def _check_data_files(header: dict[str, Any], data_paths: list[Path], offset: int) -> None:
    if missing_paths := [path for path in data_paths if not path.is_file()]:
        raise ContentError(f"its data file {missing_paths[0].name} is missing")
    item_size = next(size for key, size in _ITEM_SIZES.items() if re.search(key, header["type"]))
    byte_count = count_bytes(header["sizes"], np.uint8) * item_size
    max_ratio = {"raw": 1, "gz": MAX_DEFLATE_RATIO, "gzip": MAX_DEFLATE_RATIO}
    if header["encoding"] in max_ratio:
        stored_byte_count = sum(path.stat().st_size for path in data_paths) - offset
        check_stored_size(byte_count, stored_byte_count, max_ratio[header["encoding"]])
    check_memory(2 * byte_count, f"the declared size {header['sizes'].tolist()}", "Crop the image.")


def _read_pixels(
    path: Path, file: BinaryIO, header: dict[str, Any], data_paths: list[Path]
) -> Array:
    """Return the array in the header's axis order."""
    if len(data_paths) == 1:
        return import_optional("nrrd", "medical").read_data(header, file, str(path))
    # pynrrd reads one data file at a time. Each holds a consecutive part of the array.
    part_header = header | {
        "dimension": 1,
        "sizes": np.array([header["sizes"].prod() // len(data_paths)]),
    }
    parts = [
        _read_pixels(path, file, part_header | {"datafile": str(data_path)}, [data_path])
        for data_path in data_paths
    ]
    return np.concatenate(parts).reshape(header["sizes"], order="F")


def _find_channel_axes(header: dict[str, Any]) -> list[int]:
    kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * header["dimension"])]
    directions = header.get("space directions", np.zeros((len(kinds), 1)))
    return [
        index
        for index, kind in enumerate(kinds)
        if kind not in _DOMAIN_KINDS or (np.isnan(directions[index]).all() and index < 3)
    ]


def _read_geometry(header: dict[str, Any], indices: list[int], axes: str) -> Geometry:
    """Return the geometry of the header's axes `indices`, which are x, y, z and t in this order."""
    spacings = np.nan_to_num(header.get("spacings", np.ones(header["dimension"]))[indices], nan=1)
    basis = np.diag(spacings)
    origin = np.nan_to_num(header.get("axis mins", np.zeros(header["dimension"]))[indices])
    axis_units = header.get("units", [""] * header["dimension"])
    units = [axis_units[index] for index in indices]
    if "space directions" in header:
        directions = header["space directions"][indices].T
        row_count = len(directions)
        basis = np.eye(max(row_count, len(indices)), len(indices)) * spacings
        basis[:row_count] = np.where(np.isnan(directions), basis[:row_count], directions)
        origin = np.zeros(len(basis))
        origin[:row_count] = np.nan_to_num(header.get("space origin", 0))
        units = [*header.get("space units", [""] * row_count), *units[row_count:]]
    unit = normalize_unit(units[0]) or "mm"
    signs = _SPACE_SIGNS.get(re.sub("(-time|t)$", "", header.get("space", "").lower()))
    factors = np.ones(len(basis))
    for row, row_unit in enumerate(units[:3]):
        factors[row] = convert_length(signs[row] if signs else 1, row_unit, unit)
    grid = Grid(basis * factors[:, np.newaxis], origin * factors)
    geometry = convert_grid_to_geometry(grid, axes, unit, is_anatomical=signs is not None)
    time_unit = units[3] if len(units) > 3 else None
    return geometry.with_time(geometry.time_step, time_unit, geometry.time_origin)


def _format_vector(vector: Iterable[float]) -> str:
    return f"({','.join(f'{value:.17g}' for value in vector)})"
