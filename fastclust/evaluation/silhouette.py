"""The silhouette of a clustering (Rousseeuw 1987), in which outliers are no cluster."""

from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances
from sklearn.utils import check_random_state

from fastclust.data import Data, as_data
from fastclust.data.magnitudes import check_magnitudes
from fastclust.metrics.precomputed import Precomputed
from fastclust.metrics.sparse import SparseEuclidean
from fastclust.support import parameters
from fastclust.support.limits import check_memory, check_work
from fastclust.support.work import EXACT, calls, scan_work, tables
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.distance.silhouette import WIDTH, mean_distances
from fastclust_kernels.runtime.threads import shares

_EUCLIDEAN = ("euclidean", "l2", "nan_euclidean")
"""scikit-learn computes these from inner products, which lose every digit far from the origin."""
_TABLES = 4  # of distances at a time: fewer would repeat scikit-learn's checks of X more often


def _euclidean(X: F64, labels: I64, sizes: I64) -> tuple[F64, F64]:
    (n, d), padded = X.shape, -(-sizes // WIDTH) * WIDTH
    check_memory(8.0 * d * (n + padded.sum()), "The silhouette", "Set sample_size.")
    places = np.arange(n) + (np.cumsum(padded - sizes) - (padded - sizes))[labels]
    panels, filled = np.zeros((padded.sum() // WIDTH, d, WIDTH)), np.zeros(padded.sum())
    panels[places // WIDTH, :, places % WIDTH], filled[places] = X, 1.0
    own, other = np.empty(n), np.empty(n)
    for rows in calls(n, EXACT / 2 * scan_work(1, len(filled), d) / shares()):
        mean_distances(
            X[rows], labels[rows], panels, filled.reshape(-1, WIDTH), sizes, own[rows], other[rows]
        )
    return own, other


def _any_metric(
    data: Data, rows: I64, labels: I64, sizes: I64, metric: Any, settings: dict[str, Any]
) -> tuple[F64, F64]:
    X = None if metric == "precomputed" else data.take(rows)
    if metric == "seuclidean" and X is not None:  # both are to be estimated from all rows
        settings = {"V": X.var(axis=0, ddof=1), **settings}
    elif metric == "mahalanobis" and X is not None and "VI" not in settings:
        settings = {"VI": np.linalg.inv(np.atleast_2d(np.cov(X.T))), **settings}
    own, other, starts = np.empty(len(rows)), np.empty(len(rows)), np.cumsum(sizes) - sizes
    for part in tables(len(rows), 1 + (data.width if X is None else len(rows)) // _TABLES):
        if X is None:
            table = np.array(Precomputed().distances(data.take(rows[part]), rows))
        elif data.sparse and metric in _EUCLIDEAN and not settings:
            table = SparseEuclidean().to_rows(X, X[part], rows[part]).T
        else:
            table = pairwise_distances(X[part], X, metric=metric, **settings)
        np.fill_diagonal(table[:, part], 0.0)
        sums = np.add.reduceat(table, starts, axis=1, dtype=np.float64)
        homes = np.arange(len(sums)), labels[part]
        own[part], sums[homes] = sums[homes] / np.maximum(sizes[labels[part]] - 1, 1), np.inf
        other[part] = (sums / sizes).min(axis=1)
    return own, other


def _check_matrix(data: Data) -> None:
    if data.sparse or data.shape[0] != data.width:
        raise ValueError(f"metric='precomputed' needs a dense, square X, got shape {data.shape}.")
    list(data.map(Precomputed().check))
    first = data.take(np.arange(min(data.width, 64)))
    if np.abs(first.diagonal()).mean() > 1e-2 * np.median(first) + 1e-5:
        raise ValueError(
            "metric='precomputed' needs distances, but X has no diagonal of zeros. "
            "If it holds a similarity, convert that to a distance."
        )


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Return the mean silhouette of the rows that are not outliers.

    This is scikit-learn's score, but -1 is no cluster: its rows are neither scored nor compared
    with. So compare only clusterings with equally many outliers. Memory is linear in the number of
    rows, and time is quadratic.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows, or with ``metric="precomputed"`` the distances between them.
    labels : array-like of shape (n_samples,)
    metric : str or callable, default="euclidean"
        "precomputed", or whatever scikit-learn's ``pairwise_distances`` takes.
    sample_size : int, optional
        Score only so many of the kept rows, drawn at random, against each other.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    **kwds
        For the metric.

    Returns
    -------
    float
        From -1 to 1; higher is better. A row that is alone in its cluster counts as 0.

    Examples
    --------
    >>> silhouette_score([[0.0], [0.0], [5.0], [5.0], [99.0]], [0, 0, 1, 1, -1])
    1.0
    """
    data, labels = as_data(X, sparse=True), np.asarray(labels)
    if labels.shape != data.shape[:1]:
        raise ValueError(f"labels has shape {labels.shape}, but X has {data.shape[0]} rows.")
    if len(missing := np.flatnonzero((labels != labels) | (labels == np.array(None)))):
        raise ValueError(f"labels has a missing value in row {missing[0]}.")
    if metric == "precomputed":
        _check_matrix(data)
    elif metric in (*_EUCLIDEAN, "sqeuclidean", "minkowski"):
        check_magnitudes(data)
    rows = np.flatnonzero(labels != -1)
    if sample_size is not None:
        if not isinstance(random_state, np.random.Generator):
            random_state = check_random_state(random_state)  # so as to draw scikit-learn's sample
        rows = random_state.permutation(rows)[: parameters.whole("sample_size", sample_size)]
    _, numbers, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    if not 2 <= len(sizes) < len(rows):
        raise ValueError(
            "A silhouette needs at least 2 clusters, and more rows than clusters, but labels has "
            f"{len(sizes)} for {len(rows)} rows that are not -1."
        )
    n, order = len(rows), np.argsort(numbers, kind="stable")
    rows, numbers, width = (
        rows[order],
        numbers[order],
        1 if metric == "precomputed" else data.row_entries,
    )
    check_work(scan_work(n, n, width), f"The silhouette of {n:,} rows", "Set sample_size.")
    if metric in _EUCLIDEAN and not (data.sparse or kwds):
        own, other = _euclidean(
            frozen(data.take(rows).astype(np.float64, copy=False)), numbers, sizes
        )
    else:
        own, other = _any_metric(data, rows, numbers, sizes, metric, kwds)
    if not np.isfinite(own + other).all():
        raise ValueError(
            "Some distances overflow or are undefined. Rescale X, or label far rows -1."
        )
    scale = np.maximum(own, other)
    return float(
        np.divide(other - own, scale, np.zeros(n), where=(scale > 0) & (sizes[numbers] > 1)).mean()
    )
