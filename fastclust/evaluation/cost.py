"""The objective, for centres from anywhere."""

from typing import Any

import numpy as np

from fastclust.data import as_data, as_matrix
from fastclust.engine.problem import Problem
from fastclust.metrics import euclidean_for
from fastclust.outliers.count import estimate_outliers
from fastclust.support import parameters
from fastclust.support.limits import MAX_CLUSTERS


def trimmed_cost(
    X: Any, centers: Any, n_outliers: float | str, power: int = 2, sample_weight: Any = None
) -> float:
    """Return the cost of ``centers`` on ``X``, without the rows that fit worst.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
    centers : array-like of shape (n_clusters, n_features)
    n_outliers : int, float or "auto"
        The count, or the share in [0, 1), of rows to leave out. "auto" is the count that an
        estimator would find for as many clusters, so all centres are judged on equal terms.
    power : {1, 2}, default=2
        2 sums squared Euclidean distances (k-means), 1 sums distances (k-median).
    sample_weight : array-like of shape (n_samples,), optional
        Weights act like repeated rows, so outliers are counted in weight.

    Examples
    --------
    >>> trimmed_cost([[0.0], [2.0], [99.0]], [[1.0]], n_outliers=1)
    2.0
    """
    power = parameters.whole("power", power, 1, 2)
    data = as_data(X, sample_weight, sparse=True)
    centers = as_matrix(centers, "centers").astype(np.float64)
    if centers.shape[1] != data.shape[1]:
        raise ValueError(f"centers has {centers.shape[1]} columns, but X has {data.shape[1]}.")
    k = parameters.whole("The number of centers", len(centers), 1, MAX_CLUSTERS)
    problem = Problem(data, k, 0.0, power, euclidean_for(data))
    if parameters.is_auto(n_outliers):
        problem.m = estimate_outliers(problem)
    else:
        problem.m = parameters.outlier_weight(n_outliers, data.total_weight, data.counts_rows)
    return problem.evaluate(centers).cost
