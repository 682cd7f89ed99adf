"""Descents from several starts on one problem in memory, as a search needs them."""

from typing import NamedTuple

import numpy as np

from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.runtime.by_address import for_each
from fastclust_kernels.search import trials

_SMALL_SCAN = 4e7  # multiply-adds. Above this a pass is worth sharing among threads.


class Trial(NamedTuple):
    """Centres after a descent, with each row's two least distances as the screen has them."""

    centers: F64
    cost: float
    threshold: float
    labels: I32
    first: F64
    second: F64


def _large_trial(
    problem: Problem, centers: F64, max_iter: int, least_gain: float, single_moves: bool
) -> Trial:
    quiet = problem.replace(report=silent)
    solution = descend(quiet, centers, max_iter, 0.0, least_gain, single_moves)
    block = problem.data.whole()
    block.memo.clear()  # a fresh scan gives distances, where the descent kept only bounds
    rows = problem.metric.track(block, solution.centers)
    block.memo.clear()
    return Trial(
        solution.centers.copy(), solution.cost, solution.cut.threshold,
        rows.labels, rows.distances, rows.second,
    )  # fmt: skip


def descend_each(
    problem: Problem, starts: F64, max_iter: int, least_gain: float, single_moves: bool = False
) -> list[Trial]:
    """Descend from each of ``starts``, which has shape (trials, centres, columns)."""
    block, (count, k, d) = problem.data.whole(), starts.shape
    if problem.metric is not EUCLIDEAN or block.n * k * (d + 8) > _SMALL_SCAN:
        return [_large_trial(problem, c, max_iter, least_gain, single_moves) for c in starts]
    centers, outcomes = starts.copy(), np.empty((count, trials.OUTCOME))
    labels, (first, second) = np.empty((count, block.n), np.int32), np.empty((2, count, block.n))
    for_each(
        trials.descend_one, count, block.X, block.weights, problem.m, problem.power, max_iter,
        least_gain, single_moves, centers, labels, first, second, outcomes,
    )  # fmt: skip
    return [
        Trial(centers[t], cost, threshold, labels[t], first[t], second[t])
        for t, (cost, threshold, _) in enumerate(outcomes.tolist())
    ]
