"""Moving many centres at once, from where they are least needed to where they would gain most."""

import math

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.search.dropping import cost_to_keep
from fastclust.solvers.search.partition import Partition, nearest_others
from fastclust_kernels.arrays import F64, I64, Bools
from fastclust_kernels.local.pairing import lead_groups, pair_off

_MATES = 8  # neighbours with which a cluster might merge
_COMPANIONS = 32  # outliers near a new centre that count towards its gain
_LEAST_OUTLIERS = 64  # among fewer, a search's own draws find any group
_MOST_OUTLIERS = 2048  # all their pairs are compared
_WORTH_A_DESCENT = 0.01  # of the cost


def _removals(means: F64, sizes: F64, squares: F64, weights: F64) -> tuple[F64, I64, Bools]:
    """The price of doing without each centre, its mate, and whether it is dropped or merged.

    A cluster can merge with a neighbour (Ward 1963). If it is light enough it can be dropped, which
    brings back as much weight of the nearest outliers. ``squares`` and ``weights`` are theirs.
    """
    distances, mates = nearest_others(means, _MATES)
    own, others = sizes[:, None], sizes[mates]
    joint = own * (others / np.where(others > 0, own + others, 1.0))
    to_merge = joint * np.square(np.minimum(distances, 1e140))
    cheapest = np.arange(len(means)), to_merge.argmin(axis=1)
    to_drop = cost_to_keep(sizes, np.minimum(squares, 1e280), weights, weights.sum())
    prices = np.minimum(to_merge[cheapest], to_drop)
    return prices, mates[cheapest].astype(np.int64), prices < to_merge[cheapest]


def _hidden_groups(outliers: F64, weights: F64, cap: float) -> tuple[F64, I64]:
    """Outliers that lie close to others, which may be small clusters, and what a centre would gain.

    A row that a new centre brings back saves about ``cap``, since the farthest kept row is dropped
    in its place.
    """
    if len(outliers) < 2:
        return np.empty(0), np.empty(0, np.int64)
    distances, near = nearest_others(outliers, _COMPANIONS)
    if not (distances[:, 0] < math.sqrt(cap)).any():  # as is usual among many columns
        return np.empty(0), np.empty(0, np.int64)
    savings = np.maximum(cap - np.square(np.minimum(distances, 1e140)), 0.0)
    gains = np.einsum("ij,ij->i", savings, weights[near])
    order = np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]
    leaders = np.empty_like(order)
    leaders = leaders[: lead_groups(order, near, savings, leaders)]  # one centre serves a group
    return gains[leaders], leaders


def _groups_in(partition: Partition, outliers: I64, rng: np.random.Generator) -> tuple[F64, I64]:
    # All pairs of so many take about as long as a step.
    count = min(len(outliers), math.isqrt(_COMPANIONS * len(partition.labels)))
    rows = np.sort(rng.choice(outliers, count, replace=False))
    weights = partition.weights[rows] * (len(outliers) / max(1, count))
    gains, leaders = _hidden_groups(partition.rows(rows), weights, partition.cap)
    return gains, rows[leaders]


def with_hidden_group(coreset: Problem, solution: Solution) -> F64 | None:
    """Centres of which the least needed has moved to a group of outliers, if that seems to pay.

    A coreset has too few outliers to tell such a group from chance, so a search on it can leave one
    out. This judges by the threshold that all rows gave, and the caller checks on all rows.
    """
    distances = np.minimum(coreset.distances(solution.centers), 1e140)
    rows = np.flatnonzero(distances > solution.cut.threshold)
    if len(rows) < _LEAST_OUTLIERS or coreset.k < 2:
        return None
    rows, cap = rows[:: 1 + len(rows) // _MOST_OUTLIERS], min(solution.cut.threshold, 1e140) ** 2
    weights = coreset.data.row_weights[rows]
    weights *= coreset.m / (weights.sum() or 1.0)
    gains, leaders = _hidden_groups(coreset.centers_at(rows), weights, cap)
    prices = _removals(solution.centers, solution.sizes.clip(0), distances[rows] ** 2, weights)[0]
    if not (len(gains) and gains[0] > max(prices.min(), _WORTH_A_DESCENT * solution.cost)):
        return None
    centers: F64 = solution.centers.copy()
    centers[prices.argmin()] = coreset.centers_at(rows[leaders[:1]])[0]
    return centers


def exchange(partition: Partition, optimism: float, rng: np.random.Generator) -> float:
    """Pair the cheapest removals with the best additions, while a pair gains.

    A centre is removed by merging two clusters, or by dropping one that is light enough. It is
    added by splitting a cluster, or on a group of outliers. Gains count ``optimism`` times, for
    what later steps will add to them. Returns the share of the cost that is expected to go.
    """
    k, splits = partition.k, partition.try_splits(rng)
    outliers = partition.outliers()
    prices, mates, dropped = _removals(
        partition.means, partition.sizes, partition.squares[outliers], partition.weights[outliers]
    )
    more, groups = _groups_in(partition, outliers, rng)
    gains, pairs = optimism * np.append(splits.gains, more), np.empty((2, k), np.int64)
    removals, additions = np.argsort(prices, kind="stable"), np.argsort(-gains, kind="stable")
    places, chosen = pairs[:, : pair_off(prices, removals, mates, gains, additions, pairs)]
    if not len(places):
        return 0.0
    saved = float((gains[chosen] - prices[places]).sum())
    partition.drop(places[dropped[places]])
    partition.merge(places, mates[places])
    partition.split(splits, chosen[chosen < k], places[chosen < k])
    partition.start_at(groups[chosen[chosen >= k] - k], places[chosen >= k])
    return saved / partition.cost if partition.cost > 0 else 0.0
