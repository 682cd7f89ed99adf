"""The iteration loop: assign, trim, move the centres, by Lloyd's step or Weiszfeld's."""

import math
from collections.abc import Callable
from typing import NamedTuple

from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import S, Solution
from fastclust.support.stopping import stop_requested
from fastclust_kernels import pace
from fastclust_kernels.arrays import F64

_SERIAL_WORK = 2.5e10  # a round of single moves is one call on one thread, which must stay short
_ROUNDING = 1e-22  # a step this short, in the unit of tol, is the noise of float64 sums


class Descent(NamedTuple):
    """How to iterate. Any one of the first three limits ends a descent."""

    max_iter: int = 300
    tol: float = 0.0
    """Of the variance within clusters: the least sum of the centres' squared shifts."""
    least_gain: float = 0.0
    """Of the cost: the least that a step must save."""
    single_moves: bool = False
    """Whether to add Hartigan's moves, where the back end has them."""
    momentum: bool = False
    """Whether to throw the centres ahead of the means, as ``fastclust_kernels.pace`` describes."""
    frugal: bool = False
    """Whether to spare the last, negligible step its pass, and so end only near the means."""
    rival: float = math.inf
    """A cost to beat. A descent that has slowed down far above it ends there."""


def suits_single_moves(problem: Problem) -> bool:
    """Whether Hartigan's moves apply, and clusters are small enough for one row to move a mean.

    They need the rows in memory, and on a sample they would only overfit.
    """
    n, d = problem.data.shape
    applies = problem.data.resident and problem.shrinkage == 1 and problem.power == 2
    small = n <= max(8192, problem.k * (100 + 10 * d)) and problem.scan_work <= _SERIAL_WORK
    return applies and small


def as_published(problem: Problem, centers: F64) -> F64:
    """Round new centres, in place, to the data's type. Rounding them later would cost a pass."""
    centers = problem.admissible(centers)
    if problem.data.dtype != centers.dtype:
        centers[:] = centers.astype(problem.data.dtype)
    return centers


def _step(problem: Problem, solution: Solution, how: Descent, step: int) -> tuple[F64, float, bool]:
    """Where a step leads, what it would save, and whether it is shorter than ``how.tol``."""
    means, gain, length = problem.backend.step(solution.sums, solution.centers, problem.power)
    short = length <= max(how.tol, _ROUNDING)
    # Single moves pay once Lloyd's first, long steps are over.
    slow = step >= 2 or short or gain <= how.least_gain * solution.cost
    if how.single_moves and slow and not len(solution.empty):
        assignment = problem.assign(solution.centers)
        more = assignment.move_single_rows(solution.cut, solution.sums, means)
        gain, short = gain + more, short and more <= how.least_gain * solution.cost
    return means, gain, short


def iterate(
    problem: Problem, solution: S, how: Descent, assign: Callable[[F64, S], S] | None = None
) -> S:
    """Descend from a solution. For k-means its cost can only fall (Chawla and Gionis 2013).

    Where rows do not simply go to their nearest centres, ``assign(centers, last solution)`` gives
    the solution after each step.
    """
    step, move, promised, earlier = 0, pace.PLAIN, math.inf, solution.centers
    while step < how.max_iter and move != pace.SETTLED and not stop_requested():
        centers, gain, short = _step(problem, solution, how, step)
        move = pace.next_move(
            solution.cost, gain, promised, move == pace.AHEAD, how.least_gain, how.rival
        )
        if (short or not solution.cost) and move != pace.BACK:
            move = pace.SETTLED
        if move == pace.LOST or (move == pace.SETTLED and how.frugal):
            break
        step += 1
        if move == pace.BACK:
            centers = earlier.copy()
        elif move == pace.AHEAD and how.momentum and step < how.max_iter:
            means, promised = centers, solution.cost - gain
            centers = means + pace.MOMENTUM * (means - earlier)
            earlier = means
        else:
            promised, earlier = solution.cost - gain, centers
            move = pace.PLAIN if move == pace.AHEAD else move
        if how.frugal or move == pace.SETTLED or step == how.max_iter:
            centers = as_published(problem, centers)
        solution = assign(centers, solution) if assign else evaluate_repaired(problem, centers)  # type: ignore[assignment]
        problem.report("descent", step, solution.cost)
    return solution.replace(n_iter=max(1, step))


def descend(
    problem: Problem,
    centers: F64,
    max_iter: int = 300,
    tol: float = 0.0,
    least_gain: float = 0.0,
    single_moves: bool = False,
) -> Solution:
    """Plain steps from ``centers``, within the limits that ``Descent`` explains."""
    how = Descent(max_iter, tol, least_gain, single_moves)
    return iterate(problem, evaluate_repaired(problem, centers), how)
