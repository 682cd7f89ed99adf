"""Lower bounds on the optimum of a problem in memory. ``docs/lower-bound.md`` has the proofs."""

import dataclasses
import math
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.discrete.choice import HUGE, Choice, powered
from fastclust.solvers.discrete.lagrangian import bound_of, raise_bound, relax
from fastclust.solvers.discrete.spatial_bound import box_bound
from fastclust.solvers.discrete.swaps import after_swaps
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

_TILTS = (0.0, 0.3, 0.55, 0.75, 0.9)  # each is tried briefly, and the best at length
_BOX_COLUMNS, _BOX_ROWS_BY_CLUSTERS = 8, 300_000  # beyond these, boxes are slow and prove little
_CLOSE = 0.97  # of the cost: the bound through rows never proves more
_ROUNDING = 1 - 1e-11


def _bound(choice: Choice, chosen: I64, upper: float, budget: int) -> float:
    near = choice.standing(chosen)
    if near.cost <= 0:
        return 0.0
    relaxed, dual = relax(choice, near, len(choice.weights))
    for _ in raise_bound(relaxed, dual, min(near.cost, upper), budget):
        pass
    return bound_of(dual) * _ROUNDING


def _nearest(problem: Problem, centers: Any) -> tuple[I64, F64]:
    """The row nearest each centre, and each row's cost."""
    X, k = problem.data.whole().X, len(centers)
    rows, distances = np.empty(k, np.int64), np.full(len(X), np.inf)
    for part in tables(k, len(X)):
        table = problem.metric.distances(X, centers[part])
        rows[part], distances = table.argmin(axis=0), np.minimum(distances, table.min(axis=1))
    return rows, powered(distances, problem.power)


def _tilted(choice: Choice, tilts: F64) -> Choice:
    """Costs ``(d² + a_i - a_j) / 2``. In any cluster, some row's total is at most the mean's."""

    def costs(rows: slice, columns: I64) -> F64:
        table = choice.costs(rows, columns) + tilts[rows, None]
        table -= tilts[columns]
        table /= 2
        return table

    return dataclasses.replace(choice, costs=costs)


def bound_medoids(problem: Problem, solution: Solution, budget: int) -> float:
    """A bound for centres that are rows."""
    choice, rng = Choice.of(problem), np.random.default_rng(0)
    # The multipliers start from a solution, and from a poor one they climb slowly.
    start = np.unique(_nearest(problem, solution.centers)[0])
    start = np.append(start, np.setdiff1d(np.arange(problem.k), start))[: problem.k]
    near = after_swaps(choice, start, len(choice.weights), 0, rng)
    return _bound(choice, near.chosen, math.inf, budget)


def _through_rows(problem: Problem, solution: Solution, budget: int) -> float:
    """A bound for free centres, converted from one for centres that are rows."""
    if problem.power == 1:
        return bound_medoids(problem, solution, budget) / math.sqrt(2)
    choice, (chosen, costs) = Choice.of(problem), _nearest(problem, solution.centers)
    costs = np.minimum(costs, min(solution.cut.threshold, HUGE**0.5) ** 2)

    def bound(tilt: float, passes: int) -> float:
        return _bound(_tilted(choice, tilt * costs), chosen, solution.cost, passes)

    probes = [bound(tilt, 1 + budget // (2 * len(_TILTS))) for tilt in _TILTS]
    return max(*probes, bound(_TILTS[int(np.argmax(probes))], 1 + budget // 2))


def bound_free(problem: Problem, solution: Solution, budget: int) -> float:
    """A bound for Euclidean centres that may stand anywhere."""
    boxed = 0.0
    n, d = problem.data.shape
    if d <= _BOX_COLUMNS and n * problem.k <= _BOX_ROWS_BY_CLUSTERS:
        boxed = box_bound(problem, solution.centers, solution.cost, budget)
    if boxed > _CLOSE * solution.cost:
        return boxed
    return max(boxed, _through_rows(problem, solution, budget))
