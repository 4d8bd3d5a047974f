"""A recipe run stage by stage, with each stage cached."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..artifacts.exclusion import Artifacts
from ..basins.flooding import BasinHierarchy
from ..basins.oversegmentation import Oversegmentation
from ..basins.subsampling import subsample_image, upsample_basins
from ..filters.diffusion import compute_stable_time_step
from ..filters.normalization import compute_full_range, compute_robust_range
from ..filters.reliefs import RELIEFS
from ..filters.ridge_scale import estimate_ridge_scale, smooth_to_scale
from ..filters.smoothing import SMOOTHINGS, SmoothingParameters
from ..grouping.base import Grouping, ListedCuts
from ..grouping.methods import METHODS
from ..image.maps import FOREGROUND_THRESHOLD
from ..image.multichannel import MultichannelImage
from ..regions.labels import validate_user_basins
from ..runtime.compilation import Array
from ..runtime.progress import report_progress
from .count_selection import CountSelection
from .fitted import FittedParameters
from .preprocessing import preprocess_image
from .recipe import STAGES, Recipe
from .result import Result

_PROGRESS_MESSAGES = {
    "normalize": "Normalizing",
    "smooth": "Smoothing",
    "relief": "Finding boundaries",
    "flood": "Flooding",
    "basins": "Merging basins",
    "group": "Grouping",
    "count": "Rating counts",
}


class Pipeline:
    """Runs recipes on one image. Changing a later stage's parameter never reruns an earlier one.

    A stage is cached only once it is complete, so a cancelled run leaves nothing behind.

    Parameters
    ----------
    image : MultichannelImage
    basins : integer array, optional
        Replaces the watershed.
    fitted : FittedParameters, optional
        Used as they are, instead of being fitted to `image`. They belong to one recipe.
    """

    def __init__(
        self,
        image: MultichannelImage,
        basins: ArrayLike | None = None,
        fitted: FittedParameters | None = None,
    ) -> None:
        self.image = image
        self._user_basins = None if basins is None else validate_user_basins(basins, image)
        self._fitted = fitted or FittedParameters()
        if basins is not None:  # the caller's basins say which pixels are labeled
            self._fitted = replace(self._fitted, artifacts=Artifacts())
        self._cache: dict[str, tuple[dict[str, Any], Any]] = {}
        self._masks_background = False

    def oversegment(self, recipe: Recipe) -> tuple[Oversegmentation, FittedParameters]:
        """Run the stages up to the basins."""
        image, smoothed, relief, fitted = self._compute_relief(recipe)

        def wrap_user_basins(basins: Array, **_: Any) -> Oversegmentation:
            if self._masks_background:
                basins = validate_user_basins(basins.reshape(image.shape), image)
            return _build_oversegmentation(image, smoothed, basins, relief, fitted, True)

        def flood_relief(threshold: float) -> BasinHierarchy:
            relief_range = self._fit_relief_range(smoothed, relief, recipe.normalize)
            return BasinHierarchy(smoothed.with_values(relief[np.newaxis]), threshold, relief_range)

        def merge_basins(hierarchy: BasinHierarchy, **settings: Any) -> Oversegmentation:
            if smoothed.grid_shape == image.grid_shape:
                basins = hierarchy.get_basins(**settings, image=image.values)
            else:
                basins = hierarchy.get_basins(**settings, image=smoothed.values)
                basins = upsample_basins(basins, smoothed, image)
            return _build_oversegmentation(image, smoothed, basins, relief, fitted, False)

        if self._user_basins is not None:
            return self._run_stage("basins", recipe, wrap_user_basins, self._user_basins), fitted
        hierarchy = self._run_stage("flood", recipe, flood_relief)
        oversegmentation = self._run_stage("basins", recipe, merge_basins, hierarchy)
        return oversegmentation, replace(fitted, relief_range=hierarchy.relief_range)

    def run(self, recipe: Recipe, release_cache: bool = False) -> Result:
        """Run all stages. `release_cache` frees, before grouping, what only a rerun would need."""
        oversegmentation, fitted = self.oversegment(recipe)
        if release_cache:
            self._cache.clear()
        oversegmentation, grouping, method_parameters = self._run_stage(
            "group", recipe, self._group_basins, oversegmentation
        )
        selection = self._run_stage("count", recipe, CountSelection, oversegmentation, grouping)
        fitted = replace(fitted, grouping=method_parameters, learned=self._fitted.learned)
        count = selection.suggested_count
        return Result(recipe, self.image, oversegmentation, grouping, fitted, selection, count)

    def restore_result(self, recipe: Recipe, grouping: Grouping) -> Result:
        """Rebuild the result around a stored `grouping` that `recipe` made from this image."""
        image, smoothed, relief, fitted = self._compute_relief(recipe)
        basins = grouping.basins.reshape(image.grid_shape)
        has_user_basins = self._user_basins is not None
        oversegmentation = _build_oversegmentation(
            image, smoothed, basins, relief, fitted, has_user_basins
        )
        fitted = replace(
            fitted,
            relief_range=self._fit_relief_range(smoothed, relief, recipe.normalize),
            grouping=self._fitted.grouping,
            learned=self._fitted.learned,
        )
        selection = CountSelection(oversegmentation, grouping, **recipe.get_settings("count"))
        count = selection.suggested_count
        return Result(recipe, self.image, oversegmentation, grouping, fitted, selection, count)

    def _compute_relief(
        self, recipe: Recipe
    ) -> tuple[MultichannelImage, MultichannelImage, Array, FittedParameters]:
        """Return the normalized image, the smoothed image, the relief and what was fitted."""
        masks_background = (
            "foreground" in self.image.maps and not recipe.method_spec.uses_foreground
        )
        if masks_background != self._masks_background:
            self._cache.clear()
            self._masks_background = masks_background
        image, fitted = self._run_stage(
            "normalize", recipe, preprocess_image, self.image, self._fitted
        )
        smoothed, smoothing = self._run_stage("smooth", recipe, self._smooth_image, image)
        relief, scale = self._run_stage("relief", recipe, self._select_relief, smoothed)
        if masks_background:
            image = _mask_background(image)
            smoothed = replace(smoothed, mask=image.mask, inlier_mask=image.inlier_mask)
        return image, smoothed, relief, replace(fitted, smoothing=smoothing, relief_scale=scale)

    def _run_stage[Output](
        self, stage: str, recipe: Recipe, compute: Callable[..., Output], *inputs: Any
    ) -> Output:
        """Return ``compute(*inputs, **settings)``, from the cache if the settings are unchanged."""
        settings = recipe.get_settings(stage)
        if stage not in self._cache or self._cache[stage][0] != settings:
            stage_index = STAGES.index(stage)
            for outdated_stage in STAGES[stage_index:]:
                self._cache.pop(outdated_stage, None)
            report_progress(_PROGRESS_MESSAGES[stage], stage_index / len(STAGES))
            self._cache[stage] = settings, compute(*inputs, **settings)
        return self._cache[stage][1]

    def _smooth_image(
        self, image: MultichannelImage, smoothing: str, basin_step: int = 1, **settings: Any
    ) -> tuple[MultichannelImage, SmoothingParameters | None]:
        if basin_step > 1 and self._user_basins is None:
            image = subsample_image(image, basin_step)
        if settings.get("time_step"):
            settings["time_step"] = min(settings["time_step"], compute_stable_time_step(image))
        # A smoothing uses its mask only for statistics.
        inliers = replace(image, mask=image.statistics_mask)
        values, fitted = SMOOTHINGS[smoothing](inliers, self._fitted.smoothing, **settings)
        return image.with_values(values), fitted

    def _select_relief(
        self, smoothed: MultichannelImage, relief: str, relief_scale: float | None = 1.0
    ) -> tuple[Array, float]:
        """Return the caller's boundary map or else the recipe's `relief`, and its scale."""
        maps = smoothed.maps
        heights = maps["relief"] if "relief" in maps else RELIEFS[relief](smoothed)
        scale = relief_scale or self._fitted.relief_scale or estimate_ridge_scale(heights, smoothed)
        return smooth_to_scale(heights, smoothed, scale), scale

    def _fit_relief_range(
        self, image: MultichannelImage, relief: Array, is_robust: bool
    ) -> tuple[float, float]:
        compute_range = compute_robust_range if is_robust else compute_full_range
        return self._fitted.relief_range or compute_range(relief[np.newaxis], image.statistics_mask)

    def _group_basins(
        self, oversegmentation: Oversegmentation, method: str, **settings: Any
    ) -> tuple[Oversegmentation, Grouping, Any]:
        if self._fitted.learned is not None:
            settings["learned"] = self._fitted.learned
        grouping, fitted = METHODS[method].group(
            oversegmentation, self._fitted.grouping, **settings
        )
        if self._masks_background and is_foreground_empty(oversegmentation.image):
            luts = np.zeros((1, grouping.basins.max() + 1), np.int32)
            grouping = ListedCuts(grouping.basins, luts, 0, 0, {})
        return oversegmentation.with_basins(grouping.basins), grouping, fitted


def _build_oversegmentation(
    image: MultichannelImage,
    smoothed: MultichannelImage,
    basins: Array,
    relief: Array,
    fitted: FittedParameters,
    has_user_basins: bool,
) -> Oversegmentation:
    """Leave out a subsampled `smoothed` and `relief`; the relief is then computed on demand."""
    if smoothed.grid_shape != image.grid_shape:
        return Oversegmentation(image, image, basins, image.maps.get("relief"))
    scale = fitted.relief_scale or 1
    return Oversegmentation(image, smoothed, basins, relief, has_user_basins, scale)


def is_foreground_empty(image: MultichannelImage) -> bool:
    """Return whether `image` has a foreground map that selects no pixel of its mask."""
    return "foreground" in image.maps and not _compute_foreground_mask(image).any()


def _compute_foreground_mask(image: MultichannelImage) -> Array:
    is_foreground = image.maps["foreground"] >= FOREGROUND_THRESHOLD
    return is_foreground if image.mask is None else is_foreground & image.mask


def _mask_background(image: MultichannelImage) -> MultichannelImage:
    """Restrict the mask to the foreground, unless that is empty: every stage needs a pixel."""
    mask = _compute_foreground_mask(image)
    if not mask.any():
        return image
    is_inlier = mask if image.inlier_mask is None else mask & image.inlier_mask
    return replace(image, mask=mask, inlier_mask=is_inlier if is_inlier.any() else None)
