"""Spectral clustering with outliers: drop the sparsest rows, then cut a graph of the others.

Copies of a row are one node with their total weight, so that rounded data does not fall apart
into cliques of equal rows. With a neighbour graph, memory is linear in the number of rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastclust.backends import Cut
from fastclust.data.repeats import left_out
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.affinity import SPARSITY_NEIGHBOURS, Nodes, Recipe
from fastclust.solvers.spectral.embedding import Graph
from fastclust.solvers.spectral.neighbours import TREE_COLUMNS, Neighbours, index_of
from fastclust.solvers.spectral.normalised_cuts import CutOptions, Partition, partition
from fastclust.solvers.spectral.reference import Reference
from fastclust_kernels.arrays import F64, I32, I64, Bools

_REMOTE = 100.0
"""A row this many times sparser than the median lies apart from everything."""
_WEAK_GAP = 10.0
"""Splitting one round cluster gives a gap below this."""


class Clustering(NamedTuple):
    labels: I32
    threshold: float
    graph: Graph
    """Over all rows. Outliers and later copies of a row have no edges."""
    n_connected: int


class Sparsities(NamedTuple):
    """How sparse the data is at each training row: with that row, and as if it were new."""

    fitted: F64
    held_out: F64


class _Trimmed(NamedTuple):
    weights: F64
    dropped: Bools
    threshold: float


def _trim(scores: F64, weights: F64, m: float) -> _Trimmed:
    cut = Cut.among(scores, weights, m)
    return _Trimmed(cut.kept_weights(scores, weights), ~cut.keeps(scores), cut.threshold)


def _in_order(labels: I32, rows: I64) -> I32:
    """Number the clusters by their first rows, since eigenvectors come with any sign and order."""
    firsts = np.full(labels.max() + 1, rows.max() + 1)
    np.minimum.at(firsts, labels, rows)
    return np.argsort(np.argsort(firsts, kind="stable")).astype(np.int32)[labels]


def _over_all(W: Graph, rows: I64, n: int) -> Graph:
    edges, rows = W.tocoo(), rows.astype(np.int32)
    return sparse.csr_array((edges.data, (rows[edges.row], rows[edges.col])), (n, n))


def _among_fewer(X: Any, near: Neighbours, before: Bools, after: Bools) -> Neighbours:
    """Turn each row's nearest in ``X[before]`` into its nearest in the subset ``X[after]``."""
    kept = after[before]
    if kept.all():
        return near
    count = min(near.rows.shape[1], int(kept.sum()))
    distances, rows = near.distances[:, :count].copy(), near.rows[:, :count]
    stale = ~kept[rows].all(axis=1)
    rows = (np.cumsum(kept, dtype=np.int32) - 1)[rows]
    distances[stale], rows[stale] = index_of(X[after]).query(X[stale], count)
    return Neighbours(distances, rows)


def _isolated_clumps(rows: I32, weights: F64, k: int, m: float) -> Bools:
    """The nodes of light components beyond the k heaviest, as many as ``m`` can drop.

    A clump of outliers is dense, so it would pass for a cluster if it were measured against itself.
    """
    # Strong components: scattered outliers list rows of the clusters, but not the reverse.
    lists = affinity.from_lists(rows, np.ones(rows.shape), len(weights))
    _, parts = connected_components(lists, connection="strong")
    closed = np.bincount(parts, (parts[rows] != parts[:, None]).any(axis=1)) == 0
    sizes = np.bincount(parts, weights)
    spare = np.flatnonzero(closed)[np.argsort(sizes[closed], kind="stable")][:-k]
    return np.isin(parts, spare[np.cumsum(sizes[spare]) <= m])


def _cut_nodes(
    nodes: Nodes, k: int, recipe: Recipe, options: CutOptions, rng: np.random.Generator
) -> Partition:
    """Cut into k parts. Lone remote rows get clusters of their own if no clear cut needs them."""

    def cut(k: int) -> Partition:
        return partition(recipe.graphs(nodes, k), nodes.weights, k, options, rng, nodes.X)

    best = cut(k)
    if best.gap < _WEAK_GAP:
        scores = affinity.sparsity(nodes.near, nodes.weights)
        remote = np.flatnonzero(nodes.near.distances[:, 1] > _REMOTE * np.median(scores))
        if 0 < len(remote) < k and (fewer := cut(k - len(remote))).gap > _WEAK_GAP * best.gap:
            fewer.labels[remote] = np.arange(k - len(remote), k)
            return fewer
    return best


def _sparsities(
    near: Neighbours, totals: F64, known: Bools, place: I64, weights: F64
) -> Sparsities:
    """``near`` has each node's neighbours among the ``known`` ones. Row i is node ``place[i]``."""
    leaving = np.zeros(len(totals))
    np.maximum.at(leaving, place, left_out(weights, bool((weights == np.rint(weights)).all())))
    held_out = affinity.held_out_sparsity(near, totals[known], leaving * known)
    return Sparsities(affinity.sparsity(near, totals[known])[place], held_out[place])


def cluster_rows(
    X: Any,
    weights: F64,
    k: int,
    m: float,
    recipe: Recipe,
    options: CutOptions,
    rng: np.random.Generator,
) -> tuple[Clustering, Reference, Sparsities]:
    """Cluster dense or CSR rows. ``weights`` has an entry for every row."""
    if sparse.issparse(X) and X.shape[1] <= TREE_COLUMNS:  # a tree is far quicker, and no larger
        X = X.toarray()
    first, place = affinity.distinct(X)
    points, totals = X[first], np.bincount(place, weights).astype(np.float64)
    options.report("neighbours", 1, math.nan)
    known = totals > 0
    count = max(recipe.n_neighbors, affinity.TUNED_NEIGHBOURS if m else SPARSITY_NEIGHBOURS + 1)
    near = index_of(points[known]).query(points, count)
    if m:
        before = known.copy()
        known[before] = ~_isolated_clumps(near.rows[before], totals[before], k, m)
        near = _among_fewer(points, near, before, known)
    scores = _sparsities(near, totals, known, place, weights)
    trimmed = _trim(scores.fitted, weights, m)
    left = np.bincount(place, trimmed.weights).astype(np.float64)
    kept = known & (left > 0)
    near = _among_fewer(points, near, known, kept)
    nodes = Nodes(points[kept], left[kept], Neighbours(near.distances[kept], near.rows[kept]))
    found = _cut_nodes(nodes, k, recipe, options, rng)
    nearest = _in_order(found.labels, first[kept])[near.rows[:, 0]]
    labels = np.where(trimmed.dropped, np.int32(-1), nearest[place])
    graph = _over_all(found.graph, first[kept], len(weights))
    reference = Reference(points[known], totals[known], np.where(kept, nearest, -1)[known])
    return Clustering(labels, trimmed.threshold, graph, found.n_connected), reference, scores


def cluster_matrix(
    A: Any,
    scores: F64,
    weights: F64,
    k: int,
    m: float,
    options: CutOptions,
    rng: np.random.Generator,
) -> Clustering:
    """Cluster by sparse affinities, without the highest ``scores``. Weightless rows get -1."""
    trimmed = _trim(scores, weights, m)
    rows = np.flatnonzero(trimmed.weights)
    A = A[rows][:, rows] if len(rows) < len(scores) else A
    A = A / (A.max() or 1.0)
    W = affinity.as_graph(A, trimmed.weights[rows], A.diagonal())
    found = partition([W], trimmed.weights[rows], k, options, rng)
    labels = np.full(len(scores), -1, np.int32)
    labels[rows] = _in_order(found.labels, rows)
    return Clustering(labels, trimmed.threshold, _over_all(W, rows, len(scores)), found.n_connected)
