"""The stored keys of a workspace of the current version. docs/formats.md describes them."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PlainValidator, model_validator

from ...core.grouping.base import Grouping, Hierarchy, ListedCuts
from ...core.image.axes import validate_axes
from ...core.runtime.compilation import Array
from ..records import Record, StoredRecipe, require_array
from .layers import FileLink, StoredLayer
from .view import View


def _validate_numeric_array(array: Any) -> Array:
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "buif":
        raise ValueError("must be an array of real numbers")
    return array


def _validate_indices(array: Any) -> Array:
    if _validate_numeric_array(array).dtype.kind not in "iu" or not array.size:
        raise ValueError("must be a non-empty array of integers")
    if array.min() < 0 or array.max() > np.iinfo(np.int32).max:
        raise ValueError("must hold non-negative int32 values")
    return np.ascontiguousarray(array, np.int32)


type NumericArray = Annotated[Array, PlainValidator(_validate_numeric_array)]
type IndexArray = Annotated[Array, PlainValidator(_validate_indices)]
type Matrix = list[list[float]]


class SettingsRecord(Record):
    """An absent key leaves napari's default."""

    name: str
    scale: list[float] | None = None
    translate: list[float] | None = None
    rotate: Matrix | None = None
    shear: list[float] | Matrix | None = None
    affine: Matrix | None = None
    units: list[str] | None = None
    axis_labels: list[str] | None = None
    orientation: Matrix | None = None
    opacity: Annotated[float, Field(ge=0, le=1)] | None = None
    visible: bool | None = None
    blending: str | None = None
    rgb: bool | None = None
    contrast_limits: tuple[float, float] | None = None
    gamma: Annotated[float, Field(gt=0)] | None = None
    colormap: str | None = None

    @model_validator(mode="after")
    def check_orientation(self) -> Self:
        if self.orientation is not None and list(map(len, self.orientation)) != [4] * 4:
            raise ValueError("orientation must be a 4×4 matrix")
        return self


class LinkRecord(Record):
    value_class = FileLink
    files: Annotated[tuple[str, ...], Field(min_length=1)]
    series: NonNegativeInt
    part: NonNegativeInt | None
    checksum: NonNegativeInt


class LayerRecord(Record):
    value_class = StoredLayer
    role: Literal[
        "image", "channel", "relief", "foreground",
        "mask", "basins", "annotation", "seeds", "other_seeds", "other_strokes", "other",
    ]  # fmt: skip
    kind: Literal["image", "labels"]
    settings: SettingsRecord
    pixels: NumericArray | None
    link: LinkRecord | None
    names: dict[int, str]
    locked: list[int]
    parents: dict[int, int] | None

    @model_validator(mode="after")
    def check_kind(self) -> Self:
        expected_kind = (
            "image" if self.role in ("image", "channel", "relief", "foreground") else "labels"
        )
        if self.role != "other" and self.kind != expected_kind:
            raise ValueError(f"the role {self.role!r} needs the kind {expected_kind!r}")
        if self.pixels is not None and self.pixels.ndim < 2:
            raise ValueError("pixels must have at least 2 axes")
        if self.pixels is not None and self.kind == "labels" and self.pixels.dtype.kind == "f":
            raise ValueError("the pixels of labels must be integers")
        return self

    @classmethod
    def get_values(cls, value: StoredLayer) -> dict[str, Any]:
        return super().get_values(value) | {"kind": value.kind, "locked": sorted(value.locked)}

    def build_value(self) -> StoredLayer:
        settings = self.settings.model_dump(exclude_none=True)
        link = self.link.build_value() if self.link else None
        locked = set(self.locked)
        return StoredLayer(
            self.role, self.kind, settings, self.pixels, link, self.names, locked, self.parents
        )


class GroupingRecord(Record):
    """Kernels use these arrays as indices without bounds checks, so each is validated here."""

    basins: IndexArray
    min_count: NonNegativeInt
    suggested: NonNegativeInt | None
    nuclear_counts: IndexArray | None

    @classmethod
    def get_values(cls, value: Any) -> dict[str, Any]:
        return {
            "basins": value.basins,
            "min_count": value.counts[0],
            "suggested": value.suggested,
            "nuclear_counts": value.nuclear_counts,
        }

    def check_basins(self, lut_length: int, max_count: int) -> None:
        """Raise unless the keys of this class agree with those of a subclass."""
        if self.basins.ndim not in (2, 3) or self.basins.max() >= lut_length:
            raise ValueError("basins must have 2 or 3 axes, and be indices of the LUTs")
        if not self.min_count <= (self.suggested or self.min_count) <= max_count:
            raise ValueError(f"min_count and suggested must ascend to at most {max_count}")
        if self.nuclear_counts is not None and self.nuclear_counts.shape != (lut_length,):
            raise ValueError("nuclear_counts must have one entry for each basin")


class HierarchyRecord(GroupingRecord):
    kind: Literal["hierarchy"]
    finest_lut: IndexArray
    parents: IndexArray
    heights: NumericArray

    @model_validator(mode="after")
    def check_indices(self) -> Self:
        if self.finest_lut.ndim != 1 or self.finest_lut.max() >= len(self.parents):
            raise ValueError("finest_lut must be a vector of indices of parents")
        if self.parents.ndim != 1 or self.heights.shape != self.parents.shape:
            raise ValueError("parents and heights must be vectors of one length")
        if (self.parents >= np.arange(len(self.parents)).clip(1)).any():
            raise ValueError("each of parents must be below its index")
        self.check_basins(len(self.finest_lut), len(self.parents) - 1)
        return self

    @classmethod
    def get_values(cls, value: Hierarchy) -> dict[str, Any]:
        return super().get_values(value) | {
            "kind": "hierarchy",
            "finest_lut": value.finest_lut,
            "parents": value.parents,
            "heights": value.heights,
        }

    def build_value(self) -> Hierarchy:
        grouping = Hierarchy(
            self.basins, self.finest_lut, self.parents, self.heights, self.min_count, self.suggested
        )
        grouping.nuclear_counts = self.nuclear_counts
        return grouping


class ListedCutsRecord(GroupingRecord):
    kind: Literal["listed"]
    luts: IndexArray
    measures: dict[str, Annotated[Array, require_array(np.float64, 1)]]

    @model_validator(mode="after")
    def check_indices(self) -> Self:
        max_count = self.min_count + len(self.luts) - 1
        # A single cut is a classifier's, whose labels are the user's and may have gaps.
        if self.luts.ndim != 2 or (len(self.luts) > 1 and self.luts.max() > max_count):
            raise ValueError(f"luts must be a matrix of labels up to {max_count}")
        if any(len(values) != len(self.luts) for values in self.measures.values()):
            raise ValueError("each of measures must have one value for each row of luts")
        self.check_basins(self.luts.shape[1], max_count)
        return self

    @classmethod
    def get_values(cls, value: Grouping) -> dict[str, Any]:
        return super().get_values(value) | {
            "kind": "listed",
            "luts": np.array([value.lut(count) for count in value.counts]),
            "measures": value.measures,
        }

    def build_value(self) -> ListedCuts:
        grouping = ListedCuts(self.basins, self.luts, self.min_count, self.suggested, self.measures)
        grouping.nuclear_counts = self.nuclear_counts
        return grouping


def serialize_grouping(grouping: Grouping) -> dict[str, Any]:
    """Return the stored keys of any grouping: its tree, or else the LUT of each count."""
    if hierarchy := grouping.hierarchy:
        return HierarchyRecord.get_values(hierarchy)
    return ListedCutsRecord.get_values(grouping)


class ViewRecord(Record):
    value_class = View
    axes: str
    level: NonNegativeInt
    crop: tuple[tuple[float, float], ...] | None
    region_starts: tuple[NonNegativeInt, ...] | None
    region_stops: tuple[NonNegativeInt, ...] | None
    seed_mode: Literal["grow", "alike"]
    uses_model: bool
    accepted_count: NonNegativeInt | None
    intensity_range: tuple[float, float] | None

    @model_validator(mode="after")
    def check_axis_count(self) -> Self:
        validate_axes(self.axes, (1,) * len(self.axes))
        for key in ("crop", "region_starts", "region_stops"):
            if (entries := getattr(self, key)) is not None and len(entries) != len(self.axes):
                raise ValueError(f"{key} must have one entry for each of the axes {self.axes}")
        return self


class WorkspaceRecord(Record):
    version: Literal[2]
    recipe: StoredRecipe
    layers: list[LayerRecord]
    grouping: Annotated[HierarchyRecord | ListedCutsRecord, Field(discriminator="kind")] | None
    count: NonNegativeInt
    model: dict[str, Any] | None  # the index of a model file, which has a version of its own
    view: ViewRecord | None
    thresholds: dict[str, float]
