"""What the rest of the program knows about a grouping method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..basins.oversegmentation import Oversegmentation
from ..image.multichannel import MultichannelImage
from ..learning.examples import TrainingExample
from ..runtime.compilation import Array
from .base import Grouping

type Settings = Mapping[str, Any]  # recipe parameters by name
type Learner[Learned] = Callable[[Sequence[TrainingExample], Settings], Learned]


class BasinClassifier(Protocol):
    """Assigns the basins of any image to fixed classes."""

    def get_chunk_margin(self, ndim: int) -> float:
        """Return the distance, in finest-axis pixels, over which pixels affect a label."""

    def predict(self, oversegmentation: Oversegmentation) -> Array:
        """Return the int32 LUT from the basins 0..n to their classes."""


class RatedBoundaries(NamedTuple):
    """The log-odds that boundaries are true ones, inside and between connected groups of basins."""

    merge_pairs: Array  # (m, 2) int32 basin indices from 0: the merges that assemble the groups
    merge_log_odds: Array  # (m,), ascending
    lut: Array  # (n,) int32: the region index, from 0, of each of the basins 1..n after them
    region_pairs: Array  # (E, 2) int32: the adjacent regions
    region_log_odds: Array  # (E,)


@dataclass(frozen=True, kw_only=True)
class MethodSpec[Fitted]:
    """The declaration of one grouping method.

    Attributes
    ----------
    group : callable
        ``group(oversegmentation, fitted, **settings)`` returns the grouping, and the method's
        whole-image parameters. It uses `fitted` as they are, or fits them if that is None.
    parameter_names : tuple of str
        The recipe parameters that `group` receives as `settings`.
    fit_classifier : callable or None
        For a method that finds classes, ``fit_classifier(oversegmentation, lut, settings)``
        carries a cut to other images. Without it, labels are objects, and a cut transfers by its
        height in the hierarchy or else by its count.
    learn_classifier : callable or None
        For classes, ``learn_classifier(examples, settings)`` learns the user's strokes. The
        classifier outputs their values.
    learn_grouping : callable or None
        For objects, ``learn_grouping(examples, settings)`` learns from corrected objects. It
        returns a frozen dataclass, which `group` receives on every image as the keyword `learned`.
        Its labels must depend only on nearby pixels, since a taught model also runs in chunks.
    rate_boundaries : callable or None
        ``rate_boundaries(oversegmentation, basin_groups, fitted, **settings)`` merges the basins
        1..n within each of their groups, for `suggest_edits`. Without it, or if it returns None,
        boundaries are rated by the cuts near the suggested one.
    supports_chunks : callable
        ``supports_chunks(settings)`` says whether a label depends only on the pixels near it.
    get_chunk_margin : callable
        ``get_chunk_margin(fitted, ndim)`` is that distance for objects, in finest-axis pixels.
    get_fixed_settings : callable
        ``get_fixed_settings(fitted, image)`` returns the automatic choices that a model keeps on
        another `image`, as values for recipe parameters that are None.
    uses_foreground : bool
        Whether `group` reads ``image.maps["foreground"]``. If not, that map masks the background.
    finds_nuclei : bool
        Whether each object has a nucleus; see `Grouping.nuclear_counts`.
    """

    group: Callable[..., tuple[Grouping, Fitted]]
    parameter_names: tuple[str, ...] = ()
    fit_classifier: Callable[[Oversegmentation, Array, Settings], BasinClassifier] | None = None
    learn_classifier: Learner[BasinClassifier] | None = None
    learn_grouping: Learner[Any] | None = None
    rate_boundaries: Callable[..., RatedBoundaries | None] | None = None
    supports_chunks: Callable[[Settings], bool] = lambda settings: False
    get_chunk_margin: Callable[[Fitted, int], float] = lambda fitted, ndim: 0
    get_fixed_settings: Callable[[Fitted, MultichannelImage], Settings] = lambda fitted, image: {}
    uses_foreground: bool = False
    finds_nuclei: bool = False

    @property
    def finds_classes(self) -> bool:
        """Whether a label means the same wherever it is found."""
        return self.fit_classifier is not None

    @property
    def is_trainable(self) -> bool:
        """Whether `fit_model` can teach this method."""
        return self.learn_classifier is not None or self.learn_grouping is not None
