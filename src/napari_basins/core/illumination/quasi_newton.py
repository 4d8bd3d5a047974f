"""A small bounded minimizer. Importing SciPy's takes longer than segmenting most images."""

from collections.abc import Callable

import numpy as np

from ..runtime.compilation import Array

_MAX_ITERATIONS = 25
_MAX_BACKTRACKS = 6
_BACKTRACK_FACTOR = 0.3
_SUFFICIENT_DECREASE = 1e-4  # of the decrease that the gradient predicts (Armijo, 1966)


def minimize_bounded(
    evaluate: Callable[[Array], tuple[float, Array]],
    start: Array,
    bounds: tuple[Array, Array],
    first_step: float,
    tolerance: float,
) -> Array:
    """Run projected BFGS on a function that returns its value and its (n,) gradient.

    The first step has the length `first_step`. Two successive decreases below `tolerance` end it.
    """
    point = start.clip(*bounds)
    value, gradient = evaluate(point)
    inverse_hessian = np.eye(len(point)) * first_step / (np.linalg.norm(gradient) or 1)
    previous_decrease = np.inf
    for iteration in range(_MAX_ITERATIONS):
        is_free = point != np.where(gradient > 0, *bounds)
        direction = -(inverse_hessian @ (gradient * is_free)) * is_free
        for _ in range(_MAX_BACKTRACKS):
            next_point = (point + direction).clip(*bounds)
            step = next_point - point
            next_value, next_gradient = evaluate(next_point)
            if next_value < value + _SUFFICIENT_DECREASE * min(gradient @ step, 0):
                break
            direction *= _BACKTRACK_FACTOR
        else:
            break
        change = (next_gradient - gradient) * is_free
        if (curvature := step @ change) > 0:
            if iteration == 0:
                inverse_hessian = np.eye(len(point)) * curvature / (change @ change)
            projection = np.eye(len(point)) - np.outer(step, change) / curvature
            inverse_hessian = projection @ inverse_hessian @ projection.T
            inverse_hessian += np.outer(step, step) / curvature
        else:
            inverse_hessian *= 2  # the function is concave here, so longer steps gain more
        decrease = value - next_value
        point = next_point
        value, gradient = next_value, next_gradient
        if max(decrease, previous_decrease) < tolerance:
            break
        previous_decrease = decrease
    return point
