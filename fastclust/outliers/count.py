"""How many rows are outliers, for ``n_outliers="auto"``: those far beyond every cluster's tail.

docs/outliers.md explains the rule.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.metrics import Metric
from fastclust.outliers.clusters import Clusters, Quota, as_normal, first_clusters, true_clusters
from fastclust.outliers.groups import lengths, nearest
from fastclust.outliers.samples import evenly, orderless_sample
from fastclust.outliers.tails import BULK, Tail, at_gap, highest_of
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64

_SAMPLE, _SAMPLE_PER_CLUSTER, _STRAYS = 4096, 16, 4096
_LEAST_ROWS, _LEAST_SHARE = 4.5, 0.005
"""A cluster has five rows, and this share of the mean cluster's weight."""
_HEAVY = 0.03, 0.125  # the shares of a ``Quota``; half the mean cluster's is always enough


def _beyond(block: Block, assign: Assign, metric: Metric, fences: F64) -> tuple[I64, F64, F64]:
    """Some of the rows beyond the nearest centre's fence, their lengths and what they stand for."""
    homes, spans = nearest(assign(block), metric)
    rows = np.flatnonzero(spans > fences[homes])
    some, weights = evenly(spans[rows], block.weights_at(rows), _STRAYS)
    return rows[some] + block.start, spans[rows[some]], weights


class _Far(NamedTuple):
    """A sample of all the rows beyond the nearest centre's fence. It shows what is rare."""

    rows: I64
    spans: F64
    weights: F64
    scores: F64
    """The least multiple of any fence. The edge of a wide cluster may be nearer to a tight one."""

    @classmethod
    def of(cls, problem: Problem, clusters: Clusters) -> "_Far":
        centers, metric = clusters.centers, problem.metric
        found = problem.data.map(_beyond, problem.assigning(centers), metric, clusters.fences)
        rows, spans, weights = map(np.concatenate, zip(*found, strict=True))
        some, weights = evenly(spans, weights, _STRAYS)
        scores = np.empty(len(some))
        for part in tables(len(some), len(centers)):
            table = lengths(metric.distances(problem.data.take(rows[some][part]), centers), metric)
            scores[part] = np.fmin.reduce(table / clusters.fences, axis=1, initial=math.inf)
        return cls(rows[some], spans[some], weights, scores)

    def strays(self, problem: Problem) -> Problem | None:
        out = self.scores > 1
        return problem.on_rows(self.rows[out], self.weights[out], 0) if out.any() else None


def _count(problem: Problem, sample: Problem, clusters: Clusters, far: _Far) -> float:
    """The weight of the farthest rows, as far in as they are beyond the clusters' tails."""
    homes, spans = nearest(sample.assign(clusters.centers), sample.metric)
    inside = spans <= (limits := clusters.fences[homes])
    scores = np.append(np.nan_to_num(spans / limits)[inside], far.scores)
    weights = np.append(sample.data.row_weights[inside], far.weights)
    spans = np.append(spans[inside], far.spans)
    outliers = Tail.of(scores, weights, 1.0).outliers(scores, weights)
    outliers = at_gap(outliers, scores, weights / problem.data.weight_of_a_row)
    # Estimators drop the farthest rows, which must not cut into a wide cluster.
    if not (dropped := highest_of(outliers, spans, weights)).any():
        return 0.0
    if np.array_equal(far.weights, problem.data.row_weights[far.rows]):  # no far row is missing
        return float(far.weights[dropped[inside.sum() :]].sum())
    limits = np.maximum(clusters.fences, spans.max(where=~dropped, initial=0.0))
    found = problem.data.map(_beyond, problem.assigning(clusters.centers), problem.metric, limits)
    weight = float(np.concatenate([weights for _, _, weights in found]).sum())
    return float(round(weight)) if problem.data.counts_rows else weight


def find_clusters(
    problem: Problem, quota: Quota, normal: bool = False
) -> tuple[Problem, Clusters, _Far]:
    """A sample, the clusters and the rows beyond them. The draws have a fixed seed."""
    row, mean = problem.data.weight_of_a_row, problem.data.total_weight / problem.k
    least = float(np.clip(_LEAST_ROWS * row, _LEAST_SHARE * mean, (1 - BULK) * mean))
    rng, size = np.random.default_rng(0), max(_SAMPLE, _SAMPLE_PER_CLUSTER * problem.k)
    sample = orderless_sample(problem, size, rng)
    with sample.sparing_threads():
        first = first_clusters(sample, least, rng)
    far = _Far.of(problem, first)
    clusters = true_clusters(sample, first, far.strays(problem), least, quota)
    if normal:  # tighter fences may show further clusters
        far = _Far.of(problem, first := as_normal(sample, clusters))
        clusters = true_clusters(sample, first, far.strays(problem), least, quota)
        clusters = first if clusters is first else as_normal(sample, clusters)
    return sample, clusters, far if clusters is first else _Far.of(problem, clusters)


def leaving_k_rows(problem: Problem, m: float) -> float:
    data = problem.data
    return max(0.0, min(m, data.total_weight - problem.k)) if data.counts_rows else m


@np.errstate(all="ignore")  # outliers may be infinitely far, and a fence at 0
def estimate_outliers(problem: Problem) -> float:
    """Return the weight of the rows that are far beyond the tails of ``problem.k`` clusters.

    It depends on the rows, k and the metric alone.
    """
    squared = problem.replace(power=2)
    quota = Quota(problem.k, *np.minimum(_HEAVY, 0.5 / problem.k))
    m = _count(squared, *find_clusters(squared, quota))
    problem.report("outliers", 1, math.nan)
    return leaving_k_rows(problem, m)
