"""The grouping method `nuclei`: blobs on a background, with touching ones apart."""

from ...basins.oversegmentation import Oversegmentation
from ...image.channels import ChannelKey
from ...image.multichannel import MultichannelImage
from ..base import Hierarchy
from ..spec import MethodSpec, Settings
from .detection import NucleiParameters, detect_nuclei
from .forest import build_forest, build_hierarchy
from .signal import find_nuclear_channels

PARAMETER_NAMES = ("nuclear_channel", "diameter", "polarity")

# In the largest radius that is searched. An outline reads the image up to two of its radii away.
_CHUNK_MARGIN = 3
_MAX_RELATIVE_RADIUS = 4  # typical radii; a wider search does not widen the margin


def group_nuclei(
    oversegmentation: Oversegmentation,
    fitted: NucleiParameters | None,
    nuclear_channel: ChannelKey | None,
    diameter: float | None,
    polarity: str,
) -> tuple[Hierarchy, NucleiParameters]:
    """Rank nuclei by their probability. Lower counts merge or drop the least probable ones."""
    image = oversegmentation.image
    detections, components, fitted = detect_nuclei(
        image, fitted, diameter, polarity, nuclear_channel
    )
    forest = build_forest(image, detections, components, fitted)
    return build_hierarchy(oversegmentation, forest, forest.labels)[0], fitted


def get_chunk_margin(fitted: NucleiParameters, ndim: int) -> float:
    """Return the distance, in finest-axis pixels, within which the image decides a nucleus."""
    radius = min(fitted.search.max_radius, _MAX_RELATIVE_RADIUS * fitted.typical_radius)
    margin = max(_CHUNK_MARGIN * radius, fitted.max_length)
    return margin / min(fitted.geometry.z_scale, 1)


def get_fixed_settings(fitted: NucleiParameters, image: MultichannelImage) -> Settings:
    """Return the nuclear channel that was chosen, unless the channel names of `image` give one."""
    if image.channel_count == 1 or find_nuclear_channels(image):
        return {}
    return {"nuclear_channel": fitted.source.channel}


NUCLEI = MethodSpec[NucleiParameters](
    group=group_nuclei,
    parameter_names=PARAMETER_NAMES,
    supports_chunks=lambda settings: True,
    get_chunk_margin=get_chunk_margin,
    get_fixed_settings=get_fixed_settings,
    uses_foreground=True,
)
