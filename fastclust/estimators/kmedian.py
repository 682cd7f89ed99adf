"""k-median with outliers."""

import functools
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.labelled import TakesLabels
from fastclust.estimators.starts import as_start, is_array, search_start
from fastclust.solvers.column import is_one_column, solve_column
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.support import parameters


class KMedian(TakesLabels):
    """Least sum of Euclidean distances to k free centres, without the rows that fit worst.

    Each centre is its cluster's geometric median, which far rows pull less than a mean.
    One column is solved exactly, as in `KMeans`.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    effort : float, default=1.0
        How long to search. The work grows about in proportion.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        Where the search starts. From an array of centres there is no search, only descent.
    max_iter : int, default=300
        The most passes over all rows.
    tol : float, default=1e-4
        Stop once the centres' squared shifts add up to this share of the spread within clusters.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    cluster_centers_, labels_, n_outliers_, threshold_, n_iter_
        As for `KMeans`.
    inertia_ : float
        The weighted sum of the kept rows' distances.

    Examples
    --------
    >>> KMedian(1, n_outliers=1, random_state=0).fit([[0.0], [1.0], [5.0], [99.0]]).labels_
    array([ 0,  0,  0, -1], dtype=int32)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        effort: float = 1.0,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.effort = effort
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose

    def _power(self) -> int:
        return 1

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        start, effort = as_start(self.init), parameters.effort(self.effort)
        max_iter = parameters.whole("max_iter", self.max_iter)
        tol = parameters.number("tol", self.tol)
        if is_array(self.init):
            return lloyd(problem, rng, start, max_iter, tol)
        given = search_start(self.init)
        run = functools.partial(search, problem, rng, given, max_iter, tol, effort)
        exact = given is None and is_one_column(problem)
        return solve_column(problem, effort, run) if exact else run()
