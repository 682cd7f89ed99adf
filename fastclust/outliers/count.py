"""How many rows are outliers, for ``n_outliers="auto"``.

Each cluster is taken to be normal, with its own radius and shape. The outliers begin at the
distance beyond which the rows most exceed what such clusters would have.
docs/outliers.md explains the rule.
"""

import math

import numpy as np

from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.outliers.clusters import (
    MOST,
    Clusters,
    draw_sample,
    find_clusters,
    reach_of_clusters,
)
from fastclust.outliers.radii import Radii, lengths
from fastclust_kernels.arrays import F64, I64

_ODDS, _ODDS_NEARBY = 2.0, 1e4
"""Outliers begin where rows are this many times as frequent as normal clusters would make them.
Well short of the next cluster a heavy tail does no harm, so there far more is asked."""
_NEARBY = 0.7
"""Of the *spacing*: the median distance of a row from its second nearest centre."""
_REACHING = 0.1
"""A tail reaches the next cluster if this many rows lie just beyond the spacing for each one that
lies just within it. The ratio is 0.01 on the benchmark set s2, and 0.9 on m5data."""
_ERRORS = 3.0
"""The standard errors by which they must be so."""
_LONE_ROW = 0.01
"""A single row is an outlier only where fewer rows than this are expected."""
# A cluster's reach is measured on a sample, and widened by this factor for its other rows.
_MARGIN = 1.1
# A distance's bin is its float64 bits without the lowest 45, which gives 128 bins per doubling.
_BIN_SHIFT = 45
_SAMPLE, _SAMPLE_PER_CLUSTER = 8192, 16
_TRIALS, _AGREED = 5, 0.02
"""Over 21 real sets and shuffles of their rows, the share dropped has a deviation of 0.031 from one
trial and 0.015 from five. Two trials are enough if their counts differ by at most this part."""
_MANY_CLUSTERS = 64
"""Among more, trials are slow, and the luck of single centres evens out."""


def _binned(bins: I64, weights: F64) -> tuple[I64, F64]:
    low = bins.min()
    totals = np.bincount(bins - low, weights).astype(np.float64)
    filled = np.flatnonzero(totals)
    return filled + low, totals[filled]


def _histogram(block: Block, assign: Assign) -> tuple[I64, F64]:
    bins = np.abs(assign(block).distances()).view(np.int64) >> _BIN_SHIFT
    return _binned(bins, block.row_weights)


def _with_resolution(radii: Radii, spans: F64) -> Radii:
    """Give a cluster of equal rows a radius of half the smallest step between different rows."""
    step = spans.min(where=spans > 0, initial=math.inf)
    return radii._replace(
        medians=np.where(radii.flat, np.maximum(radii.medians, step / 2), radii.medians),
        counts=np.where(radii.flat, _SAMPLE, radii.counts),
    )


def _nearby(levels: F64, beyond: F64, spacing: float) -> float:
    """The length within which a heavy tail does no harm: all the ``spacing``, if it ends there."""
    marks = np.searchsorted(levels, [_NEARBY * spacing, spacing, spacing / _NEARBY])
    inner, at, outer = np.append(beyond, 0.0)[marks]
    return _NEARBY * spacing if at - outer > _REACHING * (inner - at) else spacing


def _excesses(levels: F64, beyond: F64, radii: Radii, second: F64) -> F64:
    """By how much the weight ``beyond`` each level exceeds what ``radii`` can explain.

    ``levels`` ascend. ``second`` has some rows' lengths to their second nearest centres.
    """
    # Chance acts on each different row that was measured, which stands for this much weight.
    unit = radii.weights.sum() / radii.counts.sum()
    nearby = _nearby(levels, beyond, float(np.median(second))) if len(radii.weights) > 1 else 0.0
    radii = _with_resolution(radii, np.append(levels, second))
    allowed, excesses = beyond <= MOST * beyond[0], np.zeros(len(levels))
    expected = radii.expected_beyond(levels[allowed])
    odds = np.where(levels[allowed] < nearby, _ODDS_NEARBY, _ODDS)
    chance = _ERRORS * np.sqrt(unit * expected) + np.minimum(unit, expected / _LONE_ROW)
    excesses[allowed] = beyond[allowed] - odds * expected - chance
    return excesses


def _count(
    problem: Problem, sample: Problem, clusters: Clusters, rng: np.random.Generator
) -> float:
    """The weight of ``problem``'s rows that ``clusters`` do not explain, in one pass."""
    centers, radii = clusters
    found = problem.data.map(_histogram, problem.assigning(centers))
    bins, weights = _binned(*map(np.concatenate, zip(*found, strict=True)))
    levels = lengths((bins << _BIN_SHIFT).view(np.float64), problem.metric)
    second = lengths(sample.two_nearest(centers)[2], problem.metric)
    beyond = np.cumsum(weights[::-1])[::-1]
    excesses = _excesses(levels, beyond, radii, second)
    if excesses.max() > 0:
        reach = reach_of_clusters(sample, centers, levels[excesses.argmax()], rng)
        excesses[levels <= _MARGIN * reach] = 0.0
    return float(beyond[excesses.argmax()]) if excesses.max() > 0 else 0.0


def _median_trial(sample: Problem, rng: np.random.Generator) -> tuple[float, Clusters]:
    """The count and the clusters of the median one among several trials.

    Where clusters are not distinct, the count depends on where the centres happen to fall.
    """
    trials: list[tuple[float, Clusters]] = []
    for _ in range(_TRIALS):
        clusters = find_clusters(sample, sample, rng)
        trials.append((_count(sample, sample, clusters, rng), clusters))
        if len(trials) == 2 and math.isclose(trials[0][0], trials[1][0], rel_tol=_AGREED):
            break
    return sorted(trials, key=lambda trial: trial[0])[(len(trials) - 1) // 2]


def estimate_outliers(problem: Problem) -> float:
    """Return the weight of the rows that ``problem.k`` normal clusters do not explain.

    The draws have a fixed seed, so the answer depends on the rows, k and the metric alone.
    """
    rng, k, total = np.random.default_rng(0), problem.k, problem.data.total_weight
    problem, size = problem.replace(power=2), max(_SAMPLE, _SAMPLE_PER_CLUSTER * k)
    with np.errstate(over="ignore", invalid="ignore"):  # outliers may be infinitely far
        sample = draw_sample(problem, size, rng)
        m, clusters = _median_trial(sample, rng) if k <= _MANY_CLUSTERS else (0.0, None)
        if not clusters or problem.data.shape[0] > size:
            m = _count(problem, sample, find_clusters(problem, sample, rng, clusters), rng)
    problem.report("outliers", 1, math.nan)
    return max(0.0, min(m, total - k)) if problem.data.counts_rows else m
