"""Telling clusters apart along a line.

Among many columns, two clusters can be many deviations apart along the line between their means,
and yet nearer than their radii. Distances between rows then say little, but projections do.
"""

from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.outliers.radii import recentred
from fastclust.support.blas import one_thread
from fastclust_kernels.arrays import I64, Bools

_CLEAR = 4.0
"""Deviations along the line. The halves of a normal cluster are 2.7 apart, of a uniform one 3.5."""
_LEAST_ROWS = 10  # fewer fall into halves by chance
_POWER_STEPS = 8


def _rows_and_shares(sample: Problem, rows: I64) -> tuple[Any, Any]:
    weights = sample.data.whole().weights_at(rows)
    return sample.data.whole().X[rows], weights / weights.sum()


def is_displaced(sample: Problem, rows: I64, centers: Any) -> bool:
    """Whether the mean of ``rows`` is clear of the nearest of ``centers``."""
    (X, shares), mean = (
        _rows_and_shares(sample, rows),
        recentred(sample, centers[:1], rows, 0 * rows),
    )
    line = mean[0] - centers[EUCLIDEAN.distances(mean, centers).argmin()]
    spread = shares @ np.square(sample.metric.distances(X, mean)[:, 0])
    chance = spread * (shares @ shares)  # by which the square of a mean's distance is too large
    with one_thread():
        along = X @ line - mean[0] @ line
    return bool(line @ line - chance > _CLEAR * np.sqrt(shares @ np.square(along)))


def halves(sample: Problem, rows: I64, least: float) -> Bools | None:
    """Mark one side, if ``rows`` fall into two along their main axis that each weigh ``least``."""
    if len(rows) < 2 * _LEAST_ROWS:
        return None
    X, shares = _rows_and_shares(sample, rows)
    with one_thread():
        mean, along = shares @ X, np.random.default_rng(0).normal(size=len(rows))
        for _ in range(_POWER_STEPS):
            line = (shares * along) @ X - (shares @ along) * mean
            line /= np.abs(line).max() or 1.0
            along = X @ line - mean @ line
            along /= np.sqrt(shares @ np.square(along)) or 1.0
    order = np.argsort(along)
    ends = slice(_LEAST_ROWS - 1, -_LEAST_ROWS)
    below, sums = np.cumsum(shares[order])[ends], np.cumsum((shares * along)[order])[ends]
    lesser = np.minimum(below, 1 - below)
    heavy = lesser * sample.data.whole().weights_at(rows).sum() >= least
    gaps = np.divide(-sums, below * (1 - below), np.zeros(len(sums)), where=heavy)
    between = -sums * gaps  # the share of the variance that the cut explains
    best = int(between.argmax())
    if not gaps[best] ** 2 > _CLEAR**2 * max(1 - between[best], 0.0):
        return None
    side: Bools = along > along[order][ends][best]
    return side if side.any() else None
