"""Kernel functions, computed so that a row's values never depend on the rest of its batch."""

from typing import Any, NamedTuple

import numpy as np

from fastclust.support.work import EXACT, calls
from fastclust_kernels.arrays import F64, Floats, frozen
from fastclust_kernels.distance import gram


class Vectors:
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
        for rows in calls(len(X), EXACT * self._panels.size):
            gram.table(A[rows], self._panels, self._depths, differences, out[rows])
        return out


def squared_distances(X: Floats, Y: Floats) -> F64:
    """By differences, so that they stay exact far from the origin."""
    return Vectors(Y).against(X, differences=True)


class KernelFunction(NamedTuple):
    """For "precomputed", a row is its values against the training rows."""

    name: str
    gamma: float = 1.0
    degree: float = 3
    coef0: float = 1.0
    own: float = 0.0
    """A precomputed kernel's value between any row and itself, or 0 if that is not constant."""

    def of(self, values: F64) -> F64:
        """From squared distances for "rbf", which are overwritten, or else inner products."""
        with np.errstate(over="ignore"):
            if self.name == "rbf":
                values *= -self.gamma
                return np.exp(values, out=values)
            return np.power(self.gamma * values + self.coef0, self.degree)

    def table(self, X: Floats, landmarks: Any) -> F64:
        """``landmarks`` are rows, or for a precomputed kernel their positions."""
        if self.name == "precomputed":
            return X[:, landmarks].astype(np.float64)
        if len(X) < len(landmarks) // 8:  # the values are the same, and the fewer are laid out
            return self.table(landmarks, X).T.copy()
        return self.of(Vectors(landmarks).against(X, self.name == "rbf"))

    def diagonal(self, X: Floats) -> F64:
        if self.name == "polynomial":
            return self.of(np.square(X, dtype=np.float64).sum(axis=1))
        return np.full(len(X), 1.0 if self.name == "rbf" else self.own)
