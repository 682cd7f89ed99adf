"""Moving many centres at once, from where they are least needed to where they would gain most."""

import math
from collections.abc import Callable

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.removal import cheapest_merges, nearest_others
from fastclust.engine.solution import Solution
from fastclust.solvers.search.compiled import keeping_costs, leaders, pair_off
from fastclust.solvers.search.partition import Partition, Splits
from fastclust_kernels.arrays import F64, I64, Bools
from fastclust_kernels.layout import FARTHEST, HIGHEST_COST

_LIGHT = 0.25  # of its mate's weight: a cluster this light hardly moves the mean that it joins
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


def _hidden_groups(
    outliers: I64, weights: F64, count: int, rows_at: Callable[[I64], F64], cap: float
) -> tuple[F64, I64]:
    """Outliers that are heavy or lie close to others, and what a centre on each would gain.

    A row that a new centre brings back saves about ``cap``, since the farthest kept row is dropped
    in its place. All pairs are compared, among about ``count`` rows at even steps of weight.
    """
    if not weights.any():
        return np.empty(0), outliers[:0]
    step = weights.sum() / count if len(outliers) > count else 0.0
    drawn = np.diff(np.cumsum(weights) // step, prepend=0) > 0 if step else weights > 0
    outliers, own = outliers[drawn], weights[drawn]
    distances, near = nearest_others(rows_at(outliers), _COMPANIONS)
    savings = np.maximum(cap - np.square(np.minimum(distances, FARTHEST)), 0.0)
    gains = own * cap + np.einsum("ij,ij->i", savings, np.maximum(own, step)[near])
    chosen = leaders(gains, near, savings)
    return gains[chosen], outliers[chosen]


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
    weights, cap = sample.data.row_weights[rows], min(solution.cut.threshold, FARTHEST) ** 2
    gains, groups = _hidden_groups(rows, weights, _MOST_OUTLIERS, sample.centers_at, cap)
    squares = np.minimum(distances[rows], FARTHEST) ** 2
    prices = _removals(solution.centers, solution.sizes.clip(0), squares, weights)[0]
    if not (len(gains) and gains[0] > max(prices.min(), _WORTH_A_DESCENT * solution.cost)):
        return None
    centers: F64 = solution.centers.copy()
    centers[prices.argmin()] = sample.centers_at(groups[:1])[0]
    return centers


def _reprice_light(
    partition: Partition, splits: Splits, prices: F64, mates: I64, dropped: Bools
) -> Bools:
    """Which clusters may join their mate although it is split too.

    The two changes hardly disturb each other if the cluster is light, or if the split only peels
    a light part off. ``prices`` are raised in place, to what joining a half would cost.
    """
    peels = splits.sizes.min(axis=1) < _LIGHT * splits.sizes.max(axis=1)
    light: Bools = peels[mates] | (partition.sizes < _LIGHT * partition.sizes[mates])
    joining = np.flatnonzero(light & ~dropped)
    if_split = partition.prices_of_halves(joining, mates[joining], splits).min(axis=1)
    prices[joining] = np.maximum(prices[joining], np.where(if_split < np.inf, if_split, 0.0))
    # Of two mates, the one with something worth peeling off must be the one that stays: its split
    # must gain clearly more than the merge costs, which is the same for both.
    prices[peels & (splits.gains > 2 * prices) & (splits.gains > splits.gains[mates])] = np.inf
    return light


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
    count = math.isqrt(_COMPANIONS * len(partition.labels))  # all their pairs take about a step
    outliers = rng.permutation(outliers)
    more, groups = _hidden_groups(
        outliers, partition.weights[outliers], count, partition.rows, partition.cap
    )
    light = dropped | _reprice_light(partition, splits, prices, mates, dropped)
    gains = optimism * np.append(splits.gains, more)
    places, chosen = pair_off(prices, mates, light, gains)
    if not len(places):
        return 0.0
    saved = float((gains[chosen] - prices[places]).sum())
    partition.drop(places[dropped[places]])
    partition.merge(places, mates[places], splits)
    partition.split(splits, chosen[chosen < k], places[chosen < k])
    partition.start_at(groups[chosen[chosen >= k] - k], places[chosen >= k])
    return saved / partition.cost if partition.cost > 0 else 0.0
