"""Rotation-invariant functions of the gradient and the Hessian, averaged over groups of pixels.

The Hessian is summarized by its mean eigenvalue and its anisotropy. In 2D their sum and their
difference are the two eigenvalues; in 3D they bound the eigenvalues, and need no solver.
"""

import numpy as np

from ..runtime.compilation import Array, vector_kernel
from ..runtime.progress import check_cancelled

LOCAL_COLUMNS = 4
WINDOW_COLUMNS = 8

# The columns of a response table. The structure tensor comes last: YY, XX, YX, then ZZ, ZY, ZX.
_GRADIENT, _LAPLACIAN, _ANISOTROPY, _MAGNITUDE, _VALLEY, _RIDGE = range(6)
_SIGNED_ENERGY, _ENERGY, _TENSOR = range(6, 9)

_EPSILON = 0.01  # gray levels of 255; keeps the ratios of a constant region at 0
_ROWS_PER_CALL = 1 << 11


def average_responses(blurred: Array, steps: Array, groups: Array) -> Array:
    """Return the float32 mean responses of each of the groups 0..max, one row for each.

    `blurred` is (Z, Y, X) float32, `groups` is int32 of that shape, and `steps` holds the length
    of a pixel along each axis in units of the blur's sigma.
    """
    depth, height, _ = blurred.shape
    tensor_length = 6 if depth > 1 else 3
    sums = np.zeros((groups.max() + 1, _TENSOR + tensor_length + 1), np.float32)
    gains = (1 / steps).astype(np.float32)
    for start in range(0, depth * height, _ROWS_PER_CALL):
        check_cancelled()
        stop = min(start + _ROWS_PER_CALL, depth * height)
        _sum_responses(blurred, gains, groups, sums, start, stop)
    return sums[:, :-1] / sums[:, -1:].clip(1)


def describe_local_responses(responses: Array) -> Array:
    """Return the gradient magnitude, the extreme curvatures and the shape index of each row."""
    laplacian = responses[:, _LAPLACIAN]
    anisotropy = responses[:, _ANISOTROPY]
    shape_index = laplacian / (responses[:, _MAGNITUDE] + _EPSILON)
    return np.column_stack(
        [responses[:, _GRADIENT], laplacian + anisotropy, laplacian - anisotropy, shape_index]
    )


def describe_window_responses(responses: Array, local_responses: Array) -> Array:
    """Return three strengths of the texture in each window, and five ratios that ignore gain."""
    gradient, valley, ridge = responses[:, [_GRADIENT, _VALLEY, _RIDGE]].T
    tensor = responses[:, _TENSOR:].astype(np.float64)
    ndim = 2 if tensor.shape[1] == 3 else 3
    is_diagonal = np.array([1, 1, 0, 1, 0, 0], bool)[: tensor.shape[1]]
    trace = tensor[:, is_diagonal].sum(axis=1)
    squared_norm = (tensor**2 * (2 - is_diagonal)).sum(axis=1)
    deviation = np.sqrt(np.maximum(ndim * squared_norm - trace**2, 0) / (ndim - 1))

    coherence = deviation / (trace + _EPSILON**2)
    sparsity = gradient / np.sqrt(trace + _EPSILON**2)
    polarity = responses[:, _SIGNED_ENERGY] / (responses[:, _ENERGY] + _EPSILON**2)
    frequency = (valley + ridge) / (gradient + _EPSILON)
    relative_gradient = local_responses[:, _GRADIENT] / (gradient + _EPSILON)
    return np.column_stack(
        [gradient, valley, ridge, coherence, sparsity, polarity, frequency, relative_gradient]
    )


@vector_kernel
def _sum_responses(
    values: Array, gains: Array, groups: Array, sums: Array, start: int, stop: int
) -> None:
    """Add the responses of the rows ``start:stop``, from central differences, and count pixels."""
    depth, height, width = values.shape
    ndim = 3 if depth > 1 else 2
    gain_z, gain_y, gain_x = gains[0], gains[1], gains[2]
    for row in range(start, stop):
        z, y = divmod(row, height)
        y0, y1 = max(y - 1, 0), min(y + 1, height - 1)
        before, after = values[max(z - 1, 0)], values[min(z + 1, depth - 1)]
        above, line, below = values[z, y0], values[z, y], values[z, y1]
        for x in range(width):
            x0, x1 = max(x - 1, 0), min(x + 1, width - 1)
            total = sums[groups[z, y, x]]
            dy = (below[x] - above[x]) * gain_y / 2
            dx = (line[x1] - line[x0]) * gain_x / 2
            dyy = (below[x] + above[x] - 2 * line[x]) * gain_y**2
            dxx = (line[x1] + line[x0] - 2 * line[x]) * gain_x**2
            dyx = (below[x1] - below[x0] - above[x1] + above[x0]) * gain_y * gain_x / 4
            squared_gradient = dy**2 + dx**2
            trace = dyy + dxx
            squared_norm = dyy**2 + dxx**2 + 2 * dyx**2
            if ndim == 3:
                dz = (after[y, x] - before[y, x]) * gain_z / 2
                dzz = (after[y, x] + before[y, x] - 2 * line[x]) * gain_z**2
                dzy = (after[y1, x] - after[y0, x] - before[y1, x] + before[y0, x]) * gain_y
                dzx = (after[y, x1] - after[y, x0] - before[y, x1] + before[y, x0]) * gain_x
                squared_gradient += dz**2
                trace += dzz
                squared_norm += dzz**2 + 2 * (dzy**2 + dzx**2) * (gain_z / 4) ** 2
                total[_TENSOR + 3] += dz * dz
                total[_TENSOR + 4] += dz * dy
                total[_TENSOR + 5] += dz * dx
            laplacian = trace / ndim
            squared_anisotropy = max(squared_norm - trace * laplacian, 0) * (ndim - 1) / ndim
            anisotropy = np.sqrt(squared_anisotropy)
            total[_GRADIENT] += np.sqrt(squared_gradient)
            total[_LAPLACIAN] += laplacian
            total[_ANISOTROPY] += anisotropy
            total[_MAGNITUDE] += np.sqrt(laplacian**2 + squared_anisotropy)
            total[_VALLEY] += max(anisotropy + laplacian, 0)
            total[_RIDGE] += max(anisotropy - laplacian, 0)
            total[_SIGNED_ENERGY] += laplacian * abs(laplacian)
            total[_ENERGY] += laplacian**2
            total[_TENSOR] += dy * dy
            total[_TENSOR + 1] += dx * dx
            total[_TENSOR + 2] += dy * dx
            total[-1] += 1
