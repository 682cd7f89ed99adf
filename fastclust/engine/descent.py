"""The iteration loop: assign, trim, move the centres, by Lloyd's step or Weiszfeld's."""

import math

from fastclust.backends import Trial
from fastclust.backends.protocol import Descent
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import COST

_SERIAL_WORK = 2.5e10  # a round of single moves is one call on one thread, which must stay short


def suits_single_moves(problem: Problem) -> bool:
    """Whether Hartigan's moves apply, and clusters are small enough for one row to move a mean.

    They need the rows in memory, and on a coreset they would only overfit.
    """
    n, d = problem.data.shape
    all_rows = problem.data.resident and problem.shrinkage == 1
    applies = all_rows and problem.power == 2 and problem.backend.moves_single_rows
    small = n <= max(8192, problem.k * (100 + 10 * d)) and problem.scan_work <= _SERIAL_WORK
    return applies and small


def _as_published(problem: Problem, centers: F64) -> F64:
    """Round new centres, in place, to the data's type. Rounding them later would cost a pass."""
    centers = problem.admissible(centers)
    if problem.data.dtype != centers.dtype:
        centers[:] = centers.astype(problem.data.dtype)
    return centers


def descend(
    problem: Problem,
    centers: F64,
    max_iter: int = 300,
    tol: float = 0.0,
    least_gain: float = 0.0,
    single_moves: bool = False,
    rival: float = math.inf,
) -> Solution:
    """Iterate from ``centers``. No step raises the trimmed cost (Chawla and Gionis 2013).

    ``Descent`` explains the limits.
    """
    how = Descent(max_iter, tol, least_gain, single_moves, rival)
    solution, step, settled = evaluate_repaired(problem, centers), 0, False
    while step < max_iter and not settled:
        step, now = step + 1, how.at(solution.cost)
        centers, settled = problem.backend.step(solution.sums, solution.centers, problem.power, now)
        # Single moves pay once Lloyd's first, long steps are over.
        if single_moves and (settled or step > 2) and not len(solution.empty):
            assignment = problem.assign(solution.centers)
            gain = assignment.move_single_rows(solution.cut, solution.sums, centers)
            settled &= gain <= now.least_gain * solution.cost
        if settled and now is not how:  # it has lost to the rival
            break
        if settled or step == max_iter:
            centers = _as_published(problem, centers)
        solution = evaluate_repaired(problem, centers)
        problem.report("descent", step, solution.cost)
    return solution.replace(n_iter=step)


def descend_frugally(
    problem: Problem, centers: F64, max_iter: int, tol: float, least_gain: float
) -> Solution:
    """``descend`` where a pass is dear: it stops before the step that is not worth its pass.

    So the centres are near their clusters' means, but not at them. ``centers`` change in place.
    """
    how, solution = Descent(max_iter, tol, least_gain), None
    for step in range(1, max_iter + 1):
        del solution  # as large as the centres, twice
        solution = evaluate_repaired(problem, _as_published(problem, centers))
        problem.report("descent", step, solution.cost)
        centers, settled = problem.backend.step(solution.sums, solution.centers, problem.power, how)
        if settled:
            break
    assert solution is not None
    return solution.replace(n_iter=step)


def _trial(problem: Problem, centers: F64, how: Descent) -> Trial:
    solution = descend(problem.replace(report=silent), centers, *how)
    nearest = problem.two_nearest(solution.centers)
    sizes, costs = solution.sizes.copy(), solution.sums[:, COST].copy()
    return Trial(
        solution.centers.copy(), solution.cost, solution.cut.threshold, sizes, costs, *nearest
    )


def descend_each(
    problem: Problem,
    starts: F64,
    max_iter: int,
    least_gain: float,
    single_moves: bool = False,
    rival: float = math.inf,
) -> list[Trial]:
    """Descend from each of ``starts``, of shape (trials, centres, columns), on rows in memory."""
    how = Descent(max_iter, 0.0, least_gain, single_moves, rival)
    block = problem.data.whole()
    at_once = problem.backend.descend_each(block, problem.m, problem.power, starts, how)
    return [
        trial or _trial(problem.replace(k=len(start)), start, how)
        for trial, start in zip(at_once, starts, strict=True)
    ]
