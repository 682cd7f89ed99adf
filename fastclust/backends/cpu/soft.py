"""Passes of a soft clustering over one block: scores, shares and moments.

Only a score and a label are held for each row. A pass that scores the rows also sums those that
are safely short of the cut, so trimming adds a second look at the few rows near it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut, Ranking
from fastclust.backends.cpu.ranking import ArrayRanking
from fastclust.backends.soft import Request, SoftBackend
from fastclust.data import Block
from fastclust.support.work import (
    rows_per_call,
    rows_per_table,
    slices,
    stripe_count,
    tables,
)
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.distance.components import Components
from fastclust_kernels.runtime import threads
from fastclust_kernels.update import soft
from fastclust_kernels.update.moments import OWN

# Partial sums may take as much memory as this many tables of distances. More would keep more
# threads busy where the moments are large.
_SUM_TABLES = 8
_STRIPE_WORK = 2**21  # less would not repay a stripe's own partial sums


def _moments_shape(request: Request) -> tuple[int, int]:
    components = request.components
    k, d = components.centers.shape
    triangles = (len(components.origin) or k) if request.products else 0
    return OWN * k + triangles * (d + d % 2), components.anchors.shape[1]


def _run(
    X: Floats, weights: F64, request: Request, shares: Floats | None = None
) -> tuple[F64, I32, F64]:
    """Return the scores, the labels and the moments of the rows that score below the limit."""
    shares = np.empty((0, 0), X.dtype) if shares is None else shares
    n, shape = len(X), _moments_shape(request)
    work = math.prod(shape) + request.components.roots.size  # multiply-adds for a row, at most
    scores, labels = np.empty(n), np.empty(n, np.int32)
    if request.below > 0:
        most = max(4, rows_per_table(math.prod(shape) / _SUM_TABLES))
        parts = np.zeros((min(most, stripe_count(n, max(256, _STRIPE_WORK // work))), *shape))
    else:
        parts = np.zeros((min(threads.shares(), n), 0, 0))
    for rows in slices(n, max(rows_per_call(work), soft.BATCH * len(parts))):
        soft.sweep(
            X[rows], weights[rows], request.components, request.below,
            scores[rows], labels[rows], shares[rows], parts,
        )  # fmt: skip
    return scores, labels, parts.sum(axis=0)


class _Rest(NamedTuple):
    """The moments of the rows that a pass summed, and the other rows with their scores."""

    request: Request
    moments: F64
    rows: I64
    scores: F64


class _Scores(NamedTuple):
    """Each row's score and label after a pass."""

    request: Request
    scores: F64
    labels: I32


def _recall(block: Block, key: str, request: Request) -> Any:
    """What the memo holds for this request. Anything older is freed, before more is allocated."""
    if key in block.memo and not block.memo[key].request.same_as(request):
        del block.memo[key]
    return block.memo.get(key)


def _pass(block: Block, request: Request) -> tuple[_Scores, _Rest | None]:
    scores, labels, moments = _run(block.X, block.weights, request)
    block.memo["scores"] = known = _Scores(request, scores, labels)
    if request.below == 0:
        return known, None
    rows = np.flatnonzero(scores >= request.below)
    # This is kept apart from the scores and is small, so a memo of limited size drops it last.
    block.memo["rest"] = rest = _Rest(request, moments, rows, scores[rows])
    return known, rest


class SoftOnCpu(SoftBackend):
    def rank(self, block: Block, request: Request) -> Ranking:
        known = _recall(block, "scores", request) or _pass(block, request)[0]
        return ArrayRanking(block, known.labels, known.scores)

    def moments(self, block: Block, request: Request, cut: Cut) -> F64:
        if request.below == math.inf:
            return _run(block.X, block.weights, request)[2]
        rest = None
        if 0 < request.below <= cut.threshold:
            rest = _recall(block, "rest", request) or _pass(block, request)[1]
        if rest is None:  # nothing was summed, or rows beyond the cut were
            scores = self.rank(block, request).distances()
            rest = _Rest(request, np.zeros(_moments_shape(request)), np.arange(block.n), scores)
        cut, weights = cut.counted_from(block.start), block.weights_at(rest.rows)
        weights = cut.kept_weights(rest.scores, weights, rest.rows)
        near, weights = rest.rows[weights > 0], weights[weights > 0]
        total: F64 = rest.moments.copy()
        everything = request._replace(below=math.inf)
        for some in tables(len(near), block.X.shape[1]):
            total += _run(frozen(block.X[near[some]]), weights[some], everything)[2]
        return total

    def shares(self, block: Block, components: Components) -> Floats:
        table = np.empty((block.n, len(components.centers)), block.X.dtype)
        _run(block.X, block.weights, Request(components), table)
        return table
