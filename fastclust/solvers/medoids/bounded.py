"""Choosing among Euclidean rows, where lower bounds spare most of the table of costs."""

import dataclasses
import functools

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.metrics.lower import PackedRows
from fastclust.solvers.discrete.choice import Choice, Standing, check_lists, computed_costs
from fastclust.support.work import rows_per_table, slices
from fastclust_kernels.arrays import F32, F64, I64, frozen
from fastclust_kernels.discrete.bounded import list_bounded, price_bounded
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists
from fastclust_kernels.runtime.threads import shares

_ROUNDING = 1 + 1e-5  # the lists sum a distance in the rows' type, and the radii are exact


@dataclasses.dataclass(frozen=True)
class BoundedChoice(Choice):
    """A price that promises a gain is exact. The others may be too low."""

    problem: Problem
    packed: PackedRows

    @classmethod
    def among(cls, problem: Problem) -> "BoundedChoice":
        costs, weights = functools.partial(computed_costs, problem), problem.data.row_weights
        return cls(costs, frozen(weights), problem.m, problem, PackedRows(problem.data.whole().X))

    def _reach(self, costs: F64) -> F32:
        return self.packed.reach(np.sqrt(costs) if self.problem.power == 2 else costs)

    def prices(self, standing: Standing, candidates: I64) -> F64:
        X = self.problem.data.whole().X
        least, changes = self._two_least(standing), np.empty(len(candidates))
        terms, reach = np.column_stack([self.weights, least]), self._reach(least[:, 1])
        rises = self.weights * (least[:, 1] - least[:, 0])
        losses = np.bincount(standing.nearest, rises, len(standing.chosen)).astype(np.float64)
        for part in slices(len(candidates), rows_per_table(len(terms))):
            some = candidates[part]
            price_bounded(
                X, some, self.problem.power, self.packed.bounds(X[some]), reach, self.packed.unit,
                terms, standing.nearest, losses, changes[part],
            )  # fmt: skip
        return changes

    def within(self, pool: I64, radii: F64) -> NeighbourLists:
        X, radii = self.problem.data.whole().X, radii * _ROUNDING
        shape = min(len(pool), rows_per_table(4 * len(X))), len(X)
        rows, costs, reach = np.empty(shape, np.uint32), np.empty(shape), self._reach(radii)
        counts, listed = np.zeros(len(pool), np.int64), []
        for part in slices(len(pool), len(rows)):
            some = pool[part]
            list_bounded(
                X, some, self.problem.power, self.packed.bounds(X[some]), reach, radii, shares(),
                counts[part], rows, costs,
            )  # fmt: skip
            check_lists(int(counts.sum()))
            ends = counts[part].tolist()
            listed.append(
                [np.concatenate([a[t, :end] for t, end in enumerate(ends)]) for a in (rows, costs)]
            )
        starts = np.append(0, np.cumsum(counts))
        return NeighbourLists(starts, *map(np.concatenate, zip(*listed, strict=True)))
