"""Batches that arrive one at a time: which of their rows are outliers, and the threshold of all."""

import math
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.coreset import draw_coreset
from fastclust.engine.problem import Problem
from fastclust.engine.sampling import generous_share
from fastclust.solvers.minibatch import Stream
from fastclust.solvers.minibatch.seeding import Seeding, first_centers
from fastclust_kernels.arrays import F64

REMEMBERED = 4096
"""The latest rows whose distances are kept."""
_SURPLUS_SIGMAS = 5.0
_OUTLIER_FACTOR = 3.0
"""A row this many times as far as any ordinary one is left out, beyond the share asked for."""
_BIN_SHIFT = 45  # of a float64's bits, which leaves 128 bins for each doubling


class Trimmed(NamedTuple):
    """What is taken in of a batch."""

    weights: F64
    limit: float = math.inf
    """Rows that are farther than this from the updated centres say nothing of the threshold."""


def _generous(m: float, total: float, rows: int) -> float:
    """More weight than chance would ever give to outliers whose expected weight is ``m``."""
    return total * generous_share(m / total, rows, _SURPLUS_SIGMAS, spare=2)


def begin(batch: Problem, rng: np.random.Generator, seeding: Seeding, far: float) -> Stream:
    """Seed a stream from its first batch, which it has yet to take in.

    The weight ``far`` looks like outliers. It gets no centre, if chance may have brought so much.
    """
    m = max(batch.m, min(far, _generous(batch.m, batch.data.total_weight, batch.data.shape[0])))
    sample = draw_coreset(batch.replace(m=m), rng, seeding.size)
    return Stream(first_centers(sample, rng, seeding), np.zeros(batch.k))


def primed(stream: Stream, threshold: float, share: float, row_weight: float) -> Stream:
    """Let a fit's threshold stand in for its rows, so that a tiny batch cannot bring outliers."""
    total = float(stream.counts.sum()) / (1 - share)
    return stream._replace(
        recent=np.tile([[threshold], [row_weight]], REMEMBERED // 16),
        seen=np.array([[threshold], [total]]),
        outlier_weight=share * total,
        threshold=threshold,
    )


def trimmed(stream: Stream, batch: Problem, distances: F64, share: float) -> Trimmed:
    """Trim a batch from a source in which about ``share`` of the weight is outliers.

    Besides the batch's own outliers, rows far beyond those of recent batches are left out, even
    if the share is 0.
    """
    weights = batch.data.row_weights
    pool = np.concatenate([stream.recent, [distances, weights]], axis=1)
    total = float(pool[1].sum())
    usual = Cut.among(pool[0], pool[1], _generous(share * total, total, pool.shape[1])).threshold
    cut, limit = Cut.among(distances, weights, batch.m), _OUTLIER_FACTOR * usual or math.inf
    cut = Cut.at(limit) if limit < cut.threshold else cut
    return Trimmed(cut.kept_weights(distances, weights), limit)


def recorded(stream: Stream, measured: F64, share: float, limit: float) -> Stream:
    """Add a batch's distances to the histogram, and find the threshold of all rows so far.

    ``measured`` has each row's distance above its weight. Rows beyond ``limit`` count as infinitely
    far, so that a surplus of them cannot become the threshold.
    """
    m = stream.outlier_weight + share * float(measured[1].sum())
    marked = np.stack([np.where(measured[0] > limit, math.inf, np.abs(measured[0])), measured[1]])
    distances, weights = np.hstack([stream.seen, marked[:, marked[1] > 0]])
    rounded = math.floor(m + 0.5) if (weights == np.rint(weights)).all() else m  # as in a fit
    kept = Cut.last_kept(distances, weights, rounded).threshold
    threshold = float(distances.max(where=distances <= min(kept, np.finfo(float).max), initial=0))
    _, bins = np.unique(distances.view(np.int64) >> _BIN_SHIFT, return_inverse=True)
    seen = np.stack([np.zeros(bins.max() + 1), np.bincount(bins, weights)])
    np.maximum.at(seen[0], bins, distances)
    recent = np.hstack([stream.recent, measured])[:, -REMEMBERED:].copy()
    return stream._replace(recent=recent, seen=seen, outlier_weight=m, threshold=threshold)
