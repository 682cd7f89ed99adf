"""Algorithm 2 at an affordable size: which rows it works on, and how many candidates it draws."""

import dataclasses
import math

import numpy as np

from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.solvers.guarantee import Approximation
from fastclust.solvers.medoids.recentre import evaluate_medoids
from fastclust.solvers.subset.algorithm import algorithm_2
from fastclust.solvers.subset.guarantee import guarantee, outlying_rows
from fastclust.support.limits import check_work
from fastclust_kernels.arrays import I64

# The table of rows by candidates may have this many entries; beyond that, a coreset stands in.
_DEFAULT_ENTRIES, _REQUESTED_ENTRIES = 2**23, 2**25
_SAMPLING_WORK = 2e9  # a dear metric gets a smaller table


@dataclasses.dataclass(frozen=True, kw_only=True)
class Subset(Approximation):
    """Its ``n_iter`` counts the enumeration's passes over the table."""

    medoids: I64
    candidates: I64


def _default_count(problem: Problem, epsilon: float) -> int:
    wanted = (4 * problem.k + 1.5 * outlying_rows(problem)) / epsilon
    return math.ceil(min(wanted, problem.data.shape[0]))


def _plan(
    problem: Problem, epsilon: float, requested: int | None, rng: np.random.Generator
) -> tuple[Problem, int, bool]:
    """The rows to work on, how many candidates to draw, and whether to cap the draws' costs."""
    (n, d), k = problem.data.shape, problem.k
    count = min(requested, n) if requested else _default_count(problem, epsilon)
    entries = min(_DEFAULT_ENTRIES, int(_SAMPLING_WORK / problem.metric.work(d)))
    entries = _REQUESTED_ENTRIES if requested else entries
    if n * count <= entries and n * d <= _REQUESTED_ENTRIES:
        return draw_coreset(problem, rng, n), count, False
    size = min(coreset_size(k), max(8 * k, _DEFAULT_ENTRIES // (2 * k)))
    sample = draw_coreset(problem, rng, size)
    n = sample.data.shape[0]
    if requested:
        return sample, min(count, n), False
    count = _default_count(sample, epsilon)
    affordable = min(n, max(4 * k, int(min(entries / n, 24 * k / epsilon))))
    return sample, min(count, affordable), affordable < count


def subset_kmeans(
    problem: Problem,
    rng: np.random.Generator,
    epsilon: float,
    n_candidates: int | None,
    budget: int | None,
) -> Subset:
    """Sample candidates and return their best ``k``, as far as the budget reaches."""
    sample, count, capped = _plan(problem, epsilon, n_candidates, rng)
    what = f"budget={budget or 0:,} for {count:,} candidates"
    check_work((budget or 0) * count * sample.data.shape[0], what, "Lower budget.")
    candidates, best = algorithm_2(sample, rng, count, capped, budget)
    found = evaluate_medoids(problem, sample.sources(best.rows))
    return Subset.extending(
        found,
        n_iter=best.passes,
        guarantee=guarantee(problem, epsilon, candidates, capped, best),
        medoids=found.medoids,
        candidates=sample.sources(candidates.rows),
    )
