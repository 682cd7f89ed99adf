"""Which rows of a stream's batch are outliers for ``n_outliers="auto"``.

A batch may be a single row, and a search for its clusters takes far longer than taking it in. So
a row is judged by a *fence* around the distances of the ordinary rows before it. Rows beyond the
fence are outliers, unless they are a new cluster or the stream as a whole has changed.
"""

import math

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.metrics import EUCLIDEAN
from fastclust.outliers import tails
from fastclust.outliers.count import estimate_outliers
from fastclust.solvers.minibatch import Stream
from fastclust.solvers.minibatch.means import Nearest
from fastclust_kernels.arrays import F64, Bools

_WITNESSES = 256
"""The stream has changed if most of this many latest rows, or of a larger batch, are beyond."""
_ROWS_PER_CLUSTER = 8
"""A batch that is judged on its own is divided into no more clusters than can have so many."""
_LEAST_ROWS, _LEAST_SHARE = 4, 0.5
"""A new cluster has so many rows in a batch, and this part of an average cluster's share."""
_EXACT = 1e-12  # of a centre's size: a smaller distance is rounding
_PROBES = 16
"""Rows beyond the fence around which a new cluster is sought."""


def _fence(stream: Stream) -> float:
    """Where the tail of the rows that were kept ends, which is never within the farthest."""
    if stream.threshold <= _EXACT * np.abs(stream.centers).max():
        return math.inf  # rows that all lay on their centres say nothing of how far others may be
    distances, weights = stream.recent
    if not (ordinary := (distances <= stream.threshold) & (weights > 0)).any():
        return stream.threshold
    limit = max(stream.threshold, tails.fence(distances[ordinary], weights[ordinary], math.inf))
    return tails.Tail.of(distances, weights, limit).end(float(weights[ordinary].mean()))


def _has_changed(stream: Stream, beyond: Bools, weights: F64, fence: float) -> bool:
    distances, earlier = stream.recent[:, ::-1][:, : max(0, _WITNESSES - len(beyond))]
    far = weights[beyond].sum() + earlier[distances > fence].sum()
    return bool(2 * far > weights.sum() + earlier.sum())


def _in_new_cluster(stream: Stream, batch: Problem, beyond: Bools, fence: float) -> Bools:
    """The rows beyond the fence that lie as close together as a cluster's, if a centre is spare."""
    weights, members = batch.data.row_weights, np.zeros(len(beyond), bool)
    rows, least = np.flatnonzero(beyond), _LEAST_SHARE * batch.data.total_weight / batch.k
    if len(rows) < _LEAST_ROWS or weights[rows].sum() < least:
        return members
    probes = batch.centers_at(rows[:: -(-len(rows) // _PROBES)])
    # Two rows of a cluster are about √2 times as far from each other as from its centre.
    near = batch.metric.distances(batch.data.take(rows), probes) <= math.sqrt(2) * fence
    crowded = (near.sum(axis=0) >= _LEAST_ROWS) & (weights[rows] @ near >= least)
    if crowded.any() and len(centers := stream.centers) > 1:
        spare = EUCLIDEAN.nearest(centers, centers, 2)[0][:, 1].min() <= fence  # shares a cluster
        members[rows] = near[:, crowded].any(axis=1) & spare
    return members


def kept_weights(stream: Stream, batch: Problem, met: Nearest) -> F64:
    """The weight that each row of a batch keeps, given its distance from the stream's centres."""
    weights, n = batch.data.row_weights, batch.data.shape[0]
    if met.distances.max() <= stream.threshold < math.inf:
        return weights
    # A centre of few rows is itself uncertain, which lengthens the distance of any new row.
    support = np.maximum(stream.counts * (n / batch.data.total_weight), 1.0)
    fence = _fence(stream)
    beyond = (met.distances * np.sqrt(support / (support + 1))[met.labels] > fence) & (weights > 0)
    if fence == math.inf or _has_changed(stream, beyond, weights, fence):
        m = estimate_outliers(batch.replace(k=max(1, min(batch.k, n // _ROWS_PER_CLUSTER))))
        return Cut.among(met.distances, weights, m).kept_weights(met.distances, weights)
    return np.where(beyond & ~_in_new_cluster(stream, batch, beyond, fence), 0.0, weights)
