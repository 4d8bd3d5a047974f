"""The geometry value that every format converts to and from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeGuard

import numpy as np

from ..core.image.axes import SPATIAL_AXES
from ..core.runtime.compilation import Array
from .units import convert_length, normalize_unit

AFFINE_AXES = "XYZ"  # the order of the affine's rows and columns
RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # also its own inverse

_DIRECTION_TOLERANCE = 1e-4  # DICOM stores direction cosines with about six digits


@dataclass(frozen=True, eq=False)
class Geometry:
    """The meaning of an array's axes, and the position of its pixels in space and time.

    Attributes
    ----------
    axes : str
        One letter of "TCZYXS" for each array axis.
    affine : (4, 4) float array
        Maps the index (x, y, z, 1) of a pixel's center to world coordinates, whatever the order of
        `axes`. Without a Z axis, z is 0.
    unit : str or None
        The symbol of the world's unit of length; None if the image is uncalibrated.
    is_anatomical : bool
        Whether the world's axes point to the patient's left, posterior and superior (LPS).
    time_step, time_origin, time_unit
        The interval between frames (None if unknown), the time of the first one, and their unit.
    """

    axes: str
    affine: Array = field(default_factory=lambda: np.eye(4))
    unit: str | None = None
    is_anatomical: bool = False
    time_step: float | None = None
    time_origin: float = 0.0
    time_unit: str | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.affine).all() or not np.linalg.det(self.affine):
            raise ValueError(f"The affine {self.affine[:3].tolist()} is not invertible.")

    @classmethod
    def from_steps(
        cls,
        axes: str,
        steps: Mapping[str, float | None],
        unit: str | None = None,
        origin: Mapping[str, float] | None = None,
    ) -> Self:
        """Build an axis-aligned geometry. A step that is missing, 0 or not finite counts as 1."""
        valid_steps = {axis: abs(step) for axis, step in steps.items() if _is_valid_step(step)}
        affine = np.diag([*(valid_steps.get(axis, 1.0) for axis in AFFINE_AXES), 1.0])
        affine[:3, 3] = [(origin or {}).get(axis, 0.0) for axis in AFFINE_AXES]
        is_calibrated = any(axis in valid_steps for axis in AFFINE_AXES)
        return cls(axes, affine, normalize_unit(unit) if is_calibrated else None)

    @cached_property
    def steps(self) -> Mapping[str, float]:
        """The pixel size along X, Y and Z.

        Under shear, such as a gantry tilt, each is measured perpendicular to the axes before it,
        so their product is the volume of a voxel.
        """
        lengths = np.abs(np.linalg.qr(self.affine[:3, :3], mode="r").diagonal())
        # Without the rounding errors of a rotation, equal steps compare equal.
        return {a: float(f"{n:.12g}") for a, n in zip(AFFINE_AXES, lengths, strict=True)}

    @property
    def spacing(self) -> tuple[float, ...]:
        """The step of each spatial axis, in the order of `axes`."""
        return tuple(self.steps[axis] for axis in self.axes if axis in SPATIAL_AXES)

    @property
    def origin(self) -> Mapping[str, float]:
        """The world coordinates X, Y and Z of the first pixel."""
        return dict(zip(AFFINE_AXES, self.affine[:3, 3].tolist(), strict=True))

    @property
    def directions(self) -> Array:
        """The (3, 3) matrix whose columns are the unit vectors of the index axes x, y and z."""
        return self.affine[:3, :3] / np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def is_axis_aligned(self) -> bool:
        """Whether steps and origin describe the whole affine."""
        return np.allclose(self.directions, np.eye(3), atol=_DIRECTION_TOLERANCE)

    @property
    def is_sheared(self) -> bool:
        """Whether the index axes are not perpendicular to each other."""
        cosines = self.directions.T @ self.directions
        return not np.allclose(cosines, np.eye(3), atol=_DIRECTION_TOLERANCE)

    def get_step(self, axis: str) -> float:
        """Return the pixel size along the axis with the letter `axis`; 1 if it is not spatial."""
        return self.steps.get(axis, 1.0)

    def with_steps(self, steps: Mapping[str, float]) -> Self:
        """Return a copy with other pixel sizes, and the same origin and directions."""
        factors = [steps.get(axis, step) / step for axis, step in self.steps.items()]
        return replace(self, affine=self.affine * [*factors, 1])

    def with_time(self, step: float | None, unit: str | None, origin: float = 0.0) -> Self:
        """Return a copy with a frame interval, unless `step` is None, 0 or not finite."""
        if not _is_valid_step(step):
            return self
        return replace(
            self, time_step=float(step), time_origin=float(origin), time_unit=normalize_unit(unit)
        )

    def convert_unit(self, unit: str) -> Self:
        """Return the same geometry in another unit of length; an uncalibrated one is unchanged."""
        if self.unit is None:
            return self
        factor = convert_length(1.0, self.unit, unit)
        return replace(self, affine=np.diag([factor, factor, factor, 1]) @ self.affine, unit=unit)


def compute_normal(x_direction: Array, y_direction: Array) -> Array:
    """Return the unit vector that completes two (3,) vectors to a right-handed frame."""
    normal = np.cross(x_direction, y_direction)
    return normal / np.linalg.norm(normal)


def _is_valid_step(step: float | None) -> TypeGuard[float]:
    return step is not None and step != 0 and math.isfinite(step)
