"""Images with a known answer."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from skimage.segmentation import find_boundaries


def make_patchwork(
    class_count, seed, shape=(192, 192), color=False, noise=4.0, patches_per_class=3
):
    """Return Voronoi patches in evenly spread grays or distinct colors, with Gaussian noise."""
    rng = np.random.default_rng(seed)
    centers = rng.random((class_count * patches_per_class, len(shape))) * shape
    truth = KDTree(centers).query(np.argwhere(np.ones(shape)))[1].reshape(shape) % class_count
    if color:
        palette = 48 + 80 * rng.permutation(np.argwhere(np.ones((3, 3, 3))))[:class_count]
    else:
        palette = rng.permutation(np.linspace(20, 235, class_count))
    image = palette[truth]
    return image + rng.normal(0, noise, image.shape), truth + 1


def make_blobs(shape=(128, 128), radius=9, noise=5.0, seed=0):
    """Return bright balls on a jittered grid, apart from each other, and their labels."""
    rng = np.random.default_rng(seed)
    axes = [np.arange(1.6 * radius, size - radius, 3.2 * radius) for size in shape]
    centers = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(shape))
    centers += rng.uniform(-0.3, 0.3, centers.shape) * radius
    distances, nearest = KDTree(centers).query(np.argwhere(np.ones(shape)))
    truth = np.where(distances < radius, nearest + 1, 0).reshape(shape)
    brightness = np.r_[20, rng.uniform(120, 220, len(centers))]
    return brightness[truth] + rng.normal(0, noise, shape), truth


def make_walls(shape, preset, cell_count=30):
    """Return Voronoi cells with noisy walls, bright or dark to suit `preset`."""
    truth = make_patchwork(cell_count, 0, shape, patches_per_class=1)[1]
    image = gaussian_filter(100.0 * find_boundaries(truth), 0.7)
    image += np.random.default_rng(0).normal(0, 4, shape)
    return image if preset == "bright-walls" else 120 - image
