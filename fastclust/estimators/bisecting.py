"""Bisecting k-means with outliers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from fastclust.data import Data
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array
from fastclust.solvers.bisecting import bisect, grow_tree
from fastclust.solvers.halving import Splitting
from fastclust.solvers.routing import Routed, Splits
from fastclust.support import parameters
from fastclust_kernels.arrays import F64, I32


class BisectingKMeans(CenterClusterer):
    """A hierarchy of clusters, made by splitting one cluster in two at a time.

    A row's label is the cluster that it reaches by following the splits, which is not always that
    of its nearest centre. So with one seed, the clusters for k + 1 lie within those for k.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    init : {"k-means++", "random"} or callable, default="k-means++"
        The two first centres of each split.
    n_init : int, default=1
        Attempts at each split, of which the best is kept.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    max_iter : int, default=300
        The most Lloyd iterations in one descent.
    verbose : bool, default=False
        Show progress on standard error.
    tol : float, default=1e-4
        A descent stops once the centres' squared shifts add up to this share of the variance
        within clusters, or once a pass over many rows gains under ``10 * tol`` of the cost.
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. ``X`` is never written to.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Both give the same result.
    bisecting_strategy : {"biggest_inertia", "largest_cluster"}, default="biggest_inertia"
        Split the cluster with the highest cost, or with the most kept weight. A cluster whose
        kept rows are all equal is passed over.
    refine : bool, default=False
        Lower the cost: let rows change cluster between splits, undo splits that cut through a
        group, and end with Lloyd iterations. Labels are then those of the nearest centres, and
        fits with different ``n_clusters`` no longer nest.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for an outlier.
    inertia_ : float
        The weighted sum of the kept rows' squared distances.
    tree_ : named tuple
        ``children``, laid out like ``children_`` of scikit-learn's ``AgglomerativeClustering``,
        and each node's ``centers``, ``weights`` and ``inertia`` over its kept rows.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row, or more if clusters have few rows for their
        columns; infinite with ``n_outliers=0``.
    n_iter_ : int
        Passes over all rows after the last split.

    Examples
    --------
    >>> model = BisectingKMeans(3, random_state=0).fit([[0.0], [1.0], [50.0]])
    >>> np.bincount(model.labels_at(2)).max()
    np.int64(2)
    """

    _stored_if_set = ("_parents", "_pairs")
    _pairs: F64 | None = None
    """The two centres of each split, unless rows go to their nearest centre."""

    _takes_sparse = True
    _needs_all_rows = True
    _restarts_on_samples = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        init: Any = "k-means++",
        n_init: int = 1,
        random_state: Any = None,
        max_iter: int = 300,
        verbose: int = False,
        tol: float = 1e-4,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        bisecting_strategy: str = "biggest_inertia",
        refine: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.init = init
        self.n_init = n_init
        self.random_state = random_state
        self.max_iter = max_iter
        self.verbose = verbose
        self.tol = tol
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.bisecting_strategy = bisecting_strategy
        self.refine = refine

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        if is_array(self.init):
            raise ValueError("init must be a name or a callable, since every split starts anew.")
        parameters.flag("copy_x", self.copy_x)
        parameters.choice("algorithm", self.algorithm, ["lloyd", "elkan"])
        strategy = parameters.choice(
            "bisecting_strategy", self.bisecting_strategy, ["biggest_inertia", "largest_cluster"]
        )
        how = Splitting(
            None if self.init == "k-means++" else as_start(self.init),
            count_runs(self.n_init, self.init, 1),
            parameters.whole("max_iter", self.max_iter),
            parameters.number("tol", self.tol),
            strategy == "largest_cluster",
            parameters.flag("refine", self.refine),
        )
        solution = bisect(problem, rng, how)
        self._parents, self._pairs = solution.parents, solution.pairs
        return solution

    def _routed(self, problem: Problem) -> Problem:
        if self._pairs is None:
            return problem
        parents, k = np.asarray(self._parents), problem.k
        if (
            parents.shape != (k,)
            or not ((parents[1:] >= 0) & (parents[1:] < np.arange(1, k))).all()
            or np.shape(self._pairs)[1:] != (2, problem.data.width)
        ):
            raise ValueError(f"The fitted splits are not those of {k} centres.")
        return Routed(problem, Splits(parents, np.array(self._pairs, np.float64, order="C")))

    def _against(self, data: Data) -> tuple[Problem, Any]:
        problem, centers = super()._against(data)
        return self._routed(problem), centers

    def _labels_in(self, sample: Problem) -> Any:
        return super()._labels_in(self._routed(sample))

    def _publish_centers(self, problem: Problem, solution: Solution) -> Solution:
        return super()._publish_centers(self._routed(problem), solution)

    def _publish(self, problem: Problem, solution: Solution) -> None:
        super()._publish(self._routed(problem), solution)
        self.tree_ = grow_tree(self._parents, solution)

    def labels_at(self, n_clusters: int) -> I32:
        """Return ``labels_`` with the latest splits undone, so that ``n_clusters`` remain.

        Outliers stay -1. For new rows, index ``tree_.cut(n_clusters)`` with their labels.
        """
        check_is_fitted(self, ["tree_", "labels_"])
        count = parameters.whole("n_clusters", n_clusters, 1, len(self.cluster_centers_))
        labels: I32 = np.append(self.tree_.cut(count), np.int32(-1))[self.labels_]
        return labels
