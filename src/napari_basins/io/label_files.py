"""Writing and reading labels with the geometry of their image."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.image.axes import CHANNEL_AXES, move_channels_first, rearrange_axes
from ..core.runtime.compilation import Array
from .alignment import align_image
from .atomic import PathLike, atomic_write
from .formats.base import check_array_memory, translate_errors
from .formats.registry import FORMATS, FORMATS_BY_SUFFIX, FormatSpec, get_suffix
from .image_file import Color, ImageFile
from .images import read

ROI_SUFFIXES = (".zip", ".roi")


def write_labels(
    path: PathLike,
    labels: Any,
    like: ImageFile,
    names: Mapping[int, str] | None = None,
    colors: Mapping[int, Color] | None = None,
) -> None:
    """Write labels with the geometry of an image, in the format that the suffix names.

    Parameters
    ----------
    path : path
        Ends in .tif, .nii, .nii.gz, .nrrd, .seg.nrrd, .mha, .zarr, or .zip for an ImageJ ROI set.
        An existing file is replaced atomically.
    labels : array of non-negative whole numbers
        Shaped like ``like.data`` without its channels. A Dask array stays lazy for .zarr.
    like : ImageFile
        From `read`.
    names, colors : mapping, optional
        The name and the (red, green, blue) in 0..1 of each label, for .seg.nrrd, .zarr and .zip.
    """
    is_roi_set = Path(path).suffix.lower() == ".zip"
    spec = None if is_roi_set else _get_writable_format(path)
    labels = _load_for_format(labels, like, spec)
    if isinstance(labels, np.ndarray):
        labels = _convert_to_labels(labels)
    else:
        dtype = labels.dtype if labels.dtype.kind in "iu" else np.dtype(np.uint32)
        labels = labels.map_blocks(_convert_to_labels, dtype, dtype=dtype)
    names = {int(label): name for label, name in (names or {}).items()}
    colors = {int(label): color for label, color in (colors or {}).items()}
    if spec is None:
        from .export.rois import save_rois  # scikit-image is slow to import

        save_rois(labels, like.label_axes, path, names, colors)
    else:
        like = replace(like, is_labels=True, label_names=names, label_colors=colors)
        _write_array(path, labels, like, spec)


def write_image(path: PathLike, array: Any, like: ImageFile) -> None:
    """Write one channel of intensities, shaped as ``like.label_shape``, with its geometry."""
    spec = _get_writable_format(path)
    array = _load_for_format(array, like, spec)
    if array.dtype in (np.bool, np.float16):  # most formats lack these
        array = array.astype(np.uint8 if array.dtype == np.bool else np.float32)
    _write_array(path, array, replace(like, is_labels=False), spec)


def get_label_suffix(image: ImageFile, in_chunks: bool = False) -> str:
    """Return the suffix of an image's labels. Only medical formats keep theirs `in_chunks`."""
    spec = FORMATS.get(image.format, FORMATS["tiff"])
    return (FORMATS["zarr"] if in_chunks and not spec.is_medical else spec).label_suffix


def read_labels(path: PathLike, like: ImageFile | None = None) -> ImageFile:
    """Read a label file, or any single-channel map, without channel axes.

    A palette gives its indices. In an RGB image each color is a label, and black is background.
    With `like`, the result is on that image's grid; see `align_image`.
    """
    path = Path(path)
    if path.suffix.lower() in ROI_SUFFIXES:
        from .formats.imagej_roi import read_rois

        path.stat()  # a missing file is not a damaged one
        with translate_errors(path.name, "ImageJ ROI"):
            return read_rois(path, like)
    image = read(path)
    if image.format == "png" and path.is_file():
        from .formats.png import read_palette_indices

        image = read_palette_indices(path, image)
    image = remove_channel_axes(image)
    return image if like is None else align_image(image, like, path.name)


def read_aligned_labels(paths: Sequence[PathLike]) -> list[Array]:
    """Read label files as ([Z,] Y, X) arrays on one grid: that of the first that is no ROI set."""
    reference_path = min(paths, key=lambda path: Path(path).suffix.lower() in ROI_SUFFIXES)
    reference = read_labels(reference_path)
    if any(a == "T" and n > 1 for a, n in zip(reference.axes, reference.data.shape, strict=True)):
        raise ValueError(
            f"{Path(reference_path).name} holds several frames. Save the one to be scored."
        )
    check_array_memory((len(paths), *reference.data.shape), reference.data.dtype)
    axes = reference.standardize_layout().axes.replace("T", "")
    images = [reference if p is reference_path else read_labels(p, reference) for p in paths]
    return [np.asarray(rearrange_axes(image.data, image.axes, axes)) for image in images]


def remove_channel_axes(image: ImageFile) -> ImageFile:
    """Return `image` without C and S. Colors are numbered; several channels become Z or T."""
    sizes = image.sizes
    if sizes.get("S", 1) > 1:
        frame_axes = image.axes.replace("T", "Z")  # keeps the frames among the label axes
        samples = np.asarray(move_channels_first(image.data, frame_axes))
        colors, labels = np.unique(samples.reshape(len(samples), -1), axis=1, return_inverse=True)
        data = labels.reshape(image.label_shape) + int(colors[:, 0].any())
        axes = image.label_axes
    elif sizes.get("C", 1) > 1:  # a few slices or frames pass for channels
        axes = image.axes.replace("C", "T" if "Z" in sizes else "Z").replace("S", "")
        data = image.data.reshape(
            [n for a, n in zip(image.axes, image.data.shape, strict=True) if a != "S"]
        )
    else:
        axes = image.label_axes
        data = rearrange_axes(image.data, image.axes, axes)
    coarser = image.coarser if axes == image.axes else ()
    geometry = replace(image.geometry, axes=axes)
    return replace(image, data=data, geometry=geometry, coarser=coarser, channel_names=())


def _get_writable_format(path: PathLike) -> FormatSpec:
    suffix = get_suffix(Path(path))
    if suffix and suffix in FORMATS_BY_SUFFIX[suffix].writable_suffixes:
        return FORMATS_BY_SUFFIX[suffix]
    suffixes = [suffix for spec in FORMATS.values() for suffix in spec.writable_suffixes]
    raise ValueError(f"Save labels as {', '.join(suffixes)} or .zip, not as {Path(path).name!r}.")


def _load_for_format(array: Any, like: ImageFile, spec: FormatSpec | None) -> Any:
    """Check the shape of `array`, and compute it unless it is lazy and goes to OME-Zarr."""
    if np.shape(array) != like.label_shape:
        raise ValueError(
            f"labels has shape {np.shape(array)}, but the image has shape "
            f"{like.label_shape} on the axes {like.label_axes}."
        )
    if hasattr(array, "map_blocks"):
        if spec is FORMATS["zarr"]:
            return array
        check_array_memory(array.shape, array.dtype)
    return np.asarray(array)


def _convert_to_labels(values: Array, dtype: np.dtype[Any] | None = None) -> Array:
    """Return `values` unchanged as `dtype`, by default the smallest unsigned integer type."""
    if values.dtype.kind not in "buif":
        raise ValueError(f"Labels must be integers, not {values.dtype}.")
    if values.dtype.kind == "f":
        max_value = np.iinfo(dtype or np.int64).max
        is_invalid = (values != np.rint(values)) | ~(abs(values) <= np.float64(max_value))
        if is_invalid.any():
            raise ValueError(f"Labels must be integers, but hold {values[is_invalid][0]}.")
    if values.min(initial=0) < 0:
        raise ValueError(f"Labels must not be negative, but hold {values.min()}.")
    max_label = int(values.max(initial=0))
    return values.astype(dtype or np.min_scalar_type(max_label), copy=False)


def _write_array(path: PathLike, array: Any, like: ImageFile, spec: FormatSpec) -> None:
    axes = like.label_axes
    if spec.is_medical and like.geometry.is_anatomical and like.original_axes:
        # The labels must overlay the source file, whatever its axes were taken to mean.
        pairs = zip(like.original_axes, like.axes, strict=True)
        stored_axes = "".join(stored for stored, axis in pairs if axis not in CHANNEL_AXES)
        if stored_axes in ("YX", "ZYX", "TZYX"):
            axes = stored_axes
    image = replace(like, data=array, geometry=replace(like.geometry, axes=axes), coarser=())
    with atomic_write(path) as temporary_path:
        spec.load_module().write_image(temporary_path, image)
