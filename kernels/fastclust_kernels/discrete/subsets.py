"""Exact enumeration of k-subsets by branch and bound.

A *branch* is a set of subsets: each candidate is in, out or free. Let a row's *level* be the
least of its multiplier and its costs to the candidates that are in. No subset of the branch costs
less than the trimmed sum of the levels' starting values, the multipliers, less the gains of the
candidates that are in, less the largest gains of enough free ones, taken against the levels.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I8, I64, Reads, Writes, signed
from fastclust_kernels.discrete.multipliers import (
    BOUND,
    FREE,
    IN,
    OUT,
    Dual,
    Relaxation,
    ascend_serially,
    lagrangian_gain,
)
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists, span
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, kernel, routine
from fastclust_kernels.trim.total import SCRATCH, trimmed_sum


def cutoff(upper: float, grain: float) -> float:
    """A bound from here up rules out a cost below ``upper``, rounding aside.

    ``grain`` divides every possible cost, or is 0.
    """
    return min(upper * (1.0 - 1e-12), upper * (1.0 + 1e-9) - grain)


_cutoff = inline_routine(cutoff)


class Findings(NamedTuple):
    """What exploring gave, with one leading entry for each branch."""

    costs: Writes[F64, "b"]  # of the best subset found; the known cost if none is better
    subsets: Writes[I64, "b, k"]
    branches: Writes[I8, "b, k, t"]  # up to k that together hold all that is left unexplored
    bounds: Writes[F64, "b, k"]  # for each of those, or infinity where there is none
    passes: Writes[F64, "b"]


@routine
def _fix_in(problem: Relaxation, j: int, levels: F64) -> float:
    """Put candidate ``j`` in, lower the levels, and return its gain."""
    lists, saved = problem.lists, 0.0
    start, stop = span(lists, j)
    for e in range(start, stop):
        i = lists.rows[e]
        lowered = min(levels[i], lists.costs[e])
        saved += problem.weights[i] * (levels[i] - lowered)
        levels[i] = lowered
    return saved


@routine
def _sort_by_gain(
    problem: Relaxation, levels: F64, places: int, slack: float, count: int, order: I64, gains: F64
) -> tuple[int, int]:
    """Sort candidates by gain, and forget those in no ``places`` of them that gain ``slack``.

    Return how many remain and the entries read.
    """
    read = len(levels)
    for c in range(count):
        j, at = order[c], c
        gain = lagrangian_gain(problem.lists, problem.weights, levels, j)
        read += problem.lists.starts[j + 1] - problem.lists.starts[j]
        while at > 0 and gains[at - 1] < gain:
            order[at], gains[at] = order[at - 1], gains[at - 1]
            at -= 1
        order[at], gains[at] = j, gain
    for c in range(min(places - 1, count)):
        slack -= gains[c]
    while count >= places and gains[count - 1] <= slack:
        count -= 1
    return count, read


@routine
def _next_bound(value: float, gains: F64, start: int, places: int, count: int) -> float:
    if start + places > count:
        return np.inf
    for c in range(start, start + places):
        value -= gains[c]
    return value


@routine
def _score(problem: Relaxation, table: F64, subset: I64, guess: float, scratch: F64) -> float:
    for i in range(len(table)):
        least = np.inf
        for j in subset:
            least = min(least, table[i, np.uint64(j)])
        scratch[-1, i] = least
    return trimmed_sum(scratch[-1], problem.weights, problem.m, guess, scratch)[0]


@allocating_routine
def _explore(
    problem: Relaxation,
    table: F64,
    status: I8,
    dual: Dual,
    upper: float,
    grain: float,
    steps: int,
    quota: float,
    found: Findings,
    b: int,
) -> None:
    (n, t), k = table.shape, problem.k
    whole = len(problem.lists.rows) + n
    steps = ascend_serially(problem, status, upper, steps, signed(1), dual)
    levels, scratch, values = np.empty((k, n)), np.empty((SCRATCH, n)), np.empty(k)
    order, gains = np.empty((k, t), np.int64), np.empty((k, t))
    path, at, counts = np.empty(k, np.int64), np.zeros(k, np.int64), np.zeros(k, np.int64)

    top = 0  # the depth of the search is the number of candidates that are in
    for j in range(t):
        if status[j] == IN:
            path[top] = j
            top += 1
    values[top], threshold = trimmed_sum(
        dual.multipliers, problem.weights, problem.m, np.inf, scratch
    )
    for i in range(n):
        levels[top, i] = min(dual.multipliers[i], threshold)
    for j in range(t):
        if status[j] == IN:
            values[top] -= _fix_in(problem, j, levels[top])
        elif status[j] == FREE:
            order[top, counts[top]] = j
            counts[top] += 1

    depth, read, fresh = top, 0, True
    while depth >= top:
        places = k - depth
        if fresh:
            slack = values[depth] - _cutoff(upper, grain)
            counts[depth], entries = _sort_by_gain(
                problem, levels[depth], places, slack, counts[depth], order[depth], gains[depth]
            )
            read, at[depth], fresh = read + entries, 0, False
        bound = _next_bound(values[depth], gains[depth], at[depth], places, counts[depth])
        if bound >= _cutoff(upper, grain):  # nothing further at this depth can win
            depth -= 1
            continue
        if read >= quota * whole and at[top] > 0:
            break
        path[depth] = order[depth, at[depth]]
        at[depth] += 1
        if places == 1:
            cost = _score(problem, table, path, threshold, scratch)
            read += n * k
            if cost < upper:
                upper = cost
                for c in range(k):
                    found.subsets[b, c] = path[c]
            continue
        for i in range(n):
            levels[depth + 1, i] = levels[depth, i]
        values[depth + 1] = values[depth] - _fix_in(problem, path[depth], levels[depth + 1])
        counts[depth + 1] = counts[depth] - at[depth]
        for c in range(counts[depth + 1]):
            order[depth + 1, c] = order[depth, at[depth] + c]
        depth, fresh = depth + 1, True

    found.costs[b], found.passes[b] = upper, steps + read / whole
    for d in range(top, depth + 1):  # what is left at each depth becomes a branch
        bound = _next_bound(values[d], gains[d], at[d], k - d, counts[d])
        found.bounds[b, d] = max(bound, dual.state[BOUND])
        for j in range(t):
            found.branches[b, d, j] = OUT
        for c in range(d):
            found.branches[b, d, path[c]] = IN
        for c in range(at[d], counts[d]):
            found.branches[b, d, order[d, c]] = FREE


@kernel
def explore_branches(
    problem: Relaxation,
    table: Reads[F64, "n, t"],
    branches: Reads[I8, "b, t"],
    multipliers: Writes[F64, "b, n"],
    directions: Writes[F64, "b, n"],
    usages: Writes[F64, "b, t"],
    states: Writes[F64, "b, 4"],
    upper: float,
    grain: float,
    steps: int,
    quota: float,
    found: Findings,
) -> None:
    """Raise each branch's bound for ``steps``, then search it depth first for ``quota`` passes.

    Branches share nothing but ``upper``, so what each finds does not depend on the threads.
    """
    lists, weights, ceilings, strides, k, m = problem
    starts, rows, costs = lists
    best, subsets, left, bounds, passes = found
    for b in prange(len(branches)):
        # Numba cannot pass a nested tuple into a parallel loop.
        _explore(
            Relaxation(NeighbourLists(starts, rows, costs), weights, ceilings, strides, k, m),
            table,
            branches[b],
            Dual(multipliers[b], directions[b], usages[b], states[b]),
            upper,
            grain,
            steps,
            quota,
            Findings(best, subsets, left, bounds, passes),
            signed(b),
        )
