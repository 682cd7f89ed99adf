"""Fetching one group's rows from an array with any strides."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I32, I64, Floats, signed
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine
from fastclust_kernels.simd.vector import prefetch

GROUP, START, SIZE, OFFSET, ROW_STRIDE, COLUMN_STRIDE, PLACE = range(7)
"""The columns of a group's place, and their number.

Its rows have the positions ``order[START:START + SIZE]`` among the labels and weights, or that
range itself if ``order`` is empty. Its first value is at ``OFFSET`` in the flat memory.
"""
_AHEAD = 48  # rows


@inline_routine
def position(place: I64, order: I32, row: int) -> int:
    at = place[START] + row
    return signed(order[np.uint64(at)]) if len(order) else signed(at)


@allocating_routine
def fetch_rows(flat: Floats, place: I64, order: I32, d: int) -> Floats:
    n, across, along = place[SIZE], place[ROW_STRIDE], place[COLUMN_STRIDE]
    X, origin = (
        np.empty((n, d), flat.dtype),
        place[OFFSET] - (0 if len(order) else place[START] * across),
    )
    for ahead in range(n + _AHEAD):
        i = ahead - _AHEAD
        if ahead < n:
            later = origin + position(place, order, ahead) * across
            prefetch(flat, later)
            prefetch(flat, later + (d - 1) * along)
        if i >= 0:
            at = origin + position(place, order, i) * across
            for c in range(d):
                X[i, c] = flat[np.uint64(at + c * along)]
    return X


@allocating_routine
def fetch_weights(weights: F64, place: I64, order: I32) -> F64:
    """Fewer weights than positions are repeated. If all are 1, the result is empty."""
    own, unit = np.empty(place[SIZE] if len(weights) else 0), True
    for i in range(len(own)):
        at = position(place, order, i)
        own[i] = weights[np.uint64(at if at < len(weights) else i)]
        unit &= own[i] == 1.0
    return own[: 0 if unit else len(own)]


@inline_routine
def is_finite(X: Floats) -> bool:
    finite = True
    for value in X.flat:
        finite &= math.isfinite(value)
    return finite
