"""Telling a distance that rounding made negative, as in ``1 - U @ U.T``, from a wrong one."""

from typing import Any

import numpy as np

from fastclust.support.work import rows_per_table

_ULPS = 64  # of 1.0: what a long inner product of unit vectors may be off by
_NEGLIGIBLE = 1e-4  # of a typical value: enough for float32 sums that were widened afterwards


def first_negative(values: Any, dtype: Any = None) -> int | None:
    """The flat position of the first value that is NaN, or below 0 by more than rounding.

    ``dtype`` is the type in which the values were computed, by default their own.
    """
    flat = values.reshape(-1)
    if flat.min(initial=0.0) >= 0:
        return None
    slack = _ULPS * float(np.finfo(dtype or values.dtype).eps)
    sample = flat[:: 1 + len(flat) // rows_per_table(16) * 2]
    if len(sample := sample[(sample > slack) & (sample < np.inf)]):
        slack = max(slack, _NEGLIGIBLE * float(np.median(sample)))
    return None if flat.min() >= -slack else int((flat >= -slack).argmin())
