"""How far a row is from a centre: one module for each metric."""

from fastclust.metrics.base import Metric
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust.metrics.sparse import euclidean_for

__all__ = ["EUCLIDEAN", "Metric", "euclidean_for"]
