"""Projecting a slowly changing matrix onto those with eigenvalues in [0, 1] that sum to at most k.

Only the leading eigenvectors matter, and they change little from one step of ADMM to the next.
So each projection improves the last ones by a single Rayleigh-Ritz step.
"""

import numpy as np

from fastclust_kernels.arrays import F32, F64

_SPARE = 8
"""Eigenvectors to follow beyond those in use, since any of them may come into use."""
_MOST_PER_CLUSTER = 12  # the rank grows as cuts are added, and the time with its cube


def _clipped(values: F64, k: int) -> F64:
    """The nearest numbers in [0, 1] that sum to at most ``k``."""
    shifts = np.sort(np.concatenate([values, values - 1]))
    totals = np.clip(values - shifts[:, None], 0, 1).sum(axis=1)
    clipped: F64 = np.clip(values - max(0.0, np.interp(-k, -totals, shifts)), 0, 1)
    return clipped


def _orthonormal(vectors: F32) -> F32:
    """A basis of the columns' span. Directions that are only rounding come out near zero."""
    wide = vectors.astype(np.float64)
    gram = wide.T @ wide
    gram[np.diag_indices_from(gram)] += 1e-10 * gram.trace() + 1e-12
    basis: F32 = vectors @ np.linalg.inv(np.linalg.cholesky(gram)).T.astype(np.float32)
    return basis


class Spectrum:
    """The leading eigenvectors of the last matrix, starting from the k columns of ``first``."""

    def __init__(self, first: F64, rng: np.random.Generator) -> None:
        n, self._k = first.shape
        noise = rng.standard_normal((n, self._k + _SPARE))
        self._vectors = np.linalg.qr(np.hstack([first, noise]))[0].astype(np.float32)

    def _improve(self, matrix: F32) -> tuple[F64, F32, F32]:
        """Ritz values in falling order, and a basis with the coordinates of their vectors."""
        known = self._vectors
        n, rank = known.shape
        if 5 * rank > 2 * n:
            values, vectors = np.linalg.eigh(matrix)
            return values[::-1], np.eye(n, dtype=np.float32), vectors[:, ::-1]
        images = matrix @ known
        residuals = images - known @ (known.T @ images)
        fresh = _orthonormal(residuals)
        fresh -= known @ (known.T @ fresh)
        basis = np.hstack([known, fresh])
        values, vectors = np.linalg.eigh(basis.T @ np.hstack([images, matrix @ fresh]))
        return values[::-1], basis, vectors[:, ::-1]

    def project(self, matrix: F32) -> None:
        """Replace a symmetric matrix by its projection, nearly."""
        values, basis, coordinates = self._improve(matrix)
        kept = _clipped(values.astype(np.float64), self._k)
        used = int(np.count_nonzero(kept))
        rank = min(
            max(used, self._k) + _SPARE + used // 8, _MOST_PER_CLUSTER * self._k + 4 * _SPARE
        )
        self._vectors = basis @ np.ascontiguousarray(coordinates[:, :rank])
        leading = self._vectors[:, :used]
        np.matmul(leading * kept[: leading.shape[1]].astype(np.float32), leading.T, out=matrix)
