"""The table of formats. Their modules are imported on first use."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType


@dataclass(frozen=True)
class FormatSpec:
    """What the readers and writers need to know about a format without importing it.

    Its module defines ``find_series(path)`` if `has_series`, else ``read_image(path)``. It defines
    ``write_image(path, image)`` if there are `writable_suffixes`, and ``list_data_files(path)`` if
    `has_data_files`.
    """

    name: str
    title: str
    module_name: str
    suffixes: tuple[str, ...]
    writable_suffixes: tuple[str, ...] = ()
    label_suffix: str = ".tif"
    has_series: bool = False
    has_data_files: bool = False

    @property
    def is_medical(self) -> bool:
        """Whether the format's geometry is in patient coordinates."""
        return self.module_name.startswith("medical.")

    def load_module(self) -> ModuleType:
        """Import the module that implements the format."""
        return import_module(f"{__package__}.{self.module_name}")


_SPECS = (
    FormatSpec("png", "PNG", "png", (".png",)),
    FormatSpec("jpeg", "JPEG", "jpeg", (".jpg", ".jpeg")),
    FormatSpec(
        "tiff",
        "TIFF",
        "microscopy.tiff",
        (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".svs", ".ndpi", ".qptiff"),
        writable_suffixes=(".tif", ".tiff"),
        has_series=True,
        has_data_files=True,
    ),
    FormatSpec(
        "zarr",
        "OME-Zarr",
        "microscopy.ome_zarr",
        (".zarr",),
        writable_suffixes=(".zarr",),
        label_suffix=".ome.zarr",
        has_series=True,
        has_data_files=True,
    ),
    FormatSpec("czi", "CZI", "vendor.czi", (".czi",), has_series=True),
    FormatSpec("nd2", "ND2", "vendor.nd2", (".nd2",), has_series=True),
    FormatSpec("lif", "LIF", "vendor.lif", (".lif",), has_series=True),
    FormatSpec("mrc", "MRC", "vendor.mrc", (".mrc", ".mrcs", ".rec", ".map")),
    FormatSpec("hdf5", "HDF5", "vendor.hdf5", (".h5", ".hdf5", ".hdf"), has_series=True),
    FormatSpec(
        "nifti",
        "NIfTI",
        "medical.nifti",
        (".nii", ".nii.gz"),
        writable_suffixes=(".nii", ".nii.gz"),
        label_suffix=".nii.gz",
    ),
    FormatSpec(
        "nrrd",
        "NRRD",
        "medical.nrrd",
        (".nrrd", ".nhdr"),
        writable_suffixes=(".nrrd",),
        label_suffix=".nrrd",
        has_data_files=True,
    ),
    FormatSpec(
        "meta",
        "MetaImage",
        "medical.metaimage",
        (".mha", ".mhd"),
        writable_suffixes=(".mha",),
        label_suffix=".mha",
        has_data_files=True,
    ),
    FormatSpec(
        "dicom",
        "DICOM",
        "medical.dicom.series",
        (".dcm", ".dicom"),
        label_suffix=".nii.gz",
        has_series=True,
    ),
)
FORMATS = {spec.name: spec for spec in _SPECS}
FORMATS_BY_SUFFIX = {suffix: spec for spec in _SPECS for suffix in spec.suffixes}

_DICOM_PREAMBLE_LENGTH = 128
_ZARR_METADATA_NAMES = ("zarr.json", ".zgroup", ".zarray")


def get_suffix(path: Path) -> str:
    """Return the lower-case suffix by which a format is known, or "" if there is none."""
    return next((suffix for suffix in FORMATS_BY_SUFFIX if path.name.lower().endswith(suffix)), "")


def detect_format(path: Path) -> FormatSpec | None:
    """Return the format of a file or Zarr store: by suffix, or else by content."""
    if path.is_dir():
        return FORMATS["zarr"] if is_zarr(path) else None
    if suffix := get_suffix(path):
        return FORMATS_BY_SUFFIX[suffix]
    return FORMATS["dicom"] if path.is_file() and _has_dicom_signature(path) else None


def is_zarr(path: Path) -> bool:
    """Return whether `path` is a Zarr group or array, whatever its name."""
    return any((path / name).is_file() for name in _ZARR_METADATA_NAMES)


def is_dicom(path: Path) -> bool:
    """Return whether `path` is a DICOM file, with or without a suffix."""
    return detect_format(path) is FORMATS["dicom"]


def _has_dicom_signature(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(_DICOM_PREAMBLE_LENGTH)
        return file.read(4) == b"DICM"
