"""The default solver for free centres: search on few rows, converge on more, finish on all.

``plan.py`` says which search runs, on how many rows, and for how long. There is no approximation
guarantee, but the last pass is exact.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastclust.engine.condensing import dense, held, merge_repeats
from fastclust.engine.coreset import coreset_around, seeded_coreset
from fastclust.engine.descent import Descent, as_published, descend, iterate, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.repair import CostOverflow, evaluate_repaired
from fastclust.engine.sampling import uniform_sample
from fastclust.engine.seeding import Start, plus_plus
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
        sample = self._draw_sample()
        first = self._attempt(sample, start, runs)
        retries = first.was_misled and not stop_requested()
        solution = self._retry(first.solution) if retries else first.solution
        return self._finish(solution, sample, max_iter, tol)

    def _draw_sample(self) -> Problem:
        if self.plan.sample_rows == self.problem.data.shape[0]:
            return self.problem
        sample = uniform_sample(self.problem, self.plan.sample_rows, self.rng)
        return merge_repeats(sample if sample.data.is_mostly_zeros else dense(sample)).distinct

    def _search(self, sample: Problem, start: Start | None) -> Iterator[tuple[F64, float]]:
        """Give centres, and what a unit of kept weight cost where they were found, if known."""
        _, plan, rng, effort, improve = self
        if plan.method is Method.MERGING:
            yield crowd_and_merge(sample, rng, start or plus_plus, effort), np.inf
            return
        if plan.method is Method.GROWTH:
            # Swaps take over if absurdly far rows overwhelm the few centres that growth starts
            # with. For k-median they run as well, since growth gives far rows too many centres.
            with contextlib.suppress(CostOverflow):
                centers, cost = grow_and_refine(sample.replace(power=2), start, rng, plan, effort)
                yield centers, cost / sample.kept_weight if sample.power == 2 else 0.0
                if sample.power == 2:
                    return
            plan = make_plan(Shape.of(sample), effort, Method.SWAPS)
        with sample.sparing_threads():
            coreset, seeds = seeded_coreset(sample, rng, plan.search_rows, start)
        trial = improve(dense(coreset), seeds, rng, effort)
        yield trial.centers, trial.cost / coreset.kept_weight

    def _attempt(self, sample: Problem, start: Start | None, runs: int = 1) -> _Attempt:
        problem, plan = self.problem, self.plan
        searches = (self._search(sample, start) for _ in until_stopped(range(runs)))
        found, hopes = zip(*itertools.chain.from_iterable(searches), strict=True)
        solution = least_costly(_evaluate(sample, in_standard_order(each)) for each in found)
        how, missed = Descent(least_gain=plan.sample_gain, momentum=True), False
        if plan.method is Method.SWAPS:
            solution = _with_hidden_groups(sample, solution, how)
        if sample is not problem:
            sampled = _converge(sample, solution, how)
            solution = _evaluate(problem, sampled.centers)
            missed = missed_rows(sample, sampled, solution)
        sampled_at_all = plan.search_rows < problem.data.shape[0]
        misled = missed or (sampled_at_all and costs_far_more(problem, solution, max(hopes)))
        return _Attempt(solution, misled)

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
            # Growth has made these moves already, and on many threads.
            single_moves=plan.method is not Method.GROWTH and suits_single_moves(problem),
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
    method, problem = Method.SWAPS if improve else None, held(problem)
    merged = merge_repeats(problem, make_plan(Shape.of(problem), effort, method).merges_repeats)
    shape = Shape.of(merged.distinct)
    improve = improve or functools.partial(population.improve, shape=shape)
    solver = _Solver(merged.distinct, make_plan(shape, effort, method), rng, effort, improve)
    with problem.sparing_threads():
        return merged.on_whole(solver.solve(start, runs, max_iter, tol))


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do."""
    found = search(problem, rng, lambda *_: centers)
    if found.cost <= problem.evaluate(centers).cost:
        return found
    return descend(problem, centers, max_iter=50, least_gain=1e-5)  # a sample lured it away
