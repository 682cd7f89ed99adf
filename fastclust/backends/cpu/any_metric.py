"""The back end for any metric, which needs only its tables of distances.

The other CPU back ends extend it. A ``Tracker`` is what they keep in a block's memo between passes.
"""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from fastclust.backends.cpu.ranking import ArrayRanking
from fastclust.backends.cpu.sampler import TableSampler
from fastclust.backends.cut import Cut
from fastclust.backends.protocol import (
    STRATA,
    Assignment,
    Backend,
    Drawn,
    Importance,
    Sampler,
    Step,
)
from fastclust.data import Block
from fastclust.metrics import Metric
from fastclust.support.work import stripe_count, tables
from fastclust_kernels.arrays import F64, I32, frozen
from fastclust_kernels.distance.table import nearest_two, trimmed_totals
from fastclust_kernels.layout import HEAD
from fastclust_kernels.prepare.repeats import spread_ranks
from fastclust_kernels.sample.importance import thin
from fastclust_kernels.update.step import move


class Tracker:
    """The nearest centre of each row of one block, kept up to date as the centres move.

    ``distances`` and ``second`` are exact here. A subclass may hold upper and lower bounds
    instead, and make the former exact on ``refresh``.
    """

    def __init__(self, metric: Metric, block: Block, k: int) -> None:
        self.metric, self.k = metric, k
        self.centers: Any = None
        self.labels, self.counted = np.empty(block.n, np.int32), np.empty(block.n, np.int32)
        """``counted`` is the cluster in whose latest sums each row is, or -1. ``sums`` sets it."""
        self.distances, self.second = np.empty(block.n), np.empty(block.n)

    def reassign(self, block: Block, centers: Any) -> None:
        """Assign the rows to ``centers``. ``self.centers`` are still the earlier ones."""
        for rows in tables(block.n, self.k):
            table = frozen(self.metric.distances(block.X[rows], centers))
            nearest_two(table, self.labels[rows], self.distances[rows], self.second[rows])

    def refresh(self, block: Block, floor: float = 0.0, step: int = 1) -> None:
        """Make the distance of every ``step``-th row exact, unless it is below ``floor``."""

    def sums(self, block: Block, power: int, cut: Cut) -> F64:
        """Each cluster's kept weight, cost and count. The cut's row counts from the block's."""
        parts = np.zeros((stripe_count(block.n), self.k, HEAD))
        trimmed_totals(
            self.distances, block.weights, power, self.labels, cut[:], self.counted, parts
        )
        sums: F64 = parts.sum(axis=0)
        return sums


class TrackedAssignment(ArrayRanking, Assignment):
    """Answers from a tracker, which it first makes as exact as each answer needs."""

    def __init__(self, block: Block, tracker: Tracker, power: int) -> None:
        super().__init__(block, tracker.labels, tracker.distances)
        self._tracker, self._power = tracker, power

    def _exact_from(self, floor: float, step: int = 1) -> F64:
        self._tracker.refresh(self._block, floor, step)
        return self._distances

    def sums(self, cut: Cut) -> F64:
        if cut.trims:
            self._exact_from(cut.threshold)
        return self._tracker.sums(self._block, self._power, cut.counted_from(self._block.start))

    def draw(self, cut: Cut, importance: Importance) -> Drawn:
        block, distances = self._block, self._exact_from(0.0)
        labels, bits = self.labels(cut.without_boundary()), distances.view(np.int64)
        rows, chances = np.empty(block.n, np.int32), np.empty(block.n, np.float32)
        totals = np.empty(STRATA)
        count = thin(
            distances, bits, block.weights, labels, importance.rates, importance.per_cost,
            self._power, importance.seed, block.start, stripe_count(block.n, 2**13), rows, chances,
            totals,
        )  # fmt: skip
        drawn = rows[:count].astype(np.int64)
        strata = (bits[drawn] >> 52 & 2047) * 2 + (labels[drawn] < 0)
        return Drawn(drawn, chances[:count].copy(), labels[drawn], strata, totals)


@dataclasses.dataclass(frozen=True)
class AnyMetric(Backend):
    metric: Metric

    _tracker: ClassVar[type[Tracker]] = Tracker
    _assignment: ClassVar[type[TrackedAssignment]] = TrackedAssignment
    _sampler: ClassVar[type[TableSampler]] = TableSampler

    def _track(self, block: Block, centers: Any) -> Tracker:
        """Take the block's tracker out of its memo, or make one, and bring it to ``centers``."""
        tracker: Tracker | None = block.memo.pop("tracker", None)
        if tracker is None or (tracker.k, tracker.metric) != (len(centers), self.metric):
            del tracker  # free its arrays first
            tracker = self._tracker(self.metric, block, len(centers))
        known = tracker.centers
        if known is not centers and (known is None or (known != centers).any()):
            tracker.reassign(block, centers)
        tracker.centers = centers
        return tracker

    def assign(self, block: Block, centers: Any, power: int) -> Assignment:
        tracker = block.memo["tracker"] = self._track(block, centers)
        return self._assignment(block, tracker, power)

    def pass_on(self, source: Block, numbers: I32, target: Block) -> None:
        if known := source.memo.get("tracker"):
            tracker = target.memo["tracker"] = self._tracker(self.metric, target, known.k)
            tracker.centers = known.centers
            spread_ranks(
                numbers, known.labels, known.distances, known.second,
                tracker.labels, tracker.distances, tracker.second,
            )  # fmt: skip

    def two_nearest(self, block: Block, centers: Any) -> tuple[I32, F64, F64]:
        block.memo.pop("tracker", None)  # its bounds have worn loose
        tracker = self._track(block, centers)
        tracker.refresh(block)
        return tracker.labels, tracker.distances, tracker.second

    def step(self, sums: F64, centers: F64, power: int) -> Step:
        moved = np.empty(centers.shape)
        return Step(moved, *move(sums, centers, power, moved))

    def sampler(self, block: Block, m: float, power: int, centers: Any) -> Sampler:
        labels, distances, _ = self.two_nearest(block, centers)
        return self._sampler(self.metric, block, m, power, distances, None, (labels, centers))

    def sampler_at(
        self, block: Block, m: float, power: int, distances: F64, cap: float | None = None
    ) -> Sampler:
        return self._sampler(self.metric, block, m, power, distances, cap, None)
