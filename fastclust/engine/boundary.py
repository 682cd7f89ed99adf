"""One reading of a block for both the cut and the sums, where readings are dear.

The rows nearer than the band that should hold the cut are summed at once. The few inside it, the
*fringe*, are copied to the block's memo. They settle a narrower band, the sums and the labels.
"""

from typing import Any, NamedTuple

import numpy as np

from fastclust.data import Block
from fastclust.engine.trimming import Band, Members, members_of
from fastclust.metrics import Cut, Metric
from fastclust_kernels.arrays import F64, I32, frozen

_LARGEST_SHARE = 0.5


class _Fringe(NamedTuple):
    key: tuple[str, int]
    centers: Any
    band: Band
    members: Members
    rows: Block
    inner: F64
    """The sums of the rows below the band."""


class Reading(NamedTuple):
    """Centres at which a block is read. ``tally`` and ``labels`` are None without a fringe."""

    metric: Metric
    centers: Any
    power: int

    def _recall(self, block: Block, low: float, high: float) -> _Fringe | None:
        fringe: _Fringe | None = block.memo.get("fringe")
        if fringe is None or fringe.key != (self.metric.name, self.power):
            return None
        covers = fringe.band[0] <= low and high <= fringe.band[1] and low < np.inf
        return fringe if covers and np.array_equal(fringe.centers, self.centers) else None

    def members(self, block: Block, band: Band) -> Members:
        """``trimming.members_of``, from the fringe, or else leaving a fringe behind."""
        if fringe := self._recall(block, *band):
            rows, distances, above = fringe.members
            inside = (band[0] <= distances) & (distances <= band[1])
            above += float(block.weights_at(rows[distances > band[1]]).sum())
            return Members(rows[inside], distances[inside], above)
        block.memo.pop("fringe", None)
        block.memo.pop("labels", None)
        tracker = self.metric.track(block, self.centers)
        rows, distances, above = members_of(block, band, lambda block: tracker)
        members = Members(rows.copy(), distances, above)  # a view would hold on to a whole column
        if len(rows) <= _LARGEST_SHARE * block.n and band[0] < np.inf:
            weights = frozen(block.weights[rows]) if len(block.weights) else block.weights
            block.memo["fringe"] = _Fringe(
                (self.metric.name, self.power), self.centers, band, members,
                Block(frozen(block.X[rows]), weights, 0, {}),
                tracker.tally(block, self.power, Cut(band[0], block.start - 1)),
            )  # fmt: skip
            labels = tracker.counted.astype(np.min_scalar_type(-len(self.centers)))
            labels[rows] = tracker.labels[rows]
            block.memo["labels"] = labels
        return members

    def tally(self, block: Block, cut: Cut) -> F64 | None:
        fringe = self._recall(block, cut.threshold, cut.threshold)
        if fringe is None:
            return None
        if not fringe.rows.n:
            return fringe.inner
        rows, boundary = fringe.members.rows, cut.row - block.start
        place = int(np.searchsorted(rows, boundary)) if boundary >= 0 else -1
        tracker = self.metric.track(fringe.rows, self.centers)
        fringe.rows.memo.clear()
        tracker.refresh(fringe.rows)
        return fringe.inner + tracker.tally(fringe.rows, self.power, cut._replace(row=place))

    def labels(self, block: Block, cut: Cut) -> I32 | None:
        fringe = self._recall(block, cut.threshold, cut.threshold)
        if fringe is None or "labels" not in block.memo:
            return None
        labels: I32 = block.memo["labels"].astype(np.int32)
        rows, distances, _ = fringe.members
        tied = (distances == cut.threshold) & (rows > np.int64(cut.row - block.start))
        labels[rows[(distances > cut.threshold) | tied]] = -1
        return labels
