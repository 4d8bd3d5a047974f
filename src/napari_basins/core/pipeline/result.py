"""The result of a run."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..basins.oversegmentation import Oversegmentation
from ..evaluation.assessment import Curve
from ..grouping.base import Grouping
from ..image.multichannel import MultichannelImage
from ..regions.labels import apply_lut
from ..runtime.compilation import Array
from .count_selection import CountSelection
from .fitted import FittedParameters
from .model import Model
from .postprocessing import postprocess_classes, postprocess_objects
from .recipe import Recipe


@dataclass(frozen=True, eq=False)
class Result:
    """What `segment` found.

    Attributes
    ----------
    recipe : Recipe
    source : MultichannelImage
        The image as it was given, in its own units.
    grouping : Grouping
    suggested : int
        The count that the recipe's rule selects, or that the model gives this image.
    fitted : FittedParameters
    model : Model or None
        The model that was applied, if any.
    """

    recipe: Recipe
    source: MultichannelImage
    oversegmentation: Oversegmentation
    grouping: Grouping
    fitted: FittedParameters
    count_selection: CountSelection
    suggested: int
    model: Model | None = None

    @property
    def basins(self) -> Array:
        """The int32 basins, numbered 1..n, and 0 outside the mask."""
        return self.grouping.basins

    @property
    def counts(self) -> range:
        """Every count that `labels` accepts."""
        return self.grouping.counts

    @property
    def curve(self) -> Curve:
        """F, F' and Q over the recipe's range of counts."""
        return self.count_selection.curve

    @property
    def finds_classes(self) -> bool:
        """Whether the labels are classes, not objects."""
        return (self.model or self.recipe).finds_classes

    @property
    def notes(self) -> tuple[str, ...]:
        """One line, in the user's words, about each thing that was corrected or excluded."""
        return self.fitted.notes

    def get_lut(self, count: int | None = None) -> Array:
        """Return the label of each of the basins 0..n, after merges and post-processing."""
        lut = self.grouping.lut(self.suggested if count is None else count)
        if self.model and self.model.merges:
            targets = np.arange(self.model.count + 1, dtype=np.int32)
            targets[list(self.model.merges)] = list(self.model.merges.values())
            lut = targets[lut]
        postprocess = postprocess_classes if self.finds_classes else postprocess_objects
        return postprocess(lut, self.oversegmentation, self.recipe)

    def labels(self, count: int | None = None) -> Array:
        """Return a new int32 image with the labels 1..count; by default the suggested count.

        The recipe's object filters, if any, leave fewer.
        """
        return apply_lut(self.get_lut(count), self.basins)

    @property
    def has_nuclei(self) -> bool:
        """Whether `get_nuclei` applies."""
        return self.grouping.nuclear_counts is not None

    def get_nuclei(self, count: int | None = None) -> Array:
        """Return the nuclei of the cells in ``labels(count)``, each with the label of its cell."""
        if self.grouping.nuclear_counts is None:
            raise ValueError(f"get_nuclei needs method='cells', not {self.recipe.method!r}.")
        count = self.suggested if count is None else count
        return apply_lut(self.get_lut(count) * (self.grouping.nuclear_counts <= count), self.basins)

    def to_model(
        self,
        count: int | None = None,
        *,
        merges: Mapping[int, int] | None = None,
        names: Mapping[int, str] | None = None,
        thresholds: Mapping[str, float] | None = None,
    ) -> Model:
        """Freeze one cut, to segment other images in the same way.

        Parameters
        ----------
        count : int, optional
            By default the suggested count.
        merges : mapping of int to int, optional
            The label that replaces a class; 0 drops it.
        names : mapping of int to str, optional
            By label, after the merges.
        thresholds : mapping of str to float, optional
            By column of `measure_labels`: the value from which an object is positive.

        Returns
        -------
        Model
            On this image it gives exactly ``labels(count)``, with the merges applied.

        Examples
        --------
        >>> from napari_basins import segment
        >>> image = np.kron([[10, 90, 10, 200]], np.ones((8, 8)))
        >>> model = segment(image, "classes").to_model(3)
        >>> labels = segment(image[:, ::-1], model).labels()
        >>> bool(labels[0, -1] == segment(image, model).labels()[0, 0])
        True
        """
        count = self.suggested if count is None else count
        lut = self.grouping.lut(count)
        image = self.oversegmentation.image
        if self.model and count == self.suggested:
            model = self.model.replace(fitted=self.fitted, fingerprint=image.fingerprint)
        else:
            model = self._fit_model(count, lut)
        return model.replace(
            merges=model.merges if merges is None else merges,
            names=model.names if names is None else names,
            thresholds=model.thresholds if thresholds is None else thresholds,
            map_names=tuple(image.maps),
        )

    def _fit_model(self, count: int, lut: Array) -> Model:
        image = self.oversegmentation.image
        classifier = None
        if fit_classifier := self.recipe.method_spec.fit_classifier:
            if not lut.any():
                raise ValueError(
                    "The foreground map selects no pixel, so there are no classes for a model. "
                    "Fit it on an image with foreground, or leave out the map."
                )
            classifier = fit_classifier(self.oversegmentation, lut, self.recipe.get_settings())
        return Model(
            recipe=self.recipe,
            fitted=self.fitted,
            channel_count=image.channel_count,
            is_rgb=image.is_rgb,
            fingerprint=image.fingerprint,
            count=int(count),
            classifier=classifier,
            cut_height=None if classifier else self.grouping.get_cut_height(count),
            thresholds=self.model.thresholds if self.model else {},
        )
