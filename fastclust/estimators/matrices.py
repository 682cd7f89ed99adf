"""Input for the methods that relate rows to rows: all rows at once, or a precomputed matrix."""

from typing import Any

import numpy as np
from scipy import sparse

from fastclust.data import Data, as_matrix
from fastclust.data.checks import float_type
from fastclust.metrics.rounding import first_negative
from fastclust.support import parameters
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64

_BYTES_PER_ENTRY = 64


def in_memory(data: Data) -> Any:
    """All rows as one array, dense or CSR."""
    n, d = data.shape
    size = 32.0 * n * data.row_entries
    check_memory(size, f"Comparing {n:,} rows of {d:,} columns", "Use a sample of X.")
    return data.whole().X if data.resident else data.take(np.arange(n))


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
