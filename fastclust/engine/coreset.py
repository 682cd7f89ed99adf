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
from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.sampling import all_rows, uniform_sample
from fastclust.engine.seeding import Start, plus_plus
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import FARTHEST

_ENOUGH = 0.7  # of the rows asked for: fewer come only where many chances reach 1
_SEEDING_SHARE = 0.25  # of the size: the rows among which the rough centres are seeded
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


def _costliest(block: Block, assign: Assign, cut: Cut, power: int, count: int) -> tuple[F64, float]:
    """The highest costs of a block's kept rows, weights included, and the sum of the others.

    The boundary row counts in full, since ``kept_weights`` would take a second array of this size.
    """
    costs = np.minimum(assign(block).distances(), FARTHEST)
    costs *= cut.counted_from(block.start).keeps(costs)
    costs **= power
    costs *= block.row_weights
    costs.partition(rest := max(0, block.n - count))
    return costs[rest:].copy(), float(costs[:rest].sum())


def _rate_for_long_tail(problem: Problem, rough: Solution, count: int) -> float:
    """The chance for each unit of cost that draws ``count`` rows, although no chance exceeds 1.

    Where a few rows hold nearly all the cost, they are taken for sure, and the others share the
    remaining draws.
    """
    assign = problem.assigning(rough.centers)
    found = list(problem.data.map(_costliest, assign, rough.cut, problem.power, count))
    costs = np.sort(np.concatenate([top for top, _ in found]))
    tails = (sum(rest for _, rest in found) + np.cumsum(costs))[::-1][:count]
    left = count - np.arange(len(tails))  # the draws left once so many rows are taken for sure
    return float((left[tails > 0] / tails[tails > 0]).max(initial=0.0))


def coreset_around(
    problem: Problem, rough: Solution, size: int, rng: np.random.Generator
) -> Problem:
    """Draw about ``size`` rows by their importance under ``rough``."""
    sizes = np.maximum(rough.sizes, 0.0)
    dropped = max(problem.data.total_weight - sizes.sum(), 1e-12 * sizes.sum())
    rates = np.zeros(len(sizes) + 1)
    np.divide(size / 2 / np.count_nonzero(sizes), sizes, out=rates[:-1], where=sizes > 0)
    rates[-1] = size * max(_DROPPED_SHARE / dropped, 1 / problem.data.total_weight)
    assign, seed = problem.assigning(rough.centers), int(rng.integers(2**62))

    def draw(per_cost: float) -> list[tuple[Any, ...]]:
        return list(problem.data.map(_draw, assign, rough.cut, Importance(rates, per_cost, seed)))

    found = draw(size / 2 / rough.cost if rough.cost > 0 else 0.0)
    if rough.cost > 0 and sum(len(rows) for rows, *_ in found) < _ENOUGH * size:
        found = draw(_rate_for_long_tail(problem, rough, size // 2))
    *columns, totals = zip(*found, strict=True)
    rows, own, chances, clusters, strata = map(np.concatenate, columns)
    by_cluster = _calibrate(own, own / chances - own, clusters, np.append(dropped, sizes))
    # Calibrate by distance last, since too much weight on far outliers would cost a centre.
    borrowed = _calibrate(own, by_cluster, strata, np.sum(totals, axis=0))
    # For the same reason, cap the weight of any rough cluster that is light enough to be dropped.
    droppable = np.append(False, sizes <= allowance(problem.m))[clusters]
    limits = _calibrate(own, borrowed, clusters, np.append(dropped, sizes))
    weights = own + np.minimum(borrowed, limits, out=borrowed, where=droppable)
    # Whole strata may go undrawn. So keep at least half of the kept rows' weight, whatever m is.
    most = weights.sum() - weights[clusters > 0].sum() / 2
    return problem.on_rows(rows, weights, min(problem.m, float(most)))


def _rough_solution(problem: Problem, rng: np.random.Generator, size: int) -> Solution:
    sample = uniform_sample(problem, max(problem.k, int(_SEEDING_SHARE * size)), rng)
    rough = problem.evaluate(plus_plus(sample, rng))
    problem.report("coreset", 1, rough.cost)
    return rough


def draw_coreset(problem: Problem, rng: np.random.Generator, size: int | None = None) -> Problem:
    """Return a problem in memory with about ``size`` rows and nearly the same costs.

    A problem of up to twice that size is its own coreset.
    """
    size = size or coreset_size(problem.k)
    if problem.data.shape[0] <= 2 * size:
        return all_rows(problem)
    return coreset_around(problem, _rough_solution(problem, rng, size), size, rng)


def seeded_coreset(
    problem: Problem, rng: np.random.Generator, size: int, start: Start | None
) -> tuple[Problem, Any]:
    """``draw_coreset``, with the centres from ``start``, or else with its own rough ones."""
    if start is None and problem.data.shape[0] > 2 * size:
        rough = _rough_solution(problem, rng, size)
        return coreset_around(problem, rough, size, rng), rough.centers
    coreset = draw_coreset(problem, rng, size)
    return coreset, (start or plus_plus)(coreset, rng)


def in_memory(problem: Problem, rng: np.random.Generator) -> Problem:
    """The problem itself if its rows are in memory, however many, or else its coreset."""
    return problem if problem.data.resident else draw_coreset(problem, rng)
