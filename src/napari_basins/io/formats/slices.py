"""Numbered 2D files as one volume."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..image_file import ImageFile
from .base import check_array_memory
from .registry import get_suffix

_NUMBER = re.compile(r"\d+")


def group_numbered_files(paths: Iterable[Path]) -> list[dict[int, Path]]:
    """Group files whose paths differ in one number only, and sort each group by that number.

    If several numbers vary, the slice number is the one after a "z", or else the last. A file
    without a number is a group of its own.
    """
    paths_by_pattern = defaultdict(list)
    for path in paths:
        text_parts = tuple(_NUMBER.split(_get_stem(path)))
        paths_by_pattern[path.parent, get_suffix(path), text_parts].append(path)
    groups: dict[object, dict[int, Path]] = defaultdict(dict)
    for (_, _, text_parts), members in paths_by_pattern.items():
        rows = [_NUMBER.findall(_get_stem(path)) or ["0"] for path in members]
        varying = [i for i, column in enumerate(zip(*rows, strict=True)) if len(set(column)) > 1]
        after_z = [index for index in varying if text_parts[index].lower().endswith("z")]
        field_index = (after_z or varying or [0])[-1]
        for path, row in zip(members, rows, strict=True):
            number = int(row.pop(field_index))
            group = groups[members[0], *row]
            (groups[path] if number in group else group)[number] = path  # "1" beside "01"
    return [dict(sorted(group.items())) for group in groups.values()]


def read_slices(paths: Sequence[Path], read_file: Callable[[Path], ImageFile]) -> ImageFile:
    """Stack 2D files along a new first axis Z: in numeric order if they are numbered."""
    groups = group_numbered_files(paths)
    if len(groups) == 1:
        _check_consecutive(groups[0])
        paths = list(groups[0].values())
    first = read_file(paths[0])
    if {"Z", "T"} & set(first.axes):
        raise ValueError(f"{paths[0].name} has the axes {first.axes}, but a slice must be 2D.")
    check_array_memory((len(paths), *first.data.shape), first.data.dtype)
    volume = np.empty((len(paths), *first.data.shape), first.data.dtype)
    for index, path in enumerate(paths):
        pixels = read_file(path).data if index else first.data
        if (pixels.shape, pixels.dtype) != (first.data.shape, first.data.dtype):
            raise ValueError(
                f"{path.name} is {pixels.dtype} with shape {pixels.shape}, but {paths[0].name} is "
                f"{first.data.dtype} with shape {first.data.shape}, so they form no volume."
            )
        volume[index] = pixels
    geometry = replace(first.geometry, axes="Z" + first.axes)
    return replace(first, data=volume, geometry=geometry, coarser=())


def _check_consecutive(paths_by_number: dict[int, Path]) -> None:
    pairs = list(pairwise(paths_by_number))
    step = min((after - before for before, after in pairs), default=1)
    for before, after in pairs:
        if after - before != step:
            raise ValueError(
                f"Slices are missing between {paths_by_number[before].name} and "
                f"{paths_by_number[after].name}."
            )


def _get_stem(path: Path) -> str:
    return path.name[: len(path.name) - len(get_suffix(path))]
