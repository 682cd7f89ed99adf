"""Estimators whose model is a set of centres: publishing a solution, and predicting from it."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from fastclust.data import Block, Data, InMemory, as_matrix, header_of
from fastclust.data.magnitudes import check_magnitudes
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.estimators.base import Clusterer
from fastclust.metrics import Metric
from fastclust.outliers.held_out import Means, threshold_for_new_rows
from fastclust.outliers.threshold import finite_cut
from fastclust.support import notices, parameters
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64, Floats
from fastclust_kernels.layout import HEAD


def _table(block: Block, metric: Metric, centers: Any) -> Floats:
    return metric.table(block.X, centers)


def _nearest(block: Block, metric: Metric, centers: Any, count: int) -> F64:
    return np.hstack(metric.nearest(block.X, centers, count))


class CenterClusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):  # type: ignore[misc]
    """A subclass provides its parameters and ``_solve``."""

    _stored: ClassVar[tuple[str, ...]] = (*Clusterer._stored, "cluster_centers_")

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
        rounded = solution.centers.astype(problem.data.dtype)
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

    def _centers(self) -> Any:
        """The fitted centres, as the metric takes them."""
        return np.array(self.cluster_centers_, dtype=np.float64, order="C")

    def _against(self, data: Data) -> tuple[Problem, Any]:
        """The problem that new rows pose to the fitted centres, and those centres."""
        centers = self._centers()
        shape = np.shape(getattr(self, "cluster_centers_", np.empty((1, data.width))))
        if len(shape) != 2 or not shape[0] or shape[1] != data.width:
            raise ValueError(f"cluster_centers_ has shape {shape}, but X has {data.width} columns.")
        problem = self._pose_new(data, len(centers))
        return problem, problem.admissible(centers)

    def _pose_new(self, data: Data, k: int) -> Problem:
        """``_pose``, for rows that are given after the fit."""
        return self._pose(data, k)

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if that is farther than ``threshold_``."""
        return self._labels_in(self._against(self._new_data(X))[0])

    def _labels_in(self, sample: Problem) -> Any:
        return sample.labels_at(self._centers(), sample.cut_at(self._threshold()))

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance to its nearest centre: lower is more outlying."""
        problem, centers = self._against(self._new_data(X))
        return -problem.published(problem.distances(centers))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of ``X``, without the same share of outliers as in the fit."""
        problem, centers = self._against(data := self._new_data(X, sample_weight))
        problem.drop(self._outlier_share * data.total_weight, limited=not self._wants_outliers)
        return -problem.published_cost(problem.evaluate(centers).cost)

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        problem, centers = self._against(self._new_data(X))
        data = problem.data
        size = 0 if data.lazy else data.shape[0] * problem.k * data.dtype.itemsize
        check_memory(size, "The table of distances", "Transform fewer rows at a time.")
        table = data.per_row(_table, problem.metric, centers, dtype=data.dtype, width=problem.k)
        return problem.published(table)

    def nearest_centers(self, X: Any, n: int = 1) -> tuple[Any, Any]:
        """Return each row's ``n`` nearest centres, the nearest first, without a table of all.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        n : int, default=1

        Returns
        -------
        distances : ndarray of shape (n_samples, n)
        indices : ndarray of shape (n_samples, n)
            Outliers too get their nearest centres. Ties go to the lower index.
        """
        problem, centers = self._against(self._new_data(X))
        data, n = problem.data, parameters.whole("n", n, 1, problem.k)
        size = 0 if data.lazy else 32.0 * data.shape[0] * n
        check_memory(size, "The nearest centres", "Lower n, or pass fewer rows at a time.")
        both = data.per_row(_nearest, problem.metric, centers, n, dtype=np.float64, width=2 * n)
        return problem.published(both[:, :n]).astype(data.dtype), both[:, n:].astype(np.int32)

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
