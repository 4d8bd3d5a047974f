"""The numba decorators of all compiled loops.

Kernels release the GIL and run on the thread pool of `parallel`. None uses ``parallel=True``,
which can abort the process when napari runs a parallel kernel of its own. Kernels cannot allocate:
without numba's runtime they compile faster, and threads do not contend for reference counts.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# `_nrt` and the `no_*_wrapper` options are private, so pyproject.toml bounds numba's version.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_FASTMATH_FLAGS = {"nnan", "nsz", "contract", "reassoc", "arcp"}

_LOG2_E = np.float32(np.log2(np.e))
_LN_2 = np.float32(np.log(2))
_MAX_EXP_ARGUMENT = np.float32(40)  # keeps products of the result clear of subnormal numbers
_FLOAT32_EXPONENT_BIAS = 127
_FLOAT32_MANTISSA_BITS = 23


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` with strict floating-point semantics, and cache it on disk."""
    return _compile_cached(function)


def vector_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that receives no NaN and may reorder sums, so that reductions vectorize."""
    return _compile_cached(function, fastmath=_FASTMATH_FLAGS)


def inline_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def _compile_cached[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    try:
        return numba.njit(function, cache=True, **options, **_OPTIONS)
    except RuntimeError:  # no cache directory is writable, as in a read-only container
        return numba.njit(function, **options, **_OPTIONS)


@inline_kernel
def compute_negative_exp(x: np.float32) -> np.float32:
    """Return exp(-x) for x >= 0, by range reduction and a Taylor polynomial of degree 6.

    Unlike a call of libm, this vectorizes.
    """
    exponent = min(x, _MAX_EXP_ARGUMENT) * _LOG2_E
    integer_part = np.int32(exponent + np.float32(0.5))
    r = (np.float32(integer_part) - exponent) * _LN_2
    series = np.float32(1 / 120) + r * np.float32(1 / 720)
    series = np.float32(1 / 6) + r * (np.float32(1 / 24) + r * series)
    series = np.float32(1) + r * (np.float32(1) + r * (np.float32(0.5) + r * series))
    power_bits = np.int32((_FLOAT32_EXPONENT_BIAS - integer_part) << _FLOAT32_MANTISSA_BITS)
    return series * power_bits.view(np.float32)
