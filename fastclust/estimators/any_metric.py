"""Estimators that choose rows as centres, and so work with any distance."""

from typing import Any, ClassVar

import numpy as np

from fastclust.data import Data, InMemory
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.serving import Prepare, as_centers, prepare_euclidean
from fastclust.metrics import Metric
from fastclust.metrics.lookup import as_metric
from fastclust.metrics.prepared.cosine import CosineCenters
from fastclust.thresholds.centers import Means, Medoids
from fastclust_kernels.arrays import I64


def _prepare_cosine(centers: Any) -> CosineCenters:
    return CosineCenters(as_centers(centers))


_PREPARE: dict[str, Prepare] = {"euclidean": prepare_euclidean, "cosine": _prepare_cosine}
"""The other metrics read the centres as they lie, so they have nothing to prepare."""


class AnyMetricClusterer(CenterClusterer):
    """A subclass's ``_solve`` sets ``medoid_indices_``."""

    _stored: ClassVar[tuple[str, ...]] = (*CenterClusterer._stored, "medoid_indices_")

    metric: Any
    medoid_indices_: I64

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def _metric(self, data: Data) -> Metric:
        metric = as_metric(self.metric)
        if metric.restricts_rows:
            list(data.map(metric.check))
        return metric

    def _preparer(self) -> Prepare | None:
        return _PREPARE.get(self.metric) if isinstance(self.metric, str) else None

    def _problem(self, X: Any, sample_weight: Any) -> Problem:
        problem = super()._problem(X, sample_weight)
        n, d = problem.data.shape
        if self._precomputed and n != d:
            raise ValueError(f"metric='precomputed' needs a square X, got shape {(n, d)}.")
        return problem

    def _centers_are_rows(self) -> bool:
        """Whether the problem is to choose rows, and not any points."""
        return True

    def _as_means(self, solution: Solution) -> Means:
        return (Medoids if self._centers_are_rows() else Means).of(solution)

    def _complete_given_centers(self) -> None:
        if self._precomputed:
            raise ValueError("from_centers needs centres with features, not metric='precomputed'.")
        self._metric(InMemory(self.cluster_centers_))
        self.medoid_indices_ = np.arange(len(self.cluster_centers_))

    def _publish_centers(self, problem: Problem, solution: Solution) -> Solution:
        self.cluster_centers_ = problem.data.take(self.medoid_indices_)
        return solution

    def _centers(self) -> Any:
        if not self._precomputed:
            return super()._centers()
        rows, n = np.array(self.medoid_indices_, np.int64), self.n_features_in_
        if rows.shape != np.shape(self.cluster_centers_)[:1] or ((rows < 0) | (rows >= n)).any():
            raise ValueError(f"medoid_indices_ must hold a row below {n} for each cluster.")
        return rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._precomputed
        return tags
