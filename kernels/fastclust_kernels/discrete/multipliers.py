"""The Lagrangian bound for choosing k candidates while dropping weight m.

Give each row a multiplier. A candidate's *Lagrangian gain*, which is minus its reduced cost, is
the weighted sum of what the rows' multipliers exceed their costs to it by. For any multipliers,
their trimmed sum less the k largest gains is at most the cost of every choice. The multipliers
are raised by the volume method of Barahona and Anbil (2000): a subgradient ascent that follows
the running mean of the subgradients.
"""

from typing import NamedTuple

import numpy as np
from numba import prange

from fastclust_kernels.arrays import F64, I8, Reads, Writes, signed
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists, span
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    kernel,
    reordering_routine,
    routine,
)
from fastclust_kernels.simd.rows import stripe
from fastclust_kernels.trim.select import largest_kept
from fastclust_kernels.trim.total import SCRATCH, trimmed_sum

OUT, FREE, IN = 0, 1, 2
"""A candidate's status: barred from the choice, undecided, or fixed in it."""
BOUND, STEP, STALLS, AGE = range(4)
"""The entries of ``Dual.state``: the best bound, the step factor, the steps since the bound
last rose, and all steps so far."""
_LEAST_SHARE = 0.03  # of a new subgradient in the mean: more adapts sooner, but zigzags
_PATIENCE, _SHRINK = 20.0, 0.66  # after so many steps without gain, the step shrinks
_GROW, _LONGEST_STEP = 1.1, 2.0  # after a gain that agrees with the direction, it grows
_SHORTEST_STEP = 1e-5  # shorter steps gain nothing that shows in the bound


class Relaxation(NamedTuple):
    """The problem. No multiplier may pass its ceiling, beyond which ``lists`` omits entries."""

    lists: NeighbourLists
    weights: Reads[F64, "n"]
    ceilings: Reads[F64, "n"]
    strides: Reads[F64, "n"]  # how fast each multiplier moves, relative to the others
    k: int
    m: float


class Dual(NamedTuple):
    """An ascent that can be resumed."""

    multipliers: Writes[F64, "n"]  # the best so far
    direction: Writes[F64, "n"]  # the running mean of the subgradients
    usage: Writes[F64, "t"]  # the running mean of each candidate's being chosen
    state: Writes[F64, "4"]


@reordering_routine
def lagrangian_gain(lists: NeighbourLists, weights: F64, multipliers: F64, j: int) -> float:
    result = 0.0
    start, stop = span(lists, j)
    for e in range(start, stop):
        i = lists.rows[e]
        result += weights[i] * max(multipliers[i] - lists.costs[e], 0.0)
    return result


@routine
def _choose(status: I8, k: int, gains: F64, scratch: F64, picks: F64) -> None:
    """Mark in ``picks`` the candidates that are in, and the free ones of largest gain: k in all."""
    free = 0
    for j in range(len(status)):
        k -= status[j] == IN
        scratch[-1, free] = gains[j]
        free += status[j] == FREE
    last = largest_kept(scratch[-1, :free], picks[:0], k - 0.5, scratch[0], scratch[1])
    for j in range(len(status)):
        k -= status[j] == FREE and gains[j] > last
    for j in range(len(status)):
        tied = status[j] == FREE and gains[j] == last and k > 0
        picks[j] = tied or status[j] == IN or (status[j] == FREE and gains[j] > last)
        k -= tied


@routine
def _evaluate(
    problem: Relaxation,
    status: I8,
    multipliers: F64,
    gains: F64,
    scratch: F64,
    picks: F64,
    slope: F64,
) -> float:
    """Return the bound at multipliers with these ``gains``, and write the subgradient."""
    lists, weights = problem.lists, problem.weights
    guess = 0.0
    for i in range(len(multipliers)):
        guess = max(guess, multipliers[i])
    total, threshold = trimmed_sum(multipliers, weights, problem.m, guess, scratch)
    spare, tied = problem.m, 0.0
    for i in range(len(multipliers)):
        slope[i] = multipliers[i] <= threshold
        spare -= weights[i] * (multipliers[i] > threshold)
        tied += weights[i] * (multipliers[i] == threshold)
    _choose(status, problem.k, gains, scratch, picks)
    # Rounding must not lift the bound: both sums are within this share of exact.
    margin = (len(multipliers) + problem.k + 8) * 2.0**-52
    total *= 1.0 - margin
    for j in range(len(status)):
        if picks[j]:
            total -= gains[j] * (1.0 + margin)
            start, stop = span(lists, j)
            for e in range(start, stop):
                slope[lists.rows[e]] -= lists.costs[e] < multipliers[lists.rows[e]]
    for i in range(len(multipliers) if spare > 0.0 else 0):
        if multipliers[i] == threshold:
            slope[i] -= min(1.0, spare / tied)
    return total


@routine
def _move(problem: Relaxation, upper: float, dual: Dual, trial: F64) -> bool:
    """Write the next multipliers to try, or return False if the ascent is over."""
    state, norm = dual.state, 0.0
    if state[BOUND] >= upper * (1.0 - 1e-9) or state[STEP] < _SHORTEST_STEP:
        return False
    for i in range(len(trial)):
        norm += problem.weights[i] * problem.strides[i] * dual.direction[i] ** 2
    length = state[STEP] * (upper - state[BOUND]) / norm if norm > 0.0 else 0.0
    for i in range(len(trial)):
        moved = dual.multipliers[i] + length * problem.strides[i] * dual.direction[i]
        trial[i] = min(max(moved, 0.0), problem.ceilings[i])
    return True


@routine
def _measure_gains(
    lists: NeighbourLists, weights: F64, status: I8, trial: F64, share: int, shares: int, gains: F64
) -> None:
    start, stop = stripe(len(status), share, shares)
    for j in range(start, stop):
        gains[j] = lagrangian_gain(lists, weights, trial, j) if status[j] != OUT else 0.0


@allocating_routine
def _learn(
    problem: Relaxation, status: I8, trial: F64, gains: F64, scratch: F64, dual: Dual
) -> None:
    """Add the trial's subgradient to the direction, keep it if it is better, adapt the step."""
    n, t, state = len(trial), len(status), dual.state
    slope, picks = np.empty(n), np.empty(t)
    bound = _evaluate(problem, status, trial, gains, scratch, picks, slope)
    state[AGE] += 1.0
    share, agreement = max(_LEAST_SHARE, 1.0 / state[AGE]), 0.0
    for i in range(n):
        slope[i] = min(slope[i], 0.0) if trial[i] >= problem.ceilings[i] else slope[i]
        agreement += problem.weights[i] * problem.strides[i] * slope[i] * dual.direction[i]
        dual.direction[i] += share * (slope[i] - dual.direction[i])
    for j in range(t):
        dual.usage[j] += share * (picks[j] - dual.usage[j])
    state[STALLS] += 1.0
    if bound > state[BOUND]:
        state[BOUND], state[STALLS] = bound, 0.0
        state[STEP] = min(_LONGEST_STEP, state[STEP] * (_GROW if agreement >= 0.0 else 1.0))
        for i in range(n):
            dual.multipliers[i] = trial[i]
    elif state[STALLS] >= _PATIENCE:
        state[STEP], state[STALLS] = state[STEP] * _SHRINK, 0.0


@kernel
def ascend(
    problem: Relaxation, status: Reads[I8, "t"], upper: float, steps: int, shares: int, dual: Dual
) -> int:
    """Take up to ``steps`` steps toward ``upper``, a known cost. Return how many were taken.

    The gains are most of a step's work, and are divided into ``shares``.
    """
    n, t, weights = len(dual.multipliers), len(status), problem.weights
    trial, gains, scratch = np.empty(n), np.empty(t), np.empty((SCRATCH, max(n, t) + 1))
    starts, rows, costs = problem.lists  # a parallel loop cannot take a named tuple
    for step in range(steps):
        if not _move(problem, upper, dual, trial):
            return step
        for share in prange(shares):
            lists = NeighbourLists(starts, rows, costs)
            _measure_gains(lists, weights, status, trial, signed(share), shares, gains)
        _learn(problem, status, trial, gains, scratch, dual)
    return steps


ascend_serially = allocating_routine(ascend.__wrapped__)  # type: ignore[attr-defined]
"""The same function for compiled callers, in which ``prange`` is a plain loop."""
