"""SciPy's sparse matrices and arrays, which are never made dense."""

from typing import Any

import numpy as np
from scipy import sparse

from fastclust.data.checks import check_header, float_type, is_finite, not_finite
from fastclust.support.limits import check_memory


def as_csr(X: Any) -> sparse.csr_array:
    """Return finite CSR rows with sorted, distinct columns, sharing what they can with ``X``."""
    check_header(X.shape, X.dtype)
    what = f"An index of {X.shape[0]:,} sparse rows"
    check_memory(16.0 * X.shape[0], what, "Leave out the empty rows, or use a sample.")
    X = X.tocsr()
    values = np.require(X.data, float_type(X.dtype), ["C", "A"])
    try:
        rows = sparse.csr_array((values, X.indices, X.indptr), X.shape)
        rows.check_format(full_check=True)
        if (np.diff(rows.indptr) < 0).any():  # SciPy skips this if the last entry is 0
            raise ValueError("indptr must not decrease")
    except ValueError as error:
        raise ValueError(f"X is not a valid sparse matrix: {error}") from None
    if not rows.has_canonical_format:
        rows = rows.copy()
        rows.sum_duplicates()
    if not is_finite(rows.data):
        entry = int(np.isfinite(rows.data).argmin())
        row = np.searchsorted(rows.indptr, entry, "right") - 1
        raise ValueError(not_finite("X", rows.data[entry], row, rows.indices[entry], ()))
    return rows
