"""Types of number that are chosen to save memory, and their quick conversion to float32."""

from typing import Any

import numpy as np

from fastclust_kernels.prepare.halves import widen_halves

BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
"""NumPy has no bfloat16, so a tensor's bits are viewed as this record."""
_NUMPY_IS_QUICKER = 2**12  # values


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    """Whether ``dtype`` is our ``BFLOAT16``, or that of the library ml_dtypes."""
    return dtype.kind == "V" and (dtype == BFLOAT16 or dtype.name == "bfloat16")


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """Whether ``dtype`` is float16, bfloat16, int8 or uint8. float32 holds all their values."""
    return dtype.char in "ebB" or is_bfloat16(dtype)


def widened(values: Any) -> Any:
    """Return a NumPy array of float16 or bfloat16 as float32, and anything else as it is."""
    if not isinstance(values, np.ndarray) or np.ma.isMaskedArray(values):
        return values
    if is_bfloat16(values.dtype):  # which is the upper half of a float32
        bits = np.asarray(values).view(np.uint16)
        return np.left_shift(bits, 16, dtype=np.uint32, order="C").view(np.float32)
    if values.dtype != np.float16 or values.size <= _NUMPY_IS_QUICKER:
        return values
    bits = np.require(values, requirements=["C", "A", "E"]).view(np.uint16)
    widen_halves(bits.reshape(-1), (wide := np.empty(values.shape, np.float32)).reshape(-1))
    return wide
