"""Links the objects of a time series, and shows their tracks."""

from functools import partial

import numpy as np
from napari.layers import Labels, Tracks

from ...core.image.axes import SPATIAL_AXES
from ...core.measurement.shape import measure_geometry
from ...core.regions.labels import relabel_sequential
from ...core.runtime.compilation import Array
from ...core.tracking.linking import link_labels
from ..document.document import Change, Document
from ..document.registry import DocumentRegistry
from ..editing.annotation import get_annotation_axes
from ..jobs.batch import BatchCommands
from ..jobs.notifications import show_info
from ..jobs.runner import Job, JobRunner
from ..layers.metadata import get_base_name
from ..layers.region import Region

TRACKS_ROLE = "tracks"

_MAX_TRACKS_NDIM = 4  # napari's Tracks layer has time and up to three further axes


class TrackingCommands:
    """Tracks into a new layer, so that the labels it starts from stay as they are."""

    def __init__(
        self, documents: DocumentRegistry, batch: BatchCommands, runner: JobRunner
    ) -> None:
        self._documents = documents
        self._batch = batch
        self._runner = runner

    def track_objects(self) -> None:
        """Link the annotation. Unless it has several frames, segment all frames first."""
        document = self._documents.active
        layer = document.annotation
        if layer is not None and _count_labeled_frames(document, layer) > 1:
            self._submit_linking(document, layer)
        elif document.require_result()[0].finds_classes:
            raise ValueError("Classes have no tracks. Choose a preset that finds objects.")
        elif self._batch.needs_output_file():
            raise ValueError("This series is too large to track here. Use segment --track.")
        else:
            self._batch.apply_to_whole_image(on_done=self._submit_linking)

    def show_tracks(self, document: Document) -> None:
        """Add the Tracks layer of the annotation in the background, if its labels are tracked."""
        layer = document.annotation
        if layer is None or (parents := document.labels[layer].parents) is None:
            return
        region = Region.from_level(layer, get_annotation_axes(document, layer))
        if region.axes[0] == "T" and region.axes.count("T") == 1 and layer.ndim <= _MAX_TRACKS_NDIM:
            compute = partial(_compute_vertices, np.array(layer.data), region.axes)
            on_done = partial(_add_tracks_layer, document, region, parents)
            self._runner.submit(Job(compute, on_done, document))

    def _submit_linking(self, document: Document, layer: Labels) -> None:
        axes = get_annotation_axes(document, layer)
        if axes.count("T") != 1:
            raise ValueError(f"Tracking needs one time axis, but the axes are {axes}.")
        region = Region.from_level(layer, axes)
        compute = partial(_link_series, np.array(layer.data), axes, region.get_spacing())
        self._runner.submit(Job(compute, partial(self._add_labels, document, region), document))

    def _add_labels(
        self, document: Document, region: Region, value: tuple[Array, dict[int, int]]
    ) -> None:
        labels, parents = value
        region.image.visible = False
        name = f"{get_base_name(document.require_source().image)} tracked"
        layer = Labels(labels, name=name, opacity=0.5, **region.get_output_geometry())
        self._documents.insert_labels(document, layer)
        document.labels[layer].parents = parents
        document.set_annotation(layer)
        document.mark_modified(Change.LABELS)
        self.show_tracks(document)
        division_count = len(set(parents.values()))
        show_info(f"Tracks: {int(labels.max()):,}. Divisions: {division_count:,}.")


def _add_tracks_layer(
    document: Document, region: Region, parents: dict[int, int], vertices: Array
) -> None:
    document.previews.remove_layer(TRACKS_ROLE)
    if labels := set(vertices[:, 0].tolist()):  # the user may have erased a track
        graph = {label: [parent] for label, parent in parents.items() if {label, parent} <= labels}
        name = f"{get_base_name(document.require_source().image)} {TRACKS_ROLE}"
        tracks = Tracks(vertices, graph=graph, name=name, **region.get_output_geometry())
        document.previews.add_layer(TRACKS_ROLE, tracks, region)


def _count_labeled_frames(document: Document, layer: Labels) -> int:
    axes = get_annotation_axes(document, layer)
    other_axes = tuple(index for index, axis in enumerate(axes) if axis != "T")
    return int(np.count_nonzero(layer.data.any(axis=other_axes)))


def _link_series(data: Array, axes: str, spacing: Array) -> tuple[Array, dict[int, int]]:
    """Return the linked labels in the shape of `data`, and the parent of each daughter."""
    time_axis = axes.index("T")
    series = np.moveaxis(data, time_axis, 0)
    frames = series.reshape(-1, *np.take(data.shape, _list_spatial_axes(axes)))
    linked, parents = link_labels(frames, spacing=spacing, return_parents=True)
    return np.moveaxis(linked.reshape(series.shape), 0, time_axis), parents


def _compute_vertices(data: Array, axes: str) -> Array:
    """Return the (label, *index) of each object's centroid. The first of `axes` is T."""
    spatial_axes = _list_spatial_axes(axes)
    vertices = []
    for time, frame in enumerate(data.reshape(-1, *np.take(data.shape, spatial_axes))):
        compact_labels, label_values = relabel_sequential(frame.reshape((1, *frame.shape)[-3:]))
        table = measure_geometry(compact_labels, np.ones(frame.ndim))
        rows = np.zeros((len(label_values) - 1, 1 + data.ndim))
        rows[:, 0] = label_values[1:]
        rows[:, 1] = time
        for position, axis in enumerate(spatial_axes):
            rows[:, 1 + axis] = table[f"centroid-{position}"]
        vertices.append(rows)
    return np.vstack(vertices)


def _list_spatial_axes(axes: str) -> list[int]:
    return [index for index, axis in enumerate(axes) if axis in SPATIAL_AXES]
