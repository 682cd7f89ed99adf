"""Input for the methods that relate rows to rows: all rows at once, or a precomputed matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fastclust.data import Data, as_matrix
from fastclust.data.checks import float_type
from fastclust.metrics.rounding import first_negative
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64, I32, Floats

_BYTES_PER_ENTRY = 64


def in_memory(data: Data) -> Floats:
    """All rows as one dense array."""
    n, d = data.shape
    check_memory(32.0 * n * d, f"Comparing {n:,} rows of {d:,} columns", "Use a sample of X.")
    X: Floats = data.whole().X if data.resident else data.take(np.arange(n))
    if sparse.issparse(X):
        raise TypeError("X is sparse, and this method needs dense rows. Use X.toarray().")
    return X


def placeless(X: Any, n_outliers: Any) -> F64:
    """Stand in for a precomputed matrix, so that nothing takes its rows for points."""
    if parameters.is_auto(n_outliers):
        raise ValueError('n_outliers="auto" needs features. Give a count or a share instead.')
    if X.shape[0] != X.shape[1]:
        raise ValueError(f"A precomputed X must be square, got shape {X.shape}.")
    return np.zeros((X.shape[0], 1))


def as_pairwise(X: Any) -> Any:
    """Return finite, non-negative values as an array, or as CSR with its stored zeros."""
    if sparse.issparse(X):
        if X.ndim != 2 or X.dtype.kind == "c" or not min(X.shape):
            raise ValueError(f"X must be a real matrix, got {X.dtype} of shape {X.shape}.")
        dtype = float_type(X.dtype)
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.check_format()
        X.sum_duplicates()
        values = X.data
    else:
        X = as_matrix(X, "X")
        what = f"The graph of a dense {X.shape[0]:,} x {X.shape[1]:,} matrix"
        way_out = "Keep each row's strongest ties, in a sparse matrix."
        check_memory(_BYTES_PER_ENTRY * int(np.count_nonzero(X)), what, way_out)
        values, dtype = X.ravel(), X.dtype
    finite = np.isfinite(values)
    if (at := first_negative(values, dtype) if finite.all() else int(finite.argmin())) is not None:
        row, column = divmod(at, X.shape[1])
        if sparse.issparse(X):
            row, column = int(np.searchsorted(X.indptr, at, "right")) - 1, X.indices[at]
        kind = "Negative values in data" if values[at] < 0 else "NaN or infinity"
        raise ValueError(
            f"{kind}: the precomputed X has {values[at]} at row {row}, column {column}."
        )
    if sparse.issparse(X):
        np.maximum(X.data, 0.0, out=X.data)
        return X
    return np.maximum(X, 0) if values.min() < 0 else X


def nearest_listed(X: Any, count: int, weights: F64) -> tuple[Any, F64]:
    """From distances: ties to each row's nearest, the nearer the stronger, and their mean length.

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
    return sparse.csr_array((1 / (1.0 + ranks), (rows, columns)), X.shape), scores


def strongest_tie(A: Any, labels: I32) -> I32:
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
