"""Moving many centres at once, from where they are least needed to where they would gain most."""

import math

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.removal import cheapest_merges, nearest_others
from fastclust.engine.solution import Solution
from fastclust.solvers.search.compiled import keeping_costs, leaders, pair_off
from fastclust.solvers.search.partition import Partition
from fastclust_kernels.arrays import F64, I64, Bools
from fastclust_kernels.layout import FARTHEST, HIGHEST_COST

_COMPANIONS = 32  # outliers near a new centre that count towards its gain
_LEAST_OUTLIERS = 64  # among fewer, a search's own draws find any group
_MOST_OUTLIERS = 2048  # all their pairs are compared
_WORTH_A_DESCENT = 0.01  # of the cost


def _removals(means: F64, sizes: F64, squares: F64, weights: F64) -> tuple[F64, I64, Bools]:
    """The price of doing without each centre, its mate, and whether it is dropped or merged.

    A cluster can merge with a neighbour (Ward 1963). If it is light enough it can be dropped, which
    brings back as much weight of the nearest outliers. ``squares`` and ``weights`` are theirs.
    """
    to_merge, mates = cheapest_merges(means, sizes)
    to_drop = keeping_costs(sizes, np.minimum(squares, HIGHEST_COST), weights)
    return np.minimum(to_merge, to_drop), mates, to_drop < to_merge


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
    savings = np.maximum(cap - np.square(np.minimum(distances, FARTHEST)), 0.0)
    gains = np.einsum("ij,ij->i", savings, weights[near])
    chosen = leaders(gains, near, savings)
    return gains[chosen], chosen


def _groups_in(partition: Partition, outliers: I64, rng: np.random.Generator) -> tuple[F64, I64]:
    # All pairs of so many take about as long as a step.
    count = min(len(outliers), math.isqrt(_COMPANIONS * len(partition.labels)))
    rows = np.sort(rng.choice(outliers, count, replace=False))
    weights = partition.weights[rows] * (len(outliers) / max(1, count))
    gains, chosen = _hidden_groups(partition.rows(rows), weights, partition.cap)
    return gains, rows[chosen]


def onto_hidden_group(sample: Problem, solution: Solution) -> F64 | None:
    """Centres of which the least needed has moved to a group of outliers, if that seems to pay.

    Swaps draw their places at random, and so seldom hit a small group among very many outliers.
    """
    dense = sample.data.resident and not sample.data.sparse
    if not (sample.m and sample.power == 2 and sample.k > 1 and dense):
        return None
    distances = sample.distances(solution.centers)
    rows = np.flatnonzero(distances > solution.cut.threshold)
    if len(rows) < _LEAST_OUTLIERS:
        return None
    rows = rows[:: 1 + len(rows) // _MOST_OUTLIERS]
    squares = np.minimum(distances[rows], FARTHEST) ** 2
    weights, outliers = sample.data.row_weights[rows], sample.centers_at(rows)
    weights *= sample.m / (weights.sum() or 1.0)
    gains, chosen = _hidden_groups(outliers, weights, min(solution.cut.threshold, FARTHEST) ** 2)
    prices = _removals(solution.centers, solution.sizes.clip(0), squares, weights)[0]
    if not (len(gains) and gains[0] > max(prices.min(), _WORTH_A_DESCENT * solution.cost)):
        return None
    centers: F64 = solution.centers.copy()
    centers[prices.argmin()] = outliers[chosen[0]]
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
    gains = optimism * np.append(splits.gains, more)
    places, chosen = pair_off(prices, mates, gains)
    if not len(places):
        return 0.0
    saved = float((gains[chosen] - prices[places]).sum())
    partition.drop(places[dropped[places]])
    partition.merge(places, mates[places])
    partition.split(splits, chosen[chosen < k], places[chosen < k])
    partition.start_at(groups[chosen[chosen >= k] - k], places[chosen >= k])
    return saved / partition.cost if partition.cost > 0 else 0.0
