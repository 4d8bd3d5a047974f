"""Upgrades of a workspace's index from each released version to the next."""

from pathlib import Path
from typing import Any

import numpy as np

from ..recipes import deserialize_recipe

# Version 1 had none of these corrections, so its classes keep their labels only without them.
_VERSION_1_SETTINGS = {
    "exclude_artifacts": False,
    "clip_outliers": True,
    "correct_illumination": False,
}


def migrate_version_1(index: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return the version 2 index of a version 1 workspace that lies in `directory`."""
    layers = [_migrate_layer(dict(layer), directory) for layer in index["layers"]]
    for layer in layers:
        if layer["role"] == "annotation":
            layer |= {"names": index["names"], "locked": index["locked"]}
    model = None if index["classifier"] is None else migrate_classifier(index["classifier"])
    return {
        "version": 2,
        "recipe": model["recipe"] if model else index["recipe"],
        "layers": layers,
        "grouping": None if index["grouping"] is None else _migrate_grouping(index["grouping"]),
        "count": index["count"],
        "model": model,
        "view": _migrate_view(index["view"]) if index["view"] != {} else None,
        "thresholds": {},
    }


def _migrate_layer(layer: dict[str, Any], directory: Path) -> dict[str, Any]:
    settings = dict(layer["settings"])
    if orientation := dict(settings.pop("metadata", {})).get("napari-basins orientation"):
        settings["orientation"] = orientation
    link = None
    if layer["files"]:
        # Version 1 stored each path twice: absolute, and relative to the workspace.
        candidates = [files for files in (layer["nearby"], layer["files"]) if files]
        existing = (files for files in candidates if (directory / files[0]).exists())
        files = next(existing, candidates[0])
        link = {"files": files, "series": 0, "part": layer["part"], "checksum": layer["checksum"]}
    return {
        "role": layer["role"],
        "kind": layer["kind"],
        "settings": settings,
        "pixels": layer["pixels"],
        "link": link,
        "names": {},
        "locked": [],
        "parents": None,
    }


def _migrate_grouping(grouping: dict[str, Any]) -> dict[str, Any]:
    new_keys = {"fewest": "min_count", "finest": "finest_lut"}
    migrated = {new_keys.get(key, key): value for key, value in dict(grouping).items()}
    kind = "listed" if "luts" in migrated else "hierarchy"
    return migrated | {"kind": kind, "nuclear_counts": None}


def _migrate_view(view: dict[str, Any]) -> dict[str, Any]:
    starts, stops, _ = dict(view).get("region", (None, None, None))
    return {
        "axes": view["axes"],
        "level": view["level"],
        "crop": view["crop"],
        "region_starts": starts,
        "region_stops": stops,
        "seed_mode": view["seed mode"],
        "uses_model": False,
        "accepted_count": None,
        "intensity_range": None,
    }


def migrate_classifier(classifier: dict[str, Any]) -> dict[str, Any]:
    """Return the model index that replaces the "classifier" of a version 1 workspace."""
    recipe = deserialize_recipe(classifier["recipe"])
    calibration = dict(classifier["calibration"])
    ranges = calibration.get("ranges")
    model = {
        "recipe": classifier["recipe"],
        # Version 1 did not identify the image, and objects are fitted to each other image.
        "fitted": dict.fromkeys(
            ["normalization", "smoothing", "relief_range", "grouping", "learned"]
        ),
        "fingerprint": None,
        "channel_count": classifier["channels"],
        "is_rgb": ranges and len(ranges) < classifier["channels"],
        "count": classifier["count"],
        "classifier": None,
        "cut_height": classifier["height"],
        "merges": {},
        "names": {},
        "thresholds": {},
        "map_names": [],
    }
    if len(classifier["labels"]):
        order = np.lexsort(np.transpose(classifier["rows"])[::-1])
        scales = [calibration[f"attribute {index}"] for index in range(len(recipe.attributes))]
        model["recipe"] = classifier["recipe"] | _VERSION_1_SETTINGS
        model["fitted"] = _migrate_calibration(calibration)
        model["classifier"] = {
            "kind": "nearest-basin",
            "attributes": recipe.attributes,
            "standardization": {"scales": scales},
            "metric": recipe.metric,
            "features": classifier["rows"][order],
            "labels": classifier["labels"][order],
        }
    return model


def _migrate_calibration(calibration: dict[str, Any]) -> dict[str, Any]:
    normalization = None
    if "ranges" in calibration:
        floors = calibration.get("floors")
        normalization = {
            "ranges": calibration["ranges"],
            "floors": None if floors is None else np.ravel(floors).tolist(),
            "padding": calibration["padding"] or None,
        }
    return {
        "normalization": normalization,
        "smoothing": _migrate_smoothing(calibration),
        "relief_range": calibration.get("relief"),
        "grouping": None,
        "learned": None,
    }


def _migrate_smoothing(calibration: dict[str, Any]) -> dict[str, Any] | None:
    if "range sigma" in calibration:
        return {"kind": "bilateral", "range_sigma": calibration["range sigma"]}
    iteration_count = sum(key.startswith("gradient ") for key in calibration)
    gradients = [calibration[f"gradient {iteration}"] for iteration in range(iteration_count)]
    return {"kind": "curvature", "squared_gradients": gradients} if gradients else None
