"""Whole weights stand for repeated rows."""

import numpy as np

from fastclust_kernels.arrays import F64


def left_out(weights: F64, counts_rows: bool) -> F64:
    """The weight that goes when each row is left out: of repeats, only one."""
    return np.minimum(weights, 1.0) if counts_rows else weights
