"""What KMeans and MiniBatchKMeans share: a choice of metric."""

from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Data
from fastclust.data.directions import to_unit_length
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.engine.sphere import OnSphere, unit_centers
from fastclust.estimators.centers import CenterClusterer
from fastclust.estimators.serving import Prepare, as_centers, prepare_euclidean
from fastclust.metrics.prepared.sphere import UnitCenters, rounding_of_chords
from fastclust.support import parameters
from fastclust.thresholds.centers import MeanDirections, Means


def _prepare_directions(centers: Any) -> UnitCenters:
    if len(zeros := np.flatnonzero(~(matrix := as_centers(centers)).any(axis=1))):
        raise ValueError(f"Row {zeros[0]} of cluster_centers_ is all zeros, and has no direction.")
    return UnitCenters(unit_centers(matrix), np.asarray(centers).dtype)


_PREPARE: dict[str, Prepare] = {"euclidean": prepare_euclidean, "cosine": _prepare_directions}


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

    def _preparer(self) -> Prepare | None:
        return _PREPARE.get(self.metric) if isinstance(self.metric, str) else None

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
        cut = sample.cut_at(self._threshold())
        if self.metric == "cosine":
            dtypes = sample.data.dtype, np.asarray(self.cluster_centers_).dtype
            cut = Cut.at(cut.threshold + rounding_of_chords(*dtypes))
        return sample.labels_at(self._centers(), cut)

    def _as_means(self, solution: Solution) -> Means:
        return (Means if self.metric == "euclidean" else MeanDirections).of(solution)
