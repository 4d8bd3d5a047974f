"""OME-Zarr images, plates, wells and collections, through zarr-python and Dask."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ....core.image.axes import guess_axes, validate_axes
from ....core.runtime.compilation import Array
from ....core.runtime.optional import import_optional
from ...geometry import Geometry
from ...image_file import ImageFile
from ..base import ContentError, SeriesSource, arrange_tzyx, sanitize_name
from ..lazy import LARGE_BYTES, wrap_chunked_array
from .ngff import format_multiscale, parse_geometry

_READABLE_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5", "0.6")
_OLDEST_WRITTEN_VERSION = "0.4"
_MAX_COARSEST_SIDE = 512  # pixels; the pyramid ends with the first level that is this small
_CHUNK_SIDES = {2: 512, 3: 64}  # by the number of spatial axes
_CHUNKS_PER_TASK_SIDE = 4  # when downsampling


class ZarrHeader(NamedTuple):
    """The NGFF version of a store, which its labels keep."""

    version: str


def find_series(path: Path) -> list[SeriesSource]:
    """Return the image, the fields of a plate or well, or the images of a collection."""
    root = import_optional("zarr", "large").open(path, mode="r")
    metadata = _get_metadata(root)
    if "multiscales" in metadata or hasattr(root, "shape"):
        names = {"": "s0"}
    elif "plate" in metadata:
        names = {
            f"{well['path']}/{field}": f"{well['path'].replace('/', '')}_field{field}"
            for well in metadata["plate"]["wells"]
            for field in _list_fields(root[well["path"]])
        }
    elif "well" in metadata:
        names = {field: f"field{field}" for field in _list_fields(root)}
    else:  # as bioformats2raw writes them
        keys = [key for key, group in root.groups() if "multiscales" in _get_metadata(group)]
        keys.sort(key=lambda key: (len(key), key))
        names = {key: f"s{key}" if key.isdecimal() else key for key in keys}
    if not names:
        raise ContentError("it is a Zarr group without OME-Zarr images")
    return [
        SeriesSource(sanitize_name(name), name, partial(_read_image, path / key))
        for key, name in names.items()
    ]


def write_image(path: Path, image: ImageFile) -> None:
    """Write a pyramid by decimation. Lazy data is computed once, chunk by chunk."""
    zarr = import_optional("zarr", "large")
    dask_array = import_optional("dask.array", "large")
    data, axes = image.data, image.axes
    version = _OLDEST_WRITTEN_VERSION
    if isinstance(image.header, ZarrHeader):
        version = max(version, image.header.version)
    if image.format != "zarr" or "T" in axes[1:]:  # else the labels match their image axis by axis
        data, axes = arrange_tzyx(image)
    group = zarr.create_group(path, zarr_format=2 if version == "0.4" else 3)
    layout: dict[str, Any] = {"dimension_names": list(axes.lower())}
    if version == "0.4":
        layout = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    is_in_plane = np.isin(list(axes), ["Y", "X"])
    strides = np.where(is_in_plane, 2, 1)
    max_chunks = np.where(np.isin(list(axes), ["T"]), 1, _CHUNK_SIDES[len(axes.replace("T", ""))])

    level = dask_array.asarray(data)
    factors: list[Array] = []
    while True:
        chunks = np.minimum(level.shape, max_chunks)
        stored = group.create_array(
            str(len(factors)),
            shape=level.shape,
            dtype=level.dtype,
            chunks=chunks.tolist(),
            **layout,
        )
        task_shape = -(-np.array(level.chunksize) // chunks) * chunks  # whole chunks need no lock
        dask_array.store(level.rechunk(task_shape.tolist()), stored, lock=False)
        factors.append(strides ** len(factors))
        if np.array(level.shape)[is_in_plane].max() <= _MAX_COARSEST_SIDE:
            break
        task_shape = chunks * np.where(is_in_plane, 2 * _CHUNKS_PER_TASK_SIDE, 1)
        level = dask_array.from_array(stored, task_shape.tolist())
        level = level[tuple(slice(None, None, stride) for stride in strides.tolist())]

    multiscale = format_multiscale(replace(image.geometry, axes=axes), factors, version)
    version_entry = {"version": version} if version == "0.4" else {}
    metadata: dict[str, Any] = {"multiscales": [multiscale | version_entry]}
    if image.is_labels:
        metadata["image-label"] = _format_label_metadata(image) | version_entry
    group.attrs.update(metadata if version_entry else {"ome": metadata | {"version": version}})


def list_data_files(path: Path) -> list[Path]:
    """Return every file of the store."""
    return sorted(directory / name for directory, _, names in path.walk() for name in names)


def _get_metadata(node: Any) -> Any:
    return node.attrs.get("ome", node.attrs)


def _list_fields(well: Any) -> list[str]:
    return [image["path"] for image in _get_metadata(well)["well"]["images"]]


def _read_image(path: Path) -> ImageFile:
    """Open all levels without reading them."""
    node = import_optional("zarr", "large").open(path, mode="r")
    if hasattr(node, "shape"):  # a plain array
        _check_has_chunks(node, path)
        geometry = Geometry(validate_axes(guess_axes(node.shape), node.shape))
        return ImageFile(wrap_chunked_array(node), geometry, "zarr", axes_assumed=node.ndim > 2)
    metadata = _get_metadata(node)
    multiscale = metadata["multiscales"][0]
    default_version = "0.5" if "ome" in node.attrs else "0.4"
    version = str(metadata.get("version") or multiscale.get("version") or default_version)
    if version[:3] not in _READABLE_VERSIONS or version[3:4].isdecimal():
        raise ContentError(
            f"it has NGFF version {version}; 0.1 to {_READABLE_VERSIONS[-1]} are read"
        )
    level_paths = [dataset["path"] for dataset in multiscale["datasets"]]
    if missing_paths := [level_path for level_path in level_paths if level_path not in node]:
        raise ContentError(f"its level {missing_paths[0]!r} is missing")
    if "image-label" not in metadata:  # labels that are all 0 have no chunks
        _check_has_chunks(node[level_paths[0]], path / level_paths[0])
    levels = [wrap_chunked_array(node[level_path]) for level_path in level_paths]
    geometry = parse_geometry(multiscale)
    if len(geometry.axes) != levels[0].ndim:
        raise ContentError(f"it declares the axes {geometry.axes}, but has shape {levels[0].shape}")
    channel_count = levels[0].shape[geometry.axes.index("C")] if "C" in geometry.axes else 1
    names = [entry.get("label") for entry in (metadata.get("omero") or {}).get("channels", ())]
    label_metadata = metadata.get("image-label") or {}
    return ImageFile(
        levels[0],
        geometry,
        "zarr",
        coarser=(*levels[1:],),
        channel_names=(*map(str, names),) if len(names) == channel_count and all(names) else (),
        is_labels="image-label" in metadata,
        label_names={
            entry["label-value"]: str(entry["name"])
            for entry in label_metadata.get("properties") or ()
            if "name" in entry
        },
        label_colors={
            entry["label-value"]: (*(component / 255 for component in entry["rgba"][:3]),)
            for entry in label_metadata.get("colors") or ()
            if entry.get("rgba")
        },
        header=ZarrHeader(version[:3]),
    )


def _check_has_chunks(array: Any, path: Path) -> None:
    """Refuse a large array that is only metadata; Zarr reads an absent chunk as the fill value."""
    names = (entry.name for entry in path.iterdir())
    if array.nbytes > LARGE_BYTES and all(name.startswith((".", "zarr.json")) for name in names):
        raise ContentError(f"it declares the shape {array.shape}, but all its chunks are missing")


def _format_label_metadata(image: ImageFile) -> dict[str, Any]:
    colors = [
        {"label-value": label, "rgba": [*(round(255 * component) for component in color[:3]), 255]}
        for label, color in image.label_colors.items()
    ]
    properties = [{"label-value": label, "name": name} for label, name in image.label_names.items()]
    return {key: value for key, value in [("colors", colors), ("properties", properties)] if value}
