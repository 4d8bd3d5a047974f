"""Units of length and time. pint is imported only when needed: its registry is slow to build."""

from collections.abc import Mapping
from functools import cache
from typing import Any

# By symbol: the UDUNITS-2 name, which NGFF and pint both use, then the other spellings in files.
_SPELLINGS = {
    "pm": ("picometer",),
    "Å": ("angstrom", "\N{ANGSTROM SIGN}", "\\u00C5", "\\u212B"),
    "nm": ("nanometer",),
    "µm": ("micrometer", "micron", "microns", "um", "\N{GREEK SMALL LETTER MU}m", "\\u00B5m"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "m": ("meter",),
    "inch": ("inch", "in"),
    "µs": ("microsecond", "usec", "us"),
    "ms": ("millisecond", "msec"),
    "s": ("second", "sec"),
    "min": ("minute",),
    "h": ("hour", "hr"),
}
_SYMBOLS = {name: symbol for symbol, names in _SPELLINGS.items() for name in (symbol, *names)}
_UNCALIBRATED = ("", "pixel", "pixels", "px", "unknown", "dimensionless", "reference frame")


def normalize_unit(text: str | None) -> str | None:
    """Return the symbol of a unit, `text` itself if it is unknown, or None if it means pixels."""
    text = (text or "").strip()
    if text in _SYMBOLS:
        return _SYMBOLS[text]
    if text.lower() in _UNCALIBRATED:
        return None
    name = text.lower().replace("metre", "meter").removesuffix("s")
    return _SYMBOLS.get(name, text) if len(name) > 2 else text


def get_unit_name(symbol: str | None) -> str | None:
    """Return the full name of a unit from `normalize_unit`, or None if it is unknown."""
    return _SPELLINGS[symbol][0] if symbol in _SPELLINGS else None


def convert_length(value: float, unit: str | None, target_unit: str | None) -> float:
    """Convert `value` from `unit` to `target_unit`; it is unchanged if either is None."""
    unit = normalize_unit(unit)
    target_unit = normalize_unit(target_unit)
    if unit is None or target_unit is None or unit == target_unit:
        return value
    import pint

    try:
        quantity = _get_registry().Quantity(value, get_unit_name(unit) or unit)
        converted = quantity.m_as(get_unit_name(target_unit) or target_unit)
    except pint.PintError:
        raise ValueError(f"The unit {unit!r} cannot be converted to {target_unit!r}.") from None
    return float(f"{converted:.15g}")  # pint gives 1 µm as 999.9999999999999 nm


def convert_to_common_unit(
    lengths: Mapping[str, tuple[float, str | None]],
) -> tuple[dict[str, float], str | None]:
    """Convert a (length, unit) pair per axis letter to the unit of X; return that unit too."""
    _, unit = lengths.get("X", (1, None))
    converted = {
        axis: convert_length(float(length), axis_unit, unit)
        for axis, (length, axis_unit) in lengths.items()
    }
    return converted, normalize_unit(unit)


@cache
def _get_registry() -> Any:
    import pint

    return pint.UnitRegistry()
