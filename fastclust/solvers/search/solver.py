"""The default solver for free centres: seed, search on a coreset, finish on all rows."""

from collections.abc import Callable

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.coreset import coreset_around, coreset_size, draw_coreset
from fastclust.engine.descent import descend, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution, in_standard_order, least_costly
from fastclust.solvers.lloyd import Start
from fastclust.solvers.search.population import improve
from fastclust_kernels.arrays import F64

_MISLED = 1.15  # a cost this far above the coreset's means that the coreset missed something

Improve = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on a problem in memory, with a given effort."""


def search(
    problem: Problem,
    rng: np.random.Generator,
    start: Start = plus_plus,
    max_iter: int = 300,
    tol: float = 1e-4,
    effort: float = 1.0,
    improve: Improve = improve,
) -> Solution:
    """Find low-cost centres. There is no approximation guarantee.

    The search costs O(k² d) for each pass over the coreset, whatever the number of rows.
    """
    size, single_moves = coreset_size(problem.k, effort), suits_single_moves(problem)

    def solve_on(coreset: Problem, centers: F64) -> tuple[Solution, float]:
        found = improve(coreset, centers, rng, effort)
        centers = in_standard_order(found.centers)
        return descend(problem, centers, max_iter, tol, tol / 10, single_moves), found.cost

    coreset = draw_coreset(problem, rng, size)
    with problem.sparing_threads():
        solution, promised = solve_on(coreset, start(coreset, rng))
    if solution.cost > _MISLED * promised and coreset.shrinkage > problem.shrinkage:
        again, _ = solve_on(coreset_around(problem, solution, size, rng), solution.centers)
        solution = min(solution, again, key=lambda solution: solution.cost)
    return solution


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do.

    A coreset may lure the search from a better basin, so it must beat the bottom of this one.
    """
    bottom = descend(problem, centers, max_iter=50, least_gain=1e-5)
    found = search(problem, rng, lambda coreset, rng: bottom.centers)
    return least_costly([bottom, found])
