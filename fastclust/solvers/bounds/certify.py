"""Bounds for ``certify=True``, which may be asked for again and again with a larger budget."""

import math

import numpy as np

from fastclust.engine.descent import as_published
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.bounds.solver import Task
from fastclust.solvers.guarantee import Guarantee
from fastclust_kernels.arrays import F64

CONFIDENCE = 0.999
BUDGETS = (400, 1600, 6400)
"""Of the first attempt, and of those that may follow it."""
_PROOF_HOURS = 1 / 60  # of one core, at the first budget: larger data is sampled


def rounded(problem: Problem, centers: F64) -> Solution:
    """What free centres cost once they are published, in the data's type."""
    return problem.evaluate(as_published(problem, centers.copy()))


class Certifier:
    """The highest bound so far on one problem's optimum."""

    def __init__(self, problem: Problem, on_rows: bool) -> None:
        """Refuses at once if even the first attempt would take hours."""
        self._task = Task(problem, on_rows, BUDGETS[0])
        self._may_sample = self._task.hours() > _PROOF_HOURS
        self._attempts, self.bound, self._confidence = 0, 0.0, 1.0
        self._task.check(self._risk, "Pass certify=False, or fit fewer rows or clusters.")

    @property
    def _risk(self) -> float:
        """Attempt j may fail with 1 / 2ʲ of the whole risk, so that all together stay within it."""
        return self._may_sample * (1 - CONFIDENCE) / 2.0 ** (self._attempts + 1)

    def _next_task(self) -> Task:
        return self._task._replace(budget=BUDGETS[self._attempts])

    @property
    def can_go_on(self) -> bool:
        return self._attempts < len(BUDGETS) and self._next_task().hours(self._risk) <= 1

    def attempt(self, guide: Solution, rng: np.random.Generator) -> None:
        """Bound the optimum with the next budget. The better ``guide`` is, the closer the bound."""
        task, risk = self._next_task(), self._risk
        found = task.bound(guide, risk, rng)
        if found > self.bound:
            self.bound, self._confidence = found, CONFIDENCE if task.is_sampled(risk) else 1.0
        self._attempts += 1

    def added_to(self, guarantee: Guarantee, cost: float) -> Guarantee:
        """``guarantee``, with what the bound proves of a fit of this cost."""
        factor = cost / self.bound if self.bound else math.inf if cost else 1.0
        if self._confidence < 1:  # a sample may be unlucky, whereas a proof cannot pass the cost
            factor = max(1.0, factor)
        return guarantee | {"proved_factor": factor, "confidence": self._confidence}
