"""Choosing k centres among candidates: the table of costs, and its neighbour lists."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.metrics.kernel_functions import squared_distances
from fastclust.metrics.precomputed import Precomputed, columns_of
from fastclust.support.limits import check_memory
from fastclust.support.work import rows_per_table, stripe_count, tables
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.discrete import neighbour_lists
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists
from fastclust_kernels.discrete.pricing import add_prices
from fastclust_kernels.layout import FARTHEST, HIGHEST_COST
from fastclust_kernels.runtime.threads import shares
from fastclust_kernels.trim.total import trim

ALL = slice(None)
KEPT_COSTS = 4 * rows_per_table(1)
"""A table of up to so many costs is kept. A larger one is computed a part at a time, as needed."""
DEPTH = 4
"""A row lists the candidates as near as this many of its centres. More price a long run of swaps
exactly, but lengthen every list."""


class Standing(NamedTuple):
    """A choice of candidates, its trimmed cost, and each row's costs to them."""

    chosen: I64
    cost: float
    threshold: float
    """The largest kept row's cost; infinite without outliers."""
    least: F64
    """Each row's ``DEPTH`` least costs, in order."""
    nearest: I64
    """The position in ``chosen`` of each row's least cost."""
    farthest: F64
    """Each row's greatest cost."""


def powered(distances: F64, power: int) -> F64:
    return distances if power == 1 else np.square(np.minimum(distances, FARTHEST))


def computed_costs(problem: Problem, rows: slice, candidates: I64) -> F64:
    """What some rows of a problem in memory pay to centres at other rows."""
    X, metric = problem.data.whole().X[rows], problem.metric
    if isinstance(metric, Precomputed):  # its centres are mere numbers, so no row need be copied
        return powered(metric.distances(X, problem.sources(candidates)), problem.power)
    if metric is not EUCLIDEAN:
        return powered(metric.distances(X, problem.centers_at(candidates)), problem.power)
    table = squared_distances(X, problem.data.take(candidates))
    return np.sqrt(table, out=table) if problem.power == 1 else table


def check_lists(entries: int) -> None:
    check_memory(24.0 * entries, "The candidates' costs", "Use fewer rows or clusters.")


def _with_room(values: Any, room: int) -> Any:
    longer = np.empty(room, values.dtype)
    longer[: len(values)] = values
    return longer


@dataclasses.dataclass(frozen=True)
class Choice:
    """Weighted rows, the weight to drop, and a function for any part of the table of costs."""

    costs: Callable[[slice, I64], F64]
    weights: F64
    m: float

    @classmethod
    def of(cls, problem: Problem, table: F64 | None = None) -> "Choice":
        """The candidates are a table's columns, or else all rows of a problem in memory."""
        n, weights = problem.data.shape[0], frozen(problem.data.row_weights)
        if table is None and n * n > KEPT_COSTS:
            return cls(functools.partial(computed_costs, problem), weights, problem.m)
        if table is None:
            X, metric = problem.data.whole().X, problem.metric
            centers = metric.as_centers(X, problem.sources(np.arange(n)))
            table = powered(metric.distances(X, centers), problem.power)
        return cls(lambda rows, columns: columns_of(table[rows], columns), weights, problem.m)

    def standing(self, chosen: I64) -> Standing:
        n = len(self.weights)
        least, nearest, farthest = np.empty((n, DEPTH)), np.empty(n, np.int64), np.empty(n)
        for rows in tables(n, len(chosen)):
            neighbour_lists.least_costs(
                frozen(self.costs(rows, chosen)), least[rows], nearest[rows], farthest[rows]
            )
        np.minimum(least, HIGHEST_COST, out=least)
        cost, threshold = trim(least[:, 0].copy(), self.weights, self.m)
        return Standing(chosen, cost, threshold, least, nearest, farthest)

    def ceilings(self, cost: float) -> F64:
        """For each row, more than it pays in any choice that costs ``cost`` or less."""
        with np.errstate(all="ignore"):
            most = HIGHEST_COST if self.m else np.minimum(2 * cost / self.weights, HIGHEST_COST)
        return np.where(self.weights > 0, most, 0.0)

    def _two_least(self, standing: Standing) -> F64:
        """Each row's two least costs, capped at what it can pay in a better choice."""
        caps = np.minimum(self.ceilings(standing.cost), standing.threshold)
        return np.minimum(standing.least[:, :2], caps[:, None])

    def prices(self, standing: Standing, candidates: I64) -> F64:
        """What each candidate's best swap would add to the cost; with outliers, a lower bound."""
        (n, k), changes = (len(self.weights), len(standing.chosen)), np.empty(len(candidates))
        least = self._two_least(standing)
        for columns in tables(len(candidates), k):
            some = candidates[columns]
            gains, losses = np.zeros(len(some)), np.zeros((k, len(some)))
            for rows in tables(n, len(some)):
                add_prices(
                    frozen(self.costs(rows, some)), self.weights[rows], least[rows],
                    standing.nearest[rows], shares(), gains, losses,
                )  # fmt: skip
            changes[columns] = losses.min(axis=0) - gains
        return changes

    def within(self, pool: I64, radii: F64) -> NeighbourLists:
        """List the pool's costs that are below their row's radius."""
        starts = np.zeros(len(pool) + 1, np.int64)
        rows, costs = np.empty(0, np.uint32), np.empty(0)
        for columns in tables(len(pool), len(radii)):
            table, size = frozen(self.costs(ALL, pool[columns])), int(starts[columns.start])
            counts = np.zeros((min(shares(), stripe_count(table.size)), table.shape[1]), np.int64)
            neighbour_lists.count_within(table, radii, counts)
            ends = size + np.cumsum(counts.T).reshape(counts.T.shape).T
            starts[1:][columns], needed = ends[-1], int(ends[-1, -1])
            if needed > len(rows):  # make room for the later columns too, if they are like these
                done = columns.start + table.shape[1]
                room = needed + int(1.2 * needed * (len(pool) - done) / done)
                check_lists(room)
                rows, costs = _with_room(rows[:size], room), _with_room(costs[:size], room)
            places = np.subtract(ends, counts, order="C")
            neighbour_lists.list_within(table, radii, places, rows, costs)
        return NeighbourLists(starts, rows[: starts[-1]], costs[: starts[-1]])
