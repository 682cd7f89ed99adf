"""First centres, drawn from rows in memory."""

import math
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust_kernels.arrays import I64

_FIRST_DRAWS = 9
_MOST_DRAWS = 24  # for one centre; more would have to be rated in two passes


def _first_row(problem: Problem, rng: np.random.Generator) -> I64:
    """A uniform draw. With outliers, the one of a few draws that has the nearest neighbours."""
    if problem.m == 0:
        return problem.data.draw_rows(1, rng)
    rows = np.unique(problem.data.draw_rows(_FIRST_DRAWS, rng))
    apart = problem.metric.distances(problem.data.take(rows), problem.centers_at(rows))
    return rows[[np.sort(apart, axis=1)[:, min(2, len(rows) - 1)].argmin()]]


def plus_plus_rows(problem: Problem, rng: np.random.Generator, draws: int | None = None) -> I64:
    """Greedy k-means++: for each centre, the best of some draws, by default ``2 + ln k``.

    Trimming doubles the draws, since outliers take their share of them. Once the kept rows are
    all covered, the remaining centres repeat the first.
    """
    rows = _first_row(problem, rng).repeat(problem.k)
    sampler = problem.sampler(problem.centers_at(rows[:1]))
    draws = draws or min(_MOST_DRAWS, (2 + int(math.log(problem.k))) * (2 if problem.m else 1))
    for j in range(1, problem.k):
        drawn = sampler.draw(draws, rng)
        if not len(drawn) and sampler.cap == 0:  # only dropped rows are left to cover
            drawn = sampler.draw(1, rng, capped=False)
        if not len(drawn):
            break
        rows[j] = drawn[sampler.add_best(problem.centers_at(drawn))]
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
