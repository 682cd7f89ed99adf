"""The default solver for wide sparse rows, such as text: find too many clusters, then merge.

With far more columns than a coreset has rows for each cluster, its means are mostly noise, and a
search on it ends with clusters of single rows. So all rows are used, and the search is run on the
surplus clusters. There is no approximation guarantee.
"""

import math

import numpy as np

from fastclust.data import InMemory
from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend, suits_single_moves
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start, plus_plus
from fastclust.engine.solution import Solution, least_costly
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.search.plan import Method, Shape, make_plan
from fastclust.solvers.search.population import improve
from fastclust.support.blas import one_thread
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import FARTHEST

_WIDE = 1024  # columns
_CROWDED_STEPS = 5


def is_wide_and_sparse(problem: Problem) -> bool:
    return make_plan(Shape.of(problem)).method is Method.MERGING


def merge(points: F64, weights: F64, k: int, rng: np.random.Generator) -> Solution:
    """Cluster a few weighted points, searching from the first ``k``."""
    union = Problem(InMemory(points, weights), k)
    if points.shape[1] <= max(_WIDE, 4 * len(points)):
        return descend(union, improve(union, points[:k], rng).centers)
    # They span few of the columns, so search in coordinates made from their distances.
    squared = np.minimum(EUCLIDEAN.distances(points, points), FARTHEST) ** 2
    with one_thread():
        values, vectors = np.linalg.eigh((squared[:1] + squared[:, :1] - squared) / 2)
    flat = vectors * np.sqrt(np.maximum(values, 0.0))
    labels = improve(Problem(InMemory(flat, weights), k), flat[:k], rng).labels
    means = points[:k].copy()
    for j in np.unique(labels[weights > 0]):
        means[j] = np.average(points[labels == j], axis=0, weights=weights[labels == j])
    return union.evaluate(means)


def _merged_crowd(
    problem: Problem, rng: np.random.Generator, start: Start, best: Solution | None
) -> F64:
    coreset = draw_coreset(problem, rng)
    surplus = min(problem.k, (problem.data.shape[0] - problem.k) // 4)
    seeds: F64 = start(coreset, rng)
    if not surplus:
        return seeds
    seeds = np.vstack([seeds, plus_plus(coreset.replace(k=surplus), rng)])
    crowd = descend(problem.replace(k=len(seeds)), seeds, _CROWDED_STEPS)
    found = [crowd] if best is None else [best, crowd]
    weights = np.maximum(np.concatenate([one.sizes for one in found]), 0.0)
    points = np.vstack([one.centers for one in found])
    del seeds, crowd, found  # each is as large as the centres, or larger
    centers: F64 = merge(points, weights, problem.k, rng).centers
    return centers


def crowd_and_merge(problem: Problem, rng: np.random.Generator, start: Start, effort: float) -> F64:
    """Make a round for each unit of ``effort``. Later rounds merge the best centres in as well."""
    centers, found = _merged_crowd(problem, rng, start, None), list[Solution]()
    for _ in range(1, math.ceil(effort)):
        if stop_requested():
            break
        found = [least_costly([*found, _settled(problem, centers)])]
        centers = _merged_crowd(problem, rng, start, found[0])
    return least_costly([*found, _settled(problem, centers)]).centers if found else centers


def _settled(problem: Problem, centers: F64) -> Solution:
    return descend(problem, centers, least_gain=1e-4, single_moves=suits_single_moves(problem))
