"""The commands that open napari: demo and view."""

import os
import sys
from argparse import Namespace
from pathlib import Path

from ..core.runtime.optional import import_optional
from ..io.atomic import atomic_write
from .batch import run_segment
from .parser import build_parser


def run_view(options: Namespace) -> None:
    """Open the files in napari."""
    if not _has_display():
        raise OSError("There is no display to open napari on.")
    _open_viewer(options.files)


def run_demo(options: Namespace) -> None:
    """Segment a sample image, and show it if there is a display."""
    import tifffile

    from ..samples import load_tissue

    image_path = options.out / "tissue.tif"
    if not image_path.exists():
        options.out.mkdir(parents=True, exist_ok=True)
        with atomic_write(image_path) as temporary_path:
            tifffile.imwrite(temporary_path, load_tissue()[0].pixels)
    print("Segmenting a stained tissue. The first run after installing takes longer: it compiles.")
    arguments = ["--overlay", "--curve", "--table", f"--out={options.out}", "--", str(image_path)]
    if run_segment(build_parser().parse_args(["segment", *arguments])):
        raise ValueError("The demo did not finish.")
    if _has_display() and not options.no_window:
        _open_viewer([image_path], run=True)


def _open_viewer(paths: list[Path], run: bool = False) -> None:
    import_optional("qtpy.QtWidgets", "all")  # fails without a Qt binding
    from ..plugin.contributions.launch import view

    view(paths, run)


def _has_display() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ["DISPLAY", "WAYLAND_DISPLAY"]))
