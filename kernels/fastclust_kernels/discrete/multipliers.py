"""The Lagrangian bound for choosing k candidates while dropping weight m.

Give each row a price. A candidate *collects* what its rows' prices exceed their costs by. For any
prices, their trimmed sum less the k largest collections is at most the cost of every choice.
Prices are raised by the volume method of Barahona and Anbil (2000).
"""

from typing import NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I8, Reads, Writes
from fastclust_kernels.discrete.neighbour_lists import SCRATCH, Reach, span, trimmed_sum
from fastclust_kernels.runtime.jit import (
    allocating_routine,
    reordering_routine,
    routine,
    serial_kernel,
)
from fastclust_kernels.trim.select import largest_kept

OUT, FREE, IN = 0, 1, 2
"""What is settled about a candidate."""
BOUND, STEP, STALLS, AGE = range(4)
"""The entries of ``Dual.state``."""


class Relaxation(NamedTuple):
    """The problem. No price may pass its ceiling, beyond which ``reach`` omits entries."""

    reach: Reach
    weights: Reads[F64, "n"]
    ceilings: Reads[F64, "n"]
    strides: Reads[F64, "n"]  # how fast each price moves, relative to the others
    k: int
    m: float


class Dual(NamedTuple):
    """An ascent that can be resumed."""

    prices: Writes[F64, "n"]  # the best so far
    direction: Writes[F64, "n"]  # the running mean of the subgradients
    usage: Writes[F64, "t"]  # the running mean of each candidate's being chosen
    state: Writes[F64, "4"]


@reordering_routine
def collection(reach: Reach, weights: F64, prices: F64, j: int) -> float:
    result = 0.0
    start, stop = span(reach, j)
    for e in range(start, stop):
        i = reach.rows[e]
        result += weights[i] * max(prices[i] - reach.costs[e], 0.0)
    return result


@routine
def _choose(status: I8, k: int, collected: F64, scratch: F64, picks: F64) -> None:
    """Mark the candidates that are in, and the free ones that collect most."""
    free = 0
    for j in range(len(status)):
        k -= status[j] == IN
        scratch[-1, free] = collected[j]
        free += status[j] == FREE
    last = largest_kept(scratch[-1, :free], picks[:0], k - 0.5, scratch[0], scratch[1])
    for j in range(len(status)):
        k -= status[j] == FREE and collected[j] > last
    for j in range(len(status)):
        tied = status[j] == FREE and collected[j] == last and k > 0
        picks[j] = tied or status[j] == IN or (status[j] == FREE and collected[j] > last)
        k -= tied


@routine
def _evaluate(
    problem: Relaxation,
    status: I8,
    prices: F64,
    collected: F64,
    scratch: F64,
    picks: F64,
    slope: F64,
) -> float:
    """Return the bound at these prices, and its slope."""
    reach, weights = problem.reach, problem.weights
    guess = 0.0
    for i in range(len(prices)):
        guess = max(guess, prices[i])
    total, threshold = trimmed_sum(prices, weights, problem.m, guess, scratch)
    spare, tied = problem.m, 0.0
    for i in range(len(prices)):
        slope[i] = prices[i] <= threshold
        spare -= weights[i] * (prices[i] > threshold)
        tied += weights[i] * (prices[i] == threshold)
    for j in range(len(status)):
        collected[j] = collection(reach, weights, prices, j) if status[j] != OUT else 0.0
    _choose(status, problem.k, collected, scratch, picks)
    # Rounding must not lift the bound: both sums are within this share of exact.
    margin = (len(prices) + problem.k + 8) * 2.0**-52
    total *= 1.0 - margin
    for j in range(len(status)):
        if picks[j]:
            total -= collected[j] * (1.0 + margin)
            start, stop = span(reach, j)
            for e in range(start, stop):
                slope[reach.rows[e]] -= reach.costs[e] < prices[reach.rows[e]]
    for i in range(len(prices) if spare > 0.0 else 0):
        if prices[i] == threshold:
            slope[i] -= min(1.0, spare / tied)
    return total


@allocating_routine
def raise_prices(problem: Relaxation, status: I8, upper: float, steps: int, dual: Dual) -> int:
    """Take up to ``steps`` steps toward ``upper``, a known cost. Return how many were taken."""
    n, t, state = len(dual.prices), len(status), dual.state
    trial, slope, collected, picks = np.empty(n), np.empty(n), np.empty(t), np.empty(t)
    scratch = np.empty((SCRATCH, max(n, t) + 1))
    for step in range(steps):
        if state[BOUND] >= upper * (1.0 - 1e-9) or state[STEP] < 1e-5:
            return step
        norm = 0.0
        for i in range(n):
            norm += problem.weights[i] * problem.strides[i] * dual.direction[i] ** 2
        length = state[STEP] * (upper - state[BOUND]) / norm if norm > 0.0 else 0.0
        for i in range(n):
            moved = dual.prices[i] + length * problem.strides[i] * dual.direction[i]
            trial[i] = min(max(moved, 0.0), problem.ceilings[i])
        bound = _evaluate(problem, status, trial, collected, scratch, picks, slope)
        state[AGE] += 1.0
        share, agreement = max(0.03, 1.0 / state[AGE]), 0.0
        for i in range(n):
            slope[i] = min(slope[i], 0.0) if trial[i] >= problem.ceilings[i] else slope[i]
            agreement += problem.weights[i] * problem.strides[i] * slope[i] * dual.direction[i]
            dual.direction[i] += share * (slope[i] - dual.direction[i])
        for j in range(t):
            dual.usage[j] += share * (picks[j] - dual.usage[j])
        state[STALLS] += 1.0
        if bound > state[BOUND]:
            state[BOUND], state[STALLS] = bound, 0.0
            state[STEP] = min(2.0, state[STEP] * (1.1 if agreement >= 0.0 else 1.0))
            for i in range(n):
                dual.prices[i] = trial[i]
        elif state[STALLS] >= 20.0:
            state[STEP], state[STALLS] = state[STEP] * 0.66, 0.0
    return steps


@serial_kernel
def ascend(
    problem: Relaxation, status: Reads[I8, "t"], upper: float, steps: int, dual: Dual
) -> int:
    """``raise_prices`` for callers in Python."""
    return raise_prices(problem, status, upper, steps, dual)
