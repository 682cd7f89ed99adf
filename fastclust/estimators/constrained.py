"""k-means with outliers, under limits on size and must-link and cannot-link constraints."""

import math
from typing import Any, ClassVar, Self

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Data
from fastclust.engine.descent import Descent
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.starts import as_start, count_runs, is_array, search_start
from fastclust.links import as_links
from fastclust.solvers.constrained import prices
from fastclust.solvers.constrained.linked import LinkedSolution, linked
from fastclust.solvers.constrained.sized import sized
from fastclust.solvers.constrained.sizes import as_sizes
from fastclust.solvers.constrained.transport import transport_bytes
from fastclust.solvers.constrained.whole import SizedSolution
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust.thresholds.centers import threshold_at_prices
from fastclust_kernels.arrays import F64


class ConstrainedKMeans(CenterClusterer):
    """k-means with limits on the clusters' sizes, or pairs that must, or must not, share one.

    Every constraint holds in ``labels_``, with -1 read as one more label. That overrides distance:
    a row may be labelled with a centre that is not its nearest, or kept though it is far. Limits on
    size give each cluster a price, with which ``predict`` repeats ``labels_``. It knows no pairs.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    size_min, size_max : int or float, optional
        The least and the most rows in each cluster, or weight if there is ``sample_weight``.
        Outliers do not count. Without weights or pairs, no labels that meet these limits cost
        less for ``cluster_centers_``.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1. Must-linked rows
        go together or not at all, and of two rows that cannot link at most one goes.
    init : {"k-means++", "random"}, callable or array, default="k-means++"
        The first centres. Unless it is an array, the first run improves them as ``KMeans`` does.
    n_init : int, default=5
        Runs, of which the best is kept. There is one if ``init`` is an array, or if limits on
        size add less to the cost of many rows than a sample of them can tell.
    max_iter : int, default=300
        The most iterations in one descent.
    tol : float, default=1e-4
        Stop once the centres' squared shifts add up to this share of the variance within clusters.
        Under limits on size, also once a step would save less than this share of the cost.
    budget : int, default=1_000_000_000
        The most steps to spend on satisfying ``cannot_link``, or on packing weighted rows or
        must-linked groups within the limits. A step is about one look at one pair of rows.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    labels_ : ndarray of shape (n_samples,)
        Each row's cluster, or -1 for an outlier.
    inertia_ : float
        The weighted sum of the kept rows' squared distances to the centres in ``labels_``.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row, apart from rows that only a constraint keeps.
        Under limits on size it includes the cluster's price.
    n_iter_ : int
        Iterations in the best descent.

    Examples
    --------
    >>> model = ConstrainedKMeans(2, random_state=0)
    >>> labels = model.fit_predict([[0.0], [10.0], [4.0]], cannot_link=[(2, 0), (2, 1)])
    >>> bool(labels[0] == labels[1] != labels[2])
    True
    >>> model = ConstrainedKMeans(2, size_max=2, random_state=0)
    >>> np.bincount(model.fit_predict([[0.0], [1.0], [2.0], [10.0]]))
    array([2, 2])
    """

    _stored: ClassVar[tuple[str, ...]] = (*CenterClusterer._stored, "_prices", "_priced_out")
    _prices: F64 | None
    """What each cluster adds to a row's squared distance. None if no limit on size was reached."""
    _priced_out: Any
    """With prices, the fit's ``threshold_``, beyond which ``score_samples`` includes the price."""

    _needs_all_rows = True

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        size_min: float | None = None,
        size_max: float | None = None,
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
        self.size_min = size_min
        self.size_max = size_max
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
            If no ``n_clusters`` clusters satisfy the constraints. It names the pairs or the limit.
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
            limited = self._limits_sizes
            sizes = as_sizes(self.size_min, self.size_max, problem, links) if limited else None
            further = None if is_array(self.init) else [start] * (runs - 1)

            def searched(problem: Problem, rng: np.random.Generator) -> F64:
                centers: F64 = search(problem, rng, search_start(self.init), max_iter, tol).centers
                return centers

            found: Solution
            if links.n_groups:
                starts = [start] if further is None else [searched, *further]
                found = linked(problem, rng, links, starts, Descent(max_iter, tol), budget)
            else:
                if further is None:
                    found = lloyd(problem, rng, start, max_iter, tol)
                else:
                    found = search(problem, rng, search_start(self.init), max_iter, tol)
                found = self._publish_centers(problem, found).replace(n_iter=found.n_iter)
            if sizes and not sizes.hold(found.sizes):
                how = Descent(max_iter, tol, least_gain=tol)
                found = sized(problem, rng, sizes, links, found, further, how, budget)
            self._publish(problem, found)
            self.n_iter_ = found.n_iter
        return self

    @property
    def _limits_sizes(self) -> bool:
        return self.size_min is not None or self.size_max is not None

    def _check_size(self, data: Data, k: int) -> None:
        super()._check_size(data, k)
        if self._limits_sizes:
            what = f"Limits on the sizes of {k:,} clusters of {data.shape[0]:,} rows"
            check_memory(transport_bytes(data.shape[0], k), what, "Use fewer clusters or rows.")

    def _publish(self, problem: Problem, solution: Solution) -> None:
        self._prices, self._priced_out = None, None
        if not isinstance(solution, LinkedSolution | SizedSolution):
            return super()._publish(problem, solution)
        self.cluster_centers_ = solution.centers.astype(problem.data.dtype)
        self.labels_, self.inertia_ = solution.labels(problem), solution.cost
        if isinstance(solution, SizedSolution):
            X = problem.data.whole().X
            model = prices.decisive(X, self._centers(), solution.prices, solution.bins)
            threshold = threshold_at_prices(problem, model) if self._wants_outliers else math.inf
            self._prices, self._priced_out, self.threshold_ = model.prices, threshold, threshold
        else:
            cut = Cut.at(solution.threshold(problem)) if problem.m else solution.cut
            trimmed = self._with_threshold(problem, solution.replace(cut=cut))
            self.threshold_ = self._for_new_rows(problem, trimmed)
        self._warn_of_empty(problem, solution)

    def _complete_given_centers(self) -> None:
        self._prices, self._priced_out = None, None

    def _priced(self, X: Any, sample_weight: Any = None) -> tuple[Data, prices.PricedCenters]:
        """Check new rows, and the prices, which may come from a file."""
        problem, centers = self._against(self._new_data(X, sample_weight))
        own = np.asarray(self._prices, np.float64)
        if own.shape != (problem.k,) or not ((own >= 0) & (own < math.inf)).all():
            raise ValueError(f"The fitted prices are not those of {problem.k} centres.")
        return problem.data, prices.PricedCenters(centers, own)

    @property
    def _has_prices(self) -> bool:
        """A model that is not fitted, or whose centres were set by hand, has none."""
        return "n_outliers_" in vars(self) and self._prices is not None

    def predict(self, X: Any) -> Any:
        """Return each row's cluster, or -1 if ``-score_samples`` is above ``threshold_``.

        It is that of the nearest centre, unless limits on size gave the clusters prices. Then it
        is where the squared distance plus the price is least.
        """
        if not self._has_prices:
            return super().predict(X)
        return prices.labels(*self._priced(X), self._priced_out, self._threshold())

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance to the centre of its cluster: lower is more outlying.

        For an outlier under limits on size, the cluster's price is added to the squared distance.
        """
        if not self._has_prices:
            return super().score_samples(X)
        return -prices.distances(*self._priced(X), self._priced_out)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of ``X`` in the clusters that ``predict`` chooses.

        The same share of outliers is left out as in the fit.
        """
        if not self._has_prices:
            return super().score(X, y, sample_weight)
        data, model = self._priced(X, sample_weight)
        return -prices.cost(data, model, self._outlier_share * data.total_weight)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None, **links: Any) -> Any:
        """Fit, with ``must_link`` and ``cannot_link``, then return the distances to the centres."""
        return self.fit(X, y, sample_weight, **links).transform(X)
