"""k-means with outliers, by a genetic algorithm."""

import math
from typing import Any

import numpy as np

from fastclust.engine.coreset import coreset_size
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.starts import search_start
from fastclust.solvers.genetic import Breeding, evolve
from fastclust.support import parameters
from fastclust.support.limits import check_memory, check_work
from fastclust.support.work import scan_work


class GeneticKMeans(CenterClusterer):
    """k-means by a population under selection, mutation and the k-means operator.

    Large data evolves on a weighted coreset, and Lloyd iterations on all rows come last.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    population_size : int, default=12
    n_generations : int, default=100
        The most generations to breed.
    max_no_improvement : int or None, default=10
        Stop after this many generations in a row without a better individual. On a coreset of
        many columns, where noise gives each some gain, it also scales a limit on their number.
    mutation_rate : float, default=0.05
        The chance that a kept row of a child is relabelled at random, nearer clusters preferred.
    jump_rate : float, default=0.7
        The chance that a child has one centre moved elsewhere instead. 0 leaves only the
        mutation of Krishna and Murty.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        How each individual of the first population starts.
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
        The ``best`` and the ``mean`` cost of each population.

    Examples
    --------
    >>> GeneticKMeans(2, random_state=0).fit([[0.0], [2.0], [9.0], [11.0]]).inertia_
    4.0
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        population_size: int = 12,
        n_generations: int = 100,
        max_no_improvement: int | None = 10,
        mutation_rate: float = 0.05,
        jump_rate: float = 0.7,
        init: Any = "k-means++",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.population_size = population_size
        self.n_generations = n_generations
        self.max_no_improvement = max_no_improvement
        self.mutation_rate = mutation_rate
        self.jump_rate = jump_rate
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        patience = self.max_no_improvement
        how = Breeding(
            search_start(self.init),
            parameters.whole("population_size", self.population_size, 2),
            parameters.whole("n_generations", self.n_generations, 0),
            math.inf if patience is None else parameters.whole("max_no_improvement", patience),
            parameters.number("mutation_rate", self.mutation_rate, 0.0, 1.0),
            parameters.number("jump_rate", self.jump_rate, 0.0, 1.0),
        )
        max_iter = parameters.whole("max_iter", self.max_iter)
        tol = parameters.number("tol", self.tol)
        (n, d), k = problem.data.shape, problem.k
        rows, what = min(n, 2 * coreset_size(k)), f"population_size={how.size:,}"
        check_memory(how.size * (40.0 * rows + 24 * k * d + 2000), what, "Lower population_size.")
        children = how.size * (1 + min(how.generations, how.patience))
        check_work(
            children * (5.0 * scan_work(rows, k, d) + 1e6),
            f"{what} for n_generations={how.generations:,}",
            "Lower either, or n_clusters.",
        )
        solution = evolve(problem, rng, how, max_iter, tol)
        self.history_ = solution.history
        return solution
