"""Many small descents at once, one for each thread.

A pass over a few thousand rows takes less time than a call from Python, so the search runs whole
descents here, from the same routines that ``fastclust.engine.descent`` calls pass by pass.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32, Floats, Reads, Writes, signed
from fastclust_kernels.assign.hamerly import make_motion, measure_gaps, reassign_share, refresh_rows
from fastclust_kernels.assign.screen import make_panel
from fastclust_kernels.layout import COST, COUNT, HEAD
from fastclust_kernels.runtime.by_address import job, own_address
from fastclust_kernels.runtime.jit import inline_routine, routine
from fastclust_kernels.trim.select import find_cut
from fastclust_kernels.update.hartigan import transfer_rows
from fastclust_kernels.update.sums import accumulate_rows, carry, close, forget_worn, move_centers

TRIMMED_COST, THRESHOLD, WORK, NEEDS_REPAIR, OUTCOME = range(5)
"""The columns of a trial's outcome, and their number."""
_HOPE = 10  # steps in which a descent must promise to reach its rival: fewer lose some winners


def needed_gain(least_gain: float, rival: float, cost: float) -> float:
    """The share of the cost that a step must save, for a descent to go on."""
    return max(least_gain, (1.0 - rival / cost) / _HOPE) if cost > rival else least_gain


_needed_gain = inline_routine(needed_gain)


@routine
def _copy(source: F64, target: F64) -> None:
    for j in range(len(source)):
        for c in range(source.shape[1]):
            target[j, c] = source[j, c]


@job
def descend_one(
    trial: int,
    X: Reads[Floats, "n, d"],
    weights: Reads[F64, "n or 0"],
    m: float,
    power: int,
    max_iter: int,
    least_gain: float,
    single_moves: bool,
    rival: float,
    starts: Writes[F64, "trials, k, d"],
    all_labels: Writes[I32, "trials, n"],
    firsts: Writes[F64, "trials, n"],
    seconds: Writes[F64, "trials, n"],
    outcomes: Writes[F64, "trials, OUTCOME"],
) -> int:
    """Improve one set of centres in place, and give each row's two least distances, closely.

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
    threshold, boundary, kept = (0.0 if m > 0.0 else np.inf), signed(-1), 0.0
    work, cost, last = 0, 0.0, False
    for step in range(max_iter + 1):
        last |= step == max_iter
        # The last scan is a full one, so that the lower bounds are the second distances.
        motion = make_motion(before[: 0 if step == 0 or last else k], centers)
        measure_gaps(centers, n, motion, zero, one)
        panel = make_panel(X, centers)
        work += reassign_share(
            X, centers, panel, motion, zero, one, labels, upper, lower, lower, None
        )
        floor = 0.85 * threshold
        while m > 0.0:
            refresh_rows(X, centers, labels, floor, zero, n, one, upper)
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
        cost, full = 0.0, True
        for j in range(k):
            cost += sums[j, COST]
            full &= sums[j, COUNT] > 0.0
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
    _copy(centers, result)
    outcome[TRIMMED_COST], outcome[THRESHOLD], outcome[WORK] = cost, threshold, work
    return 0
