"""What annealing and evolution share: they stand in for the default solver's search."""

from collections.abc import Callable

import numpy as np

from fastclust.engine.descent import Descent, iterate, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution, least_costly
from fastclust.solvers.search.compiled import Trial
from fastclust.solvers.search.plan import Method, Shape, make_plan
from fastclust.solvers.search.solver import search
from fastclust.support.work import scan_work
from fastclust_kernels.arrays import F64

_NARROW = 32  # columns: up to so many, bounds spare a descent most of its distances
_DEAR_SCAN = 2e7  # the work of a scan of the coreset, from which a search is shortened
_FINISHING_EFFORT = 6  # whoever picks these methods asks for a low cost more than for speed

Search = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on rows in memory, with a share of its full length."""


def search_by(
    method: Search,
    problem: Problem,
    rng: np.random.Generator,
    start: Start | None,
    max_iter: int,
    tol: float,
    effort: float = 1.0,
) -> Solution:
    """Run a method on a coreset, and finish on all rows.

    In many columns each of its steps is dear, and most of what they gain on a coreset is noise.
    So there it starts from the default solver's centres, which also set a cost to beat, and is
    shortened in proportion to the work of a step. Part of the time saved goes to all rows.
    """

    def improving(share: float) -> Search:
        return lambda rows, centers, rng, _: method(rows, centers, rng, share)

    shape = Shape.of(problem)
    rows = make_plan(shape, effort, Method.SWAPS).search_rows
    share = _DEAR_SCAN / scan_work(rows, shape.k, shape.d)
    if shape.d <= _NARROW or shape.n <= 2 * rows or share >= 1:
        return search(problem, rng, start, max_iter, tol, effort, improving(1.0))
    first = search(problem, rng, start, max_iter, tol, effort)
    found = search(problem, rng, lambda *_: first.centers, max_iter, tol, effort, improving(share))
    least_gain = make_plan(shape, _FINISHING_EFFORT * effort).final_gain
    how = Descent(max_iter, tol, least_gain, suits_single_moves(problem), momentum=True)
    return iterate(problem, least_costly([first, found]), how)
