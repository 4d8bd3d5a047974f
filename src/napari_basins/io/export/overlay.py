"""An RGB rendering of labels on their image."""

import imagecodecs
import numpy as np

from ...core.filters.normalization import compute_robust_range
from ...core.runtime.compilation import Array
from ..atomic import PathLike, atomic_write
from ..label_colors import compute_label_colors

LONGEST_SIDE = 4096  # pixels; callers subsample larger images

_FILL_OPACITY = 0.35  # chosen by eye: the label's color is clear, and the texture remains visible


def render_overlay(pixels: Array, labels: Array, rgb: bool) -> Array:
    """Return a (Y, X, 3) uint8 image of (C, Y, X) `pixels` with (Y, X) `labels` drawn on it."""
    values = pixels.astype(np.float32)
    values = np.nan_to_num(
        values if rgb else values.mean(axis=0, keepdims=True), posinf=0, neginf=0
    )
    low, high = compute_robust_range(values[:, np.newaxis], None)
    background = ((np.moveaxis(values, 0, -1) - low) / (high - low or 1)).clip(0, 1)
    edges = np.diff(labels, axis=0, append=labels[-1:]) | np.diff(labels, append=labels[:, -1:])
    opacity = (np.where(edges, 1, _FILL_OPACITY) * (labels > 0)).astype(np.float32)
    colors = compute_label_colors(np.arange(int(labels.max()) + 1))[labels]
    blended = background + opacity[..., np.newaxis] * (colors - background)
    return np.ascontiguousarray(255 * blended, np.uint8)


def save_overlay(pixels: Array, labels: Array, rgb: bool, path: PathLike) -> None:
    """Write the result of `render_overlay` as a PNG file."""
    encoded = imagecodecs.png_encode(render_overlay(pixels, labels, rgb), level=1)
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(encoded)
