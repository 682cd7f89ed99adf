"""The searches' own kernels, for dense rows in memory: whole descents, swaps and their prices.

Their centres are free, also where a problem keeps them on a sphere, so all costs can be compared.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.descent import Descent, iterate, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.solvers.search.plan import Swaps
from fastclust.support.work import is_worth_threads, sparing_threads
from fastclust_kernels.arrays import F64, I32, I64, Bools
from fastclust_kernels.layout import COST
from fastclust_kernels.local import pairing
from fastclust_kernels.runtime.by_address import address
from fastclust_kernels.runtime.threads import is_serial, launch, shares
from fastclust_kernels.search import descent, removal, swaps

_SMALL_SCAN = 4e7  # above this work, one descent is too long for one thread and one call
_STEPS, _LEAST_GAIN = 20, 6e-4  # far enough to compare solutions with each other


class Trial(NamedTuple):
    """Centres after a descent, with each row's label and its distances to its two nearest.

    The second distances guide a search, so they are only as accurate as a float32 scan.
    """

    centers: F64
    cost: float
    threshold: float
    sizes: F64
    costs: F64
    """The weight and the cost of each cluster's kept rows."""
    labels: I32
    first: F64
    second: F64


class _Trials(NamedTuple):
    """Room for several trials, as the kernels fill it."""

    centers: F64
    labels: I32
    first: F64
    second: F64
    totals: F64
    outcomes: F64

    @classmethod
    def starting_at(cls, starts: F64, n: int) -> "_Trials":
        count, k, _ = starts.shape
        rows = np.empty((count, n), np.int32), np.empty((count, n)), np.empty((count, n))
        outcomes = np.empty((count, descent.OUTCOME))
        return cls(np.array(starts, order="C"), *rows, np.empty((count, 2, k)), outcomes)

    def at(self, t: int) -> Trial:
        cost, threshold, _ = self.outcomes[t].tolist()
        (sizes, costs), rows = self.totals[t], (self.labels[t], self.first[t], self.second[t])
        return Trial(self.centers[t], cost, threshold, sizes, costs, *rows)


def _descend_pass_by_pass(problem: Problem, centers: F64, how: Descent) -> Trial:
    """The engine's descent, which shares each pass among threads and escapes from an overflow."""
    free = Problem(problem.data, len(centers), problem.m, problem.power)
    solution = iterate(free, evaluate_repaired(free, centers), how)
    sizes, costs = solution.sizes.copy(), solution.sums[:, COST].copy()
    centers, threshold = solution.centers.copy(), solution.cut.threshold
    return Trial(centers, solution.cost, threshold, sizes, costs, *free.two_nearest(centers.copy()))


def descend_each(
    problem: Problem, starts: F64, max_iter: int, least_gain: float, single_moves: bool = False
) -> list[Trial]:
    """Descend from each of ``starts``, of shape (trials, centres, columns), side by side."""
    block, how = problem.data.whole(), Descent(max_iter, 0.0, least_gain, single_moves)
    if problem.scan_work > _SMALL_SCAN:
        return [_descend_pass_by_pass(problem, start, how) for start in starts]
    dtype, trials = block.X.dtype.name, _Trials.starting_at(starts, block.n)
    assigning, summing, _ = descent.passes(dtype)
    with sparing_threads(len(starts) * min(max_iter, _STEPS) * problem.scan_work):
        descent.descend_each.for_each(
            len(starts), address(descent.descend, (dtype,)), assigning, summing, block.X,
            block.weights, problem.m, problem.power, max_iter, least_gain, single_moves, *trials,
        )  # fmt: skip
    found = map(trials.at, range(len(starts)))
    return [
        trial if trial.cost < math.inf else _descend_pass_by_pass(problem, start, how)
        for trial, start in zip(found, starts, strict=True)
    ]


def swap(problem: Problem, centers: F64, rng: np.random.Generator, budget: Swaps) -> Trial:
    """Descend from ``centers``, and search on by swaps."""
    block, single_moves = problem.data.whole(), suits_single_moves(problem)
    how = Descent(_STEPS, 0.0, _LEAST_GAIN, single_moves, momentum=True)
    if not (budget.rounds and budget.width):
        return _descend_pass_by_pass(problem, centers, how)
    dtype, trials = block.X.dtype.name, _Trials.starting_at(np.array([centers] * 2), block.n)
    part = min(1.0, budget.neighbourhood / problem.k)
    with sparing_threads(budget.width * _STEPS / 4 * problem.scan_work * part**2):
        side_by_side = not is_serial()
        pass_shares = shares() if side_by_side and is_worth_threads(problem.scan_work / 2) else 1
        arguments = (
            swaps.callees(dtype, side_by_side), descent.passes(dtype),
            descent.passes(dtype, pass_shares), block.X, block.weights, problem.m, problem.power,
            (_STEPS, _LEAST_GAIN, single_moves, True), budget[:], int(rng.integers(2**62)), *trials,
        )  # fmt: skip
        launch(swaps.search, arguments) if side_by_side else swaps.search(*arguments)
    if (best := trials.at(0)).cost == math.inf:
        return swap(problem, _descend_pass_by_pass(problem, centers, how).centers, rng, budget)
    return best


def joining_losses(problem: Problem, trial: Trial) -> F64:
    """About what the cost would rise by without each centre, if its kept rows stay kept."""
    removal.joining_losses(
        problem.data.weights, problem.power, trial.centers, trial.sizes, trial.labels, trial.first,
        trial.second, trial.threshold, losses := np.empty(problem.k),
    )  # fmt: skip
    return losses


def keeping_costs(sizes: F64, costs: F64, weights: F64) -> F64:
    """What it costs to drop clusters of these sizes, and keep as much of the given outliers."""
    prices = np.full(len(sizes), np.inf)
    if len(costs):
        removal.keeping_costs(sizes, costs, weights, weights.sum(), prices)
    return prices


def pair_off(prices: F64, mates: I64, light: Bools, gains: F64) -> tuple[I64, I64]:
    """Pair the cheapest removals with the best additions, for as long as a pair gains."""
    pairs = np.empty((2, len(prices)), np.int64)
    removals, additions = np.argsort(prices, kind="stable"), np.argsort(-gains, kind="stable")
    count = pairing.pair_off(prices, removals, mates, light, gains, additions, pairs)
    return pairs[0, :count], pairs[1, :count]


def leaders(gains: F64, near: I32, savings: F64) -> I64:
    """The rows that gain most, but only one of each group of rows ``near`` each other."""
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    found = np.empty_like(order)
    return found[: pairing.lead_groups(order, near, savings, found)]
