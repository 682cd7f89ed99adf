"""k-means with outliers, by simulated annealing."""

from typing import Any

import numpy as np

from fastclust.engine.coreset import coreset_size
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.starts import search_start
from fastclust.solvers.annealing import Schedule, anneal
from fastclust.support import parameters
from fastclust.support.limits import check_work
from fastclust.support.work import distance_work


class AnnealedKMeans(CenterClusterer):
    """k-means by simulated annealing: of the centres' places first, then of the rows' clusters.

    Large data is annealed on a weighted coreset, and Lloyd iterations on all rows come last.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    effort : float, default=1.0
        Scales the number of moves at each temperature.
    temperature : float, default=1.0
        The first temperature, as a multiple of one chosen from the data's cost. With 0, no move
        that raises the cost is taken.
    cooling : float, default=0.85
        Each temperature is this share of the one before, down to a hundredth of the first.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
    max_iter : int, default=300
        The most Lloyd iterations over all rows.
    tol : float, default=1e-4
        They stop once the squared shifts add up to this share of the variance within clusters.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.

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
        Lloyd iterations over all rows, at the end.
    history_ : list of named tuples
        For each temperature: ``move``, ``temperature``, ``acceptance`` and ``cost``.

    Examples
    --------
    >>> AnnealedKMeans(2, random_state=0).fit([[0.0], [2.0], [9.0], [11.0]]).inertia_
    4.0
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        effort: float = 1.0,
        temperature: float = 1.0,
        cooling: float = 0.85,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.effort = effort
        self.temperature = temperature
        self.cooling = cooling
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        schedule = Schedule(
            parameters.number("temperature", self.temperature, 0.0, 1e6),
            parameters.number("cooling", self.cooling, 0.0, 0.9999, strict=True),
        )
        max_iter = parameters.whole("max_iter", self.max_iter)
        tol, effort = parameters.number("tol", self.tol), parameters.effort(self.effort)
        (n, d), k = problem.data.shape, problem.k
        offer = min(n, 2 * coreset_size(k, effort)) * distance_work(d) + 1e5
        check_work(
            len(schedule.levels()) * effort * 10 * k * offer,
            f"n_clusters={k:,} with effort={effort:g} and cooling={schedule.cooling:g}",
            "Lower effort or cooling, or n_clusters.",
        )
        solution = anneal(problem, rng, search_start(self.init), schedule, max_iter, tol, effort)
        self.history_ = solution.history
        return solution
