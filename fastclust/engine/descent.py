"""The iteration loop: assign, trim, move the centres, by Lloyd's step or Weiszfeld's."""

import math

import numpy as np

from fastclust.data import Block
from fastclust.engine.problem import Problem, Solution
from fastclust.engine.trimming import Track
from fastclust.metrics import EUCLIDEAN, Cut
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.update.hartigan import transfer
from fastclust_kernels.update.sums import move

_ESCAPES = 12
_SERIAL_WORK = 2.5e10  # multiply-adds. A round of single moves is one call, on one thread.


def _farthest(rows: I64, distances: F64, count: int) -> tuple[I64, F64]:
    """The first row at each of the ``count`` largest distances, which passes over duplicates."""
    values, first = np.unique(distances, return_index=True)
    return rows[first[::-1][:count]], values[::-1][:count]


def _farthest_kept(block: Block, track: Track, cut: Cut, count: int) -> tuple[I64, F64]:
    tracker = track(block)
    tracker.refresh(block)
    usable = (tracker.distances > 0) & (tracker.distances <= cut.threshold)
    if len(block.weights):
        usable &= block.weights > 0
    rows = np.flatnonzero(usable)
    distances = tracker.distances[rows]
    if len(rows) > 64 * count:
        top = distances >= np.partition(distances, -64 * count)[-64 * count]
        rows, distances = rows[top], distances[top]
    return _farthest(rows + block.start, distances, count)


def far_kept_rows(problem: Problem, solution: Solution, count: int) -> I64:
    """Up to ``count`` distinct kept rows, the farthest from their centres."""
    found = problem.data.map(
        _farthest_kept, problem.tracking(solution.centers), solution.cut, count
    )
    rows, distances = map(np.concatenate, zip(*found, strict=True))
    return _farthest(rows, distances, count)[0]


def _off_the_junk(problem: Problem, centers: F64) -> Solution:
    """Evaluate ``centers``. If all are on junk so far away that the cost overflows, move one."""
    solution = problem.evaluate(centers)
    if solution.cost == math.inf and problem.m:
        for row in problem.data.draw_rows(_ESCAPES, np.random.default_rng(0))[:, None]:
            solution = problem.evaluate(np.vstack([problem.centers_at(row), centers[1:]]))
            if solution.cost < math.inf:
                break
    return solution


def occupy(problem: Problem, centers: F64) -> Solution:
    """Evaluate ``centers``, after moving any that serves no kept row onto a far kept row.

    Each such move lowers the cost, so a cluster stays empty only when the cost is zero.
    """
    solution = _off_the_junk(problem, centers)
    for _ in range(problem.k):  # a centre on a row stays occupied, so k rounds are enough
        if not (len(empty := solution.empty) and solution.cost > 0):
            break
        rows = far_kept_rows(problem, solution, len(empty))
        if not len(rows):
            break
        centers = solution.centers.copy()
        centers[empty[: len(rows)]] = problem.centers_at(rows)
        solution = problem.evaluate(centers)
    if solution.cost == math.inf:
        raise ValueError(
            "X has kept rows so far from their centres that the cost overflows. "
            "Rescale X, or raise n_outliers to drop them."
        )
    return solution


def suits_single_moves(problem: Problem) -> bool:
    """Whether Hartigan's moves apply, and clusters are small enough for one row to move a mean.

    On a coreset they would only overfit.
    """
    n, d = problem.data.shape
    applies = problem.power == 2 and problem.metric is EUCLIDEAN and problem.data.resident
    most = min(max(8192, problem.k * (100 + 10 * d)), _SERIAL_WORK / (problem.k * (d + 8)))
    return applies and problem.shrinkage == 1 and n <= most


def _move_single_rows(problem: Problem, solution: Solution, means: F64) -> float:
    block = problem.data.whole()
    tracker = problem.metric.track(block, solution.centers)
    return transfer(
        block.X, block.weights, tracker.counted, tracker.distances, tracker.second,
        solution.sums, means,
    )  # fmt: skip


def descend(
    problem: Problem,
    centers: F64,
    max_iter: int = 300,
    tol: float = 0.0,
    least_gain: float = 0.0,
    single_moves: bool = False,
) -> Solution:
    """Iterate from ``centers``. No step raises the trimmed cost (Chawla and Gionis 2013).

    It stops after ``max_iter`` steps, once the squared shifts add up to at most ``tol`` times the
    variance within clusters, or once a step gains at most ``least_gain`` of the cost.
    ``single_moves`` adds Hartigan's moves, for k-means on dense rows in memory.
    """
    solution, step, settled = occupy(problem, centers), 0, False
    while step < max_iter and not settled:
        step += 1
        centers = np.empty(solution.centers.shape)
        settled = move(solution.sums, solution.centers, problem.power, tol, least_gain, centers)
        if single_moves and (settled or step > 2) and not len(solution.empty):
            settled &= _move_single_rows(problem, solution, centers) <= least_gain * solution.cost
        if settled or step == max_iter:
            # Centres are published in the data's type. Rounding them later would cost a pass.
            centers = centers.astype(problem.data.dtype).astype(np.float64)
        solution = occupy(problem, centers)
        problem.report("descent", step, solution.cost)
    return solution._replace(n_iter=step)
