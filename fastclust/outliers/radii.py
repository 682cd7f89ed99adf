"""Each cluster's own radius: how far from its centre the rows of a normal cluster would lie.

The squared distance of a normal row is a sum of squared normals, weighted by the eigenvalues of
the cluster's covariance. A shifted chi-square with the same three cumulants follows its upper
tail closely (Pearson's approximation), for round and for elongated clusters.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import chdtri, fdtrc, fdtri

from fastclust.engine.problem import Problem
from fastclust.metrics import Metric
from fastclust.support.blas import one_thread
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Bools

_TRIMMED, _TRIMMED_WITHOUT_MEANS = 0.025, 0.001
"""The share of a normal cluster that is left out when it is measured. A shape that is taken from
the lengths alone needs nearly all of the tail."""
_MOST_ROUNDS = 8
# The rounds end once no more than this share of the rows crosses a fence.
_SETTLED = 0.002
# With more columns than this, a cluster's shape is measured on only this many of its rows.
_WIDE = 512
_NEGLIGIBLE = 1e-12  # of the weight
_MOST_FREEDOM = 1e4
_MEDIAN_EFFICIENCY = 0.5  # a median is about as exact as the mean of half as many rows
_KURTOSIS_ERRORS = 3.0


def has_means(metric: Metric) -> bool:
    return metric.name.startswith("euclidean")


def lengths(distances: Any, metric: Metric) -> F64:
    """Distances that grow as lengths do. The cosine distance, which is no metric, is a square."""
    result: F64 = np.sqrt(np.abs(distances)) if metric.is_metric is False else distances
    return result


class Radii(NamedTuple):
    """For each cluster, the distribution of the lengths from its centre to its rows."""

    weights: F64
    medians: F64
    freedom: F64
    """The degrees of freedom of the chi-square: the dimension, for a round cluster."""
    shifts: F64
    """The share of the squared median that every row has."""
    counts: F64
    """How many different lengths were seen. Few leave the scale in doubt, which widens the tail."""

    def at(self, clusters: Any) -> "Radii":
        return Radii(*(field[clusters] for field in self))

    def joined(self, other: "Radii") -> "Radii":
        return Radii(*map(np.append, self, other))

    @property
    def flat(self) -> Bools:
        """The clusters that are mostly one repeated row."""
        flat: Bools = (self.counts <= 1) | (self.medians == 0)
        return flat

    @property
    def _degrees(self) -> tuple[F64, F64]:
        """Those of the F distribution that a chi-square becomes when its scale is estimated."""
        return self.freedom, np.maximum(_MEDIAN_EFFICIENCY * self.counts * self.freedom, 4.0)

    @property
    def _slopes(self) -> F64:
        slopes: F64 = (1 - self.shifts) * self.freedom / chdtri(self.freedom, 0.5)
        return slopes

    def fences(self, share: float) -> F64:
        """Each cluster's *fence*: the length beyond which it would have this share of its rows."""
        ratios = fdtri(*self._degrees, 1 - share)
        fences: F64 = self.medians * np.sqrt(self.shifts + self._slopes * ratios)
        return fences

    def expected_beyond(self, levels: F64) -> F64:
        """The weight that the clusters would have beyond ascending lengths, if they were normal."""
        expected, slopes = np.zeros(len(levels)), self._slopes
        for part in tables(len(levels), 32 * len(self.medians)):
            with np.errstate(divide="ignore", over="ignore"):
                ratios = (np.square(levels[part, None] / self.medians) - self.shifts) / slopes
            tails = fdtrc(*self._degrees, np.clip(ratios, 0.0, 1e100))
            expected[part] = (tails * self.weights).sum(axis=1)
            if expected[part][-1] < _NEGLIGIBLE * self.weights.sum():
                break
        return expected


def _thinned(X: Any, weights: F64) -> tuple[Any, F64]:
    """Rows that are few enough for the table of their products, and their shares of the weight."""
    wide = sparse.issparse(X) or X.shape[1] > _WIDE
    every = -(-X.shape[0] // _WIDE) if wide else 1
    return X[::every], weights[::every] / weights[::every].sum()


def _products(X: Any, shares: F64, unit: float) -> tuple[F64, F64 | None]:
    """A table with the eigenvalues of the rows' covariance, in multiples of ``unit`` squared.

    It is the covariance of the centred rows that come with it, or else the rows' Gram matrix.
    """
    X, roots = X.astype(np.float64, copy=False), np.sqrt(shares)[:, None] / unit
    mean = shares @ X
    if sparse.issparse(X):
        along = X @ mean
        return ((X @ X.T).toarray() - along - along[:, None] + mean @ mean) * roots * roots.T, None
    Y = (X - mean) * roots
    return (Y.T @ Y, Y) if Y.shape[0] > Y.shape[1] else (Y @ Y.T, None)


def _moments_of_rows(X: Any, weights: F64, unit: float) -> F64:
    """The sums of the eigenvalues of the rows' covariance, of their squares and of their cubes."""
    table, _ = _products(*_thinned(X, weights), unit)
    return np.array([table.trace(), np.vdot(table, table), np.vdot(table @ table, table)])


def _moments_of_narrow_rows(offsets: F64, shares: F64, starts: I64) -> F64:
    """``_moments_of_rows`` for many clusters at once, whose rows begin at ``starts``."""
    weighted = offsets * shares[:, None]
    means = np.add.reduceat(weighted, starts)
    table = np.stack([np.add.reduceat(weighted * x[:, None], starts) for x in offsets.T], axis=1)
    table -= means[:, :, None] * means[:, None]
    powers = table, table @ table, table @ table @ table
    return np.column_stack([np.trace(power, axis1=1, axis2=2) for power in powers])


def has_heavy_tails(X: Any, weights: F64, unit: float) -> bool:
    """Whether Mardia's kurtosis, along the main axes, is far above that of a normal cluster."""
    X, shares = _thinned(X, weights)
    if not sparse.issparse(X):  # or a column in large units would hide the others
        X = X - X[0].astype(np.float64)
        X, unit = X / np.where(X.any(axis=0), np.abs(X).max(axis=0), 1.0), 1.0
    with one_thread():
        table, Y = _products(X, shares, unit)
        values, axes = np.linalg.eigh(table)
        p = min(int((values > 1e-9 * values[-1]).sum()), len(shares) // 4)
        if not p:
            return False
        whitened = axes[:, -p:] if Y is None else Y @ axes[:, -p:] / np.sqrt(values[-p:])
    squares = np.square(whitened).sum(axis=1) / shares
    distinct = len(np.unique(squares.astype(np.float32)))
    error = np.sqrt(8 * p * (p + 2) * max(1 / distinct, np.square(shares).sum()))
    return bool(np.vdot(shares, squares**2) - p * (p + 2) > _KURTOSIS_ERRORS * error)


def _moments_of_lengths(relative: F64, shares: F64) -> F64:
    """The same three sums where there is no covariance, from the squared lengths' cumulants."""
    first = shares @ np.square(relative)
    excess = np.square(relative) - first
    return np.array([first, shares @ excess**2 / 2, shares @ excess**3 / 8])


def recentred(sample: Problem, centers: Any, rows: I64, labels: Any) -> Any:
    """Move each centre to the mean of its ``rows``, if the metric has means."""
    if not has_means(sample.metric):
        return centers
    block = sample.data.whole()
    weights = block.weights_at(rows)
    totals = np.bincount(labels, weights, len(centers))
    shares = sparse.csr_array((weights / totals[labels], (labels, rows)), (len(centers), block.n))
    means = shares @ block.X
    means = means.toarray() if sparse.issparse(means) else means
    return np.where(totals[:, None] > 0, means, centers)


def describe(sample: Problem, centers: Any, rows: I64, labels: Any, distances: F64) -> Radii:
    """The radii of clusters whose ``rows`` lie at ``distances`` from the centres ``labels``."""
    block, k, free = sample.data.whole(), len(centers), has_means(sample.metric)
    order = np.lexsort((distances, labels))
    rows, labels, spans = rows[order], labels[order], lengths(distances[order], sample.metric)
    weights = block.weights_at(rows)
    totals, ends = np.bincount(labels, weights, k), np.searchsorted(labels, np.arange(k + 1))
    filled, shares = np.flatnonzero(totals), weights / totals[labels]
    medians, units, moments = np.zeros(k), np.ones(k), np.ones((k, 3))
    middles = np.searchsorted(np.cumsum(shares), np.arange(len(filled)) + 0.5 - 1e-9)
    medians[filled], units[filled] = spans[middles], spans[ends[filled + 1] - 1]
    units[units == 0] = 1.0
    with one_thread():
        if free and not sample.data.sparse and sample.data.width**2 <= min(k, _WIDE):
            offsets = (block.X[rows] - centers[labels]) / units[labels, None]
            moments[filled] = _moments_of_narrow_rows(offsets, shares, ends[filled])
        else:
            for j in filled:
                own = slice(ends[j], ends[j + 1])
                if free:
                    moments[j] = _moments_of_rows(block.X[rows[own]], shares[own], units[j])
                else:
                    moments[j] = _moments_of_lengths(spans[own] / units[j], shares[own])
    moments[~(moments[:, :2] > 1e-30).all(axis=1)] = 1.0  # equal rows have no shape
    first, second, third = moments.T
    second = np.maximum(second, first**2 / _MOST_FREEDOM)
    third = np.clip(third, np.minimum(second**2 / first, second**1.5), second**1.5)
    freedom, shifts = second**3 / third**2, np.maximum(first - second**2 / third, 0.0)
    shifts /= shifts + third / second * chdtri(freedom, 0.5)
    distinct = (np.diff(spans, prepend=-1.0) != 0) | (np.diff(labels, prepend=-1) != 0)
    counts = np.bincount(labels, distinct, k).astype(np.float64)
    return Radii(totals.astype(np.float64), medians, freedom, shifts, counts)


def reweight(sample: Problem, centers: Any, inside: Bools) -> tuple[Any, Radii, Bools]:
    """Describe each cluster by the rows ``inside``, then by those within its fence, and so on."""
    assigned = sample.assign(centers)
    for _ in range(_MOST_ROUNDS):
        rows = np.flatnonzero(inside)
        centers = recentred(sample, centers, rows, assigned.nearest()[rows])
        assigned = sample.assign(centers)
        labels, distances = assigned.nearest(), assigned.distances()
        radii = describe(sample, centers, rows, labels[rows], distances[rows])
        fences = radii.fences(_TRIMMED if has_means(sample.metric) else _TRIMMED_WITHOUT_MEANS)
        before, inside = inside, lengths(distances, sample.metric) <= fences[labels]
        if (before != inside).mean() <= _SETTLED:
            break
    return centers, radii, inside
