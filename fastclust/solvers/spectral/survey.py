"""The distinct rows and their neighbours, from which both the noise and the graph are found."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastclust.data.repeats import left_out
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.affinity import Nodes
from fastclust.solvers.spectral.neighbours import TREE_COLUMNS, Neighbours, index_of
from fastclust.support.progress import Report
from fastclust_kernels.arrays import F64, I64, Bools


class Sparsities(NamedTuple):
    """How sparse the data is at each training row: with that row, and as if it were new."""

    fitted: F64
    held_out: F64


class Survey(NamedTuple):
    """Row i is ``points[place[i]]``. The points' order does not depend on that of the rows."""

    weights: F64
    place: I64
    first: I64
    """Each point's first row."""
    points: Any
    totals: F64
    """The weight of each point's rows."""
    known: Bools
    """The points that count as neighbours."""
    near: Neighbours
    """For every point, its nearest among the known ones, which are numbered from 0."""

    @classmethod
    def of(cls, X: Any, weights: F64, count: int, report: Report) -> "Survey":
        """List ``count`` neighbours of dense or CSR rows. ``weights`` has an entry for each."""
        if sparse.issparse(X) and X.shape[1] <= TREE_COLUMNS:  # a tree is quicker, and no larger
            X = X.toarray()
        first, place = affinity.distinct(X)
        points, totals = X[first], np.bincount(place, weights).astype(np.float64)
        report("neighbours", 1, math.nan)
        known = totals > 0
        near = index_of(points[known]).query(points, count)
        return cls(weights, place, first, points, totals, known, near)

    def nodes(self) -> Nodes:
        """The known points."""
        known, near = self.known, self.near
        points = self.points if known.all() else self.points[known]
        return Nodes(
            points, self.totals[known], Neighbours(near.distances[known], near.rows[known])
        )

    def knowing(self, known: Bools) -> "Survey":
        """The survey in which only a subset of the known points count as neighbours."""
        stays, near = known[self.known], self.near
        if stays.all():
            return self
        count = min(near.rows.shape[1], int(stays.sum()))
        distances, rows = near.distances[:, :count].copy(), near.rows[:, :count]
        stale = ~stays[rows].all(axis=1)
        rows = (np.cumsum(stays, dtype=np.int32) - 1)[rows]
        distances[stale], rows[stale] = index_of(self.points[known]).query(
            self.points[stale], count
        )
        return self._replace(known=known, near=Neighbours(distances, rows))

    def without_clumps(self, k: int, m: float) -> "Survey":
        """Forget the light components beyond the k heaviest, as many as ``m`` can drop.

        A clump of outliers is dense, so it would pass for a cluster if it were measured against
        itself.
        """
        rows, weights = self.near.rows[self.known], self.totals[self.known]
        # Strong components: scattered outliers list rows of the clusters, but not the reverse.
        lists = affinity.from_lists(rows, np.ones(rows.shape), len(weights))
        _, parts = connected_components(lists, connection="strong")
        closed = np.bincount(parts, (parts[rows] != parts[:, None]).any(axis=1)) == 0
        sizes = np.bincount(parts, weights)
        spare = np.flatnonzero(closed)[np.argsort(sizes[closed], kind="stable")][:-k]
        known = self.known.copy()
        known[self.known] = ~np.isin(parts, spare[np.cumsum(sizes[spare]) <= m])
        return self.knowing(known)

    def sparsities(self, units: F64 | None = None) -> Sparsities:
        """Each row's sparsity, in the ``units`` of its nearest known point."""
        weights, near, totals = self.weights, self.near, self.totals[self.known]
        leaving, whole = np.zeros(len(self.totals)), bool((weights == np.rint(weights)).all())
        np.maximum.at(leaving, self.place, left_out(weights, whole))
        held_out = affinity.held_out_sparsity(near, totals, leaving * self.known)
        if units is not None:
            held_out /= units[near.rows[:, 0]]
        return Sparsities(affinity.sparsity(near, totals, units)[self.place], held_out[self.place])
