"""Bisecting k-means (Steinbach, Karypis and Kumar 2000): split one cluster in two, k - 1 times.

Splits come in rounds, each of which adds a fixed share of clusters. Between rounds the outliers
are chosen again among all rows, and a split sees only kept rows. No split depends on k, so the
clusters for k + 1 lie within those for k.

``refine`` gives that up for a lower cost. Rows then move to their nearest centre between rounds,
and a group that an early split cut through is joined again. Large data is split on its coreset,
and a descent on all rows comes last.

Even splits take O(n d log k) in all, and each pass of refining takes O(n k d) at most.
There is no approximation guarantee.
"""

import dataclasses
import heapq
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import as_published, descend
from fastclust.engine.problem import Problem
from fastclust.engine.removal import cheapest_merges
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution
from fastclust.solvers.halving import Halver, Leaf, Splitting
from fastclust.solvers.routing import Routed, Splits
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.layout import COST, HEAD, WEIGHT

_GROWTH = 1.4  # of the clusters in a round: less chooses the outliers more often, in more time
_MENDS = 16  # the most splits to undo; each takes two passes over the coreset
_LAST_GAIN = 10  # times tol: the share of the cost that a pass of refining over all rows must save


class Tree(NamedTuple):
    """Nodes 0 to k - 1 are the clusters, and the last is the root."""

    children: I64
    """(k - 1, 2): row ``i`` has the two halves of node ``k + i``. The first split comes last."""
    centers: F64
    """(2k - 1, d): the mean of each node's kept rows."""
    weights: F64
    inertia: F64
    """The cost of each node's kept rows about their mean."""

    def cut(self, count: int) -> I32:
        """Give each cluster its ancestor's number at the time when there were ``count``."""
        k = len(self.children) + 1
        numbers = np.zeros(2 * k - 1, np.int32)
        for born, (left, right) in enumerate(self.children[::-1].tolist(), 1):
            numbers[left] = numbers[2 * k - 1 - born]
            numbers[right] = born if born < count else numbers[left]
        return numbers[:k]


def grow_tree(parents: I64, solution: Solution) -> Tree:
    """Describe the splits, where cluster ``j`` came out of cluster ``parents[j]``."""
    k, d = solution.centers.shape
    tree = Tree(np.empty((k - 1, 2), np.int64), np.empty((2 * k - 1, d)), *np.zeros((2, 2 * k - 1)))
    weights, sums = np.maximum(solution.sizes, 0.0), solution.sums
    steps = np.divide(
        sums[:, HEAD:], np.where(weights > 0, weights, np.inf)[:, None], out=tree.centers[:k]
    )
    tree.inertia[:k] = np.maximum(sums[:, COST] - np.einsum("jc,jc->j", steps, sums[:, HEAD:]), 0)
    tree.centers[:k] += solution.centers
    tree.weights[:k] = weights
    top = np.arange(k)
    for node, born in enumerate(range(k - 1, 0, -1), k):
        left, right = tree.children[node - k] = top[parents[born]], top[born]
        top[parents[born]] = node
        tree.weights[node] = tree.weights[left] + tree.weights[right]
        share = tree.weights[right] / (tree.weights[node] or 1.0)
        gap = tree.centers[right] - tree.centers[left]
        tree.centers[node] = tree.centers[left] + share * gap
        between = tree.weights[left] * share * np.einsum("c,c", gap, gap)
        tree.inertia[node] = tree.inertia[left] + tree.inertia[right] + between
    return tree


class _Leaves:
    """A partition of all rows, outliers too, with each row's distance to its own centre."""

    def __init__(self, problem: Problem, centers: F64, parents: list[int]) -> None:
        self.problem, self.block = problem.replace(report=silent), problem.data.whole()
        self.parents = parents
        self.pairs: list[F64] = []
        """The two centres of each split."""
        self.reassign(centers)

    def reassign(self, centers: F64) -> None:
        assignment = self.problem.assign(centers)
        self.centers, self.distances = list(centers), assignment.distances().copy()
        labels = assignment.nearest()
        narrow = labels.astype(np.min_scalar_type(len(centers)))  # for a radix sort
        ends = np.cumsum(np.bincount(labels, minlength=len(centers)))
        self.members: list[I64] = np.split(np.argsort(narrow, kind="stable"), ends[:-1])

    def _scores(self, kept: F64, by_weight: bool) -> Iterable[float]:
        if by_weight:
            return (kept[rows].sum() for rows in self.members)
        costs = kept * np.square(np.where(kept > 0, self.distances, 0.0))
        return (costs[rows].sum() for rows in self.members)

    def _split(self, j: int, kept: F64, rng: np.random.Generator, halver: Halver) -> F64 | None:
        """Split leaf ``j`` and return its halves' sums, unless its kept rows are all equal."""
        rows = self.members[j]
        if np.count_nonzero(weights := kept[rows]) < 2:
            return None
        halves = halver.halve(Leaf(rows, weights, self.distances[rows]), rng)
        if len(halves.empty):
            return None
        self.distances[rows], second = halves.distances, halves.sides == 1
        means = self.problem.means(halves)
        self.members[j], self.centers[j] = rows.compress(~second), means[0]
        self.members.append(rows.compress(second))
        self.centers.append(means[1])
        self.parents.append(j)
        self.pairs.append(halves.centers)
        return halves.sums

    def split_up_to(self, count: int, rng: np.random.Generator, how: Splitting) -> bool:
        """Split until there are ``count`` leaves or none can be split. Was there any split?"""
        before, cut = (
            len(self.centers),
            Cut.among(self.distances, self.block.weights, self.problem.m),
        )
        kept = cut.kept_weights(self.distances, self.block.row_weights)
        queue = sorted((-score, j) for j, score in enumerate(self._scores(kept, how.by_weight)))
        halver = Halver(self.problem, how)
        while queue and len(self.centers) < count:
            _, j = heapq.heappop(queue)
            sums = self._split(j, kept, rng, halver)
            if sums is not None:
                left, right = sums[:, WEIGHT if how.by_weight else COST]
                heapq.heappush(queue, (-left, j))
                heapq.heappush(queue, (-right, len(self.centers) - 1))
        return len(self.centers) > before


def _split_all(problem: Problem, rng: np.random.Generator, how: Splitting) -> _Leaves:
    whole = problem.replace(k=1, report=silent)
    leaves = _Leaves(problem, descend(whole, plus_plus(whole, rng), 3, how.tol).centers, [0])
    while (count := len(leaves.centers)) < problem.k:
        if how.refine and count > 2:
            leaves.reassign(
                evaluate_repaired(problem.replace(k=count), np.array(leaves.centers)).centers
            )
        if not leaves.split_up_to(min(problem.k, math.ceil(_GROWTH * count)), rng, how):
            break
        problem.report("splitting", len(leaves.centers), math.nan)
    return leaves


def without_leaf(parents: list[int], j: int) -> tuple[list[int], I64]:
    """Let leaf ``j``'s sibling stand for both. Return the new parents, and the old numbers."""
    numbers, above = np.arange(len(parents)), np.array(parents)
    # If j was split, the half that left it last takes over its place in the order of births.
    gone = max((born for born in numbers[1:].tolist() if parents[born] == j), default=j)
    numbers[j], above[above == gone] = gone, j
    return np.delete(above - (above > gone), gone).tolist(), np.delete(numbers, gone)


def _mend(problem: Problem, leaves: _Leaves, rng: np.random.Generator, how: Splitting) -> _Leaves:
    """Trade two halves of one group for a split elsewhere, while that gains twice its price."""
    best = descend(leaves.problem, np.array(leaves.centers), 1)
    for _ in range(_MENDS):
        if not (best.sizes > 0).all():
            break
        prices, mates = cheapest_merges(best.centers, best.sizes)
        stays = int(prices.argmin())
        goes, price = int(mates[stays]), float(prices[stays])
        if not 2 * price < best.sums[:, COST].max():
            break
        centers = best.centers.copy()
        centers[stays] = np.average(centers[[stays, goes]], 0, best.sizes[[stays, goes]])
        parents, numbers = without_leaf(leaves.parents, goes)
        trial = _Leaves(problem, centers[numbers], parents)
        if not trial.split_up_to(problem.k, rng, how):
            break
        solution = descend(trial.problem, np.array(trial.centers), 1)
        if not solution.cost < best.cost - price:
            break
        leaves, best = trial, solution
    return leaves


@dataclasses.dataclass(frozen=True, kw_only=True)
class Bisected(Solution):
    parents: I64
    """For each cluster, the one that it was split from."""
    pairs: F64 | None
    """As in ``Splits``. None after refining, when each row belongs to its nearest centre."""


def bisect(problem: Problem, rng: np.random.Generator, how: Splitting) -> Bisected:
    """Split rows in memory into k clusters."""
    rows = draw_coreset(problem, rng) if how.refine else problem
    leaves = _split_all(rows, rng, how)
    spare = problem.k - len(leaves.centers)  # too few distinct rows
    if how.refine and problem.k > 2 and not spare:
        leaves = _mend(rows, leaves, rng, how)
    centers = np.array(leaves.centers + leaves.centers[:1] * spare)
    parents, pairs = np.array(leaves.parents + [0] * spare), None
    if how.refine:
        solution = descend(problem, centers, how.max_iter, how.tol, _LAST_GAIN * how.tol)
    else:
        pairs = np.reshape(leaves.pairs, (-1, 2, centers.shape[1]))
        routed = Routed(problem, Splits(parents, pairs))
        routed.remember(leaves.members)
        solution = routed.evaluate(as_published(problem, centers))
        if problem.m:  # the outliers have changed since the early splits
            solution = routed.recentred(solution)
    return Bisected.extending(
        solution, n_iter=max(1, solution.n_iter), parents=parents, pairs=pairs
    )
