"""k-means with outliers, under must-link and cannot-link constraints."""

from typing import Any, Self

import numpy as np

from fastclust.backends.protocol import Descent
from fastclust.engine.problem import Problem
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array
from fastclust.links import as_links
from fastclust.solvers.constrained.linked import linked
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64


class ConstrainedKMeans(CenterClusterer):
    """k-means in which given pairs of rows must, or must not, share a cluster.

    Every constraint holds in ``labels_``, with -1 read as one more label. That overrides distance:
    a row named in a constraint may be labelled with a centre that is not its nearest, or kept
    though it is far, and then ``predict``, which knows no constraints, differs on it.

    Parameters
    ----------
    n_clusters : int, default=8
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1. Must-linked rows
        go together or not at all, and of two rows that cannot link at most one goes.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        The first centres. Unless it is an array, the first run improves them as ``KMeans`` does.
    n_init : int, default=5
        Runs, of which the best is kept. There is one if ``init`` is an array.
    max_iter : int, default=300
        The most iterations in one descent.
    tol : float, default=1e-4
        Stop once the centres' squared shifts add up to this share of the variance within clusters.
    budget : int, default=1_000_000_000
        The most steps to spend on satisfying ``cannot_link``. A step is about one look at one pair.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for an outlier.
    inertia_ : float
        The weighted sum of the kept rows' squared distances to the centres in ``labels_``.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row, apart from rows that only a constraint keeps.
    n_iter_ : int
        Iterations in the best descent.

    Examples
    --------
    >>> model = ConstrainedKMeans(2, random_state=0)
    >>> labels = model.fit_predict([[0.0], [10.0], [4.0]], cannot_link=[(2, 0), (2, 1)])
    >>> bool(labels[0] == labels[1] != labels[2])
    True
    """

    _needs_all_rows = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        init: Any = "k-means++",
        n_init: int = 5,
        max_iter: int = 300,
        tol: float = 1e-4,
        budget: int = 10**9,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.budget = budget
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        must_link: Any = None,
        cannot_link: Any = None,
    ) -> Self:
        """Find centres and outliers that satisfy every constraint.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights act like repeated rows, so outliers are counted in weight.
        must_link, cannot_link : array-like of shape (n_pairs, 2) or Pairs, optional
            Pairs of row positions, counted from 0. Must-links are transitive. Where the rows
            are split, as in cross-validation, wrap them in ``fastclust.links.Pairs``.

        Raises
        ------
        fastclust.links.ImpossibleConstraintsError
            If no ``n_clusters`` clusters satisfy the constraints. It names pairs that conflict.
        fastclust.links.BudgetExhaustedError
            If ``budget`` was spent before that was settled. Both are a ``ValueError``.
        """
        with self._fitting(X, sample_weight, y) as (problem, rng):
            start, runs = as_start(self.init), count_runs(self.n_init, self.init, 5)
            max_iter = parameters.whole("max_iter", self.max_iter)
            tol = parameters.number("tol", self.tol)
            budget = parameters.whole("budget", self.budget, 1, 10**14)
            links = as_links(must_link, cannot_link, problem.data.shape[0])
            size = 32.0 * (links.n_groups + problem.data.shape[1]) * problem.k
            check_memory(size, "The costs of the linked rows", "Lower n_clusters, or link fewer.")

            def searched(problem: Problem, rng: np.random.Generator) -> F64:
                centers: F64 = search(problem, rng, start, max_iter, tol).centers
                return centers

            if links.n_groups:
                starts = [start if is_array(self.init) else searched] + [start] * (runs - 1)
                found = linked(problem, rng, links, starts, Descent(max_iter, tol), budget)
                self.cluster_centers_ = found.centers.astype(problem.data.dtype)
                self.labels_ = found.labels(problem)
                self.threshold_ = (
                    found.threshold(problem)
                    if problem.m
                    else self._with_threshold(problem, found).cut.threshold
                )
                self.inertia_, self.n_iter_ = found.cost, found.n_iter
                self._warn_of_empty(problem, found)
            else:
                solver = lloyd if is_array(self.init) else search
                solution = solver(problem, rng, start, max_iter, tol)
                self._publish(problem, self._publish_centers(problem, solution))
                self.n_iter_ = solution.n_iter
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **links: Any) -> Any:
        """Fit, with ``must_link`` and ``cannot_link``, then return the distances to the centres."""
        return self.fit(X, y, sample_weight, **links).transform(X)
