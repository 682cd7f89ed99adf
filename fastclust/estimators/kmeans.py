"""k-means with outliers."""

import functools
from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution, least_costly
from fastclust.estimators.labelled import TakesLabels
from fastclust.estimators.means import MeansClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array, search_start
from fastclust.solvers.column import is_one_column, solve_column
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
from fastclust.support.stopping import until_stopped


class KMeans(TakesLabels, MeansClusterer):
    """Least sum of squared distances to k free centres, without the rows that fit worst.

    One column is solved exactly, with centres in rising order, unless ``init`` or ``algorithm`` is
    set. With outliers that holds for whole weights, up to a size that grows with ``effort``.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    metric : {"euclidean", "cosine"}, default="euclidean"
        With "cosine" the centres have unit length, and every distance and cost is 1 - cosine.
        A row of zeros has no direction: it is the first outlier, or else an error.
    effort : float, default=1.0
        How long the default solver searches. The work grows about in proportion.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        The first centres. From an array there is no search, only Lloyd iterations.
    n_init : int or "auto", default="auto"
        Runs, of which the best is kept. The default solver repeats only its search.
        "auto" is 10 for Lloyd iterations from a
        random or callable ``init``, as in scikit-learn, and otherwise 1.
    max_iter : int, default=300
        The most passes of Lloyd's method over all rows, in one run.
    tol : float, default=1e-4
        Stop once the centres' squared shifts add up to this share of the variance within
        clusters. The default solver also stops once a pass gains little. With 0, stop only when
        no row changes cluster.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    copy_x : bool, default=True
        Accepted for scikit-learn's sake. ``X`` is never written to.
    algorithm : {"auto", "lloyd", "elkan"}, default="auto"
        "auto" searches for better centres than one descent finds. The other two both give
        plain trimmed Lloyd iterations from ``init``.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, or -1 for an outlier.
    inertia_ : float
        The weighted sum of the kept rows' squared distances.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row, or more if clusters have few rows for their
        columns; infinite with ``n_outliers=0``.
    n_iter_ : int
        Lloyd iterations over all rows, in the best run.

    Examples
    --------
    >>> KMeans(1, n_outliers=1, random_state=0).fit([[0.0], [2.0], [99.0]]).cluster_centers_
    array([[1.]])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        metric: str = "euclidean",
        effort: float = 1.0,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = False,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.metric = metric
        self.effort = effort
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        start, effort = as_start(self.init), parameters.effort(self.effort)
        max_iter = parameters.whole("max_iter", self.max_iter)
        tol = parameters.number("tol", self.tol)
        parameters.flag("copy_x", self.copy_x)
        algorithm = parameters.choice("algorithm", self.algorithm, ["auto", "lloyd", "elkan"])
        plain = algorithm != "auto" or is_array(self.init)
        runs = count_runs(self.n_init, self.init, 10 if plain else 1)
        if plain:
            each_run = until_stopped(range(runs))
            return least_costly(lloyd(problem, rng, start, max_iter, tol) for _ in each_run)
        given = search_start(self.init)
        run = functools.partial(search, problem, rng, given, max_iter, tol, effort, runs=runs)
        exact = given is None and self.metric == "euclidean" and is_one_column(problem)
        return solve_column(problem, effort, run) if exact else run()
