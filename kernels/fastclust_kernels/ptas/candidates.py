"""Candidate centres for k-median: subsets of a sample, their medians, and the cost with each."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I64, Floats, Reads, Writes, signed
from fastclust_kernels.layout import COST, HEAD
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import allocating_routine, kernel, reordering_routine
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.trim.select import largest_kept
from fastclust_kernels.update.step import move_centers
from fastclust_kernels.update.sums import add_row, carry

_MOST_STEPS, _LEAST_GAIN = 50, 5e-6


@allocating_routine
def _nearby_subset(X: Floats, sample: I64, reach: int, uniforms: F64, subset: I64) -> None:
    size = len(sample)
    apart, scratch, ones = np.empty(size), np.empty(size), np.empty(size)
    near, anchor = np.empty(size, np.int64), sample[signed(uniforms[-1] * size)]
    for s in range(size):
        apart[s] = squared_distance(X, sample[s], X, anchor)
    radius = largest_kept(apart, ones[:0], float(size - reach), scratch, ones)
    count = 0
    for s in range(size):
        near[count] = sample[s]
        count += apart[s] <= radius
    for s in range(len(subset)):  # the first steps of a Fisher-Yates shuffle
        chosen = s + signed(uniforms[s] * (count - s))
        subset[s], near[chosen] = near[chosen], near[s]


@kernel
def nearby_subsets(
    X: Reads[Floats, "n, d"],
    samples: Reads[I64, "samples, draws"],
    sources: Reads[I64, "t"],
    reaches: Reads[I64, "t"],
    uniforms: Reads[F64, "t, size + 1"],
    subsets: Writes[I64, "t, size"],
) -> None:
    """Choose subset ``t`` of sample ``sources[t]`` among the ``reaches[t]`` draws nearest to one.

    A reach runs from the subset's size to the sample's, where all subsets are equally likely.
    ``uniforms`` has one column more than ``subsets``; the last picks the draw in the middle.
    """
    for t in prange(len(subsets)):
        _nearby_subset(X, samples[sources[t]], reaches[t], uniforms[t], subsets[t])


@allocating_routine
def _median(X: Floats, rows: I64, out: F64) -> None:
    d, zero, one = X.shape[1], signed(0), signed(1)
    center, moved, tally = np.empty((1, d)), np.empty((1, d)), np.empty((1, HEAD + d))
    for c in range(d):
        center[0, c] = X[rows[0], c]
    for _ in range(_MOST_STEPS):
        carry(center, center, one, tally)
        for row in rows:
            add_row(X, row, center, zero, 1.0, one, tally)
        settled = move_centers(tally, center, one, moved)[0] <= _LEAST_GAIN * tally[0, COST]
        if not squared_distance(center, zero, moved, zero) < np.inf:
            break  # the rows are so far apart that their distances overflow
        center, moved = moved, center
        if settled:
            break
    for c in range(d):
        out[c] = center[0, c]


@kernel
def subset_medians(
    X: Reads[Floats, "n, d"], subsets: Reads[I64, "t, size"], medians: Writes[F64, "t, d"]
) -> None:
    """The geometric median of each subset of rows, by Weiszfeld's steps from its first."""
    for t in prange(len(subsets)):
        _median(X, subsets[t], medians[t])


@reordering_routine
def _capped_cost(values: F64, weights: F64, m: float, cap: float) -> float:
    """At most the trimmed cost, and equal to it if ``cap`` is the largest value that is kept."""
    cost = 0.0
    for i in range(len(values)):
        mass = weight(weights, i)
        cost += mass * min(values[i], cap) if mass > 0.0 else 0.0
    return cost - m * cap if m > 0.0 and cap < np.inf else cost


@job
def costs_with(
    t: int,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    centers: Reads[F64, "j, d"],
    distances: Reads[F64, "n"],
    cap: float,
    threshold: float,
    bar: float,
    candidates: Reads[F64, "t, d"],
    outcomes: Writes[F64, "t, 2"],
) -> None:
    """The trimmed k-median cost, and its threshold, with candidate ``t`` added to ``centers``.

    ``distances`` are the rows' to those centres, and no row costs more than ``cap``. A cost
    above ``bar`` may be given as infinite, if a guess at the ``threshold`` proves it to be.
    """
    n, own, count = len(X), np.inf, 0
    values, rows = np.empty(n), np.empty(n, np.int32)
    for j in range(len(centers)):
        own = min(own, math.sqrt(squared_distance(candidates, t, centers, j)))
    for i in range(n):
        # A row is at least as far from the candidate as their distances to the centres differ.
        values[i], rows[np.uint64(count)] = min(distances[i], cap), i
        count += (own == np.inf) | (not abs(distances[i] - own) >= values[i])
    for r in range(count):
        at = np.uint64(rows[r])
        values[at] = min(values[at], math.sqrt(squared_distance(X, signed(at), candidates, t)))
    if m > 0.0 and threshold < np.inf and _capped_cost(values, weights, m, threshold) > bar:
        outcomes[t, 0], outcomes[t, 1] = np.inf, np.inf
    else:
        cut = largest_kept(values, weights, m, np.empty(n), np.empty(n)) if m > 0.0 else np.inf
        outcomes[t, 0], outcomes[t, 1] = _capped_cost(values, weights, m, cut), cut
