"""Clusters that nest: each row follows the splits of a hierarchy, instead of its nearest centre."""

import functools
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.cpu.ranking import ArrayRanking
from fastclust.data import UNIT_WEIGHTS, Block, InMemory
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import Metric
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.layout import HEAD


class Splits(NamedTuple):
    """Cluster ``j`` took the rows of ``parents[j]`` that are nearer to ``pairs[j - 1, 1]``."""

    parents: I64
    pairs: F64
    """(splits, 2, d). There are fewer than k - 1 if the rows could not be split any further."""


class _Known(NamedTuple):
    """What a block's memo holds."""

    splits: Splits
    members: list[I64]
    """Each cluster's rows."""
    centers: F64 = np.empty(0)
    distances: F64 = np.empty(0)


def _replay(data: InMemory, splits: Splits, metric: Metric) -> _Known:
    members = [np.arange(data.shape[0]), *[np.arange(0)] * (len(splits.parents) - 1)]
    for born, (parent, pair) in enumerate(zip(splits.parents[1:], splits.pairs, strict=False), 1):
        if len(rows := members[parent]):
            part = Problem(data if born == 1 else InMemory(data.take(rows)), 2, metric=metric)
            second = part.assign(pair).nearest() == 1
            members[parent], members[born] = rows.compress(~second), rows.compress(second)
    return _Known(splits, members)


class _Routes(ArrayRanking):
    """A block's rows, with their distances to the centres of the clusters that they reach."""

    def __init__(self, block: Block, centers: F64, splits: Splits, metric: Metric) -> None:
        self._rows, self._centers, self._metric = InMemory(block.X), centers, metric
        known = block.memo.get("routes")
        if not (known and all(map(np.array_equal, known.splits, splits))):
            known = _replay(InMemory(block.X), splits, metric)
        self._filled = [(j, rows) for j, rows in enumerate(known.members) if len(rows)]
        if not np.array_equal(known.centers, centers):
            known = known._replace(centers=centers, distances=np.empty(block.n))
            for j, rows in self._filled:
                known.distances[rows] = self._cluster(rows).distances(centers[j : j + 1])
        block.memo["routes"], labels = known, np.empty(block.n, np.int32)
        for j, rows in self._filled:
            labels[rows] = j
        super().__init__(block, labels, known.distances)

    def _cluster(self, rows: I64, weights: F64 = UNIT_WEIGHTS) -> Problem:
        return Problem(InMemory(self._rows.take(rows), weights), 1, metric=self._metric)

    def sums(self, cut: Cut) -> F64:
        block, (k, d) = self._block, self._centers.shape
        kept = cut.counted_from(block.start).kept_weights(self.distances(), block.row_weights)
        sums = np.zeros((k, HEAD + d))
        for j, rows in self._filled:
            sums[j] = self._cluster(rows, kept[rows]).sums(self._centers[j : j + 1], Cut())[0]
        return sums


class Routed(Problem):
    """A problem whose rows are assigned by ``splits``, wherever the centres stand."""

    def __init__(self, problem: Problem, splits: Splits) -> None:
        vars(self).update(vars(problem.replace()))
        self.splits = splits

    def assigning(self, centers: Any) -> Any:
        return functools.partial(_Routes, centers=centers, splits=self.splits, metric=self.metric)

    def remember(self, members: list[I64], centers: F64, distances: F64) -> None:
        """Take what was found while making the splits, which saves repeating them."""
        self.data.whole().memo["routes"] = _Known(self.splits, members, centers, distances)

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
