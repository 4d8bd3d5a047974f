"""The values that segmentation jobs return."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from ...core.basins.oversegmentation import Oversegmentation
from ...core.pipeline.result import Result
from ...core.pipeline.stages import Pipeline
from ...core.regions.statistics import RegionStatistics
from ...core.runtime.compilation import Array
from ...io.workspace.layers import compute_checksum
from ..layers.region import Region
from .source import FrameSnapshot, Source


@dataclass(frozen=True, eq=False)
class LoadedFrame:
    """The pixels of one region of a source. Only the segmentation thread runs `pipeline`."""

    source: Source
    region: Region
    pipeline: Pipeline
    user_basins: Array | None
    content_key: tuple[object, ...]

    @classmethod
    def read(
        cls, source: Source, region: Region, snapshot: FrameSnapshot, previous: Self | None = None
    ) -> Self:
        """Read a snapshot. If it equals `previous`, return that, with its cached stages."""
        image = snapshot.read_image()
        arrays = (image.values, image.spacing, image.mask, snapshot.basins, *image.maps.values())
        checksums = (None if array is None else compute_checksum(array) for array in arrays)
        content_key = (source, region, image.channel_names, *checksums)
        if previous and previous.content_key == content_key:
            return previous
        return cls(source, region, Pipeline(image, snapshot.basins), snapshot.basins, content_key)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """The basins of a frame, and their grouping once that is complete."""

    frame: LoadedFrame
    oversegmentation: Oversegmentation
    basin_count: int
    result: Result | None = None

    @classmethod
    def from_result(cls, frame: LoadedFrame, result: Result) -> Self:
        """Wrap `result`. Call this in a job: it computes what the slider and the plot need."""
        result.grouping.precompute(result.curve.counts)
        return cls(frame, result.oversegmentation, int(result.basins.max()), result)

    @cached_property
    def raw_statistics(self) -> RegionStatistics:
        """The statistics over the basins of the pixels as the layers hold them."""
        values = self.frame.pipeline.image.to_float().values
        return RegionStatistics(values, self.oversegmentation.basins)


@dataclass(frozen=True, eq=False)
class Proposal:
    """Labels that Accept would copy to the annotation, such as those that grew from seeds.

    Attributes
    ----------
    role : str
        Of the preview layer that shows them.
    compute_labels : callable
        Returns the labels of the segmented region.
    """

    role: str
    compute_labels: Callable[[], Array]
