"""Algorithm 2 of Feng et al. (2019) for k-means with outliers in any metric.

The idea: a row drawn by its squared distance to the earlier draws most likely lies in a cluster
that they serve badly, or else is one of the m outliers. So after O((k + m) / ε) draws every
cluster has a good row among them, and their best k cost at most 6 + ε times the optimum.

Sampling t candidates takes n t distances, and the choice of k is exponential in k at worst.
``budget.py`` sets both to what can be afforded, and ``guarantee.py`` says what a run may claim.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import Choice
from fastclust.solvers.discrete.enumeration import best_columns
from fastclust.solvers.discrete.swaps import after_swaps
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import FARTHEST

_ANNEALING_SWEEPS = 20  # a better first subset lets the enumeration prune more


class Candidates(NamedTuple):
    rows: I64
    table: F64
    """The distance from each of the problem's rows to each candidate."""
    exhausted: bool
    """Whether the sampling stopped because every row is at a candidate."""


class BestSubset(NamedTuple):
    rows: I64
    cost: float
    bound: float
    """No subset of the candidates costs less. It equals ``cost`` if the enumeration ended."""
    passes: int


def algorithm_2(
    problem: Problem, rng: np.random.Generator, t: int, capped: bool, budget: int | None
) -> tuple[Candidates, BestSubset]:
    """Choose k rows as centres, for a problem in memory."""
    # 1. Draw one row uniformly.
    # 2. Draw t - 1 more, each by its squared distance to the nearest of the earlier ones.
    candidates = draw_candidates(problem, t, capped, rng)
    # 3. Of all subsets of k candidates, return the one of least trimmed cost.
    return candidates, best_subset(problem, candidates, budget, rng)


def draw_candidates(problem: Problem, t: int, capped: bool, rng: np.random.Generator) -> Candidates:
    """With ``capped``, which is not in the paper, an outlier counts as the farthest kept row."""
    block, rows = problem.data.whole(), np.empty(t, np.int64)
    what = f"A table of {t:,} candidates by {block.n:,} rows"
    check_memory(40.0 * t * block.n, what, "Lower n_candidates or n_clusters.")
    columns, nearest = np.empty((t, block.n)), np.full(block.n, np.inf)
    drawn, count = problem.data.draw_rows(1, rng), 0
    while count < t and len(drawn):
        rows[count] = drawn[0]
        columns[count] = problem.metric.distances(block.X, problem.centers_at(drawn))[:, 0]
        np.minimum(nearest, columns[count], out=nearest)
        nearest[drawn], count = 0.0, count + 1  # whatever the distance from a row to itself
        problem.report("sampling", count, math.nan)
        sampler = problem.sampler_at(nearest, None if capped else math.inf)
        if not len(drawn := sampler.draw(1, rng)) and capped:
            drawn = sampler.draw(1, rng, capped=False)
    return Candidates(rows[:count], np.ascontiguousarray(columns[:count].T), not len(drawn))


def best_subset(
    problem: Problem, candidates: Candidates, budget: int | None, rng: np.random.Generator
) -> BestSubset:
    """Enumerate by branch and bound, which stops with a proven gap if ``budget`` runs out."""
    rows = candidates.rows
    if len(rows) <= problem.k:  # too few distinct rows, so the heaviest others make up the number
        others = np.setdiff1d(np.arange(problem.data.shape[0]), rows)
        others = others[np.argsort(-problem.data.row_weights[others], kind="stable")]
        return BestSubset(np.append(rows, others)[: problem.k], 0.0, 0.0, 0)
    costs = np.minimum(candidates.table, FARTHEST)
    costs *= costs
    first = after_swaps(
        Choice.of(problem, costs), np.arange(problem.k), len(rows), _ANNEALING_SWEEPS, rng
    )
    columns, cost, bound, passes = best_columns(problem, costs, first.chosen, budget)
    return BestSubset(rows[columns], cost, bound, passes)
