"""Measures an annotation on its image."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from napari.layers import Labels

from ...core.image.axes import SPATIAL_AXES
from ...core.measurement.shape import Table
from ...core.measurement.table import add_csv_columns, classify_rows, measure_regions
from ...core.regions.labels import relabel_sequential
from ...core.runtime.compilation import Array
from ...core.runtime.progress import report_progress
from ..document.columns import renumber_channels
from ..document.document import Document
from ..document.source import FrameSnapshot, Source
from ..editing.annotation import get_annotation_axes
from ..layers.region import Region, find_covered_region
from .columns import get_column_titles


@dataclass(frozen=True, eq=False)
class Measurement:
    """The table of one frame.

    Attributes
    ----------
    titles : dict of str to str
        Of the columns that the panel shows, by name.
    rows : int32 array
        The labels, renumbered so that i + 1 is the object in row i.
    region : Region
        Where that frame lies in the Labels layer.
    """

    table: Table
    titles: dict[str, str]
    rows: Array
    region: Region


@dataclass(frozen=True, eq=False)
class FrameMeasurement:
    """One frame of labels to measure. Without `image`, only shapes are measured.

    `compute_nuclei` returns the nuclei that the preset `cells` found in that frame.
    `channel_names` has each measured channel by its index among the `channel_count` of the file,
    so that a column keeps its name when the layer of another channel is closed.
    """

    frame_index: tuple[int, ...]
    labels: Array
    region: Region
    spacing: Array
    unit: str | None
    image: FrameSnapshot | None = None
    channel_names: dict[int, str] = field(default_factory=dict)
    channel_count: int = 0
    compute_nuclei: Callable[[], Array] | None = None

    @classmethod
    def from_layer(cls, document: Document, layer: Labels, index: tuple[int | slice, ...]) -> Self:
        """Take a view of ``layer.data[index]``. Every channel of the image's file is measured."""
        labels = layer.data[index]
        axes = get_annotation_axes(document, layer)
        positions = _to_indices([i for axis, i in zip(axes, index, strict=True) if axis == "T"])
        layer_region = Region.from_level(layer, axes).select_frame(positions)
        source = document.source
        region = source and find_covered_region(source.image, source.axes, layer)
        if not (source and region and len(region.frame_index) == len(positions)):
            unit = Source((layer,), axes).unit
            return cls(positions, labels, layer_region, layer_region.get_spacing(), unit)

        region = region.select_frame(_to_indices(np.add(region.frame_index, positions).tolist()))
        file_channels = document.file_channels
        source = Source(tuple(file_channels.values()) or source.channels, source.axes)
        indices = list(file_channels or range(source.channel_count))
        names = source.channel_names or [f"ch{index + 1}" for index in indices]
        result = document.result
        has_nuclei = result and result.has_nuclei and document.require_result()[1] == region
        return cls(
            frame_index=region.frame_index,
            labels=labels,
            region=layer_region,
            spacing=region.get_spacing(),
            unit=source.unit,
            image=source.snapshot_frame(region),
            channel_names=dict(zip(indices, names, strict=True)),
            channel_count=document.get_file_channel_count() if file_channels else len(indices),
            compute_nuclei=partial(result.get_nuclei, document.count)
            if result and has_nuclei
            else None,
        )

    def copy_labels(self) -> Self:
        """Return this frame with labels that later edits do not change, as kernels need them."""
        return replace(self, labels=np.array(self.labels))

    def measure_labels(self) -> Measurement:
        """Return one row for each label."""
        nuclei = None
        if self.compute_nuclei:  # by position, so that they follow merged and renumbered cells
            nuclei = self.labels * (self.compute_nuclei().reshape(self.labels.shape) > 0)
        image = self.image.read_image() if self.image else None
        table = measure_regions(self.labels, image, spacing=self.spacing, nuclei=nuclei)
        table = renumber_channels(table, dict(enumerate(self.channel_names)), self.channel_count)
        titles = get_column_titles(table, self.unit, self.channel_names)
        return Measurement(table, titles, relabel_sequential(self.labels)[0], self.region)


def snapshot_all_frames(document: Document, layer: Labels) -> list[FrameMeasurement]:
    """Copy every frame of `layer`."""
    axes = get_annotation_axes(document, layer)
    lengths = [n if axis == "T" else 1 for axis, n in zip(axes, layer.data.shape, strict=True)]
    indices = (
        tuple(slice(None) if axis in SPATIAL_AXES else i for axis, i in zip(axes, p, strict=True))
        for p in np.ndindex(*lengths)
    )
    return [FrameMeasurement.from_layer(document, layer, index).copy_labels() for index in indices]


def compute_series_table(
    frames: list[FrameMeasurement], thresholds: dict[str, float], parents: dict[int, int] | None
) -> Table:
    """Return the CSV table, with one row for each label and frame.

    A time series gets the column "frame", and a tracked one "parent".
    """
    tables = []
    for position, frame in enumerate(frames):
        report_progress(f"Frame {position + 1} of {len(frames)}", position / len(frames))
        table = add_csv_columns(frame.measure_labels().table, frame.unit)
        columns = {
            f"frame {axis + 1}" if axis else "frame": np.full(len(table["label"]), index)
            for axis, index in enumerate(frame.frame_index)
        }
        tables.append(columns | table)
    # Only the frame that was segmented has the columns of nuclei.
    table = {
        name: np.concatenate(
            [part.get(name, np.full(len(part["label"]), np.nan)) for part in tables]
        )
        for name in max(tables, key=len)
    }
    if parents is not None:
        table["parent"] = np.array(
            [parents.get(label, 0) for label in table["label"].tolist()], int
        )
    return table | classify_rows(table, thresholds)


def add_label_properties(table: Table, names: dict[int, str], locked: set[int]) -> Table:
    """Return `table` with the columns "name" and "locked" after "label"."""
    labels = table["label"]
    properties = {
        "label": labels,
        "name": np.array([names.get(label, "") for label in labels.tolist()], object),
        "locked": np.isin(labels, list(locked)),
    }
    return {name: table[name] for name in table if name.startswith("frame")} | properties | table


def _to_indices(positions: list[int | slice]) -> tuple[int, ...]:
    return tuple(position for position in positions if isinstance(position, int))
