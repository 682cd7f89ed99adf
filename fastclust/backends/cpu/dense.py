"""The back end for Euclidean distance between dense rows: screened, pruned and vectorised."""

import numpy as np

from fastclust.backends.cpu.any_metric import AnyMetric, TrackedAssignment, Tracker
from fastclust.backends.cpu.sampler import TableSampler
from fastclust.backends.cut import Cut
from fastclust.data import Block
from fastclust.metrics import Metric
from fastclust.support.work import (
    EXACT,
    rows_per_call,
    scan_work,
    scans,
    stripe_count,
)
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.assign import hamerly
from fastclust_kernels.layout import HEAD
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.sample import d2, greedy
from fastclust_kernels.simd.rows import FAR, SLACK
from fastclust_kernels.trim.select import copy_labels
from fastclust_kernels.update.hartigan import transfer
from fastclust_kernels.update.sums import accumulate

_GROUP_BOUNDS = 2**23  # entries in all, so that this memory does not grow with n


def group_count(n: int, k: int, d: int) -> int:
    """How many lower bounds to keep for each row, or 0 where one for all centres is best.

    Storing a bound must cost little beside scanning its group, and there must be enough groups
    for a row to skip most of them.
    """
    size = max(-(-512 // d), -(-k * n // _GROUP_BOUNDS))
    return -(-k // size) if k >= 24 * size else 0


def _partial_sums(n: int, k: int, d: int, power: int) -> int:
    """Into how many stripes of rows to divide the sums, or 0 to divide them by cluster.

    Stripes must be merged, which takes longer the more centres there are. Without them each thread
    looks at every row's label, which is little only beside the sum of a wide row. For k-median
    every pass adds all rows, so a shorter stripe repays its merging.
    """
    least_rows = max(2048, 32 * k) if power == 2 else max(512, 8 * k)
    return 0 if d >= 64 and k >= 32 else stripe_count(n, least_rows)


class BoundedTracker(Tracker):
    """Keeps bounds and running sums, so that small moves of the centres cost little."""

    def __init__(self, metric: Metric, block: Block, k: int) -> None:
        super().__init__(metric, block, k)
        self._exact_from = np.inf
        self._summed: tuple[F64, int] | None = None  # the centres and power of _tally
        self._tally = self._parts = np.empty(0)
        self._clock = np.zeros(group_count(block.n, k, block.X.shape[1]))
        self._groups: F64 | None = None
        self._last_work = block.n * k
        self.work = 0
        """Distances computed so far."""

    def _wind_clock(self, centers: F64) -> None:
        """Add to each group's clock the longest move of any of its centres."""
        with np.errstate(over="ignore"):
            moves = centers - self.centers
            drift = np.sqrt(np.einsum("ij,ij->i", moves, moves)) * SLACK
        firsts = np.arange(0, self.k, -(-self.k // len(self._clock)))
        self._clock += np.minimum(np.maximum.reduceat(drift, firsts), FAR)

    def reassign(self, block: Block, centers: F64) -> None:
        before = centers[:0] if self.centers is None else self.centers
        # Groups repay their upkeep only once the centres have slowed enough for bounds to bite.
        if self._groups is None and len(self._clock) and self._last_work < 0.8 * block.n * self.k:
            self._groups = self.second[:, None].repeat(len(self._clock), axis=1)
        if self._groups is not None:
            self._wind_clock(centers)
        self._last_work = 0
        work = np.empty(shares(), np.int64)
        for rows in scans(block.n, *centers.shape):
            hamerly.reassign(
                block.X[rows], before, centers,
                self.labels[rows], self.distances[rows], self.second[rows],
                self._clock, None if self._groups is None else self._groups[rows], work,
            )  # fmt: skip
            self._last_work += sum(work.tolist())
        self.work += self._last_work
        self._exact_from = np.inf

    def refresh(self, block: Block, floor: float = 0.0, step: int = 1) -> None:
        if floor < self._exact_from or floor == np.inf:
            hamerly.refresh(
                block.X, self.centers, self.labels, floor, step, shares(), self.distances
            )
            self._exact_from = floor if step == 1 else self._exact_from

    def sums(self, block: Block, power: int, cut: Cut) -> F64:
        k, d = self.centers.shape
        if self._summed is None or self._summed[1] != power:
            self._summed = self.centers, power
            self._tally = np.zeros((k, HEAD + d))
            self._parts = np.zeros((_partial_sums(block.n, k, d, power), k, HEAD + d))
            copy_labels(self.labels[:0], self.counted)
        sums = np.empty_like(self._tally)
        accumulate(
            block.X, block.weights, self._summed[0], self.centers, power, self.labels,
            cut[:], shares(), self.distances, self.counted, self._parts, self._tally, sums,
        )  # fmt: skip
        self._summed = self.centers, power
        return sums


class _DenseAssignment(TrackedAssignment):
    def move_single_rows(self, cut: Cut, sums: F64, means: F64) -> float:
        block, tracker, kept = self._block, self._tracker, self.labels(cut.without_boundary())
        bounds = tracker.distances, tracker.second
        return transfer(block.X, block.weights, tracker.centers, kept, *bounds, sums, means)


class _ScreenedSampler(TableSampler):
    """Rates candidates in float32, and passes over the rows that lie safely with their centre."""

    @property
    def _stripes(self) -> int:
        return stripe_count(self._block.n, max(256, 2**12 // self._block.X.shape[1]))

    def gains(self, candidates: F64) -> F64:
        block, gains = self._block, np.empty((self._stripes, len(candidates)))
        d2.screen_gains(
            block.X, block.weights, candidates, self._distances, self.cap, self._power, gains
        )
        total: F64 = gains.sum(axis=0)
        return total

    def add_drawn(self, count: int, draws: int, rng: np.random.Generator) -> I64:
        if self._homes is None:
            return super().add_drawn(count, draws, rng)
        block, (labels, known) = self._block, self._homes
        count = min(count, rows_per_call(scan_work(block.n, draws + EXACT, known.shape[1])))
        rows, centers = np.empty(count, np.int64), np.empty((len(known) + count, known.shape[1]))
        centers[: len(known)] = known
        greedy.add_centers(
            block.X, block.weights, self._m, self._power, rng.random((count, draws)), self._stripes,
            shares(), self._distances, labels, centers, rows, cap := np.array([self.cap]),
        )  # fmt: skip
        added, self.cap = rows[rows >= 0], cap.item()
        self._homes = labels, centers[: len(known) + len(added)]
        return added


class Dense(AnyMetric):
    _tracker, _assignment, _sampler = BoundedTracker, _DenseAssignment, _ScreenedSampler
