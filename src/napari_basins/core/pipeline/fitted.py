"""The whole-image statistics of a run, stage by stage."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..artifacts.exclusion import Artifacts
from ..filters.normalization import Normalization
from ..filters.smoothing import SmoothingParameters
from ..illumination.shading import Shading


@dataclass(frozen=True)
class FittedParameters:
    """What each stage measured on a whole image. A stage fits its entry if that is None.

    Given those of a frame, a chunk is processed exactly as that part of the frame was.

    Attributes
    ----------
    relief_range : (low, high) or None
        What the recipe's `threshold` and `level` are fractions of.
    grouping : object or None
        A frozen dataclass of the grouping method; see `MethodSpec`.
    learned : object or None
        What `MethodSpec.learn_grouping` returned. It holds for every image, and no stage fits it.
    artifacts : Artifacts or None
        The padding and overlay of one frame.
    shading : Shading or None
        The gain fields of one frame, or of all frames of a series.
    relief_scale : float or None
        The recipe's parameter of that name, with "auto" resolved.
    """

    normalization: Normalization | None = None
    smoothing: SmoothingParameters | None = None
    relief_range: tuple[float, float] | None = None
    grouping: Any = None
    learned: Any = None
    artifacts: Artifacts | None = None
    shading: Shading | None = None
    relief_scale: float | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What was corrected or excluded. An entry contributes through its property `notes`."""
        entries = self.artifacts, self.normalization, self.shading, self.smoothing, self.grouping
        return tuple(note for entry in entries for note in getattr(entry, "notes", ()))

    def for_other_frames(self) -> Self:
        """Return the intensity scale that classes keep, without what only one frame has."""
        normalization = self.normalization and replace(self.normalization, fences=())
        return replace(self, normalization=normalization, artifacts=None, shading=None)
