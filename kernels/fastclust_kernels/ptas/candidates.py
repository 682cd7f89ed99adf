"""Candidate centres for k-median: subsets of a sample, their medians, and the cost with each."""

import math

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F32, F64, I64, Floats, Reads, Writes, signed
from fastclust_kernels.distance.quick import quick_square
from fastclust_kernels.layout import COST, HEAD
from fastclust_kernels.runtime.by_address import job
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    inline_routine,
    kernel,
    reordering_routine,
)
from fastclust_kernels.simd.rows import squared_distance, weight
from fastclust_kernels.simd.vector import prefetch
from fastclust_kernels.trim.select import largest_kept
from fastclust_kernels.update.step import move_centers
from fastclust_kernels.update.sums import add_row, carry

_MOST_STEPS, _LEAST_GAIN = 50, 5e-6
_AHEAD = 3  # rows


@inline_routine
def _fetch(X: Floats, i: int) -> None:
    for c in range(0, X.shape[1], 64 // X.itemsize):
        prefetch(X, i * X.shape[1] + c)


@allocating_routine
def _nearby_subset(X: Floats, sample: I64, reach: int, uniforms: F64, subset: I64) -> None:
    size, runs = len(sample), 0
    near, starts = np.empty(size, np.int64), np.empty(size + 1, np.int64)
    for s in range(size):
        starts[np.uint64(runs)] = s
        runs += s == 0 or sample[s] != sample[np.uint64(s - 1)]
    starts[runs], anchor = size, sample[signed(uniforms[-1] * size)]
    apart, copies = np.empty(runs), np.empty(runs)
    for r in range(runs):
        _fetch(X, sample[starts[min(r + _AHEAD, runs - 1)]])
        apart[r], copies[r] = quick_square(X, sample[starts[r]], anchor), starts[r + 1] - starts[r]
    radius = largest_kept(apart, copies, float(size - reach), np.empty(runs), np.empty(runs))
    count = 0
    for r in range(runs):
        if apart[r] <= radius:
            for s in range(starts[r], starts[r + 1]):
                near[np.uint64(count)] = sample[np.uint64(s)]
                count += 1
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
    Equal draws that lie side by side are measured once.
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
    distances: Reads[F64, "n"],
    cap: float,
    threshold: float,
    bar: float,
    candidates: Reads[F64, "t, d"],
    bounds: Reads[F32, "t, n or more"],
    unit: float,
    outcomes: Writes[F64, "t, 2"],
) -> None:
    """The trimmed k-median cost, and its threshold, with candidate ``t`` added to some centres.

    ``distances`` are the rows' to those centres, and no row costs more than ``cap``. The distances
    to the candidates are at least ``unit`` times their ``bounds``. A cost above ``bar`` may be
    given as infinite, if those and a guess at the ``threshold`` prove it to be.
    """
    n, lower = len(X), bounds[t]
    values = np.empty(n)
    for i in range(n):
        values[i] = min(distances[i], cap, unit * lower[i])
    outcomes[t, 0], outcomes[t, 1] = np.inf, np.inf
    if (m == 0.0 or threshold < np.inf) and _capped_cost(values, weights, m, threshold) > bar:
        return
    rows, count = np.empty(n, np.int64), 0
    for i in range(n):
        rows[np.uint64(count)] = i
        count += values[i] < min(distances[i], cap)
    for i in rows[:count]:
        values[i] = min(distances[i], cap, math.sqrt(squared_distance(X, i, candidates, t)))
    cut = largest_kept(values, weights, m, np.empty(n), np.empty(n)) if m > 0.0 else np.inf
    outcomes[t, 0], outcomes[t, 1] = _capped_cost(values, weights, m, cut), cut
