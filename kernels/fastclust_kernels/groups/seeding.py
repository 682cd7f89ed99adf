"""A group's first centres, by the kernel of greedy k-means++."""

import math

import numpy as np

from fastclust_kernels.arrays import F64, I64, Floats, signed
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import call
from fastclust_kernels.runtime.jit import allocating_routine, routine
from fastclust_kernels.sample.random import next_uniform
from fastclust_kernels.search.descent import total_weight
from fastclust_kernels.simd.rows import squared_distance
from fastclust_kernels.trim.select import find_cut

_FIRST_DRAWS = 9


@routine
def _draw_row(weights: F64, n: int, total: float, stream: I64) -> int:
    left = next_uniform(stream) * total
    for i in range(len(weights)):
        left -= weights[i]
        if left < 0.0:
            return i
    return n - 1 if len(weights) else min(n - 1, signed(left))


@allocating_routine
def _first_row(X: Floats, weights: F64, m: float, stream: I64) -> int:
    """A uniform draw. With outliers, the most central of a few."""
    rows, total = np.empty(_FIRST_DRAWS if m else 1, np.int64), total_weight(weights, len(X))
    for draw in range(len(rows)):
        rows[draw] = _draw_row(weights, len(X), total, stream)
    best, least = rows[0], np.inf
    for row in rows:
        apart = 0.0
        for other in rows:
            apart += min(math.sqrt(squared_distance(X, signed(row), X, signed(other))), FARTHEST)
        best, least = (row, apart) if apart < least else (best, least)
    return signed(best)


@allocating_routine
def choose_centers(
    adding: int, X: Floats, weights: F64, m: float, draws: int, stream: I64, centers: F64
) -> int:
    """Write distinct rows as centres. Return their number, which is k unless rows run out."""
    n, k, one = len(X), len(centers), signed(1)
    distances, homes, uniforms = np.empty(n), np.zeros(n, np.int32), np.empty((k - 1, draws))
    copy_row(X[_first_row(X, weights, m, stream)], centers[0])
    for i in range(n):
        distances[i] = math.sqrt(squared_distance(X, i, centers, 0))
    for step in range(k - 1):
        for draw in range(draws):
            uniforms[step, draw] = next_uniform(stream)
    found, rows, cap = 1, np.empty(k, np.int64), np.empty(1)
    while True:
        cap[0] = find_cut(distances, weights, m, np.float64(0.0))[0] if m else np.inf
        call(
            adding,
            (X, weights, m, signed(2), uniforms[found - 1 :], one, one, distances, homes, centers,
             rows[found:], cap),
        )  # fmt: skip
        while found < k and rows[found] >= 0:
            found += 1
        if found == k or not m:
            return signed(found)
        m = 0.0  # the kept rows are all covered, so the others get the remaining centres
