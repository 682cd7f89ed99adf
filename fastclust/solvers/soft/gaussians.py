"""A mixture of Gaussians, in scikit-learn's four forms of covariance."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fastclust.solvers.soft.alternation import around
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.distance.components import Components, whiten
from fastclust_kernels.update.soft import GAUSSIAN

KINDS = ("full", "tied", "diag", "spherical")
_JITTERS = (0.0, 1e-13, 1e-10, 1e-7)  # shares of the diagonal to add, tried in turn
_FAR_APART = 1e6  # standard deviations; beyond it, whitening before subtracting loses digits


def has_matrices(kind: str) -> bool:
    return kind in ("full", "tied")


def covariance_shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def free_parameters(kind: str, k: int, d: int) -> int:
    """How many numbers describe a mixture: its weights, means and covariances."""
    triangle = d * (d + 1) // 2
    spreads = {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}
    return k - 1 + k * d + spreads[kind]


def stacked(kind: str, values: F64) -> F64:
    """View covariances or their like as (k, d, d), (1, d, d), (k, d) or (k, 1)."""
    return values[None] if kind == "tied" else values[:, None] if kind == "spherical" else values


class SingularCovarianceError(ValueError):
    """No density goes with a component's covariance."""


def _singular() -> SingularCovarianceError:
    return SingularCovarianceError(
        "A component's covariance is singular: its rows are equal, or lie in a plane. "
        "Raise reg_covar, or lower n_components."
    )


def lower_root(matrix: F64, lenient: bool) -> F64:
    """The Cholesky factor. If ``lenient``, make up for a diagonal that rounding has swamped."""
    for jitter in _JITTERS if lenient else _JITTERS[:1]:
        root: F64
        root, failure = lapack.dpotrf(matrix + np.diag(jitter * matrix.diagonal()), lower=True)
        if not failure:
            return root
    raise _singular()


def invert_lower(root: F64) -> F64:
    inverse: F64 = lapack.dtrtri(root, lower=True)[0]
    return inverse


def precision_roots(covariances: F64, lenient: bool) -> F64:
    """For stacked covariances, the upper triangular ``U`` whose ``U Uᵀ`` is each one's inverse."""
    if covariances.ndim == 3:
        return np.array([invert_lower(lower_root(c, lenient)).T for c in covariances], order="C")
    if not (covariances > 0).all():
        raise _singular()
    return 1.0 / np.sqrt(covariances)


def from_precisions(precisions: F64) -> tuple[F64, F64]:
    """The covariances and ``precision_roots`` that go with stacked precisions."""
    if precisions.ndim == 2:
        return 1.0 / precisions, np.sqrt(precisions)
    # Reversing rows and columns makes a lower factor an upper one.
    roots = np.array([lower_root(p[::-1, ::-1], False)[::-1, ::-1] for p in precisions])
    inverses = np.array([invert_lower(root.T) for root in roots])
    return inverses @ inverses.mT, roots


class Gaussians(NamedTuple):
    """``covariances`` and ``roots``, the Cholesky factors of the precisions, are ``stacked``."""

    weights: F64
    means: F64
    covariances: F64
    roots: F64

    @property
    def precisions(self) -> F64:
        return self.roots @ self.roots.mT if self.roots.ndim == 3 else self.roots**2

    @property
    def log_peaks(self) -> F64:
        """The log of each component's weighted density at its mean."""
        scales = self.roots.diagonal(0, 1, 2) if self.roots.ndim == 3 else self.roots
        with np.errstate(divide="ignore"):
            logs = np.broadcast_to(np.log(scales / math.sqrt(2 * math.pi)), self.means.shape)
            peaks: F64 = np.log(self.weights) + logs.sum(axis=1)
        return peaks

    @property
    def ceiling(self) -> float:
        """A bound on the log density. A row's score is how far it falls short, so is positive."""
        return float(np.logaddexp.reduce(self.log_peaks))

    @property
    def components(self) -> Components:
        k, d = self.means.shape
        penalties = 2.0 * (np.logaddexp.reduce(peaks := self.log_peaks) - peaks)
        plain = around(self.means, GAUSSIAN)._replace(penalties=penalties)
        if self.roots.ndim == 2:
            return plain._replace(scales=np.ones((k, d)) * self.roots)
        roots = np.ascontiguousarray(self.roots)
        if len(roots) < k:  # tied, so that one transformation of each row can serve all
            origin = plain.centers[[self.weights.argmax()]]
            whiten(
                np.subtract(self.means, origin, order="C"), roots[0], centers := np.empty((k, d))
            )
            if np.abs(centers).max() < _FAR_APART:
                return plain._replace(centers=centers, roots=roots, origin=origin)
            roots = roots.repeat(k, axis=0)
        return plain._replace(roots=roots)

    def ahead(self, earlier: "Gaussians", share: float) -> "Gaussians":
        """Go on by a ``share`` of the step from ``earlier``, with the means alone.

        Covariances that went on could leave their constraints.
        """
        return self._replace(means=self.means + share * (self.means - earlier.means))

    def draw(self, count: int, rng: np.random.Generator) -> tuple[F64, I64]:
        """Random rows, and their components in rising order."""
        k, d = self.means.shape
        sizes = rng.multinomial(count, self.weights / self.weights.sum())
        rows = rng.standard_normal((count, d))
        for j, group in enumerate(np.split(rows, np.cumsum(sizes)[:-1])):
            root = self.roots[j % len(self.roots)]
            group[:] = group @ invert_lower(root.T).T if root.ndim == 2 else group / root
            group += self.means[j]
        return rows, np.repeat(np.arange(k), sizes)
