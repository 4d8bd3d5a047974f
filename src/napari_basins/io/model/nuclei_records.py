"""The stored keys of the methods `nuclei` and `cells`. docs/formats.md describes them."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ...core.filters.stains import Color, StainVectors
from ...core.grouping.cells.cytoplasm import Cytoplasm
from ...core.grouping.cells.method import CellParameters
from ...core.grouping.nuclei.candidates import SearchRange
from ...core.grouping.nuclei.descriptors import COMPARED_FEATURE_COUNT
from ...core.grouping.nuclei.detection import NucleiParameters
from ...core.grouping.nuclei.scoring import QUANTILE_COUNT, Population
from ...core.grouping.nuclei.signal import SignalSource
from ...core.grouping.nuclei.stacks import MAX_ATTENUATION, StackGeometry
from ..records import Record

type Length = Annotated[float, Field(ge=0, le=1e6)]  # pixels
type Quantiles = Annotated[
    tuple[PositiveFloat, ...], Field(min_length=QUANTILE_COUNT, max_length=QUANTILE_COUNT)
]


class StainRecord(Record):
    value_class = StainVectors
    black: float
    white: Color
    nuclear: Color
    counterstain: Color
    suppression: Annotated[float, Field(ge=0, lt=1)]
    tissue_level: float

    @model_validator(mode="after")
    def check_consistency(self) -> Self:
        if min(self.white) <= self.black or not any(self.nuclear):
            raise ValueError("white must exceed black, and nuclear must not be 0")
        return self


class SourceRecord(Record):
    value_class = SignalSource
    channel: NonNegativeInt | None
    polarity: Literal["bright", "dark"]
    stains: StainRecord | None


class SearchRecord(Record):
    value_class = SearchRange
    min_radius: Annotated[Length, Field(gt=0)]
    max_radius: Length
    min_response: PositiveFloat
    noise: tuple[NonNegativeFloat, NonNegativeFloat]


class PopulationRecord(Record):
    value_class = Population
    radii: Quantiles
    contrasts: Quantiles
    levels: tuple[float, float]
    features: Annotated[
        tuple[float, ...],
        Field(min_length=COMPARED_FEATURE_COUNT, max_length=COMPARED_FEATURE_COUNT),
    ]
    fragment_fraction: NonNegativeFloat


class GeometryRecord(Record):
    value_class = StackGeometry
    z_scale: Annotated[float, Field(ge=1e-6, le=1e6)]
    max_projected_depth: PositiveInt
    attenuation: Annotated[float, Field(ge=-MAX_ATTENUATION, le=MAX_ATTENUATION)]


class NucleiRecord(Record):
    value_class = NucleiParameters
    kind: Literal["nuclei"] = "nuclei"
    geometry: GeometryRecord
    source: SourceRecord
    is_binary: bool
    search: SearchRecord
    population: PopulationRecord | None
    max_length: Length
    notes: tuple[str, ...]

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless the source exists in an image with `channel_count` channels."""
        source = self.source
        if (source.channel or 0) >= channel_count or (source.stains and channel_count != 3):
            raise ValueError(f"fitted.grouping does not fit channel_count={channel_count}")


class CytoplasmRecord(Record):
    value_class = Cytoplasm
    weights: tuple[NonNegativeFloat, ...]
    offset: float
    is_hollow: bool
    is_confluent: bool


class CellRecord(Record):
    value_class = CellParameters
    kind: Literal["cells"] = "cells"
    nuclei: NucleiRecord
    cytoplasm: CytoplasmRecord | None
    expansion: Length

    def check_channel_count(self, channel_count: int) -> None:
        """Raise unless these parameters fit an image with `channel_count` channels."""
        self.nuclei.check_channel_count(channel_count)
        if self.cytoplasm and len(self.cytoplasm.weights) != channel_count:
            raise ValueError(f"fitted.grouping does not fit channel_count={channel_count}")
