"""The whole job in one call."""

from collections.abc import Sequence
from typing import Any, Protocol, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from .batch.chunked.labeling import is_lazy
from .batch.chunked.lazy_result import LazyResult, segment_lazily
from .batch.frames import Frame
from .core.image.channels import move_channel_axis_first
from .core.image.maps import collect_maps
from .core.image.multichannel import MultichannelImage
from .core.image.validation import Spacing, check_mask_shape, resolve_channel_layout
from .core.pipeline.model import Model, RecipeOrModel, get_recipe
from .core.pipeline.result import Result
from .core.pipeline.segmentation import segment_image
from .core.pipeline.training import train_model
from .core.runtime.optional import import_optional
from .io.atomic import PathLike
from .io.loading import resolve_recipe_or_model


class DaskArray(Protocol):
    """What distinguishes a Dask array for a type checker; Dask itself is optional."""

    def __dask_graph__(self) -> Any: ...


class SegmentOptions(TypedDict, total=False):
    """The keywords of `segment` that apply to every kind of array."""

    channel_axis: int | None
    spacing: Spacing
    mask: ArrayLike | None
    rgb: bool | None
    relief: ArrayLike | None
    foreground: ArrayLike | None
    chunk: int | None


@overload
def segment(
    image: DaskArray, recipe: RecipeOrModel | PathLike = ..., **options: Unpack[SegmentOptions]
) -> LazyResult: ...
@overload
def segment(
    image: ArrayLike,
    recipe: RecipeOrModel | PathLike = ...,
    *,
    basins: ArrayLike | None = ...,
    **options: Unpack[SegmentOptions],
) -> Result: ...
def segment(
    image: Any,
    recipe: RecipeOrModel | PathLike = "classes",
    *,
    channel_axis: int | None = None,
    spacing: Spacing = None,
    mask: ArrayLike | None = None,
    rgb: bool | None = None,
    basins: ArrayLike | None = None,
    relief: ArrayLike | None = None,
    foreground: ArrayLike | None = None,
    chunk: int | None = None,
) -> Result | LazyResult:
    """Cut an image into basins, group them, and suggest a count.

    Parameters
    ----------
    image : ([Z,] Y, X) array, with channels on any one further axis
        Pixels that are NaN or infinite get label 0, with a warning. A Dask array gives lazy labels.
    recipe : Recipe, Model, the name of a preset, or the path of a recipe, model or workspace
    channel_axis : int, optional
        The axis that holds the channels. Without it, three axes are a grey volume.
    spacing : sequence of float, optional
        The size of a pixel along each spatial axis, in any unit.
    mask : ([Z,] Y, X) bool array, optional
        Pixels outside it get label 0, and enter no statistic.
    rgb : bool, optional
        Whether the channels are red, green and blue. By default, three on the last axis are.
    basins : ([Z,] Y, X) integer array, optional
        Your own regions, to group instead of the watershed's. 0 is left out.
    relief : ([Z,] Y, X) array, optional
        Another tool's map that is high on boundaries, in any scale. It replaces the recipe's.
    foreground : ([Z,] Y, X) array, optional
        Another tool's probability map or mask, in any scale. Pixels below half get label 0.
    chunk : int, optional
        For a Dask array, the side of the chunks to work in. By default only large ones are chunked.

    Returns
    -------
    Result
        For a Dask array, a `LazyResult`.

    Examples
    --------
    >>> from skimage.data import immunohistochemistry
    >>> result = segment(immunohistochemistry(), "classes", channel_axis=-1)
    >>> int(result.labels(7).max())
    7
    """
    recipe_or_model = resolve_recipe_or_model(recipe)
    maps = collect_maps(relief, foreground)
    if not is_lazy(image) or basins is not None:
        multichannel = MultichannelImage.from_array(
            image, channel_axis, spacing, mask, rgb, maps=maps
        )
        return segment_image(multichannel, recipe_or_model, basins)
    channel_axis, is_rgb = resolve_channel_layout(image.shape, channel_axis, rgb)
    pixels = move_channel_axis_first(image, channel_axis)
    if mask is not None:
        mask = import_optional("dask.array", "large").asarray(mask)
        check_mask_shape(mask.shape, pixels.shape[1:])
    return segment_lazily(Frame(pixels, spacing, is_rgb, mask, maps=maps), recipe_or_model, chunk)


def fit_model(
    images: ArrayLike | Sequence[ArrayLike],
    labels: ArrayLike | Sequence[ArrayLike],
    recipe: RecipeOrModel | PathLike = "classes",
    *,
    channel_axis: int | None = None,
    spacing: Spacing | Sequence[Spacing] = None,
    mask: ArrayLike | Sequence[ArrayLike | None] | None = None,
    rgb: bool | None = None,
    relief: ArrayLike | Sequence[ArrayLike] | None = None,
    foreground: ArrayLike | Sequence[ArrayLike] | None = None,
) -> Model:
    """Learn classes from a few strokes, or boundaries from corrected objects.

    Parameters
    ----------
    images : array, or a list of arrays
        As in `segment`. They may differ in size, but not in their channels.
    labels : ([Z,] Y, X) integer array, or a list with one for each image
        0 is unlabelled. For a recipe that finds classes, strokes whose values are the classes.
        For a merging recipe, objects with one value each.
    recipe : Recipe, the name of a preset, or a path
        Of a model or workspace, only the recipe is used.
    channel_axis, rgb
        As in `segment`, for all images.
    spacing, mask, relief, foreground
        As in `segment`: one for all images, or a list with one for each.

    Returns
    -------
    Model
        Pass it to `segment` in place of a recipe, or save it.
    """
    is_list = _is_list_of(labels, min_ndim=2)
    image_list: Any = images if is_list else [images]
    label_list: Any = labels if is_list else [np.asarray(labels)]
    if _is_list_of(images, min_ndim=2) and not is_list and hasattr(image_list[0][0], "shape"):
        raise ValueError("images is a list, so labels must be a list with one array for each.")
    image_count = len(image_list)
    if not image_count:
        raise ValueError("images is an empty list.")

    def list_per_image(name: str, value: Any, min_ndim: int = 2) -> Any:
        if not _is_list_of(value, min_ndim):
            return [value] * image_count
        if len(value) != image_count:
            raise ValueError(f"{name} has {len(value)} entries, but images has {image_count}.")
        return value

    label_list = list_per_image("labels", label_list)
    masks = list_per_image("mask", mask)
    spacings = list_per_image("spacing", spacing, min_ndim=1)
    reliefs = list_per_image("relief", relief)
    maps = list(map(collect_maps, reliefs, list_per_image("foreground", foreground), strict=True))
    multichannel_images = [
        MultichannelImage.from_array(
            image, channel_axis, spacings[index], masks[index], rgb, maps=maps[index]
        )
        for index, image in enumerate(image_list)
    ]
    return train_model(multichannel_images, label_list, get_recipe(resolve_recipe_or_model(recipe)))


def _is_list_of(value: Any, min_ndim: int) -> bool:
    """Return whether `value` lists one entry for each image, and is not itself a nested array."""
    return isinstance(value, list | tuple) and all(
        item is None or np.ndim(item) >= min_ndim for item in value
    )
