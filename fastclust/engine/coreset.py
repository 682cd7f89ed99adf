"""A small weighted stand-in for a large problem, on which to seed and search.

Rows are drawn by their importance under rough centres: evenly among clusters, by cost, and with
a quota for the dropped rows, which may hide a small true cluster. A draw depends on the row's
number and distance alone, so neither the order of the rows nor their blocks favour any.
"""

from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.backends.protocol import Importance
from fastclust.data import UNIT_WEIGHTS, Block
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I64

_DROPPED_SHARE = 0.25  # of the draws: more would find smaller clusters, but blur the others


def coreset_size(k: int, effort: float = 1.0) -> int:
    """Enough rows to tell good centres from better ones."""
    return int(max(4096, 64 * k) * max(1.0, effort) ** 0.5)


def _draw(block: Block, assign: Assign, cut: Cut, importance: Importance) -> tuple[Any, ...]:
    """A block's ``Drawn``, with the rows' own weights, and with outliers as cluster 0."""
    rows, chances, labels, strata, totals = assign(block).draw(cut, importance)
    return rows + block.start, block.weights_at(rows), chances, labels + 1, strata, totals


def _calibrate(own: F64, borrowed: F64, groups: I64, totals: F64) -> F64:
    """Scale the weight that rows carry for rows not drawn, so that each group has its total."""
    missing = np.maximum(totals - np.bincount(groups, own, len(totals)), 0.0)
    carried = np.bincount(groups, borrowed, len(totals))
    result: F64 = borrowed * (missing / np.where(carried > 0, carried, 1.0))[groups]
    return result


def coreset_around(
    problem: Problem, rough: Solution, size: int, rng: np.random.Generator
) -> Problem:
    """Draw about ``size`` rows by their importance under ``rough``."""
    sizes = np.maximum(rough.sizes, 0.0)
    dropped = max(problem.data.total_weight - sizes.sum(), 1e-12 * sizes.sum())
    rates = np.zeros(len(sizes) + 1)
    np.divide(size / 2 / np.count_nonzero(sizes), sizes, out=rates[:-1], where=sizes > 0)
    rates[-1] = size * max(_DROPPED_SHARE / dropped, 1 / problem.data.total_weight)
    per_cost = size / 2 / rough.cost if rough.cost > 0 else 0.0
    importance = Importance(rates, per_cost, int(rng.integers(2**62)))
    found = problem.data.map(_draw, problem.assigning(rough.centers), rough.cut, importance)
    *columns, totals = zip(*found, strict=True)
    rows, own, chances, clusters, strata = map(np.concatenate, columns)
    by_cluster = _calibrate(own, own / chances - own, clusters, np.append(dropped, sizes))
    # Calibrate by distance last, since too much weight on far outliers would cost a centre.
    borrowed = _calibrate(own, by_cluster, strata, np.sum(totals, axis=0))
    # For the same reason, cap the weight of any rough cluster that is light enough to be dropped.
    droppable = np.append(False, sizes <= allowance(problem.m))[clusters]
    limits = _calibrate(own, borrowed, clusters, np.append(dropped, sizes))
    weights = own + np.minimum(borrowed, limits, out=borrowed, where=droppable)
    most = weights.sum() - weights[clusters > 0].sum() / 2  # in case whole strata went undrawn
    return problem.on_rows(rows, weights, min(problem.m, float(most)))


def _all_rows(problem: Problem) -> Problem:
    if problem.data.resident:
        return problem
    return problem.on_rows(np.arange(problem.data.shape[0]), problem.data.weights, problem.m)


def uniform_sample(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """Draw ``size`` rows by weight, without a pass, unless there are at most twice as many.

    It drops three standard deviations more than its share, since one outlier too many would take
    a centre.
    """
    if problem.data.shape[0] <= 2 * size:
        return _all_rows(problem)
    rows = np.sort(problem.data.draw_rows(size, rng))
    expected = size * problem.m / problem.data.total_weight
    m = min(expected + 3 * expected**0.5, (size + expected) / 2)
    return problem.on_rows(rows, UNIT_WEIGHTS, m)


def draw_coreset(problem: Problem, rng: np.random.Generator, size: int | None = None) -> Problem:
    """Return a problem in memory with about ``size`` rows and nearly the same costs.

    A problem of up to twice that size is its own coreset.
    """
    n, size = problem.data.shape[0], size or coreset_size(problem.k)
    if n <= 2 * size:
        return _all_rows(problem)
    rough = problem.evaluate(plus_plus(uniform_sample(problem, size // 2, rng), rng))
    problem.report("coreset", 1, rough.cost)
    return coreset_around(problem, rough, size, rng)


def in_memory(problem: Problem, rng: np.random.Generator) -> Problem:
    """The problem itself if its rows are in memory, however many, or else its coreset."""
    return problem if problem.data.resident else draw_coreset(problem, rng)
