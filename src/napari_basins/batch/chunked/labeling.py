"""A model applied to each chunk of a frame, as a Dask graph."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...core.artifacts.exclusion import is_only_padding
from ...core.image.maps import MapName
from ...core.image.placement import Placement
from ...core.pipeline.model import Model, RecipeOrModel, get_recipe
from ...core.pipeline.postprocessing import NO_OBJECT_FILTERS
from ...core.pipeline.segmentation import segment_image
from ...core.runtime.compilation import Array
from ...core.runtime.optional import import_optional
from ...core.runtime.progress import get_monitor, use_monitor
from ..frames import Frame
from .stitching import stitch_objects

LARGE_PIXELS = 1 << 25  # a lazy frame with more is processed in chunks
CHUNK_SIDES = {2: 2048, 3: 256}  # pixels, by the number of axes

_MIN_MARGIN = 4  # pixels, along a coarse axis


def is_lazy(array: Any) -> bool:
    """Return whether `array` is a Dask array."""
    return hasattr(array, "dask")


def is_large(frame: Frame) -> bool:
    """Return whether a frame is processed in chunks by default."""
    return is_lazy(frame.pixels) and math.prod(frame.shape) > LARGE_PIXELS


def check_chunk_support(recipe_or_model: RecipeOrModel) -> None:
    """Raise if the labels depend on the whole image at once."""
    recipe = get_recipe(recipe_or_model)
    is_local_model = isinstance(recipe_or_model, Model) and (
        recipe_or_model.finds_classes or recipe_or_model.fitted.learned is not None
    )
    if not is_local_model and not recipe.method_spec.supports_chunks(recipe.get_settings()):
        raise ValueError(
            "The ncut and regions presets weigh the whole image at once, so they cannot work in "
            "chunks. Take a crop or a coarser level, or another preset."
        )
    if recipe_or_model.finds_classes and (recipe.max_object_size or recipe.clear_border):
        raise ValueError(
            "For classes, max_object_size and clear_border need the whole image at once, so they "
            "cannot work in chunks."
        )


def label_chunks(frame: Frame, model: Model, chunk_side: int | None) -> Any:
    """Return the lazy labels of `frame`, to which `model` must have been fitted."""
    return label_chunks_with_nuclei(frame, model, chunk_side)[0]


def label_chunks_with_nuclei(frame: Frame, model: Model, chunk_side: int | None) -> tuple[Any, Any]:
    """Return the lazy labels, and their nuclei or None. Computed together, they share all work."""
    labels = _label_signed_chunks(frame, model, chunk_side)
    if model.recipe.method_spec.finds_nuclei:
        return abs(labels), (-labels).clip(0, None)
    return labels, None


def _label_signed_chunks(frame: Frame, model: Model, chunk_side: int | None) -> Any:
    """Return lazy labels that are negative in the nucleus of a cell.

    Each chunk is segmented with a margin, so that no seam shows.
    """
    dask_array = import_optional("dask.array", "large")
    ndim = len(frame.shape)
    margins = _compute_margins(frame, model)
    chunks = [
        _split_axis(length, chunk_side or CHUNK_SIDES[ndim], margin)
        for length, margin in zip(frame.shape, margins, strict=True)
    ]
    margins = [margin * (len(lengths) > 1) for margin, lengths in zip(margins, chunks, strict=True)]

    def add_margins(array: Any) -> Any:
        chunked = dask_array.asarray(array).rechunk((-1, *chunks))
        return dask_array.overlap.overlap(chunked, dict(enumerate([0, *margins])), "none")

    recipe = model.recipe
    if not model.finds_classes:  # a chunk cuts objects, so they are filtered after stitching
        model = model.replace(recipe=recipe.replace(**NO_OBJECT_FILTERS))
    locate_chunk = partial(_locate_chunk, chunks, margins)
    planes = [*frame.rescaled_maps.values(), *([] if frame.mask is None else [frame.mask])]
    inputs = [frame.pixels, *(plane[np.newaxis] for plane in planes)]
    dtype = np.min_scalar_type(model.max_class_label) if model.finds_classes else np.int32
    padded_labels = dask_array.map_blocks(
        partial(
            _label_chunk, frame.without_pixels(), model, dtype, tuple(frame.maps), locate_chunk
        ),
        *map(add_margins, inputs),
        drop_axis=0,
        meta=np.empty((0,) * ndim, dtype),
    )
    if model.finds_classes:
        return dask_array.overlap.trim_internal(padded_labels, dict(enumerate(margins)), "none")
    return stitch_objects(padded_labels, chunks, margins, recipe)


def _compute_margins(frame: Frame, model: Model) -> list[int]:
    ndim = len(frame.shape)
    if model.classifier is not None:
        margin = model.classifier.get_chunk_margin(ndim)
        margin += (model.recipe.min_object_size or 0) ** (1 / ndim)  # an island is seen whole
    else:
        margin = model.recipe.method_spec.get_chunk_margin(model.fitted.grouping, ndim)
        margin *= model.fitted.relief_scale or 1
    spacing = np.broadcast_to(1.0 if frame.spacing is None else frame.spacing, ndim)
    return np.ceil(margin * spacing.min() / spacing).clip(_MIN_MARGIN).astype(int).tolist()


def _split_axis(length: int, chunk_side: int, margin: int) -> tuple[int, ...]:
    """Return the chunk lengths along an axis. None is shorter than its neighbour's margin."""
    chunk_side = max(chunk_side, margin)
    full_count, remainder = divmod(length, chunk_side)
    if full_count and remainder < margin:
        return (chunk_side,) * (full_count - 1) + (chunk_side + remainder,)
    return (chunk_side,) * full_count + (remainder,) * (remainder > 0)


def _locate_chunk(
    chunks: Sequence[tuple[int, ...]], margins: Sequence[int], block_id: tuple[int, ...]
) -> Placement:
    """Return where the chunk with the grid index `block_id` lies in the frame, with its margins."""
    indices = []
    for lengths, margin, index in zip(chunks, margins, block_id, strict=True):
        start = sum(lengths[:index])
        stop = start + lengths[index]
        indices.append(np.arange(max(start - margin, 0), min(stop + margin, sum(lengths))))
    return Placement.from_indices([sum(lengths) for lengths in chunks], indices)


def _label_chunk(
    frame: Frame,
    model: Model,
    dtype: Any,
    map_names: tuple[MapName, ...],
    locate_chunk: Callable[[tuple[int, ...]], Placement],
    pixels: Array,
    *planes: Array,
    block_id: tuple[int, ...],
) -> Array:
    """Label (C, *space) `pixels`. The (1, *space) `planes` are the maps, then the mask if any."""
    maps = {name: planes[index][0] for index, name in enumerate(map_names)}
    mask = planes[-1] if len(planes) > len(maps) else None
    is_valid = np.isfinite(pixels).all(axis=0) if pixels.dtype.kind == "f" else None
    if mask is not None:
        is_valid = mask[0].astype(bool) & (True if is_valid is None else is_valid)
    if is_valid is not None and not is_valid.any():
        return np.zeros(pixels.shape[1:], dtype)
    chunk = frame.build_image(pixels, is_valid, model.fingerprint, maps)
    chunk = replace(chunk, placement=locate_chunk(block_id))
    if is_only_padding(chunk.select_channels(model.recipe.channels), model.fitted.artifacts):
        return np.zeros(pixels.shape[1:], dtype)
    # Warnings are about the frame, and its sample has given them; one chunk may be atypical.
    with use_monitor(replace(get_monitor(), on_warning=lambda text: None)):
        result = segment_image(chunk, model)
    labels = result.labels().astype(dtype, copy=False)
    return labels - 2 * result.get_nuclei() if result.has_nuclei else labels
