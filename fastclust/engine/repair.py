"""Relocating centres that serve no kept row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.solution import S, Solution
from fastclust_kernels.arrays import F64, I64

_ESCAPES = 12  # random rows to try, of which one is all but sure to be no outlier
_SHORTLIST = 64  # rows for each one wanted, which leaves room for duplicates


class CostOverflow(ValueError):
    """Kept rows lie so far from their centres that costs cannot be compared."""


def farthest(rows: Any, distances: F64, count: int) -> tuple[I64, F64]:
    """The first row at each of the ``count`` largest distances, which passes over duplicates."""
    values, first = np.unique(distances, return_index=True)
    return rows[first[::-1][:count]], values[::-1][:count]


def _farthest_kept(block: Block, assign: Assign, cut: Cut, count: int) -> tuple[I64, F64]:
    distances = assign(block).distances()
    rows = np.flatnonzero((distances > 0) & (distances <= cut.threshold) & (block.row_weights > 0))
    distances = distances[rows]
    if len(rows) > (most := _SHORTLIST * count):
        top = distances >= np.partition(distances, -most)[-most]
        rows, distances = rows[top], distances[top]
    return farthest(rows + block.start, distances, count)


def _far_kept_rows(problem: Problem, solution: Solution, count: int) -> I64:
    """Up to ``count`` distinct kept rows, the farthest from their centres."""
    assign = problem.assigning(solution.centers)
    found = problem.data.map(_farthest_kept, assign, solution.cut, count)
    rows, distances = map(np.concatenate, zip(*found, strict=True))
    return farthest(rows, distances, count)[0]


def refilled(
    solution: S,
    places: Callable[[S], tuple[I64, Any]],
    assign: Callable[[Any, S], S],
) -> S:
    """Move the centres of empty clusters, until all have rows or no move helps.

    ``places(solution)`` gives some of those clusters and where they go, which is usually onto far
    kept rows. ``assign(centers, last solution)`` gives the solution after the move.
    """
    for _ in range(len(solution.centers)):  # a centre on a row stays occupied, so k are enough
        if not (len(solution.empty) and solution.cost > 0):
            break
        clusters, moved = places(solution)
        if not len(clusters):
            break
        centers = solution.centers.copy()
        centers[clusters] = moved
        trial = assign(centers, solution)
        if trial.cost > solution.cost:  # as it can be where a row is not at 0 from itself
            break
        solution = trial
    return solution


def evaluate_repaired(problem: Problem, centers: Any, medoids: I64 | None = None) -> Solution:
    """Evaluate ``centers``, after moving any that serves no kept row onto a far kept row.

    Each such move lowers the cost, so a cluster stays empty only when the cost is zero.
    If the centres stand at the rows ``medoids``, that array is kept up to date.
    """
    solution = problem.evaluate(centers)
    if not (len(solution.empty) or solution.cost == math.inf):
        return solution
    moves: list[tuple[I64, I64]] = []  # clusters, and the rows that they moved onto

    def onto(clusters: I64, rows: I64) -> tuple[I64, Any]:
        moves.append((clusters[: len(rows)], rows))
        return moves[-1][0], problem.centers_at(rows) if len(rows) else None

    def assign(centers: Any, last: Solution) -> Solution:
        trial = problem.evaluate(centers)
        if medoids is not None and trial.cost <= last.cost:
            np.put(medoids, *moves[-1])
        return trial

    if solution.cost == math.inf and problem.m:  # every centre is on an outlier, absurdly far away
        for row in problem.data.draw_rows(_ESCAPES, np.random.default_rng(0))[:, None]:
            centers = solution.centers.copy()
            centers[:1] = onto(np.zeros(1, np.int64), row)[1]
            if (solution := assign(centers, solution)).cost < math.inf:
                break
    solution = refilled(
        solution, lambda now: onto(now.empty, _far_kept_rows(problem, now, len(now.empty))), assign
    )
    check_cost(solution.cost)
    return solution


def check_cost(cost: float, limit: float = math.inf) -> None:
    if not cost < limit:
        raise CostOverflow(
            "X has kept rows so far from their centres that the cost overflows. "
            "Rescale X, or raise n_outliers to drop them."
        )
