"""Local search by swaps, each of which is tried on its own neighbourhood.

A swap moves one centre from where it is least needed to where it would gain most, and lets the
centres settle (Kanungo et al. 2004). Only the centres around those two spots have cause to move, so
a trial descends with just them, on just their rows (Taillard 2003). Its time then does not grow
with k, a round's trials run side by side, and all gains that do not clash can be kept.
"""

import functools

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import address, call
from fastclust_kernels.runtime.jit import routine, serial_kernel
from fastclust_kernels.search.combining import combine
from fastclust_kernels.search.descent import (
    OUTCOME,
    THRESHOLD,
    TRIMMED_COST,
    WORK,
    Limits,
    Passes,
    Standing,
    copy_centers,
    descend,
)
from fastclust_kernels.search.offers import KEPT, choose_movers, choose_places, price_removals
from fastclust_kernels.search.removal import joining_losses, keeping_costs
from fastclust_kernels.search.trials import try_swaps

Callees = tuple[int, int, int, int]
Budget = tuple[int, int, int, int, int, float]
"""The centres in a neighbourhood, the swaps in a round, the rounds that may fail in a row, the
swaps that may *tie* in those, the rounds in all, and the share of the cost that a round must save
so as not to fail. A swap ties if it ends within that share of the cost that it set out to beat."""

_FREE = 0.01  # of the cost: a round that saves more has found a missing cluster, and is not counted
_SAFETY = 4.0  # a loss may be overstated: at 1 some optima are missed, and from 2 none


@functools.cache
def callees(dtype: str, parallel: bool) -> Callees:
    """The addresses that ``search`` calls, for rows of one type."""
    typed = address(descend, (dtype,)), address(try_swaps, (dtype,), parallel)
    return *typed, address(joining_losses, ()), address(keeping_costs, ())


@routine
def _list_by_cluster(labels: I32, order: I32, starts: I32) -> None:
    for j in range(len(starts)):
        starts[j] = 0
    for label in labels:
        starts[np.uint64(label)] += 1
    for j in range(1, len(starts)):
        starts[j] += starts[j - 1]
    for i in range(len(labels) - 1, -1, -1):
        starts[np.uint64(labels[i])] -= 1
        order[np.uint64(starts[np.uint64(labels[i])])] = i


@routine
def _is_hopeless(losses: F64, costs: F64, cost: float) -> bool:
    """Whether every centre is worth far more than a new one, even if that served two clusters."""
    least, most = np.inf, 0.0
    for j in range(len(losses)):
        least, most = min(least, losses[j]), max(most, costs[j])
    return len(losses) == 1 or least > _SAFETY * min(cost, 2.0 * most)


@routine
def _adopt(centers: F64, labels: I32, firsts: F64, seconds: F64, totals: F64, ends: F64) -> None:
    """Copy the second of each pair to the first."""
    copy_centers(centers[1], centers[0])
    copy_centers(totals[1], totals[0])
    copy_row(ends[1], ends[0])
    for i in range(labels.shape[1]):
        labels[0, i], firsts[0, i], seconds[0, i] = labels[1, i], firsts[1, i], seconds[1, i]


@serial_kernel
def search(
    callees: Callees,
    alone: Passes,
    shared: Passes,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    power: int,
    limits: Limits,
    budget: Budget,
    seed: int,
    centers: Writes[F64, "2, k, d"],
    labels: Writes[I32, "2, n"],
    firsts: Writes[F64, "2, n"],
    seconds: Writes[F64, "2, n"],
    totals: Writes[F64, "2, 2, k"],
    outcomes: Writes[F64, "2, OUTCOME"],
) -> None:
    """Descend from ``centers[1]``, search on, and leave the best solution at index 0.

    The arrays are as for ``descend``. Trials use the passes ``alone``, and descents on all rows
    those that are ``shared``. The outcome's work is that of the whole search.
    """
    descending, trying, joining, keeping = callees
    size, width, patience, most_ties, rounds, progress = budget
    (_, k, d), n, no_cap, ranks = centers.shape, len(X), np.float64(np.inf), np.bool_(True)
    order, starts, losses = np.empty(n, np.int32), np.empty(k + 1, np.int32), np.empty((2, k))
    movers, places = np.empty(width, np.int64), np.empty((width, d))
    members, ends = np.empty((width, min(k, size)), np.int32), np.empty((width, min(k, size), d))
    outlying, gains, works = np.empty(width, np.bool_), np.empty(width), np.empty(width)
    stream = np.zeros(2, np.int64)
    stream[0], cost, work, failures, ties, offered = seed, np.inf, 0.0, 0, 0, True
    while True:
        # 1. Descend on all rows from the centres on offer, and keep the result if it is better.
        before = cost
        if offered:
            call(
                descending,
                (signed(1), shared, X, weights, m, no_cap, power, limits, cost, ranks,
                 centers, labels, firsts, seconds, totals, outcomes),
            )  # fmt: skip
            work += outcomes[1, WORK]
        if offered and (outcomes[1, TRIMMED_COST] < cost or cost == np.inf):
            _adopt(centers, labels, firsts, seconds, totals, outcomes)
            cost = outcomes[0, TRIMMED_COST]
        if cost > (1.0 - _FREE) * before:  # only rounds that save little use up the budget
            rounds -= 1
        failures, ties = (0, 0) if cost < (1.0 - progress) * before else (failures + 1, ties)
        if failures >= patience or ties >= most_ties or rounds <= 0 or not 0.0 < cost < np.inf:
            break

        # 2. Choose centres to move, and places for them.
        cap, now, sums = outcomes[0, THRESHOLD], centers[0], totals[0]
        best = Standing(now, sums[0], sums[1], cap, labels[0], firsts[0], seconds[0], order, starts)
        if cost < before:
            _list_by_cluster(best.labels, order, starts)
            price_removals((joining, keeping), weights, m, power, best, losses)
        # With outliers, a tighter cluster may lie among them, which would gain without a limit.
        if m == 0.0 and _is_hopeless(losses[KEPT], best.costs, cost):
            break
        choose_places(X, weights, power, best, stream, places, outlying)
        choose_movers(losses, outlying, stream, movers)

        # 3. Try each swap on its neighbourhood, and offer together all that gain.
        call(
            trying,
            (descending, alone, X, weights, power, limits, now, sums, cap, order, starts,
             movers, places, members, ends, gains, works),
        )  # fmt: skip
        for swap in range(width):
            work += works[swap]
            ties += abs(gains[swap]) <= progress * cost
        least = progress * cost / 4
        offered = combine(X, weights, m, power, best, members, ends, gains, least, centers[1])
    outcomes[0, WORK] = work
