"""The model: the one way that a result travels to other images, frames and chunks."""

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from types import MappingProxyType
from typing import Any, Self

from ..grouping.spec import BasinClassifier
from ..image.maps import MapName
from ..image.multichannel import MultichannelImage
from ..learning.class_ensemble import ClassEnsemble
from .fitted import FittedParameters
from .recipe import Recipe


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A recipe with everything that was fitted or taught. It goes wherever a recipe goes.

    Get one from `Result.to_model`, `fit_model` or `load_model`.

    Attributes
    ----------
    recipe : Recipe
        Includes the channel selection and the post-processing.
    fitted : FittedParameters
    channel_count : int
        After the recipe's selection.
    is_rgb : bool or None
        Whether those channels were red, green and blue; None leaves that to each image.
    fingerprint : str or None
        Of the frame that it was fitted on.
    count : int
        The number of labels there. With a classifier, the largest label.
    classifier : BasinClassifier or None
        Assigns basins to classes. None if the labels are objects.
    cut_height : float or None
        Where a hierarchy of objects is cut. Without it or a classifier, `count` is kept.
    merges : mapping of int to int
        The label that replaces a class; 0 drops it.
    names : mapping of int to str
        By label, after the merges.
    thresholds : mapping of str to float
        By column of `measure_labels`: the value from which an object is positive.
    map_names : tuple of str
        The maps that it was fitted with, "foreground" or "relief". Each image needs them too.
    """

    recipe: Recipe
    fitted: FittedParameters
    channel_count: int
    is_rgb: bool | None
    fingerprint: str | None
    count: int
    classifier: BasinClassifier | None = None
    cut_height: float | None = None
    merges: Mapping[int, int] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    thresholds: Mapping[str, float] = field(default_factory=dict)
    map_names: tuple[MapName, ...] = ()

    def __post_init__(self) -> None:
        merges = {int(label): int(target) for label, target in sorted(self.merges.items())}
        names = {int(label): str(name) for label, name in sorted(self.names.items())}
        if merges and not self.finds_classes:
            raise ValueError("merges needs classes: an object's label differs between images.")
        if any(not 1 <= label <= self.count or target < 0 for label, target in merges.items()):
            raise ValueError(f"merges must map classes 1..{self.count} to labels, not {merges}.")
        object.__setattr__(self, "merges", MappingProxyType(merges))
        object.__setattr__(self, "names", MappingProxyType(names))
        object.__setattr__(self, "map_names", tuple(sorted(self.map_names)))
        thresholds = {str(column): float(value) for column, value in self.thresholds.items()}
        if not all(map(math.isfinite, thresholds.values())):
            raise ValueError(f"thresholds must be finite, not {thresholds}.")
        object.__setattr__(self, "thresholds", MappingProxyType(thresholds))

    def __getstate__(self) -> dict[str, Any]:
        # Dask pickles a model for its workers, and a mapping proxy cannot be pickled.
        return vars(self) | {
            name: dict(getattr(self, name)) for name in ("merges", "names", "thresholds")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    @property
    def finds_classes(self) -> bool:
        """Whether a label means the same in every image."""
        return self.classifier is not None

    @property
    def class_count(self) -> int:
        """The number of classes. It is below `count` if the taught labels have gaps."""
        if isinstance(self.classifier, ClassEnsemble):
            return len(self.classifier.labels)
        return self.count

    @property
    def max_class_label(self) -> int:
        """An upper bound of the labels of a model that finds classes."""
        return max(self.count, 0, *self.merges.values())

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some fields changed, such as `names` or `merges`."""
        return replace(self, **changes)

    def check_maps(self, map_names: Collection[str]) -> None:
        """Raise unless `map_names` includes every map that the model was fitted with."""
        for name in self.map_names:
            if name not in map_names:
                raise ValueError(
                    f"The model was fitted with a {name} map, but the image has none; "
                    f"pass one with `{name}=` or --{name}."
                )

    def get_fitted_parameters(self, image: MultichannelImage) -> FittedParameters:
        """Return those of the fitted parameters that hold for `image`.

        All hold for the frame that they came from. Elsewhere classes keep their intensity scale,
        but objects are found best with each image's own parameters. What was taught always holds.
        """
        has_same_maps = self.map_names == tuple(sorted(image.maps))
        is_source = self.fingerprint is not None and image.fingerprint == self.fingerprint
        if not self.finds_classes:
            if is_source and has_same_maps:
                return self.fitted
            return FittedParameters(learned=self.fitted.learned)
        fitted = self.fitted if is_source else self.fitted.for_other_frames()
        return fitted if has_same_maps else replace(fitted, relief_range=None)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.basins-model` file: a zip of JSON and arrays, without pixels or paths."""
        # The public API puts `save` here, but `core` knows no file format; `io` imports `core`.
        import_module("napari_basins.io.model.archive").save_model(self, path)


type RecipeOrModel = Recipe | Model


def get_recipe(recipe_or_model: RecipeOrModel) -> Recipe:
    """Return a recipe itself, or that of a model."""
    return recipe_or_model.recipe if isinstance(recipe_or_model, Model) else recipe_or_model
