"""The measurement table of a frame that does not fit in memory."""

import math
from typing import Any

import numpy as np

from ...core.measurement.shape import Table
from ...core.measurement.table import measure_regions
from ...core.runtime.compilation import Array
from ...core.runtime.progress import report_progress
from ..frames import Frame
from .labeling import is_lazy

TILE_PIXELS = 1 << 24

_MARGINS = {2: 256, 3: 64}  # pixels, by the number of axes: the widest object measured whole


def measure_frame(labels: Any, frame: Frame, nuclei: Any = None) -> Table:
    """Return `measure_regions` of a frame, reading lazy `labels` one tile at a time.

    A label that spans tiles and is wider than their margin, as a class is, gets NaN in the
    columns that cannot be pooled: its medians and shape descriptors.
    """
    if not is_lazy(labels):
        return measure_regions(labels, frame.read_image(), nuclei=nuclei)
    side = round(TILE_PIXELS ** (1 / labels.ndim))
    tile_indices = list(np.ndindex(*(math.ceil(length / side) for length in labels.shape)))
    parts = []
    whole_objects = []
    for position, tile_index in enumerate(tile_indices):
        report_progress("Measuring", position / len(tile_indices))
        start = np.multiply(tile_index, side)
        part, crossing = _measure_tile(labels, frame, nuclei, start, side)
        parts.append(part)
        whole_objects.append(crossing)
    table = _pool_parts(_concatenate_tables(parts))
    candidates = _concatenate_tables(whole_objects)
    rows = np.searchsorted(table["label"], candidates["label"])
    is_whole = candidates["num_pixels"] == table["num_pixels"][rows]
    for name, column in table.items():
        column[rows[is_whole]] = candidates[name][is_whole]
    return table


def _measure_tile(
    labels: Any, frame: Frame, nuclei: Any, start: Array, side: int
) -> tuple[Table, Table]:
    """Measure a tile, and then with its far margins the labels that continue into those."""
    box = tuple(map(slice, start, start + side + _MARGINS[labels.ndim], strict=True))
    tile_labels = np.asarray(labels[box])
    tile_nuclei = None if nuclei is None else np.asarray(nuclei[box])
    image = frame.build_image(np.asarray(frame.pixels[:, *box]), None, frame.fingerprint, {})
    core_labels = np.zeros_like(tile_labels)
    core = (slice(side),) * labels.ndim
    core_labels[core] = tile_labels[core]
    part = measure_regions(core_labels, image, nuclei=tile_nuclei, origin=start)

    margin_values = np.unique(tile_labels[tile_labels != core_labels])
    is_crossing = np.isin(tile_labels, margin_values)
    return part, measure_regions(tile_labels * is_crossing, image, nuclei=tile_nuclei, origin=start)


def _concatenate_tables(tables: list[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def _pool_parts(parts: Table) -> Table:
    """Combine the rows that describe parts of the same label."""
    label_values, rows, part_counts = np.unique(
        parts["label"], return_inverse=True, return_counts=True
    )
    order = np.argsort(rows, kind="stable")
    first_rows = np.cumsum(part_counts) - part_counts
    ndim = sum(name.startswith("centroid-") for name in parts)

    def reduce_rows(function: np.ufunc, values: Array) -> Array:
        return function.reduceat(values[order], first_rows)

    def average_rows(values: Array, weights: Array) -> Array:
        weights = np.where(np.isnan(values), 0, weights)
        with np.errstate(invalid="ignore"):  # a label without a valid pixel stays NaN
            return np.bincount(rows, np.nan_to_num(values) * weights) / np.bincount(rows, weights)

    table = {"label": label_values}
    for name, values in list(parts.items())[1:]:
        prefix, _, suffix = name.rpartition("intensity_")
        quantity, _, index = suffix.partition("-")
        weights = parts[f"{prefix}area"]
        if quantity == "bbox":
            table[name] = reduce_rows(np.minimum if int(index) < ndim else np.maximum, values)
        elif quantity in ("min", "max"):
            table[name] = reduce_rows(np.fmin if quantity == "min" else np.fmax, values)
        elif quantity in ("mean", "centroid"):
            table[name] = average_rows(values, weights)
        elif quantity == "std":
            mean_name = name.replace("_std", "_mean")
            squares = values**2 + (parts[mean_name] - table[mean_name][rows]) ** 2
            table[name] = np.sqrt(average_rows(squares, weights))
        elif quantity in ("sum", "num_pixels", "area", "nucleus_area", "cytoplasm_area"):
            table[name] = reduce_rows(np.add, np.nan_to_num(values))
        else:
            table[name] = np.where(part_counts == 1, values[order[first_rows]], np.nan)
    return table
