"""Weighted samples of one group's rows."""

import numpy as np

from fastclust_kernels.arrays import F64, I64, Floats
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.jit import allocating_routine
from fastclust_kernels.sample.random import next_uniform
from fastclust_kernels.search.descent import total_weight
from fastclust_kernels.simd.rows import squared_distance, weight

_BY_COST = 0.25  # of the draws: these find far clusters that are too small for the others


@allocating_routine
def importances(X: Floats, weights: F64) -> F64:
    """Each row's share of the draws, by its weight and by its cost about the mean."""
    (n, d), per_weight, cost = X.shape, 1.0 / total_weight(weights, len(X)), 0.0
    mean, shares = np.zeros((1, d)), np.empty(n)
    for i in range(n):
        for c in range(d):
            mean[0, c] += weight(weights, i) * per_weight * X[i, c]
    for i in range(n):
        shares[i] = min(weight(weights, i) * squared_distance(X, i, mean, 0), HIGHEST_COST)
        cost += shares[i]
    per_cost = _BY_COST / max(cost, 1.0 / HIGHEST_COST)
    for i in range(n):
        shares[i] = (1.0 - _BY_COST) * per_weight * weight(weights, i) + per_cost * shares[i]
    return shares


@allocating_routine
def draw_sample(X: Floats, weights: F64, shares: F64, size: int, stream: I64) -> tuple[Floats, F64]:
    """At most ``size`` rows, at uneven steps along their ``shares``, and what each stands for."""
    sample, masses = np.empty((size, X.shape[1]), X.dtype), np.empty(size)
    count, due, reached = 0, 0.5 * next_uniform(stream), 0.0
    for i in range(len(X)):
        chance = size * shares[i]
        reached += chance if chance < 1.0 else 0.0
        if (reached > due or chance >= 1.0) and count < size:
            copy_row(X[i], sample[count])
            masses[count] = weight(weights, i) / min(1.0, chance)
            count, due = count + 1, due + (0.5 + next_uniform(stream) if chance < 1.0 else 0.0)
    return sample[:count], masses[:count]
