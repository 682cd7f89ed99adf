"""Kernel k-means (Dhillon, Guan and Kulis 2004), as k-means on feature-space coordinates.

With every row a landmark this is the exact method. With fewer, centres are confined to the
landmarks' span (Chitta et al. 2011), and a step takes O(n k r) for r landmarks.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.data import Data
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.kernel.feature_map import squared_distances
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.normalised_cuts import Options, membership
from fastclust.solvers.spectral.solver import cluster_matrix, cluster_rows
from fastclust.support import blas
from fastclust_kernels.arrays import F64, I32, I64, Floats

_START_ROWS, _MATRIX_START_ROWS, _WIDTH_ROWS = 10_000, 2_000, 1_500
_ROWS_PER_CLUSTER = 20
_WIDTHS = 24
_SLACK = 0.003
"""A wider kernel is preferred while it contradicts the start on at most this share more."""
_MARGIN = 2
"""Doublings of gamma past the widest stable kernel, where nested rings balance on an edge."""


class InSpan(Problem):
    """The last column is a row's distance from the landmarks' span, so centres have 0 there."""

    def evaluate(self, centers: F64) -> Solution:
        if centers[:, -1].any():
            centers = centers.copy()
            centers[:, -1] = 0.0
        solution = super().evaluate(centers)
        solution.sums[:, -1] = 0.0
        return solution


class Labelled(NamedTuple):
    """Some of the rows, with a label or -1 for each."""

    rows: I64
    weights: F64
    labels: I32

    def means(self, problem: Problem) -> F64:
        """Each cluster's mean. Descent finds a place for any that has no row."""
        points = problem.data.take(self.rows)
        centers: F64 = membership(self.labels, self.weights, problem.k) @ points
        return centers


def sample(data: Data, size: int, rng: np.random.Generator) -> tuple[I64, F64]:
    """All rows of positive weight if they are at most ``size``, or else a weighted sample."""
    weights = data.row_weights
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    rows, counts = np.unique(data.draw_rows(size, rng), return_counts=True)
    return rows, counts.astype(np.float64)


def junk_share(problem: Problem, size: int) -> float:
    """The most junk that a sample of ``size`` rows is likely to hold."""
    share = problem.m / problem.data.total_weight
    return min(share + 3 * math.sqrt(share * (1 - share) / size), (1 + share) / 2)


def spectral_start(
    problem: Problem, X: Floats, precomputed: bool, rng: np.random.Generator
) -> Labelled:
    """Cut a graph of the rows, or of a sample of them."""
    size = max(_MATRIX_START_ROWS if precomputed else _START_ROWS, _ROWS_PER_CLUSTER * problem.k)
    rows, weights = sample(problem.data, size, rng)
    m = problem.m if len(X) <= size else junk_share(problem, size) * weights.sum()
    options = Options(report=problem.report)
    if precomputed:
        ties = np.maximum(X[np.ix_(rows, rows)], 0.0, dtype=np.float64)
        scores = 1 / np.maximum((ties * weights).sum(axis=1), 1e-300)
        found = cluster_matrix(ties, scores, weights, problem.k, m, options, rng)
    else:
        found, _ = cluster_rows(X[rows], weights, problem.k, m, affinity.tuned(), options, rng)
    return Labelled(rows, weights, found.labels)


def _reaching(squares: F64, share: float) -> float:
    """The coefficient of a kernel that reaches this share of the pairs."""
    apart = squares[(squares > 0) & (squares < np.inf)]
    return 1 / max(float(np.quantile(apart, share)), 1e-300) if len(apart) else 1.0


def plain_gamma(problem: Problem, X: Floats, name: str, rng: np.random.Generator) -> float:
    """Scale a kernel to the typical squared distance, or for a polynomial the typical square."""
    points = X[sample(problem.data, _WIDTH_ROWS, rng)[0]]
    if name == "rbf":
        return _reaching(squared_distances(points, points), 0.5 / problem.k)
    return _reaching(squared_distances(points, np.zeros_like(points[:1])), 0.5)


def fitted_gamma(X: Floats, start: Labelled, rng: np.random.Generator) -> float:
    """Return a wide RBF kernel under which the start is about as stable as under any.

    Each row is assigned to its nearest centre with itself left out, since under a narrow enough
    kernel every row would otherwise vouch for its own label.
    """
    chosen = rng.permutation(np.flatnonzero(start.labels >= 0))[:_WIDTH_ROWS]
    points, weights = X[start.rows[chosen]], start.weights[chosen]
    names, labels = np.unique(start.labels[chosen], return_inverse=True)
    squares = squared_distances(points, points)
    gamma = _reaching(squares, 0.9)
    with np.errstate(over="ignore"):
        K = np.exp(-gamma * squares)
    np.fill_diagonal(K, 0.0)
    means = membership(labels.astype(np.int32), weights, len(names)).toarray()
    agreement = []
    with blas.one_thread():
        for _ in range(_WIDTHS):
            pull = means @ K
            nearest = ((pull * means).sum(axis=1)[:, None] - 2 * pull).argmin(axis=0)
            agreement.append(np.average(nearest == labels, weights=weights))
            if (
                sum(share >= 1 - _SLACK for share in agreement) > _MARGIN
                or np.median(K.sum(axis=1)) < 1
            ):
                break
            K[K < 1e-100] = 0.0  # subnormal numbers are slow
            K *= K
    stable = np.flatnonzero(np.array(agreement) >= max(agreement) - _SLACK)
    return gamma * 2.0 ** int(stable[: _MARGIN + 1][-1])
