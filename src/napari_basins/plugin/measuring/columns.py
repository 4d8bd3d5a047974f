"""The titles under which the panel shows measurement columns."""

from collections.abc import Mapping

from ...core.measurement.shape import Table

# By column: the title, and the power of the length unit.
_SHAPE_TITLES = {
    "num_pixels": ("pixels", 0),
    "perimeter": ("perimeter", 1),
    "surface_area": ("surface", 2),
    "equivalent_diameter_area": ("diameter", 1),
    "axis_major_length": ("major axis", 1),
    "axis_minor_length": ("minor axis", 1),
    "eccentricity": ("eccentricity", 0),
    "solidity": ("solidity", 0),
}


def get_column_titles(
    table: Table, unit: str | None, channel_names: Mapping[int, str]
) -> dict[str, str]:
    """Return the titles of the displayed columns, by name: size and mean intensities first.

    `channel_names` are by the index that ends a column's name.
    """
    ndim = 3 if "centroid-2" in table else 2

    def add_unit(title: str, power: int) -> str:
        return f"{title} ({unit}{' ²³'[power - 1].strip()})" if unit and power else title

    titles = {}
    for name in table:
        compartment, is_intensity, suffix = name.rpartition("intensity_")
        statistic, _, index = suffix.partition("-")
        if is_intensity:
            channel = channel_names[int(index)] if index else ""
            titles[name] = f"{channel} {compartment.replace('_', ' ')}{statistic}".strip()
        elif name in ("area", "nucleus_area", "cytoplasm_area"):
            size = "area" if ndim == 2 else "volume"
            titles[name] = add_unit(name.replace("_", " ").replace("area", size), ndim)
        elif statistic == "centroid":
            titles[name] = add_unit("zyx"[-ndim:][int(index)], 1)
        elif name in _SHAPE_TITLES:
            titles[name] = add_unit(*_SHAPE_TITLES[name])
    leading = ["area", *(name for name in titles if "intensity_mean" in name)]
    return {name: titles[name] for name in leading if name in titles} | titles
