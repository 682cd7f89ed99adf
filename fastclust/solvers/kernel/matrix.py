"""The exact method for an RBF kernel, on the kernel matrix.

Wide rows, and any under a narrow kernel, are independent in the feature space, so coordinates along
them would take O(n³) to find. Steps on the matrix take O(n²), and coordinates are then needed only
along the k centres.
"""

from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.metrics.kernel_functions import KernelFunction
from fastclust.solvers.kernel.feature_map import FeatureMap, rough_table, spanning
from fastclust.solvers.kernel.labelled import Labelled
from fastclust.solvers.spectral.normalised_cuts import membership
from fastclust.support import blas
from fastclust.support.stopping import stop_requested
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.update.kernel_moves import move_rows

_BLOCK = 256  # rows: smaller blocks would compute less of the matrix twice, in more calls


def kernel_matrix(kernel: KernelFunction, X: Floats) -> Floats:
    K = np.empty((len(X), len(X)), X.dtype)
    for part in slices(len(X), _BLOCK):
        K[part.start :, part] = block = rough_table(kernel, X[part])(X[part.start :])
        K[part, part.stop :] = block[_BLOCK:].T
    return K


class Settled(NamedTuple):
    """Centres that a further step would not move."""

    means: F64
    """(k, n): each centre as a weighted mean of the rows."""
    pulls: F64
    """(k, n): its inner products with the rows."""
    cost: float
    steps: int


def _centres(K: Floats, k: int, labels: I32, kept: F64, sweeps: int) -> tuple[F64, F64, int]:
    """The ``means`` and ``pulls`` after up to so many sweeps of single moves, and their number."""
    pulls = np.zeros((k, len(K)))
    filled = np.bincount(labels, kept, k).all()
    sweeps = move_rows(K, kept, sweeps if filled else max(1, sweeps), labels, pulls)
    sizes = np.bincount(labels, kept, k)
    order = np.argsort(sizes == 0, kind="stable")
    order[np.count_nonzero(sizes) :] = order[0]  # with too few distinct rows, a centre repeats
    return membership(labels, kept, k).toarray()[order], pulls[order] / sizes[order, None], sweeps


def settle(problem: Problem, K: Floats, start: Labelled, max_iter: int, singly: bool) -> Settled:
    """Take Lloyd's steps, each of which may begin by moving rows ``singly``."""
    labels, kept, steps = np.zeros(len(K), np.int32), np.zeros(len(K)), 0
    labels[start.rows], kept[start.rows] = start.labels.clip(0), start.weights * (start.labels >= 0)
    if not kept.any():
        kept = problem.data.row_weights.copy()
    while True:
        means, pulls, sweeps = _centres(K, problem.k, labels, kept, singly * (max_iter - steps))
        squares = K.diagonal() + np.einsum("ji,ji->j", means, pulls)[:, None] - 2 * pulls
        distances, steps = np.sqrt(squares.min(axis=0).clip(0)), steps + max(1, sweeps)
        cut = Cut.among(distances, problem.data.weights, problem.m)
        before, kept = (labels, kept), cut.kept_weights(distances, problem.data.row_weights)
        labels = squares.argmin(axis=0).astype(np.int32)
        cost = float(np.einsum("i,i,i", kept, distances, distances))
        problem.report("descent", steps, cost)
        same = np.array_equal(kept, before[1]) and not kept[labels != before[0]].any()
        if same or steps >= max_iter or stop_requested():
            return Settled(means, pulls, cost, steps)


def along_centres(
    kernel: KernelFunction, X: Floats, found: Settled
) -> tuple[FeatureMap, I64, F64, F64]:
    """The map to the centres' span, its landmarks, and the coordinates of rows and centres."""
    with blas.one_thread():
        products = found.means @ found.pulls.T
        chosen, inverse = spanning((products + products.T) / 2, len(products), 0.0, 0.0)
        rows = np.flatnonzero(found.means.any(axis=0))
        basis, inside = (
            inverse @ found.means[np.ix_(chosen, rows)],
            (inverse @ found.pulls[chosen]).T,
        )
        centers = found.means @ inside
    outside = np.sqrt(np.maximum(1.0 - np.square(inside).sum(axis=1), 0.0))
    coordinates, centers = np.column_stack([inside, outside]), np.pad(centers, ((0, 0), (0, 1)))
    return FeatureMap(kernel, X[rows], basis, False), rows, coordinates, centers
