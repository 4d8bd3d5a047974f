"""The Python code that repeats a run."""

from collections.abc import Sequence

from napari.layers import Labels, Layer

from ...core.image.axes import SPATIAL_AXES
from ...core.pipeline.presets import PRESETS
from ...core.pipeline.recipe import Recipe
from ..layers.region import Region
from .document import Document


def generate_script(document: Document, world_point: Sequence[float]) -> str:
    """Return code for napari's console that segments the frame at `world_point`."""
    source = document.require_source()
    if document.model:
        raise ValueError("This result comes from a model. Pass the model's file to nb.segment.")
    region = source.get_region(world_point)
    channels = ", ".join(_format_channels(layer, region) for layer in source.channels)
    lines = [
        "import numpy as np",
        "import napari_basins as nb",
        "",
        f"recipe = {_format_recipe(document.recipe)}",
        f"image = {channels if len(source.channels) == 1 else f'np.concatenate([{channels}], -1)'}",
    ]
    spacing = tuple(region.get_spacing().tolist())
    options = f"channel_axis=-1, rgb={source.is_rgb}, spacing={spacing}"
    for name, layer in [("mask", source.mask), ("basins", source.basins), *source.maps.items()]:
        if layer is not None:
            lines.append(f"{name} = {_format_labels(layer, region)}.reshape(image.shape[:-1])")
            options += f", {name}={name}"
    lines.append(f"result = nb.segment(image, recipe, {options})")
    lines.append(f"labels = result.labels({document.count if document.result else ''})")
    return "\n".join([*lines, ""])


def _format_recipe(recipe: Recipe) -> str:
    """Express `recipe` as its differences from the nearest preset."""
    differences = {
        name: [
            f"{key}={value!r}"
            for key, value in recipe.get_settings().items()
            if value != getattr(Recipe.preset(name), key)
        ]
        for name in PRESETS
    }
    preset = min(differences, key=lambda name: len(differences[name]))
    arguments = ", ".join(differences[preset])
    return f"nb.Recipe.preset({preset!r})" + (f".replace({arguments})" if arguments else "")


def _format_channels(layer: Layer, region: Region) -> str:
    level = f"[{region.level}]" if layer.multiscale else ""
    index = ", ".join(f"{axis.start}:{axis.stop}" for axis in region.slices) + ", :3" * layer.rgb
    axes = region.axes + "S" * layer.rgb
    order = sorted(range(len(axes)), key=lambda axis: axes[axis] not in SPATIAL_AXES)
    transpose = "" if order == sorted(order) else f".transpose{tuple(order)}"
    pixels = f"np.asarray(viewer.layers[{layer.name!r}].data{level}[{index}])"
    return f"{pixels}{transpose}.reshape{(*region.spatial_shape, -1)}"


def _format_labels(layer: Labels, region: Region) -> str:
    if (origin := region.find_origin(layer)) is None:
        raise ValueError(f"{layer.name!r} does not lie on the pixels that are segmented.")
    lengths = [
        region.stops[axis] - region.starts[axis] if region.axes[axis] in SPATIAL_AXES else 1
        for axis in region.map_to_layer(layer)[0]
    ]
    index = ", ".join(f"{i}:{i + length}" for i, length in zip(origin, lengths, strict=True))
    return f"viewer.layers[{layer.name!r}].data[{index}]"
