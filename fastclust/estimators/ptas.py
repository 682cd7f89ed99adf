"""k-median with outliers by random sampling."""

from typing import Any

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.solvers.bounds.certify import Certifier
from fastclust.solvers.ptas.budget import ptas
from fastclust.solvers.ptas.certified import certified
from fastclust.solvers.search.solver import polish
from fastclust.support import parameters


class KMedianPTAS(CenterClusterer):
    """The (1 + ε) scheme of Feng et al. (2019) for Euclidean k-median, run under a budget.

    Centres are the medians of subsets of uniform samples, drawn from the rows that are farthest
    from the centres so far. The theorem's sizes cannot be run on any computer, so its bound does
    not hold here. With ``certify=True``, the same factor is proved afterwards for the data at hand.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    epsilon : float in (0, 1], default=0.5
        The theorem's ε. Samples, subsets and the default budget are in inverse proportion to it.
    budget : int, optional
        The most candidate centres to try, though never fewer than one for each cluster. By
        default ``16 / epsilon`` for each cluster and each halving of the rows. With one seed and
        ``polish=False``, a larger budget never gives a higher cost.
    polish : bool, default=True
        Go on with the local search of `KMedian`, which never raises the cost.
    certify : bool, default=False
        Bound the optimum from below, and while 1 + ε is unproved spend more on the search or on
        the bound: up to 64 times the default ``budget``, and three bounds. It takes seconds to
        minutes.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    guarantee_ : dict
        The sizes ``used`` and ``needed``, whether the enumeration was ``complete``, whether the
        theorem ``applies``, and the ``reasons`` if not. With ``certify=True``, also the
        ``proved_factor`` over the optimum and its ``confidence``, which is 1 for a proof.
    cluster_centers_, labels_, inertia_, n_outliers_, threshold_
        As for `KMedian`.
    n_iter_ : int
        The candidates that were tried.

    Examples
    --------
    >>> model = KMedianPTAS(1, n_outliers=1, random_state=0).fit([[0.0], [1.0], [5.0], [99.0]])
    >>> model.labels_, model.guarantee_["applies"]
    (array([ 0,  0,  0, -1], dtype=int32), False)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        n_outliers: float | str = 0,
        epsilon: float = 0.5,
        budget: int | None = None,
        polish: bool = True,
        certify: bool = False,
        random_state: Any = None,
        verbose: int = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_outliers = n_outliers
        self.epsilon = epsilon
        self.budget = budget
        self.polish = polish
        self.certify = certify
        self.random_state = random_state
        self.verbose = verbose

    def _power(self) -> int:
        return 1

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        epsilon = parameters.number("epsilon", self.epsilon, 0.0, 1.0, strict=True)
        budget = None if self.budget is None else parameters.whole("budget", self.budget)
        polished = parameters.flag("polish", self.polish)
        certifier = Certifier(problem, False) if parameters.flag("certify", self.certify) else None
        found = ptas(problem, rng, epsilon, budget)
        if polished:
            better = polish(problem, found.centers, rng)
            found = found.extending(better, n_iter=found.n_iter, guarantee=found.guarantee)
        if certifier:
            found = certified(problem, rng, epsilon, found, polished, certifier)
        self.guarantee_ = found.guarantee
        return found
