"""The two passes over a batch: finding each row's centre, and moving the running means."""

from typing import Any, NamedTuple

import numpy as np

from fastclust.data import Block
from fastclust.engine.problem import Assign, Problem
from fastclust.metrics.sparse import CsrView
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, frozen
from fastclust_kernels.distance.unpacked import squared_distances
from fastclust_kernels.update.running import add_sparse, pull

_PACKING_PAYS = 3
"""Stored entries of a batch for each column, from which it pays to transpose the centres."""


class Nearest(NamedTuple):
    """Each row's nearest centre, and its distance."""

    labels: I32
    distances: F64


def _nearest_in(block: Block, assign: Assign, centers: F64) -> Nearest:
    X = block.X
    if isinstance(X, np.ndarray) or max(X.nnz, block.n) > _PACKING_PAYS * X.shape[1]:
        assignment = assign(block)
        return Nearest(assignment.nearest().copy(), assignment.distances().copy())
    table = np.empty((len(centers), block.n))
    squared_distances(*CsrView(X).arrays, frozen(centers), table)
    return Nearest(table.argmin(axis=0).astype(np.int32), np.sqrt(table.min(axis=0)))


def nearest(batch: Problem, centers: F64) -> Nearest:
    """Assign a batch to centres that it admits."""
    found = list(batch.data.map(_nearest_in, batch.assigning(centers), centers))
    return found[0] if len(found) == 1 else Nearest(*map(np.concatenate, zip(*found, strict=True)))


def cost_of(distances: F64, weights: F64) -> float:
    """The cost of the rows that have weight. The others may be infinitely far."""
    kept = np.where(weights > 0, distances, 0.0)
    return float(np.einsum("i,i,i", weights, kept, kept))


def absorbed(old: F64, had: F64, batch: Problem, labels: I32, weights: F64) -> tuple[F64, F64]:
    """New centres and counts, once ``old`` means that ``had`` some weight gain a batch's rows."""
    data = batch.data
    counts = had + np.bincount(labels, weights, len(old))
    divisors = np.where(counts > 0, counts, 1.0)
    rates = weights / divisors[labels]
    # A sparse row pulls towards zero in the columns that it lacks, which scaling does for all.
    moved = old * np.where(counts > 0, had / divisors, 1.0)[:, None] if data.sparse else old.copy()
    for rows in [slice(None)] if data.resident else tables(len(labels), int(data.row_entries) + 1):
        X: Any = (
            data.whole().X if data.resident else data.take(np.arange(*rows.indices(len(rates))))
        )
        if data.sparse:
            add_sparse(*CsrView(X).arrays, labels[rows], rates[rows], moved)
        else:
            pull(X, labels[rows], rates[rows], old, moved)
    return moved, counts
