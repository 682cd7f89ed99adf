"""Assigning the rows of a block by following the splits of a hierarchy."""

from typing import NamedTuple

import numpy as np

from fastclust.backends import Assignment, Backend, Cut
from fastclust.backends.cpu.ranking import ArrayRanking
from fastclust.data import UNIT_WEIGHTS, Block, InMemory
from fastclust_kernels.arrays import F64, I64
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


def _replay(data: InMemory, splits: Splits, backend: Backend) -> _Known:
    members = [np.arange(data.shape[0]), *[np.arange(0)] * (len(splits.parents) - 1)]
    for born, (parent, pair) in enumerate(zip(splits.parents[1:], splits.pairs, strict=False), 1):
        if len(rows := members[parent]):
            part = data if born == 1 else InMemory(data.take(rows))
            second = backend.assign(part.whole(), pair, 2).nearest() == 1
            members[parent], members[born] = rows.compress(~second), rows.compress(second)
    return _Known(splits, members)


class Routes(ArrayRanking):
    """A block's rows, with their distances to the centres of the clusters that they reach."""

    def __init__(self, block: Block, centers: F64, splits: Splits, backend: Backend) -> None:
        self._rows, self._centers, self._backend = InMemory(block.X), centers, backend
        known = block.memo.get("routes")
        if not (known and all(map(np.array_equal, known.splits, splits))):
            known = _replay(InMemory(block.X), splits, backend)
        self._filled = [(j, rows) for j, rows in enumerate(known.members) if len(rows)]
        self._known = block.memo["routes"] = known
        labels = np.empty(block.n, np.int32)
        for j, rows in self._filled:
            labels[rows] = j
        super().__init__(block, labels, known.distances)

    def _exact_from(self, floor: float, step: int = 1) -> F64:
        """Distances take a pass over the rows, and only trimming and scores need them."""
        if not np.array_equal(self._known.centers, self._centers):
            distances = np.empty(self._block.n)
            for j, rows in self._filled:
                distances[rows] = self._cluster(j, rows).distances()
            known = self._known._replace(centers=self._centers, distances=distances)
            self._known = self._block.memo["routes"] = known
        return self._known.distances

    def _cluster(self, j: int, rows: I64, weights: F64 = UNIT_WEIGHTS) -> Assignment:
        block = InMemory(self._rows.take(rows), weights).whole()
        return self._backend.assign(block, self._centers[j : j + 1], 2)

    def sums(self, cut: Cut) -> F64:
        block, (k, d) = self._block, self._centers.shape
        kept, sums = block.row_weights, np.zeros((k, HEAD + d))
        if cut.trims:
            kept = cut.counted_from(block.start).kept_weights(self.distances(), kept)
        for j, rows in self._filled:
            sums[j] = self._cluster(j, rows, kept[rows]).sums(Cut())[0]
        return sums


def remember(block: Block, splits: Splits, members: list[I64]) -> None:
    """Take what was found while making the splits, which saves repeating them."""
    block.memo["routes"] = _Known(splits, members)
