"""Basins on a coarser grid, for methods that draw their own outlines."""

import numpy as np

from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array


def subsample_image(image: MultichannelImage, step: int) -> MultichannelImage:
    """Keep one pixel in about `step` finest-axis pixels along each axis."""
    steps = np.round(step * image.min_spacing / image.spacing).astype(int).clip(1)
    return image.crop(tuple(slice(None, None, axis_step) for axis_step in steps))


def upsample_basins(basins: Array, source: MultichannelImage, image: MultichannelImage) -> Array:
    """Repeat the (Z, Y, X) `basins` of the subsampled `source`, so that they cover `image`.

    Pixels of the mask whose sample is outside it share one more basin, which need not be connected.
    """
    if image.mask is not None:
        basins = np.where(basins, basins, basins.max() + 1)
    steps = np.round(source.spacing / image.spacing).astype(int)
    z, y, x = (np.arange(size) // step for size, step in zip(image.grid_shape, steps, strict=True))
    rows = basins.reshape(-1, basins.shape[2]).take(x, axis=1)
    basins = rows.take(z[:, np.newaxis] * basins.shape[1] + y, axis=0)
    if image.mask is not None:
        basins *= image.mask
    return basins
