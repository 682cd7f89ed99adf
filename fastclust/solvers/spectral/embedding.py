"""The slowest modes of a random walk on a graph: ``(D - W) v = λ D v`` for the least λ.

Lanczos needs thousands of steps on long thin shapes, and a sparse factorisation fills in beyond
three dimensions. This is LOBPCG (Knyazev 2001), started from and preconditioned by a hierarchy
of merged graphs, whose steps and memory are linear in the number of edges.
"""

import functools
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import linalg, sparse

from fastclust_kernels.arrays import F64, frozen
from fastclust_kernels.graph import products

Graph: TypeAlias = Any
"""A symmetric ``scipy.sparse.csr_array`` of positive float64 weights."""

RESOLUTION = 1e-12
"""Added to every eigenvalue. It makes the operator definite, and hides differences below it."""
# A graph of up to this many nodes is solved directly. A higher limit saves levels of coarsening,
# but the time of a direct solution is cubic.
_DENSE = 128
_DAMPING = 0.8  # of Jacobi's step: a full one would leave the fastest modes oscillating
_OVERSHOOT = 1.5
"""A correction that is constant on each merged group falls short by about this factor."""
_MAX_STEPS = 200
# Eigenvalues show which gap a graph can reach once their estimated errors are below this share.
# The true errors may be several times the estimates.
_ROUGH, _ERROR_MARGIN = 1e-2, 10.0


class Modes(NamedTuple):
    """Ascending eigenvalues, and eigenvectors that are orthonormal under ``mass``."""

    values: F64
    vectors: F64
    mass: F64
    converged: bool


class _Level:
    """A graph and, unless it is small enough to solve directly, its merged form."""

    def __init__(self, W: Graph, mass: F64, smallest: int) -> None:
        W = W - sparse.diags_array(W.diagonal())  # loops add mass, and nothing else
        W.sort_indices()  # now, or scipy would later reorder the weights under our columns
        self.mass = mass[:, None]
        self._edges = (
            frozen(W.indptr.astype(np.int64)),
            frozen(W.indices.astype(np.int32, copy=False)),
            frozen(W.data),
        )
        self._diagonal = W.sum(axis=1) + RESOLUTION * mass
        self._step = _DAMPING / self._diagonal[:, None]
        self._coarse: _Level | None = None
        if len(mass) > smallest:
            self._merge(W, mass, smallest)
        else:
            root = 1 / np.sqrt(self.mass)
            self._matrix: F64 = root * (np.diag(self._diagonal) - W.toarray()) * root.T

    @functools.cached_property
    def solved(self) -> tuple[F64, F64]:
        """All eigenvalues and eigenvectors of a graph that is not merged."""
        values, vectors = linalg.eigh(self._matrix, driver="evd")
        return np.maximum(values, RESOLUTION), vectors / np.sqrt(self.mass)

    def coarsest_values(self) -> F64:
        if self._coarse is not None:
            return self._coarse.coarsest_values()
        values: F64 = linalg.eigvalsh(self._matrix, driver="evd")
        return values

    def _merge(self, W: Graph, mass: F64, smallest: int) -> None:
        n = len(mass)
        rate = self._diagonal / mass
        heaviest = W.max(axis=1).toarray().ravel()
        self._typical = float(np.median(rate))
        # A node that the walk seldom leaves is already a cluster: merging would lose its mode.
        slowest = np.argsort(rate, kind="stable")[: smallest // 2]
        heaviest[slowest[rate[slowest] < 0.2 * self._typical]] = np.inf
        groups = np.full(n, -1, np.int32)
        count = products.aggregate(
            *self._edges, heaviest, np.argsort(-heaviest, kind="stable"), groups
        )
        if count > 0.9 * n:  # hardly an edge is left, so any merging is as good as another
            count, groups = (count + 1) // 2, groups // 2
        self._groups = groups
        self._sum = sparse.csr_array(
            (np.ones(n), (groups, np.arange(n, dtype=np.int32))), (count, n)
        )
        merged = (self._sum @ W @ self._sum.T.tocsr()).T.tocsr()  # the same, but sorted
        self._coarse = _Level(merged, self._sum @ mass, smallest)

    def apply(self, V: F64) -> F64:
        out = np.empty(V.shape)
        products.laplacian_product(*self._edges, self._diagonal, frozen(V), out)
        return out

    def solve(self, B: F64) -> F64:
        """Approximate the inverse of ``apply`` by one V-cycle."""
        if self._coarse is None:
            values, vectors = self.solved
            return vectors @ (vectors.T @ B / values[:, None])
        V: F64 = self._step * B
        V += (_OVERSHOOT * self._coarse.solve(self._sum @ (B - self.apply(V))))[self._groups]
        V += self._step * (B - self.apply(V))
        return V

    def guess(self, width: int) -> F64:
        """Return up to ``width`` modes of the coarsest graph, smoothed on the way up."""
        if self._coarse is None:
            return self.solved[1][:, :width]
        V = self._coarse.guess(width)[self._groups]
        step = _DAMPING / np.maximum(self._diagonal[:, None], self._typical * self.mass)
        for _ in range(2):
            V -= step * self.apply(V)
        return V


def _orthonormal(V: F64, mass: F64) -> F64:
    """Return a basis of the columns' span, without the directions that are only rounding."""
    gram = V.T @ (mass * V)
    scale = 1 / np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    values, vectors = linalg.eigh(gram * scale * scale[:, None], driver="evd")
    real = values > 1e-8
    turn: F64 = scale[:, None] * vectors[:, real] / np.sqrt(values[real])
    return V @ turn


def _falls_short(values: F64, errors: F64, gap: float) -> bool:
    """Whether the last two wanted eigenvalues, which can only fall, will stay within a ratio."""
    used, following = values[len(errors) - 2 : len(errors)]
    error = errors.max()
    return bool(error < _ROUGH * following and following < gap * (used - _ERROR_MARGIN * error))


def _refine(top: _Level, V: F64, allowed: F64, least_gap: float) -> tuple[F64, F64, bool]:
    """Run LOBPCG until each error is below its ``allowed`` share of the last wanted eigenvalue."""
    V = _orthonormal(V, top.mass)
    LV = top.apply(V)
    values, turn = linalg.eigh(V.T @ LV, driver="evd")
    V, LV, width = V @ turn, LV @ turn, len(values)
    last_move = None
    for _ in range(_MAX_STEPS):
        heavy = top.mass * V
        residual = LV - heavy * values
        steps = top.solve(residual)
        errors = np.einsum("ij,ij->j", residual, steps)[: len(allowed)]
        active = np.ones(width, bool)  # the spare columns speed up the last wanted ones
        active[: len(allowed)] = errors > allowed * values[len(allowed) - 1]
        if not active[: len(allowed)].any():
            return values, V, True
        if _falls_short(values, errors, least_gap):
            break
        new = steps[:, active]
        if last_move is not None:
            new = np.hstack([new, last_move[:, active]])
        del residual, steps, last_move
        for _ in range(2):  # the preconditioner magnifies what is already in V by 1 / RESOLUTION
            new -= V @ (heavy.T @ new)
        new = _orthonormal(new, top.mass)
        Lnew = top.apply(new)
        cross = LV.T @ new
        small = np.block([[np.diag(values), cross], [cross.T, new.T @ Lnew]])
        values, turn = linalg.eigh(small, driver="evd")
        values, turn = values[:width], turn[:, :width]
        last_move = new @ turn[width:]
        V = V @ turn[:width] + last_move
        LV = LV @ turn[:width] + Lnew @ turn[width:]
    return values, V, False


def _mass(W: Graph) -> F64:
    mass: F64 = W.sum(axis=1)
    mass[mass == 0] = mass.max() or 1.0  # a node without edges is a component like any other
    return mass


def rough_values(W: Graph, most: int) -> F64:
    """Up to ``most + 1`` eigenvalues of a merged graph, which keeps the gaps between clusters.

    Merging changes the faster half of its modes beyond recognition, so those are left out.
    """
    values = _Level(W, _mass(W), 2 * most + 2).coarsest_values()
    return values[: 1 + len(values) // 2]


def slowest_modes(
    W: Graph, k: int, tol: float, rng: np.random.Generator, least_gap: float = 0.0
) -> Modes:
    """Return ``k + 1`` modes, or all there are. The last serves only to measure the eigengap.

    ``tol`` bounds the estimated error of each of the first ``k`` eigenvalues, as a share of the
    next one. The modes are left rough if the last two eigenvalues cannot reach the ratio
    ``least_gap``.
    """
    mass, width = _mass(W), k + 3 + k // 8
    smallest = max(_DENSE, 6 * width)
    top = _Level(W, mass, smallest)
    V = top.guess(width)
    if len(mass) <= smallest:
        return Modes(top.solved[0][: k + 1], V[:, : k + 1], mass, True)
    V = np.hstack([V, rng.standard_normal((len(mass), width - V.shape[1])) / np.sqrt(top.mass)])
    allowed = np.append(np.full(k, tol), max(tol, _ROUGH))
    values, V, converged = _refine(top, V, allowed, least_gap)
    return Modes(np.maximum(values[: k + 1], RESOLUTION), V[:, : k + 1], mass, converged)
