"""What KMeans and MiniBatchKMeans share: a choice of metric, and quick answers for a few rows."""

import math
from typing import Any

import numpy as np

from fastclust.data import Data
from fastclust.engine.problem import Problem
from fastclust.engine.sphere import OnSphere
from fastclust.estimators.centers import CenterClusterer
from fastclust.metrics import EUCLIDEAN
from fastclust.support import parameters


class MeansClusterer(CenterClusterer):
    _takes_sparse = True

    metric: str

    def _pose(self, data: Data, k: int) -> Problem:
        if parameters.choice("metric", self.metric, ["euclidean", "cosine"]) == "euclidean":
            return super()._pose(data, k)
        return OnSphere(data, k, self._wants_outliers or self._threshold() < math.inf)

    def predict(self, X: Any) -> Any:
        """Return each row's nearest centre, or -1 if that is farther than ``threshold_``."""
        fitted = vars(self)
        plain = type(X) is np.ndarray and "feature_names_in_" not in fitted
        if plain and self.metric == "euclidean":
            labels = EUCLIDEAN.labels_of_few(X, fitted.get("cluster_centers_"), self._threshold())
            if labels is not None:
                return labels
        return super().predict(X)
