"""Relocating centres that serve no kept row."""

import math
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I64

_ESCAPES = 12  # random rows to try, of which one is all but sure to be no outlier
_SHORTLIST = 64  # rows for each one wanted, which leaves room for duplicates


class CostOverflow(ValueError):
    """Kept rows lie so far from their centres that costs cannot be compared."""


def _farthest(rows: I64, distances: F64, count: int) -> tuple[I64, F64]:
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
    return _farthest(rows + block.start, distances, count)


def _far_kept_rows(problem: Problem, solution: Solution, count: int) -> I64:
    """Up to ``count`` distinct kept rows, the farthest from their centres."""
    assign = problem.assigning(solution.centers)
    found = problem.data.map(_farthest_kept, assign, solution.cut, count)
    rows, distances = map(np.concatenate, zip(*found, strict=True))
    return _farthest(rows, distances, count)[0]


def evaluate_repaired(problem: Problem, centers: Any, medoids: I64 | None = None) -> Solution:
    """Evaluate ``centers``, after moving any that serves no kept row onto a far kept row.

    Each such move lowers the cost, so a cluster stays empty only when the cost is zero.
    If the centres stand at the rows ``medoids``, that array is kept up to date.
    """
    solution = problem.evaluate(centers)

    def relocate(clusters: I64, rows: I64) -> bool:
        nonlocal solution
        moved = solution.centers.copy()
        moved[clusters] = problem.centers_at(rows)
        trial = problem.evaluate(moved)
        if trial.cost > solution.cost:  # as it can be where a row is not at 0 from itself
            return False
        solution = trial
        if medoids is not None:
            medoids[clusters] = rows
        return True

    if solution.cost == math.inf and problem.m:  # every centre is on an outlier, absurdly far away
        for row in problem.data.draw_rows(_ESCAPES, np.random.default_rng(0))[:, None]:
            if relocate(np.zeros(1, np.int64), row) and solution.cost < math.inf:
                break
    for _ in range(problem.k):  # a centre on a row stays occupied, so k rounds are enough
        if not (len(empty := solution.empty) and solution.cost > 0):
            break
        rows = _far_kept_rows(problem, solution, len(empty))
        if not (len(rows) and relocate(empty[: len(rows)], rows)):
            break
    check_cost(solution.cost)
    return solution


def check_cost(cost: float, limit: float = math.inf) -> None:
    if not cost < limit:
        raise CostOverflow(
            "X has kept rows so far from their centres that the cost overflows. "
            "Rescale X, or raise n_outliers to drop them."
        )
