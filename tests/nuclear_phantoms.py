"""Simulated nuclei and cells with known labels."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

import napari_basins as nb

# Optical densities of red, green and blue (Ruifrok and Johnston, 2001).
HEMATOXYLIN = np.array([0.65, 0.70, 0.29])
EOSIN = np.array([0.07, 0.99, 0.11])
DAB = np.array([0.27, 0.57, 0.78])


def compute_f1(labels, truth):
    return nb.compare(labels, truth, scores=["object F1"])["object F1"]


def draw_balls(shape, radii, pitch, spacing=1, seed=0):
    """Return the labels of balls on a jittered grid. `radii` is repeated over the balls."""
    extents = np.multiply(shape, spacing)
    axes = [np.arange(pitch / 2, extent - pitch / 3, pitch) for extent in extents]
    centers = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(shape))
    centers += np.random.default_rng(seed).uniform(-0.06, 0.06, centers.shape) * pitch
    distances, nearest = KDTree(centers).query(np.argwhere(np.ones(shape)) * spacing)
    is_inside = distances < np.resize(radii, len(centers))[nearest]
    return np.where(is_inside, nearest + 1, 0).reshape(shape)


def draw_arcs(length, turn, radius, lobe_count=0):
    """Return the labels of 16 tubes along circular arcs, optionally constricted into lobes."""
    pitch = int(length + 4 * radius)
    positions = np.linspace(-0.5, 0.5, int(length))
    radii = radius * (1 - 0.6 * np.sin(np.pi * (positions + 0.5) * max(lobe_count - 1, 0)) ** 2)
    pixels = np.moveaxis(np.indices((pitch, pitch)), 0, -1) - pitch / 2
    tiles = []
    for label in range(1, 17):
        angles = 0.7 * label + turn * positions
        points = np.cumsum(np.column_stack([np.sin(angles), np.cos(angles)]), axis=0)
        distances = np.linalg.norm(pixels[:, :, np.newaxis] - points + points.mean(axis=0), axis=-1)
        tiles.append(label * (distances < radii).any(axis=-1))
    return np.block([tiles[start : start + 4] for start in range(0, 16, 4)])


def expose_image(signal, noise=4.0, seed=0):
    """Return `signal` blurred by a pixel, with an offset and Gaussian noise."""
    blurred = ndimage.gaussian_filter(np.asarray(signal, float), 0.8)
    return np.random.default_rng(seed).normal(100 + blurred, noise)


def stain_tissue(*layers):
    """Return the uint8 RGB image of (concentration map, optical density vector) `layers`."""
    densities = sum(
        ndimage.gaussian_filter(np.asarray(amount, float), 0.8)[..., np.newaxis] * vector
        for amount, vector in layers
    )
    return np.random.default_rng(0).normal(245 * np.exp(-densities), 2).clip(0, 255).astype("u1")
