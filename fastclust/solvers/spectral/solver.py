"""Spectral clustering with outliers: drop the sparsest rows, then cut a graph of the others.

Copies of a row are one node with their total weight, so that rounded data does not fall apart
into cliques of equal rows. With a neighbour graph, memory is linear in the number of rows.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastclust.backends import Cut
from fastclust.solvers.spectral import affinity
from fastclust.solvers.spectral.affinity import SPARSITY_NEIGHBOURS, Nodes, Recipe
from fastclust.solvers.spectral.eigengap import natural_partition
from fastclust.solvers.spectral.embedding import Graph
from fastclust.solvers.spectral.normalised_cuts import CutOptions, Partition, partition
from fastclust.solvers.spectral.reference import Reference
from fastclust.solvers.spectral.survey import Sparsities, Survey
from fastclust_kernels.arrays import F64, I32, I64, Bools

_MATRIX_DIMENSION = 2.0
"""Assumed of the rows behind a precomputed matrix, when their clusters are counted."""
_REMOTE = 100.0
"""A row this many times sparser than the median lies apart from everything."""
_WEAK_GAP = 10.0
"""Splitting one round cluster gives a gap below this."""
_SHAPELESS = 20
"""Rows that fill more dimensions have no thin curves or narrow gaps. The first graph will do for
them, unless its cut only splits off a tiny group."""


class Clustering(NamedTuple):
    labels: I32
    threshold: float
    graph: Graph
    """Over all rows. Outliers and later copies of a row have no edges."""
    n_connected: int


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


def _cut_nodes(
    nodes: Nodes, k: int | None, recipe: Recipe, options: CutOptions, rng: np.random.Generator
) -> Partition:
    """Cut into k parts. Lone remote rows get clusters of their own if no clear cut needs them."""
    if k is None:
        graphs, dimension = recipe.graphs(nodes, None), nodes.near.dimension()
        return natural_partition(graphs, nodes.weights, dimension, options, rng)

    if nodes.X.shape[1] > _SHAPELESS and nodes.near.dimension() > _SHAPELESS:
        options = options._replace(decisive_gap=0.0)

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


def survey_for(
    X: Any, weights: F64, k: int | None, m: float, recipe: Recipe, options: CutOptions
) -> Survey:
    """Survey dense or CSR rows for ``cluster_rows``, without the clumps that are to be dropped."""
    enough = affinity.TUNED_NEIGHBOURS if m or k is None else SPARSITY_NEIGHBOURS + 1
    survey = Survey.of(X, weights, max(recipe.n_neighbors, enough), options.report)
    return survey.without_clumps(k or 1, m) if m else survey


def cluster_rows(
    survey: Survey,
    k: int | None,
    m: float,
    recipe: Recipe,
    options: CutOptions,
    rng: np.random.Generator,
    units: F64 | None = None,
    whole: Partition | None = None,
) -> tuple[Clustering, Reference, Sparsities]:
    """Cut surveyed rows into k clusters, or into as many as they have.

    ``units`` are those of the known points' sparsities. ``whole`` is the cut to use if no point is
    dropped, where the caller already has it.
    """
    known, place, scores = survey.known, survey.place, survey.sparsities(units)
    trimmed = _trim(scores.fitted, survey.weights, m)
    left = np.bincount(place, trimmed.weights).astype(np.float64)
    kept = known & (left > 0)
    rest, first = survey.knowing(kept)._replace(totals=left), survey.first[kept]
    found = whole if whole and not m else _cut_nodes(rest.nodes(), k, recipe, options, rng)
    nearest = _in_order(found.labels, first)[rest.near.rows[:, 0]]
    labels = np.where(trimmed.dropped, np.int32(-1), nearest[place])
    graph = _over_all(found.graph, first, len(place))
    points, totals, _ = survey.nodes()
    reference = Reference(points, totals, np.where(kept, nearest, -1)[known], units)
    return Clustering(labels, trimmed.threshold, graph, found.n_connected), reference, scores


def cluster_matrix(
    A: Any,
    scores: F64,
    weights: F64,
    k: int | None,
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
    if k is None:
        found = natural_partition([W], trimmed.weights[rows], _MATRIX_DIMENSION, options, rng)
    else:
        found = partition([W], trimmed.weights[rows], k, options, rng)
    labels = np.full(len(scores), -1, np.int32)
    labels[rows] = _in_order(found.labels, rows)
    return Clustering(labels, trimmed.threshold, _over_all(W, rows, len(scores)), found.n_connected)
