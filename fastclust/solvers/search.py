"""The default solver for free centres: seed, search on a summary, finish on all rows."""

from collections.abc import Callable

import numpy as np

from fastclust.descent import descend
from fastclust.problem import Problem, Solution
from fastclust.seeding import plus_plus
from fastclust.solvers.lloyd import Start
from fastclust.solvers.population import improve
from fastclust.summary import summarise, summarise_around, summary_size
from fastclust.trials import Trial
from fastclust_kernels.arrays import F64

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
    """Find low-cost centres. There is no approximation guarantee."""
    size = summary_size(problem.k, effort)
    summary = summarise(problem, rng, size)
    found = improve(summary, start(summary, rng), rng, effort)
    solution = descend(problem, found.centers, max_iter, tol, tol / 10)
    if solution.cost > 1.2 * found.cost and summary is not problem:
        found = improve(
            summarise_around(problem, solution, size, rng), solution.centers, rng, effort
        )
        again = descend(problem, found.centers, max_iter, tol, tol / 10)
        solution = min(solution, again, key=lambda solution: solution.cost)
    return solution


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do."""
    solution = search(problem, rng, lambda summary, rng: centers)
    if solution.cost > problem.evaluate(centers).cost:
        return descend(problem, centers, least_gain=1e-5)
    return solution
