"""What KMeans and MiniBatchKMeans share: a choice of metric, and quick answers for a few rows."""

from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Data
from fastclust.data.directions import to_unit_length
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.engine.sphere import OnSphere
from fastclust.estimators.centers import CenterClusterer
from fastclust.metrics import EUCLIDEAN
from fastclust.outliers.held_out import MeanDirections, Means
from fastclust.support import parameters


class MeansClusterer(CenterClusterer):
    _takes_sparse = True

    metric: str

    def _pose(self, data: Data, k: int) -> Problem:
        if parameters.choice("metric", self.metric, ["euclidean", "cosine"]) == "euclidean":
            return super()._pose(data, k)
        return OnSphere(data, k, allows_zeros=self._wants_outliers)

    def _pose_new(self, data: Data, k: int) -> Problem:
        """A new row without a direction is an outlier, and does not fail its batch."""
        if self.metric == "cosine":
            return OnSphere(data, k, allows_zeros=True)
        return self._pose(data, k)

    def _complete_given_centers(self) -> None:
        if self.metric != "cosine":
            return
        centers = self.cluster_centers_
        directions, zeros = to_unit_length(centers)
        if len(zeros):
            raise ValueError(
                f"Row {zeros[0]} of centers is all zeros, so it has no direction for "
                "metric='cosine'."
            )
        sizes = np.abs(centers).max(axis=1).astype(np.float64)
        extreme = (sizes < 1e-150) | (sizes > 1e150)  # their lengths could not be squared
        centers[extreme] = directions[extreme]

    def _labels_in(self, sample: Problem) -> Any:
        """Directions are rounded to their rows' dtype, which may not be that of the fit."""
        cut = sample.cut_at(self._threshold())
        if self.metric == "cosine":
            dtypes = sample.data.dtype, np.asarray(self.cluster_centers_).dtype
            rounding = np.finfo(np.float32 if np.float32 in dtypes else np.float64).eps
            cut = Cut.at(cut.threshold + 2 * float(rounding))
        return sample.labels_at(self._centers(), cut)

    def _as_means(self, solution: Solution) -> Means:
        return (Means if self.metric == "euclidean" else MeanDirections).of(solution)

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if that is farther than ``threshold_``."""
        fitted = vars(self)
        plain = type(X) is np.ndarray and "feature_names_in_" not in fitted
        if plain and self.metric == "euclidean":
            labels = EUCLIDEAN.labels_of_few(X, fitted.get("cluster_centers_"), self._threshold())
            if labels is not None:
                return labels
        return super().predict(X)
