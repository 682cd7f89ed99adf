"""A clustering problem, and the exact evaluation of centres on it."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclust.data import Block, Data, InMemory
from fastclust.engine.boundary import Reading
from fastclust.engine.trimming import Band, Track, find_cut
from fastclust.metrics import EUCLIDEAN, Cut, Metric, Tracker
from fastclust.support.progress import Report, silent
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.runtime.jit import at_most
from fastclust_kernels.update.sums import COST, COUNT, WEIGHT

_SHORT_PASS = 1e5  # multiply-adds


class Solution(NamedTuple):
    """Centres, and what they give on every row of a problem."""

    centers: Any
    cost: float
    cut: Cut
    sums: F64
    """Totals over each cluster's kept rows; see ``fastclust_kernels.update.sums``."""
    n_iter: int = 0

    @property
    def sizes(self) -> F64:
        """Each cluster's kept weight."""
        return self.sums[:, WEIGHT]

    @property
    def empty(self) -> I64:
        """The clusters without a kept row."""
        clusters: I64 = (self.sums[:, COUNT] == 0).nonzero()[0]
        return clusters


def _tally(block: Block, at: Reading, cut: Cut) -> F64:
    if (known := at.tally(block, cut)) is not None:
        return known
    tracker = at.metric.track(block, at.centers)
    if cut.row >= 0:  # the tracker that found the cut may have been lost
        tracker.refresh(block, cut.threshold)
    return tracker.tally(block, at.power, cut)


def labels_within(block: Block, tracker: Tracker, cut: Cut) -> I32:
    """A block's labels, with -1 for the rows beyond the cut."""
    labels = tracker.labels.copy()
    if cut.row >= 0:
        tracker.refresh(block, cut.threshold)
        far = np.flatnonzero(tracker.distances >= cut.threshold)
        beyond = (tracker.distances[far] > cut.threshold) | (far > cut.row - block.start)
        labels[far[beyond]] = -1
    return labels


def _labels(block: Block, at: Reading, cut: Cut) -> I32:
    if (known := at.labels(block, cut)) is not None:
        return known
    return labels_within(block, at.metric.track(block, at.centers), cut)


@dataclasses.dataclass
class Problem:
    """Choose ``k`` centres and drop weight ``m``, to minimise the sum of distances ** ``power``."""

    data: Data
    k: int
    m: float = 0.0
    power: int = 2
    metric: Metric = EUCLIDEAN
    report: Report = silent
    source_rows: I64 | None = None
    """For a problem on some of the user's rows, which ones they are."""
    source_count: int = 0
    """How many rows those were chosen from."""
    _band: Band | None = dataclasses.field(default=None, init=False)

    def replace(self, **changes: Any) -> "Problem":
        return dataclasses.replace(self, **changes)

    def on_rows(self, rows: I64, weights: F64, m: float) -> "Problem":
        """The same problem on a copy of some rows, in memory."""
        data = InMemory(self.data.take(rows), weights)
        count = self.source_count or self.data.shape[0]
        return self.replace(data=data, m=m, source_rows=self.sources(rows), source_count=count)

    @property
    def shrinkage(self) -> float:
        """The user's rows for each of this problem's."""
        return max(1.0, self.source_count / self.data.shape[0])

    def sparing_threads(self) -> contextlib.AbstractContextManager[None]:
        """Use one thread if a pass is too short to repay waking another, or waiting for it."""
        n, d = self.data.shape
        return at_most(1) if n * self.k * (d + 8) < _SHORT_PASS else contextlib.nullcontext()

    def sources(self, rows: I64) -> I64:
        """Translate this problem's row numbers into the user's."""
        return rows if self.source_rows is None else self.source_rows[rows]

    def centers_at(self, rows: I64) -> Any:
        return self.metric.as_centers(self.data.take(rows), self.sources(rows))

    def tracking(self, centers: Any) -> Track:
        """A function, fit for ``data.map``, that gives a block's tracker at ``centers``."""
        return functools.partial(self.metric.track, centers=centers)

    def evaluate(self, centers: Any) -> Solution:
        """Assign, trim and sum all rows. ``centers`` must not be changed in place afterwards."""
        if not (centers.flags.c_contiguous and centers.flags.writeable):
            centers = centers.copy()
        at = Reading(self.metric, centers, self.power)
        lister = at.members if self.data.rereads else None
        cut, self._band = find_cut(self.data, self.tracking(centers), self.m, self._band, lister)
        sums = self.total(_tally, at, cut)
        cost = float(sums[:, COST].sum())
        return Solution(centers, max(cost, 0.0) if cost < math.inf else math.inf, cut, sums)

    def total(self, function: Callable[..., F64], *args: Any) -> F64:
        """Add up an array over the blocks, in order."""
        return functools.reduce(np.add, self.data.map(function, *args))

    def labels(self, solution: Solution) -> Any:
        """Each row's cluster, or -1 if it is wholly dropped."""
        at = Reading(self.metric, solution.centers, self.power)
        return self.data.labels(_labels, at, solution.cut, last_tie=solution.cut.row)
