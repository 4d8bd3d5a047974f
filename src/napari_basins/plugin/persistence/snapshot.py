"""From a document to a workspace."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels, Layer
from napari.utils.colormaps import AVAILABLE_COLORMAPS

from ...core.pipeline.model import Model
from ...core.runtime.progress import emit_warning
from ...io.workspace.archive import Workspace
from ...io.workspace.layers import StoredLayer, find_file_link
from ...io.workspace.view import View
from ..document.document import Document
from ..document.models import ModelSnapshot
from ..document.source import Source
from ..layers.geometry import GEOMETRY_ATTRIBUTES, get_level_data
from ..layers.metadata import ORIENTATION_KEY, FileOrigin, get_file_origin
from ..layers.tracked_labels import is_editable

_MAX_EMBEDDED_LAZY_BYTES = 1 << 29  # of a lazy layer that has no file
# By role: the `TrackedLabels.seed_mode` of a layer that is not the one being painted.
OTHER_SEED_MODES = {"other_seeds": "grow", "other_strokes": "alike"}
_ALWAYS_SHOWN_ROLES = ("image", "channel", "annotation")

type Deferred[Value] = Callable[[], Value]  # does the slow part, on any thread


def snapshot_workspace(
    document: Document, extra_layers: Sequence[Layer] = ()
) -> Deferred[Workspace]:
    """Copy all that the user can change, and return a function that builds the workspace."""
    if not (document.images or document.labels or extra_layers):
        raise ValueError("There is nothing to save yet. Open an image first.")
    build_state = snapshot_image_state(document)
    source = _get_saved_source(document)
    roles = dict.fromkeys((*extra_layers, *document.labels), "other")
    roles |= _assign_label_roles(document, source)
    image_layers = (
        *document.images,
        *((*source.channels, *source.maps.values()) if source else ()),
    )
    builders = [
        _snapshot_layer(document, layer, role)
        for layer, role in sorted(roles.items(), key=lambda item: item[1] == "annotation")
        if layer not in image_layers
    ]
    thresholds = dict(document.thresholds)

    def build_workspace() -> Workspace:
        workspace = build_state()
        layers = [*workspace.layers, *(build_layer() for build_layer in builders)]
        layers.sort(key=lambda layer: layer.kind == "labels")
        return replace(workspace, layers=layers, thresholds=thresholds)

    return build_workspace


def snapshot_image_state(document: Document) -> Deferred[Workspace]:
    """Return the part of a workspace that needs the image: its layers, the result and the model."""
    source = _get_saved_source(document)
    if source is None:
        return document.stored_state or partial(Workspace, document.recipe, [])
    roles = dict.fromkeys(source.channels, "channel") | {source.image: "image"}
    roles |= {layer: name for name, layer in source.maps.items()}
    roles |= {layer: "other" for layer in document.images if layer not in roles}
    builders = [_snapshot_layer(document, layer, role) for layer, role in roles.items()]
    build_result = _snapshot_result(document, source)
    return lambda: replace(build_result(), layers=[build_layer() for build_layer in builders])


def _get_saved_source(document: Document) -> Source | None:
    """The source of the result, so that the two agree when they are restored."""
    if document.segmentation and document.result:
        return document.segmentation.frame.source
    return document.source


def _assign_label_roles(document: Document, source: Source | None) -> dict[Layer, str]:
    roles = {
        layer: role
        for role, mode in OTHER_SEED_MODES.items()
        for layer in document.list_seed_layers(mode)
    }
    roles[document.seeds] = "seeds"
    if source:
        roles |= {source.mask: "mask", source.basins: "basins"}
    annotation = document.annotation
    if annotation is None:
        candidates = [each for each in document.labels if each not in roles and is_editable(each)]
        annotation = candidates[-1] if candidates else None
    roles[annotation] = "annotation"
    return {layer: role for layer, role in roles.items() if layer is not None}


def _snapshot_result(document: Document, source: Source) -> Deferred[Workspace]:
    view = View(
        source.axes,
        source.level,
        source.crop,
        seed_mode=document.seed_mode,
        intensity_range=document.intensity_range,
    )
    if document.result is None:
        recipe = document.export_recipe()
        return document.stored_state or partial(Workspace, recipe, [], view=view)
    result, region = document.require_result()
    acceptance = document.acceptance
    is_accepted = (
        acceptance
        and acceptance.layer is document.annotation
        and acceptance.grouping is result.grouping
    )
    view = replace(
        view,
        region_starts=region.starts,
        region_stops=region.stops,
        uses_model=result.model is not None,
        accepted_count=acceptance.count if acceptance and is_accepted else None,
    )
    recipe = document.export_recipe(result.recipe, source)
    count = document.count
    try:
        snapshot = ModelSnapshot.from_document(document)
    except ValueError:  # the annotation no longer lies on the image
        snapshot = ModelSnapshot(result, count, recipe.channels, dict(document.thresholds))
    return lambda: Workspace(recipe, [], result.grouping, count, _try_build_model(snapshot), view)


def _try_build_model(snapshot: ModelSnapshot) -> Model | None:
    """No failure of the model may cost the user's labels."""
    try:
        return snapshot.build_model()
    except Exception as error:
        emit_warning(f"The workspace is saved without a model for other images: {error}")
        return None


def _snapshot_layer(document: Document, layer: Layer, role: str) -> Deferred[StoredLayer]:
    kind = "labels" if isinstance(layer, Labels) else "image"
    settings = _get_layer_settings(layer)
    if role not in _ALWAYS_SHOWN_ROLES:
        settings["visible"] = layer.visible
    stored = StoredLayer(role, kind, settings)
    if tracked := document.labels.get(layer):
        stored = replace(
            stored, names=dict(tracked.names), locked=set(tracked.locked), parents=tracked.parents
        )
    pixels = get_level_data(layer)
    if kind == "labels" and isinstance(pixels, np.ndarray):
        return partial(replace, stored, pixels=pixels.copy())
    return partial(_link_or_embed, stored, pixels, get_file_origin(layer))


def _link_or_embed(stored: StoredLayer, pixels: Any, origin: FileOrigin | None) -> StoredLayer:
    if origin and (link := find_file_link(pixels, origin.files, origin.series)):
        return replace(stored, link=link)
    if not isinstance(pixels, np.ndarray) and pixels.nbytes > _MAX_EMBEDDED_LAZY_BYTES:
        emit_warning(f"{stored.settings['name']!r} has no file, and is too large to store.")
        return stored
    return replace(stored, pixels=np.asarray(pixels))


def _get_layer_settings(layer: Layer) -> dict[str, Any]:
    names = (*GEOMETRY_ATTRIBUTES, "name", "opacity", "blending")
    settings = {name: getattr(layer, name) for name in names}
    settings |= {"affine": layer.affine.affine_matrix, "units": list(map(str, layer.units))}
    if ORIENTATION_KEY in layer.metadata:
        settings["orientation"] = layer.metadata[ORIENTATION_KEY]
    if isinstance(layer, Image):
        settings |= {name: getattr(layer, name) for name in ("rgb", "contrast_limits", "gamma")}
        if layer.colormap.name in AVAILABLE_COLORMAPS and layer.colormap.name.isalpha():
            settings["colormap"] = layer.colormap.name
    return {name: np.asarray(value).tolist() for name, value in settings.items()}
