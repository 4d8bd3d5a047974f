"""TIFF, with its OME, ImageJ and whole-slide variants, through tifffile."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile

from ....core.image.axes import guess_axes
from ....core.runtime.compilation import Array
from ....core.runtime.optional import import_optional
from ...image_file import ImageFile
from .. import lazy
from ..base import (
    ContentError,
    SeriesSource,
    arrange_tzyx,
    check_array_memory,
    create_series_source,
)
from .tiff_checks import check_file, check_series
from .tiff_metadata import (
    format_imagej_geometry,
    format_ome_geometry,
    read_channel_names,
    read_geometry,
)

_ALPHA_TYPES = (tifffile.EXTRASAMPLE.ASSOCALPHA, tifffile.EXTRASAMPLE.UNASSALPHA)
_AUXILIARY_NAMES = ("thumbnail", "label", "macro", "map", "overview")  # of a slide's other images
_MAX_CLASSIC_TIFF_BYTES = 2**32 - 2**25  # leaves room for the metadata


class TiffHeader(NamedTuple):
    """The variant of a TIFF file, which its labels keep."""

    is_ome: bool


def find_series(path: Path) -> list[SeriesSource]:
    """Return the images of a file, without thumbnails and slide labels."""
    with tifffile.TiffFile(path) as file:
        check_file(file)
        images = [
            (index, series)
            for index, series in enumerate(file.series)
            if index == 0 or not _is_auxiliary(series)
        ]
        sources = [
            create_series_source(
                position,
                PureWindowsPath(series.name).name,  # an OME name can be a whole path
                series.shape,
                partial(_read_series, path, index),
            )
            for position, (index, series) in enumerate(images)
        ]
        # tifffile omits an image whose files are all absent. It is listed last, and fails.
        ome_images = list(_list_ome_images(file, path))
        for title, paths in ome_images:
            if paths and not any(map(Path.exists, paths)) and len(file.series) < len(ome_images):
                report = partial(_report_missing_series, [item.name for item in paths])
                sources.append(create_series_source(len(sources), title, (), report))
        return sources


def write_image(path: Path, image: ImageFile) -> None:
    """Write in ImageJ's format; as OME-TIFF if the source or name is one, or ImageJ's cannot."""
    data, axes = arrange_tzyx(image)
    is_bigtiff = data.nbytes > _MAX_CLASSIC_TIFF_BYTES
    is_ome = (
        image.header == TiffHeader(is_ome=True)
        or path.stem.lower().endswith(".ome")
        or data.dtype not in (np.uint8, np.uint16, np.float32)
        or is_bigtiff
    )
    format_geometry = format_ome_geometry if is_ome else format_imagej_geometry
    tifffile.imwrite(
        path,
        data,
        bigtiff=is_bigtiff,
        ome=is_ome,
        imagej=not is_ome,
        metadata={"axes": axes} | format_geometry(image.geometry, axes),
        photometric="minisblack",
        resolution=(1 / image.geometry.get_step("X"), 1 / image.geometry.get_step("Y")),
        resolutionunit="none",
        compression="zlib",
        compressionargs={"level": 1},
    )


def list_data_files(path: Path) -> list[Path]:
    """Return the files of the OME-TIFF set that `path` belongs to, or else just `path`."""
    with tifffile.TiffFile(path) as file:
        paths = [item for _, files in _list_ome_images(file, path) for item in files]
    return list(dict.fromkeys([*paths, path]))


def is_single_plane(path: Path) -> bool:
    """Return whether the first series of a file is one 2D image, with or without channels."""
    with tifffile.TiffFile(path) as file:
        return not {"Z", "T"} & set(_get_axes(file.series[0])[0])


def _list_ome_images(file: Any, path: Path) -> Iterator[tuple[str, list[Path]]]:
    """Yield the name of each image in the OME-XML, and the files that it refers to."""
    if not file.is_ome:
        return
    root = ElementTree.fromstring(file.ome_metadata)
    for image in root.iterfind("{*}Image"):
        names = [
            path.name if uuid.text == root.get("UUID") else uuid.get("FileName", path.name)
            for uuid in image.iterfind(".//{*}TiffData/{*}UUID")
        ]
        title = PureWindowsPath(image.get("Name", "")).name
        yield title, [path.parent / name for name in dict.fromkeys(names)]


def _is_auxiliary(series: Any) -> bool:
    if series.kind == "ndpi":  # all but the channels of the scan, also levels outside its pyramid
        return series.shape != series.parent.series[0].shape
    is_slide = series.kind not in ("ome", "shaped", "generic", "uniform")
    return series.keyframe.is_reduced or (is_slide and series.name.lower() in _AUXILIARY_NAMES)


def _read_series(path: Path, index: int) -> ImageFile:
    """Read one series. A color table is ignored, as in Fiji."""
    with tifffile.TiffFile(path) as file:
        series = file.series[index]
        page = series.keyframe
        check_series(series)
        if page.is_tiled and series.nbytes > lazy.LARGE_BYTES:
            for level in series.levels[1:]:
                check_series(level)
            levels = [_open_level(file, path, index, level) for level in range(len(series.levels))]
        else:
            check_array_memory(series.shape, series.dtype)
            levels = [_read_pixels(series)]
        axes, axes_assumed = _get_axes(series)
        if "S" in axes and page.extrasamples and page.extrasamples[-1] in _ALPHA_TYPES:
            levels = [level[(slice(None),) * axes.index("S") + (slice(-1),)] for level in levels]
        channel_count = series.shape[axes.index("C")] if "C" in axes else 1
        return ImageFile(
            levels[0],
            read_geometry(file, index, axes),
            "tiff",
            coarser=(*levels[1:],),
            axes_assumed=axes_assumed,
            channel_names=() if "S" in axes else read_channel_names(file, index, channel_count),
            header=TiffHeader(file.is_ome),
        )


def _read_pixels(series: Any) -> Array:
    owner = series[0].parent
    if owner is series.parent or series.dataoffset is None:
        return series.asarray()
    # For contiguous data in another file of an OME-TIFF set, tifffile reads the wrong file.
    stored_dtype = series.dtype.newbyteorder(owner.byteorder)
    pixels = np.fromfile(owner.filehandle.path, stored_dtype, series.size, offset=series.dataoffset)
    return pixels.astype(series.dtype, copy=False).reshape(series.shape)


def _report_missing_series(names: list[str]) -> ImageFile:
    raise ContentError(f"{', '.join(names)} of its OME-TIFF set is missing")


def _get_axes(series: Any) -> tuple[str, bool]:
    """Return the axes of a series, and whether they are a guess."""
    # By default, tifffile stores any three or four planes as color.
    is_accidental_color = series.kind == "shaped" and series.axes.endswith("SYX")
    if is_accidental_color or set(series.axes) - set("TCZYXS"):
        return guess_axes(series.shape, rgb=series.axes.endswith("S")), True
    return series.axes, False


def _open_level(file: Any, path: Path, index: int, level: int) -> Any:
    with file.aszarr(series=index, level=level) as store:
        array = import_optional("zarr", "large").open_array(store, mode="r")
    read_box = partial(_read_box, path, index, level)
    return lazy.wrap_chunked_array(lazy.BoxReader(read_box, array.shape, array.dtype, array.chunks))


def _read_box(path: Path, index: int, level: int, box: lazy.Box) -> Array:
    with tifffile.TiffFile(path) as file, file.aszarr(series=index, level=level) as store:
        return import_optional("zarr", "large").open_array(store, mode="r")[box]
