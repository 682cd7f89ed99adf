"""Listing the rows that have each label."""

import numpy as np

from fastclust_kernels.arrays import I32, I64
from fastclust_kernels.local.members import group
from fastclust_kernels.runtime.threads import shares


def by_label(labels: I32, count: int) -> tuple[I64, I32]:
    """The positions with label ``a`` are ``order[starts[a]:starts[a + 1]]``. Return both."""
    starts, order = np.empty(count + 1, np.int64), np.empty(len(labels), np.int32)
    group(labels, shares(), starts, order)
    return starts, order
