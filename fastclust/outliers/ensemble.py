"""Outlier scores that need no k: the distances to the centres of several trimmed fits.

Heavy trimming gives anomalies no centre, even where they form a group, so they stay far from all.
It also gives a small or wide cluster none, so rows that plainly form normal clusters are scored
against those instead. docs/outliers.md explains both.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fastclust.data import Block, Data, InMemory
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust.outliers.clusters import MOST, Clusters, normal_clusters, trimmed_fit
from fastclust.outliers.radii import describe
from fastclust.support.blas import one_thread
from fastclust.support.limits import check_memory
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Floats

_SAMPLE, _FIT_ROWS = 4096, 512
_SHAPE_VALUES, _LEAST_SHAPE_ROWS = 2**17, 1024
"""Covariances of wide rows are slow, so fewer of the sample give the shapes of normal clusters."""
_CLUSTER_COUNTS, _MIDDLE_COUNT = (2, 4, 8, 16) * 4, 8
_ROWS_PER_CENTER = 20
_SHRINKAGE = 0.5
"""Of the mean variance: what is added to every direction's, so that none counts without bound."""
_MOST_AXES = 128
_ABSURD = 20.0
"""A value this many times the middle 90% of its column away has no part in the column's range."""
_DEVIATIONS = 3.0
_LEAST_FENCE = 1e-6  # of a column's range: anything less is rounding
_BEYOND_NORMAL, _LEAST_BEYOND = 0.001, 0.004
_SMALL, _SMALL_FLOOR = 0.1, 0.9
_LEAST_ROWS = 15  # of the sample: a smaller group is one of anomalies, not a normal cluster
_ALIKE = 2.0  # the ratio of deviations up to which columns keep their units
_ROUNDING = 1e-12
_LARGEST = 1e150  # its square is finite


def _dense(X: Any) -> Floats:
    rows: Floats = X.toarray() if sparse.issparse(X) else X
    return rows


class Whitening(NamedTuple):
    """Scale the columns, then shrink the main axes of the spread within clusters."""

    origin: F64
    scales: F64
    axes: F64
    shrinks: F64

    @classmethod
    def none(cls, d: int) -> "Whitening":
        return cls(np.zeros(d), np.ones(d), np.empty((0, d)), np.empty(0))

    def __call__(self, X: Floats) -> F64:
        with np.errstate(over="ignore"):
            Z: F64 = X - self.origin
            Z /= self.scales
        np.clip(Z, -_LARGEST, _LARGEST, out=Z)
        if len(self.axes):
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

    def scores(self, X: Any) -> F64:
        """The median, over the fits, of each row's least distance in radii.

        Now and then a fit gives a group of anomalies a centre. The others outvote it.
        """
        scores = np.empty(X.shape[0])
        for rows in tables(len(scores), 8 * max(self.centers.shape)):
            table = EUCLIDEAN.distances(self.whitening(_dense(X[rows])), self.centers)
            with np.errstate(over="ignore"):
                table /= self.radii
                if self.floors.any():
                    table += self.floors * np.maximum(1 - table, 0.0)
                least = np.minimum.reduceat(table, self.starts, axis=1)
            least.sort(axis=1)  # for short rows, far faster than np.median
            scores[rows] = np.minimum(least[:, len(self.starts) // 2], _LARGEST)
        return scores


def block_scores(block: Block, ensemble: Ensemble) -> F64:
    return ensemble.scores(block.X)


def _affordable(k: int, n: int) -> int:
    return max(1, min(k, n // _ROWS_PER_CENTER))


def _in_own_units(X: F64, clusters: Clusters) -> tuple[Whitening, Clusters]:
    """Divide each column by its deviation within the clusters, unless these are all alike."""
    (centers, radii), scaling = clusters, Whitening.none(X.shape[1])
    table = EUCLIDEAN.distances(X, centers)
    rows = np.flatnonzero(table.min(axis=1) <= radii.fences(_BEYOND_NORMAL)[table.argmin(axis=1)])
    labels = table[rows].argmin(axis=1)
    offsets = X[rows] - centers[labels]
    scales = offsets.std(axis=0)
    scales[scales <= _ROUNDING * np.abs(centers).max(axis=0)] = scales.max()  # constant columns
    if not scales.max() > _ALIKE * scales.min():
        return scaling, clusters
    scaling, spans = scaling._replace(scales=scales), np.linalg.norm(offsets / scales, axis=1)
    problem, centers = Problem(InMemory(scaling(X)), len(centers)), scaling(centers)
    scaled = Clusters(centers, describe(problem, centers, rows, labels, spans))
    return scaling, scaled.at(~scaled.radii.flat)


def _shape_rows(X: F64, rng: np.random.Generator) -> tuple[I64, F64]:
    """Some rows and their weights. Repeats are merged, as they add nothing to a shape."""
    (n, d), rows, counts = X.shape, np.arange(len(X)), np.ones(len(X), np.int64)
    if n > (size := max(_LEAST_SHAPE_ROWS, _SHAPE_VALUES // d)):
        keys = np.einsum("ij,j->i", X, rng.random(d))
        _, rows, counts = np.unique(keys, return_index=True, return_counts=True)
    some = rng.permutation(len(rows))[:size]
    some = some[np.argsort(rows[some])]
    return rows[some], counts[some] * (n / counts[some].sum())


def _normal_clusters(X: F64, rng: np.random.Generator) -> Ensemble | None:
    """One fit in which each cluster has its own fence, if the clusters are normal."""
    n = len(X)
    problem = Problem(InMemory(X), min(_MIDDLE_COUNT, n), MOST * n)
    sample = problem.on_rows(*_shape_rows(X, rng), problem.m)
    if not (clusters := normal_clusters(problem, sample, rng)):
        return None
    weights = clusters.radii.weights
    clusters = clusters.at(weights >= min(_LEAST_ROWS, _SMALL * n, weights.max()))
    scaling, (centers, radii) = _in_own_units(X, clusters)
    fences = radii.fences(_BEYOND_NORMAL)
    floors = np.where(radii.weights < _SMALL * n, _SMALL_FLOOR, 0.0)
    ensemble = Ensemble(scaling, centers, fences, 0 * floors, np.zeros(1, np.int64))
    # Tails may be lighter than normal ones, so the fences move in until some rows are beyond.
    edge = np.quantile(ensemble.scores(X), 1 - _LEAST_BEYOND, method="inverted_cdf")
    return ensemble._replace(radii=fences * min(1.0, edge * (1 + 1e-9)), floors=floors)


def _some(X: F64, rng: np.random.Generator) -> F64:
    return X[rng.permutation(len(X))[:_FIT_ROWS]]


def _fit(Z: F64, k: int, rng: np.random.Generator) -> tuple[Problem, Solution]:
    problem = Problem(InMemory(Z), _affordable(k, len(Z)), MOST * len(Z))
    return problem, trimmed_fit(problem, rng)


def _scaling(X: F64) -> Whitening:
    """Divide each column by its range, so a step counts for less where long tails are usual."""
    places = np.round(np.array([0.05, 0.5, 0.95]) * (len(X) - 1)).astype(np.int64)
    low, middle, high = np.sort(np.ascontiguousarray(X.T))[:, places].T.copy()
    offsets = X - middle
    offsets[np.abs(offsets) > np.where(high > low, _ABSURD * (high - low), _LARGEST)] = 0.0
    scales = np.ptp(offsets, axis=0)
    return Whitening.none(len(middle))._replace(origin=middle, scales=np.where(scales, scales, 1.0))


def _whitening(X: F64, rng: np.random.Generator) -> Whitening:
    scaling = _scaling(X)
    problem, fit = _fit(scaling(_some(X, rng)), _MIDDLE_COUNT, rng)
    labels = problem.labels(fit)
    residuals = problem.data.whole().X[labels >= 0] - fit.centers[labels[labels >= 0]]
    with one_thread():
        _, values, axes = np.linalg.svd(residuals, full_matrices=False)
    floor = _SHRINKAGE * np.square(values).sum() / X.shape[1] or 1.0
    shrinks = 1 - np.sqrt(floor / (floor + np.square(values)))
    return scaling._replace(axes=axes[:_MOST_AXES], shrinks=shrinks[:_MOST_AXES])


def _fence(scores: F64) -> float:
    """Three deviations above the median, judged from the near side, which anomalies cannot reach.

    Rows that all but repeat a centre say nothing of the spread. At most a quarter lie beyond.
    """
    most = float(np.quantile(scores, 1 - MOST))
    scores = scores[scores > most / 10]
    if not len(scores):
        return _LEAST_FENCE
    low, middle = np.quantile(scores, [0.25, 0.5])
    return max(most, float(middle + _DEVIATIONS * (middle - low) / ndtri(0.75)))


def _trimmed_fits(X: F64, rng: np.random.Generator) -> Ensemble:
    whitening = _whitening(X, rng)
    Z = whitening(X)
    fits = [_fit(_some(Z, rng), k, rng)[1].centers for k in _CLUSTER_COUNTS]
    centers, starts = np.vstack(fits), np.cumsum([0, *map(len, fits[:-1])])
    ones = np.ones(len(centers))
    scores = Ensemble(Whitening.none(X.shape[1]), centers, ones, 0 * ones, starts).scores(Z)
    return Ensemble(whitening, centers, ones * max(_fence(scores), _LEAST_FENCE), 0 * ones, starts)


def fit_ensemble(data: Data, rng: np.random.Generator) -> Ensemble:
    """Fit a sample of the rows. Scores above 1 are those of outliers."""
    n, d = data.shape
    rows = np.sort(rng.choice(n, min(n, _SAMPLE), replace=False))
    check_memory(48.0 * len(rows) * d, f"A dense sample of {d:,} columns", "Reduce the columns.")
    X = _dense(data.take(rows)).astype(np.float64)
    # How many draws this step takes depends on the columns' units, so it has its own generator.
    apart = np.random.default_rng(rng.integers(2**62))
    with np.errstate(over="ignore", invalid="ignore"):  # outliers may be infinitely far
        return _normal_clusters(X, apart) or _trimmed_fits(X, rng)
