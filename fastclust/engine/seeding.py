"""First centres, drawn from rows in memory."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.support.work import scan_work, sparing_threads
from fastclust_kernels.arrays import I64

Start = Callable[[Problem, np.random.Generator], Any]
"""Gives a problem's first centres."""

_FIRST_DRAWS = 9
_MOST_DRAWS = 24  # for one centre; more would have to be rated in two passes


def _first_row(problem: Problem, rng: np.random.Generator) -> I64:
    """A uniform draw. With outliers, the one of a few draws that has the nearest neighbours."""
    if problem.m == 0:
        return problem.data.draw_rows(1, rng)
    rows = np.unique(problem.data.draw_rows(_FIRST_DRAWS, rng))
    apart = problem.metric.distances(problem.data.take(rows), problem.centers_at(rows))
    return rows[[np.sort(apart, axis=1)[:, min(2, len(rows) - 1)].argmin()]]


def rows_to_add(problem: Problem, centers: Any, draws: int, rng: np.random.Generator) -> I64:
    """Rows that bring ``centers`` up to k, each the best of some draws, while any cost is left."""
    rows, wanted = list[int](), problem.k - len(centers)
    # Each centre takes several launches, over rows that are mostly passed over.
    with sparing_threads(scan_work(problem.data.shape[0], draws, problem.data.width) / 4):
        sampler = problem.sampler(centers)
        while len(rows) < wanted:
            if not len(added := sampler.add_drawn(wanted - len(rows), draws, rng)):
                drawn = sampler.draw(draws, rng)
                if not len(drawn) and sampler.cap == 0:  # only dropped rows are left to cover
                    drawn = sampler.draw(1, rng, capped=False)
                if not len(drawn):
                    break
                added = drawn[[sampler.add_best(problem.centers_at(drawn))]]
            rows += added.tolist()
            problem.report("seeding", len(rows), math.nan)
    return np.array(rows, np.int64)


def plus_plus_rows(problem: Problem, rng: np.random.Generator, draws: int | None = None) -> I64:
    """Greedy k-means++: for each centre, the best of some draws, by default ``2 + ln k``.

    Trimming doubles the draws, since outliers take their share of them. Once the kept rows are
    all covered, the remaining centres repeat the first.
    """
    rows = _first_row(problem, rng).repeat(problem.k)
    draws = draws or min(_MOST_DRAWS, (2 + int(math.log(problem.k))) * (2 if problem.m else 1))
    more = rows_to_add(problem, problem.centers_at(rows[:1]), draws, rng)
    rows[1 : 1 + len(more)] = more
    return rows


def plus_plus(problem: Problem, rng: np.random.Generator) -> Any:
    """The centres at ``plus_plus_rows``."""
    return problem.centers_at(plus_plus_rows(problem, rng))


def random_centers(problem: Problem, rng: np.random.Generator) -> Any:
    """Centres at ``k`` different rows, drawn by weight. This works on any storage."""
    data, count = problem.data, min(problem.k, problem.data.shape[0])  # a coreset may be smaller
    if len(data.weights):
        with np.errstate(divide="ignore"):
            arrivals = rng.exponential(size=data.shape[0]) / data.weights
        rows = np.argpartition(arrivals, count - 1)[:count]
    else:
        rows = rng.choice(data.shape[0], count, replace=False)
    return problem.centers_at(np.resize(rows, problem.k))
