"""MetaImage. SimpleITK reads it; it is written here, since SimpleITK ignores failed writes."""

import zlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from ....core.runtime.optional import import_optional
from ...image_file import ImageFile
from ..base import (
    MAX_DEFLATE_RATIO,
    ContentError,
    check_array_memory,
    check_stored_size,
    count_bytes,
)
from .index_space import Grid, arrange_on_grid, convert_grid_to_geometry

_DTYPES = {
    "MET_CHAR": "int8",
    "MET_UCHAR": "uint8",
    "MET_SHORT": "int16",
    "MET_USHORT": "uint16",
    "MET_INT": "int32",
    "MET_UINT": "uint32",
    "MET_LONG_LONG": "int64",
    "MET_ULONG_LONG": "uint64",
    "MET_FLOAT": "float32",
    "MET_DOUBLE": "float64",
}
_ELEMENT_TYPES = {dtype: name for name, dtype in _DTYPES.items()}
_DECOMPRESSION_BLOCK_BYTES = 1 << 16


def read_image(path: Path) -> ImageFile:
    """Read a .mha file, or a .mhd header with its data files."""
    _check_data_files(path)
    sitk = import_optional("SimpleITK", "medical")
    image = sitk.ReadImage(path, imageIO="MetaImageIO")
    pixels = sitk.GetArrayFromImage(image)
    ndim = image.GetDimension()
    axes = "TZYX"[-ndim:]
    if pixels.ndim > ndim:
        axes += "S" if pixels.shape[-1] == 3 and pixels.dtype == np.uint8 else "C"
    basis = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
    geometry = convert_grid_to_geometry(Grid(basis, np.array(image.GetOrigin())), axes, "mm", True)
    return ImageFile(pixels, geometry, "meta")


def write_image(path: Path, image: ImageFile) -> None:
    """Write one compressed file, in millimeters."""
    data, grid = arrange_on_grid(image, "mm")
    compressed = zlib.compress(data.data, level=1)
    spacing = np.linalg.norm(grid.basis, axis=0)
    fields = {
        "ObjectType": "Image",
        "NDims": data.ndim,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": len(compressed),
        "TransformMatrix": _format_numbers((grid.basis / spacing).T.ravel()),
        "Offset": _format_numbers(grid.origin),
        "ElementSpacing": _format_numbers(spacing),
        "DimSize": _format_numbers(data.shape[::-1]),
        "ElementType": _ELEMENT_TYPES[data.dtype.name],
        "ElementDataFile": "LOCAL",
    }
    with path.open("wb") as file:
        file.writelines(f"{key} = {value}\n".encode() for key, value in fields.items())
        file.write(compressed)


def list_data_files(path: Path) -> list[Path]:
    """Return the files that hold the pixels."""
    fields, header_length = _read_header(path)
    name = fields["ElementDataFile"]
    if name.upper() == "LOCAL":
        return [path]
    if name.split()[0] == "LIST":
        names = path.read_bytes()[header_length:].decode().splitlines()
        return [path.parent / name.strip() for name in names if name.strip()]
    if "%" in name and len(parts := name.rsplit(maxsplit=3)) == 4:
        first, last, step = map(int, parts[1:])
        return [path.parent / (parts[0] % number) for number in range(first, last + 1, step)]
    return [path.parent / name]


def _read_header(path: Path) -> tuple[dict[str, str], int]:
    """Return the header's fields and its length in bytes."""
    fields = {}
    with path.open("rb") as file:
        for line in file:
            key, _, value = line.decode(errors="surrogateescape").partition("=")
            fields[key.strip()] = value.strip()
            if key.strip() == "ElementDataFile":
                return fields, file.tell()
    raise ContentError("it is truncated or no MetaImage file: ElementDataFile is missing")


def _check_data_files(path: Path) -> None:
    """Refuse incomplete data, which SimpleITK reads as zeros or reports without a cause."""
    fields, header_length = _read_header(path)
    shape = [*map(int, fields["DimSize"].split()), int(fields.get("ElementNumberOfChannels", 1))]
    dtype = _DTYPES.get(fields["ElementType"].removesuffix("_ARRAY"), "int32")  # MET_LONG too
    data_paths = list_data_files(path)
    if missing_paths := [data_path for data_path in data_paths if not data_path.is_file()]:
        raise ContentError(f"its data file {missing_paths[0].name} is missing")
    offset = header_length if data_paths == [path] else max(int(fields.get("HeaderSize", 0)), 0)
    stored_byte_count = sum(data_path.stat().st_size - offset for data_path in data_paths)
    is_compressed = fields.get("CompressedData", "").lower().startswith(("t", "1"))
    is_text = fields.get("BinaryData", "").lower().startswith(("f", "0"))
    byte_count = count_bytes(shape, "uint8" if is_text else dtype)
    check_stored_size(byte_count, stored_byte_count, MAX_DEFLATE_RATIO if is_compressed else 1)
    check_array_memory(shape, dtype)
    if is_compressed:
        check_stored_size(byte_count, sum(_count_inflated_bytes(p, offset) for p in data_paths))


def _count_inflated_bytes(path: Path, offset: int) -> int:
    decompressor = zlib.decompressobj(zlib.MAX_WBITS | 32)  # zlib or gzip
    byte_count = 0
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(_DECOMPRESSION_BLOCK_BYTES):
            byte_count += len(decompressor.decompress(block))
    return byte_count


def _format_numbers(numbers: Iterable[float]) -> str:
    return " ".join(f"{number:.17g}" for number in numbers)
