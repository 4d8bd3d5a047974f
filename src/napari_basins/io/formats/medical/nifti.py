"""NIfTI-1 and NIfTI-2, through nibabel. Its (X, Y, Z, T) arrays are transposed."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ....core.runtime.optional import import_optional
from ...geometry import RAS_TO_LPS, Geometry, compute_normal
from ...image_file import ImageFile
from ...units import normalize_unit
from ..base import (
    MAX_DEFLATE_RATIO,
    ContentError,
    arrange_tzyx,
    check_array_memory,
    check_stored_size,
    count_bytes,
)

_LENGTH_UNITS = {"µm": "micron", "mm": "mm", "m": "meter"}
_TIME_UNITS = {"s": "sec", "ms": "msec", "µs": "usec"}
_SECONDS_PER_UNIT = {"min": 60, "h": 3600}  # time units that NIfTI lacks
_MAX_NIFTI1_LENGTH = (1 << 15) - 1
_FLOAT32_TOLERANCE = 1e-5  # relative; between pixdim and the column lengths of an sform


def read_image(path: Path) -> ImageFile:
    """Read a NIfTI file with its slope and intercept applied."""
    nifti = import_optional("nibabel", "medical").load(path, mmap=False)
    proxy = nifti.dataobj
    if not 2 <= proxy.ndim <= len("CTZYX"):
        raise ContentError(f"it has {proxy.ndim} axes, but an image has 2 to 5")
    if path.suffix.lower() == ".gz":
        check_stored_size(
            count_bytes(proxy.shape, proxy.dtype), path.stat().st_size, MAX_DEFLATE_RATIO
        )
    else:
        check_stored_size(count_bytes(proxy.shape, proxy.dtype), path.stat().st_size - proxy.offset)
    is_scaled = (proxy.slope, proxy.inter) != (1, 0)
    check_array_memory(proxy.shape, np.float64 if is_scaled else proxy.dtype)
    pixels = np.asarray(proxy).T
    axes = "CTZYX"[-pixels.ndim :]
    if pixels.dtype.names:
        pixels = structured_to_unstructured(pixels)[..., :3]
        axes += "S"
    is_labels = nifti.header.get_intent()[0] == "label"
    geometry = _read_geometry(nifti.header, axes)
    return ImageFile(pixels, geometry, "nifti", is_labels=is_labels, header=nifti.header)


def write_image(path: Path, image: ImageFile) -> None:
    """Write into a new header. Of a NIfTI source's header, only the geometry is copied."""
    nibabel = import_optional("nibabel", "medical")
    source = image.header if image.format == "nifti" else None
    # ITK keeps the orientation of an oblique slice only if the file has three axes.
    is_oblique = source is None and not np.allclose(image.geometry.directions[2, :2], 0)
    data, axes = arrange_tzyx(image, needs_depth="T" in image.axes or is_oblique)
    is_nifti2 = isinstance(source, nibabel.Nifti2Header) or max(data.shape) > _MAX_NIFTI1_LENGTH
    image_class = nibabel.Nifti2Image if is_nifti2 else nibabel.Nifti1Image
    nifti = image_class(data.T, None, dtype=data.dtype)
    if source is not None and _has_geometry(source, image.geometry):
        nifti.header.set_sform(source.get_sform(), int(source["sform_code"]))
        nifti.header.set_qform(source.get_qform(), int(source["qform_code"]))
        for key in ("pixdim", "xyzt_units", "toffset"):
            nifti.header[key] = source[key]
    else:
        _write_geometry(nifti.header, image.geometry, "T" in axes, source)
    if image.is_labels:
        nifti.header.set_intent("label")
    nifti.to_filename(path)


def _read_geometry(header: Any, axes: str) -> Geometry:
    length_unit, time_unit = header.get_xyzt_units()
    unit = normalize_unit(length_unit) or "mm"
    zooms = dict(zip("XYZT", map(float, header.get_zooms()), strict=False))
    if header["sform_code"] or header["qform_code"]:
        affine = RAS_TO_LPS @ header.get_best_affine()
        if not affine[:3, 2].any():  # some writers leave the third column of a 2D image empty
            affine[:3, 2] = compute_normal(affine[:3, 0], affine[:3, 1])
        geometry = Geometry(axes, affine, unit, is_anatomical=True)
        geometry = geometry.with_steps({
            axis: zooms[axis]
            for axis, step in geometry.steps.items()
            if abs(zooms.get(axis, 0) / step - 1) < _FLOAT32_TOLERANCE
        })  # fmt: skip
    else:  # method 1 of the specification: coordinates are the index times pixdim
        geometry = Geometry.from_steps(axes, zooms, unit)
    return geometry.with_time(zooms.get("T"), time_unit, float(header["toffset"]))


def _has_geometry(header: Any, geometry: Geometry) -> bool:
    stored = _read_geometry(header, geometry.axes)
    return np.array_equal(stored.affine, geometry.affine) and stored.unit == geometry.unit


def _write_geometry(header: Any, geometry: Geometry, has_time: bool, source: Any) -> None:
    if geometry.unit not in _LENGTH_UNITS:
        geometry = geometry.convert_unit("µm" if geometry.unit in ("pm", "Å", "nm") else "mm")
    affine = RAS_TO_LPS @ geometry.affine
    codes = (1, 1) if source is None else (int(source["sform_code"]), int(source["qform_code"]))
    header.set_sform(affine, codes[0] or int(geometry.is_sheared))
    header.set_qform(affine, 0 if geometry.is_sheared else codes[1])  # a qform has no shear
    time_unit = geometry.time_unit or ""
    if has_time and geometry.time_step:
        factor = _SECONDS_PER_UNIT.get(time_unit, 1)
        header["pixdim"][4] = geometry.time_step * factor
        header["toffset"] = geometry.time_origin * factor
    header.set_xyzt_units(
        _LENGTH_UNITS.get(geometry.unit or ""),
        "sec" if time_unit in _SECONDS_PER_UNIT else _TIME_UNITS.get(time_unit),
    )
