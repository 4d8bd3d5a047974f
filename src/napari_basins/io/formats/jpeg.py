"""JPEG, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ImageOps
from PIL.JpegImagePlugin import JpegImageFile

from ..geometry import Geometry
from ..image_file import ImageFile
from .base import check_array_memory, check_stored_size

_MAX_PIXELS_PER_BYTE = 512  # Huffman coding takes at least one bit per block of 8 × 8 pixels


def read_image(path: Path) -> ImageFile:
    """Read a JPEG file as grayscale or RGB, with its EXIF orientation applied."""
    with JpegImageFile(path) as stored:
        check_stored_size(stored.width * stored.height, path.stat().st_size, _MAX_PIXELS_PER_BYTE)
        check_array_memory((stored.height, stored.width, len(stored.getbands())), np.uint8)
        oriented = ImageOps.exif_transpose(stored)
        pixels = np.array(oriented.convert("L" if oriented.mode == "L" else "RGB"))
    return ImageFile(pixels, Geometry("YXS"[: pixels.ndim]), "jpeg")
