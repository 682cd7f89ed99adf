"""From an estimator's ``metric`` parameter to a ``Metric``."""

from typing import Any

from fastclust.metrics.angular import Cosine, Haversine
from fastclust.metrics.base import Metric
from fastclust.metrics.coordinatewise import CHEBYSHEV, HAMMING, MANHATTAN
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust.metrics.function import Function
from fastclust.metrics.precomputed import Precomputed

NAMED = {
    metric.name: metric
    for metric in (EUCLIDEAN, MANHATTAN, CHEBYSHEV, Cosine(), HAMMING, Haversine(), Precomputed())
}


def as_metric(metric: Any) -> Metric:
    if callable(metric):
        return Function(metric)
    if not isinstance(metric, str) or metric not in NAMED:
        raise ValueError(
            f"metric must be a function or one of {', '.join(map(repr, NAMED))}, got {metric!r}."
        )
    return NAMED[metric]
