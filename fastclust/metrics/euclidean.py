"""Euclidean distance between dense rows: the vectorised and pruned path."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.metrics.base import Cut, Homes, Metric, Tracker, slices, stripe_count
from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.assign import hamerly
from fastclust_kernels.distance.table import euclidean
from fastclust_kernels.runtime.jit import threads
from fastclust_kernels.sample import d2
from fastclust_kernels.simd.rows import FAR, SLACK
from fastclust_kernels.update.sums import HEAD, accumulate

_WORK_PER_CALL = 10**10  # multiply-adds, about a third of a second on one core
_GROUP_BOUNDS = 2**23  # entries in all, so that this memory does not grow with n


def group_count(n: int, k: int, d: int) -> int:
    """How many lower bounds to keep for each row, or 0 where one for all centres is best.

    Storing a bound must cost little beside scanning its group, and there must be enough groups
    for a row to skip most of them.
    """
    size = max(-(-512 // d), -(-k * n // _GROUP_BOUNDS))
    return -(-k // size) if k >= 24 * size else 0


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

    def _wind_clock(self, centers: F64) -> None:
        with np.errstate(over="ignore"):
            moves = centers - self.centers
            drift = np.sqrt(np.einsum("ij,ij->i", moves, moves)) * SLACK
        firsts = np.arange(0, self.k, -(-self.k // len(self._clock)))
        self._clock += np.minimum(np.maximum.reduceat(drift, firsts), FAR)

    def follow(self, block: Block, centers: F64) -> None:
        before = centers[:0] if self.centers is None else self.centers
        # Groups repay their upkeep only once the centres have slowed enough for bounds to bite.
        limit = block.n * self.k * (0.8 if len(self._clock) < self.k else 1.0)
        if self._groups is None and len(self._clock) and self._last_work < limit:
            self._groups = self.second[:, None].repeat(len(self._clock), axis=1)
        if self._groups is not None:
            self._wind_clock(centers)
        self._last_work = 0
        work = np.empty(threads(), np.int64)
        for rows in slices(block.n, _WORK_PER_CALL // (self.k * (centers.shape[1] + 8))):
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
                block.X, self.centers, self.labels, floor, step, threads(), self.distances
            )
            self._exact_from = floor if step == 1 else self._exact_from

    def tally(self, block: Block, power: int, cut: Cut) -> F64:
        k, d = self.centers.shape
        if self._summed is None or self._summed[1] != power:
            self._summed = self.centers, power
            self._tally = np.zeros((k, HEAD + d))
            self._parts = np.zeros((stripe_count(block.n, max(2048, 32 * k)), k, HEAD + d))
            self.counted[:] = -1
        sums = np.empty_like(self._tally)
        accumulate(
            block.X, block.weights, self._summed[0], self.centers, power, self.labels,
            cut.within(block), self.distances, self.counted, self._parts, self._tally, sums,
        )  # fmt: skip
        self._summed = self.centers, power
        return sums


class Euclidean(Metric):
    name = "euclidean"
    tracker: type[Tracker] = BoundedTracker

    def distances(self, X: Any, centers: F64) -> F64:
        X, centers, table = frozen(X), frozen(centers), np.empty((len(X), len(centers)))
        for rows in slices(len(X), _WORK_PER_CALL // (8 * centers.size)):
            euclidean(X[rows], centers, table[rows])
        return table

    def gains(
        self, block: Block, candidates: F64, distances: F64, cap: float, power: int, homes: Homes
    ) -> tuple[F64, Callable[[int], None]]:
        stripes = stripe_count(block.n, max(1024, 2**15 // block.X.shape[1]))
        gains, marks = np.empty((stripes, len(candidates))), np.empty(block.n, np.float32)
        labels, centers = homes or (np.empty(0, np.int32), candidates[:0])
        d2.screen_gains(
            block.X, block.weights, candidates, distances, labels, centers, cap, power, marks, gains
        )

        def adopt(j: int) -> None:
            chosen = candidates
            if len(candidates) > d2.MARKS:
                marks[:], chosen, j = 1, candidates[j : j + 1], 0
            d2.adopt(block.X, chosen, j, len(centers), marks, threads(), distances, labels)

        return gains.sum(axis=0), adopt


EUCLIDEAN = Euclidean()
