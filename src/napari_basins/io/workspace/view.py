"""What a workspace records of the viewer's state."""

from dataclasses import dataclass


@dataclass(frozen=True)
class View:
    """The part of the image that was segmented, and how the result was used.

    Attributes
    ----------
    axes : str
        Of the image layer, without that of RGB.
    level : int
        Of the pyramid.
    crop : tuple of (low, high), or None
        For each axis, in pixels of level 0.
    region_starts, region_stops : tuple of int, or None
        The box that was segmented, in pixels of `level`. It identifies the frame.
    seed_mode : str
    uses_model : bool
        Whether the result came from applying the workspace's model, not from running its recipe.
    accepted_count : int or None
        The count at which the result was copied to the annotation.
    intensity_range : (low, high) or None
        The values of the pixels that the brush and the seeds may label.
    """

    axes: str
    level: int = 0
    crop: tuple[tuple[float, float], ...] | None = None
    region_starts: tuple[int, ...] | None = None
    region_stops: tuple[int, ...] | None = None
    seed_mode: str = "grow"
    uses_model: bool = False
    accepted_count: int | None = None
    intensity_range: tuple[float, float] | None = None
