"""k-medoids with outliers."""

from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.any_metric import AnyMetricClusterer
from fastclust.solvers.medoids.solver import medoids
from fastclust.support import parameters


class KMedoids(AnyMetricClusterer):
    """Choose k rows as centres, in any metric, without the rows that fit worst.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    metric : str or callable, default="euclidean"
        One of "euclidean", "manhattan", "chebyshev", "cosine", "hamming", "haversine" and
        "precomputed", or a function of two float64 rows, in plain Python or compiled by Numba.
        With "precomputed", ``X[i, j]`` is the distance from row ``i`` to training row ``j``.
    power : {1, 2}, default=1
        The cost is the sum of the distances to this power.
    effort : float, default=1.0
        How long to search. The work grows about in proportion.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    medoid_indices_ : ndarray of shape (n_clusters,)
        The chosen rows.
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        ``X[medoid_indices_]``.
    labels_, n_outliers_, threshold_
        As for `KMeans`, with distances in this metric.
    inertia_ : float
        The weighted sum of the kept rows' distances to the ``power``.
    n_iter_ : int
        The rounds of search.

    Examples
    --------
    >>> X = [[0.0], [1.0], [5.0], [99.0]]
    >>> KMedoids(1, n_outliers=1, metric="manhattan", random_state=0).fit(X).medoid_indices_
    array([1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        metric: Any = "euclidean",
        power: int = 1,
        effort: float = 1.0,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.metric = metric
        self.power = power
        self.effort = effort
        self.random_state = random_state
        self.verbose = verbose

    def _power(self) -> int:
        return parameters.whole("power", self.power, 1, 2)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        solution = medoids(problem, rng, parameters.effort(self.effort))
        self.medoid_indices_ = solution.medoids
        return solution
