"""The first centres of a fit or a stream."""

from typing import NamedTuple

import numpy as np

from fastclust.backends.cut import allowance
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.removal import cheapest_merges
from fastclust.engine.seeding import Start
from fastclust.engine.solution import in_standard_order
from fastclust.solvers.search.merging import is_wide_and_sparse
from fastclust.solvers.search.plan import Method, Shape, make_plan
from fastclust.solvers.search.population import improve
from fastclust.solvers.search.solver import search
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import COST

_SEEDING_STEPS, _SEEDING_EFFORT = 20, 0.25
_SEARCH_ROWS = 16
"""For each centre. On fewer the search is shortened, since it would only fit their noise."""


class Seeding(NamedTuple):
    start: Start
    runs: int
    size: int
    """Rows to seed from."""
    search: bool
    """Whether each start is improved on those rows."""


def _improved(sample: Problem, centers: F64, rng: np.random.Generator) -> tuple[float, F64]:
    """Descend, and search as well if some cluster may hold two groups, or only outliers."""
    solution = descend(sample, centers, _SEEDING_STEPS, least_gain=1e-3)
    costs, sizes = solution.sums[:, COST], np.maximum(solution.sizes, 0.0)
    excess = costs - sizes * np.median(costs[sizes > 0] / sizes[sizes > 0])
    droppable = sample.m and sizes.min() <= allowance(sample.m)
    if not (droppable or cheapest_merges(solution.centers, sizes).prices.min() < excess.max()):
        return solution.cost, solution.centers
    evidence = min(1.0, sample.data.shape[0] / (_SEARCH_ROWS * sample.k))
    trial = improve(sample, solution.centers, rng, _SEEDING_EFFORT * evidence)
    return trial.cost, trial.centers


def first_centers(sample: Problem, rng: np.random.Generator, seeding: Seeding) -> F64:
    if not seeding.search or is_wide_and_sparse(sample):
        centers: F64 = seeding.start(sample, rng)
        return centers
    if make_plan(Shape.of(sample)).method is Method.GROWTH:  # where swaps are too slow
        grown: F64 = search(sample, rng, seeding.start, 1, effort=0.5, runs=seeding.runs).centers
        return grown
    each_run = until_stopped(range(seeding.runs))
    runs = (_improved(sample, seeding.start(sample, rng), rng) for _ in each_run)
    return in_standard_order(min(runs, key=lambda run: run[0])[1])
