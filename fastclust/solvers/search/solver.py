"""The default solver for free centres: seed, search on a coreset, finish on all rows.

Two searches share the work. Swaps find the lowest costs, but each of their rounds scans all
centres many times. As scans get dearer they are given less effort, and the search by growth, whose
steps cost the same for any k, takes over.
"""

import contextlib
from collections.abc import Callable

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.coreset import coreset_around, coreset_size, draw_coreset
from fastclust.engine.descent import descend, descend_frugally, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.repair import CostOverflow
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution, in_standard_order, least_costly
from fastclust.solvers.lloyd import Start, plus_plus_start
from fastclust.solvers.search import population
from fastclust.solvers.search.exchange import with_hidden_group
from fastclust.solvers.search.growth import coarse_start, grow_and_refine, sampling_error
from fastclust.solvers.search.partition import nearest_others
from fastclust.support.work import scan_work
from fastclust_kernels.arrays import F64

_MISLED = 1.15  # a cost this far above the coreset's means that the coreset missed something
_CHEAP_SCAN = 4e7  # of the coreset: up to this work, a full search takes a fraction of a second
_PRUNED_COLUMNS = 32  # with more columns, bounds skip ever fewer rows of a scan
_SWAPS_END = 3.0  # the dearness from which only the search by growth is left
_LEAST_EFFORT = 1e-3  # below this, nothing is left to leave out
_FEW_CENTRES = 32  # a scan of so few takes no longer than reading the rows
_WORTH_A_STEP = 1e-3  # of the cost: what a step must save by then, at the default effort

Improve = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on a problem in memory, with a given effort."""


def _is_dense_k_means(problem: Problem) -> bool:
    return problem.power == 2 and problem.backend.grows_clusters


def _dearness(problem: Problem, effort: float) -> float:
    """How many times too dear the scans of a full search by swaps would be."""
    if not _is_dense_k_means(problem):
        return 0.0  # swaps are the only search
    n, d = problem.data.shape
    work = scan_work(min(n, coreset_size(problem.k)), problem.k, d) * max(1, d / _PRUNED_COLUMNS)
    return work / (_CHEAP_SCAN * max(effort, _LEAST_EFFORT) ** 2)


def _second_pass_is_cheap(problem: Problem, centers: F64, cost: float) -> bool:
    """It is with few centres, or where clusters stand so far apart that bounds skip most rows."""
    if problem.k <= _FEW_CENTRES:
        return True
    radius = (cost / (problem.data.total_weight - problem.m)) ** 0.5
    return bool(np.median(nearest_others(centers, 1)[0]) > 0.75 * radius)


def _search_by_growth(
    problem: Problem,
    rng: np.random.Generator,
    start: Start,
    max_iter: int,
    tol: float,
    effort: float,
) -> Solution:
    dearness = _dearness(problem, effort)
    if dearness >= _SWAPS_END and start in (plus_plus, plus_plus_start):
        centers = coarse_start(problem, rng)
    else:
        coreset = draw_coreset(problem, rng, coreset_size(problem.k, effort))
        centers = start(coreset, rng)
        if dearness < _SWAPS_END:
            centers = population.improve(coreset, centers, rng, effort / dearness**2).centers
        del coreset
    # Where swaps have only begun to fade, steps go on for gains that are 81 times smaller.
    least = min(1.0, dearness / _SWAPS_END) ** 4 * _WORTH_A_STEP / max(effort, _LEAST_EFFORT) ** 2
    # An exact pass takes as long as max(3, k / 64) steps, so it must save that much more.
    # A tol below the default of 1e-4 lowers this bar.
    least_exact = least * max(3, problem.k / 64) * min(1.0, tol / 1e-4)
    best = None
    while True:
        centers, promised = grow_and_refine(problem, centers, rng, effort, least)
        finish = descend if _second_pass_is_cheap(problem, centers, promised) else descend_frugally
        solution = finish(problem, centers, max_iter, tol, least_exact)
        if best and solution.cost > (1 - least) * best.cost:
            return least_costly([best, solution])
        # A sample that missed something promises too little. The next is drawn around the result.
        if solution.cost <= sampling_error(problem, effort) * problem.cost_of_means(promised):
            return solution
        best, centers = solution, solution.centers


def search(
    problem: Problem,
    rng: np.random.Generator,
    start: Start = plus_plus,
    max_iter: int = 300,
    tol: float = 1e-4,
    effort: float = 1.0,
    improve: Improve | None = None,
) -> Solution:
    """Find low-cost centres. There is no approximation guarantee.

    ``improve`` replaces both of our searches with another one on the coreset.
    """
    if improve is None and _dearness(problem, effort) > 1:
        # Growth starts with too few centres, which absurdly far rows can overwhelm.
        with contextlib.suppress(CostOverflow):
            return _search_by_growth(problem, rng, start, max_iter, tol, effort)
    size, single_moves = coreset_size(problem.k, effort), suits_single_moves(problem)

    def solve_on(coreset: Problem, centers: F64) -> tuple[Solution, float]:
        found = (improve or population.improve)(coreset, centers, rng, effort)
        centers = in_standard_order(found.centers)
        with problem.sparing_threads():
            solution = descend(problem, centers, max_iter, tol, tol / 10, single_moves)
        return solution, problem.cost_of_means(found.cost)

    coreset = draw_coreset(problem, rng, size)
    with problem.sparing_threads():
        seeds = start(coreset, rng)
    solution, promised = solve_on(coreset, seeds)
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
