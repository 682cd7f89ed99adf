"""Coordinates in a kernel's feature space, so that kernel k-means is k-means.

The coordinates are those along the span of some landmark rows (Nyström's method), chosen by a
pivoted Cholesky factorisation. One more column holds each row's distance from that span. So the
distance from a row to any centre in the span is exact, however few the landmarks.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastclust.support import blas
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, I64, Floats, frozen
from fastclust_kernels.distance import gram

_ENTRIES_PER_CALL = 2**19
_WORK_PER_CALL = 2**31
_RANK_TOLERANCE = 1e-12
_ROUNDING = 1e-10


class _Table:
    """Vectors, laid out for comparison with many rows."""

    def __init__(self, vectors: Floats, triangular: bool = False) -> None:
        self.count, d = vectors.shape
        padded = np.zeros((-(-self.count // gram.WIDTH) * gram.WIDTH, d))
        padded[: self.count] = vectors
        self._panels = frozen(padded.reshape(-1, gram.WIDTH, d).transpose(0, 2, 1))
        ends = np.arange(1, len(self._panels) + 1) * gram.WIDTH
        self._depths = frozen(np.minimum(ends, d) if triangular else np.full_like(ends, d))

    def against(self, X: Floats, differences: bool = False) -> F64:
        if X.shape[1] != self._panels.shape[1]:
            raise ValueError(f"X has {X.shape[1]} columns, not {self._panels.shape[1]}.")
        A, out = frozen(X.astype(np.float64, copy=False)), np.empty((len(X), self.count))
        for rows in slices(len(X), _WORK_PER_CALL // self._panels.size):
            gram.table(A[rows], self._panels, self._depths, differences, out[rows])
        return out


def squared_distances(X: Floats, Y: Floats) -> F64:
    """By differences, so that they stay exact far from the origin."""
    return _Table(Y).against(X, differences=True)


class Kernel(NamedTuple):
    """For "precomputed", a row is its values against the training rows."""

    name: str
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 1.0
    own: float = 0.0
    """A precomputed kernel's value between any row and itself, or 0 if that is not constant."""

    def _finish(self, values: F64) -> F64:
        with np.errstate(over="ignore"):
            if self.name == "rbf":
                values *= -self.gamma
                return np.exp(values, out=values)
            return np.power(self.gamma * values + self.coef0, self.degree)

    def table(self, X: Floats, landmarks: Any) -> F64:
        """``landmarks`` are rows, or for a precomputed kernel their positions."""
        if self.name == "precomputed":
            return X[:, landmarks].astype(np.float64)
        return self._finish(_Table(landmarks).against(X, self.name == "rbf"))

    def diagonal(self, X: Floats) -> F64:
        if self.name == "polynomial":
            return self._finish(np.square(X, dtype=np.float64).sum(axis=1))
        return np.full(len(X), 1.0 if self.name == "rbf" else self.own)


def choose_landmarks(K: F64, most: int, junk: float, precision: float) -> tuple[I64, F64]:
    """Pick up to ``most`` rows of a kernel matrix that span the rest, and the map to their span.

    Far rows would be picked first and span nothing else, so the ``junk`` share of the rows that
    resemble the others least is passed over.
    """
    lengths = np.sqrt(np.abs(K.diagonal()))
    lengths[lengths == 0] = 1.0
    K = K / lengths / lengths[:, None]  # now no row's size sets the tolerance for another
    rows = np.arange(len(K))
    if junk:
        rows = np.sort(np.argsort(-np.square(K).sum(axis=1))[: max(1, round(len(K) * (1 - junk)))])
        K = K[np.ix_(rows, rows)]
    tolerance = max(_RANK_TOLERANCE, 100 * precision)
    with blas.one_thread():
        factor, order, rank, _ = linalg.lapack.dpstrf(K, tol=tolerance, lower=True)
        order, factor = order - 1, np.tril(factor[:, :rank])
        missed = K[np.ix_(order[rank:], order[rank:])] - factor[rank:] @ factor[rank:].T
        if not np.abs(missed).max(initial=0.0) <= 1e-2:
            raise ValueError("The kernel matrix X is not positive semi-definite.")
        if not rank:
            return rows[:1], np.zeros((1, 1))
        rank = min(rank, most)
        inverse, _ = linalg.lapack.dtrtri(factor[:rank, :rank], lower=True)
    chosen = rows[order[:rank]]
    return chosen, np.ascontiguousarray(inverse / lengths[chosen])


def coordinates(X: Floats, kernel: Kernel, landmarks: Any, basis: F64, dtype: Any) -> Floats:
    """Map rows into the feature space. A row too large for the kernel is put far from the span."""
    out, projection = np.empty((len(X), len(basis) + 1), dtype), _Table(basis, triangular=True)
    for rows in slices(len(X), _ENTRIES_PER_CALL // len(basis)):
        inside = projection.against(kernel.table(X[rows], landmarks))
        with np.errstate(over="ignore", invalid="ignore"):
            own = kernel.diagonal(X[rows])
            outside = own - np.square(inside).sum(axis=1)
            outside[outside < _ROUNDING * own] = 0.0
        huge = ~np.isfinite(outside)
        inside[huge], outside[huge] = 0.0, 1e300
        out[rows, :-1], out[rows, -1] = inside, np.sqrt(outside)
    return out
