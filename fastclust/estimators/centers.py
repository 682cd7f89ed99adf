"""Estimators whose model is a set of centres: fitting them, and publishing the solution."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from fastclust.data import Data, InMemory, as_matrix, header_of
from fastclust.data.magnitudes import check_magnitudes
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.estimators.serving import CenterServer
from fastclust.support import notices, parameters
from fastclust.support.limits import check_memory
from fastclust.thresholds.centers import Means, threshold_for_new_rows
from fastclust.thresholds.lifting import finite_cut
from fastclust_kernels.layout import HEAD


class CenterClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, CenterServer):  # type: ignore[misc]
    """A subclass provides its parameters and ``_solve``."""

    _stored: ClassVar[tuple[str, ...]] = (*CenterServer._stored, "cluster_centers_")

    def _solve(self, problem: Problem, rng: np.random.Generator) -> Solution:
        """Check the subclass's own parameters and call its solver."""
        raise NotImplementedError

    def _check_size(self, data: Data, k: int) -> None:
        what = f"n_clusters={k:,} with {data.width:,} columns"
        check_memory(
            48.0 * k * (HEAD + data.width), what, "Lower n_clusters, or use fewer columns."
        )
        super()._check_size(data, k)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres and the outliers.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows. They are never written to.
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            Weights act like repeated rows, so outliers are counted in weight.
        """
        with self._fitting(X, sample_weight, y) as (problem, rng):
            solution = self._solve(problem, rng)
            self._publish(problem, self._publish_centers(problem, solution))
            self.n_iter_ = solution.n_iter
        return self

    @classmethod
    def from_centers(cls, centers: Any, threshold: float = math.inf, **params: Any) -> Self:
        """Return a model that predicts from given centres, with no fit.

        Parameters
        ----------
        centers : array-like of shape (n_clusters, n_features)
            They are copied. The column names of a frame become ``feature_names_in_``.
        threshold : float, default=inf
            ``predict`` gives -1 to rows that are farther than this from their nearest centre.
        **params
            Further parameters of the constructor, such as ``metric``.
        """
        matrix = as_matrix(centers, "centers").copy()
        if params.setdefault("n_clusters", len(matrix)) != len(matrix):
            raise ValueError(
                f"n_clusters={params['n_clusters']}, but centers has {len(matrix)} rows."
            )
        model = cls(**params)
        validate_data(model, header_of(centers), skip_check_array=True)
        finite = not (isinstance(threshold, Real) and threshold == math.inf)
        model.threshold_ = parameters.number("threshold", threshold) if finite else math.inf
        model.cluster_centers_, model.n_outliers_ = matrix, 0
        model._complete_given_centers()
        posed = model._pose(InMemory(model.cluster_centers_), len(matrix))
        if posed.metric.has_unit:
            check_magnitudes(posed.data, "centers")
        return model

    def _complete_given_centers(self) -> None:
        """Set whatever else the subclass stores, after ``from_centers``."""

    def _publish_centers(self, problem: Problem, solution: Solution) -> Solution:
        """Set ``cluster_centers_`` in the data's dtype, and return what exactly those give."""
        rounded = solution.centers.astype(problem.data.dtype, copy=False)
        if len(solution.empty) or not np.array_equal(rounded, solution.centers):
            solution = evaluate_repaired(problem, rounded.astype(np.float64))
        self.cluster_centers_ = solution.centers.astype(problem.data.dtype)
        return solution

    def _with_threshold(self, problem: Problem, solution: Solution) -> Solution:
        if not self._wants_outliers:
            return solution
        rank = problem.assigning(solution.centers)
        return solution.replace(cut=finite_cut(solution.cut, problem.data, rank))

    def _publish(self, problem: Problem, solution: Solution) -> None:
        solution = self._with_threshold(problem, solution)
        self._publish_labels(problem, solution)
        self._publish_figures(problem, solution.cost, self._for_new_rows(problem, solution))
        self._warn_of_empty(problem, solution)

    def _for_new_rows(self, problem: Problem, solution: Solution) -> float:
        """The threshold of the cut, lifted if the rows pulled their centres too close to tell."""
        if not self._wants_outliers:
            return solution.cut.threshold
        return threshold_for_new_rows(problem, solution, self._as_means(solution))

    def _as_means(self, solution: Solution) -> Means:
        """How the centres follow their rows."""
        return Means.of(solution)

    def _publish_figures(self, problem: Problem, cost: float, threshold: float) -> None:
        self.inertia_ = problem.published_cost(cost)
        self.threshold_ = float(problem.published(threshold)) if threshold < math.inf else math.inf

    def _publish_labels(self, problem: Problem, solution: Solution) -> None:
        with problem.sparing_threads():
            self.labels_ = problem.labels(solution)

    def _warn_of_empty(self, problem: Problem, solution: Solution) -> None:
        if len(solution.empty):
            notices.warn(
                f"Only {problem.k - len(solution.empty)} of the n_clusters={problem.k} clusters "
                "have rows, because there are no more distinct rows to keep: the rest are "
                "duplicates, outliers or have no weight.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit, then return the distance from each row to each centre."""
        return self.fit(X, y, sample_weight).transform(X)

    @property
    def _n_features_out(self) -> int:
        return len(self._centers())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
