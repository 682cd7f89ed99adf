"""First centres, drawn from rows in memory."""

import math
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.metrics.base import Homes
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.sample import d2
from fastclust_kernels.trim import select

_FIRST_DRAWS = 9
_PRUNE_FROM = 2000  # rows


class Sampler:
    """Each row's distance to the nearest centre so far, for D and D² sampling.

    Costs are capped at the distance of the farthest kept row, so that far junk attracts no more
    draws than ordinary rows do (Bhaskara et al. 2019). With ``m = 0`` there is no cap.
    """

    def __init__(self, problem: Problem, distances: F64, cap: float | None = None) -> None:
        self.problem, self.block, self.distances = problem, problem.data.whole(), distances
        self._homes: Homes = None
        self._ends = np.empty(-(-len(distances) // d2.RUN))
        self.cap = self._threshold(0.0) if cap is None else cap

    @classmethod
    def of(cls, problem: Problem, centers: Any) -> "Sampler":
        block = problem.data.whole()
        tracker = problem.metric.track(block, centers)
        tracker.refresh(block)
        block.memo.clear()  # the distances are taken over, and will be changed
        coverage = cls(problem, tracker.distances)
        if problem.metric is EUCLIDEAN and block.n >= _PRUNE_FROM:
            coverage._homes = tracker.labels, centers
        return coverage

    def _threshold(self, floor: float) -> float:
        if self.problem.m == 0:
            return math.inf
        threshold, row, _ = select.cut(self.distances, self.block.weights, self.problem.m, floor)
        return self._threshold(0.0) if row < 0 and floor > 0 else threshold

    def draw(self, count: int, rng: np.random.Generator) -> I64:
        """Draw rows by weight times capped cost, with replacement. None if no cost is left."""
        rows = np.empty(count, np.int64)
        total = d2.draw(
            self.distances, self.block.weights, self.cap, self.problem.power,
            rng.random(count), self._ends, rows,
        )  # fmt: skip
        return rows if total > 0 else rows[:0]

    def gains(self, candidates: Any) -> F64:
        """What each candidate centre would save, in a unit common to all."""
        metric, power = self.problem.metric, self.problem.power
        return metric.gains(self.block, candidates, self.distances, self.cap, power, None)[0]

    def add_best(self, rows: I64) -> int:
        """Make a centre of the row that saves most, and return that row."""
        problem = self.problem
        candidates = problem.centers_at(rows)
        gains, adopt = problem.metric.gains(
            self.block, candidates, self.distances, self.cap, problem.power, self._homes
        )
        best = int(gains.argmax())
        adopt(best)
        if self._homes:
            self._homes = self._homes[0], np.concatenate([self._homes[1], candidates[[best]]])
        self.cap = self._threshold(0.8 * self.cap)
        return int(rows[best])


def _first_row(problem: Problem, rng: np.random.Generator) -> I64:
    """A uniform draw. If there may be junk, the one of a few draws with the nearest neighbour."""
    if problem.m == 0:
        return problem.data.draw_rows(1, rng)
    rows = np.unique(problem.data.draw_rows(_FIRST_DRAWS, rng))
    apart = problem.metric.distances(problem.data.take(rows), problem.centers_at(rows))
    return rows[[np.sort(apart, axis=1)[:, min(2, len(rows) - 1)].argmin()]]


def plus_plus_rows(problem: Problem, rng: np.random.Generator) -> I64:
    """Greedy k-means++: for each centre, the best of ``2 + ln k`` draws.

    Trimming doubles the draws, since junk takes its share of them. Once the kept rows are all
    covered, the remaining centres repeat the first.
    """
    rows = _first_row(problem, rng).repeat(problem.k)
    coverage = Sampler.of(problem, problem.centers_at(rows[:1]))
    draws = min(d2.MARKS, (2 + int(math.log(problem.k))) * (2 if problem.m else 1))
    for j in range(1, problem.k):
        drawn = coverage.draw(draws, rng)
        if not len(drawn) and coverage.cap == 0:  # only dropped rows are left to cover
            drawn = Sampler(problem, coverage.distances, math.inf).draw(1, rng)
        if not len(drawn):
            break
        rows[j] = coverage.add_best(drawn)
        problem.report("seeding", j, math.nan)
    return rows


def plus_plus(problem: Problem, rng: np.random.Generator) -> Any:
    """The centres at ``plus_plus_rows``."""
    return problem.centers_at(plus_plus_rows(problem, rng))


def random_centers(problem: Problem, rng: np.random.Generator) -> Any:
    """Centres at ``k`` different rows, drawn by weight. This works on any storage."""
    data = problem.data
    if not len(data.weights):
        return problem.centers_at(rng.choice(data.shape[0], problem.k, replace=False))
    with np.errstate(divide="ignore"):
        arrivals = rng.exponential(size=data.shape[0]) / data.weights
    return problem.centers_at(np.argpartition(arrivals, problem.k - 1)[: problem.k])
