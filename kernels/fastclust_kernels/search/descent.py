"""A whole descent in one call.

A pass over a few thousand rows takes less time than a call from Python. So searches descend here,
with the kernels that ``fastclust.engine.descent`` calls pass by pass.
"""

from typing import NamedTuple

import numpy as np

from fastclust_kernels import pace
from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.hamerly import reassign, refresh_rows
from fastclust_kernels.layout import COST, COUNT, HEAD, WEIGHT
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import address, call, job
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, routine, serial_kernel
from fastclust_kernels.simd.rows import weight
from fastclust_kernels.trim.select import find_cut
from fastclust_kernels.update.hartigan import transfer_rows
from fastclust_kernels.update.step import move_centers
from fastclust_kernels.update.sums import accumulate

TRIMMED_COST, THRESHOLD, WORK, OUTCOME = range(4)
"""The columns of a descent's outcome, and their number. ``WORK`` counts distances."""
Passes = tuple[int, int, int]
"""The addresses of ``reassign`` and ``accumulate``, and the shares to divide their work into."""
Limits = tuple[int, float, bool, bool]
"""The most steps, the least gain, and whether to make Hartigan's moves and to use momentum."""

_next_move = inline_routine(pace.next_move)


def passes(dtype: str, shares: int = 1) -> Passes:
    """With several shares these are the parallel twins, which ``by_address.address`` restricts."""
    parallel = shares > 1
    assigning = address(reassign, (dtype, "none"), parallel)
    return assigning, address(accumulate, (dtype,), parallel), shares


@routine
def copy_centers(source: F64, target: F64) -> None:
    for j in range(len(source)):
        copy_row(source[j], target[j])


@routine
def total_weight(weights: F64, n: int) -> float:
    total = 0.0 if len(weights) else float(n)
    for i in range(len(weights)):
        total += weights[i]
    return total


@routine
def price_beyond(dropped: float, cap: float, power: int) -> float:
    """What the weight beyond a cap pays."""
    return max(0.0, dropped) * (cap * cap if power == 2 else cap) if cap < np.inf else 0.0


@allocating_routine
def _cut(
    X: Floats, weights: F64, centers: F64, labels: I32, m: float, last: float, upper: F64
) -> tuple[float, int, float]:
    """The cut that drops weight ``m``, sought first among the rows near the ``last`` threshold."""
    floor = 0.85 * last
    while True:
        refresh_rows(X, centers, labels, floor, signed(0), len(X), signed(1), upper)
        cut = find_cut(upper, weights, m, floor)
        if cut[1] >= 0 or not floor > 0.0:
            return cut
        floor = 0.0


@routine
def _fill_empty(X: Floats, weights: F64, counted: I32, upper: F64, sums: F64, centers: F64) -> None:
    """Move each centre without rows onto a different far kept row, as the engine's repair does."""
    limit = np.inf
    for j in range(len(centers)):
        if sums[j, COUNT] == 0.0:
            row, farthest = 0, 0.0
            for i in range(len(X)):
                if farthest < upper[i] < limit and counted[i] >= 0 and weight(weights, i) > 0.0:
                    row, farthest = i, upper[i]
            if farthest > 0.0:
                copy_row(X[row], centers[j])
            limit = farthest


@routine
def _advance(move: int, means: F64, earlier: F64, centers: F64) -> None:
    """Make a move of ``pace``, and keep the means as the ``earlier`` ones for the next."""
    if move == pace.BACK:
        copy_centers(earlier, centers)
        return
    momentum = pace.MOMENTUM if move == pace.AHEAD else 0.0
    for j in range(len(means)):
        for c in range(means.shape[1]):
            centers[j, c] = means[j, c] + momentum * (means[j, c] - earlier[j, c])
            earlier[j, c] = means[j, c]


@serial_kernel
def descend(
    trial: int,
    passes: Passes,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    cap: float,
    power: int,
    limits: Limits,
    rival: float,
    ranks: bool,
    starts: Writes[F64, "trials, k, d"],
    all_labels: Writes[I32, "trials, n"],
    firsts: Writes[F64, "trials, n"],
    seconds: Writes[F64, "trials, n"],
    totals: Writes[F64, "trials, 2, k"],
    outcomes: Writes[F64, "trials, OUTCOME"],
) -> None:
    """Improve one set of centres in place. A cost that overflows ends it, and is infinite.

    It drops weight ``m``, or else the rows beyond a finite ``cap``, each at the cost of that
    distance. With ``ranks``, and unless it ends above its ``rival``, it also gives each row's
    label, its least distance and closely its second, and each cluster's kept weight and cost.
    Without them it spares the last pass, and gives the promise of the one before as the cost.
    """
    (assigning, summing, shares), (max_iter, least_gain, single_moves, momentum) = passes, limits
    centers, labels, upper, lower = starts[trial], all_labels[trial], firsts[trial], seconds[trial]
    n, (k, d), zero, one = len(X), centers.shape, signed(0), signed(1)
    before, means, earlier = np.empty((k, d)), np.empty((k, d)), np.empty((k, d))
    tally, sums = np.zeros((k, HEAD + d)), np.empty((k, HEAD + d))
    no_parts = np.empty((0, 0, 0))
    counted, work = np.full(n, -1, np.int32), np.empty(shares, np.int64)
    copy_centers(centers, before)
    copy_centers(centers, earlier)
    cut = (0.0 if m > 0.0 else cap, n, 0.0)
    mass = total_weight(weights, n) if cap < np.inf else 0.0
    distances, cost, promised, move = 0, 0.0, np.inf, signed(pace.PLAIN)
    for step in range(max_iter + 1):
        last = step == max_iter or move == pace.SETTLED
        # Without earlier centres every row is scanned, and the lower bounds are second distances.
        known = before[: 0 if step == 0 or last else k]
        call(assigning, (X, known, centers, labels, upper, lower, lower[:0], None, work))
        for share in range(shares):
            distances += work[share]
        if m > 0.0:
            cut = _cut(X, weights, centers, labels, m, cut[0], upper)
        elif cap < np.inf:
            refresh_rows(X, centers, labels, cap, zero, n, one, upper)
        call(
            summing,
            (X, weights, before, centers, power, labels, cut, shares, upper, counted, no_parts,
             tally, sums),
        )  # fmt: skip
        cost, size, full = 0.0, 0.0, True
        for j in range(k):
            totals[trial, 0, j], totals[trial, 1, j] = sums[j, WEIGHT], sums[j, COST]
            cost, size = cost + sums[j, COST], size + sums[j, WEIGHT]
            full &= sums[j, COUNT] > 0.0
        cost += price_beyond(mass - size, cap, power)
        if last or not cost < np.inf:
            break
        copy_centers(centers, before)
        gain = move_centers(sums, before, power, means)[0]
        # Single moves pay once Lloyd's first, long steps are over.
        if single_moves and full and (step >= 2 or gain <= least_gain * cost):
            gain += transfer_rows(X, weights, before, counted, upper, lower, sums, means)
        move = _next_move(cost, gain, promised, move == pace.AHEAD, least_gain, rival)
        if move == pace.LOST:
            break
        if move != pace.BACK:
            promised = cost - gain
            if not full and cost > 0.0:
                refresh_rows(X, centers, labels, 0.0, zero, n, one, upper)
                _fill_empty(X, weights, counted, upper, sums, means)
                move = pace.PLAIN
        ending = move == pace.SETTLED or step == max_iter - 1
        if move == pace.AHEAD and (ending or not momentum):
            move = pace.PLAIN
        _advance(move, means, earlier, centers)
        if ending and not ranks:
            cost = promised
            break
    if ranks and cost < rival:  # bounds can be loose, even for a row on its centre
        refresh_rows(X, centers, labels, 0.0, zero, n, one, upper)
    outcome = outcomes[trial]
    outcome[TRIMMED_COST] = max(cost, 0.0) if cost < np.inf else np.inf
    outcome[THRESHOLD], outcome[WORK] = cut[0], distances


@job
def descend_each(
    trial: int,
    descending: int,
    assigning: int,
    summing: int,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    power: int,
    max_iter: int,
    least_gain: float,
    single_moves: bool,
    starts: Writes[F64, "trials, k, d"],
    labels: Writes[I32, "trials, n"],
    firsts: Writes[F64, "trials, n"],
    seconds: Writes[F64, "trials, n"],
    totals: Writes[F64, "trials, 2, k"],
    outcomes: Writes[F64, "trials, OUTCOME"],
) -> None:
    """``descend`` by plain steps, as a job. A job's arguments cannot be tuples."""
    limits, unlimited = (max_iter, least_gain, single_moves, np.bool_(False)), np.float64(np.inf)
    call(
        descending,
        (trial, (assigning, summing, signed(1)), X, weights, m, unlimited, power, limits, unlimited,
         np.bool_(True), starts, labels, firsts, seconds, totals, outcomes),
    )  # fmt: skip


class Standing(NamedTuple):
    """What ``descend`` gives with ``ranks``, and the rows listed by cluster."""

    centers: F64
    sizes: F64
    costs: F64
    threshold: float
    labels: I32
    first: F64
    second: F64
    order: I32
    starts: I32
    """The rows of cluster ``j``, outliers included, are ``order[starts[j]:starts[j + 1]]``."""
