"""A bound from all rows, which is certain.

For any price θ, the trimmed optimum is at least the optimum with each row's cost capped at θ,
less θ m. The capped cost is a plain sum over rows, so its optimum is at least the sum of the
optima of any groups.
"""

import math
from collections.abc import Iterator

import numpy as np

from fastclust.backends.cut import allowance
from fastclust.engine.condensing import merge_repeats
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.bounds.dealing import sum_of_groups
from fastclust.solvers.bounds.group import Group, lowered
from fastclust.solvers.bounds.methods import Method
from fastclust.solvers.bounds.pilot import CLOSE, Plan, make_plan
from fastclust_kernels.arrays import I64

_BATCH_ROWS, _BATCH_VALUES = 2**17, 2**24  # the most that are in memory at once
_LEAST_GROUPS = 4  # in a batch, however wide the rows


def _on_rows(problem: Problem, rows: I64, m: float) -> Problem | None:
    """Those of the rows that have weight, if any do, in memory and without many repeats."""
    weights = problem.data.row_weights[rows]
    if not weights.any():
        return None
    if problem.data.resident and weights.all() and len(rows) == problem.data.shape[0]:
        part = problem.replace(m=m)
    else:
        part = problem.on_rows(rows[weights > 0], weights[weights > 0], m)
    # Equal rows of a matrix may have unequal columns, so they are not the same point.
    return part if problem.metric.is_metric is None else merge_repeats(part).distinct


def _batches(problem: Problem, group_rows: int) -> Iterator[Problem]:
    """Every row once. A batch has one of each run of rows, so it resembles even sorted data."""
    n, d = problem.data.shape
    count = -(-n // max(min(_BATCH_ROWS, _BATCH_VALUES // d), _LEAST_GROUPS * group_rows))
    starts = np.arange(0, n, count)
    shifts = np.random.default_rng(0).integers(count, size=len(starts))
    for batch in range(count):
        rows = starts + (shifts + batch) % count
        if part := _on_rows(problem, rows[rows < n], 0.0):
            yield part


def _in_groups(problem: Problem, solution: Solution, plan: Plan) -> float:
    (method, _, price), bounds = plan, []
    for batch in _batches(problem, method.rows):
        caps = np.full(batch.data.shape[0], price)
        bounds.append(sum_of_groups(Group(batch, caps, solution.centers), method))
    return lowered(math.fsum(bounds), price * problem.m if problem.m else 0.0)


def proved_bound(problem: Problem, solution: Solution, methods: list[Method]) -> float:
    """No centres cost less than this. ``solution`` is a good one, which only guides the work."""
    n, best = problem.data.shape[0], 0.0
    small = [method for method in methods if n <= method.whole_rows]
    most = allowance(problem.m)  # a fit may drop this hair more than m
    keeps_any = most < problem.data.total_weight
    if small and keeps_any and (whole := _on_rows(problem, np.arange(n), most)):
        group = Group.uncapped(whole, solution.centers)
        for method in small:
            best = max(best, group.bounded_by(method.bound))
            if best > CLOSE * solution.cost:
                return best
    if rest := [method for method in methods if n > method.whole_rows]:
        plan = make_plan(problem, solution, rest)
        if plan.share * solution.cost >= best:
            best = max(best, _in_groups(problem, solution, plan))
    return best
