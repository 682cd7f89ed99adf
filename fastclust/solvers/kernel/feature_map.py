"""Coordinates in a kernel's feature space, so that kernel k-means is k-means.

The coordinates are those along the span of some landmark rows (Nyström's method), chosen by a
pivoted Cholesky factorisation. One more column holds each row's distance from that span. So the
distance from a row to any centre in the span is exact, however few the landmarks.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastclust.engine.problem import Problem
from fastclust.engine.sampling import counted_rows, generous_share
from fastclust.metrics.euclidean import ProductPanels
from fastclust.metrics.kernel_functions import KernelFunction, Vectors
from fastclust.metrics.prepared.euclidean import EuclideanCenters
from fastclust.support import blas
from fastclust.support.limits import check_memory, check_work
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Floats

EXACT_ROWS, _LANDMARKS = 2048, 512
"""Up to so many rows are all landmarks; more rows get so many. Time grows with their square."""
WIDE_COLUMNS = 16
"""From so many columns, distances come sooner from products than from differences."""
_NARROW_FROM = 2**25
"""Coordinates, beyond which those of an RBF kernel, which lie within ±1, are kept in float32."""
_RANK_TOLERANCE = 1e-12  # a landmark this close to the span of the others would add only rounding
_ROUNDING = 1e-10  # of a row's own kernel value: a row this close to the span lies in it


def quick_table(kernel: KernelFunction, landmarks: Any) -> Callable[[Floats], F64]:
    """Prepare ``kernel.table``. For wide rows it may then lose three digits."""
    if kernel.name != "rbf" or landmarks.shape[1] < WIDE_COLUMNS:
        return functools.partial(kernel.table, landmarks=landmarks)
    panels = ProductPanels(landmarks)

    def table(X: Floats) -> F64:
        values: Any = panels.table(X.astype(np.float64, copy=False))
        with np.errstate(over="ignore"):
            return kernel.of(np.square(values, out=values))

    return table


def rough_table(kernel: KernelFunction, landmarks: Floats) -> Callable[[Floats], Floats]:
    """``quick_table`` of an RBF kernel, in the rows' own type."""
    prepared, factor = EuclideanCenters(landmarks.astype(np.float64)), math.sqrt(kernel.gamma)

    def table(X: Floats) -> Floats:
        values = prepared.table(np.ascontiguousarray(X))
        with np.errstate(over="ignore"):
            values *= factor
            values *= values
        return np.exp(np.negative(values, out=values), out=values)

    return table


def suits_float32(kernel: KernelFunction, landmarks: Floats) -> bool:
    """Whether these are wide rows of float32, whose kernel values are not so near 1 as to blur."""
    if kernel.name != "rbf" or landmarks.dtype != np.float32 or landmarks.shape[1] < WIDE_COLUMNS:
        return False
    few = landmarks[:: 1 + len(landmarks) // 16]
    return bool(1e-60 < kernel.gamma < 1e60 and np.median(kernel.table(few, few)) < 0.9)


class FeatureMap(NamedTuple):
    """The linear kernel has no landmarks, since rows are their own coordinates."""

    kernel: KernelFunction
    landmarks: Any
    """Rows, or for a precomputed kernel their positions."""
    basis: F64
    """From a row's kernel values against the landmarks to its coordinates. It is lower triangular,
    unless the coordinates are only those along the fitted centres."""
    narrow: bool
    """Whether coordinates are float32."""

    def coordinates(self, X: Floats) -> Floats:
        """A row that is too large for the kernel is put far from the span."""
        kernel, landmarks, basis, narrow = self
        if kernel.name == "linear":
            return X
        if basis.shape[1:] != (len(landmarks),):
            raise ValueError("The fitted basis does not match the landmarks.")
        dtype = np.dtype(np.float32 if narrow else np.float64)
        size = len(X) * len(basis) * dtype.itemsize
        check_memory(size, "The rows' coordinates in the feature space", "Pass fewer at a time.")
        out = np.empty((len(X), len(basis) + 1), dtype)
        projection = Vectors(basis, triangular=not np.triu(basis, 1).any())
        table = quick_table(kernel, landmarks) if narrow else None
        for rows in tables(len(X), 4 * len(landmarks)):
            values = table(X[rows]) if table else kernel.table(X[rows], landmarks)
            inside = projection.against(values)
            with np.errstate(over="ignore", invalid="ignore"):
                own = kernel.diagonal(X[rows])
                outside = own - np.einsum("ij,ij->i", inside, inside)
                outside[outside < _ROUNDING * own] = 0.0
            huge = ~np.isfinite(outside)
            inside[huge], outside[huge] = 0.0, 1e300
            out[rows, :-1], out[rows, -1] = inside, np.sqrt(outside)
        return out


def _is_narrow(name: str, n: int, landmarks: int) -> bool:
    return name == "rbf" and n * landmarks > _NARROW_FROM


def landmark_count(name: str, n: int, k: int, asked: int | None) -> int:
    """The most landmarks to choose, if memory and time allow for so many."""
    most = min(n, asked or (n if n <= EXACT_ROWS else max(_LANDMARKS, 2 * k)))
    if name != "linear":
        what = f"{most:,} landmarks for {n:,} rows"
        way_out = "Lower n_landmarks, which by default is at least twice n_clusters."
        size = (4 if _is_narrow(name, n, most) else 8) * n * most + 48.0 * most**2
        check_memory(size, what, way_out)
        check_work(float(n) * most**2, what, way_out)
    return most


def spanning(K: F64, most: int, outliers: float, precision: float) -> tuple[I64, F64]:
    """Pick up to ``most`` rows of a kernel matrix that span the rest, and the map to their span.

    Far rows would be picked first and span nothing else, so the share ``outliers`` of the rows that
    resemble the others least is passed over.
    """
    lengths = np.sqrt(np.abs(K.diagonal()))
    lengths[lengths == 0] = 1.0
    if (lengths != 1).any():
        K = K / lengths / lengths[:, None]  # now no row's size sets the tolerance for another
    rows = np.arange(len(K))
    if outliers:
        rows = np.sort(
            np.argsort(-np.square(K).sum(axis=1))[: max(1, round(len(K) * (1 - outliers)))]
        )
        K = K[np.ix_(rows, rows)]
    tolerance = max(_RANK_TOLERANCE, 100 * precision)
    with blas.one_thread():
        factor, order, rank, _ = linalg.lapack.dpstrf(K.T, tol=tolerance, lower=True)
        order, factor = order - 1, factor[:, :rank]
        missed = K[np.ix_(order[rank:], order[rank:])] - factor[rank:] @ factor[rank:].T
        if not np.abs(missed).max(initial=0.0) <= 1e-2:
            raise ValueError("The kernel matrix X is not positive semi-definite.")
        if not rank:
            return rows[:1], np.zeros((1, 1))
        rank = min(rank, most)
        inverse, _ = linalg.lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)
    chosen = rows[order[:rank]]
    return chosen, np.ascontiguousarray(inverse / lengths[chosen])


def are_independent(kernel: KernelFunction, X: Floats) -> bool:
    """Whether most rows would become landmarks of an RBF kernel, as wide ones always do."""
    if X.shape[1] >= WIDE_COLUMNS:
        return True
    few = X[:: 1 + len(X) // _LANDMARKS]
    return len(X) > _LANDMARKS and len(spanning(kernel.table(few, few), len(X), 0, 0)[0]) == len(
        few
    )


def fit_map(
    problem: Problem,
    X: Floats,
    kernel: KernelFunction,
    most: int,
    diffuse: bool,
    rng: np.random.Generator,
) -> tuple[FeatureMap, I64]:
    """Choose up to ``most`` landmarks from a sample. Return the map, and which rows they are.

    Among ``diffuse`` rows none spans much more than another, so there is little to choose.
    """
    if kernel.name == "linear":
        none = np.empty(0, np.int64)
        return FeatureMap(kernel, none, np.empty((0, 0)), False), none
    sampled = diffuse and most < len(X)
    size = round(most / (1 - generous_share(problem.dropped_share, most)))
    rows, _ = counted_rows(problem.data, size if sampled else max(EXACT_ROWS, most), rng)
    outliers = generous_share(problem.dropped_share, len(rows)) if most < len(rows) else 0.0
    if kernel.name == "precomputed":
        K, precision = X[np.ix_(rows, rows)].astype(np.float64), float(np.finfo(X.dtype).eps)
        if not np.allclose(K, K.T, rtol=1e-4, atol=1e-4 * np.median(np.abs(K.diagonal()))):
            raise ValueError("The kernel matrix X is not symmetric.")
    else:
        with np.errstate(over="ignore"):
            rows = rows[kernel.diagonal(X[rows]) < 1e300]
        if not len(rows):
            raise ValueError("The kernel overflows. Lower gamma or degree, or rescale X.")
        K, precision = kernel.table(X[rows], X[rows]), 0.0
    chosen, basis = spanning(K, most, outliers, precision)
    rows = rows[chosen]
    landmarks = rows if kernel.name == "precomputed" else X[rows]
    narrow = sampled or _is_narrow(kernel.name, len(X), most)
    return FeatureMap(kernel, landmarks, basis, narrow), rows
