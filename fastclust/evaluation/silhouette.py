"""The silhouette of a clustering (Rousseeuw 1987), in which outliers are no cluster."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from fastclust.data import Data, as_data
from fastclust.data.magnitudes import check_magnitudes
from fastclust.evaluation.mean_distances import by_any_metric, by_cosine, by_euclidean, by_matrix
from fastclust.metrics.precomputed import Precomputed
from fastclust.support import parameters
from fastclust.support.limits import check_memory, check_work
from fastclust.support.work import scan_work

_EUCLIDEAN = ("euclidean", "l2", "nan_euclidean")
"""scikit-learn computes these from inner products, which lose every digit far from the origin."""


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
    rows. Time is quadratic, except for the cosine, where it is linear too.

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
    cosine = metric == "cosine" and not kwds
    work = scan_work(n, len(sizes) if cosine else n, width)
    check_work(work, f"The silhouette of {n:,} rows", "Set sample_size.")
    if metric == "precomputed":
        own, other = by_matrix(data, rows, sizes)
    else:
        check_memory(24.0 * n * width, "The silhouette", "Set sample_size.")
        if metric in _EUCLIDEAN and not kwds:
            own, other = by_euclidean(data.take(rows), numbers, sizes)
        elif cosine:
            own, other = by_cosine(data.take(rows), numbers, sizes)
        else:
            own, other = by_any_metric(data.take(rows), sizes, metric, kwds)
    if not np.isfinite(own + other).all():
        raise ValueError(
            "Some distances overflow or are undefined. Rescale X, or label far rows -1."
        )
    scale = np.maximum(own, other)
    return float(
        np.divide(other - own, scale, np.zeros(n), where=(scale > 0) & (sizes[numbers] > 1)).mean()
    )
