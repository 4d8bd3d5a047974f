"""Image and mask pairs in the directory layouts that other tools train on."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import scipy
import skimage
import tifffile

from ...core.image.channels import ChannelKey, resolve_channels
from ...core.regions.labels import relabel_sequential
from ...core.runtime.compilation import Array
from ...core.runtime.progress import emit_warning, report_progress
from ...io.geometry import Geometry
from ...io.image_file import ImageFile
from ...io.label_files import write_image
from ..frames import Frames
from ..inputs import EXPORT_MARKER_NAME
from ..staging import create_staging_area
from .pairs import AnnotatedImage, iterate_labeled_frames

type Layout = Literal["cellpose", "stardist", "nnunet"]

_MAX_CELLPOSE_CHANNELS = 3  # it ignores any further ones
_MAX_NNUNET_CLASSES = 255
_MAX_AIR_HOUNSFIELD = -500  # only a CT has intensities below this
_OBJECT_CLASS_NAMES = {1: "interior", 2: "boundary"}


@dataclass(frozen=True)
class _Sample:
    """One annotated frame: (C, [Z,] Y, X) `pixels` and ([Z,] Y, X) `labels`."""

    name: str
    pixels: Array
    labels: Array
    geometry: Geometry
    channel_names: list[str]


def export_training_set(
    annotated_images: Sequence[AnnotatedImage],
    directory: Path,
    layout: Layout,
    *,
    channels: Sequence[ChannelKey] | None = None,
    axes: str | None = None,
    names: Mapping[int, str] | None = None,
    has_objects: bool = False,
) -> int:
    """Write a training set, one image in memory at a time, and return its number of pairs.

    Parameters
    ----------
    annotated_images : sequence of AnnotatedImage
        Each annotated frame of a time series becomes a pair.
    directory : Path
        Must be new or empty. After an error it stays empty.
    layout : {"cellpose", "stardist", "nnunet"}
        Cellpose trains in 2D, so each annotated plane of a volume becomes a pair.
    channels : sequence of int or str, optional
        By default all.
    axes : str, optional
        Overrides those of each image.
    names : mapping of int to str, optional
        For nnU-Net, the name of each class; by default from the label files.
    has_objects : bool
        For nnU-Net, which learns classes: convert objects to "interior" and "boundary".
    """
    if not annotated_images:
        raise ValueError("There are no annotated images to export.")
    if directory.exists() and any(not path.name.startswith(".") for path in directory.iterdir()):
        raise FileExistsError(f"{str(directory)!r} is not empty. Choose a new directory.")
    directory.mkdir(parents=True, exist_ok=True)
    samples = _read_samples(annotated_images, channels, axes)
    with create_staging_area(directory) as staging_area:
        root = staging_area.get_path(Path())
        match layout:
            case "cellpose":
                pair_count = sum(_write_cellpose_pairs(sample, root) for sample in samples)
            case "stardist":
                pair_count = sum(_write_stardist_pair(sample, root) for sample in samples)
            case "nnunet":
                if not re.fullmatch(r"Dataset\d{3}_.+", directory.resolve().name):
                    emit_warning("nnU-Net finds a directory only if named like Dataset501_Name.")
                class_names = _OBJECT_CLASS_NAMES
                if not has_objects:
                    class_names = _collect_classes(annotated_images, axes, names or {})
                pair_count = _write_nnunet_dataset(samples, root, class_names, has_objects)
        (root / EXPORT_MARKER_NAME).touch()
        staging_area.move_to_targets([Path(path.name) for path in root.iterdir()])
    return pair_count


def _read_samples(
    annotated_images: Sequence[AnnotatedImage],
    channels: Sequence[ChannelKey] | None,
    axes: str | None,
) -> Iterator[_Sample]:
    first_layout = None
    for number, annotated in enumerate(annotated_images):
        report_progress(f"Exporting {annotated.name}", number / len(annotated_images))
        image = annotated.input.read_image(axes)
        frames = Frames(image.standardize_layout())
        for position, frame, labels in iterate_labeled_frames(frames, annotated.read_labels(image)):
            all_indices = range(len(frame.pixels))
            indices = resolve_channels(
                channels or all_indices, len(all_indices), frame.channel_names
            )
            layout = f"{labels.ndim}D with {len(indices)} channels"
            if layout != (first_layout := first_layout or layout):
                raise ValueError(
                    f"{annotated.name} is {layout}, but the images before it are {first_layout}."
                )
            channel_names = frame.channel_names or [f"channel {index}" for index in all_indices]
            yield _Sample(
                name=f"{annotated.name}_t{position:04}" if len(frames) > 1 else annotated.name,
                pixels=np.asarray(frame.pixels[indices]),
                labels=labels,
                geometry=image.geometry,
                channel_names=[channel_names[index] for index in indices],
            )


def _write_cellpose_pairs(sample: _Sample, root: Path) -> int:
    """Write NAME.tif, with any channels first, and NAME_masks.tif."""
    if len(sample.pixels) > _MAX_CELLPOSE_CHANNELS:
        raise ValueError(
            f"{sample.name} has {len(sample.pixels)} channels, but Cellpose reads at most "
            f"{_MAX_CELLPOSE_CHANNELS}; select them with `channels` or --channel."
        )
    planes = {sample.name: (sample.pixels, sample.labels)}
    if sample.labels.ndim == 3:
        planes = {
            f"{sample.name}_z{z:04}": (sample.pixels[:, z], labels)
            for z, labels in enumerate(sample.labels)
            if labels.any()
        }
    for name, (pixels, labels) in planes.items():
        _write_tiff(root / f"{name}.tif", pixels[0] if len(pixels) == 1 else pixels)
        _write_tiff(root / f"{name}_masks.tif", _number_objects(labels))
    return len(planes)


def _write_stardist_pair(sample: _Sample, root: Path) -> int:
    """Write images/NAME.tif, with any channels last, and masks/NAME.tif."""
    pixels = sample.pixels[0] if len(sample.pixels) == 1 else np.moveaxis(sample.pixels, 0, -1)
    _write_tiff(root / "images" / f"{sample.name}.tif", pixels)
    _write_tiff(root / "masks" / f"{sample.name}.tif", _number_objects(sample.labels))
    return 1


def _collect_classes(
    annotated_images: Sequence[AnnotatedImage], axes: str | None, names: Mapping[int, str]
) -> dict[int, str]:
    """Return a unique name for each nonzero value in the label files, in ascending order."""
    values: set[int] = set()
    stored_names: dict[int, str] = {}
    for annotated in annotated_images:
        labels = annotated.read_labels(annotated.input.read_image(axes))
        values.update(np.unique(np.asarray(labels.data)).tolist())
        stored_names |= labels.label_names
    if not 0 < len(values := values - {0}) <= _MAX_NNUNET_CLASSES:
        raise ValueError(
            f"The labels have {len(values)} values, but nnU-Net needs 1 to {_MAX_NNUNET_CLASSES} "
            "classes. If they are objects, pass `has_objects` or --objects."
        )
    class_names: dict[int, str] = {}
    for value in sorted(values):
        name = names.get(value) or stored_names.get(value) or f"label {value}"
        is_taken = name in ("background", "ignore", *class_names.values())  # nnU-Net's own two
        class_names[value] = f"{name} {value}" if is_taken else name
    return class_names


def _write_nnunet_dataset(
    samples: Iterator[_Sample], root: Path, class_names: Mapping[int, str], has_objects: bool
) -> int:
    """Write imagesTr/NAME_0000, a file for each channel, labelsTr/NAME and dataset.json."""
    case_count = 0
    unit = None
    is_ct = False
    for sample in samples:
        if has_objects:
            is_boundary = skimage.segmentation.find_boundaries(sample.labels, mode="inner")
            classes = (sample.labels > 0) * (1 + is_boundary)
        else:
            classes = np.searchsorted([0, *class_names], sample.labels)  # must be consecutive
        arrays = {f"labelsTr/{sample.name}": classes.astype(np.uint8)}
        for index, channel in enumerate(sample.pixels):
            arrays[f"imagesTr/{sample.name}_{index:04}"] = channel
        unit = unit or sample.geometry.unit
        geometry = sample.geometry.convert_unit(unit) if unit else sample.geometry
        for stem, array in arrays.items():
            if array.ndim == 2:
                _write_tiff(root / f"{stem}.tif", array)
            else:
                _write_nifti(root / f"{stem}.nii.gz", array, geometry)
        is_ct |= geometry.is_anatomical and bool(sample.pixels.min() < _MAX_AIR_HOUNSFIELD)
        case_count += 1
    if not case_count:
        raise ValueError("The label files are empty.")
    is_volume = sample.labels.ndim == 3
    # The channel name "CT" makes nnU-Net keep absolute intensities.
    channel_names = ["CT"] if is_ct and len(sample.pixels) == 1 else sample.channel_names
    description = {
        "channel_names": dict(enumerate(channel_names)),
        "labels": {name: index for index, name in enumerate(["background", *class_names.values()])},
        "numTraining": case_count,
        "file_ending": ".nii.gz" if is_volume else ".tif",
        "overwrite_image_reader_writer": "NibabelIO" if is_volume else "NaturalImage2DIO",
    }
    (root / "dataset.json").write_text(json.dumps(description, indent=2), "ascii")
    return case_count


def _number_objects(labels: Array) -> Array:
    """Return `labels` numbered 1..n. In a binary mask, each connected component is an object."""
    objects, values = relabel_sequential(labels)
    if len(values) == 2:
        objects, _ = scipy.ndimage.label(objects, np.ones((3,) * labels.ndim))
    return objects.astype(np.uint16 if objects.max() <= np.iinfo(np.uint16).max else np.uint32)


def _write_tiff(path: Path, array: Array) -> None:
    path.parent.mkdir(exist_ok=True)
    array = array.astype(np.uint8) if array.dtype == bool else array
    tifffile.imwrite(path, array, photometric="minisblack", compression="zlib")


def _write_nifti(path: Path, volume: Array, geometry: Geometry) -> None:
    path.parent.mkdir(exist_ok=True)
    write_image(path, volume, ImageFile(volume, replace(geometry, axes="ZYX")))
