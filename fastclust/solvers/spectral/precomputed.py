"""Spectral clustering of a given matrix, whose columns stand for the training rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.backends import Cut
from fastclust.solvers.spectral.normalised_cuts import CutOptions
from fastclust.solvers.spectral.solver import Clustering, cluster_matrix
from fastclust_kernels.arrays import F64, I32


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


def from_distances(X: Any, count: int, weights: F64) -> Ties:
    """Tie each row to its ``count`` nearest. Its sparsity is its mean distance to them.

    Of a sparse matrix only the stored entries count.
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
    ranks = np.arange(len(order)) - np.searchsorted(rows[order], rows[order])
    order, ranks = order[ranks < count], ranks[ranks < count]
    rows, columns, n = rows[order], columns[order], X.shape[0]
    total = np.bincount(rows, weights[columns], n)
    summed = np.bincount(rows, weights[columns] * lengths[order], n)
    scores = np.divide(summed, total, out=np.full(n, 1e300), where=total > 0)
    return Ties(sparse.csr_array((1 / (1.0 + ranks), (rows, columns)), X.shape), scores, True)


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
    ties: Ties, weights: F64, k: int, m: float, options: CutOptions, rng: np.random.Generator
) -> tuple[Clustering, I32]:
    """Also return the labels of the rows that may vote on others: those that have weight."""
    edges = ties.A.sign() if ties.ranked else ties.A
    found = cluster_matrix(edges, ties.sparsity, weights, k, m, options, rng)
    voters, weightless = found.labels.copy(), np.flatnonzero(weights == 0)
    theirs = Ties(ties.A[weightless], ties.sparsity[weightless], ties.ranked)
    found.labels[weightless] = labels_at(theirs, voters, found.threshold)
    return found, voters
