"""k-means with outliers in any metric, by the best subset of a D² sample."""

from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.any_metric import AnyMetricClusterer
from fastclust.estimators.centers import CenterClusterer
from fastclust.solvers.bounds.certify import Certifier, rounded
from fastclust.solvers.medoids.solver import medoids
from fastclust.solvers.search.solver import polish
from fastclust.solvers.subset.budget import subset_kmeans
from fastclust.support import parameters


class SubsetKMeans(AnyMetricClusterer):
    """The (6 + ε) method of Feng et al. (2019): draw candidates by D² sampling, keep the best k.

    The cost is the sum of the kept rows' squared distances. The theorem asks for more candidates
    than most data sets have rows, so it seldom applies. With ``certify=True``, a factor is proved
    afterwards for the data at hand.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    epsilon : float in (0, 1], default=1.0
        The theorem's ε. The default number of candidates is in inverse proportion to it.
    metric : str or callable, default="euclidean"
        As for `KMedoids`.
    n_candidates : int, optional
        How many rows to draw. By default ``(4 k + 1.5 m) / epsilon``, or fewer on large data.
    budget : int, optional
        The work of the enumeration, in passes over the candidates' costs. By default, as many as
        read 300 million costs, and from 300 to 100,000.
    polish : bool, default=True
        Go on with a local search that never raises the cost: for free centres if the metric is
        Euclidean, and for medoids otherwise.
    certify : bool, default=False
        Bound the optimum from below: that of free centres if the metric is Euclidean, and that of
        medoids otherwise. It takes seconds to minutes.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    candidate_indices_ : ndarray
        The rows that were drawn, in order.
    medoid_indices_ : ndarray of shape (n_clusters,)
        The chosen rows. Euclidean polishing starts from them, and moves the centres off them.
    guarantee_ : dict
        The sizes ``used`` and ``needed``, whether the enumeration was ``complete`` and its
        ``gap`` if not, whether the theorem ``applies``, and the ``reasons`` if not. With
        ``certify=True``, also the ``proved_factor`` over the optimum and its ``confidence``, which
        is 1 for a proof.
    cluster_centers_, labels_, inertia_, n_outliers_, threshold_
        As for `KMeans`, with distances in this metric.
    n_iter_ : int
        The passes of the budget that were spent.

    Examples
    --------
    >>> X = [[0.0], [1.0], [2.0], [99.0]]
    >>> model = SubsetKMeans(1, n_outliers=1, polish=False, random_state=0).fit(X)
    >>> model.medoid_indices_, model.guarantee_["applies"]
    (array([1]), True)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        epsilon: float = 1.0,
        metric: Any = "euclidean",
        n_candidates: int | None = None,
        budget: int | None = None,
        polish: bool = True,
        certify: bool = False,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.epsilon = epsilon
        self.metric = metric
        self.n_candidates = n_candidates
        self.budget = budget
        self.polish = polish
        self.certify = certify
        self.random_state = random_state
        self.verbose = verbose

    def _centers_are_rows(self) -> bool:
        return not (isinstance(self.metric, str) and self.metric == "euclidean")

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        epsilon = parameters.number("epsilon", self.epsilon, 0.0, 1.0, strict=True)
        polished, count, budget = parameters.flag("polish", self.polish), None, None
        if self.n_candidates is not None:
            count = parameters.whole("n_candidates", self.n_candidates, problem.k)
        if self.budget is not None:
            budget = parameters.whole("budget", self.budget)
        on_rows = self._centers_are_rows()
        certifier = (
            Certifier(problem, on_rows) if parameters.flag("certify", self.certify) else None
        )
        found = subset_kmeans(problem, rng, epsilon, count, budget)
        self.medoid_indices_, self.candidate_indices_ = found.medoids, found.candidates
        self.guarantee_ = found.guarantee
        solution: Solution = found
        if polished and on_rows:
            solution = improved = medoids(problem, rng, start=found.medoids)
            self.medoid_indices_ = improved.medoids
        elif polished:
            solution = polish(problem, found.centers, rng)
        if certifier:
            solution = solution if on_rows else rounded(problem, solution.centers)
            guide = solution if on_rows or polished else polish(problem, found.centers, rng)
            certifier.attempt(guide, rng)
            self.guarantee_ = certifier.added_to(found.guarantee, solution.cost)
        return solution.replace(n_iter=found.n_iter)

    def _publish_centers(self, problem: Problem, solution: Solution) -> Solution:
        if self.polish and not self._centers_are_rows():
            return CenterClusterer._publish_centers(self, problem, solution)
        return super()._publish_centers(problem, solution)
