"""Outlier scores that need no k: the distances to the centres of several trimmed fits.

Heavy trimming gives anomalies no centre, even where they form a group, so they stay far from all.
It also gives a small or wide cluster none, so rows that plainly form normal clusters are scored
against those instead. docs/outliers.md explains both.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from fastclust.data import Block, Data, InMemory
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust.outliers.clusters import MOST, normal_clusters, trimmed_fit
from fastclust.support.blas import one_thread
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Floats

_SAMPLE, _FIT_ROWS = 4096, 512
_CLUSTER_COUNTS, _MIDDLE_COUNT = (2, 4, 8, 16) * 2, 8
_ROWS_PER_CENTER = 20
_SHRINKAGE = 0.5
"""Of the mean variance: what is added to every direction's, so that none counts without bound."""
_MOST_AXES = 128
_ABSURD = 100.0
"""A value this many times the middle 90% of its column away has no part in the column's scale."""
_DEVIATIONS = 3.0
_LEAST_FENCE = 1e-6  # of a column's deviation: anything less is rounding
_BEYOND_NORMAL, _LEAST_BEYOND = 0.001, 0.004
_SMALL, _SMALL_FLOOR = 0.1, 0.9
_LARGEST = 1e150  # its square is finite


class Whitening(NamedTuple):
    """Standardise the columns, then shrink the main axes of the spread within clusters."""

    origin: F64
    scales: F64
    axes: F64
    shrinks: F64

    @classmethod
    def none(cls, d: int) -> "Whitening":
        return cls(np.zeros(d), np.ones(d), np.empty((0, d)), np.empty(0))

    def __call__(self, X: Floats) -> F64:
        with np.errstate(over="ignore"):
            Z: F64 = np.clip((X - self.origin) / self.scales, -_LARGEST, _LARGEST)
        with one_thread():
            Z -= (Z @ self.axes.T * self.shrinks) @ self.axes
        return Z


class Ensemble(NamedTuple):
    whitening: Whitening
    centers: F64
    """Those of all fits, one fit after the other."""
    radii: F64
    """The distance from each centre that counts as 1."""
    floors: F64
    """The score of a row on each centre. It is high in a small cluster, which is suspect."""
    starts: I64
    """Where each fit's centres begin."""

    def scores(self, X: Floats) -> F64:
        """The geometric mean, over the fits, of each row's least distance in radii."""
        scores = np.empty(len(X))
        for rows in tables(len(X), 8 * max(self.centers.shape)):
            table = EUCLIDEAN.distances(self.whitening(X[rows]), self.centers)
            with np.errstate(divide="ignore", over="ignore"):
                table /= self.radii
                if self.floors.any():
                    table += self.floors * np.maximum(1 - table, 0.0)
                least = np.minimum.reduceat(table, self.starts, axis=1)
                scores[rows] = np.exp(np.log(np.minimum(least, _LARGEST)).mean(axis=1))
        return scores


def block_scores(block: Block, ensemble: Ensemble) -> F64:
    return ensemble.scores(block.X)


def _affordable(k: int, n: int) -> int:
    return max(1, min(k, n // _ROWS_PER_CENTER))


def _normal_clusters(X: F64, rng: np.random.Generator) -> Ensemble | None:
    """One fit in which each cluster has its own fence, if the clusters are normal."""
    n, d = X.shape
    sample = Problem(InMemory(X), min(_MIDDLE_COUNT, n), MOST * n)
    if not (clusters := normal_clusters(sample, rng)):
        return None
    fences = clusters.radii.fences(_BEYOND_NORMAL)
    floors = np.where(clusters.radii.weights < _SMALL * n, _SMALL_FLOOR, 0.0)
    ensemble = Ensemble(
        Whitening.none(d), clusters.centers, fences, 0 * floors, np.zeros(1, np.int64)
    )
    # Tails may be lighter than normal ones, so the fences move in until some rows are beyond.
    edge = np.quantile(ensemble.scores(X), 1 - _LEAST_BEYOND, method="inverted_cdf")
    return ensemble._replace(radii=fences * min(1.0, edge * (1 + 1e-9)), floors=floors)


def _fit(Z: F64, k: int, rng: np.random.Generator) -> tuple[Problem, Solution]:
    Z = Z[rng.permutation(len(Z))[:_FIT_ROWS]]
    problem = Problem(InMemory(Z), _affordable(k, len(Z)), MOST * len(Z))
    return problem, trimmed_fit(problem, rng)


def _standardising(X: F64) -> Whitening:
    low, middle, high = np.quantile(X, [0.05, 0.5, 0.95], axis=0, method="nearest")
    offsets = np.clip(X - middle, -_LARGEST, _LARGEST)
    ordinary = (np.abs(offsets) <= _ABSURD * (high - low)) | (low == high)
    scales = offsets.std(axis=0, where=ordinary)
    return Whitening.none(len(middle))._replace(origin=middle, scales=np.where(scales, scales, 1.0))


def _whitening(X: F64, rng: np.random.Generator) -> Whitening:
    standard = _standardising(X)
    problem, fit = _fit(standard(X), _MIDDLE_COUNT, rng)
    labels = problem.labels(fit)
    residuals = problem.data.whole().X[labels >= 0] - fit.centers[labels[labels >= 0]]
    with one_thread():
        _, values, axes = np.linalg.svd(residuals, full_matrices=False)
    floor = _SHRINKAGE * np.square(values).sum() / X.shape[1] or 1.0
    shrinks = 1 - np.sqrt(floor / (floor + np.square(values)))
    return standard._replace(axes=axes[:_MOST_AXES], shrinks=shrinks[:_MOST_AXES])


def _fence(scores: F64) -> float:
    """Three deviations above the median, judged from the near side, which anomalies cannot reach.

    Rows that all but repeat a centre say nothing of the spread. At most a quarter lie beyond.
    """
    most = float(np.quantile(scores, 1 - MOST))
    scores = scores[scores > most / 10]
    if not len(scores):
        return _LEAST_FENCE
    low, middle = np.quantile(scores ** (2 / 3), [0.25, 0.5])
    return max(most, float((middle + _DEVIATIONS * (middle - low) / ndtri(0.75)) ** 1.5))


def _trimmed_fits(X: F64, rng: np.random.Generator) -> Ensemble:
    whitening = _whitening(X, rng)
    Z = whitening(X)
    fits = [_fit(Z, k, rng)[1].centers for k in _CLUSTER_COUNTS]
    centers, starts = np.vstack(fits), np.cumsum([0, *map(len, fits[:-1])])
    ensemble = Ensemble(whitening, centers, np.ones(len(centers)), np.zeros(len(centers)), starts)
    return ensemble._replace(radii=ensemble.radii * max(_fence(ensemble.scores(X)), _LEAST_FENCE))


def fit_ensemble(data: Data, rng: np.random.Generator) -> Ensemble:
    """Fit a sample of the rows. Scores above 1 are those of outliers."""
    n = data.shape[0]
    X = data.take(np.sort(rng.choice(n, min(n, _SAMPLE), replace=False))).astype(np.float64)
    apart = np.random.default_rng(rng.integers(2**62))  # its draws depend on the columns' units
    with np.errstate(over="ignore", invalid="ignore"):  # outliers may be infinitely far
        return _normal_clusters(X, apart) or _trimmed_fits(X, rng)
