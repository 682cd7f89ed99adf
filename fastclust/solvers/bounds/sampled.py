"""A bound from a sample, which holds with a stated probability.

Each row's cost gets a cap, and the sample holds a Poisson number of copies of the row, in
proportion to its weight times its cap. A copy weighs 1 over the cap, so under any centres it
costs between 0 and 1. Bernstein's inequality then limits how far the sample's cost under the
best centres of all rows can exceed its mean, and the sample's own optimum is no higher than that.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.bounds.dealing import sum_of_groups
from fastclust.solvers.bounds.group import Group, allowances, lowered
from fastclust.solvers.bounds.methods import Method
from fastclust.solvers.bounds.pilot import make_plan
from fastclust.solvers.discrete.choice import powered
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import COST, HIGHEST_COST

_DRAWS_PER_BUDGET, _LEAST_DRAWS, _MOST_DRAWS = 40, 1000, 2**20
_MOST_VALUES = 2**25
_HEADROOM = 1.5  # of a cap over the row's likely price: more loses less, but needs more draws


class Caps(NamedTuple):
    """The rule for each row's cap, which is fixed before any row is drawn."""

    assign: Assign
    power: int
    allowances: F64
    price: float

    def of(self, block: Block) -> F64:
        assignment = self.assign(block)
        costs = powered(assignment.distances(), self.power)
        needs = costs + self.allowances[assignment.labels(Cut())]
        return np.minimum(_HEADROOM * needs, min(self.price, HIGHEST_COST))


def sample_size(problem: Problem, budget: int) -> int:
    """Roughly the draws that a budget buys."""
    most = min(_DRAWS_PER_BUDGET * budget, _MOST_DRAWS, _MOST_VALUES // problem.data.width)
    return max(_LEAST_DRAWS, most)


def _draw(block: Block, rule: Caps, unit: float, seed: int) -> tuple[Any, ...]:
    """The rows of a block that are drawn: their numbers, values, counts and caps."""
    caps, rng = rule.of(block), np.random.default_rng([seed, block.start])
    counts = rng.poisson(block.row_weights * caps / unit)
    rows = np.flatnonzero(counts)
    return rows + block.start, block.X[rows], counts[rows], caps[rows]


def least_mean(observed: float, risk: float) -> float:
    """A Poisson sum of terms in [0, 1] with a lower mean reaches ``observed`` only at this risk.

    It solves ``observed = mean + sqrt(2 mean L) + L / 3``, where ``L = ln(1 / risk)``.
    """
    log = -math.log(risk)
    return max(0.0, math.sqrt(observed + log / 6) - math.sqrt(log / 2)) ** 2


def sampled_bound(
    problem: Problem,
    solution: Solution,
    methods: list[Method],
    size: int,
    risk: float,
    rng: np.random.Generator,
) -> float:
    """With a chance of at least ``1 - risk``, no centres cost less than this. It takes one pass."""
    method, _, price = make_plan(problem, solution, methods)
    extras = allowances(solution.sizes, solution.sums[:, COST])
    rule = Caps(problem.assigning(solution.centers), problem.power, extras, price)
    dropped = price * problem.m if problem.m else 0.0
    # The caps of each cluster add up to no more than this, so about ``size`` rows are drawn.
    most = _HEADROOM * (solution.sums[:, COST] + extras * solution.sizes)
    if problem.m:
        most = np.minimum(most, price * solution.sizes)
    unit = (float(most.sum()) + dropped) / size
    if not 0 < unit < math.inf:
        return 0.0
    drawn = problem.data.map(_draw, rule, unit, int(rng.integers(2**62)))
    rows, X, counts, caps = map(np.concatenate, zip(*drawn, strict=True))
    if not len(rows):
        return 0.0
    sample = problem.on_copy(X, rows, counts * (unit / caps), 0.0)
    observed = lowered(sum_of_groups(Group(sample, caps, solution.centers), method) / unit, 0.0)
    return lowered(least_mean(observed, risk) * unit, dropped)
