"""The model of what is on screen, for workspaces, model files and batch runs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from ...core.image.channels import ChannelKey
from ...core.pipeline.model import Model
from ...core.pipeline.result import Result
from ...core.regions.labels import apply_lut
from ...core.runtime.compilation import Array
from .document import Document


@dataclass(frozen=True, eq=False)
class ModelSnapshot:
    """All that a background job needs to build the model of a document.

    Attributes
    ----------
    channels : tuple or None
        The selection, in the image's file.
    restored_model : Model or None
        That of a reopened workspace, which may have been taught by an earlier release.
    annotation : array or None
        The user's copy of these classes, from which their merges are derived.
    names : dict of int to str
    """

    result: Result
    count: int
    channels: tuple[ChannelKey, ...] | None
    thresholds: dict[str, float]
    restored_model: Model | None = None
    annotation: Array | None = None
    names: dict[int, str] = field(default_factory=dict)

    @classmethod
    def from_document(cls, document: Document) -> Self:
        """Copy what the user can change. Raise ValueError if there is no result."""
        result, region = document.require_result()
        source = document.segmentation.frame.source if document.segmentation else None
        channels = document.export_recipe(result.recipe, source).channels
        thresholds = dict(document.thresholds)
        snapshot = cls(result, document.count, channels, thresholds)
        restored = document.restored_model
        if restored and restored.result is result and restored.count == document.count:
            snapshot = replace(snapshot, restored_model=restored.model)
        acceptance = document.acceptance
        if not (
            acceptance
            and result.finds_classes
            and acceptance.grouping is result.grouping
            and acceptance.count == document.count
            and acceptance.layer in document.labels
        ):
            return snapshot
        names = dict(document.labels[acceptance.layer].names)
        return replace(snapshot, annotation=region.read_labels(acceptance.layer), names=names)

    def build_model(self) -> Model:
        """Return the model, with the annotation's merged, deleted and named classes."""
        result = self.result
        model = self.restored_model or result.to_model(self.count)
        if self.annotation is not None:
            lut = result.grouping.lut(self.count) * (result.get_lut(self.count) > 0)
            classes = apply_lut(lut, result.basins)
            merges = {**model.merges, **find_class_merges(classes, self.annotation)}
            merges = {label: target for label, target in merges.items() if label != target}
            model = model.replace(merges=merges, names=self.names)
        recipe = model.recipe.replace(channels=self.channels)
        return model.replace(recipe=recipe, thresholds=self.thresholds)


def find_class_merges(classes: Array, annotation: Array) -> dict[int, int]:
    """Return, for each class, the label that most of its pixels have in `annotation`."""
    merges = {}
    for label in np.flatnonzero(np.bincount(classes.ravel())[1:]) + 1:
        targets = annotation.ravel()[classes.ravel() == label]
        merges[int(label)] = int(label)
        if 2 * np.count_nonzero(targets == label) < len(targets):
            values, pixel_counts = np.unique(targets, return_counts=True)
            if 2 * pixel_counts.max() > len(targets):  # a class split into objects stays a class
                merges[int(label)] = int(values[pixel_counts.argmax()])
    return merges
