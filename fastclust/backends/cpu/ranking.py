"""Trimming rows whose labels and distances are arrays in memory."""

import numpy as np

from fastclust.backends.cut import Cut
from fastclust.backends.protocol import Band, Members, Ranking
from fastclust.data import Block
from fastclust.support.work import stripe_count
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.trim import select


class ArrayRanking(Ranking):
    """The distances may be any scores that are not negative."""

    def __init__(self, block: Block, labels: I32, distances: F64) -> None:
        self._block, self._labels, self._distances = block, labels, distances

    def _exact_from(self, floor: float, step: int = 1) -> F64:
        """All distances. Only every ``step``-th must be exact, and only from ``floor`` up."""
        return self._distances

    def nearest(self) -> I32:
        return self._labels

    def distances(self, step: int = 1) -> F64:
        return self._exact_from(0.0, step)[::step]

    def in_band(self, band: Band) -> Members:
        block, distances = self._block, self._exact_from(band[0])
        stripes, rows = stripe_count(block.n), np.empty(block.n, np.int32)
        counts, above = np.empty(stripes, np.int64), np.empty(stripes)
        rows = rows[: select.survey(distances, block.weights, *band, rows, counts, above)]
        return Members(rows, distances[rows], float(above.sum()))

    def labels(self, cut: Cut) -> I32:
        threshold, row, _ = cut.counted_from(self._block.start)
        labels = np.empty_like(self._labels)
        if cut.trims:
            select.trimmed_labels(self._exact_from(threshold), self._labels, threshold, row, labels)
        else:
            select.copy_labels(self._labels, labels)
        return labels
