"""A partition of dense rows in memory, and the local changes that improve it.

Every change takes one pass over the rows, at a cost for each row that does not grow with k. The
cost and distances here are close but not exact: they guide a search that ends in an exact pass.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block
from fastclust.data.memory import take_rows
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.removal import merging_prices
from fastclust.engine.repair import check_cost
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.grouping import by_label
from fastclust.support.work import pieces, scans, stripe_count, tables
from fastclust_kernels.arrays import F64, I32, I64, Bools, Floats
from fastclust_kernels.layout import FARTHEST, HIGHEST_COST
from fastclust_kernels.local.members import renumber
from fastclust_kernels.local.moves import make_moves, review
from fastclust_kernels.local.propose import propose
from fastclust_kernels.local.split import split
from fastclust_kernels.prepare.copies import copy_rows

_MOST_TEAMS = 63  # so 32 threads can make moves at once; each team adds a launch
_MOVES_IN_A_MATCH = 32


class Splits(NamedTuple):
    """A way to split each cluster in two."""

    gains: F64
    sides: Bools
    """For each row."""
    sizes: F64
    means: F64


def _nearest(block: Block, assign: Assign) -> F64:
    assignment = assign(block)
    return np.column_stack([assignment.nearest(), assignment.distances()])


def _take_in(means: F64, sizes: F64, into: I64, other_means: F64, other_sizes: F64) -> None:
    """Add other clusters to those numbered ``into``, where one may receive several."""
    np.add.at(sizes, into, other_sizes)
    shares = other_sizes / np.where(sizes[into] > 0, sizes[into], 1.0)
    order = np.argsort(into, kind="stable")
    targets, firsts = np.unique(into[order], return_index=True)
    shifts = shares[:, None] * (other_means - means[into])
    means[targets] += np.add.reduceat(shifts[order], firsts)


class Partition:
    """Each row's cluster, and each cluster's size and mean. Outliers have a cluster but no mass."""

    def __init__(self, problem: Problem, start: Solution) -> None:
        in_place = problem.data.in_place()
        assert in_place is not None
        (self.X, self._scales), self.weights, self.m = in_place, problem.data.row_weights, problem.m
        labels, distances = problem.data.per_row(
            _nearest, problem.assigning(start.centers), dtype=np.float64, width=2
        ).T
        self.labels, self.squares = labels.astype(np.int32), np.square(distances.clip(0, FARTHEST))
        self.masses = start.cut.kept_weights(distances, self.weights)
        # The kernels take differences in the rows' own type, and add up their squares.
        farthest = distances.max(where=self.masses > 0, initial=0.0)
        check_cost(farthest, min(1e120, 1e-5 * float(np.finfo(self.X.dtype).max)))
        self.sizes, self.cost = np.maximum(start.sizes, 0.0), start.cost
        self.cap = min(start.cut.threshold, FARTHEST) ** 2
        """The squared distance of the farthest kept row."""
        self.means = problem.means(start)
        self._given_weights = problem.data.weights
        self._usual_mass = self.sizes.sum() / np.count_nonzero(self.masses)

    @property
    def k(self) -> int:
        return len(self.means)

    def rows(self, rows: I64) -> F64:
        copy: Floats = take_rows(self.X, rows)
        if len(self._scales) > 1 or self._scales[0] != 1:
            copy *= self._scales.take(rows, mode="clip")[:, None]
        return copy.astype(np.float64, copy=False)

    def outliers(self) -> I64:
        """The rows that have weight, but keep none."""
        rows = np.flatnonzero(self.masses == 0) if self.m else np.empty(0, np.int64)
        return rows[self.weights[rows] > 0]

    def step(self, neighbours: I32) -> float:
        """Move rows to neighbouring clusters by Hartigan's criterion. Return the share saved."""
        (n, d), targets = self.X.shape, np.empty_like(self.labels)
        starts, order = by_label(self.labels, self.k)
        for rows in scans(n, neighbours.shape[1], d):
            propose.for_each(
                pieces(), pieces(), self.X, self._scales, self.masses, order, starts, self.means,
                self.sizes, neighbours, self._usual_mass, rows.start, rows.stop, self.squares,
                targets,
            )  # fmt: skip
        cut = Cut.among(self.squares, self._given_weights, self.m, 0.7 * self.cap)
        self.cap, listed = min(cut.threshold, HIGHEST_COST), order  # its memory is free now
        count, before = review(
            self.X, self._scales, self._given_weights, self.squares, cut[:], self.labels, targets,
            stripe_count(n), listed, self.masses, self.sizes, self.means,
        )  # fmt: skip
        teams = min(self.k, _MOST_TEAMS, math.isqrt(2 * count // _MOVES_IN_A_MATCH)) | 1
        gain = make_moves(
            self.X, self._scales, self.masses, listed[:count], targets, teams, self.labels,
            self.squares, self.sizes, self.means,
        )  # fmt: skip
        self.cost = max(0.0, before - gain)
        return gain / before if 0 < before < math.inf else 0.0

    def try_splits(self, rng: np.random.Generator) -> Splits:
        k, d = self.means.shape
        sides, gains = np.empty(len(self.X), np.bool_), np.empty(k)
        starts, order = by_label(self.labels, self.k)
        sizes, halves = np.empty((k, 2)), np.empty((k, 2, d))
        largest_first, count = np.argsort(starts[:-1] - starts[1:]), min(k, pieces())
        split.for_each(
            count, count, largest_first, self.X, self._scales, self.masses, self.squares, order,
            starts, self.means, rng.random(self.k), sides, sizes, halves, gains,
        )  # fmt: skip
        return Splits(gains, sides, sizes, halves)

    def split(self, splits: Splits, clusters: I64, places: I64) -> None:
        """Split ``clusters``. Their second halves take the numbers ``places``, empty or new."""
        k, d = self.means.shape
        if (new := int(places.max(initial=-1)) + 1 - k) > 0:
            # A copy on all threads. The new rows hold any mean until they are written below.
            self.means = take_rows(self.means, np.arange(k + new) % k)
            self.sizes = np.concatenate([self.sizes, np.empty(new)])
        halves, targets = np.append(2 * clusters, 2 * clusters + 1), np.append(clusters, places)
        copy_rows(splits.means.reshape(-1, d), halves, targets, self.means)
        self.sizes[targets] = splits.sizes.ravel()[halves]
        numbers = np.arange(k, dtype=np.int32).repeat(2).reshape(k, 2)
        numbers[clusters, 1] = places
        renumber(numbers, splits.sides, self.labels)

    def start_at(self, rows: I64, places: I64) -> None:
        """Start the empty clusters ``places`` at ``rows``, with the outliers that are nearest."""
        if len(rows):
            self.means[places] = self.rows(rows)
            outliers = np.flatnonzero(self.masses == 0)
            for some in (outliers[part] for part in tables(len(outliers), self.X.shape[1])):
                distances, nearest = EUCLIDEAN.nearest(self.rows(some), self.means[places], 1)
                won = distances[:, 0] < np.sqrt(self.squares[some])
                self.labels[some[won]] = places[nearest[won, 0]]

    def drop(self, clusters: I64) -> None:
        """Make outliers of all rows of ``clusters``."""
        if len(clusters):
            self.masses[np.isin(self.labels, clusters)], self.sizes[clusters] = 0.0, 0.0

    def prices_of_halves(self, clusters: I64, mates: I64, splits: Splits) -> F64:
        """What each of ``clusters`` would add to the cost by joining either half of its mate."""
        gaps, halves = splits.means[mates] - self.means[clusters, None], splits.sizes[mates]
        spans = np.sqrt(np.einsum("jsc,jsc->js", gaps, gaps))
        prices = merging_prices(self.sizes[clusters, None], halves, spans)
        return np.where(halves > 0, prices, np.inf)

    def merge(self, clusters: I64, into: I64, splits: Splits) -> None:
        """Empty ``clusters`` into others that stay, and into the cheaper halves of those."""
        means, sizes = self.means[clusters], self.sizes[clusters]
        sides = self.prices_of_halves(clusters, into, splits).argmin(axis=1)
        halves = splits.means.reshape(2 * self.k, -1), splits.sizes.reshape(-1)
        _take_in(*halves, 2 * into + sides, means, sizes)
        self.sizes[clusters] = 0.0
        _take_in(self.means, self.sizes, into, means, sizes)
        targets, own_sides = np.full(self.k, -1, np.int32), np.zeros(self.k, np.bool_)
        targets[clusters], own_sides[clusters] = into, sides
        rows = np.flatnonzero(targets[self.labels] >= 0)
        homes = self.labels[rows]
        splits.sides[rows], self.labels[rows] = own_sides[homes], targets[homes]
