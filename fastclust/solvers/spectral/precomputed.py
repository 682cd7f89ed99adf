"""Spectral clustering of a given matrix, whose columns stand for the training rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.backends import Cut
from fastclust.solvers.spectral.normalised_cuts import CutOptions
from fastclust.solvers.spectral.solver import Clustering, cluster_matrix
from fastclust_kernels.arrays import F64, I32, I64


class Ties(NamedTuple):
    """Some rows' sparse affinities to the training rows, and how sparse the data is at each."""

    A: Any
    sparsity: F64
    ranked: bool
    """Whether the affinities only rank a row's neighbours, so that all edges count alike."""


def from_affinities(X: Any, weights: F64) -> Ties:
    """A row's sparsity is the inverse of its total affinity."""
    A = sparse.csr_array(X, dtype=np.float64)
    return Ties(A, 1 / np.maximum(A @ weights, 1e-300), False)


def _nearest_entries(X: Any, count: int, weights: F64) -> tuple[I64, I64, F64]:
    """The rows, columns and values of each row's ``count`` least entries, in order.

    Only columns that have weight count, and of a sparse matrix only the stored entries.
    """
    if sparse.issparse(X):
        edges = X.tocoo()
        rows, columns, lengths = edges.row, edges.col, edges.data
    else:
        masked = np.where(weights > 0, X, np.inf)
        last = min(count, X.shape[1]) - 1
        rows, columns = np.nonzero(masked <= np.partition(masked, last, axis=1)[:, last, None])
        lengths = X[rows, columns]
    order = np.lexsort((lengths, rows))
    order = order[weights[columns[order]] > 0]
    order = order[_ranks(rows[order]) < count]
    return rows[order], columns[order], lengths[order]


def _ranks(rows: I64) -> I64:
    """Each entry's place among those of its row, for rows in ascending order."""
    return np.arange(len(rows)) - np.searchsorted(rows, rows)


def _mean_lengths(rows: I64, lengths: F64, weights: F64, n: int, default: float) -> F64:
    total, summed = np.bincount(rows, weights, n), np.bincount(rows, weights * lengths, n)
    means: F64 = np.divide(summed, total, out=np.full(n, default), where=total > 0)
    return means


def from_distances(X: Any, count: int, weights: F64) -> Ties:
    """Tie each row to its ``count`` nearest. Its sparsity is its mean distance to them."""
    rows, columns, lengths = _nearest_entries(X, count, weights)
    A = sparse.csr_array((1 / (1.0 + _ranks(rows)), (rows, columns)), X.shape)
    return Ties(A, _mean_lengths(rows, lengths, weights[columns], X.shape[0], 1e300), True)


def held_out_by_distances(X: Any, count: int, weights: F64, leaving: F64) -> F64:
    """The training rows' sparsities, once the weight ``leaving`` has left each one's own column."""
    rows, columns, lengths = _nearest_entries(X, count + 1, weights)
    left = weights[columns] - leaving[rows] * (rows == columns)
    rows, lengths, left = rows[left > 0], lengths[left > 0], left[left > 0]
    return _mean_lengths(rows, lengths, left * (_ranks(rows) < count), X.shape[0], np.inf)


def held_out_by_affinities(ties: Ties, weights: F64, leaving: F64) -> F64:
    """The training rows' sparsities, once the weight ``leaving`` has left each one's own column."""
    own = ties.A.diagonal()
    total = (ties.A - sparse.diags_array(own)) @ weights + own * (weights - leaving)
    result: F64 = np.divide(1.0, total, out=np.full(len(total), np.inf), where=total > 1e-300)
    return result


def _strongest_tie(A: Any, labels: I32) -> I32:
    """For each row of ``A``, the commonest label among its greatest entries in kept columns."""
    kept = np.flatnonzero(labels >= 0)
    edges = A[:, kept].tocoo()
    most = np.zeros(A.shape[0])
    np.maximum.at(most, edges.row, edges.data)
    best = edges.data == most[edges.row]
    ballots = edges.row[best], labels[kept[edges.col[best]]]
    votes = sparse.csr_array((np.ones(best.sum()), ballots), (A.shape[0], labels.max() + 1))
    winners = np.ravel(votes.argmax(axis=1)) if len(most) else most
    return np.where(most > 0, winners, -1).astype(np.int32)


def labels_at(ties: Ties, training_labels: I32, threshold: float) -> I32:
    """Label rows by their strongest ties, or -1 if they have none or are too sparse."""
    kept = Cut.at(threshold).keeps(ties.sparsity)
    return np.where(kept, _strongest_tie(ties.A, training_labels), np.int32(-1))


def cluster_ties(
    ties: Ties, weights: F64, k: int | None, m: float, options: CutOptions, rng: np.random.Generator
) -> tuple[Clustering, I32]:
    """Also return the labels of the rows that may vote on others: those that have weight."""
    edges = ties.A.sign() if ties.ranked else ties.A
    found = cluster_matrix(edges, ties.sparsity, weights, k, m, options, rng)
    voters, weightless = found.labels.copy(), np.flatnonzero(weights == 0)
    theirs = Ties(ties.A[weightless], ties.sparsity[weightless], ties.ranked)
    found.labels[weightless] = labels_at(theirs, voters, found.threshold)
    return found, voters
