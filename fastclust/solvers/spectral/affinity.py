"""Graphs over rows, and how sparse the data is around a row."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels

from fastclust.metrics.kernel_functions import KernelFunction, squared_distances
from fastclust.metrics.rounding import first_negative
from fastclust.metrics.sparse import SparseEuclidean
from fastclust.solvers.spectral.embedding import Graph
from fastclust.solvers.spectral.neighbours import Neighbours
from fastclust_kernels.arrays import F64, I32, I64

TUNED_NEIGHBOURS = 25
SPARSITY_NEIGHBOURS = 11
"""Both count the row itself. More neighbours smooth over noise, and over narrow gaps too."""

_SCALES = ((0.7, 6), (1.4, 8), (0.5, 4))
"""Each candidate's width, in local spacings, and the power of the spacing that weakens an edge.

A narrow one parts shapes that nearly touch; a wide one steps over the gaps in a thin curve.
"""
_SMOOTH_SCALE = (1.0, 4)
"""For counting clusters that overlap, where the first candidate's noise hides the gap."""
_TAIL = 1e-3
"""The weight of a slowly falling term, without which any stray pair is a component."""
_SPACING_RANGE = 1e4
"""Spacings count up to this factor from the median, so that their powers stay within float64."""


class Nodes(NamedTuple):
    """Distinct rows with positive weights. Each is the first of its own neighbours."""

    X: Any
    weights: F64
    near: Neighbours


class Recipe(NamedTuple):
    """A way from nodes to candidate graphs, which all have the same components."""

    graphs: Callable[[Nodes, int | None], Iterator[Graph]]
    """For a number of clusters, or for finding that number."""
    n_neighbors: int = 1


def distinct(X: Any) -> tuple[I64, I64]:
    """Return the first copy of each distinct row, and each row's place among those."""
    if sparse.issparse(X):
        X, numbers = X.copy(), dict[bytes, int]()
        X.eliminate_zeros()
        rows = (slice(*ends) for ends in itertools.pairwise(X.indptr.tolist()))
        texts = (X.indices[row].tobytes() + X.data[row].tobytes() for row in rows)
        keys = np.array([numbers.setdefault(text, len(numbers)) for text in texts])
    else:
        keys = (X + 0.0).view(np.dtype((np.void, X[0].nbytes))).ravel()  # -0.0 + 0.0 is 0.0
    _, first, place = np.unique(keys, return_index=True, return_inverse=True)
    return first, place


def sparsity(near: Neighbours, weights: F64, units: F64 | None = None) -> F64:
    """The weighted mean distance to the nearest few rows, in the unit of the very nearest."""
    shares = weights[near.rows[:, :SPARSITY_NEIGHBOURS]]
    shares /= shares.sum(axis=1, keepdims=True)
    result: F64 = (near.distances[:, :SPARSITY_NEIGHBOURS] * shares).sum(axis=1)
    return result if units is None else result / units[near.rows[:, 0]]


def held_out_sparsity(near: Neighbours, weights: F64, leaving: F64) -> F64:
    """``sparsity``, once the weight ``leaving`` has left each row's nearest, which is itself."""
    shares = weights[near.rows[:, : SPARSITY_NEIGHBOURS + 1]]
    shares[:, 0] -= leaving
    shares[shares[:, 0] > 0, SPARSITY_NEIGHBOURS:] = 0.0  # a repeat of the row keeps its place
    summed, total = (near.distances[:, : shares.shape[1]] * shares).sum(axis=1), shares.sum(axis=1)
    result: F64 = np.divide(summed, total, out=np.full(len(total), np.inf), where=total > 0)
    return result


def from_lists(rows: I32, values: F64, width: int) -> Any:
    """The sparse matrix that has ``values[i, j]`` in row ``i`` and column ``rows[i, j]``."""
    starts = np.arange(len(rows) + 1, dtype=sparse.get_index_dtype(maxval=rows.size))
    return sparse.csr_array(
        (values.ravel(), rows.flatten(), starts * rows.shape[1]), (len(rows), width)
    )


def as_graph(A: Any, weights: F64, loops: F64 | float = 1.0) -> Graph:
    """Symmetrise affinities and count each pair of rows by their weights.

    The diagonal of ``A`` is ignored. A row that is heavier than most stands for several, whose
    affinity for each other is ``loops``.
    """
    # Transposing sorts each row's columns in linear time, and SciPy adds sorted rows faster.
    A = sparse.csr_array(A, dtype=np.float64).T.tocsr()
    A = A - sparse.diags_array(A.diagonal())
    A = A + A.T
    A.data *= 0.5
    if weights.min() < weights.max():
        weights = np.clip(weights / np.median(weights), 1e-50, 1e50)
        scale = sparse.diags_array(weights)
        A = scale @ A @ scale + sparse.diags_array(loops * weights * np.maximum(weights - 1, 0))
    A.eliminate_zeros()
    return A


def plain(n_neighbors: int) -> Recipe:
    """scikit-learn's graph: 1 between mutual neighbours, and 1/2 if only one lists the other."""

    def graphs(nodes: Nodes, k: int | None) -> Iterator[Graph]:
        rows = nodes.near.rows[:, :n_neighbors]
        yield as_graph(from_lists(rows, np.ones(rows.shape), len(rows)), nodes.weights)

    return Recipe(graphs, n_neighbors)


def tuned(n_neighbors: int = TUNED_NEIGHBOURS) -> Recipe:
    """Locally scaled graphs whose edges are weak where the data is thin.

    A row's spacing is its mean distance to the nearer of its neighbours. An edge falls off with
    its length in the lesser spacing of its ends, after Zelnik-Manor and Perona (2004), so a dense
    shape does not reach into a sparse one. It also falls with a power of both spacings, so a cut
    through a bridge of noise costs less than one across a thin but dense shape.
    """

    def graphs(nodes: Nodes, k: int | None) -> Iterator[Graph]:
        n = len(nodes.weights)
        rows, distances = nodes.near.rows[:, :n_neighbors], nodes.near.distances[:, :n_neighbors]
        nearer = max(1, min(2 * n_neighbors // 5, n // (2 * (k or 3))))
        spacing = np.maximum(distances[:, : 1 + nearer].sum(axis=1) / nearer, 1e-150)
        lengths = np.minimum(distances / np.minimum(spacing[:, None], spacing[rows]), 1e6) ** 2

        def graph(width: float, power: int, spacing: F64) -> Graph:
            spacing = np.clip(spacing / np.median(spacing), 1 / _SPACING_RANGE, _SPACING_RANGE)
            squares, density = lengths / width**2, spacing ** (-power / 2)
            values = np.exp(-np.minimum(squares, 100)) + _TAIL / (1 + squares) ** 2
            values *= density[:, None] * density[rows]
            return as_graph(from_lists(rows, values, n), nodes.weights, density**2)

        for scale in _SCALES if k else _SCALES[:1]:
            yield graph(*scale, spacing)
        if k is None:
            yield graph(*_SMOOTH_SCALE, np.maximum(distances.mean(axis=1), 1e-150))

    return Recipe(graphs, n_neighbors)


def _rbf(nodes: Nodes, gamma: float | None) -> F64:
    X, n = nodes.X, len(nodes.weights)
    spacing = float(np.median(sparsity(nodes.near, np.ones(n))))
    if sparse.issparse(X):
        squares = np.square(SparseEuclidean().to_rows(X, X, np.arange(n)))
    else:
        squares = squared_distances(X, X)
    return KernelFunction("rbf", gamma or max(spacing, 1e-150) ** -2).of(squares)


def _pairwise(nodes: Nodes, kernel: Any, settings: dict[str, Any]) -> F64:
    X, named = nodes.X.astype(np.float64), not callable(kernel)
    table: F64 = pairwise_kernels(X, metric=kernel, filter_params=named, **settings)
    if not np.isfinite(table).all() or first_negative(table, nodes.X.dtype) is not None:
        raise ValueError(f"affinity={kernel!r} gives values that are negative or not finite.")
    return np.maximum(table, 0.0)


def complete(kernel: Any, gamma: float | None, settings: dict[str, Any]) -> Recipe:
    """The graph of all pairs under a function, or one of scikit-learn's kernels with ``settings``.

    For "rbf", ``gamma`` is by default the inverse square of the rows' typical spacing.
    """

    def graphs(nodes: Nodes, k: int | None) -> Iterator[Graph]:
        table = _rbf(nodes, gamma) if kernel == "rbf" else _pairwise(nodes, kernel, settings)
        yield as_graph(table, nodes.weights, table.diagonal())

    return Recipe(graphs)
