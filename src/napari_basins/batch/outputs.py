"""The files that a batch writes for each image."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.measurement.shape import Table
from ..core.measurement.table import add_csv_columns, classify_rows
from ..core.runtime.compilation import Array
from ..core.runtime.memory import check_memory
from ..io.export.overlay import LONGEST_SIDE, render_overlay, save_overlay
from ..io.export.tables import save_table
from ..io.image_file import ImageFile
from ..io.label_files import read_labels, write_labels
from .chunked.labeling import is_lazy
from .chunked.measuring import measure_frame
from .chunked.scheduling import use_scheduler
from .frames import FrameIndex
from .report.summary import THUMBNAIL_SIDE, ImageSummary, encode_thumbnail, summarize_frame
from .series import SegmentedImage
from .task import Task

_OUTLINE_BYTES_PER_PIXEL = 16  # the peak memory of tracing outlines


class OutputWriter:
    """Writes the outputs of one image.

    `source` is the image as read, and `segmented` holds its standard layout. Label files are in
    the layout of `source`.
    """

    def __init__(self, source: ImageFile, segmented: SegmentedImage, task: Task) -> None:
        self._source = source
        self._segmented = segmented
        self._frames = segmented.frames
        self._task = task
        self._arrays = {"labels": segmented.labels, "nuclei": segmented.nuclei}
        self._model = task.model
        self._names = self._model.names if self._model and self._model.finds_classes else {}

    def write_output(self, kind: str, path: Path) -> None:
        """Write the output of a kind in `OUTPUT_TEMPLATES` to `path`, in a staging directory."""
        uses_chunks = is_lazy(self._segmented.labels)
        with use_scheduler(self._task.scheduler) if uses_chunks else nullcontext():
            match kind:
                case "labels" | "nuclei":
                    if uses_chunks and kind == "labels" and self._arrays["nuclei"] is not None:
                        self._compute_compartments(path.with_name(".compartments.ome.zarr"))
                    labels = self._source.restore_label_layout(self._arrays[kind])
                    write_labels(path, labels, self._source, self._names)
                    if uses_chunks:  # so that the chunks are segmented only once
                        self.reuse_output(kind, path)
                case "table":
                    save_table(self._concatenate_tables(), path)
                case "summary":
                    self._summarize_image().save(path)
                case "overlay":
                    save_overlay(*self._read_preview(LONGEST_SIDE), self._frames.is_rgb, path)
                case "curve":
                    self._write_curve(path)
                case "roi" | "geojson":
                    self._write_outlines(kind, path)

    def reuse_output(self, kind: str, path: Path) -> None:
        """If `path` is a label file, derive the remaining outputs from it."""
        if kind in self._arrays:
            self._arrays[kind] = read_labels(path, like=self._source).standardize_layout().data

    def _compute_compartments(self, path: Path) -> None:
        """Compute lazy cells and nuclei in one pass, into a store whose lowest bit marks nuclei."""
        image = self._frames.image
        write_labels(path, 2 * self._arrays["labels"] + (self._arrays["nuclei"] > 0), image)
        compartments = read_labels(path, like=image).data
        self._arrays["labels"] = compartments // 2
        self._arrays["nuclei"] = compartments // 2 * (compartments % 2)

    @cached_property
    def _frame_tables(self) -> list[Table]:
        return [self._measure_frame(index) for index in self._frames]

    def _measure_frame(self, index: FrameIndex) -> Table:
        label_index = self._frames.get_label_index(index)
        nuclei = self._arrays["nuclei"]
        table = measure_frame(
            self._arrays["labels"][label_index],
            self._frames[index],
            None if nuclei is None else nuclei[label_index],
        )
        table = add_csv_columns(table, self._source.unit)
        labels = table["label"].tolist()
        if self._names:
            table["name"] = np.array([self._names.get(label, "") for label in labels], str)
        if (parents := self._segmented.parents) is not None:
            table["parent"] = np.array([parents.get(label, 0) for label in labels], int)
        return table | classify_rows(table, self._task.get_thresholds())

    def _concatenate_tables(self) -> Table:
        tables = self._frame_tables
        columns = {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
        if not self._frames.time_shape:
            return columns
        row_counts = [len(table["label"]) for table in tables]
        return {"frame": np.repeat(np.arange(len(tables)), row_counts)} | columns

    def _summarize_image(self) -> ImageSummary:
        pixel_count = math.prod(self._frames.label_shape) // len(self._frames)
        class_names = self._get_class_names()
        rows = [summarize_frame(table, pixel_count, class_names) for table in self._frame_tables]
        if self._frames.time_shape:
            rows = [{"frame": position} | row for position, row in enumerate(rows)]
        pixels, labels = self._read_preview(2 * THUMBNAIL_SIDE)
        finite_values = pixels[np.isfinite(pixels)]
        return ImageSummary(
            rows=rows,
            has_shared_classes=self._model is not None and self._model.finds_classes,
            contrast=float(finite_values.std(dtype=float)) if finite_values.size else 0.0,
            thumbnail=encode_thumbnail(render_overlay(pixels, labels, self._frames.is_rgb)),
        )

    def _get_class_names(self) -> Mapping[int, str] | None:
        """Return the name of each class, by default its label; None for objects."""
        if not self._task.recipe_or_model.finds_classes:
            return None
        labels = {label for table in self._frame_tables for label in table["label"].tolist()}
        labels.update(self._names)
        return {label: self._names.get(label) or str(label) for label in sorted(labels)}

    def _read_preview(self, max_side: int) -> tuple[Array, Array]:
        """Return (C, Y, X) pixels and (Y, X) labels of the first frame's middle plane."""
        index = self._frames.first_index
        labels = self._arrays["labels"][self._frames.get_label_index(index)]
        step = math.ceil(max(labels.shape[-2:]) / max_side)
        plane = (len(labels) // 2,) * (labels.ndim - 2) + np.s_[::step, ::step]
        return np.asarray(self._frames[index].pixels[:, *plane]), np.asarray(labels[plane])

    def _write_curve(self, path: Path) -> None:
        from ..io.export.figures import save_curve  # matplotlib is slow to import

        assert self._segmented.curve is not None
        save_curve(self._segmented.curve, path, self._segmented.count)

    def _write_outlines(self, kind: str, path: Path) -> None:
        from ..io.export.geojson import save_geojson  # scikit-image is slow to import

        labels = self._arrays["labels"]
        if is_lazy(labels):
            required_bytes = _OUTLINE_BYTES_PER_PIXEL * labels.size
            check_memory(required_bytes, "Tracing the whole image", f"Omit --{kind}.")
        if kind == "roi":
            write_labels(path, labels, self._frames.image, self._names)
        else:
            save_geojson(np.asarray(labels), self._frames.image.label_axes, path, self._names)
