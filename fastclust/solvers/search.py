"""The default solver for free centres: seed, search on a summary, finish on all rows."""

from collections.abc import Callable

import numpy as np

from fastclust.descent import descend, suits_single_moves
from fastclust.problem import Problem, Solution
from fastclust.seeding import plus_plus
from fastclust.solvers.lloyd import Start
from fastclust.solvers.population import improve
from fastclust.summary import summarise, summarise_around, summary_size
from fastclust.trials import Trial
from fastclust_kernels.arrays import F64

_MISLED = 1.15  # a cost this far above the summary's means that the summary missed something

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

    The search costs O(k² d) for each pass over the summary, whatever the number of rows.
    """
    size, single_moves = summary_size(problem.k, effort), suits_single_moves(problem)

    def solve_on(summary: Problem, centers: F64) -> tuple[Solution, float]:
        found = improve(summary, centers, rng, effort)
        return descend(problem, found.centers, max_iter, tol, tol / 10, single_moves), found.cost

    summary = summarise(problem, rng, size)
    with problem.sparing_threads():
        solution, promised = solve_on(summary, start(summary, rng))
    if solution.cost > _MISLED * promised and summary.shrinkage > problem.shrinkage:
        again, _ = solve_on(summarise_around(problem, solution, size, rng), solution.centers)
        solution = min(solution, again, key=lambda solution: solution.cost)
    return solution


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do.

    A summary may lure the search from a better basin, so it must beat the bottom of this one.
    """
    bottom = descend(problem, centers, max_iter=50, least_gain=1e-5)
    found = search(problem, rng, lambda summary, rng: bottom.centers)
    return min(found, bottom, key=lambda solution: solution.cost)
