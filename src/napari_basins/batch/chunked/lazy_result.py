"""The result of segmenting a Dask array."""

from dataclasses import dataclass
from typing import Any

from ...core.evaluation.assessment import Curve
from ...core.pipeline.model import Model, RecipeOrModel
from ...core.pipeline.result import Result
from ...core.pipeline.segmentation import segment_image
from ...core.runtime.optional import import_optional
from ..frames import Frame
from ..sampling import sample_frames
from .labeling import check_chunk_support, is_large, label_chunks, label_chunks_with_nuclei


@dataclass(frozen=True, eq=False)
class LazyResult:
    """What `segment` gives for a Dask array.

    Attributes
    ----------
    sample : Result
        Of the tiles that the model is fitted on; for a small image, of all of it.
    frame : Frame or None
        None if the sample is the whole image, and no chunks were asked for.
    """

    sample: Result
    frame: Frame | None
    chunk_side: int | None = None

    @property
    def counts(self) -> range:
        """The counts of the sample."""
        return self.sample.counts

    @property
    def suggested(self) -> int:
        """The suggested count of the sample."""
        return self.sample.suggested

    @property
    def curve(self) -> Curve:
        """The curve of the sample."""
        return self.sample.curve

    def to_model(self, count: int | None = None) -> Model:
        """Freeze one cut; see `Result.to_model`."""
        if count is not None and self.frame and not self.sample.finds_classes:
            raise ValueError(
                "In chunks, the number of objects cannot be set. Leave it out, or choose the cut "
                "on a crop in napari, save a model and use --like."
            )
        return self.sample.to_model(count)

    def labels(self, count: int | None = None) -> Any:
        """Return a Dask array of labels."""
        if self.frame is None:
            dask_array = import_optional("dask.array", "large")
            return dask_array.from_array(self.sample.labels(count), name=False)
        return label_chunks(self.frame, self.to_model(count), self.chunk_side)

    @property
    def has_nuclei(self) -> bool:
        """Whether `get_nuclei` applies."""
        return self.sample.has_nuclei

    def get_nuclei(self, count: int | None = None) -> Any:
        """Return a Dask array of the nuclei, each with the label of its cell."""
        if self.frame is None or not self.has_nuclei:
            dask_array = import_optional("dask.array", "large")
            return dask_array.from_array(self.sample.get_nuclei(count), name=False)
        return label_chunks_with_nuclei(self.frame, self.to_model(count), self.chunk_side)[1]


def segment_lazily(
    frame: Frame, recipe_or_model: RecipeOrModel, chunk_side: int | None = None
) -> LazyResult:
    """Fit to a sample of `frame`. Without `chunk_side`, a small frame is read whole instead."""
    if not (chunk_side or is_large(frame)):
        return LazyResult(segment_image(frame.read_image(), recipe_or_model), None)
    check_chunk_support(recipe_or_model)
    sample = sample_frames([frame], recipe_or_model.finds_classes)
    return LazyResult(segment_image(sample, recipe_or_model), frame, chunk_side)
