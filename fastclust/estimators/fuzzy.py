"""Fuzzy c-means with outliers."""

from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.soft_starts import soft_starts
from fastclust.estimators.starts import is_array
from fastclust.solvers.soft import alternation
from fastclust.solvers.soft.fuzzy import FALLING, Fuzzy, fuzzy_c_means, objective
from fastclust.support import notices, parameters

_MOST_FUZZINESS = 30.0  # beyond it, (1 / k) ** fuzziness can underflow


class FuzzyCMeans(CenterClusterer):
    """Centres in which every row has a share, without the rows that fit worst.

    The objective is the sum of ``membership ** fuzziness`` times the squared distance, over
    all kept rows and all centres.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    fuzziness : float or "auto", default="auto"
        The exponent, above 1 and at most 30. Near 1 the method is k-means. "auto" is 2, unless
        that makes centres merge, as it does in many columns; it is then lowered until they stay
        apart. Merging is reported by a ``ConvergenceWarning`` either way.
    n_outliers : int, float or "auto", default=0
        The count, or the share in [0, 1), of rows to leave out and label -1.
    init : {"kmeans", "k-means++", "random"}, callable or array, default="kmeans"
        The first centres. "kmeans" takes those of ``KMeans``. From an array there is one plain
        descent, and a ``fuzziness`` of "auto" stays at 2.
    n_init : int, default=1
        Independent runs, of which the one with the least objective is kept.
    max_iter : int, default=300
        The most passes over all rows, in one descent.
    tol : float, default=1e-6
        Stop once the centres' squared shifts add up to this share of the variance within
        clusters.
    verbose : bool, default=False
        Show progress on standard error.
    random_state : int, Generator or RandomState, optional
        An int makes the result repeat. By default, draws follow ``numpy.random.seed``.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres.
    membership_ : ndarray of shape (n_samples, n_clusters)
        Each row's shares, which add up to 1. Outliers have shares too, but pull on no centre.
    labels_ : ndarray of shape (n_samples,)
        Each row's nearest centre, in which it has its largest share, or -1 for an outlier.
    fuzziness_ : float
        The exponent that was used.
    objective_ : float
    merged_ : ndarray of shape (n_clusters,)
        For each centre, the first of those that it has merged with, or else itself.
    inertia_ : float
        The weighted sum of the kept rows' squared distances to their nearest centres.
    n_outliers_ : int
        The count, or the weight, that was left out.
    threshold_ : float
        The distance of the farthest kept row, or more if clusters have few rows for their
        columns; infinite with ``n_outliers=0``.
    n_iter_ : int
        Passes over all rows, in the descent that was kept.

    Examples
    --------
    >>> model = FuzzyCMeans(2, init=[[0.0], [3.0]]).fit([[0.0], [3.0]])
    >>> model.predict_proba([[1.0], [3.0]]).round(3)
    array([[0.8, 0.2],
           [0. , 1. ]])
    """

    _stored: ClassVar[tuple[str, ...]] = (*CenterClusterer._stored, "fuzziness_")

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        fuzziness: float | str = "auto",
        n_outliers: float | str = 0,
        init: Any = "kmeans",
        n_init: int = 1,
        max_iter: int = 300,
        tol: float = 1e-6,
        verbose: int = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.fuzziness = fuzziness
        self.n_outliers = n_outliers
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _exponents(self) -> tuple[float, ...]:
        if isinstance(self.fuzziness, str):
            parameters.choice("fuzziness", self.fuzziness, ["auto"])
            return FALLING[:1] if is_array(self.init) else FALLING
        return (parameters.number("fuzziness", self.fuzziness, 1.0, _MOST_FUZZINESS, strict=True),)

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        exponents, starts = self._exponents(), soft_starts(self.init, self.n_init, problem)
        max_iter = parameters.whole("max_iter", self.max_iter)
        tol = parameters.number("tol", self.tol)
        way_out = "Fit on a sample and predict in parts, or pass a Dask array."
        alternation.check_shares(problem.data, problem.k, "membership_", way_out)
        best = fuzzy_c_means(problem, rng, starts, exponents, max_iter, tol)
        self.fuzziness_, self.merged_ = best.fuzziness, best.merged
        _report_merging(best, exponents[0])
        return best

    def _complete_given_centers(self) -> None:
        self.fuzziness_ = self._exponents()[0]

    def _publish_centers(self, problem: Problem, solution: Solution) -> Solution:
        """A centre that is nearest to no row still has shares in all, so it stays where it is."""
        self.cluster_centers_ = solution.centers.astype(problem.data.dtype)
        return problem.evaluate(self._centers())

    def _warn_of_empty(self, problem: Problem, solution: Solution) -> None:
        if solution.cost == 0:  # any other cause has been reported as merging
            super()._warn_of_empty(problem, solution)

    def _publish(self, problem: Problem, solution: Solution) -> None:
        super()._publish(problem, solution)
        self.objective_ = objective(problem, solution.centers, self.fuzziness_)
        components = alternation.around(solution.centers, self.fuzziness_)
        self.membership_ = alternation.shares(problem.data, components)

    def predict_proba(self, X: Any) -> Any:
        """Return each row's membership in each cluster. A row on a centre belongs wholly to it."""
        problem, centers = self._against(self._new_data(X))
        return alternation.shares(problem.data, alternation.around(centers, self.fuzziness_))


def _report_merging(fit: Fuzzy, asked: float) -> None:
    k = len(fit.merged)
    if fit.collapsed:
        message = (
            f"Centres have merged at fuzziness={fit.fuzziness:g}: only {fit.distinct} of the "
            f"n_clusters={k} are distinct and have rows; see merged_. "
            "Lower fuzziness or n_clusters."
        )
    elif fit.fuzziness < asked:
        message = (
            f"Centres merged at fuzziness={asked:g}, so it was lowered to {fit.fuzziness:g}. "
            "Pass that value to go there at once."
        )
    else:
        return
    notices.warn(message, ConvergenceWarning, stacklevel=4)
