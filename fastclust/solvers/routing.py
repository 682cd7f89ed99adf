"""Clusters that nest: each row follows the splits of a hierarchy, instead of its nearest centre."""

import functools
from typing import Any

import numpy as np

from fastclust.backends.choice import backend_in_memory
from fastclust.backends.cpu.routes import Routes, remember
from fastclust.backends.cpu.routes import Splits as Splits
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.layout import HEAD


class Routed(Problem):
    """A problem whose rows are assigned by ``splits``, wherever the centres stand."""

    def __init__(self, problem: Problem, splits: Splits) -> None:
        vars(self).update(vars(problem.replace()))
        self.splits, self._in_memory = splits, backend_in_memory(self.metric)

    def assigning(self, centers: Any) -> Any:
        return functools.partial(
            Routes, centers=centers, splits=self.splits, backend=self._in_memory
        )

    def remember(self, members: list[I64], centers: F64, distances: F64) -> None:
        """Take what was found while making the splits, which saves repeating them."""
        remember(self.data.whole(), self.splits, members, centers, distances)

    def recentred(self, solution: Solution) -> Solution:
        """Move each centre to the mean of its kept rows, or without any, onto its nearest row."""
        routes = self.assigning(solution.centers)(self.data.whole())
        weights = np.where(solution.sizes > 0, solution.sizes, np.inf)
        centers = solution.centers + solution.sums[:, HEAD:] / weights[:, None]
        labels: I32 = routes.nearest()
        for j in solution.empty:
            if len(rows := np.flatnonzero((labels == j) & (self.data.row_weights > 0))):
                centers[j] = self.centers_at(rows[[routes.distances()[rows].argmin()]])[0]
        return self.evaluate(centers.astype(self.data.dtype).astype(np.float64))
