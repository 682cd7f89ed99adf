"""How far a row is from a centre: one module for each metric."""

from fastclust.metrics.base import Cut, Metric, Tracker
from fastclust.metrics.euclidean import EUCLIDEAN

__all__ = ["EUCLIDEAN", "Cut", "Metric", "Tracker"]
