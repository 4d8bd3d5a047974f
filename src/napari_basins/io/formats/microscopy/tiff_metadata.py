"""The geometry and channel names in the OME, ImageJ, Aperio and baseline metadata of a TIFF."""

import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from ....core.image.axes import SPATIAL_AXES
from ...geometry import Geometry
from ...units import convert_to_common_unit, get_unit_name

_MICROMETERS_PER_UNIT = {
    tifffile.RESUNIT.INCH: 25400,
    tifffile.RESUNIT.CENTIMETER: 1e4,
    tifffile.RESUNIT.MILLIMETER: 1e3,
    tifffile.RESUNIT.MICROMETER: 1,
}
# In micrometers. Coarser resolutions, up to 1200 dpi, are the defaults of screens and printers.
_MAX_CALIBRATED_STEP = 20
_NDPI_FOCAL_OFFSET = 65424  # the tag with a plane's depth in nanometers
_NANOMETERS_PER_MICROMETER = 1000


def read_geometry(file: Any, series_index: int, axes: str) -> Geometry:
    """Return the geometry of a series of a `TiffFile`."""
    series = file.series[series_index]
    if (pixels := _find_ome_pixels(file, series_index)) is not None:
        lengths = {
            axis: (float(pixels.attrib[key]), pixels.get(f"{key}Unit", "µm"))
            for axis in SPATIAL_AXES
            if (key := f"PhysicalSize{axis}") in pixels.attrib
        }
        geometry = Geometry.from_steps(axes, *convert_to_common_unit(lengths))
        time_step = float(pixels.get("TimeIncrement", 0))
        return geometry.with_time(time_step, pixels.get("TimeIncrementUnit", "s"))
    page = series.keyframe
    x_step, y_step = (1 / value if value else 0 for value in page.resolution)
    factor = _MICROMETERS_PER_UNIT.get(page.resolutionunit, 0)
    imagej = file.imagej_metadata or {}
    if match := file.is_svs and re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description):
        geometry = Geometry.from_steps(axes, dict.fromkeys("YX", float(match[1])), "µm")
    elif imagej and ("unit" in imagej or page.resolutionunit == tifffile.RESUNIT.NONE):
        geometry = _read_imagej_geometry(imagej, axes, x_step, y_step)
    elif 0 < x_step * factor < _MAX_CALIBRATED_STEP:
        z_step = _read_focal_step(series) if series.kind == "ndpi" else None
        steps = {"Z": z_step, "Y": y_step * factor, "X": x_step * factor}
        geometry = Geometry.from_steps(axes, steps, "µm")
    else:
        geometry = Geometry.from_steps(axes, {"Z": imagej.get("spacing")})
    return geometry.with_time(imagej.get("finterval"), imagej.get("tunit", "s"))


def read_channel_names(file: Any, series_index: int, channel_count: int) -> tuple[str, ...]:
    """Return one name per channel, or () if the file does not name them all."""
    series = file.series[series_index]
    if (pixels := _find_ome_pixels(file, series_index)) is not None:
        names = [c.get("Name") or c.get("Fluor") for c in pixels.findall("{*}Channel")]
    elif series.kind == "qpi":
        descriptions = [ElementTree.fromstring(page.aspage().description) for page in series]
        names = [root.findtext("Biomarker") or root.findtext("Name") for root in descriptions]
    else:  # ImageJ labels every plane, and the channel varies fastest
        labels = (file.imagej_metadata or {}).get("Labels")
        names = labels[:channel_count] if isinstance(labels, list) else []
    is_complete = len(names) == channel_count and all(names)
    return tuple(str(name).strip() for name in names) if is_complete else ()


def format_ome_geometry(geometry: Geometry, axes: str) -> dict[str, Any]:
    """Return the attributes of an OME Pixels element on `axes`."""
    attributes: dict[str, Any] = {}
    unit = geometry.unit if get_unit_name(geometry.unit) else "pixel"
    for axis, step in geometry.steps.items():
        if axis in axes and (geometry.unit or set(geometry.spacing) != {1}):
            attributes[f"PhysicalSize{axis}"] = step
            attributes[f"PhysicalSize{axis}Unit"] = "in" if unit == "inch" else unit
    if geometry.time_step and get_unit_name(geometry.time_unit):
        attributes["TimeIncrement"] = geometry.time_step
        attributes["TimeIncrementUnit"] = geometry.time_unit
    return attributes


def format_imagej_geometry(geometry: Geometry, axes: str) -> dict[str, Any]:
    """Return the keys of an ImageJ description. The X and Y steps go in the resolution tags."""
    metadata: dict[str, Any] = {}
    if "Z" in axes:
        metadata["spacing"] = geometry.get_step("Z")
    if geometry.unit:
        metadata["unit"] = _escape_imagej(geometry.unit.replace("µm", "micron"))
    for axis, position in geometry.origin.items():
        if position and geometry.is_axis_aligned:
            metadata[f"{axis.lower()}origin"] = -position / geometry.get_step(axis)
    if geometry.time_step and geometry.time_unit:
        metadata["finterval"] = geometry.time_step
        metadata["tunit"] = (
            "sec" if geometry.time_unit == "s" else _escape_imagej(geometry.time_unit)
        )
    return metadata


def _read_focal_step(series: Any) -> float:
    """Return the distance between the focal planes of an NDPI slide in micrometers, or 0."""
    depths = [plane.aspage().tags.valueof(_NDPI_FOCAL_OFFSET, 0) for plane in series]
    return (depths[-1] - depths[0]) / max(len(depths) - 1, 1) / _NANOMETERS_PER_MICROMETER


def _read_imagej_geometry(imagej: Any, axes: str, x_step: float, y_step: float) -> Geometry:
    unit = imagej.get("unit")
    lengths = {
        "Z": (imagej.get("spacing", 1), imagej.get("zunit", unit)),
        "Y": (y_step, imagej.get("yunit", unit)),
        "X": (x_step, unit),
    }
    geometry = Geometry.from_steps(axes, *convert_to_common_unit(lengths))
    # ImageJ stores the index of the pixel at which the coordinate is 0.
    origin = {a: -imagej.get(f"{a.lower()}origin", 0) * n for a, n in geometry.steps.items()}
    return Geometry.from_steps(axes, geometry.steps, geometry.unit, origin)


def _find_ome_pixels(file: Any, series_index: int) -> ElementTree.Element | None:
    if not file.is_ome:
        return None
    images = ElementTree.fromstring(file.ome_metadata).findall("{*}Image")
    # tifffile skips images without pixels in the file set, so a unique name is the safer key.
    named = [image for image in images if image.get("Name") == file.series[series_index].name]
    candidates = named if len(named) == 1 else images[series_index:]
    return candidates[0].find("{*}Pixels") if candidates else None


def _escape_imagej(text: str) -> str:
    return "".join(letter if letter.isascii() else f"\\u{ord(letter):04X}" for letter in text)
