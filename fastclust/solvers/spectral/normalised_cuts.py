"""Normalised cuts of a graph (Shi and Malik 2000; Ng, Jordan and Weiss 2002).

Among candidate graphs, the one with the largest ratio of the first unused eigenvalue to the last
used one is cut: its clusters are the hardest to leave, against how hard they are to split.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from sklearn.exceptions import ConvergenceWarning

from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.metrics import euclidean_for
from fastclust.solvers.search.solver import search
from fastclust.solvers.spectral.embedding import Graph, Modes, slowest_modes
from fastclust.support import blas, notices
from fastclust.support.progress import Report, silent
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.layout import FARTHEST

_SPLINTER = 0.1
"""A cut with a cluster below this share of the mean weight is taken only if all cuts have one."""


class CutOptions(NamedTuple):
    n_components: int | None = None
    assign_labels: str = "kmeans"
    n_init: int = 1
    tol: float = 1e-4
    report: Report = silent
    decisive_gap: float = 50.0
    """At this eigengap no further graph is tried. A higher one would seldom do better."""


class Partition(NamedTuple):
    labels: I32
    graph: Graph
    gap: float
    """Infinite if no edge is cut."""
    n_connected: int


def _kmeans(points: Any, weights: F64, k: int, runs: int, rng: np.random.Generator) -> I32:
    data = InMemory(points, weights)
    problem = Problem(data, k, metric=euclidean_for(data))
    best = min((search(problem, rng) for _ in range(runs)), key=lambda solution: solution.cost)
    labels: I32 = problem.labels(best)
    return labels


def _by_rotation(points: F64, modes: Modes, k: int, steps: int) -> I32:
    """Turn k rows chosen by pivoted QR onto the axes (Damle, Minden and Ying 2019).

    Further steps turn the clusters' sums onto the axes (Yu and Shi 2003).
    """
    U = modes.vectors[:, :k] * np.sqrt(modes.mass)[:, None]
    axes = U[linalg.qr(U.T, pivoting=True, mode="r")[1][:k]]
    labels = np.empty(0, np.int32)
    for _ in range(steps):
        left, _, right = linalg.svd(axes.T, full_matrices=False)
        before, labels = labels, (points @ (left @ right)).argmax(axis=1).astype(np.int32)
        if np.array_equal(before, labels):
            break
        axes = membership(labels, np.ones(len(labels)), k) @ points
    return labels


def membership(labels: I32, weights: F64, k: int) -> Graph:
    """The sparse matrix that takes each cluster's weighted mean. It passes over label -1."""
    rows = np.flatnonzero((labels >= 0) & (weights > 0))
    shares = weights[rows] / np.bincount(labels[rows], weights[rows])[labels[rows]]
    return sparse.csr_array((shares, (labels[rows], rows)), (k, len(labels)))


def labels_from(
    modes: Modes, weights: F64, k: int, options: CutOptions, rng: np.random.Generator
) -> I32:
    points = modes.vectors[:, : options.n_components or k]
    points = points / np.maximum(np.abs(points).max(axis=1, keepdims=True), 1e-300)
    points /= np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1.0)
    if options.assign_labels == "kmeans":
        return _kmeans(points, weights, k, options.n_init, rng)
    return _by_rotation(points, modes, k, 1 if options.assign_labels == "cluster_qr" else 30)


def _group(parts: I32, weights: F64, k: int, X: Any, rng: np.random.Generator) -> I32:
    """Share k labels among more components. No choice cuts an edge, so near ones go together."""
    sizes = np.bincount(parts, weights).astype(np.float64)
    if X is not None:
        means = membership(parts, weights, len(sizes)) @ X
        if sparse.issparse(means):
            means.sum_duplicates()  # which also sorts the columns
        else:
            means = np.clip(means - np.median(means, axis=0), -FARTHEST, FARTHEST)
        groups = _kmeans(means, sizes, k, 1, rng)
        if len(np.unique(groups)) == k:
            return groups[parts]
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return np.minimum(ranks, k - 1).astype(np.int32)[parts]


def partition(
    graphs: Iterable[Graph],
    weights: F64,
    k: int,
    options: CutOptions,
    rng: np.random.Generator,
    X: Any = None,
) -> Partition:
    """Cut the best of ``graphs`` into k parts. ``X`` places the nodes, if they have places."""
    candidates: list[tuple[tuple[bool, float], Partition, bool]] = []
    for step, W in enumerate(graphs):
        options.report("graph", step + 1, math.nan)
        count, parts = connected_components(W, connection="strong")
        if len(weights) <= k:
            return Partition(np.arange(len(weights), dtype=np.int32), W, math.inf, count)
        if count >= k:
            labels = parts if count == k else _group(parts, weights, k, X, rng)
            return Partition(labels, W, math.inf, count)
        used = min(options.n_components or k, len(weights) - 1)
        whole, record = candidates[0][0] if candidates else (False, 0.0)
        with blas.one_thread():
            modes = slowest_modes(W, used, options.tol, rng, record if whole else 0.0)
            gap = float(modes.values[used] / modes.values[used - 1])
            if whole and record >= gap:
                continue
            labels = labels_from(modes, weights, k, options, rng)
        sizes = np.bincount(labels, weights, k)
        merit = bool(sizes.min() >= _SPLINTER * sizes.mean()), gap
        candidates.append((merit, Partition(labels, W, gap, count), modes.converged))
        candidates = [max(candidates, key=lambda candidate: candidate[0])]
        if merit >= (True, options.decisive_gap):
            break
    _, best, converged = candidates[0]
    if not converged:
        message = f"The eigenvectors did not reach eigen_tol={options.tol:g}."
        notices.warn(message, ConvergenceWarning, stacklevel=2)
    return best
