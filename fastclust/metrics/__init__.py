"""How far a row is from a centre: one module for each metric."""

from fastclust.metrics.base import Cut, Metric, Tracker
from fastclust.metrics.euclidean import EUCLIDEAN
from fastclust.metrics.sparse import euclidean_for

__all__ = ["EUCLIDEAN", "Cut", "Metric", "Tracker", "euclidean_for"]
