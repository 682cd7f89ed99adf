"""How far training rows would lie from the centres, had each in turn been left out of the fit."""

from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block
from fastclust.data.repeats import left_out
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.solution import Solution
from fastclust.metrics import Metric
from fastclust.solvers.constrained.prices import PricedCenters
from fastclust.solvers.constrained.transport import weight_by
from fastclust.solvers.minibatch import Stream
from fastclust.support.work import tables
from fastclust.thresholds.lifting import HeldOut, lifted, may_need_lifting
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.layout import COST, COUNT, FARTHEST

_MOST_LIFT = 2.0
"""Leaving one of two rows out doubles its distance. A row that would lie farther out than this
many thresholds had a centre to itself: it is an outlier, and says nothing of ordinary rows."""
_UNSEEN_AT_PRICES = 0.3
"""A held-out score undoes a row's pull on its centre, but not that on the prices."""


class Means(NamedTuple):
    """Centres that are the means of their rows. Geometric medians move much as those do."""

    masses: F64
    """For each cluster, the weight against which a row pulls."""

    @classmethod
    def of(cls, solution: Solution) -> "Means":
        return cls(solution.sizes)

    def pulls(self, clusters: I32, leaving: F64) -> F64:
        """The share of its cluster's mass that each row takes with it."""
        shares: F64 = leaving / np.maximum(self.masses[clusters], 1e-9 * leaving + 1e-300)
        return shares

    def without(self, distances: F64, pulls: F64) -> F64:
        """The distances to the centres, once rows with these shares of the mass have left."""
        far: F64 = np.full(len(distances), np.inf)
        np.divide(distances, 1 - pulls, out=far, where=pulls < 1)
        return far


class MeanDirections(Means):
    """Centres that are the directions of sums of unit rows. Distances are chords."""

    @classmethod
    def of(cls, solution: Solution) -> "Means":
        """The length of a sum is that of its rows' cosines with the centre."""
        return cls(np.maximum(solution.sizes - solution.sums[:, COST] / 2, 0.0))

    def without(self, distances: F64, pulls: F64) -> F64:
        angles = 2 * np.arcsin(np.minimum(distances / 2, 1.0))
        chords: F64 = 2 * np.sin(np.arctan2(np.sin(angles), np.cos(angles) - pulls) / 2)
        return chords


class Medoids(Means):
    """Centres that are rows. No row pulls one, but a far row may have become one itself."""

    def without(self, distances: F64, pulls: F64) -> F64:
        return distances


class _Fit(NamedTuple):
    """What a block needs to know of a fit."""

    assign: Assign
    metric: Metric
    centers: F64
    cut: Cut
    means: Means
    alone: F64
    """For each cluster, the weight whose leaving would empty it."""
    counts_rows: bool


def _if_ordinary(distances: F64, threshold: float) -> F64:
    """Kept rows' held-out distances, with infinity for those that ``HeldOut`` is to pass over."""
    return np.where(distances <= _MOST_LIFT * threshold * (1 + 1e-6), distances, np.inf)


def _beyond(block: Block, fit: _Fit) -> HeldOut:
    """The rows whose held-out distances exceed the threshold."""
    assigned, threshold = fit.assign(block), fit.cut.threshold
    labels, weights = assigned.labels(fit.cut), block.row_weights
    distances = assigned.distances().copy()
    kept = np.flatnonzero((labels >= 0) & (weights > 0))
    homes, leaving = labels[kept], left_out(weights[kept], fit.counts_rows)
    pulls = fit.means.pulls(homes, leaving)
    own = np.where(leaving < fit.alone[homes], fit.means.without(distances[kept], pulls), np.inf)
    kept, homes, own = kept[own > threshold], homes[own > threshold], own[own > threshold]
    if len(fit.centers) > 1:  # another centre may now be nearer
        for part in tables(len(kept), 1 + block.X.size // block.n):
            spans, nearest = fit.metric.nearest(block.X[kept[part]], fit.centers, 2)
            other = np.where(nearest[:, 0] == homes[part], spans[:, 1], spans[:, 0])
            own[part] = np.minimum(own[part], other)
    distances[kept] = _if_ordinary(own, threshold)
    return HeldOut(distances, weights, labels >= 0).beyond(threshold)


def threshold_for_new_rows(
    problem: Problem, solution: Solution, means: Means, width: int = 0
) -> float:
    """The threshold of ``solution``, lifted if need be. Large clusters are spared the pass.

    ``width`` is that of the space in which the centres were fitted, if the rows now have less.
    """
    width = max(width, problem.data.width)
    data, sizes, threshold = problem.data, solution.sizes, solution.cut.threshold
    counts = sizes if data.counts_rows else solution.sums[:, COUNT]
    rows = counts * means.masses / np.where(sizes > 0, sizes, 1.0)
    if not may_need_lifting(problem, sizes, rows, width, width):
        return threshold
    assign, alone = problem.assigning(solution.centers), sizes * (1 - 1e-9)
    fit = _Fit(
        assign, problem.metric, solution.centers, solution.cut, means, alone, data.counts_rows
    )
    return lifted(problem, threshold, HeldOut.joined(data.map(_beyond, fit)))


def threshold_at_prices(problem: Problem, model: PricedCenters) -> float:
    """The priced distance that the weight ``problem.m`` exceeds, lifted if need be."""
    data, weights = problem.data, problem.data.row_weights
    priced, clusters = model.cheapest(data.whole().X, 2)
    homes, first = clusters[:, 0], np.ascontiguousarray(priced[:, 0])
    cut = Cut.last_kept(first, data.weights, problem.m)
    kept, prices = cut.keeps(first), model.prices[homes]
    means = Means(weight_by(homes, cut.kept_weights(first, weights), problem.k))
    pulls = means.pulls(homes, left_out(weights, data.counts_rows))
    own = means.without(np.sqrt(np.maximum(np.minimum(first, FARTHEST) ** 2 - prices, 0.0)), pulls)
    own = np.minimum(np.hypot(own, np.sqrt(prices)), priced[:, 1:].min(axis=1, initial=np.inf))
    scores = np.where(kept, _if_ordinary(own, cut.threshold), first)
    return lifted(problem, cut.threshold, HeldOut(scores, weights, kept), _UNSEEN_AT_PRICES)


def threshold_of_stream(stream: Stream, batch: Problem, means: Means) -> float:
    """The stream's threshold, lifted while its clusters have so few rows that each pulls hard.

    The rows are gone, so the lift is that of a row on the threshold, in a cluster of average size.
    """
    rows, d = means.masses / batch.data.weight_of_a_row, batch.data.width
    if not may_need_lifting(batch, stream.counts, rows, d, d):
        return stream.threshold
    pull = 1 / max(2.0, float(rows.mean()))
    return float(means.without(np.array([stream.threshold]), np.array([pull]))[0])
