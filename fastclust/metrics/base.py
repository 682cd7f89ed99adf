"""What any metric provides, given only its table of distances."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclust.data import Block
from fastclust_kernels.arrays import F64, I32, I64, frozen
from fastclust_kernels.distance.table import nearest_two, trimmed_totals
from fastclust_kernels.sample.d2 import table_gains
from fastclust_kernels.update.sums import HEAD

_TABLE_ENTRIES = 2**20

Homes = tuple[I32, Any] | None
"""Each row's nearest centre so far, and those centres, if they are known."""


class Cut(NamedTuple):
    """The last row that keeps any weight, when rows are ordered by distance and then index."""

    threshold: float = np.inf
    row: int = -1
    kept: float = 0.0

    def within(self, block: Block) -> tuple[float, int, float]:
        """The cut as kernels take it, with its row counted from the block's first."""
        return self.threshold, self.row - block.start, self.kept


def stripe_count(n: int, least_rows: int = 4096) -> int:
    """How many partial sums to make. It never depends on the threads, so neither do results."""
    return min(64, 1 << max(0, (n // least_rows).bit_length() - 1))


def slices(n: int, step: int) -> Iterator[slice]:
    """Cut ``n`` rows into runs, to bound memory or the time before Python sees Ctrl-C."""
    step = max(1, step)
    return (slice(start, start + step) for start in range(0, n, step))


class Tracker:
    """The nearest centre of each row of one block.

    ``distances`` and ``second`` are exact here. A subclass may hold upper and lower bounds
    instead, and make the former exact on ``refresh``. After ``tally``, ``counted`` is the label
    of each row before the cut, and -1 for the others.
    """

    def __init__(self, metric: "Metric", block: Block, k: int) -> None:
        self.metric, self.k = metric, k
        self.centers: Any = None
        self.labels, self.counted = np.empty(block.n, np.int32), np.full(block.n, -1, np.int32)
        self.distances, self.second = np.empty(block.n), np.empty(block.n)
        self.work = 0
        """Distances computed so far."""

    def follow(self, block: Block, centers: Any) -> None:
        """Assign the rows to ``centers``."""
        for rows in slices(block.n, _TABLE_ENTRIES // self.k):
            table = frozen(self.metric.distances(block.X[rows], centers))
            nearest_two(table, self.labels[rows], self.distances[rows], self.second[rows])
        self.work += block.n * self.k

    def refresh(self, block: Block, floor: float = 0.0, step: int = 1) -> None:
        """Make the distance of every ``step``-th row exact, unless it is below ``floor``."""

    def tally(self, block: Block, power: int, cut: Cut) -> F64:
        """Sum the kept rows of each cluster, as ``fastclust_kernels.update.sums`` lays out."""
        parts = np.zeros((stripe_count(block.n), self.k, HEAD))
        trimmed_totals(
            self.distances, block.weights, power, self.labels, cut.within(block),
            self.counted, parts,
        )  # fmt: skip
        sums: F64 = parts.sum(axis=0)
        return sums


class Metric(ABC):
    """A distance. A subclass needs only ``distances``; the rest can be overridden for speed."""

    name: str
    tracker: type[Tracker] = Tracker
    is_metric: bool | None = True
    """Whether it is symmetric and obeys the triangle inequality; None if that is not known."""

    def work(self, d: int) -> int:
        """Roughly the multiply-adds that one distance between rows of ``d`` values takes."""
        return d + 8

    def check(self, block: Block) -> None:  # noqa: B027
        """Raise an error that names a row to which this distance does not apply."""

    @abstractmethod
    def distances(self, X: Any, centers: Any) -> F64:
        """Return the float64 table from each row of ``X`` to each centre."""

    def as_centers(self, rows: Any, indices: I64) -> Any:
        """Return the centres that stand at ``rows``, which are the user's rows ``indices``."""
        return rows.astype(np.float64)

    def to_rows(self, X: Any, rows: Any, indices: I64) -> F64:
        """Return the table from ``X`` to the centres that would stand at ``rows``."""
        return self.distances(X, self.as_centers(rows, indices))

    def gains(
        self, block: Block, candidates: Any, distances: F64, cap: float, power: int, homes: Homes
    ) -> tuple[F64, Callable[[int], None]]:
        """Rate candidates by the capped cost they would save, in a unit common to all.

        The second result takes a candidate's position and lowers ``distances`` for it, in place.
        A metric that prunes by ``homes`` must also give the rows won the next centre's number.
        """
        gains = np.zeros((8, len(candidates)))
        for rows in slices(block.n, _TABLE_ENTRIES // len(candidates)):
            table = frozen(self.distances(block.X[rows], candidates))
            table_gains(table, block.weights[rows], distances[rows], cap, power, gains)

        def adopt(j: int) -> None:
            whole = len(table) == block.n
            column = table[:, j] if whole else self.distances(block.X, candidates[j : j + 1])[:, 0]
            np.minimum(distances, column, out=distances)

        return gains.sum(axis=0), adopt

    def track(self, block: Block, centers: Any) -> Tracker:
        """Return the block's tracker, brought to ``centers``, which must never change in place."""
        tracker: Tracker | None = block.memo.pop("tracker", None)
        if tracker is None or tracker.k != len(centers) or tracker.metric.name != self.name:
            del tracker  # free its arrays first
            tracker = self.tracker(self, block, len(centers))
        if tracker.centers is not centers and not np.array_equal(tracker.centers, centers):
            tracker.follow(block, centers)
        tracker.centers, block.memo["tracker"] = centers, tracker
        return tracker
