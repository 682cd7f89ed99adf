"""Choosing a kernel's coefficient from the data."""

from collections.abc import Iterator

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.sampling import counted_rows
from fastclust.metrics import EUCLIDEAN
from fastclust.metrics.kernel_functions import KernelFunction, squared_distances
from fastclust.solvers.kernel.feature_map import WIDE_COLUMNS
from fastclust.solvers.kernel.labelled import Labelled
from fastclust.solvers.spectral.normalised_cuts import membership
from fastclust.support import blas
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, Floats

_WIDTH_ROWS = 1_500  # more would choose more steadily, in time that grows with their square
_WIDE_ROWS, _LEAST_ROWS = 1_000, 100  # among fewer, even the rows of a shape have no near ones
_ASKED_ROWS = 256  # of those, for their distances to the rest
_STRIP = 64  # columns of a kernel matrix that stay in the cache while they are worked on
_WIDTHS = 24  # the most doublings of gamma to try
_SLACK = 0.003
"""A wider kernel is preferred while it contradicts the start on at most this share more."""
_MARGIN = 2
"""Doublings of gamma past the widest stable kernel, under which nested rings barely hold."""
_REMOTE = 0.05
"""The share of rows that a kernel may leave as far from every centre as any outlier is."""


def _inverse_quantile(squares: F64, share: float) -> float:
    """The inverse of the squared distance within which this share of the pairs lie."""
    apart = squares[(squares > 0) & (squares < np.inf)]
    return 1 / max(float(np.quantile(apart, share)), 1e-300) if len(apart) else 1.0


def is_diffuse(problem: Problem, X: Floats, rng: np.random.Generator) -> bool:
    """Whether a row's nearest neighbour is typically over half as far as any other row.

    So it is with embeddings. They have no shapes to follow, and a kernel that is narrow enough to
    tell neighbours from the rest leaves every row alone.
    """
    if X.shape[1] < WIDE_COLUMNS:
        return False
    points = X[counted_rows(problem.data, _WIDE_ROWS, rng)[0]]
    asked = points[:: 1 + len(points) // _ASKED_ROWS]
    apart = EUCLIDEAN.table(points, asked.astype(np.float64)).T
    nearest = np.median(apart.min(axis=1, where=apart > 0, initial=np.inf))
    return bool(len(points) >= _LEAST_ROWS and np.median(apart[::4]) / 2 < nearest < np.inf)


def plain_gamma(problem: Problem, X: Floats, name: str, rng: np.random.Generator) -> float:
    """Scale a kernel to the typical squared distance, or for a polynomial the typical square."""
    points = X[counted_rows(problem.data, _WIDTH_ROWS, rng)[0]]
    if name == "rbf":
        return _inverse_quantile(squared_distances(points, points), 0.5 / problem.k)
    return _inverse_quantile(squared_distances(points, np.zeros_like(points[:1])), 0.5)


def diffuse_gamma(problem: Problem, X: Floats, rng: np.random.Generator) -> float:
    """The inverse of the rows' total variance, taken as half a typical pair's squared distance."""
    points = X[counted_rows(problem.data, _LEAST_ROWS, rng)[0]]
    return 2 * _inverse_quantile(squared_distances(points, points), 0.5)


def _look_remote(pull: F64, norms: F64, weights: F64) -> bool:
    """Whether the kernel is so narrow that many rows are no nearer a centre than a remote row is.

    ``pull`` has each centre's inner products with the rows, and ``norms`` its squared length.
    """
    remote = (norms[:, None] - 2 * pull).min(axis=0) > 0.99 * norms.min()
    return bool(np.average(remote, weights=weights) > _REMOTE)


def _narrowing_products(points: Floats, gamma: float, vectors: F64) -> Iterator[F64]:
    """``vectors @ K`` as gamma doubles, where K is the RBF kernel's matrix without its diagonal.

    Only strips of its lower triangle are held, and each is read from memory once for a doubling.
    """
    kernel, parts = KernelFunction("rbf", gamma), list(slices(len(points), _STRIP))
    strips = [kernel.of(squared_distances(points[part.start :], points[part])) for part in parts]
    for strip in strips:
        np.fill_diagonal(strip, 0.0)
    for _ in range(_WIDTHS):
        products = np.zeros_like(vectors)
        for part, strip in zip(parts, strips, strict=True):
            products[:, part] += vectors[:, part.start :] @ strip
            products[:, part.stop :] += vectors[:, part] @ strip[_STRIP:].T
            np.maximum(strip, 1e-100, out=strip)  # subnormal numbers are slow
            strip *= strip
        yield products


def fitted_gamma(X: Floats, start: Labelled, rng: np.random.Generator) -> float:
    """Return a wide RBF kernel under which the start is about as stable as under any.

    Each row is assigned to its nearest centre with itself left out, since under a narrow enough
    kernel every row would otherwise vouch for its own label.
    """
    chosen = rng.permutation(np.flatnonzero(start.labels >= 0))[:_WIDTH_ROWS]
    points, weights = X[start.rows[chosen]], start.weights[chosen]
    names, labels = np.unique(start.labels[chosen], return_inverse=True)
    gamma = _inverse_quantile(squared_distances(points, points[:_ASKED_ROWS]), 0.9)
    means = membership(labels.astype(np.int32), weights, len(names)).toarray()
    vectors = np.vstack([means, np.ones(len(points))])
    agreement: list[float] = []
    trims = (start.labels < 0).any()  # if not, remote rows may be noise, and do no harm
    with blas.one_thread():
        for products in _narrowing_products(points, gamma, vectors):
            pull, degrees = products[:-1], products[-1]
            norms = (pull * means).sum(axis=1)
            lengths = norms + np.square(means).sum(axis=1)
            if agreement and trims and _look_remote(pull, lengths, weights):
                break
            nearest = (norms[:, None] - 2 * pull).argmin(axis=0)
            agreement.append(np.average(nearest == labels, weights=weights))
            if sum(share >= 1 - _SLACK for share in agreement) > _MARGIN or np.median(degrees) < 1:
                break
    stable = np.flatnonzero(np.array(agreement) >= max(agreement) - _SLACK)
    return gamma * 2.0 ** int(stable[: _MARGIN + 1][-1])
