"""Finding groups among *strays*: rows that belong to no cluster."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

from fastclust.engine.problem import Problem
from fastclust.metrics import Metric
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import FARTHEST

_SEEDS = 128
_DEVIATIONS = 3.0
_LEAST_DISTANCES = 2, 4  # that show a spread: as many as the least group has, within these


def lengths(distances: Any, metric: Metric) -> F64:
    """Distances that grow as lengths do. The cosine distance, which is no metric, is a square."""
    result: F64 = np.sqrt(np.abs(distances)) if metric.is_metric is False else distances
    return result


def nearest(assigned: Any, metric: Metric) -> tuple[Any, F64]:
    """Each assigned row's nearest centre, and its length from that."""
    return assigned.nearest(), lengths(assigned.distances(), metric)


def _sizes(spans: F64, weights: F64, least: float, widest: float) -> I64:
    """For each line of ascending lengths from a seed, how many rows form a group, or 0.

    A group ends where the next row lies three deviations beyond the mean of those before it.
    Lengths to the power 2/3 are close to normal in any dimension (Wilson and Hilferty).
    """
    levels = np.minimum(spans, FARTHEST) ** (2 / 3)
    counts = np.cumsum(np.diff(levels, prepend=0.0) > 0, axis=1)
    apart = weights * (levels > 0)  # the seed and its copies say nothing of the spread
    total = np.maximum(np.cumsum(apart, axis=1), 1e-300)
    means = np.cumsum(apart * levels, axis=1) / total
    variances = np.maximum(np.cumsum(apart * levels**2, axis=1) / total - means**2, 0.0)
    factors = stdtrit(np.arange(levels.shape[1] + 1).clip(3) - 1, ndtr(_DEVIATIONS))
    fences = np.maximum(means + factors[counts] * np.sqrt(variances), levels)
    ends = np.append(levels[:, 1:] > fences[:, :-1], np.ones((len(levels), 1), bool), axis=1)
    ends &= (np.cumsum(weights, axis=1) >= least) & (means <= widest ** (2 / 3))
    spread_out = ends & (counts >= np.clip(least / weights.min() - 1, *_LEAST_DISTANCES))
    ends = np.where(spread_out.any(axis=1, keepdims=True), spread_out, ends)
    return np.where(ends.any(axis=1), ends.argmax(axis=1) + 1, 0)


def groups(
    strays: Problem, least: float, widest: float, accept: Callable[[I64, float], bool]
) -> Iterator[I64]:
    """Give the rows of disjoint groups, each in order of their distance from the first.

    A group weighs at least ``least``, and its rows lie about ``widest`` from the first at most.
    ``accept`` is given its rows and their median length from the first. Dense groups come first.
    """
    block, rng = strays.data.whole(), np.random.default_rng(0)
    weights, free, more = block.row_weights, np.ones(block.n, bool), True
    while more and weights[free].sum() >= least:
        rows, more = np.flatnonzero(free), False
        seeds = rng.permutation(rows)[:_SEEDS]
        table = strays.metric.to_rows(block.X[rows], block.X[seeds], strays.sources(seeds))
        table = lengths(np.ascontiguousarray(table.T), strays.metric)
        order = np.argsort(table, axis=1)
        table = np.take_along_axis(table, order, 1)
        sizes = _sizes(table, weights[rows][order], least, widest)
        radii = table[np.arange(len(seeds)), sizes // 2]
        ended = np.flatnonzero(sizes)
        for i in ended[np.argsort(radii[ended] / sizes[ended] ** 1.5, kind="stable")]:
            members = rows[order[i, : sizes[i]]]
            if free[members].all() and accept(members, float(radii[i])):
                # A wide group's rows may be nearer to this one's than to each other: look again.
                free[members], more = False, True
                yield members
