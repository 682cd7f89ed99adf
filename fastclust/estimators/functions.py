"""The functions that scikit-learn has beside its ``KMeans``."""

from typing import Any

import numpy as np
from scipy import sparse

from fastclust.engine.coreset import in_memory
from fastclust.engine.seeding import plus_plus_rows
from fastclust.estimators.kmeans import KMeans
from fastclust.support import parameters
from fastclust_kernels.arrays import I64, Floats


def k_means(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: Any = None,
    return_n_iter: bool = False,
    **params: Any,
) -> tuple[Any, ...]:
    """Fit `KMeans` and return its results.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    n_clusters : int
    sample_weight : array-like of shape (n_samples,), optional
    return_n_iter : bool, default=False
    **params
        ``n_outliers``, ``random_state`` and the other parameters of `KMeans`.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    labels : ndarray of shape (n_samples,)
        -1 for an outlier.
    inertia : float
    n_iter : int
        Only with ``return_n_iter``.

    Examples
    --------
    >>> k_means([[0.0], [2.0], [99.0]], 1, n_outliers=1, random_state=0)
    (array([[1.]]), array([ 0,  0, -1], dtype=int32), 2.0)
    """
    count = 3 + parameters.flag("return_n_iter", return_n_iter)
    model = KMeans(n_clusters, **params).fit(X, sample_weight=sample_weight)
    return (model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_)[:count]


def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    n_outliers: float | str = 0,
    sample_weight: Any = None,
    x_squared_norms: Any = None,
    random_state: Any = None,
    n_local_trials: int | None = None,
) -> tuple[Floats, I64]:
    """Choose rows as first centres by greedy k-means++, without being drawn to outliers.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        Rows that are read in blocks are drawn from a coreset.
    n_clusters : int
    n_outliers : int, float or "auto", default=0
        So many of the farthest rows are no likelier to be drawn than the farthest of the others.
    sample_weight : array-like of shape (n_samples,), optional
    x_squared_norms : array-like of shape (n_samples,), optional
        Accepted for scikit-learn's sake, and not needed.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    n_local_trials : int, optional
        Draws for each centre, of which the best is kept: by default ``2 + ln(n_clusters)``, and
        twice that with outliers. 1 gives the original k-means++.

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
    indices : ndarray of shape (n_clusters,)
        The chosen rows. They repeat only if ``X`` has too few distinct ones.

    Examples
    --------
    >>> centers, rows = kmeans_plusplus([[0.0], [0.0], [5.0]], 2, random_state=0)
    >>> sorted(centers[:, 0].tolist())
    [0.0, 5.0]
    """
    if n_local_trials is not None:
        n_local_trials = parameters.whole("n_local_trials", n_local_trials, 1, 10**4)
    model = KMeans(n_clusters, n_outliers=n_outliers, random_state=random_state)
    with model._fitting(X, sample_weight) as (problem, rng):
        n = problem.data.shape[0]
        if x_squared_norms is not None and np.shape(x_squared_norms)[:1] != (n,):
            raise ValueError(
                f"x_squared_norms has shape {np.shape(x_squared_norms)}, but X has {n} rows."
            )
        held = in_memory(problem, rng)
        rows = plus_plus_rows(held, rng, n_local_trials)
    centers = held.data.take(rows)
    return centers.toarray() if sparse.issparse(centers) else centers, held.sources(rows)
