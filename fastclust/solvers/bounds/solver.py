"""A lower bound for any problem: by proof or from a sample, or refused if it would take hours."""

import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.bounds.methods import methods_for
from fastclust.solvers.bounds.proof import proved_bound
from fastclust.solvers.bounds.sampled import sample_size, sampled_bound
from fastclust.solvers.search.solver import polish
from fastclust.support import blas

_UNDERFLOW = 1e-155  # the square of a shorter distance loses digits, so its error is not relative
_CORE_HOUR = 1e14  # of work
_LEAST_ROW_WORK = 3e6  # for reading, dealing and setting up


class Task(NamedTuple):
    """What to bound: a problem whose centres are ``on_rows`` or else free, under a budget."""

    problem: Problem
    on_rows: bool
    budget: int

    def is_sampled(self, risk: float) -> bool:
        """Where a sample would be no smaller than the data, a proof is both quicker and closer."""
        return risk > 0 and self.problem.data.shape[0] > sample_size(self.problem, self.budget)

    def hours(self, risk: float = 0.0) -> float:
        """Roughly the time on one core."""
        problem = self.problem
        rows = sample_size(problem, self.budget) if self.is_sampled(risk) else problem.data.shape[0]
        row_work = max(_LEAST_ROW_WORK, *(method.row_work for method in methods_for(*self)))
        return rows * row_work / _CORE_HOUR

    def check(self, risk: float, way_out: str) -> None:
        """Refuse work that would take hours."""
        if (hours := self.hours(risk)) <= 1:
            return
        if not risk and self.hours(0.001) <= 1:
            way_out = "Pass confidence=0.999 for a bound from a sample."
        raise ValueError(
            f"A lower bound for {self.problem.data.shape[0]:,} rows and {self.problem.k:,} "
            f"clusters would take about {math.ceil(hours):,} hours on one core. {way_out}"
        )

    def bound(self, solution: Solution, risk: float, rng: np.random.Generator) -> float:
        """A number that exceeds the optimum with a chance of at most ``risk``, which may be 0."""
        underflow = self.problem.kept_weight * _UNDERFLOW**self.problem.power
        return max(0.0, self._bound(solution, risk, rng) - underflow)

    def _bound(self, solution: Solution, risk: float, rng: np.random.Generator) -> float:
        problem, methods = self.problem, methods_for(*self)
        if not 0 < solution.cost < math.inf:
            return 0.0
        with blas.one_thread():
            if self.is_sampled(risk):
                size = sample_size(problem, self.budget)
                return sampled_bound(problem, solution, methods, size, risk, rng)
            if problem.metric == EUCLIDEAN and not self.on_rows:  # a poor fit is a poor guide
                solution = polish(problem, solution.centers, np.random.default_rng(0))
            return proved_bound(problem, solution, methods) if solution.cost > 0 else 0.0
