"""A clustering problem, and the exact evaluation of centres on it."""

import contextlib
import copy
import functools
import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from fastclust.backends import Assignment, Backend, Cut, Ranking, Sampler
from fastclust.backends.choice import backend_for
from fastclust.data import Block, Data, InMemory
from fastclust.engine.solution import Solution
from fastclust.engine.trimming import Hint, find_cut
from fastclust.metrics import EUCLIDEAN, Metric
from fastclust.support import work
from fastclust.support.progress import Report, silent
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.layout import COST, HEAD

Assign = Callable[[Block], Assignment]
"""Assigns a block's rows to fixed centres. It can be sent to wherever the block is."""


def _sums(block: Block, assign: Assign, cut: Cut) -> F64:
    return assign(block).sums(cut)


def _distances(block: Block, assign: Assign) -> F64:
    return assign(block).distances().copy()


def block_labels(block: Block, rank: Callable[[Block], Ranking], cut: Cut) -> I32:
    return rank(block).labels(cut)


class Problem:
    """Choose ``k`` centres and drop weight ``m``, to minimise the sum of distances ** ``power``."""

    set_aside = 0.0
    """Weight that is dropped besides ``m``, and that ``data`` no longer has."""

    def __init__(
        self,
        data: Data,
        k: int,
        m: float = 0.0,
        power: int = 2,
        metric: Metric = EUCLIDEAN,
        report: Report = silent,
    ) -> None:
        self.data, self.k, self.m, self.power, self.metric = data, k, m, power, metric
        self.report = report
        self.backend: Backend = backend_for(data, metric)
        self.source_rows: I64 | None = None
        """For a problem on some of the user's rows, which ones they are."""
        self.shrinkage = 1.0
        """The user's rows for each of this problem's. Merging repeated rows does not raise it."""
        self._hint: Hint | None = None  # where the last cut lay

    def replace(self, **changes: Any) -> Self:
        """A copy with another ``k``, ``m``, ``power`` or ``report``."""
        changed = copy.copy(self)
        for name, value in changes.items():
            setattr(changed, name, value)
        changed._hint = None
        return changed

    def on_rows(self, rows: I64, weights: F64, m: float) -> Self:
        """The same problem on a copy of some rows, in memory."""
        return self.on_copy(self.data.take(rows), rows, weights, m)

    def on_copy(self, X: Any, rows: I64, weights: F64, m: float) -> Self:
        """``on_rows``, for a caller that already has the copy ``X``."""
        shrinkage = max(1.0, self.shrinkage * self.data.shape[0] / len(rows))
        changed = self.replace(m=m, source_rows=self.sources(rows), shrinkage=shrinkage)
        return changed.on_data(InMemory(X, weights))

    def on_data(self, data: Data) -> Self:
        """A copy with other rows, or the same ones in another form."""
        return self.replace(data=data, backend=backend_for(data, self.metric))

    @property
    def dropped_share(self) -> float:
        return self.m / self.data.total_weight

    @property
    def kept_weight(self) -> float:
        return self.data.total_weight - self.m

    @property
    def scan_work(self) -> float:
        """The work of comparing every row with every centre."""
        return work.scan_work(self.data.shape[0], self.k, self.data.shape[1])

    def sparing_threads(self) -> contextlib.AbstractContextManager[None]:
        """Use one thread, if a pass over these rows is too short to share.

        Bounds spare the passes of a descent about three quarters of their work.
        """
        n, d = self.data.shape
        return work.sparing_threads(work.scan_work(n, self.k + work.EXACT, d) / 4)

    def sources(self, rows: I64) -> I64:
        """Translate this problem's row numbers into the user's."""
        return rows if self.source_rows is None else self.source_rows[rows]

    def centers_at(self, rows: I64) -> Any:
        return self.metric.as_centers(self.data.take(rows), self.sources(rows))

    def assigning(self, centers: Any) -> Assign:
        return functools.partial(self.backend.assign, centers=centers, power=self.power)

    def total(self, function: Callable[..., F64], *args: Any) -> F64:
        """Add up an array over the blocks, in order."""
        return functools.reduce(np.add, self.data.map(function, *args))

    def sums(self, centers: Any, cut: Cut) -> F64:
        """The sums over each cluster's rows before a given cut."""
        return self.total(_sums, self.assigning(centers), cut)

    def evaluate(self, centers: Any) -> Solution:
        """Assign, trim and sum all rows. ``centers`` must not be changed in place afterwards."""
        centers = np.ascontiguousarray(centers)
        cut, self._hint = find_cut(self.data, self.assigning(centers), self.m, self._hint)
        sums = self.sums(centers, cut)
        cost = float(sums[:, COST].sum())
        return Solution(centers, max(cost, 0.0) if cost < math.inf else math.inf, cut, sums)

    def labels(self, solution: Solution) -> Any:
        """Each row's cluster, or -1 if it is wholly dropped."""
        return self.labels_at(solution.centers, solution.cut)

    def labels_at(self, centers: Any, cut: Cut) -> Any:
        return self.data.labels(block_labels, self.assigning(centers), cut, last_tie=cut.row)

    def distances(self, centers: Any) -> Any:
        """Each row's distance to its nearest centre."""
        return self.data.per_row(_distances, self.assigning(centers), dtype=np.float64)

    # A problem with constrained centres or another unit of distance overrides these.

    def drop(self, m: float, limited: bool = True) -> None:
        """Set the weight to drop. If it is ``limited``, ``set_aside`` may not exceed it."""
        self.m = m

    def means(self, solution: Solution) -> F64:
        """The mean of each cluster's kept rows, for k-means, or its centre if it has none."""
        sizes = solution.sizes
        means: F64 = solution.sums[:, HEAD:] / np.where(sizes > 0, sizes, np.inf)[:, None]
        means += solution.centers
        return means

    def admissible(self, centers: F64) -> F64:
        """The nearest centres that this problem allows, which are the same array if it does."""
        return centers

    def cost_of_means(self, cost: float) -> float:
        """What to expect of clusters that cost this much about their means."""
        return cost

    def published(self, distances: Any) -> Any:
        """Distances in the user's unit."""
        return distances

    def published_cost(self, cost: float) -> float:
        return cost

    def cut_at(self, threshold: float) -> Cut:
        """The cut at a threshold in the user's unit."""
        return Cut.at(threshold)

    # The rest need rows in memory.

    def assign(self, centers: Any) -> Assignment:
        return self.backend.assign(self.data.whole(), centers, self.power)

    def two_nearest(self, centers: Any) -> tuple[I32, F64, F64]:
        """Each row's nearest centre, its distance, and closely that of the second nearest."""
        return self.backend.two_nearest(self.data.whole(), centers)

    def sampler(self, centers: Any) -> Sampler:
        return self.backend.sampler(self.data.whole(), self.m, self.power, centers)

    def sampler_at(self, distances: F64, cap: float | None = None) -> Sampler:
        """A sampler from each row's known distance, by default capped where the cut lies."""
        return self.backend.sampler_at(self.data.whole(), self.m, self.power, distances, cap)
