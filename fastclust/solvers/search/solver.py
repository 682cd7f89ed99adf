"""The default solver for free centres: search on few rows, converge on more, finish on all.

``plan.py`` says which search runs, on how many rows, and for how long. There is no approximation
guarantee, but the last pass is exact.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclust.engine.condensing import Merged, dense, held, merge_repeats, without_empty_columns
from fastclust.engine.coreset import coreset_around, seeded_coreset
from fastclust.engine.descent import Descent, as_published, descend, iterate, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.repair import CostOverflow, evaluate_repaired
from fastclust.engine.sampling import uniform_sample
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution, in_standard_order, least_costly
from fastclust.solvers.search import population
from fastclust.solvers.search.compiled import Trial
from fastclust.solvers.search.exchange import onto_hidden_group
from fastclust.solvers.search.growth import grow_and_refine
from fastclust.solvers.search.judging import costs_far_more, missed_rows, stand_apart
from fastclust.solvers.search.merging import crowd_and_merge
from fastclust.solvers.search.plan import Method, Plan, Shape, make_plan
from fastclust.support.stopping import stop_requested, until_stopped
from fastclust_kernels.arrays import F64

_DEFAULT_TOL = 1e-4

Improve = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on dense rows in memory, with a given effort."""


class _Found(NamedTuple):
    centers: F64
    unit_cost: float = math.inf
    """The cost for each unit of kept weight on the rows of the search; infinite if unknown."""


class _Attempt(NamedTuple):
    solution: Solution
    """On all rows."""
    was_misled: bool
    """Whether those cost far more than the samples had suggested."""


def _evaluate(problem: Problem, centers: F64) -> Solution:
    return evaluate_repaired(problem, as_published(problem, centers.copy()))


def _converge(problem: Problem, solution: Solution, how: Descent) -> Solution:
    with problem.sparing_threads():
        return iterate(problem, solution, how)


def _with_hidden_groups(sample: Problem, solution: Solution, how: Descent) -> Solution:
    while (moved := onto_hidden_group(sample, solution)) is not None:
        trial = _converge(sample, _evaluate(sample, in_standard_order(moved)), how)
        if least_costly([solution, trial]) is solution:
            break
        solution = trial
    return solution


class _Solver(NamedTuple):
    problem: Problem
    plan: Plan
    rng: np.random.Generator
    effort: float
    improve: Improve

    def solve(self, start: Start | None, runs: int, max_iter: int, tol: float) -> Solution:
        """Draw a sample, search and converge on it, try once more if it misled, and finish."""
        sample = self._draw_sample(condenses=start is None)
        first = self._attempt(sample, start, runs)
        retries = first.was_misled and not stop_requested()
        solution = self._retry(first.solution) if retries else first.solution
        return self._finish(solution, sample, max_iter, tol)

    def _draw_sample(self, condenses: bool) -> Problem:
        if self.plan.sample_rows == self.problem.data.shape[0]:
            return self.problem
        sample = uniform_sample(self.problem, self.plan.sample_rows, self.rng)
        if not condenses or sample.data.is_mostly_zeros:
            return sample
        return merge_repeats(dense(sample)).distinct

    def _by_swaps(self, sample: Problem, start: Start | None) -> _Found:
        with sample.sparing_threads():
            coreset, seeds = seeded_coreset(sample, self.rng, self.plan.swap_rows, start)
        trial = self.improve(dense(coreset), seeds, self.rng, self.effort)
        return _Found(trial.centers, trial.cost / coreset.kept_weight)

    def _search(self, sample: Problem, start: Start | None) -> list[_Found]:
        """The result of the planned search, or of two among which the sample is to choose."""
        _, plan, rng, effort, _ = self
        if plan.method is Method.MERGING:
            return [
                _Found(centers) for centers in crowd_and_merge(sample, start, rng, plan, effort)
            ]
        if plan.method is Method.SWAPS:
            return [self._by_swaps(sample, start)]
        try:
            centers, cost = grow_and_refine(sample.replace(power=2), start, rng, plan, effort)
        except CostOverflow:  # absurdly far rows overwhelm the few centres that growth starts with
            return [self._by_swaps(sample, start)]
        if sample.power == 1:  # growth minimises squares, so far rows may get too many centres
            return [_Found(centers), self._by_swaps(sample, start)]
        return [_Found(centers, cost / sample.kept_weight)]

    def _attempt(self, sample: Problem, start: Start | None, runs: int = 1) -> _Attempt:
        """Search, converge on the sample, and make one exact pass over all rows."""
        problem, plan = self.problem, self.plan
        found = [one for _ in until_stopped(range(runs)) for one in self._search(sample, start)]
        solution = least_costly(_evaluate(sample, in_standard_order(one.centers)) for one in found)
        how, missed = Descent(least_gain=plan.sample_gain, momentum=True), False
        if plan.method is Method.SWAPS:
            solution = _with_hidden_groups(sample, solution, how)
        if sample is not problem:
            sampled = _converge(sample, solution, how)
            solution = _evaluate(problem, sampled.centers)
            missed = missed_rows(sample, sampled, solution)
        # A search that saw every row cannot have been misled, whatever its own estimate says.
        saw_all_rows = plan.search_rows == problem.data.shape[0]
        expected = math.inf if saw_all_rows else min(one.unit_cost for one in found)
        return _Attempt(solution, missed or costs_far_more(problem, solution, expected))

    def _retry(self, first: Solution) -> Solution:
        """Every row's cost is known now, so this sample is sure to hold the costly ones."""
        problem, plan = self.problem, self.plan
        size = plan.sample_rows if plan.sample_rows < problem.data.shape[0] else plan.search_rows
        sample = coreset_around(problem, first, size, self.rng)
        return least_costly([first, self._attempt(sample, lambda *_: first.centers).solution])

    def _finish(self, solution: Solution, sample: Problem, max_iter: int, tol: float) -> Solution:
        problem, plan = self.problem, self.plan
        how = Descent(
            max_iter,
            tol,
            plan.final_gain * min(1.0, tol / _DEFAULT_TOL),
            # The other searches have made these moves already, and on many threads.
            single_moves=plan.method is Method.SWAPS and suits_single_moves(problem),
            momentum=True,
            frugal=plan.frugal and tol > 0 and not stand_apart(sample, solution, self.rng),
        )
        return _converge(problem, solution, how)


def search(
    problem: Problem,
    rng: np.random.Generator,
    start: Start | None = None,
    max_iter: int = 300,
    tol: float = _DEFAULT_TOL,
    effort: float = 1.0,
    improve: Improve | None = None,
    runs: int = 1,
) -> Solution:
    """Find low-cost centres: the best of some ``runs`` of the search, converged on all rows.

    Without a ``start`` the search makes its own. ``improve`` replaces it with another search.
    """
    method = Method.SWAPS if improve else None

    def solve(merged: Merged) -> Solution:
        shape = Shape.of(merged.distinct)
        by_swaps = improve or functools.partial(population.improve, shape=shape)
        solver = _Solver(merged.distinct, make_plan(shape, effort, method), rng, effort, by_swaps)
        with merged.whole.sparing_threads():
            return merged.on_whole(solver.solve(start, runs, max_iter, tol))

    def merge_and_solve(rows: Problem) -> Solution:
        wanted = make_plan(Shape.of(rows), effort, method).merges_repeats
        return solve(merge_repeats(rows) if wanted else Merged(rows, rows))

    problem = held(problem)
    if start:  # it may be the user's own function, which is promised the rows as they are
        return solve(Merged(problem, problem))
    return without_empty_columns(problem, merge_and_solve)


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do."""
    found = search(problem, rng, lambda *_: centers)
    if found.cost <= problem.evaluate(centers).cost:
        return found
    return descend(problem, centers, max_iter=50, least_gain=1e-5)  # a sample lured it away
