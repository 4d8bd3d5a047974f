"""The stored keys of each stage's fitted parameters. docs/formats.md describes them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, model_validator

from ...core.artifacts.exclusion import Artifacts
from ...core.artifacts.outliers import Interval
from ...core.artifacts.overlay import Overlay
from ...core.artifacts.padding import Padding
from ...core.filters.bilateral import BilateralParameters
from ...core.filters.diffusion import DiffusionParameters
from ...core.filters.normalization import Normalization
from ...core.filters.ridge_scale import MAX_SCALE
from ...core.grouping.merge.boundary_features import FEATURE_COUNT
from ...core.grouping.merge.learned_cost import LearnedBoundaries, count_features
from ...core.grouping.merge.method import MergeParameters
from ...core.grouping.merge.wall_cost import WallNetwork
from ...core.illumination.shading import GainField, Shading
from ...core.pipeline.fitted import FittedParameters
from ...core.pipeline.recipe import Recipe
from ...core.runtime.compilation import Array
from ..records import Record, require_array
from .nuclei_records import CellRecord, NucleiRecord
from .tree_records import TreeEnsembleRecord


class PaddingRecord(Record):
    value_class = Padding
    value: tuple[float, ...]
    rim_width: Annotated[int, Field(ge=0, le=16)]
    tolerance: NonNegativeFloat


class OverlayRecord(Record):
    value_class = Overlay
    channel: NonNegativeInt
    value: float
    tolerance: NonNegativeFloat
    box: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]
    specimen_limit: float | None


class ArtifactsRecord(Record):
    value_class = Artifacts
    padding: PaddingRecord | None
    overlay: OverlayRecord | None

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless these artifacts fit an image with `channel_count` channels."""
        if (self.padding and len(self.padding.value) != channel_count) or (
            self.overlay and self.overlay.channel >= channel_count
        ):
            raise ValueError(f"fitted.artifacts does not fit channel_count={channel_count}")


class GainFieldRecord(Record):
    value_class = GainField
    channels: tuple[NonNegativeInt, ...]
    coefficients: Annotated[Array, require_array(np.float64, 3)]
    shift_range: Interval
    pivot: float
    slope: NonNegativeFloat
    clipped_values: tuple[float, ...]


class ShadingRecord(Record):
    value_class = Shading
    fields: tuple[GainFieldRecord, ...]
    is_bleached: bool

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless these fields fit an image with `channel_count` channels."""
        for field in self.fields:
            if not field.coefficients.size or max(field.channels, default=0) >= channel_count:
                raise ValueError(f"fitted.shading does not fit channel_count={channel_count}")


class NormalizationRecord(Record):
    value_class = Normalization
    ranges: tuple[Interval, ...]
    floors: tuple[float, ...] | None
    padding: tuple[float, float] | None
    fences: tuple[Interval | None, ...] = ()

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless these ranges fit an image with `channel_count` channels."""
        is_lab = self.floors is None
        range_counts = {1} if is_lab else {1, channel_count} & {len(self.floors or ())}
        if len(self.ranges) not in range_counts or (is_lab and channel_count != 3):
            raise ValueError(f"fitted.normalization does not fit channel_count={channel_count}")


class DiffusionRecord(Record):
    value_class = DiffusionParameters
    kind: Literal["curvature"] = "curvature"
    squared_gradients: tuple[NonNegativeFloat, ...]


class BilateralRecord(Record):
    value_class = BilateralParameters
    kind: Literal["bilateral"] = "bilateral"
    range_sigma: PositiveFloat


class MergeRecord(Record):
    value_class = MergeParameters
    kind: Literal["merge"] = "merge"
    stop_cost: PositiveFloat | None
    reference_contrast: PositiveFloat | None


class WallNetworkRecord(Record):
    value_class = WallNetwork
    hidden_weights: Annotated[Array, require_array(np.float32, 2)]
    hidden_biases: Annotated[Array, require_array(np.float32, 1)]
    output_weights: Annotated[Array, require_array(np.float32, 1)]
    output_bias: Annotated[Array, require_array(np.float32, 1)]

    @model_validator(mode="after")
    def check_shapes(self) -> Self:
        unit_count = len(self.hidden_biases)
        shapes = (self.hidden_weights.shape, self.output_weights.shape, self.output_bias.shape)
        if shapes != (expected := ((FEATURE_COUNT, unit_count), (unit_count,), (1,))):
            raise ValueError(f"the weights have the shapes {shapes}, not {expected}")
        return self


class LearnedBoundariesRecord(Record):
    value_class = LearnedBoundaries
    trees: TreeEnsembleRecord
    network: WallNetworkRecord
    network_weight: Annotated[float, Field(ge=0, le=1)]
    ndim: Literal[1, 2, 3]

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless the trees fit an image with `channel_count` channels."""
        trees = self.trees
        if trees.feature_count != count_features(channel_count) or trees.values.shape[1] != 1:
            raise ValueError(f"fitted.learned does not fit channel_count={channel_count}")


class FittedRecord(Record):
    value_class = FittedParameters
    normalization: NormalizationRecord | None
    smoothing: Annotated[DiffusionRecord | BilateralRecord, Field(discriminator="kind")] | None
    relief_range: Interval | None
    grouping: Annotated[MergeRecord | NucleiRecord | CellRecord, Field(discriminator="kind")] | None
    learned: LearnedBoundariesRecord | None
    artifacts: ArtifactsRecord | None = None
    shading: ShadingRecord | None = None
    relief_scale: Annotated[float, Field(ge=1, le=MAX_SCALE)] | None = None

    def check_model(self, recipe: Recipe, channel_count: int) -> None:
        """Raise unless these parameters fit the model that holds them."""
        if self.smoothing and self.smoothing.kind != recipe.smoothing:
            raise ValueError(f"fitted.smoothing does not fit smoothing={recipe.smoothing!r}")
        if self.grouping and self.grouping.kind != recipe.method:
            raise ValueError(f"fitted.grouping does not fit method={recipe.method!r}")
        if isinstance(self.grouping, NucleiRecord | CellRecord):
            self.grouping.check_channel_count(channel_count)
        if self.learned and recipe.method_spec.learn_grouping is None:
            raise ValueError(f"fitted.learned does not fit method={recipe.method!r}")
        for entry in filter(None, [self.learned, self.normalization, self.artifacts, self.shading]):
            entry.check_channel_count(channel_count)
