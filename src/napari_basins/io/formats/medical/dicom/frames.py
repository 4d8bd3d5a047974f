"""The frames of a DICOM file, with their positions in the patient (PS3.3 C.7.6.2)."""

import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .....core.runtime.compilation import Array
from .....core.runtime.optional import import_optional
from ....geometry import compute_normal
from ...base import ContentError, check_array_memory, check_stored_size
from . import codecs

_AXIAL_ORIENTATION = (1, 0, 0, 0, 1, 0)
_PLUGIN_LOCK = threading.Lock()


class Frame(NamedTuple):
    """One plane of a DICOM image. Lengths are in millimeters.

    Attributes
    ----------
    pixels : (Y, X) or (Y, X, 3) array
    position : (3,) float array or None
        The LPS coordinates of the first pixel.
    orientation : (2, 3) float array
        The unit vectors along a row and along a column.
    pixel_spacing : (float, float) or None
        The steps along Y and X.
    slice_spacing : float
        SpacingBetweenSlices, or 0 if it is absent.
    thickness : float
    instance_number : int
    """

    pixels: Array
    position: Array | None
    orientation: Array
    pixel_spacing: tuple[float, ...] | None
    slice_spacing: float
    thickness: float
    instance_number: int


def read_dataset(path: Path, stop_before_pixels: bool = False) -> Any:
    """Read a DICOM file. One without a preamble is taken to have the default transfer syntax."""
    pydicom = import_optional("pydicom", "medical")
    dataset = pydicom.dcmread(path, stop_before_pixels=stop_before_pixels, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def count_frames(dataset: Any) -> int:
    """Return the number of frames in a file."""
    return int(dataset.get("NumberOfFrames") or 1)


def decode_pixels(dataset: Any) -> Array:
    """Return the (frame, Y, X) or (frame, Y, X, 3) stored values, with a palette applied."""
    pydicom = import_optional("pydicom", "medical")
    if not any(key in dataset for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData")):
        raise ContentError("its pixel data is missing; it is truncated or no DICOM image")
    shape = (count_frames(dataset), dataset.Rows, dataset.Columns)
    syntax = dataset.file_meta.TransferSyntaxUID
    if "PixelData" in dataset and not syntax.is_encapsulated:
        byte_count = pydicom.pixels.utils.get_expected_length(dataset)
        check_stored_size(byte_count, len(dataset.PixelData or b""))
    check_array_memory((*shape, dataset.SamplesPerPixel), f"u{max(dataset.BitsAllocated // 8, 1)}")
    plugin_name = ""
    if codecs.is_available(syntax):
        plugin_name = codecs.PLUGIN_NAME
        decoder = pydicom.pixels.get_decoder(syntax)
        with _PLUGIN_LOCK:
            if plugin_name not in decoder.available_plugins:
                decoder.add_plugin(plugin_name, (codecs.__name__, codecs.decode_frame.__name__))
    pixels = pydicom.pixels.pixel_array(dataset, decoding_plugin=plugin_name)
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        pixels = pydicom.pixels.apply_color_lut(pixels, dataset)
    return pixels if pixels.shape[:3] == shape and shape[0] > 1 else pixels[np.newaxis]


def read_frames(dataset: Any) -> list[Frame]:
    """Return the frames of a file in their stored order, each with its own rescaling."""
    pydicom = import_optional("pydicom", "medical")
    if "MOSAIC" in (dataset.get("ImageType") or ()):
        raise ContentError("it is a Siemens mosaic of slices. Convert it to NIfTI with dcm2niix")
    frames = []
    for index, stored_pixels in enumerate(decode_pixels(dataset)):
        rescaling = get_frame_attributes(dataset, index, "PixelValueTransformationSequence")
        pixels = pydicom.pixels.apply_modality_lut(stored_pixels, rescaling)
        if dataset.get("DoseGridScaling"):
            pixels = pixels * float(dataset.DoseGridScaling)
        measures = get_frame_attributes(dataset, index, "PixelMeasuresSequence")
        orientation = _get_orientation(dataset, index)
        frames.append(
            Frame(
                pixels,
                _get_position(dataset, index, compute_normal(*orientation)),
                orientation,
                get_pixel_spacing(measures),
                abs(float(measures.get("SpacingBetweenSlices") or 0)),
                abs(float(measures.get("SliceThickness") or 0)),
                int(dataset.get("InstanceNumber") or 0),
            )
        )
    return frames


def get_frame_attributes(dataset: Any, index: int, sequence_name: str) -> Any:
    """Return the dataset that holds a frame's attributes: a functional group, or the file's."""
    per_frame_groups = dataset.get("PerFrameFunctionalGroupsSequence") or []
    shared_groups = dataset.get("SharedFunctionalGroupsSequence") or []
    for group in (*per_frame_groups[index : index + 1], *shared_groups):
        if group.get(sequence_name):
            return group.get(sequence_name)[0]
    return dataset


def get_pixel_spacing(measures: Any) -> tuple[float, ...] | None:
    """Return the steps along Y and X in millimeters, or None if the image is uncalibrated."""
    for key in ("PixelSpacing", "ImagerPixelSpacing", "ImagePlanePixelSpacing"):
        if measures.get(key) and all(measures.get(key)):
            return tuple(map(float, measures.get(key)))
    return None


def _get_plane_attribute(dataset: Any, index: int, sequence_name: str, key: str) -> Any:
    """Return a frame's position or orientation, which nuclear medicine stores per detector."""
    detectors = dataset.get("DetectorInformationSequence") or [{}]
    return get_frame_attributes(dataset, index, sequence_name).get(key) or detectors[0].get(key)


def _get_orientation(dataset: Any, index: int) -> Array:
    cosines = _get_plane_attribute(
        dataset, index, "PlaneOrientationSequence", "ImageOrientationPatient"
    )
    vectors = np.array(cosines if cosines and any(cosines) else _AXIAL_ORIENTATION, float)
    vectors = vectors.reshape(2, 3)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _get_position(dataset: Any, index: int, normal: Array) -> Array | None:
    stored = _get_plane_attribute(dataset, index, "PlanePositionSequence", "ImagePositionPatient")
    position = np.array(stored or (0, 0, 0), float)
    if count_frames(dataset) == 1 or "PerFrameFunctionalGroupsSequence" in dataset:
        return position if stored else None
    if offsets := dataset.get("GridFrameOffsetVector"):  # RT dose, relative or absolute: C.8.8.3.2
        return position + normal * (float(offsets[index]) - float(offsets[0]))
    if slice_spacing := float(dataset.get("SpacingBetweenSlices") or 0):  # signed: C.8.4.15
        slice_numbers = dataset.get("SliceVector")
        slice_index = slice_numbers[index] - 1 if slice_numbers else index
        return position + normal * slice_spacing * slice_index
    return None
