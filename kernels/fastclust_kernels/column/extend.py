"""The step that both dynamic programmes repeat: the best last run for every end.

Costs of runs obey the quadrangle inequality, so once a later start beats an earlier one, it does
so for all later ends. A queue holds the starts that can still win, each with the first end at which
it does. That end is sought from the one before it, and is seldom more than a few values on.
"""

import numpy as np

from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.column.runs import Runs, run_cost
from fastclust_kernels.runtime.jit import inline_routine, routine

_START, _FROM = 0, 1


@inline_routine
def _through(runs: Runs, before: F64, scale: float, start: int, end: int) -> float:
    paid = before[np.uint64(start)]
    return float(paid + run_cost(runs, start, end, paid + scale))


@routine
def extend(
    runs: Runs,
    before: F64,
    price: float,
    scale: float,
    ceiling: float,
    first: int,
    queue: I32,
    after: F64,
    starts: I32,
) -> None:
    """Set ``after[j]``, from ``first`` on, to the least ``before[i] + cost(i, j) + price``.

    ``starts[j]`` gets that ``i``. ``before`` may be ``after`` itself, and is finite at 0.
    Errors are negligible beside ``scale``. No run that costs more than ``ceiling`` may be needed:
    such runs are not compared, since their rounding would mislead about nearer ends.
    ``queue`` is scratch of shape (n, 2).
    """
    n, head, tail, in_vain = len(runs.x), 0, 0, False
    for j in range(1, n + 1):
        new, now = j - 1, max(j, first)
        # The new start loses to the queue's last at the end ``loses``, and wins at ``wins``.
        loses, wins, stride = now - 1, now if before[new] < np.inf else n + 1, 0
        while tail > head and before[new] < np.inf:
            last, since = queue[np.uint64(tail - 1), _START], queue[np.uint64(tail - 1), _FROM]
            if stride == 0:
                end = n if in_vain else max(now, since)
            else:
                end = min(loses + stride, (loses + wins + 1) >> 1)
            held = _through(runs, before, scale, last, end)
            if held < min(_through(runs, before, scale, new, end), before[new] + ceiling):
                loses, wins, stride = end, wins if stride else n + 1, max(1, 2 * stride)
            elif stride:
                wins = end
            elif in_vain:
                in_vain = False
            else:
                tail -= 1
            if stride and wins == loses + 1:
                break
        # Towards the end of the values no new start ever wins, which one look at the end shows.
        in_vain = wins > n
        if not in_vain:
            queue[np.uint64(tail), _START], queue[np.uint64(tail), _FROM] = new, wins
            tail += 1
        if j >= first:
            while tail - head > 1 and queue[np.uint64(head + 1), _FROM] <= j:
                head += 1
            starts[j] = queue[np.uint64(head), _START]
            after[j] = _through(runs, before, scale, starts[j], j) + price
