"""Detecting incomplete TIFF files, which tifffile reads as fewer planes or as zeros."""

import math
import struct
from typing import Any

import numpy as np
import tifffile

from ..base import MAX_DEFLATE_RATIO, ContentError, check_stored_size

_IMAGE_DESCRIPTION = 270  # the tag's code

# The largest factor by which each compression expands; the others have no useful bound.
_MAX_RATIOS = {
    tifffile.COMPRESSION.NONE: 1,
    tifffile.COMPRESSION.PACKBITS: 64,
    tifffile.COMPRESSION.DEFLATE: MAX_DEFLATE_RATIO,
    tifffile.COMPRESSION.ADOBE_DEFLATE: MAX_DEFLATE_RATIO,
    tifffile.COMPRESSION.LZW: 4096,  # a code of at least 9 bits stands for at most 4096 bytes
}


def check_file(file: Any) -> None:
    """Refuse a `TiffFile` that has fewer planes than its IFD chain or its description declares."""
    if not file.pages:
        raise ContentError("it is truncated or damaged: it holds no image")
    if not (file.is_ndpi or file.is_scanimage):  # these exceed 4 GB with 32-bit offsets
        file.filehandle.seek(file.pages.next_page_offset)
        stored_offset = file.filehandle.read(file.tiff.offsetsize)
        if len(stored_offset) < file.tiff.offsetsize or any(stored_offset):
            raise ContentError(f"it is truncated or damaged after page {len(file.pages)}")
        _check_description(file)
    if file.is_imagej and not file.is_ome:
        declared_count = (file.imagej_metadata or {}).get("images", 1)
        plane_count = sum(s.size // math.prod(s.keyframe.shaped[1:4]) for s in file.series)
        if plane_count < declared_count:
            raise ContentError(
                f"it is truncated: it declares {declared_count} planes, but has {plane_count}"
            )


def check_series(series: Any) -> None:
    """Refuse a `TiffPageSeries` with a missing plane, strip or tile."""
    if series.dataoffset is not None:  # contiguous and uncompressed
        check_stored_size(series.nbytes, series[0].parent.filehandle.size - series.dataoffset)
        return
    pages = list(series)
    if missing_count := sum(page is None for page in pages):
        raise ContentError(
            f"{missing_count} of its {len(pages)} planes are missing; it is truncated, or a file "
            "of its set is absent"
        )
    keyframe = series.keyframe
    segment_count = math.prod(keyframe.chunked)
    # The lower bound for one page: chroma may be subsampled, and RGB565 has a tuple of bit depths.
    pixel_count = math.prod(keyframe.shaped[: 4 if keyframe.is_subsampled else 5])
    byte_count = pixel_count * int(np.min(keyframe.bitspersample)) // 8
    for page in pages:
        offsets, byte_counts = page.dataoffsets, page.databytecounts
        if min(len(offsets), len(byte_counts)) < segment_count:
            raise ContentError(
                f"it is damaged: the declared shape {keyframe.shape} needs {segment_count:,} "
                f"strips or tiles, but {min(len(offsets), len(byte_counts)):,} are stored"
            )
        end = max(offset + length for offset, length in zip(offsets, byte_counts, strict=False))
        check_stored_size(end, page.parent.filehandle.size)
        if keyframe.compression in _MAX_RATIOS and all(byte_counts):  # an empty tile is sparse
            check_stored_size(byte_count, sum(byte_counts), _MAX_RATIOS[keyframe.compression])


def _check_description(file: Any) -> None:
    """Refuse a file that ends within its first ImageDescription, a tag that tifffile then skips.

    OME-XML is usually stored last, and the axes and spacing would be lost with it.
    """
    layout = file.tiff
    file.filehandle.seek(file.pages.first.offset)
    (tag_count,) = struct.unpack(layout.tagnoformat, file.filehandle.read(layout.tagnosize))
    entries = file.filehandle.read(tag_count * layout.tagsize)
    for code, _, length, value in struct.iter_unpack(layout.tagheaderformat, entries):
        if code == _IMAGE_DESCRIPTION and length > len(value):
            (offset,) = struct.unpack(layout.offsetformat, value)
            check_stored_size(offset + length, file.filehandle.size)
