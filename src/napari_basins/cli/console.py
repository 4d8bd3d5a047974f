"""Behavior that the commands share."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tqdm import tqdm

from ..core.runtime.progress import ProgressMonitor, use_monitor
from ..io.atomic import check_writable


@contextmanager
def print_warnings() -> Iterator[None]:
    """Print each distinct warning to stderr as a plain line."""
    print_once = cache(lambda text: tqdm.write(text, sys.stderr))
    with use_monitor(ProgressMonitor(on_warning=print_once)):
        yield


def check_output_file(path: Path, overwrite: bool) -> None:
    """Create the directory of `path`, and raise before any work if the file cannot be written."""
    if path.is_dir() and path.suffix != ".zarr":
        raise IsADirectoryError(f"--out must name a file, but {str(path)!r} is a directory.")
    if path.exists() and not overwrite:
        raise FileExistsError(f"{str(path)!r} exists. Choose another --out, or pass --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)
    check_writable(path.parent)
