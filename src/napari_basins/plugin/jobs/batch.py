"""Applies what was tuned on one crop or frame to the whole image, or to a directory."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from napari.layers import Labels, Layer

from ...batch.chunked.scheduling import use_scheduler
from ...batch.companions import FilePattern, exclude_companions
from ...batch.inputs import find_inputs
from ...batch.maps import MapSource
from ...batch.runner import Report, format_summary, segment_inputs
from ...batch.series import segment_file
from ...batch.task import Task
from ...core.image.axes import CHANNEL_AXES
from ...core.image.maps import MapName
from ...core.pipeline.model import Model
from ...core.runtime.optional import import_optional
from ...core.runtime.progress import report_progress
from ...io.discovery import get_image_name
from ...io.images import read
from ...io.label_files import read_labels, write_labels
from ...io.model.archive import save_model
from ..document.document import Change, Document
from ..document.models import ModelSnapshot
from ..document.registry import DocumentRegistry
from ..document.source import Source
from ..layers.geometry import get_level_data
from ..layers.metadata import ORIGIN_KEY, FileOrigin, get_base_name, get_file_origin
from ..layers.previews import PREVIEW_ROLE
from ..layers.region import Region
from ..layers.tracked_labels import is_editable
from .notifications import show_info, show_warning
from .runner import Job, JobRunner

_MAX_LISTED_FAILURES = 10


class BatchCommands:
    """Commands on the model of the active document. Only Cancel stops their jobs."""

    def __init__(
        self, documents: DocumentRegistry, runner: JobRunner, saving_runner: JobRunner
    ) -> None:
        self._saving_runner = saving_runner
        self._documents = documents
        self.runner = runner

    def save_model(self, path: Path) -> None:
        """Write the model of what is on screen."""
        snapshot = ModelSnapshot.from_document(self._documents.active)
        self._saving_runner.submit(
            Job(
                lambda: save_model(snapshot.build_model(), path),
                lambda _: show_info(f"Saved {path.name}."),
            )
        )

    def needs_output_file(self) -> bool:
        """Return whether the whole image is labeled in chunks, which go to disk."""
        document = self._documents.active
        result, _ = document.require_result()
        return Task(result.recipe).uses_chunks(document.require_source().to_image_file())

    def apply_to_whole_image(
        self, path: Path | None = None, on_done: Callable[[Document, Labels], object] | None = None
    ) -> None:
        """Label all frames at full resolution; into an OME-Zarr at `path`, if that is given."""
        document = self._documents.active
        snapshot = ModelSnapshot.from_document(document)
        source = _get_segmented_source(document)
        if source.basins is not None:
            raise ValueError("Your own basins cover one frame. Set Own basins to none first.")
        # All of the file's channels make the frame that the model recognizes as its own.
        file_channels = document.file_channels
        if snapshot.channels and file_channels:
            layers = tuple(file_channels.values())
            indices = tuple(layers.index(layer) for layer in source.channels)
            source = replace(source, channels=layers)
            snapshot = replace(snapshot, channels=indices)
        image = source.to_image_file()
        region = Region.from_level(source.image, source.axes)
        mask = None
        if (layer := document.require_source().mask) is not None:
            mask = _snapshot_layer(layer, region, path is not None).reshape(image.label_shape) != 0
        maps = {
            name: _snapshot_layer(layer, region, path is not None).reshape(image.label_shape)
            for name, layer in source.maps.items()
        }

        def compute_levels() -> tuple[list[Any], Model]:
            model = snapshot.build_model()
            labels = segment_file(image, Task(model), mask, maps).labels
            if path is None:
                return [np.asarray(labels)], model
            with use_scheduler(None):
                write_labels(path, labels, image)
            written = read_labels(path, like=image)
            return [written.data, *written.coarser], model

        def show_levels(value: tuple[list[Any], Model]) -> None:
            layer = self._add_labels(document, region, path, value)
            if on_done and layer in document.labels:
                on_done(document, layer)

        self.runner.submit(Job(compute_levels, show_levels))

    def apply_to_directory(self, input_directory: Path, output_directory: Path) -> None:
        """Write labels and a table for each image in `input_directory`."""
        document = self._documents.active
        snapshot = ModelSnapshot.from_document(document)
        source = _get_segmented_source(document)
        layout = _LayerLayout.from_source(source)
        map_sources = {name: _infer_map_source(source, name) for name in source.maps}

        def segment_directory() -> list[Report]:
            task = Task(snapshot.build_model(), extras=("table",), map_sources=map_sources)
            task = layout.apply_overrides(task)
            inputs = find_inputs([input_directory], output_directory)
            inputs = exclude_companions(inputs, [each.pattern for each in map_sources.values()])
            reports = []
            for report in segment_inputs(inputs, output_directory, task):
                reports.append(report)
                report_progress(f"{len(reports)} of {len(inputs)}", len(reports) / len(inputs))
            return reports

        self.runner.submit(Job(segment_directory, partial(_show_summary, output_directory)))

    def _add_labels(
        self, document: Document, region: Region, path: Path | None, value: tuple[list[Any], Model]
    ) -> Labels:
        levels, model = value
        channel_axes = np.flatnonzero(region.match_axes(CHANNEL_AXES)[region.output_axes])
        levels = [np.expand_dims(level, tuple(channel_axes.tolist())) for level in levels]
        layer = Labels(
            levels if len(levels) > 1 else levels[0],
            name=f"{get_base_name(region.image)} whole",
            opacity=0.5,
            metadata={ORIGIN_KEY: FileOrigin((str(path.resolve()),))} if path else {},
            **region.get_output_geometry(),
        )
        if document not in self._documents:  # its image was closed in the meantime
            document = self._documents.create_document(document.recipe)
        document.previews.hide_layer(PREVIEW_ROLE)
        if document.annotation is not None:
            document.annotation.visible = False
        self._documents.insert_labels(document, layer)
        document.labels[layer].add_properties(model.names)
        if is_editable(layer):
            document.set_annotation(layer)
        document.mark_modified(Change.LABELS)
        return layer


@dataclass(frozen=True)
class _LayerLayout:
    """The axes and spacing of a layer, which the user may have changed from those of its file."""

    origin: FileOrigin | None
    axes: str
    spacing: tuple[float, ...]

    @classmethod
    def from_source(cls, source: Source) -> Self:
        spacing = Region.from_level(source.image, source.axes).get_spacing()
        return cls(get_file_origin(source.image), source.axes, tuple(spacing.tolist()))

    def apply_overrides(self, task: Task) -> Task:
        """Return `task` with the user's changes, which then hold for every file."""
        if self.origin is None:
            return task
        try:
            image = read(self.origin.files, series=self.origin.series)
        except OSError, ValueError:  # another plugin read it, or it has moved
            return task
        axes = image.axes
        if len(self.axes) == len(image.label_axes):
            letters = iter(self.axes)
            axes = "".join(axis if axis in CHANNEL_AXES else next(letters) for axis in axes)
        elif len(self.axes) == len(axes):
            axes = self.axes
        if axes != image.axes:
            image = image.with_axes(axes)
            task = replace(task, axes=axes)
        spacing = np.array(self.spacing)
        if len(spacing) != len(image.spacing) or np.allclose(spacing, image.spacing):
            return task
        # napari's own reader leaves the scale at 1, which changes nothing if pixels are square.
        is_unscaled = np.allclose(spacing, 1) and np.allclose(image.spacing, image.spacing[0])
        return task if is_unscaled else replace(task, spacing=self.spacing)


def _infer_map_source(source: Source, name: MapName) -> MapSource:
    """Return the pattern that finds other images' maps as this map is named after its image."""
    image_origin = get_file_origin(source.image)
    map_origin = get_file_origin(source.maps[name])
    if image_origin and map_origin:
        image_paths = tuple(map(Path, image_origin.files))
        map_path = Path(map_origin.files[0])
        image_name = get_image_name(image_paths)
        # The name must be a whole word of the map's, so that "a" does not match "walls".
        word = rf"(?<![^\W_]){re.escape(image_name)}(?![^\W_])"
        file_pattern, match_count = re.subn(word, "{name}", map_path.name, count=1)
        if match_count:
            is_adjacent = map_path.parent == image_paths[0].parent
            directory = "{directory}" if is_adjacent else map_path.parent
            pattern = FilePattern(f"{directory}/{file_pattern}", f"The {name} map")
            return MapSource(pattern, map_origin.channel_index)
    raise ValueError(
        f"To find each image's {name} map, this one must be a file that is named after its image, "
        "such as a_boundaries.tif for a.tif."
    )


def _get_segmented_source(document: Document) -> Source:
    segmentation = document.segmentation
    return segmentation.frame.source if segmentation else document.require_source()


def _snapshot_layer(layer: Layer, region: Region, is_lazy: bool) -> Any:
    if not is_lazy:
        return region.read_labels(layer)
    data = get_level_data(layer)
    data = data.copy() if isinstance(data, np.ndarray) else data
    return region.read_labels(layer, import_optional("dask.array", "large").asarray(data))


def _show_summary(output_directory: Path, reports: list[Report]) -> None:
    failures = [
        f"{report.input.path.name}: {report.detail}"
        for report in reports
        if report.status == "failed"
    ]
    lines = [format_summary(reports, output_directory), *failures[:_MAX_LISTED_FAILURES]]
    (show_warning if failures else show_info)("\n".join(lines))
