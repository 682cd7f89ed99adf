"""Kernel k-means (Dhillon, Guan and Kulis 2004), as k-means on feature-space coordinates.

With every row a landmark this is the exact method. With fewer, centres are confined to the
landmarks' span (Chitta et al. 2011), and a step takes O(n k r) for r landmarks.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import InMemory
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.sampling import counted_rows, generous_share
from fastclust.engine.seeding import Start, plus_plus
from fastclust.engine.solution import Solution, least_costly
from fastclust.metrics import EUCLIDEAN
from fastclust.metrics.kernel_functions import KernelFunction
from fastclust.solvers.kernel.feature_map import (
    FeatureMap,
    are_independent,
    fit_map,
    landmark_count,
    suits_float32,
)
from fastclust.solvers.kernel.gamma import diffuse_gamma, fitted_gamma, is_diffuse, plain_gamma
from fastclust.solvers.kernel.labelled import Labelled
from fastclust.solvers.kernel.matrix import along_centres, kernel_matrix, settle
from fastclust.solvers.kernel.shortcut import DOUBT
from fastclust.solvers.lloyd import lloyd
from fastclust.solvers.search.solver import search
from fastclust.solvers.spectral import affinity, normalised_cuts, precomputed
from fastclust.solvers.spectral.solver import cluster_matrix, cluster_rows, survey_for
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64, I64, Floats

# The rows sampled for a spectral start. More would follow thinner shapes. A precomputed matrix
# gets fewer, since its graph has an edge for every pair.
_START_ROWS, _MATRIX_START_ROWS, _ROWS_PER_CLUSTER = 10_000, 2_000, 20
_MIDDLE_ROWS, _REACH = 64, 2.0  # a row is far beyond so many times the median distance from those
_RESOLVED = {"float32": 1e-2, "float64": 1e-8}  # a row's least cost that a matrix gives well


class KernelOptions(NamedTuple):
    gamma: float | None
    """None leaves it to the data."""
    landmarks: int | None
    init: str | Start | Labelled | Floats
    """One of "auto" and "spectral", a way to draw centres, labels, or each centre as a row."""
    runs: int
    max_iter: int
    tol: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class InFeatureSpace(Solution):
    problem: Problem
    """The rows' coordinates, which the centres, cut and sums refer to."""
    feature_map: FeatureMap
    landmark_rows: I64


class _InSpan(Problem):
    """The last column is a row's distance from the landmarks' span, so centres have 0 there."""

    def evaluate(self, centers: F64) -> Solution:
        if centers[:, -1].any():
            centers = centers.copy()
            centers[:, -1] = 0.0
        solution = super().evaluate(centers)
        solution.sums[:, -1] = 0.0
        return solution


def _spectral_start(
    problem: Problem, X: Floats, is_matrix: bool, rng: np.random.Generator
) -> Labelled:
    """Cut a graph of the rows, or of a sample of them."""
    size = max(_MATRIX_START_ROWS if is_matrix else _START_ROWS, _ROWS_PER_CLUSTER * problem.k)
    rows, weights = counted_rows(problem.data, size, rng)
    m = problem.m if len(X) <= size else generous_share(problem.dropped_share, size) * weights.sum()
    options = normalised_cuts.CutOptions(report=problem.report)
    if is_matrix:
        ties = np.maximum(X[np.ix_(rows, rows)], 0.0, dtype=np.float64)
        scores = precomputed.from_affinities(ties, weights).sparsity
        found = cluster_matrix(ties, scores, weights, problem.k, m, options, rng)
    else:
        recipe = affinity.tuned()
        survey = survey_for(X[rows], weights, problem.k, m, recipe, options)
        found = cluster_rows(survey, problem.k, m, recipe, options, rng)[0]
    return Labelled(rows, weights, found.labels)


def _drawn_in(problem: Problem, X: Floats) -> Problem:
    """The rows, with the far ones moved towards the middle, as the kernel caps their cost too."""
    middle = np.median(X[:: 1 + len(X) // _MIDDLE_ROWS], axis=0).astype(np.float64)
    radii = EUCLIDEAN.distances(X, middle[None])[:, 0]
    reach = _REACH * np.median(radii)
    if not (far := radii > reach).any() or reach == 0:
        return problem
    X = X.copy()
    X[far] = middle + (X[far] - middle) * (reach / radii[far, None])
    return Problem(InMemory(X, problem.data.weights), problem.k, problem.m, report=problem.report)


def _plain_start(problem: Problem, options: KernelOptions, rng: np.random.Generator) -> Labelled:
    """k-means on the rows themselves, whose space a wide kernel hardly bends."""
    found = search(problem, rng, plus_plus, options.max_iter, options.tol)
    rows = np.arange(problem.data.shape[0])
    return Labelled(rows, problem.data.row_weights, problem.labels(found))


def _on_matrix(
    problem: Problem,
    X: Floats,
    kernel: KernelFunction,
    init: str | Labelled,
    options: KernelOptions,
    rng: np.random.Generator,
) -> InFeatureSpace | None:
    """None if the clusters are so tight that the matrix has too few digits to tell their cost."""
    K = kernel_matrix(kernel, X if suits_float32(kernel, X) else X.astype(np.float64, copy=False))
    if isinstance(init, Labelled):
        found = settle(problem, K, init, options.max_iter, singly=init is not options.init)
    else:
        plain = _drawn_in(problem, X)
        starts = (_plain_start(plain, options, rng) for _ in until_stopped(range(options.runs)))
        runs = (settle(problem, K, start, options.max_iter, singly=True) for start in starts)
        found = min(runs, key=lambda run: run.cost)
    if found.cost < _RESOLVED[K.dtype.name] * problem.kept_weight:
        return None
    feature_map, landmark_rows, coordinates, centers = along_centres(kernel, X, found)

    def posed() -> Problem:
        data = InMemory(coordinates.copy(), problem.data.weights)
        return _InSpan(data, problem.k, problem.m, report=problem.report)

    # The rows that may set the threshold get the very coordinates that ``predict`` gives them.
    squares = np.square(posed().distances(centers))
    edge = Cut.last_kept(squares, problem.data.weights, problem.m).threshold
    near = np.flatnonzero(np.abs(squares - edge) <= DOUBT)
    coordinates[near] = feature_map.coordinates(X[near])
    mapped = posed()
    return InFeatureSpace.extending(
        mapped.evaluate(centers),
        n_iter=found.steps,
        problem=mapped,
        feature_map=feature_map,
        landmark_rows=landmark_rows,
    )


def kernel_k_means(
    problem: Problem,
    X: Floats,
    kernel: KernelFunction,
    options: KernelOptions,
    rng: np.random.Generator,
) -> InFeatureSpace:
    """Cluster the rows ``X``, or the kernel matrix ``X``. ``problem`` has their weights."""
    name, init = kernel.name, options.init
    most = landmark_count(name, len(X), problem.k, options.landmarks)
    if name == "precomputed" and np.allclose(X.diagonal(), X[0, 0], rtol=1e-6, atol=0):
        kernel = kernel._replace(own=float(X[0, 0]))

    diffuse = name == "rbf" and is_diffuse(problem, X, rng)
    # A kernel with a constant diagonal is an affinity, so a cut of the graph is a good start.
    cut, is_affinity = None, (name == "rbf" and not diffuse) or kernel.own > 0
    if isinstance(init, str) and (init == "spectral" or is_affinity):
        init = cut = _spectral_start(problem, X, name == "precomputed", rng)
    if diffuse:
        kernel = kernel._replace(gamma=options.gamma or diffuse_gamma(problem, X, rng))
    elif name == "rbf" and cut:
        kernel = kernel._replace(gamma=options.gamma or fitted_gamma(X, cut, rng))
    elif name in ("rbf", "polynomial"):
        kernel = kernel._replace(gamma=options.gamma or plain_gamma(problem, X, name, rng))

    is_exact = name == "rbf" and most == len(X)
    if is_exact and isinstance(init, str | Labelled) and are_independent(kernel, X):
        found = _on_matrix(problem, X, kernel, init, options, rng)
        if found is not None:
            return found

    feature_map, landmark_rows = fit_map(problem, X, kernel, most, diffuse, rng)
    data = InMemory(feature_map.coordinates(X), problem.data.weights)
    kind = Problem if name == "linear" else _InSpan
    mapped = kind(data, problem.k, problem.m, report=problem.report)

    solutions: Iterable[Solution]
    limits, runs = (options.max_iter, options.tol), until_stopped(range(options.runs))
    if isinstance(init, Labelled):
        solutions = [descend(mapped, init.means(mapped), *limits)]
    elif isinstance(init, np.ndarray):
        solutions = [descend(mapped, feature_map.coordinates(init).astype(np.float64), *limits)]
    elif isinstance(init, str):
        solutions = (search(mapped, rng, plus_plus, *limits) for _ in runs)
    else:
        solutions = (lloyd(mapped, rng, init, *limits) for _ in runs)
    best = least_costly(solutions)
    return InFeatureSpace.extending(
        best, problem=mapped, feature_map=feature_map, landmark_rows=landmark_rows
    )
