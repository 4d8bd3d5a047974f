"""The one function that segments a frame or a chunk, for every interface."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..basins.oversegmentation import Oversegmentation
from ..grouping.base import ListedCuts
from ..image.multichannel import MultichannelImage
from ..runtime.compilation import Array
from ..runtime.progress import report_progress
from .count_selection import CountSelection
from .fitted import FittedParameters
from .model import Model, RecipeOrModel, get_recipe
from .precompilation import precompile_grouping
from .recipe import Recipe
from .result import Result
from .stages import Pipeline, is_foreground_empty


def segment_image(
    image: MultichannelImage, recipe_or_model: RecipeOrModel, basins: ArrayLike | None = None
) -> Result:
    """Run a recipe or apply a model. `basins` replaces the watershed."""
    with precompile_grouping(get_recipe(recipe_or_model)):
        if isinstance(recipe_or_model, Model):
            return _apply_model(image, recipe_or_model, basins)
        return Pipeline(image, basins).run(recipe_or_model, release_cache=True)


def _apply_model(image: MultichannelImage, model: Model, basins: ArrayLike | None) -> Result:
    recipe = model.recipe
    model.check_maps(image.maps)
    image = match_channels(image, recipe, model.channel_count, model.is_rgb)
    pipeline = Pipeline(image, basins, model.get_fitted_parameters(image))
    if model.classifier is None:
        result = pipeline.run(_fix_settings(model, image), release_cache=True)
        count = result.grouping.get_count_at_height(model.cut_height, model.count)
        return replace(result, recipe=recipe, suggested=count, model=model)

    oversegmentation, fitted = pipeline.oversegment(recipe)
    del pipeline
    report_progress("Assigning classes", 0.9)
    lut = model.classifier.predict(oversegmentation)
    return build_class_result(
        image, oversegmentation, fitted, model, lut * (not is_foreground_empty(image))
    )


def _fix_settings(model: Model, image: MultichannelImage) -> Recipe:
    """Return the model's recipe, with the automatic choices that must not vary between images."""
    recipe = model.recipe
    if model.fitted.grouping is None:
        return recipe
    selected_image = image.select_channels(recipe.channels)
    settings = recipe.method_spec.get_fixed_settings(model.fitted.grouping, selected_image)
    return recipe.replace(
        **{name: value for name, value in settings.items() if getattr(recipe, name) is None}
    )


def build_class_result(
    source: MultichannelImage,
    oversegmentation: Oversegmentation,
    fitted: FittedParameters,
    model: Model,
    lut: Array,
) -> Result:
    """Return the result whose only cut is the `lut` that the model's classifier predicted."""
    recipe = model.recipe
    basins = oversegmentation.shaped_basins
    count = model.class_count
    grouping = ListedCuts(basins, lut[np.newaxis], count, count, {})
    selection = CountSelection(oversegmentation, grouping, **recipe.get_settings("count"))
    return Result(recipe, source, oversegmentation, grouping, fitted, selection, count, model)


def match_channels(
    image: MultichannelImage, recipe: Recipe, fitted_channel_count: int, is_rgb: bool | None
) -> MultichannelImage:
    """Check the number of selected channels, and interpret them as a model's image was."""
    channel_count = len(recipe.channels or range(image.channel_count))
    if channel_count != fitted_channel_count:
        raise ValueError(
            f"image has {channel_count} channels, but the model was fitted on "
            f"{fitted_channel_count}; select channels with `channels` or --channel."
        )
    return image if is_rgb is None else replace(image, is_rgb=is_rgb)
