"""Giving centres to rows that fit badly, by merging the clusters that can best spare theirs.

A stream keeps only each cluster's mean and weight. That is enough to price a merge exactly: joining
clusters of weights a and b adds a b / (a + b) times their squared gap to the cost (Ward 1963).
"""

from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.removal import Merges, cheapest_merges, merging_prices
from fastclust.engine.seeding import plus_plus
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.minibatch import Stream
from fastclust.solvers.minibatch.means import Nearest, absorbed, cost_of, nearest
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.update.merges import merge_cheapest

_GROUPS = (4, 128)
"""The fewest and the most groups that are sought in a batch."""
_WORST_SHARE = 0.25
"""They are sought among the farthest rows that make up the excess, or this share of the cost."""
_LEAST_ROWS = 2
"""A group with fewer rows says nothing of other batches, and counts only for itself."""
_LEAST_SAVING = 0.01
"""The share of a plain step's cost that regrouping must save."""
_FEW_CLUSTERS = 48  # so few do not repay being laid out for products


class Misfit(NamedTuple):
    """How a batch fits the centres badly."""

    met: Nearest
    weights: F64
    """What is kept of each row."""
    excess: float
    """By how much its cost exceeds what is usual."""
    batches: int
    """How many batches in a row have fitted badly. A group counts as if each of them had held it,
    or else small batches could never outweigh a merge, whose price grows with the stream."""


class Groups(NamedTuple):
    """Some rows of a batch, as clusters of their own."""

    weights: F64
    """What each row of the batch gives to them."""
    centers: F64
    counts: F64
    cost: float


def _worst_rows(met: Nearest, weights: F64, cost: float) -> I64:
    """The farthest rows that together have so much ``cost``."""
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(-met.distances[rows], kind="stable")]
    costs = np.cumsum(weights[rows] * met.distances[rows] ** 2)
    return rows[: 1 + np.searchsorted(costs, cost)]


def _groups(
    batch: Problem, misfit: Misfit, worst: Problem, price: float, rng: np.random.Generator
) -> Groups:
    """Cluster the ``worst`` rows, let any row join that gains by it, and keep the groups that pay.

    The first means come from those rows alone. Where there are many columns a single row would
    attract no other, since it is farther from them than any mean is.
    """
    seeds, none = plus_plus(worst, rng), np.zeros(worst.k)
    means, _ = absorbed(seeds, none, worst, nearest(worst, seeds).labels, worst.data.row_weights)
    labels, distances = nearest(batch, means := batch.admissible(means))
    joins = (distances < misfit.met.distances) & (misfit.weights > 0)
    lasting = np.bincount(labels, joins, worst.k) >= _LEAST_ROWS
    weights = joins * misfit.weights * np.where(lasting, misfit.batches, 1)[labels]
    centers, counts = absorbed(means, none, batch, labels, weights)
    before, after = (
        np.bincount(labels, weights * np.where(joins, each, 0.0) ** 2, worst.k)
        for each in (misfit.met.distances, distances)
    )
    after -= counts * np.square(centers - means).sum(axis=1)
    pays = before - after > price
    return Groups(weights * pays[labels], centers[pays], counts[pays], float(after[pays].sum()))


def _join(centers: F64, counts: F64, times: int) -> tuple[I64, float]:
    """Make the cheapest merge so many ``times``, in place. Give those left, and the price."""
    table = EUCLIDEAN.table if len(centers) > _FEW_CLUSTERS else EUCLIDEAN.distances
    prices = merging_prices(counts[:, None], counts, table(centers, centers))
    left = np.ones(len(counts), bool)
    price = merge_cheapest(times, prices, centers, counts, left)
    return np.flatnonzero(left), price


def _make_room(centers: F64, counts: F64, merges: Merges, groups: Groups) -> float:
    """Add ``groups`` to the clusters, in place, and merge as many away. Return the added cost.

    Only the groups, their nearest centres and the cheapest pairs take part.
    Clusters that stay keep their numbers.
    """
    cheapest = merges.prices.argsort(kind="stable")[: 2 * len(groups.counts)]
    homes = EUCLIDEAN.nearest(groups.centers, centers, 1)[1][:, 0]
    old = np.unique(np.concatenate([cheapest, merges.partners[cheapest], homes]))
    points, weights = (
        np.vstack([centers[old], groups.centers]),
        np.append(counts[old], groups.counts),
    )
    left, price = _join(points, weights, len(groups.counts))
    stayed = left[left < len(old)]
    places = np.append(old[stayed], np.delete(old, stayed))
    centers[places], counts[places] = points[left], weights[left]
    return groups.cost + price


def _taken_in(stream: Stream, batch: Problem, met: Nearest, weights: F64) -> tuple[F64, F64, float]:
    """The centres and counts after a plain step, and what that adds to the cost of all rows."""
    centers, counts = absorbed(stream.centers, stream.counts, batch, met.labels, weights)
    moves, cost = centers - stream.centers, cost_of(met.distances, weights)
    return centers, counts, cost - float(counts @ np.einsum("jc,jc->j", moves, moves))


def regroup(
    stream: Stream, batch: Problem, misfit: Misfit, rng: np.random.Generator
) -> tuple[Stream, float]:
    """Take in a batch with centres for some groups of its own, if that beats a plain step.

    Also returns the share of the plain step's added cost that was saved. If that is 0, the batch
    has not been taken in.
    """
    merges, weights = cheapest_merges(stream.centers, stream.counts), misfit.weights
    prices = np.sort(merges.prices)
    doubtful = max(misfit.excess, _WORST_SHARE * cost_of(misfit.met.distances, weights))
    if not prices[0] < doubtful * misfit.batches:
        return stream, 0.0
    rows = _worst_rows(misfit.met, weights, doubtful)
    # As many groups as the excess could pay for, if each took an equal part of it.
    affordable = (prices < misfit.excess * misfit.batches / np.arange(1, len(prices) + 1)).sum()
    count = min(int(np.clip(affordable, *_GROUPS)), len(rows), batch.k)
    worst = batch.on_rows(rows, weights[rows], 0.0).replace(k=count, report=silent)
    groups = _groups(batch, misfit, worst, prices[0], rng)
    if not len(groups.counts):
        return stream, 0.0
    rest = np.where(groups.weights > 0, 0.0, weights)
    *_, plain = _taken_in(stream, batch, misfit.met, rest + groups.weights)
    centers, counts, added = _taken_in(stream, batch, misfit.met, rest)
    added += _make_room(centers, counts, merges, groups)
    if not max(added, 0.0) < plain * (1 - _LEAST_SAVING):
        return stream, 0.0
    after = stream._replace(centers=centers, counts=counts, cost=stream.cost + added)
    return after, 1 - added / plain
