"""Estimators whose model is a set of centres: publishing a solution, and predicting from it."""

import math
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import validate_data

from fastclust.backends import Cut
from fastclust.data import Block, Data, as_matrix, header_of
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.estimators.base import Clusterer
from fastclust.metrics import Metric
from fastclust.outliers.threshold import finite_cut
from fastclust.support import notices, parameters
from fastclust.support.limits import check_memory
from fastclust.support.work import tables
from fastclust_kernels.arrays import Floats
from fastclust_kernels.layout import HEAD


def _distances(block: Block, metric: Metric, centers: Any) -> Floats:
    table = np.empty((block.n, len(centers)), block.X.dtype)
    for rows in tables(block.n, len(centers)):
        table[rows] = metric.distances(block.X[rows], centers)
    return table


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
        self.inertia_, self.threshold_ = solution.cost, solution.cut.threshold
        self._warn_of_empty(problem, solution)

    def _publish_labels(self, problem: Problem, solution: Solution) -> None:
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
        return Problem(data, len(centers), 0.0, self._power(), self._metric(data)), centers

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if that is farther than ``threshold_``."""
        return self._labels_in(self._against(self._new_data(X))[0])

    def _labels_in(self, sample: Problem) -> Any:
        return sample.labels_at(self._centers(), Cut.at(self._threshold()))

    def score_samples(self, X: Any) -> Any:
        """Return minus each row's distance to its nearest centre: lower is more outlying."""
        problem, centers = self._against(self._new_data(X))
        return -problem.distances(centers)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the cost of ``X``, without the same share of outliers as in the fit."""
        problem, centers = self._against(self._new_data(X, sample_weight))
        problem.m = self._outlier_share * problem.data.total_weight
        return -problem.evaluate(centers).cost

    def transform(self, X: Any) -> Any:
        """Return the distance from each row to each centre."""
        problem, centers = self._against(self._new_data(X))
        data = problem.data
        size = 0 if data.lazy else data.shape[0] * problem.k * data.dtype.itemsize
        check_memory(size, "The table of distances", "Transform fewer rows at a time.")
        return data.per_row(_distances, problem.metric, centers, dtype=data.dtype, width=problem.k)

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
