"""A trial on a few rows, which picks a method and the price of dropping a row.

Both are fixed before any group is dealt or any sample drawn. Poor choices only loosen the bound.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.data import UNIT_WEIGHTS
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.bounds.group import Group
from fastclust.solvers.bounds.methods import Method
from fastclust.solvers.discrete.choice import powered
from fastclust.solvers.search.solver import polish
from fastclust.support.progress import silent

CLOSE = 0.97
"""Of the cost. After such a bound, no further method is worth trying."""
_ROWS, _ROWS_PER_CLUSTER = 1000, 40


class Plan(NamedTuple):
    method: Method
    share: float
    """Of the pilot's cost, that the method proved."""
    price: float
    """The cap on every row's cost, which is infinite if no weight is dropped."""


def _pilot(problem: Problem, solution: Solution, size: int) -> Group:
    """About ``size`` rows, drawn by weight, which drop those that ``solution`` drops."""
    data = problem.data
    if not data.resident and len(data.pilot_rows) >= size:  # these need no pass
        places = np.linspace(0, len(data.pilot_rows) - 1, size).astype(np.int64)
        sample = problem.on_copy(data.pilot.X[places], data.pilot_rows[places], UNIT_WEIGHTS, 0.0)
    else:
        sample = problem.on_rows(
            data.spread_rows(size, np.random.default_rng(0)), UNIT_WEIGHTS, 0.0
        )
    beyond = int((sample.distances(solution.centers) > solution.cut.threshold).sum())
    return Group.uncapped(
        sample.replace(m=float(min(beyond, size - 1)), report=silent), solution.centers
    )


def _own_cost(pilot: Group) -> float:
    """What a pilot costs with centres of its own, far less if it missed a small cluster."""
    if pilot.problem.metric != EUCLIDEAN or pilot.cost <= 0:
        return pilot.cost
    return polish(pilot.problem, pilot.centers, np.random.default_rng(0)).cost


def make_plan(problem: Problem, solution: Solution, methods: list[Method]) -> Plan:
    """Pick the method that proves the largest share of a pilot's cost."""
    size = min(methods[-1].rows, max(_ROWS, _ROWS_PER_CLUSTER * problem.k))
    pilot, shares = _pilot(problem, solution, size), []
    cost = _own_cost(pilot)
    for method in methods:
        shares.append(min(pilot.bounded_by(method.bound) / cost, 1.0) if cost > 0 else 0.0)
        if shares[-1] > CLOSE:
            break
    share, method = max(shares), methods[len(shares) - 1 - int(np.argmax(shares[::-1]))]
    if not problem.m:
        return Plan(method, share, math.inf)
    threshold = float(powered(np.array(solution.cut.threshold), problem.power))
    # A method that proves a share of the cost sees each row as about that much cheaper.
    price = pilot.price_from(threshold, solution.cost / problem.kept_weight)
    return Plan(method, share, price * (share or 1.0))
