"""Built-in recipes, as their differences from the defaults. Plain data, for a quick ``--help``."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    """The user's job, and the settings for it."""

    job: str
    settings: dict[str, Any]


_OBJECTS = {
    "correct_illumination": False,
    "smoothing": "gaussian",
    "assessment": "method",
    "max_count": None,
}
_WALLS = _OBJECTS | {"sigma": 0.6, "level": 0.004, "min_size": 1, "method": "merge", "cue": "walls"}
_NUCLEI = _OBJECTS | {
    "clip_outliers": False,
    "basin_step": 2,
    "sigma": 1.5,
    "level": 0.02,
    "min_size": 1,
    "method": "nuclei",
}

# fmt: off
PRESETS = {
    "classes": Preset("tissues or materials", {}),
    "regions": Preset("regions, organs or lesions", _OBJECTS | {
        "lab": True, "sigma": 0.8, "level": 0.005, "min_size": 12,
        "correct_illumination": True, "method": "merge"}),
    "nuclei": Preset("nuclei or other blobs", _NUCLEI),
    "cells": Preset("cells around stained nuclei", _NUCLEI | {
        "correct_illumination": True, "method": "cells"}),
    "bright-walls": Preset("cells with bright walls", _WALLS | {"relief": "bright"}),
    "dark-walls": Preset("cells with dark walls", _WALLS | {"relief": "dark"}),
    "ncut": Preset("the main parts of a scene", _OBJECTS | {
        "lab": True, "smoothing": "bilateral", "sigma": 1.6, "level": 0.004, "min_size": 18,
        "method": "ncut"}),
}
