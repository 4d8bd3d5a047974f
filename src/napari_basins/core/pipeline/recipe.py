"""The recipe: the single declaration of each parameter's name, default, range and help."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Self

from ..evaluation.assessment import ASSESSMENTS, ERROR_FORMS
from ..features.attributes import ATTRIBUTES, STANDARDIZATIONS, Attribute
from ..filters.reliefs import RELIEFS
from ..filters.ridge_scale import MAX_SCALE
from ..filters.smoothing import SMOOTHINGS
from ..grouping.cluster.linkage import LINKAGES
from ..grouping.cluster.linkage.metrics import METRICS
from ..grouping.merge.method import CUES
from ..grouping.methods import METHODS
from ..grouping.ncut.method import MAX_NCUT_COUNT
from ..grouping.nuclei.signal import POLARITIES
from ..grouping.spec import MethodSpec
from ..image.channels import ChannelKey
from ..learning.basin_features import FEATURE_SETS
from ..runtime.registry import get_registered
from .parameters import METADATA_KEY, Channel, ChannelList, Parameter, declare_parameter
from .presets import PRESETS

STAGES = ("normalize", "smooth", "relief", "flood", "basins", "group", "count", "postprocess")

_BASIC = {"features": ["basic"]}
_CURVATURE = {"smoothing": ["curvature"]}
_MAX_COUNT = 10_000_000
_MAX_OBJECT_SIZE = 2_000_000_000  # pixels


# fmt: off
@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All parameters of a run. The defaults are the `classes` preset.

    Lengths are in pixels of the finest axis, or with ``normalize=False`` in the spacing's unit.

    Examples
    --------
    >>> Recipe(linkage="average").replace(level=0.1).level
    0.1
    """

    channels: tuple[ChannelKey, ...] | None = declare_parameter(
        None, "normalize", ChannelList, "Channels",
        "The channels that are segmented, by name or by index from 0.",
        none_keyword="all")
    normalize: bool = declare_parameter(
        True, "normalize", bool, "Normalize",
        "Bring brightness and pixel size to a standard range first, "
        "so that the same settings suit any image.")
    lab: bool = declare_parameter(
        False, "normalize", bool, "Lab colour",
        "Compare the colours of an RGB image as the eye does.",
        when={"normalize": [True]})
    exclude_artifacts: bool = declare_parameter(
        True, "normalize", bool, "Ignore artifacts",
        "Leave out a blank border, and keep scale bars, bright debris and implants "
        "from affecting the rest of the image.",
        when={"normalize": [True]})
    clip_outliers: bool = declare_parameter(
        True, "normalize", bool, "Clip outliers",
        "Treat everything far brighter or darker than the rest of the image as equally so.",
        when={"normalize": [True]})
    correct_illumination: bool = declare_parameter(
        True, "normalize", bool, "Even out brightness",
        "Correct uneven illumination, the bias field of an MRI, and the bleaching of a time "
        "series, where the image shows them.",
        when={"normalize": [True]})

    basin_step: int = declare_parameter(
        1, "smooth", int, "Basin step",
        "Basins are found on one pixel in so many along each axis, which is quicker. This affects "
        "the brush, not the outlines of nuclei or cells.",
        limits=(1, 8), when={"method": ["nuclei", "cells"]})
    smoothing: str = declare_parameter(
        "curvature", "smooth", str, "Smoothing",
        "How noise is removed first. Curvature and bilateral keep edges; Gaussian blurs all.",
        choices=SMOOTHINGS)
    conductance: float = declare_parameter(
        1.0, "smooth", float, "Conductance",
        "Higher values also smooth across stronger edges.",
        limits=(0.01, 100), when=_CURVATURE)
    time_step: float | None = declare_parameter(
        None, "smooth", float, "Time step",
        "How far each iteration smooths. It is lowered where it would be unstable.",
        limits=(0.001, 100), none_keyword="auto", when=_CURVATURE)
    iterations: int = declare_parameter(
        10, "smooth", int, "Iterations",
        "More iterations remove more noise, and more fine detail.",
        limits=(0, 1000), when=_CURVATURE)
    sigma: float = declare_parameter(
        1.0, "smooth", float, "Sigma",
        "The width of the smoothing, in pixels.",
        limits=(0, 100), when={"smoothing": ["gaussian", "bilateral"]})
    range_sigma: float | None = declare_parameter(
        None, "smooth", float, "Range sigma",
        "Differences in brightness above this are kept as edges. Normalized, white is 255.",
        limits=(0.001, 1e6), none_keyword="auto", when={"smoothing": ["bilateral"]})

    relief: str = declare_parameter(
        "gradient", "relief", str, "Relief",
        "What marks a boundary: a change in brightness or colour (gradient, pca), "
        "an edge or a line (energy), a bright line or a dark line.",
        choices=RELIEFS)
    relief_scale: float | None = declare_parameter(
        None, "relief", float, "Wall scale",
        "Judge walls as if the image were so many times smaller. Auto goes by their width.",
        limits=(1, MAX_SCALE), none_keyword="auto", when={"method": ["merge"], "cue": ["walls"]})
    threshold: float = declare_parameter(
        0.0, "flood", float, "Threshold",
        "Ignore boundaries weaker than this fraction of the strongest.")
    level: float = declare_parameter(
        0.01, "basins", float, "Merging level",
        "Merge basins whose boundary is shallower than this fraction of the strongest. "
        "Higher gives fewer, larger basins.")
    min_size: int = declare_parameter(
        4, "basins", int, "Smallest basin",
        "Basins with fewer pixels join their most similar neighbour.",
        limits=(1, _MAX_COUNT))
    max_basins: int | None = declare_parameter(
        None, "basins", int, "Most basins",
        "Merge the shallowest basins until so many remain.",
        limits=(1, 100 * _MAX_COUNT), none_keyword="unlimited")

    method: str = declare_parameter(
        "cluster", "group", str, "Method",
        "How basins are grouped. Cluster finds classes that look alike anywhere; ncut, a few large "
        "parts; merge, connected regions or cells; nuclei, blobs on a background; "
        "cells, nuclei with the cytoplasm around them.",
        choices=METHODS)
    features: str = declare_parameter(
        "basic", "group", str, "Features",
        "What describes a basin. Basic measures colour and texture. With dinov2, a pretrained "
        "network tells difficult textures apart; it is slower, and needs the extra deep.",
        choices=FEATURE_SETS)
    attributes: tuple[Attribute, ...] = declare_parameter(
        ("mean",), "group", tuple, "Attributes",
        "What is compared between basins, in each channel. Mean is brightness or colour; "
        "std, variance and spread tell smooth from textured.",
        choices=ATTRIBUTES, when=_BASIC)
    standardize: str = declare_parameter(
        "none", "group", str, "Standardize",
        "Rescale each attribute, so that one with large numbers does not outweigh the others.",
        choices=STANDARDIZATIONS, when=_BASIC)
    metric: str = declare_parameter(
        "euclidean", "group", str, "Metric",
        "How the difference between two basins is measured.",
        choices=METRICS)
    linkage: str = declare_parameter(
        "ward", "group", str, "Linkage",
        "How the difference between two classes is measured. Ward gives compact classes of "
        "similar size; the others set unusual basins apart.",
        choices=LINKAGES)
    weighted: bool = declare_parameter(
        True, "group", bool, "Weigh by area",
        "Large basins count for more than small ones.",
        when={"linkage": ["average", "ward"]})
    steady: bool = declare_parameter(
        True, "group", bool, "Steady classes",
        "Find the first classes by splitting from the top, so that noise hardly moves them. "
        "Off gives Ward's own tree.",
        when={"linkage": ["ward"], "metric": ["euclidean"]})

    contour_sigma: float = declare_parameter(
        0.45, "group", float, "Contour sigma",
        "How strong a contour parts two basins, as a share of the image's strong contours.",
        limits=(0.01, 100))
    mean_sigma: float = declare_parameter(
        0.7, "group", float, "Mean sigma",
        "How large a difference in colour parts two basins, as a share of the image's spread.",
        limits=(0.01, 100))
    link_radius: float | None = declare_parameter(
        None, "group", float, "Link radius",
        "Basins within so many pixels are compared, even if they do not touch.",
        limits=(0, 1e6), none_keyword="auto")
    largest_count: int = declare_parameter(
        32, "group", int, "Largest count",
        "Cuts are made for every count up to this.",
        limits=(1, MAX_NCUT_COUNT))
    cue: str = declare_parameter(
        "appearance", "group", str, "Kept apart by",
        "What tells two objects apart: their colour and texture, or a wall in the relief.",
        choices=CUES)
    nuclear_channel: ChannelKey | None = declare_parameter(
        None, "group", Channel, "Nuclear channel",
        "Which of the selected channels shows the nuclei; mean averages them all. Auto goes by "
        "the channels' names, or else by their appearance.",
        none_keyword="auto")
    diameter: float | None = declare_parameter(
        None, "group", float, "Diameter",
        "The width of a typical nucleus, in pixels. Raise it if nuclei fall apart.",
        limits=(2, 2000), none_keyword="auto")
    polarity: str = declare_parameter(
        "auto", "group", str, "Nuclei are",
        "Whether nuclei are brighter or darker than their background.",
        choices=POLARITIES)
    expansion: float | None = declare_parameter(
        None, "group", float, "Expansion",
        "How far a cell may extend from its nucleus, in pixels. Auto is 3 nuclear diameters, or "
        "half of one if no other channel shows the cells.",
        limits=(1, 2000), none_keyword="auto")

    assessment: str = declare_parameter(
        "Q", "count", str, "Suggest by",
        "What picks the suggested count: the lowest F, F' or Q, the largest gap between merges, "
        "or the grouping method's own rule.",
        choices=[*ASSESSMENTS, "gap", "method"])
    error: str = declare_parameter(
        "squared", "count", str, "Error",
        "How a class's colour error is summed. With distance, look at the curve's dips, "
        "not at its lowest point.",
        choices=ERROR_FORMS)
    min_count: int = declare_parameter(
        2, "count", int, "From count",
        "The smallest count on the curve.",
        limits=(1, _MAX_COUNT))
    max_count: int | None = declare_parameter(
        20, "count", int, "To count",
        "The largest count on the curve and the slider.",
        limits=(1, _MAX_COUNT), none_keyword="all")

    min_object_size: int | None = declare_parameter(
        None, "postprocess", int, "Smallest object",
        "Objects with fewer pixels are dropped. A smaller island of a class joins its neighbour.",
        limits=(0, _MAX_OBJECT_SIZE), none_keyword="unlimited")
    max_object_size: int | None = declare_parameter(
        None, "postprocess", int, "Largest object",
        "Objects with more pixels are dropped.",
        limits=(1, _MAX_OBJECT_SIZE), none_keyword="unlimited")
    clear_border: bool = declare_parameter(
        False, "postprocess", bool, "Exclude on edges",
        "Drop the objects that touch the edge of the image.")
    fill_holes: bool = declare_parameter(
        False, "postprocess", bool, "Fill holes",
        "Background that one object encloses becomes part of it.")
    # fmt: on

    def __post_init__(self) -> None:
        for name, parameter in PARAMETERS.items():
            object.__setattr__(self, name, parameter.validate_value(name, getattr(self, name)))
        uses_network = self.features == "dinov2" and self.uses_parameter("features")
        if uses_network and (self.lab or not self.normalize):
            raise ValueError('features="dinov2" needs normalize=True and lab=False.')
        if self.max_count and self.min_count > self.max_count:
            raise ValueError(f"min_count={self.min_count} is above max_count={self.max_count}.")
        if self.max_object_size and (self.min_object_size or 0) > self.max_object_size:
            raise ValueError(
                f"min_object_size={self.min_object_size} is above "
                f"max_object_size={self.max_object_size}."
            )

    @classmethod
    def preset(cls, name: str) -> Self:
        """Return the built-in recipe of this name."""
        return cls(**get_registered(PRESETS, name, "preset").settings)

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Build from parameters by name. The key ``preset``, or `classes`, supplies the rest."""
        changes = dict(settings)
        return cls.preset(str(changes.pop("preset", "classes"))).replace(**changes)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some parameters changed."""
        for name in changes:
            if name not in PARAMETERS:
                matches = get_close_matches(name, PARAMETERS, 1)
                hint = f" Did you mean {matches[0]}?" if matches else ""
                raise ValueError(
                    f"Unknown parameter {name!r}.{hint} Choose from: {', '.join(PARAMETERS)}."
                )
        return dataclasses.replace(self, **changes)

    @property
    def method_spec(self) -> MethodSpec[Any]:
        """The declaration of the grouping method."""
        return METHODS[self.method]

    @property
    def finds_classes(self) -> bool:
        """Whether the labels are classes, not objects."""
        return self.method_spec.finds_classes

    def uses_parameter(self, name: str) -> bool:
        """Return whether the other parameters give this one any effect."""
        conditions = PARAMETERS[name].when.items()
        is_method_parameter = PARAMETERS[name].stage == "group" and name != "method"
        if is_method_parameter and name not in self.method_spec.parameter_names:
            return False
        return all(getattr(self, other_name) in values for other_name, values in conditions)

    def get_settings(self, stage: str | None = None) -> dict[str, Any]:
        """Return all parameters by name, or those that have an effect on `stage`."""
        return {
            name: getattr(self, name)
            for name, parameter in PARAMETERS.items()
            if stage is None or (parameter.stage == stage and self.uses_parameter(name))
        }


PARAMETERS: dict[str, Parameter] = {
    field.name: field.metadata[METADATA_KEY] for field in dataclasses.fields(Recipe)
}
