"""The geometry of NRRD and MetaImage, which have one world coordinate per array axis."""

from typing import NamedTuple

import numpy as np

from ....core.runtime.compilation import Array
from ...geometry import Geometry, compute_normal
from ...image_file import ImageFile
from ..base import arrange_tzyx


class Grid(NamedTuple):
    """The sampling grid of n array axes in a world of m coordinates, both ordered x, y, z, t.

    Attributes
    ----------
    basis : (m, n) float array
        Column i is the step from one index to the next along axis i.
    origin : (m,) float array
    """

    basis: Array
    origin: Array


def convert_grid_to_geometry(grid: Grid, axes: str, unit: str, is_anatomical: bool) -> Geometry:
    """Return the geometry of `grid`; a missing third axis is the unit normal of the plane."""
    basis = grid.basis[:3, :3]
    affine = np.eye(4)
    affine[: basis.shape[0], : basis.shape[1]] = basis
    affine[: len(basis), 3] = grid.origin[:3]
    if basis.shape == (3, 2):
        affine[:3, 2] = compute_normal(*basis.T)
    geometry = Geometry(axes, affine, unit, is_anatomical)
    if grid.basis.shape == (4, 4):
        return geometry.with_time(grid.basis[3, 3], None, grid.origin[3])
    return geometry


def arrange_on_grid(image: ImageFile, unit: str, needs_depth: bool = False) -> tuple[Array, Grid]:
    """Return the little-endian (T, Z, Y, X) data of `image`, and its grid in `unit`.

    Z is inserted with length 1 before a T axis, and for a slice outside the plane z = 0.
    """
    geometry = image.geometry
    is_planar = np.allclose(geometry.affine[2, [0, 1, 3]], 0)
    data, _ = arrange_tzyx(image, needs_depth or "T" in image.axes or not is_planar)
    affine = geometry.convert_unit(unit).affine
    basis = np.eye(4)
    basis[:3, :3] = affine[:3, :3]
    basis[3, 3] = geometry.time_step or 1
    origin = np.append(affine[:3, 3], geometry.time_origin)
    data = np.ascontiguousarray(data, data.dtype.newbyteorder("<"))
    return data, Grid(basis[: data.ndim, : data.ndim], origin[: data.ndim])
