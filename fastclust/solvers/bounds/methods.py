"""Which methods can bound a problem's groups, how large those are, and what they take.

Every method admits centres from outside its group. That is what lets the groups' bounds add up.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.sampling import all_rows
from fastclust.metrics import EUCLIDEAN
from fastclust.metrics.angular import Cosine
from fastclust.solvers.bounds import through_rows
from fastclust.solvers.bounds.boxes import MOST_COLUMNS, box_bound
from fastclust.solvers.bounds.group import Group
from fastclust.solvers.bounds.semidefinite import semidefinite_bound, step_count
from fastclust.support.work import EXACT, SCALAR

_DEFAULT_BUDGET = 1000
_ROWS_PER_CLUSTER = 26  # in a group: with fewer, its own best centres fit it far too well
_SEMIDEFINITE_ROWS = 600, 3000  # the least at the default budget, and the most
_SEMIDEFINITE_CLUSTERS = 500  # with more, even the largest group is too small
_BOX_ROWS_BY_CLUSTERS = 300_000  # a table has 100 k points for each row
_LISTED_ROWS, _LISTED_PER_ROOT = 20_000, 3650  # 3 n² / k costs are listed: 40 million at most
_LISTED_PER_CLUSTER = 200


class Method(NamedTuple):
    bound: Callable[[Group], float]
    rows: int
    """In a group, roughly."""
    whole_rows: int
    """A problem of up to so many rows is a single group."""
    row_work: float


def _listed_rows(k: int) -> int:
    return min(_LISTED_ROWS, int(_LISTED_PER_ROOT * math.sqrt(max(k, 3))))


def _scaled(rows: int, budget: int) -> int:
    """Larger groups lose less, and cost more for each row."""
    return int(rows * min(max(budget / _DEFAULT_BUDGET, 0.1) ** (1 / 3), 2))


def _lagrangian_work(problem: Problem, candidates: int, passes: int) -> float:
    listed = candidates * min(1, 3 / problem.k)
    return 3 * EXACT * candidates * problem.metric.work(problem.data.width) + 12 * passes * listed


def _semidefinite(problem: Problem, budget: int) -> Method:
    least, most = _SEMIDEFINITE_ROWS
    rows = min(_scaled(max(least, _ROWS_PER_CLUSTER * problem.k), budget), most)
    size = min(rows, problem.data.shape[0])
    work = size * (
        step_count(problem.k, budget) * (200 + 40 * min(problem.k, 300))
        + EXACT * problem.data.width
    )
    whole = max(3 * rows // 2, most * (problem.k > _SEMIDEFINITE_CLUSTERS))
    return Method(functools.partial(semidefinite_bound, budget=budget), rows, whole, work)


def _boxes(problem: Problem, budget: int) -> list[Method]:
    rows, k = min(_listed_rows(problem.k), _BOX_ROWS_BY_CLUSTERS // problem.k), problem.k
    if rows < min(problem.data.shape[0], _ROWS_PER_CLUSTER * k):
        return []
    bound, d = functools.partial(box_bound, budget=budget), problem.data.width
    group = min(rows, max(_scaled(2000, budget), 2 * _ROWS_PER_CLUSTER * k))
    if d > MOST_COLUMNS:  # boxes seldom suit such rows, so they must first win on a pilot
        return [Method(bound, group, min(rows, 1000), 0.0)]
    return [Method(bound, group, rows, SCALAR * d * (4000 * k + 100 * budget))]


def _own_candidates(problem: Problem, budget: int, bound: Callable[..., float]) -> Method:
    most = _listed_rows(problem.k)
    rows = min(_scaled(max(1000, _LISTED_PER_CLUSTER * problem.k), budget), most)
    work = _lagrangian_work(problem, min(rows, problem.data.shape[0]), budget)
    return Method(functools.partial(bound, passes=budget), rows, most, work)


def _all_candidates(problem: Problem, budget: int) -> Method:
    @functools.cache
    def pool() -> Problem:
        weights = problem.data.row_weights
        rows = np.flatnonzero(weights)
        return all_rows(problem) if weights.all() else problem.on_rows(rows, weights[rows], 0.0)

    def bound(group: Group) -> float:
        return through_rows.with_all_candidates(pool(), group, budget)

    n, most = problem.data.shape[0], _listed_rows(problem.k)
    rows = max(most * most // n, _ROWS_PER_CLUSTER * problem.k)
    return Method(bound, min(rows, most), most, _lagrangian_work(problem, n, budget))


def _stretch(problem: Problem) -> float | None:
    """How many times dearer than any centre a cluster's best member can be, if that is known."""
    if problem.metric.is_metric:
        return float(2**problem.power)
    # Cosine distance is half the square of a true metric, the chord.
    return float(4**problem.power) if isinstance(problem.metric, Cosine) else None


def methods_for(problem: Problem, on_rows: bool, budget: int) -> list[Method]:
    """The methods to try in turn, for centres that are rows or else free Euclidean ones."""
    n, k = problem.data.shape[0], problem.k
    if on_rows and (n <= 2 * _listed_rows(k) or _stretch(problem) is None):
        return [_all_candidates(problem, budget)]
    if problem.metric != EUCLIDEAN:
        halved = functools.partial(through_rows.with_own_candidates, _stretch(problem) or math.inf)
        return [_own_candidates(problem, budget, halved)]
    # No choice of rows costs less than the best free centres, so these serve medoids as well.
    if problem.power == 1:
        medians = functools.partial(through_rows.with_own_candidates, math.sqrt(2))
        general = _own_candidates(problem, budget, medians)
    elif k > _SEMIDEFINITE_CLUSTERS and n > _SEMIDEFINITE_ROWS[1]:
        general = _own_candidates(problem, budget, through_rows.with_tilted_costs)
    else:
        general = _semidefinite(problem, budget)
    return [*_boxes(problem, budget), general]
