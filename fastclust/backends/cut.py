"""The rule that separates kept rows from outliers.

Rows are ordered by distance, and tied rows by their number. Weight ``m`` is dropped from the far
end, so at most one row, the *boundary row*, keeps a part of its weight.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, Bools, frozen
from fastclust_kernels.trim import select
from fastclust_kernels.trim.select import allowance as allowance

_PAST_EVERY_ROW = 2**62


class Cut(NamedTuple):
    """The boundary row's distance, its number and the weight that it keeps.

    The default keeps everything.
    """

    threshold: float = math.inf
    row: int = _PAST_EVERY_ROW
    kept: float = 0.0

    @classmethod
    def among(cls, distances: F64, weights: F64, m: float, floor: float = 0.0) -> "Cut":
        """The cut that drops weight ``m``. A ``floor`` just below its threshold saves time."""
        return cls.last_kept(distances, weights, m, floor) if m else cls()

    @classmethod
    def last_kept(cls, distances: F64, weights: F64, m: float, floor: float = 0.0) -> "Cut":
        """``among``, but with a boundary row even if there is nothing to drop."""
        threshold, row, kept = select.cut(frozen(distances), frozen(weights), m, floor)
        if row < 0:  # rounding left no weight to keep
            row = int(distances.argmin())
            threshold = float(distances[row])
        return cls(threshold, row, kept)

    @classmethod
    def at(cls, threshold: float) -> "Cut":
        """Keep every row up to and including ``threshold``."""
        return cls(threshold)

    @classmethod
    def below(cls, threshold: float) -> "Cut":
        """Keep every row that is nearer than ``threshold``."""
        return cls(threshold, -1)

    @property
    def trims(self) -> bool:
        return self != _KEEP_ALL

    def counted_from(self, start: int) -> "Cut":
        """The same cut, for a block whose first row has the number ``start``."""
        return Cut(self.threshold, self.row - start, self.kept)

    def without_boundary(self) -> "Cut":
        """The cut that keeps just the rows before the boundary row."""
        return Cut(self.threshold, self.row - 1, math.inf) if self.trims else self

    def keeps(self, distances: F64, rows: Any = None) -> Bools:
        """Which rows keep any weight. ``rows`` are their numbers, by default 0, 1, 2 and so on."""
        later = slice(max(self.row + 1, 0), None) if rows is None else rows > np.int64(self.row)
        kept: Bools = distances <= self.threshold
        kept[later] = distances[later] < self.threshold
        return kept

    def kept_weights(self, distances: F64, weights: F64, rows: Any = None) -> F64:
        """The weight that each row keeps."""
        own = slice(max(self.row, 0), max(self.row + 1, 0))  # empty if it is in another block
        boundary = own if rows is None else rows == np.int64(self.row)
        kept: F64 = np.where(self.keeps(distances, rows), weights, 0.0)
        kept[boundary] = np.minimum(kept[boundary], self.kept)
        return kept


_KEEP_ALL = Cut()
