"""Rows that are compared by their directions, whatever their lengths."""

from typing import Any

import numpy as np

from fastclust.tables.scaling import rows_of_only
from fastclust_kernels.arrays import F64, Bools


def compares_directions(estimator: Any) -> bool:
    return "cosine" in (getattr(estimator, name, None) for name in ("metric", "kernel", "affinity"))


def has_data(X: F64, by_direction: bool) -> Bools:
    """Mark the rows that have a feature to go by. Zeros alone have no direction."""
    return ~rows_of_only(~(np.abs(X) > 0) if by_direction else np.isnan(X))


def of_one_length(X: F64) -> F64:
    """Divide each row by the root mean square of the cells that it has."""
    sizes = np.abs(np.nan_to_num(X))
    largest = np.maximum(sizes.max(axis=1, keepdims=True), 1e-300)
    cells = np.maximum((~np.isnan(X)).sum(axis=1, keepdims=True), 1)
    root = np.sqrt(((sizes / largest) ** 2).sum(axis=1, keepdims=True) / cells)
    return np.asarray(X / largest / np.where(root > 0, root, 1.0))


def filled_along(X: F64, donors: F64) -> F64:
    """Fill each row from the donor that points most its way, stretched to the row's length.

    Directions and lengths are those in the cells that the row has.
    """
    holed = np.flatnonzero(np.isnan(X).any(axis=1))
    if not len(holed):
        return X
    X, seen, cells = X.copy(), ~np.isnan(X[holed]), np.nan_to_num(X[holed])
    lengths = np.sqrt(np.einsum("ic,jc->ij", seen, donors**2))
    lengths[lengths == 0] = np.inf
    best = (np.einsum("ic,jc->ij", cells, donors) / lengths).argmax(axis=1)
    stretch = np.linalg.norm(cells, axis=1) / lengths[np.arange(len(best)), best]
    X[holed] = np.where(seen, cells, stretch[:, None] * donors[best])
    return X
