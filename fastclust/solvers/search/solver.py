"""The default solver for free centres: seed, search on a coreset, finish on all rows.

Two searches share the work. Breathing finds the lowest costs, but each of its trials scans all
centres many times. As scans get dearer it is given less effort, and the search by growth, whose
steps cost the same for any k, takes over.
"""

from collections.abc import Callable

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.coreset import coreset_around, coreset_size, draw_coreset
from fastclust.engine.descent import descend, descend_frugally, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution, in_standard_order, least_costly
from fastclust.solvers.lloyd import Start, plus_plus_start
from fastclust.solvers.search.exchange import with_hidden_group
from fastclust.solvers.search.growth import coarse_start, grow_and_refine
from fastclust.solvers.search.population import improve as breathe
from fastclust.support.work import scan_work
from fastclust_kernels.arrays import F64

_MISLED = 1.15  # a cost this far above the coreset's means that the coreset missed something
_CHEAP_SCAN = 4e7  # of the coreset: up to this work, a full search takes a fraction of a second
_PRUNED_COLUMNS = 32  # with more columns, bounds skip ever fewer rows of a scan
_BREATHING_ENDS = 3.0  # the dearness from which only the search by growth is left
_WORTH_A_STEP = 1e-3  # of the cost: what a step must save by then, at the default effort

Improve = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on a problem in memory, with a given effort."""


def _is_dense_k_means(problem: Problem) -> bool:
    return problem.power == 2 and problem.backend.grows_clusters


def _dearness(problem: Problem, effort: float) -> float:
    """How many times too dear the scans of a full search by breathing would be."""
    if not _is_dense_k_means(problem):
        return 0.0  # breathing is the only search
    n, d = problem.data.shape
    work = scan_work(min(n, coreset_size(problem.k)), problem.k, d) * max(1, d / _PRUNED_COLUMNS)
    return work / (_CHEAP_SCAN * effort**2)


def _search_by_growth(
    problem: Problem,
    rng: np.random.Generator,
    start: Start,
    max_iter: int,
    tol: float,
    effort: float,
) -> Solution:
    dearness = _dearness(problem, effort)
    if dearness >= _BREATHING_ENDS and start in (plus_plus, plus_plus_start):
        centers = coarse_start(problem, rng)
    else:
        coreset = draw_coreset(problem, rng, coreset_size(problem.k, effort))
        centers = start(coreset, rng)
        if dearness < _BREATHING_ENDS:
            centers = breathe(coreset, centers, rng, effort / dearness**2).centers
        del coreset
    # The bar for a step rises from that of a cheap problem, a hundred times lower.
    least = _WORTH_A_STEP / effort**2 * min(1.0, dearness / _BREATHING_ENDS) ** 4
    # An exact pass takes as long as a few steps, and more as k grows. The usual tol is 1e-4.
    least_exact = least * max(3, problem.k / 64) * min(1.0, tol / 1e-4)
    centers, promised = grow_and_refine(problem, centers, rng, effort, least)
    solution = descend_frugally(problem, centers, max_iter, tol, least_exact)
    if solution.cost > _MISLED * problem.cost_of_means(promised):
        centers, _ = grow_and_refine(problem, solution.centers, rng, effort, least)
        again = descend_frugally(problem, centers, max_iter, tol, least_exact)
        solution = least_costly([solution, again])
    return solution


def search(
    problem: Problem,
    rng: np.random.Generator,
    start: Start = plus_plus,
    max_iter: int = 300,
    tol: float = 1e-4,
    effort: float = 1.0,
    improve: Improve = breathe,
) -> Solution:
    """Find low-cost centres. There is no approximation guarantee."""
    if improve is breathe and _dearness(problem, effort) > 1:
        return _search_by_growth(problem, rng, start, max_iter, tol, effort)
    size, single_moves = coreset_size(problem.k, effort), suits_single_moves(problem)

    def solve_on(coreset: Problem, centers: F64) -> tuple[Solution, float]:
        found = improve(coreset, centers, rng, effort)
        centers = in_standard_order(found.centers)
        solution = descend(problem, centers, max_iter, tol, tol / 10, single_moves)
        return solution, problem.cost_of_means(found.cost)

    coreset = draw_coreset(problem, rng, size)
    with problem.sparing_threads():
        solution, promised = solve_on(coreset, start(coreset, rng))
    if solution.cost > _MISLED * promised and coreset.shrinkage > problem.shrinkage:
        again, _ = solve_on(coreset_around(problem, solution, size, rng), solution.centers)
        solution = least_costly([solution, again])
    while problem.m and _is_dense_k_means(problem):
        if (centers := with_hidden_group(coreset, solution)) is None:
            break
        again = descend(problem, in_standard_order(centers), max_iter, tol, tol / 10, single_moves)
        if least_costly([solution, again]) is solution:
            break
        solution = again
    return solution


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do.

    A coreset may lure the search from a better basin, so it must beat the bottom of this one.
    """
    bottom = descend(problem, centers, max_iter=50, least_gain=1e-5)
    found = search(problem, rng, lambda coreset, rng: bottom.centers)
    return least_costly([bottom, found])
