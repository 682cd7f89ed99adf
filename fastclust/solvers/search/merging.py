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


def is_wide_and_sparse(problem: Problem) -> bool:
    return make_plan(Shape.of(problem)).method is Method.MERGING


def _grow(partition: SparsePartition, crowd: int, rng: np.random.Generator) -> None:
    """Double the clusters, and the rows that they meet. The last two rounds meet all."""
    n, counts = min(partition.n, _LEAST_ROWS) if partition.k == 0 else partition.n, [crowd]
    while counts[-1] > max(1, 2 * partition.k):
        counts.append(math.ceil(counts[-1] / 2))
    for count in reversed(counts):
        if count > partition.k:
            partition.start_clusters(count - partition.k, n, rng)
        n = min(partition.n, max(n, math.ceil(2 * partition.n * count / crowd)))
        partition.sweep(n)
    partition.sweep(n)


def _settle(partition: SparsePartition, problem: Problem, least_gain: float) -> None:
    """Sweep while it pays. The first sweep may only find the new price of an outlier."""
    for step in until_stopped(range(_MOST_SWEEPS)):
        gain = partition.sweep(partition.n)
        problem.report("search", step + 1, math.nan)
        if gain <= least_gain and (step or not problem.m):
            break


def crowd_and_merge(
    problem: Problem, start: Start | None, rng: np.random.Generator, plan: Plan, effort: float
) -> list[F64]:
    """Grow, merge and settle, once for each unit of ``effort``, and return the best centres.

    Where float32 was too coarse for that, those of an exact descent are returned as well.
    """
    k, crowd = problem.k, crowd_size(Shape.of(problem), effort)
    partition = SparsePartition(problem, crowd, rng)
    if start:
        nearest = problem.labels(problem.evaluate(start(draw_coreset(problem, rng), rng)))
        partition.relabel(nearest[partition.rows], k)
        partition.sweep(partition.n)
    best = None
    for _ in until_stopped(range(math.ceil(effort))):
        _grow(partition, crowd, rng)
        partition.merge_to(k)
        _settle(partition, problem, plan.growth_gain)
        if best is None or partition.cost() < best[0]:
            best = partition.cost(), partition.labels.copy(), partition.k
    assert best is not None
    if best[0] < partition.cost():
        partition.relabel(*best[1:])
    means = partition.means()
    found = [means if len(means) == k else np.resize(means, (k, means.shape[1]))]
    if not partition.is_resolved():
        seeds = (start or plus_plus)(draw_coreset(problem, rng), rng)
        found.append(descend(problem, seeds, least_gain=plan.growth_gain).centers)
    return found
