"""What the format modules share: series, errors and size checks."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...core.image.axes import rearrange_axes
from ...core.runtime.memory import check_memory
from ...core.runtime.progress import CancelledError
from ..image_file import ImageFile

MAX_DEFLATE_RATIO = 1032  # the limit of the format, from zlib's technical details

_MAX_TITLE_LENGTH = 48  # characters of a series title that go into a file name


class ContentError(ValueError):
    """A file's content is refused. The message continues "Cannot read NAME: "."""


class SeriesSource(NamedTuple):
    """An unread series; see `Series` for its name and description."""

    name: str
    description: str
    read_image: Callable[[], ImageFile]


def create_series_source(
    index: int, title: str, shape: Sequence[int], read_image: Callable[[], ImageFile]
) -> SeriesSource:
    """Return a source that is named by its index and the `title` that the file gives it."""
    name = f"s{index}_{sanitize_name(title)[-_MAX_TITLE_LENGTH:]}".rstrip("_")
    size = " × ".join(map(str, shape)) or "missing"
    return SeriesSource(name, f"{title} ({size})".lstrip(), read_image)


def sanitize_name(text: str) -> str:
    """Return `text` with only the characters that every file system accepts."""
    return re.sub(r"[^\w-]+", "_", text).strip("_")


@contextmanager
def translate_errors(file_name: str, format_title: str) -> Iterator[None]:
    """Turn the errors of a format's library into a ValueError that names the file and the cause."""
    try:
        yield
    except ImportError, PermissionError, CancelledError, Warning:
        raise
    except MemoryError as error:
        raise MemoryError(f"Cannot read {file_name}: {error}") from error
    except ContentError as error:
        raise ValueError(f"Cannot read {file_name}: {error}.") from error
    except Exception as error:  # each library has its own errors for a damaged file
        last_line = (str(error).strip() or type(error).__name__).splitlines()[-1].rstrip(".")
        raise ValueError(
            f"Cannot read {file_name}: it is truncated, damaged or not a supported "
            f"{format_title} file ({last_line})."
        ) from error


def check_stored_size(byte_count: int, stored_byte_count: int, max_ratio: int = 1) -> None:
    """Refuse a header that declares `byte_count` bytes, if the stored bytes cannot expand to it."""
    if byte_count > stored_byte_count * max_ratio:
        raise ContentError(
            f"it is truncated or damaged. Its header declares {byte_count:,} bytes of data, but "
            f"only {max(stored_byte_count, 0):,} are stored"
        )


def count_bytes(shape: Sequence[int], dtype: DTypeLike) -> int:
    """Return the size of an array, without overflow."""
    return math.prod(map(int, shape)) * np.dtype(dtype).itemsize


def check_array_memory(shape: Sequence[int], dtype: DTypeLike) -> None:
    """Raise a MemoryError unless an array of the declared shape fits in memory."""
    check_memory(
        count_bytes(shape, dtype),
        f"the declared shape {tuple(map(int, shape))}",
        "Convert the image to OME-Zarr to have it processed in chunks.",
    )


def arrange_tzyx(image: ImageFile, needs_depth: bool = False) -> tuple[Any, str]:
    """Return the data of a single-channel image on a subset of "TZYX", and that subset.

    Several T axes are merged; without a Z axis, the last of them becomes Z. With `needs_depth`, a
    missing Z axis is inserted with length 1.
    """
    axes = image.axes
    if axes.count("T") > 1 and "Z" not in axes:
        axes = "Z".join(axes.rsplit("T", 1))
    spatial_axes = "ZYX" if needs_depth or "Z" in axes else "YX"
    data = rearrange_axes(image.data, axes, "T" * axes.count("T") + spatial_axes)
    if "T" not in axes:
        return data, spatial_axes
    return data.reshape(-1, *data.shape[-len(spatial_axes) :]), "T" + spatial_axes
