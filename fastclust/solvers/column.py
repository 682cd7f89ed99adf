"""The exact optimum for rows of one column, by dynamic programming on the sorted values.

Without outliers it takes a few passes over the distinct values, whatever k is. With outliers it
takes time in k m n and needs whole weights. Where that is out of reach, a search chooses the
outliers, and the other rows are clustered exactly.
"""

import dataclasses
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from fastclust.data import Block, InMemory
from fastclust.engine.descent import as_published, descend
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution, least_costly
from fastclust.support.limits import memory_limit
from fastclust.support.work import stripe_count
from fastclust_kernels.arrays import F64, I32, Floats
from fastclust_kernels.column import levels, optimum

_ENTRIES, _MOST_ENTRIES = 1e7, 2e8
"""The largest k m n for outliers, for each unit of effort and at all. An entry takes four bytes."""
_BYTES_PER_VALUE = 200
LONG_COLUMN = 2**21
"""From so many values, the exact solver takes too long for Ctrl-C to wait."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Labelled(Solution):
    """A solution that was found without assigning each row, which its ``labels`` make up for."""

    labels: I32


def most_entries(effort: float) -> float:
    return min(_ENTRIES * effort, _MOST_ENTRIES)


def is_one_column(problem: Problem) -> bool:
    """Whether the rows are single values, and there is ample memory to solve them exactly."""
    n, d = problem.data.shape
    size = _BYTES_PER_VALUE * n
    return d == 1 and (size < 2**26 or size < memory_limit() / 2)


def _values(block: Block) -> tuple[Any, Any]:
    values = (block.X if isinstance(block.X, np.ndarray) else block.X.toarray())[:, 0]
    if len(block.weights):
        return values, block.weights
    return np.unique(values, return_counts=True)


def _optimum(column: Problem, weights: F64, m: float, effort: float) -> F64:
    """The centres, or none if they are out of reach. Any that are not needed repeat the last."""
    centers, found = np.empty(column.k), np.zeros(1, np.int64)
    values = column.data.whole().X[:, 0]
    arguments = values, weights, m, column.power, most_entries(effort), centers, found
    if len(values) < LONG_COLUMN and not (m and effort > 1):
        optimum.solve(*arguments)
    else:  # Python sees Ctrl-C while it waits for a thread, but not during a call
        pool = ThreadPoolExecutor(1)
        call = pool.submit(optimum.solve, *arguments)
        pool.shutdown(wait=False)
        call.result()
    return centers[np.arange(column.k if found[0] else 0).clip(max=found[0] - 1), None]


def _in_rising_order(problem: Problem, centers: F64) -> Solution:
    solution = evaluate_repaired(problem, as_published(problem, np.sort(centers, axis=0)))
    if (np.diff(solution.centers, axis=0) < 0).any():  # rounding made two equal, and one was moved
        solution = problem.evaluate(np.sort(solution.centers, axis=0))
    return solution


def _as_column(problem: Problem, values: Floats, weights: F64) -> Problem:
    rows = InMemory(values.astype(np.float64, copy=False)[:, None], weights)
    return Problem(rows, problem.k, problem.m, problem.power)


def _solve_levels(problem: Problem, effort: float) -> Labelled | None:
    """The optimum without outliers, if the values are so few that a small table holds them all."""
    block = problem.data.whole()
    stripes, slots = stripe_count(block.n, 16 * levels.SLOTS), np.empty(block.n, np.int32)
    values, weights = np.empty((2, stripes, levels.SLOTS))
    if not levels.count(block.X, block.weights, values, weights, slots):
        return None
    taken = np.flatnonzero(~np.isnan(values))
    column = _as_column(problem, values.take(taken), weights.take(taken))
    centers = _optimum(column, column.data.weights, 0.0, effort)
    solution = _in_rising_order(column, as_published(problem, centers))
    if not np.array_equal(solution.centers, centers):
        return None
    labels = np.empty(values.size, np.int32)
    labels[taken] = column.labels(solution)
    levels.look_up(labels, slots)
    return Labelled.extending(solution, labels=slots)


def _solve_values(problem: Problem, effort: float, search: Callable[[], Solution]) -> Solution:
    values, weights = zip(*problem.data.map(_values), strict=True)
    column = _as_column(problem, np.concatenate(values), np.concatenate(weights, dtype=np.float64))
    if len(centers := _optimum(column, column.data.weights, problem.m, effort)):
        return _in_rising_order(problem, centers)
    searched = search()
    cut, distances = column.evaluate(searched.centers).cut, column.distances(searched.centers)
    if not (kept := cut.kept_weights(distances, column.data.weights)).any():  # lost in rounding m
        return _in_rising_order(problem, searched.centers)
    centers = _optimum(column, kept, 0.0, effort)
    starts = searched.centers, descend(column, centers, least_gain=1e-6).centers
    best = least_costly(_in_rising_order(problem, start) for start in starts)
    return best.replace(n_iter=searched.n_iter)


def solve_column(problem: Problem, effort: float, search: Callable[[], Solution]) -> Solution:
    """The optimum, or else a solution no worse than that of ``search``. Its centres rise."""
    data = problem.data
    with problem.sparing_threads():
        tabled = data.resident and not (data.sparse or problem.m) and data.shape[0] > levels.SLOTS
        solution = _solve_levels(problem, effort) if tabled else None
        found = solution or _solve_values(problem, effort, search)
    problem.report("descent", 1, found.cost)
    return found.replace(n_iter=max(1, found.n_iter))
