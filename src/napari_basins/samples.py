"""Sample images that need no download."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage import data
from skimage.segmentation import find_boundaries

from .core.runtime.compilation import Array

# The generated stack. Lengths are in micrometers, and triples are in the order Z, Y, X.
_SHAPE = (40, 192, 192)
_SPACING = (0.5, 0.25, 0.25)
_GRID_SHAPE = (4, 4)  # nuclei along Y and X
_GRID_STEP = 12
_CENTER_DEPTH = 10
_MAX_CENTER_OFFSET = (3, 1.8, 1.8)
_RADIUS_RANGE = (3.6, 5.2)
_SPOT_RADIUS = 2**0.5
_BLUR_SIGMA = 0.2
_BACKGROUND_INTENSITY = 200
_NUCLEUS_INTENSITY = 1000
_SPOT_INTENSITY = 1800
_CAMERA_GAIN = 10  # counts per photon

# The generated 2D fields. Lengths are in pixels.
_FIELD_SIDE = 352
_CELL_STEP = 44
_CELL_RADIUS_RANGE = (18, 25)
_NUCLEUS_RADIUS_RANGE = (8, 10)
_FRAME_COUNT = 12
_STEP_SIGMA = 1.5

_CT_SHAPE = (32, 160, 192)
_CT_SPACING = (3.0, 1.0, 1.0)  # millimeters
_CT_NOISE = 12  # Hounsfield units


class Sample(NamedTuple):
    """Pixels, and the settings of their napari layer."""

    pixels: Array
    settings: dict[str, Any]


def load_tissue() -> list[Sample]:
    """Return colonic glands, stained brown for FHL2 and blue for nuclei."""
    return [Sample(data.immunohistochemistry(), {"name": "tissue", "rgb": True})]


def load_coins() -> list[Sample]:
    """Return coins on an unevenly lit background."""
    return [Sample(data.coins(), {"name": "coins"})]


def generate_nuclei() -> list[Sample]:
    """Return an anisotropic stack of ellipsoidal nuclei, each with a bright spot."""
    rng = np.random.default_rng(0)
    positions = np.moveaxis(np.indices(_SHAPE, np.float32), 0, -1) * np.array(_SPACING, np.float32)
    volume = np.full(_SHAPE, _BACKGROUND_INTENSITY, np.float32)
    for grid_index in np.ndindex(_GRID_SHAPE):
        center = np.array([_CENTER_DEPTH, *(np.add(grid_index, 0.5) * _GRID_STEP)])
        offsets = positions - (center + rng.uniform(-1, 1, 3) * _MAX_CENTER_OFFSET)
        radii = rng.uniform(*_RADIUS_RANGE, 3)
        volume[((offsets / radii) ** 2).sum(axis=-1) < 1] = _NUCLEUS_INTENSITY
        spot_offsets = offsets - rng.uniform(-1, 1, 3)
        volume[(spot_offsets**2).sum(axis=-1) < _SPOT_RADIUS**2] = _SPOT_INTENSITY
    blurred = ndimage.gaussian_filter(volume, np.divide(_BLUR_SIGMA, _SPACING))
    pixels = rng.poisson(blurred / _CAMERA_GAIN) * _CAMERA_GAIN
    return [Sample(pixels.astype(np.uint16), {"name": "nuclei", "scale": _SPACING, "units": "um"})]


def generate_cells(seed: int = 0) -> list[Sample]:
    """Return cells in three channels: DNA, cytoplasm, and a marker that a third of them have."""
    rng = np.random.default_rng(seed)
    centers = _place_centers(rng)
    distances, nearest = _find_nearest_centers(centers)
    is_cell = distances < rng.uniform(*_CELL_RADIUS_RANGE, len(centers))[nearest]
    is_nucleus = distances < rng.uniform(*_NUCLEUS_RADIUS_RANGE, len(centers))[nearest]
    is_membrane = find_boundaries(nearest * is_cell + is_cell) & is_cell
    is_positive = rng.random(len(centers)) < 1 / 3
    marker = (np.where(is_positive, 0.8, 0.1) * rng.uniform(0.7, 1.3, len(centers)))[nearest]
    signal = np.stack([is_nucleus, 0.4 * is_cell + 0.5 * is_membrane, marker * is_cell])
    return [Sample(_simulate_camera(signal, rng), {"name": "cells", "axis_labels": list("cyx")})]


def generate_time_lapse() -> list[Sample]:
    """Return nuclei that wander, of which one divides."""
    rng = np.random.default_rng(0)
    centers = _place_centers(rng)
    radii = rng.uniform(*_NUCLEUS_RADIUS_RANGE, len(centers))
    frames = []
    for time in range(_FRAME_COUNT):
        if time == _FRAME_COUNT // 2:
            parent = len(centers) // 2 + 3
            offset = np.array([radii[parent], 0])
            centers = np.vstack([centers, centers[parent] + offset])
            centers[parent] -= offset
            radii[parent] *= 0.72
            radii = np.append(radii, radii[parent])
        distances, nearest = _find_nearest_centers(centers)
        frames.append(distances < radii[nearest])
        centers = centers + rng.normal(0, _STEP_SIGMA, centers.shape)
    pixels = _simulate_camera(np.array(frames), rng)
    return [Sample(pixels, {"name": "time-lapse", "axis_labels": list("tyx")})]


def generate_ct() -> list[Sample]:
    """Return a torso in Hounsfield units, with a lesion beside the spine."""
    z, y, x = np.indices(_CT_SHAPE) * np.reshape(_CT_SPACING, (3, 1, 1, 1))
    torso = np.hypot((y - 80) / 62, (x - 96) / 86)
    volume = np.select([torso < 0.85, torso < 1], [45.0, -100], -1000)
    volume[np.hypot(y - 112, x - 96) < 13] = 600
    volume[np.hypot(np.hypot(y - 78 - 0.2 * (z - 48), x - 72) / 24, (z - 48) / 34) < 1] = 105
    volume = ndimage.gaussian_filter(volume, (0, 0.7, 0.7))
    pixels = np.random.default_rng(0).normal(volume, _CT_NOISE).astype(np.int16)
    settings = {"scale": _CT_SPACING, "units": "mm", "contrast_limits": (-160, 240)}
    return [Sample(pixels, {"name": "CT", **settings})]


def _place_centers(rng: np.random.Generator) -> Array:
    """Return (n, 2) points on a jittered grid over the field."""
    grid = np.argwhere(np.ones([_FIELD_SIDE // _CELL_STEP] * 2)) + 0.5
    return (grid + rng.uniform(-0.18, 0.18, grid.shape)) * _CELL_STEP


def _find_nearest_centers(centers: Array) -> tuple[Array, Array]:
    """Return each pixel's distance to the nearest center, and that center's index."""
    return KDTree(centers).query(np.moveaxis(np.indices((_FIELD_SIDE,) * 2), 0, -1))


def _simulate_camera(signal: Array, rng: np.random.Generator) -> Array:
    """Blur planes of `signal`, 1 for a nucleus, and add background and shot noise."""
    blurred = ndimage.gaussian_filter(signal.astype(np.float32), (0, 1, 1))
    counts = _BACKGROUND_INTENSITY + _NUCLEUS_INTENSITY * blurred
    return (rng.poisson(counts / _CAMERA_GAIN) * _CAMERA_GAIN).astype(np.uint16)
