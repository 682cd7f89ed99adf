"""Clusters that nest: each row follows the splits of a hierarchy, instead of its nearest centre."""

import functools
from typing import Any

import numpy as np

from fastclust.backends.choice import backend_in_memory
from fastclust.backends.routes import Routes, remember
from fastclust.backends.routes import Splits as Splits
from fastclust.engine.descent import as_published
from fastclust.engine.problem import Problem
from fastclust.engine.repair import refilled
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I64


class Routed(Problem):
    """A problem whose rows are assigned by ``splits``, wherever the centres stand."""

    def __init__(self, problem: Problem, splits: Splits) -> None:
        super().__init__(problem.data, problem.k, problem.m, 2, problem.metric, problem.report)
        self.splits, self._in_memory = splits, backend_in_memory(self.metric)

    def assigning(self, centers: Any) -> Any:
        return functools.partial(
            Routes, centers=centers, splits=self.splits, backend=self._in_memory
        )

    def remember(self, members: list[I64]) -> None:
        """Take what was found while making the splits, which saves repeating them."""
        remember(self.data.whole(), self.splits, members)

    def recentred(self, solution: Solution) -> Solution:
        """Move each centre to the mean of its kept rows, or without any, onto its nearest row."""
        centers = as_published(self, self.means(solution))
        return refilled(
            self.evaluate(centers), self._onto_own_rows, lambda at, _: self.evaluate(at)
        )

    def _onto_own_rows(self, solution: Solution) -> tuple[I64, F64]:
        """No other row can reach an empty cluster, so its centre goes to the nearest of its own."""
        routes = self.assigning(solution.centers)(self.data.whole())
        labels, distances = routes.nearest(), routes.distances()
        rows = np.flatnonzero(np.isin(labels, solution.empty) & (self.data.row_weights > 0))
        rows = rows[distances[rows].argsort(kind="stable")]
        clusters, nearest = np.unique(labels[rows], return_index=True)
        return clusters, self.centers_at(rows[nearest])
