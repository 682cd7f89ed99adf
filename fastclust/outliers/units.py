"""Columns in units that their own values set. Sparse rows stay sparse, since nothing is shifted."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust_kernels.arrays import F64

_ABSURD = 100.0
"""A value so many times as far from its column's median as is usual has no part in the range."""
_ROUNDING = 1e-6  # of a constant: its float32 copy is the same value
_LARGEST = 1e100  # sums of its squares are finite


def _measured(columns: F64) -> tuple[F64, F64]:
    """The median and the unit of each line. The unit is 0 if at most one value differs.

    It is the geometric mean of the range and of the width that the values fill. So a step counts
    for less where long tails are usual, and a gap between clusters counts for less than its length.
    """
    lines, n = np.arange(len(columns)), columns.shape[1]
    medians = np.partition(columns, n // 2, axis=1)[:, n // 2]
    columns -= medians[:, None]
    steps = np.sort(np.abs(columns), axis=1)
    most = _ABSURD * steps[lines, (n - 1 + np.count_nonzero(steps == 0, axis=1)) // 2, None]
    gaps = np.diff(np.sort(np.where(np.abs(columns) > most, 0.0, columns), axis=1), axis=1)
    root = np.sqrt(gaps).sum(axis=1) / np.sqrt(np.maximum(np.count_nonzero(gaps, axis=1), 1))
    ranges = np.minimum(np.sqrt(gaps.sum(axis=1)) * root, np.finfo(float).max)
    return medians, np.where((steps[:, -2] > 0) if n > 3 else True, ranges, 0.0)


def _padded(X: Any) -> Iterator[tuple[Any, F64]]:
    """Sparse columns as dense lines, each with just enough of its zeros to keep them a majority."""
    X = X.T.tocsr()
    sizes = np.frexp(np.diff(X.indptr))[1]
    for size in np.unique(sizes[sizes > 0]).tolist():
        part = X[columns := np.flatnonzero(sizes == size)]
        lines = np.zeros((len(columns), min(2 ** (size + 1), X.shape[1])))
        lines[np.arange(lines.shape[1]) < np.diff(part.indptr)[:, None]] = part.data
        yield columns, lines


class Units(NamedTuple):
    medians: F64
    sizes: F64
    """A constant column has no unit, and 0 here. All that counts is whether it changes."""
    jump: float
    """The distance that such a change counts for."""

    @classmethod
    def of(cls, X: Any) -> "Units":
        n, d = X.shape
        medians, sizes = np.zeros(d), np.zeros(d)
        parts = _padded(X) if sparse.issparse(X) else [(..., np.array(X.T, float, order="C"))]
        with np.errstate(over="ignore"):
            for columns, lines in parts:
                medians[columns], sizes[columns] = _measured(lines)
        # Where changes are common, as new words are in text, each counts for one unit only.
        changes = cls(medians, sizes, 1.0)._changes(X).sum()
        return cls(medians, sizes, max(1.0, math.sqrt(n) / (1 + changes)))

    def _changes(self, X: Any) -> Any:
        """In how many constant columns each row has another value."""
        constant = np.flatnonzero(self.sizes == 0)
        X, usual = X[:, constant], self.medians[constant]
        if not sparse.issparse(X):
            return (np.abs(X - usual) > _ROUNDING * np.abs(usual)).sum(axis=1)
        stored = usual[X.indices]
        X.data = (np.abs(X.data - stored) > _ROUNDING * np.abs(stored)) - 1.0 * (stored != 0)
        return X.sum(axis=1) + np.count_nonzero(usual)

    def scaled(self, X: Any) -> Any:
        """The other columns over their units, and a last one for changes in the constant ones."""
        varying = np.flatnonzero(self.sizes)
        sizes = self.sizes[varying]
        with np.errstate(over="ignore"):
            last = self.jump * np.sqrt(self._changes(X))
            X = X if len(varying) == X.shape[1] else X[:, varying]
            if sparse.issparse(X):
                values = (X.data / sizes[X.indices]).clip(-_LARGEST, _LARGEST)
                X = sparse.csr_array((values, X.indices, X.indptr), X.shape)
                return sparse.hstack([X, sparse.csr_array(last[:, None])], format="csr")
            Z = np.empty((len(X), len(varying) + 1))
            np.divide(X, sizes, out=Z[:, :-1])
        Z[:, -1] = last
        return Z.clip(-_LARGEST, _LARGEST, out=Z)
