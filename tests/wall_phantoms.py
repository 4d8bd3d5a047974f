"""Images of cells with walls, and the score that their tests share."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.metrics import variation_of_information
from skimage.segmentation import find_boundaries


def draw_cells(shape=(192, 192), pitch=32, seed=0):
    """Return the labels of Voronoi cells on a jittered grid, `pitch` pixels apart."""
    rng = np.random.default_rng(seed)
    axes = [np.arange(pitch / 2, length, pitch) for length in shape]
    sites = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(shape))
    sites += rng.uniform(-0.3, 0.3, sites.shape) * pitch
    return KDTree(sites).query(np.argwhere(np.ones(shape)))[1].reshape(shape) + 1


def draw_walls(cells, noise=6, seed=0):
    """Return a noisy image of `cells` with bright walls, in about 40..150."""
    walls = ndimage.gaussian_filter(120.0 * find_boundaries(cells), 0.8)
    return np.random.default_rng(seed).normal(40 + walls, noise)


def compute_vi(labels, truth):
    """Return the variation of information in bits, away from label 0 and the true boundaries."""
    is_scored = (truth > 0) & ~find_boundaries(truth)
    return variation_of_information(truth[is_scored], labels[is_scored]).sum()
