"""The back end for Euclidean distance between dense rows: screened, pruned and vectorised."""

from collections.abc import Callable

import numpy as np

from fastclust.backends.cpu.any_metric import AnyMetric, TrackedAssignment, Tracker
from fastclust.backends.cpu.sampler import TableSampler
from fastclust.backends.cut import Cut
from fastclust.backends.protocol import Descent, Trial
from fastclust.data import Block
from fastclust.metrics import Metric
from fastclust.support.work import scan_work, scans, stripe_count
from fastclust_kernels.arrays import F64
from fastclust_kernels.assign import hamerly
from fastclust_kernels.layout import HEAD
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.sample import d2
from fastclust_kernels.search import trials
from fastclust_kernels.simd.rows import FAR, SLACK
from fastclust_kernels.trim.select import copy_labels
from fastclust_kernels.update.hartigan import transfer
from fastclust_kernels.update.sums import accumulate

_GROUP_BOUNDS = 2**23  # entries in all, so that this memory does not grow with n
_PRUNE_DRAWS_FROM = 2000  # rows; with fewer, the distances between centres cost more than a scan
_SMALL_SCAN = 4e7  # above this work, a pass is worth sharing among threads


def group_count(n: int, k: int, d: int) -> int:
    """How many lower bounds to keep for each row, or 0 where one for all centres is best.

    Storing a bound must cost little beside scanning its group, and there must be enough groups
    for a row to skip most of them.
    """
    size = max(-(-512 // d), -(-k * n // _GROUP_BOUNDS))
    return -(-k // size) if k >= 24 * size else 0


def _partial_sums(n: int, k: int, d: int) -> int:
    """Into how many stripes of rows to divide the sums, or 0 to divide them by cluster.

    Stripes must be merged, which takes longer the more centres there are. Without them each thread
    looks at every row's label, which is little only beside the sum of a wide row.
    """
    return 0 if d >= 64 and k >= 32 else stripe_count(n, max(2048, 32 * k))


def _is_small_scan(block: Block, k: int) -> bool:
    return scan_work(block.n, k, block.X.shape[1]) <= _SMALL_SCAN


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
            self._parts = np.zeros((_partial_sums(block.n, k, d), k, HEAD + d))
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

    def _rate(self, candidates: F64) -> tuple[F64, Callable[[int], None]]:
        block, distances = self._block, self._distances
        stripes = stripe_count(block.n, max(1024, 2**15 // block.X.shape[1]))
        gains, marks = np.empty((stripes, len(candidates))), np.empty(block.n, np.float32)
        homes = self._homes if block.n >= _PRUNE_DRAWS_FROM else None
        labels, centers = homes or (np.empty(0, np.int32), candidates[:0])
        d2.screen_gains(
            block.X, block.weights, candidates, distances, labels, centers, self.cap, self._power,
            marks, gains,
        )  # fmt: skip

        def adopt(j: int) -> None:
            chosen = candidates
            if len(candidates) > d2.MARKS:  # too many to mark, so all rows are measured
                marks[:], chosen, j = 1, candidates[j : j + 1], 0
            d2.adopt(block.X, chosen, j, len(centers), marks, shares(), distances, labels)
            if homes:
                self._homes = labels, np.concatenate([centers, chosen[j : j + 1]])

        return gains.sum(axis=0), adopt


class Dense(AnyMetric):
    moves_single_rows = grows_clusters = True
    _tracker, _assignment, _sampler = BoundedTracker, _DenseAssignment, _ScreenedSampler

    def descents_at_once(self, block: Block, k: int) -> int:
        return shares() if _is_small_scan(block, k) else 1

    def descend_each(
        self, block: Block, m: float, power: int, starts: F64, how: Descent
    ) -> list[Trial | None]:
        """Run each descent on a thread of its own, if its passes are too short to share."""
        count, k, _ = starts.shape
        if not _is_small_scan(block, k):
            return [None] * count
        centers, outcomes = starts.copy(), np.empty((count, trials.OUTCOME))
        labels, first = np.empty((count, block.n), np.int32), np.empty((count, block.n))
        second = np.empty_like(first)
        trials.descend_one.for_each(
            count, block.X, block.weights, m, power, how.max_iter, how.least_gain,
            how.single_moves, how.rival, centers, labels, first, second, outcomes,
        )  # fmt: skip
        return [
            None if failed else Trial(centers[t], cost, threshold, labels[t], first[t], second[t])
            for t, (cost, threshold, _, failed) in enumerate(outcomes.tolist())
        ]
