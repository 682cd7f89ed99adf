"""Many small descents at once, one for each thread.

A pass over a few thousand rows takes less time than a call from Python, so the search runs whole
descents here, from the same routines that ``fastclust.engine.descent`` calls pass by pass.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.hamerly import make_motion, measure_gaps, reassign_share, refresh_rows
from fastclust_kernels.assign.screen import make_panel
from fastclust_kernels.layout import COST, COUNT, HEAD, WEIGHT
from fastclust_kernels.prepare.copies import copy_row
from fastclust_kernels.runtime.by_address import call, job, own_address
from fastclust_kernels.runtime.jit import allocating_routine, inline_routine, routine
from fastclust_kernels.trim.select import find_cut
from fastclust_kernels.update.hartigan import transfer_rows
from fastclust_kernels.update.sums import accumulate_rows, carry, close, forget_worn, move_centers

TRIMMED_COST, THRESHOLD, WORK, NEEDS_REPAIR, OUTCOME = range(5)
"""The columns of a trial's outcome, and their number."""
PART_GAIN, PART_WORK, PART_OUTCOME = range(3)
"""The same for a trial on a part of the rows."""
_HOPE = 10  # steps in which a descent must promise to reach its rival: fewer lose some winners


def needed_gain(least_gain: float, rival: float, cost: float) -> float:
    """The share of the cost that a step must save, for a descent to go on."""
    return max(least_gain, (1.0 - rival / cost) / _HOPE) if cost > rival else least_gain


_needed_gain = inline_routine(needed_gain)


@routine
def _copy(source: F64, target: F64) -> None:
    for j in range(len(source)):
        copy_row(source[j], target[j])


@routine
def _total_weight(weights: F64, n: int) -> float:
    total = 0.0 if len(weights) else float(n)
    for i in range(len(weights)):
        total += weights[i]
    return total


@routine
def _price(dropped: float, cap: float, power: int) -> float:
    """What the weight beyond a cap pays."""
    return max(0.0, dropped) * (cap * cap if power == 2 else cap) if cap < np.inf else 0.0


@job
def descend_one(
    trial: int,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    cap: float,
    power: int,
    max_iter: int,
    least_gain: float,
    single_moves: bool,
    rival: float,
    ranks: bool,
    starts: Writes[F64, "trials, k, d"],
    all_labels: Writes[I32, "trials, n"],
    firsts: Writes[F64, "trials, n"],
    seconds: Writes[F64, "trials, n"],
    totals: Writes[F64, "trials, 2, k"],
    outcomes: Writes[F64, "trials, OUTCOME"],
) -> int:
    """Improve one set of centres in place, and give each cluster's kept weight and cost.

    It drops weight ``m``, or else the rows beyond a finite ``cap``, each at the cost of that
    distance. With ``ranks`` it also gives each row's least distance, and closely its second.
    It gives up at an empty cluster or an overflow, which are rare and which the engine repairs.
    """
    if trial < 0:
        return signed(own_address())
    result, labels, outcome = starts[trial], all_labels[trial], outcomes[trial]
    upper, lower = firsts[trial], seconds[trial]
    n, (k, d) = len(X), result.shape
    zero, one = signed(0), signed(1)
    centers, before, counted = np.empty((k, d)), np.empty((k, d)), np.empty(n, np.int32)
    tally, sums = np.empty((k, HEAD + d)), np.empty((k, HEAD + d))
    _copy(result, centers)
    _copy(result, before)
    carry(before, centers, one, tally)
    for i in range(n):
        counted[i] = -1
    threshold, boundary, kept = (0.0 if m > 0.0 else cap), (signed(-1) if m > 0.0 else n), 0.0
    mass = _total_weight(weights, n) if cap < np.inf else 0.0
    work, cost, last = 0, 0.0, False
    for step in range(max_iter + 1):
        last |= step == max_iter
        # After a full scan, the lower bounds are the second distances.
        motion = make_motion(before[: 0 if step == 0 or (last and ranks) else k], centers)
        measure_gaps(centers, n, motion, zero, one)
        panel = make_panel(X, centers)
        work += reassign_share(
            X, centers, panel, motion, zero, one, labels, upper, lower, lower, None
        )
        floor = 0.85 * threshold if m > 0.0 else cap
        while m > 0.0 or cap < np.inf:
            refresh_rows(X, centers, labels, floor, zero, n, one, upper)
            if m > 0.0:
                threshold, boundary, kept = find_cut(upper, weights, m, floor)
            if boundary >= 0 or not floor > 0.0:
                break
            floor = 0.0
        carry(before, centers, power, tally)
        while True:
            accumulate_rows(
                X, weights, centers, power, labels, threshold, boundary, zero, n,
                (zero, k), upper, counted, tally,
            )  # fmt: skip
            if not forget_worn(counted, tally):
                break
        close(X, centers, power, labels, boundary, kept, tally, sums)
        cost, size, full = 0.0, 0.0, True
        for j in range(k):
            totals[trial, 0, j], totals[trial, 1, j] = sums[j, WEIGHT], sums[j, COST]
            cost, size = cost + sums[j, COST], size + sums[j, WEIGHT]
            full &= sums[j, COUNT] > 0.0
        cost += _price(mass - size, cap, power)
        outcome[NEEDS_REPAIR] = not (cost < np.inf and (full or cost <= 0.0))
        if last or outcome[NEEDS_REPAIR]:
            break
        _copy(centers, before)
        needed = _needed_gain(least_gain, rival, cost)
        last = move_centers(sums, before, power, 0.0, needed, centers)
        if single_moves and full and (last or step >= 2):
            gain = transfer_rows(X, weights, before, counted, upper, lower, sums, centers)
            last &= gain <= needed * cost
        if last and needed > least_gain:  # it has lost, so it is not worth a last scan
            _copy(before, centers)
            break
    if ranks:  # among very far centres the screen's bounds are loose, even for a row on its centre
        refresh_rows(X, centers, labels, 0.0, zero, n, one, upper)
    _copy(centers, result)
    outcome[TRIMMED_COST], outcome[THRESHOLD], outcome[WORK] = cost, threshold, work
    return 0


@allocating_routine
def _copied(X: Floats, weights: F64, rows: I32) -> tuple[Floats, F64]:
    part, masses = (
        np.empty((len(rows), X.shape[1]), X.dtype),
        np.empty(min(len(rows), len(weights))),
    )
    for r in range(len(rows)):
        copy_row(X[np.uint64(rows[r])], part[r])
    for r in range(len(masses)):
        masses[r] = weights[np.uint64(rows[r])]
    return part, masses


@job
def descend_part(
    trial: int,
    descend: int,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    power: int,
    max_iter: int,
    least_gain: float,
    single_moves: bool,
    labels: Reads[I32, "n"],
    cap: float,
    sizes: Reads[F64, "k"],
    costs: Reads[F64, "k"],
    most_rows: int,
    most_copied: int,
    members: Reads[I32, "trials, size"],
    starts: Writes[F64, "trials, size, d"],
    outcomes: Writes[F64, "trials, PART_OUTCOME"],
) -> int:
    """Call ``descend_one``, at the address ``descend``, on a copy of some clusters' rows.

    Its rival is what these rows cost now. The gain is NaN if the descent needs the engine's repair,
    or if there are over ``most_rows`` rows, or over ``most_copied`` that are not all of ``X``.
    """
    if trial < 0:
        return signed(own_address())
    is_member, rows = np.zeros(len(sizes), np.uint8), np.empty(len(X), np.int32)
    size, rival, n = 0.0, 0.0, 0
    for j in members[trial]:
        is_member[j], size, rival = 1, size + sizes[j], rival + costs[j]
    for i in range(len(X)):
        rows[np.uint64(n)] = i
        n += is_member[np.uint64(labels[i])]
    found = outcomes[trial]
    found[PART_GAIN], found[PART_WORK] = np.nan, 0.0
    if not 0 < n <= most_rows or most_copied < n < len(X):
        return 0
    part, masses = X, weights
    if n < len(X):
        part, masses = _copied(X, weights, rows[:n])
    rival += _price(_total_weight(masses, n) - size, cap, power)
    totals, outcome = np.empty((1, 2, members.shape[1])), np.empty((1, OUTCOME))
    arguments = (
        part, masses, 0.0, cap, power, max_iter, least_gain, single_moves, rival, False,
        starts[trial : trial + 1], np.empty((1, n), np.int32), np.empty((1, n)), np.empty((1, n)),
        totals, outcome,
    )  # fmt: skip
    call(descend, signed(0), arguments)
    found[PART_WORK] = outcome[0, WORK]
    if not outcome[0, NEEDS_REPAIR]:
        found[PART_GAIN] = rival - outcome[0, TRIMMED_COST]
    return 0
