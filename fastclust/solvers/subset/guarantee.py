"""A run of Algorithm 2, beside what its theorem needs."""

import math

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics.coordinatewise import CHEBYSHEV
from fastclust.solvers.guarantee import Guarantee, assess
from fastclust.solvers.subset.algorithm import BestSubset, Candidates
from fastclust_kernels.layout import HIGHEST_COST

_TRIANGLE_TESTS = 2**28


def outlying_rows(problem: Problem) -> int:
    """The paper's m: the most rows that the dropped weight can touch. Each may use up a draw."""
    weights = problem.data.row_weights
    if not problem.m or weights.min() == weights.max():  # no sort, and no memory for each row
        return math.ceil(problem.m / float(weights.max()))
    return 1 + int(np.searchsorted(np.cumsum(np.sort(weights[weights > 0])), problem.m))


def _is_metric(problem: Problem, candidates: Candidates) -> bool | None:
    """Test the axioms on the distances to the candidates. None if that does not settle it.

    Two columns of a metric differ by no more than the distance between their rows. If every row
    has a column, this and a zero diagonal imply symmetry and the triangle inequality.
    """
    if problem.metric.is_metric is not None:
        return problem.metric.is_metric
    rows = candidates.rows[: max(2, math.isqrt(_TRIANGLE_TESTS // len(candidates.table)))]
    table = candidates.table[:, : len(rows)]
    # A capped metric is a metric, and the cap keeps a far row from setting the tolerance.
    usual = float(np.median(table[table > 0])) if table.any() else math.inf
    cap = min(1e4 * usual, HIGHEST_COST)
    columns = np.minimum(table.T, cap, order="C")
    apart, slack = columns[:, rows], 5e-7 * columns.max()  # tables are often made in float32
    excess = (CHEBYSHEV.distances(columns, columns) - apart).max()
    if excess > slack or apart.trace() > slack * len(rows):
        return False
    return True if columns.min(axis=0).max() <= slack and columns.max() < cap else None


def guarantee(
    problem: Problem, epsilon: float, candidates: Candidates, capped: bool, best: BestSubset
) -> Guarantee:
    n, (used, t) = problem.data.shape[0], candidates.table.shape
    draws = 53_000 * (problem.k + outlying_rows(problem)) / (3 * epsilon)  # the paper's t
    # The theorem's sampling would stop too, once every row is at a candidate.
    needed = t if candidates.exhausted and used == n else math.ceil(min(draws, n))
    is_metric = _is_metric(problem, candidates)
    departures = {
        "the draws' costs were capped, to keep outliers from taking all candidates": capped,
        "the distance is not a metric": is_metric is False,
        "the distance is not known to be a metric": is_metric is None,
    }
    return assess(
        6 + epsilon,
        {"n_candidates": t, "n_rows": used},
        {"n_candidates": needed, "n_rows": n},
        best.bound == best.cost,
        gap=1 - best.bound / best.cost if best.cost else 0.0,
        departures=[reason for reason, holds in departures.items() if holds],
    )
