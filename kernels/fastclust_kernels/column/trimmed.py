"""The best k runs that leave out a whole weight m, between them or beyond them.

The cost is not convex in m, so no price on an outlier would do. The table has an entry for each
count of runs, each weight left out and each end.
"""

import numpy as np

from fastclust_kernels.arrays import F64, signed
from fastclust_kernels.column.blocks import center_and_cost
from fastclust_kernels.column.extend import extend
from fastclust_kernels.column.runs import Runs
from fastclust_kernels.runtime.jit import allocating_routine, routine

_DROPPED = -1
_RESOLVED = 1e-6  # the least share of the dearest run that is not lost in its rounding


@routine
def count_pieces(w: F64, m: float) -> float:
    """How many values ``cut_up`` would give. Infinite unless ``m`` and the weights are whole."""
    count = 0.0 if m == np.floor(m) else np.inf
    for mass in w:
        count += min(mass, 2.0 * m + 1.0) if mass == np.floor(mass) else np.inf
    return count


@allocating_routine
def cut_up(x: F64, w: F64, m: float) -> tuple[F64, F64]:
    """Spell out repeats, since a run may keep only some. It can lose at most m at either end."""
    n, at = signed(count_pieces(w, m)), 0
    values, weights = np.empty(n), np.empty(n)
    for i in range(len(x)):
        pieces = signed(min(w[i], 2.0 * m + 1.0))
        for piece in range(pieces):
            values[at], weights[at] = x[i], w[i] - (pieces - 1) if piece == m else 1.0
            at += 1
    return values, weights


@allocating_routine
def _fill_table(runs: Runs, m: int, ceiling: float, centers: F64) -> tuple[int, float]:
    """Write the centres of the best runs, and return their number and their cost."""
    n, k = len(runs.x), len(centers)
    # The least cost of the first j values in at most q runs, for this weight and for one less.
    least, earlier = np.full((k + 1, n + 1), np.inf), np.full((k + 1, n + 1), np.inf)
    starts, queue = np.empty((m + 1, k + 1, n + 1), np.int32), np.empty((n, 2), np.int32)
    for dropped in range(m + 1):
        least, earlier = earlier, least
        for q in range(k + 1):
            first = max(1, n - (m - dropped)) if q == k else 1  # after k runs, all else is dropped
            costs, chosen = least[q], starts[dropped, q]
            costs[0] = 0.0
            if q:
                extend(runs, least[q - 1], 0.0, 0.0, ceiling, first, queue, costs, chosen)
            for j in range(first, n + 1):
                if runs.w[j - 1] == 1.0 and earlier[q, j - 1] < costs[j]:
                    costs[j], chosen[j] = earlier[q, j - 1], _DROPPED
    q, end, count = k, n, 0
    while q and end:
        start = signed(starts[m, q, end])
        if start == _DROPPED:
            m, end = m - 1, end - 1
            continue
        centers[count] = center_and_cost(runs.x, runs.w, runs.blocks, runs.power, start, end)[0]
        count += count == 0 or centers[count] < centers[count - 1]
        q, end = q - 1, start
    for j in range(count // 2):
        centers[j], centers[count - 1 - j] = centers[count - 1 - j], centers[j]
    return count, least[k, n]


@allocating_routine
def best_trimmed_runs(runs: Runs, m: int, centers: F64) -> int:
    """Write the centres of the best runs, and count them. Fewer than k suffice only at no cost.

    If far outliers make some runs very much dearer than the result, the table is filled again
    without those, whose rounding may have misled it.
    """
    ceiling = center_and_cost(runs.x, runs.w, runs.blocks, runs.power, signed(0), len(runs.x))[1]
    ceiling = 2.0 * ceiling if ceiling < np.inf else np.inf
    while True:
        count, cost = _fill_table(runs, m, ceiling, centers)
        if not 0.0 < cost < _RESOLVED * ceiling:
            return count
        ceiling = 2.0 * cost
