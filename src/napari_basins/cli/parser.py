"""The commands and their options. This module imports no array library."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path
from typing import Literal

from ..core.pipeline.presets import PRESETS

EXTRAS = {
    "table": "measurements: a CSV file for each image, one for all, a summary and a contact sheet",
    "overlay": "a PNG of the labels on the image",
    "curve": "a PNG of the assessment curve",
    "geojson": "the outlines as GeoJSON, for QuPath",
    "roi": "the outlines as an ROI set, for ImageJ",
}
MAPS: dict[Literal["relief", "foreground"], str] = {
    "relief": "boundary map",
    "foreground": "foreground probability",
}

_PATTERN_HELP = "a directory of files named like the images, or a path with {name} in it"


def build_parser() -> ArgumentParser:
    """Return the parser. Each command sets `handler` to "module:function" in this package."""
    parser = ArgumentParser(
        prog="napari-basins", description="Segment images into classes or objects."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module, add_options, summary in (
        (
            "demo",
            "viewer",
            _add_demo_options,
            "segment a sample, and show it if there is a display",
        ),
        ("view", "viewer", _add_view_options, "open files in napari, with the panel docked"),
        ("segment", "batch", _add_segment_options, "write the labels of files and directories"),
        ("fit", "batch", _add_fit_options, "save a model, from images and optionally their labels"),
        ("export", "batch", _add_export_options, "write a training set for another tool"),
        ("interpolate", "labels", _add_interpolate_options, "fill in between annotated slices"),
        ("compare", "labels", _add_compare_options, "score labels against ground truth"),
    ):
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        command.set_defaults(handler=f"{module}:run_{name}")
        add_options(command)
    return parser


def _add_demo_options(parser: ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("basins-demo"), metavar="DIR")
    parser.add_argument("--no-window", action="store_true", help="only write the files")


def _add_view_options(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")


def _add_segment_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="the directory for the results"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace results that exist")
    _add_input_options(parser)
    _add_method_options(parser)
    add = parser.add_argument_group("outputs besides the labels").add_argument
    for extra, description in EXTRAS.items():
        add(f"--{extra}", action="store_true", help=description)
    add = parser.add_argument_group("time series and large images").add_argument
    add("--track", action="store_true", help="let each object keep its label from frame to frame")
    add("--chunk", type=_parse_count, metavar="SIDE", help="work in chunks, on any image")
    add("--scheduler", metavar="ADDRESS", help="compute chunks on this dask.distributed cluster")


def _add_fit_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="FILE", help="the .basins-model file to write")
    add("--overwrite", action="store_true", help="replace it if it exists")
    add("--labels", metavar="PATTERN", help=f"strokes or corrected objects: {_PATTERN_HELP}")
    _add_names_option(parser)
    _add_input_options(parser)
    _add_method_options(parser)


def _add_export_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, required=True, metavar="DIR", help="a new directory")
    add("--labels", required=True, metavar="PATTERN", help=_PATTERN_HELP)
    add("--format", required=True, choices=["cellpose", "stardist", "nnunet"])
    add("--objects", action="store_true", help="for nnunet: the labels are objects, not classes")
    _add_names_option(parser)
    _add_input_options(parser)


def _add_interpolate_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, metavar="LABELS", help="a label file, annotated every few slices")
    add("--out", type=Path, required=True, metavar="FILE", help="the label file to write")
    add("--overwrite", action="store_true", help="replace it if it exists")
    add("--axis", type=str.upper, choices=[*"TZYX"], help="by default the one with empty slices")


def _add_compare_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, metavar="LABELS")
    add("truths", nargs="+", type=Path, metavar="TRUTH", help="one file for each annotator")
    add("--mask", type=Path, help="only the pixels that are not 0 in this file count")
    add("--json", action="store_true", help="print the scores as JSON")


def _add_input_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("inputs").add_argument
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="images, or directories of them")
    add_keys = partial(add, nargs="+", action="extend", type=_parse_key, metavar="INDEX_OR_NAME")
    add_keys("--series", help="the scenes, positions or wells of each file, from 0; by default all")
    add_keys("--channel", help="the channels to use, from 0; by default all")
    add("--axes", help="what the axes of each image mean, such as ZYX, CYX or TYX")


def _add_method_options(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("method").add_argument
    presets = "; ".join(f"{name} ({preset.job})" for name, preset in PRESETS.items())
    add("--recipe", metavar="NAME_OR_FILE", help=f"a TOML file, a model, or one of: {presets}")
    add("--like", metavar="FILE", help="apply a model or a workspace")
    add("--count", type=_parse_count, metavar="N", help="how many labels; by default as suggested")
    add("--spacing", nargs="+", metavar="STEP", help="the pixel size along [Z] Y X")
    add(
        "--nuclear-channel",
        type=_parse_key,
        metavar="INDEX_OR_NAME",
        help="for nuclei and cells, among the channels in use; by default it is detected",
    )
    add(
        "--positive",
        nargs="+",
        action="extend",
        type=_parse_threshold,
        metavar="COLUMN=MIN",
        help="call an object positive if these columns of the table reach these values",
    )
    for name, description in MAPS.items():
        add(f"--{name}", metavar="PATTERN", help=f"another tool's {description}: {_PATTERN_HELP}")
        add(f"--{name}-channel", type=int, metavar="INDEX", help="its channel, if it has several")


def _add_names_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--names",
        nargs="+",
        action="extend",
        type=_parse_name,
        metavar="LABEL=NAME",
        help="the names of the classes",
    )


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"must be an integer of at least 1, not {text!r}")
    return int(text)


def _parse_key(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _parse_name(text: str) -> tuple[int, str]:
    label, _, name = text.partition("=")
    if not label.isdecimal() or not name:
        raise ArgumentTypeError(f"must be like 1=Stroma, not {text!r}")
    return int(label), name


def _parse_threshold(text: str) -> tuple[str, float]:
    column, _, value = text.rpartition("=")
    try:
        if column and math.isfinite(float(value)):
            return column, float(value)
    except ValueError:
        pass
    raise ArgumentTypeError(f"must be like intensity_mean-1=500, not {text!r}")
