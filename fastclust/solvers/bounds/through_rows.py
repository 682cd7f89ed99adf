"""Bounds from the Lagrangian relaxation of choosing k rows as centres.

The relaxation holds for any table of costs. Each function here makes a table in which some
candidate serves any cluster at least as cheaply as that cluster's best centre does.
"""

from collections.abc import Callable

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.bounds.group import ROUNDING, Group
from fastclust.solvers.discrete.choice import ALL, KEPT_COSTS, Choice, powered
from fastclust.solvers.discrete.lagrangian import bound_of, raise_bound, relax
from fastclust.solvers.discrete.swaps import after_swaps
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

Costs = Callable[[slice, I64], F64]
"""Gives the table from some rows to some candidates."""

_TILTS = (0.0, 0.3, 0.55, 0.75, 0.9)  # each is tried briefly, and the best at length


def _costs(group: Group, pool: Problem) -> Costs:
    """What the group's rows pay to centres at the rows of ``pool``, from exact distances."""
    problem, count = group.problem, pool.data.shape[0]
    X, candidates = problem.data.whole().X, pool.data.whole().X

    def computed(rows: slice, columns: I64) -> F64:
        centers = pool.metric.as_centers(candidates[columns], pool.sources(columns))
        return powered(pool.metric.distances(X[rows], centers), problem.power)

    if len(X) * count > KEPT_COSTS:
        return computed
    table = np.hstack([computed(ALL, np.arange(count)[part]) for part in tables(count, X.shape[1])])
    return Choice.of(problem, table).costs


def _capped(group: Group, costs: Costs) -> Choice:
    def capped(rows: slice, columns: I64) -> F64:
        group.check_in()
        return np.minimum(costs(rows, columns), group.caps[rows, None])

    return Choice(capped, group.weights, group.problem.m)


def _nearest_rows(pool: Problem, group: Group) -> I64:
    """k different rows of ``pool``: those nearest to the group's centres, as far as they differ."""
    X, k = pool.data.whole().X, pool.k
    parts = (pool.metric.distances(X, group.centers[part]) for part in tables(k, len(X)))
    nearest = np.unique(np.concatenate([table.argmin(axis=0) for table in parts]))
    return np.append(nearest, np.setdiff1d(np.arange(k), nearest))[:k]


def _lagrangian(group: Group, choice: Choice, chosen: I64, candidates: int, passes: int) -> float:
    near = choice.standing(chosen)
    if near.cost <= 0:
        return 0.0
    relaxed, dual = relax(choice, near, candidates)
    for _ in raise_bound(relaxed, dual, near.cost, passes):
        group.check_in()
    return bound_of(dual) * (1 - ROUNDING)


def _after_swaps(group: Group, choice: Choice, pool: Problem, passes: int) -> float:
    """The multipliers start from a solution, and from a poor one they climb slowly."""
    candidates, rng = pool.data.shape[0], np.random.default_rng(0)
    near = after_swaps(choice, _nearest_rows(pool, group), candidates, 0, rng)
    return _lagrangian(group, choice, near.chosen, candidates, passes)


def with_all_candidates(pool: Problem, group: Group, passes: int) -> float:
    """For centres that are rows of ``pool``, under any distance."""
    choice = _capped(group, _costs(group, pool))
    return _after_swaps(group, choice, pool, passes)


def with_own_candidates(stretch: float, group: Group, passes: int) -> float:
    """For any centres, if a cluster's best member costs at most ``stretch`` times its centre."""
    own = _costs(group, group.problem)
    choice = _capped(group, lambda rows, columns: own(rows, columns) / stretch)
    return _after_swaps(group, choice, group.problem, passes)


def with_tilted_costs(group: Group, passes: int) -> float:
    """For free centres and squared distances, from the costs ``(d² + a_i - a_j) / 2``.

    For any numbers a, a cluster's total with its average member is its cost about its mean.
    """
    own, chosen = _costs(group, group.problem), _nearest_rows(group.problem, group)
    fitted = np.minimum(group.costs, group.outlier_price())

    def bound(tilt: float, passes: int) -> float:
        def costs(rows: slice, columns: I64) -> F64:
            # The tilts are shaved apart, so that their rounding cannot raise a cost.
            mine, theirs = tilt * fitted[rows, None], tilt * fitted[columns]
            return (own(rows, columns) + mine) * (0.5 - ROUNDING) - theirs / 2

        return _lagrangian(group, _capped(group, costs), chosen, len(fitted), passes)

    probes = [bound(tilt, 1 + passes // (2 * len(_TILTS))) for tilt in _TILTS]
    return max(*probes, bound(_TILTS[int(np.argmax(probes))], 1 + passes // 2))
