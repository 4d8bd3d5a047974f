"""Acquisition artifacts for images with a known answer. A true label of 0 is not scored."""

import numpy as np
from phantoms import make_patchwork
from scipy import ndimage
from scipy.optimize import linear_sum_assignment


def make_tissue(means, seed=0, shape=(160, 160), noise=4.0):
    """Return a mosaic whose class k has the value `means[k - 1]`, and its classes."""
    truth = make_patchwork(len(means), seed, shape, patches_per_class=10)[1]
    image = np.array(means, float)[truth - 1]
    image = ndimage.gaussian_filter(image, 0.6, axes=range(len(shape)))
    return np.random.default_rng(seed).normal(image, noise), truth


def compute_mean_dice(labels, truth):
    """Return the mean Dice of the true classes, each matched to a label of its own."""
    is_scored = truth > 0
    table = np.zeros((truth.max() + 1, max(labels.max(), truth.max()) + 1))
    np.add.at(table, (truth[is_scored], labels[is_scored]), 1)
    dice = (2 * table / np.add.outer(table.sum(axis=1), table.sum(axis=0)).clip(1))[1:, 1:]
    return dice[linear_sum_assignment(dice, maximize=True)].mean()


def make_gain_field(kind, shape, amplitude, support=None):
    """Return a smooth field that spans 1 - `amplitude` to 1 + `amplitude` inside `support`."""
    grid = np.stack(np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij"), axis=-1)
    direction = np.array([0.5, -0.8, 0.4])[: len(shape)]
    field = {
        "ramp": grid @ direction,
        "vignette": -(grid**2).sum(axis=-1),
        "coil": np.exp(-((grid - direction) ** 2).sum(axis=-1) / 2),
        "wave": np.sin(2.2 * grid @ direction + 0.7),
    }[kind]
    inside = field if support is None else field[support]
    return 1 + amplitude * (2 * (field - inside.min()) / np.ptp(inside) - 1)


def draw_disc(shape, center, radius):
    """Return a blurred disc from 0 to 1 in the last two axes; in 3D, a rod."""
    rows, columns = np.indices(shape[-2:])
    disc = 1.0 * (np.hypot(rows - center[0], columns - center[1]) < radius)
    return np.broadcast_to(ndimage.gaussian_filter(disc, 1.0), shape)


def draw_scale_bar(shape):
    """Return the mask of a bar in the lower left corner, under three strokes of a caption."""
    height, width = shape
    is_drawn = np.zeros(shape, bool)
    is_drawn[height - 12 : height - 8, 8 : 8 + width // 4] = True
    for column in (12, 18, 24):
        is_drawn[height - 26 : height - 16, column : column + 2] = True
    return is_drawn
