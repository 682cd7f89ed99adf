"""Algorithm 2 of Feng, Zhang, Huang, Xu and Wang (ISAAC 2019): the best k of a D² sample.

With 53000 (k + m) / (3 ε) candidates and a complete enumeration, the cost is within 6 + ε of the
optimum in any metric, with constant probability. Sampling t candidates takes n t distances; the
enumeration is exponential in k at worst. ``docs/subset-kmeans.md`` lists the departures.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Sampler
from fastclust.metrics.coordinatewise import CHEBYSHEV
from fastclust.solvers.discrete.choice import HUGE, Choice
from fastclust.solvers.discrete.enumeration import best_columns
from fastclust.solvers.discrete.swaps import improved
from fastclust.solvers.guarantee import Guarantee, assess
from fastclust.support.limits import check_memory, check_work
from fastclust_kernels.arrays import F64, I64

_DEFAULT_ENTRIES, _REQUESTED_ENTRIES = 2**23, 2**25
_SAMPLING_WORK = 2e9
_TRIANGLE_WORK = 2**28
_ANNEALING_SWEEPS = 20


class Subset(NamedTuple):
    rows: I64
    candidates: I64
    guarantee: Guarantee
    passes: int


def _outlying_rows(problem: Problem) -> int:
    """The most rows that the dropped weight can touch. Each may use up a draw."""
    weights = problem.data.weights
    if not len(weights) or not problem.m:
        return math.ceil(problem.m)
    return 1 + int(np.searchsorted(np.cumsum(np.sort(weights[weights > 0])), problem.m))


def _default_count(problem: Problem, epsilon: float) -> int:
    wanted = (4 * problem.k + 1.5 * _outlying_rows(problem)) / epsilon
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


def draw_candidates(
    problem: Problem, count: int, capped: bool, rng: np.random.Generator
) -> tuple[I64, F64, bool]:
    """One uniform draw, then draws by squared distance to the earlier ones.

    Return the rows, the table of distances to them, and whether no row is left at any distance.
    """
    block, rows = problem.data.whole(), np.empty(count, np.int64)
    what = f"A table of {count:,} candidates by {block.n:,} rows"
    check_memory(32.0 * count * block.n, what, "Lower n_candidates or n_clusters.")
    table, nearest = np.empty((block.n, count)), np.full(block.n, np.inf)
    drawn = problem.data.draw_rows(1, rng)
    for j in range(count):
        rows[j] = drawn[0]
        table[:, j] = column = problem.metric.distances(block.X, problem.centers_at(drawn))[:, 0]
        np.minimum(nearest, column, out=nearest)
        nearest[drawn] = 0.0  # whatever the distance from a row to itself
        problem.report("sampling", j + 1, math.nan)
        drawn = Sampler(problem, nearest).draw(1, rng) if capped else drawn[:0]
        if not len(drawn):
            drawn = Sampler(problem, nearest, math.inf).draw(1, rng)
        if not len(drawn):
            return rows[: j + 1], np.ascontiguousarray(table[:, : j + 1]), True
    return rows, table, False


def _is_metric(problem: Problem, rows: I64, table: F64) -> bool | None:
    """Test the axioms on a table of distances to ``rows``. None if that does not settle it.

    Two columns of a metric differ by no more than the distance between their rows. If every row
    has a column, this and a zero diagonal imply symmetry and the triangle inequality.
    """
    if problem.metric.is_metric is not None:
        return problem.metric.is_metric
    rows = rows[: max(2, math.isqrt(_TRIANGLE_WORK // len(table)))]
    table = table[:, : len(rows)]
    # A capped metric is a metric, and the cap keeps a far row from setting the tolerance.
    cap = min(1e4 * float(np.median(table[table > 0])), HUGE) if table.any() else HUGE
    columns = np.minimum(table.T, cap, order="C")
    apart, slack = columns[:, rows], 5e-7 * columns.max()  # tables are often made in float32
    if (CHEBYSHEV.distances(columns, columns) - apart).max() > slack or apart.trace() > slack * len(
        rows
    ):
        return False
    return True if columns.min(axis=0).max() <= slack and columns.max() < cap else None


def _padded(rows: I64, problem: Problem) -> I64:
    """Make up k rows, when there are too few distinct ones, from the heaviest others."""
    others = np.setdiff1d(np.arange(problem.data.shape[0]), rows)
    others = others[np.argsort(-problem.data.whole().weights_at(others), kind="stable")]
    return np.append(rows, others)[: problem.k]


def best_subset(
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
    rows, table, exhausted = draw_candidates(sample, count, capped, rng)
    is_metric = _is_metric(sample, rows, table)
    if len(rows) > problem.k:
        np.square(np.minimum(table, HUGE**0.5, out=table), out=table)
        choice, first = Choice.of(sample, table), np.arange(problem.k)
        start = improved(choice, first, len(rows), _ANNEALING_SWEEPS, rng).chosen
        columns, cost, bound, passes = best_columns(sample, table, start, budget)
        chosen = rows[columns]
    else:
        chosen, cost, bound, passes = _padded(rows, sample), 0.0, 0.0, 0

    n, used = problem.data.shape[0], sample.data.shape[0]
    # The theorem's sampling would stop too, once every row is at a candidate.
    draws = 53_000 * (problem.k + _outlying_rows(problem)) / (3 * epsilon)
    needed = len(rows) if exhausted and used == n else math.ceil(min(draws, n))
    departures = {
        "the draws' costs were capped, to keep junk from taking all candidates": capped,
        "the distance is not a metric": is_metric is False,
        "the distance is not known to be a metric": is_metric is None,
    }
    guarantee = assess(
        6 + epsilon,
        {"n_candidates": len(rows), "n_rows": used},
        {"n_candidates": needed, "n_rows": n},
        bound == cost,
        gap=1 - bound / cost if cost else 0.0,
        departures=[reason for reason, holds in departures.items() if holds],
    )
    return Subset(sample.sources(chosen), sample.sources(rows), guarantee, passes)
