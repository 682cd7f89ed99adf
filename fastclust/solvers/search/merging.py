"""The search for wide sparse rows, such as text: find too many clusters, then merge.

With far more columns than a sample has rows for each cluster, its means are mostly noise. And a
row weighs so much in its own mean that Lloyd's step seldom moves it. So all rows are used, and they
move by Hartigan's criterion. There is no approximation guarantee.
"""

import math

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start, plus_plus
from fastclust.solvers.search.plan import Method, Plan, Shape, crowd_size, make_plan
from fastclust.solvers.search.sparse_partition import SparsePartition
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64

_LEAST_ROWS = 4096  # on which the first few clusters grow
_MOST_SWEEPS = 100
_LEAST_CAP = 1e-5  # lower prices are the rounding of float32
_CLOSE_CAPS = 1.5  # caps within this factor drop much the same clusters
_MOST_RETRIES, _PATIENCE, _PROGRESS = 4, 2, 0.01
"""Retries end once so many in a row have not saved this share of the cost."""


def is_wide_and_sparse(problem: Problem) -> bool:
    return make_plan(Shape.of(problem)).method is Method.MERGING


def _grow(partition: SparsePartition, crowd: int, rng: np.random.Generator) -> None:
    """Double the clusters until they are a ``crowd``, with a sweep after each doubling.

    From scratch, the rows that are swept double too, and reach all rows at half the crowd.
    """
    counts = [crowd]
    while counts[0] > max(1, 2 * partition.k):
        counts.insert(0, math.ceil(counts[0] / 2))
    n = partition.n if partition.k else min(partition.n, _LEAST_ROWS)
    for count in counts:
        if count > partition.k:
            partition.start_clusters(count - partition.k, n, rng)
        n = min(partition.n, max(n, math.ceil(2 * partition.n * count / crowd)))
        partition.sweep(n)
    partition.sweep(n)


def _merge(partition: SparsePartition, k: int) -> None:
    """Merge down to ``k`` clusters, under a cap that a sweep of those confirms.

    The crowd's own cap may be far too low, since it serves rows that k clusters cannot. Too many
    clusters are then dropped, and the sweep finds a higher cap. The right one lies between the two.
    """
    crowd, low, high, cap = partition.crowd(), _LEAST_CAP, math.inf, max(partition.cap, _LEAST_CAP)
    while True:
        partition.cap = cap
        partition.merge(crowd, k)
        if cap == math.inf:  # there are no outliers
            return
        partition.sweep(partition.n)
        low, high = max(low, min(cap, partition.cap)), min(high, max(cap, partition.cap))
        is_narrow = high <= _CLOSE_CAPS * low
        if is_narrow and (partition.cap <= _CLOSE_CAPS * cap or cap >= high):
            return
        cap = high if is_narrow else math.sqrt(low * high)


def _settle(partition: SparsePartition, problem: Problem, least_gain: float) -> None:
    """Sweep while it pays. The cap can swing back and forth, which only seems to gain."""
    costs: list[float] = []
    for step in until_stopped(range(_MOST_SWEEPS)):
        gain = partition.sweep(partition.n)
        problem.report("search", step + 1, math.nan)
        costs.append(partition.cost() if problem.m else math.nan)
        if gain <= least_gain or (step >= 2 and costs[-1] >= costs[-3]):
            break


def crowd_and_merge(
    problem: Problem, start: Start | None, rng: np.random.Generator, plan: Plan, effort: float
) -> list[F64]:
    """Grow, merge and settle, at least once for each unit of ``effort``. Return the best centres.

    Where float32 was too coarse for that, those of an exact descent are returned as well.
    """
    k, crowd = problem.k, crowd_size(Shape.of(problem), effort)
    partition = SparsePartition(problem, crowd, rng)
    if start:
        nearest = problem.labels(problem.evaluate(start(draw_coreset(problem, rng), rng)))
        partition.relabel(nearest[partition.rows], k)
        partition.sweep(partition.n)
    best, last_gain = None, 0
    for done in until_stopped(range(1, math.ceil(effort) + _MOST_RETRIES + 1)):
        _grow(partition, crowd, rng)
        crowds_cap = partition.cap
        _merge(partition, k)
        _settle(partition, problem, plan.search_gain)
        if best is None or partition.cost() < (1 - _PROGRESS) * best[0]:
            last_gain = done
        if best is None or partition.cost() < best[0]:
            best = partition.cost(), partition.labels.copy(), partition.k
        # A crowd that leaves its kept rows far less to pay has hardly looked among the outliers.
        was_misled = partition.cap > 2 * max(crowds_cap, _LEAST_CAP)
        if done >= effort and not (was_misled and done < last_gain + _PATIENCE):
            break
    assert best is not None
    if best[0] < partition.cost():
        partition.relabel(*best[1:])
    means = partition.means()
    # With too few distinct rows, centres repeat until the exact pass finds them other places.
    found = [means if len(means) == k else means[np.arange(k) % len(means)]]
    if not partition.is_resolved():
        seeds = (start or plus_plus)(draw_coreset(problem, rng), rng)
        found.append(descend(problem, seeds, least_gain=plan.search_gain).centers)
    return found
