"""Two textures with the same mean and variance, and strokes on them."""

import numpy as np
from scipy import ndimage


def make_textures(shape, seed):
    """Return a uint8 image with fine grain left of a wavy boundary and coarse grain right of it."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(shape)[-2:]
    truth = 1 + (x > shape[-1] / 2 + 12 * np.sin(y / 25 + seed))
    fine, coarse = (ndimage.gaussian_filter(rng.normal(size=shape), sigma) for sigma in (0.8, 2.2))
    values = np.where(truth == 1, fine / fine.std(), coarse / coarse.std())
    return (128 + 25 * values).clip(0, 255).astype(np.uint8), truth


def draw_strokes(truth):
    """Return four horizontal strokes in each class of a 2D `truth` from `make_textures`."""
    strokes = np.zeros_like(truth)
    rows = np.linspace(0, len(truth), 6).astype(int)[1:-1]
    strokes[rows, 8:38] = 1
    strokes[rows, -38:-8] = 2
    return strokes
