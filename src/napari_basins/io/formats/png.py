"""PNG, through libpng: Pillow would reduce 16-bit color to 8 bits."""

from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from PIL.PngImagePlugin import PngImageFile

from ...core.runtime.progress import emit_warning
from ..geometry import Geometry
from ..image_file import ImageFile
from .base import MAX_DEFLATE_RATIO, check_array_memory, check_stored_size


def read_image(path: Path) -> ImageFile:
    """Read a PNG file without its alpha channel. A palette gives its colors."""
    with PngImageFile(path) as header:
        min_byte_count = header.width * header.height // 8
        check_stored_size(min_byte_count, path.stat().st_size, MAX_DEFLATE_RATIO)
        check_array_memory((header.height, header.width, len(header.getbands())), np.uint8)
        if header.n_frames > 1:
            emit_warning(f"{path.name} has {header.n_frames} frames. Only the first is read.")
    pixels = imagecodecs.png_decode(path.read_bytes())
    if pixels.ndim == 3:
        pixels = pixels[..., :3] if pixels.shape[2] > 2 else pixels[..., 0]
    return ImageFile(pixels, Geometry("YXS"[: pixels.ndim]), "png")


def read_palette_indices(path: Path, image: ImageFile) -> ImageFile:
    """Return `image`, which was read from `path`, with palette indices in place of its colors."""
    with PngImageFile(path) as stored:
        if stored.mode != "P":
            return image
        indices = np.array(stored)
        palette = np.reshape(stored.getpalette() or (), (-1, 3)) / 255
    colors = {label: (*palette[label].tolist(),) for label in np.unique(indices).tolist() if label}
    return replace(image, data=indices, geometry=Geometry("YX"), label_colors=colors)
