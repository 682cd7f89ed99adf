"""The number of clusters in a graph: the last gap in its spectrum that one cluster would not have.

With k clusters, eigenvalue k + 1 is far above eigenvalue k. But a single shape has gaps too. They
are widest for a line, whose eigenvalues grow as 0, 1, 4, 9, so only the excess over a line's ratio
counts. And chance thins the rows here and there, which matters less the more rows lie along a cut.
"""

import math
from collections.abc import Iterable

import numpy as np
from scipy.sparse.csgraph import connected_components

from fastclust.solvers.spectral.embedding import Graph, rough_values, slowest_modes
from fastclust.solvers.spectral.normalised_cuts import CutOptions, Partition, labels_from
from fastclust.support import blas
from fastclust_kernels.arrays import F64

MOST_CLUSTERS = 200
"""A graph with more components than this is cut into those."""
ROUGH_TOL = 1e-2
"""An error in the eigenvalues that is too small to pass for a gap, or to hide one."""
_ERRORS = 3.0
"""The standard errors from which a gap counts. Half as many in the rough spectrum earn a closer
look, and twice as many mean that the clusters stand apart."""
_LEAST_MODES, _LEAST_ROWS = 6, 5  # to compute in any case; for each cluster, on average
_ZERO = 1e-9  # smaller eigenvalues all stand for parts that are as good as cut off


def _last_gap(values: F64, n: int, dimension: float, errors: float) -> int:
    """The greatest k after which the eigenvalues jump by so many standard errors, or else 1."""
    jumps, last, apart = np.diff(np.log(np.maximum(values, _ZERO))), 1, 1
    for k in range(2, len(values)):
        # At worst, all further modes of clusters that stand apart are those of one that is a line.
        excess = jumps[k - 1] - 2 * math.log1p(1 / (k - apart))
        along_cut = (n / k) ** (1 - 1 / dimension)
        last = k if excess * math.sqrt(along_cut) >= errors else last
        apart = k if excess * math.sqrt(along_cut) >= 2 * _ERRORS else apart
    return last


def natural_partition(
    graphs: Iterable[Graph],
    weights: F64,
    dimension: float,
    options: CutOptions,
    rng: np.random.Generator,
) -> Partition:
    """Cut the first of ``graphs`` that has a gap, at its last one. Without any, cut nothing.

    A coarse form of the graph says how many eigenvectors are worth computing. The same ones then
    give both the number of clusters and the labels.
    """
    n = len(weights)
    most = min(MOST_CLUSTERS, n // _LEAST_ROWS)
    for step, W in enumerate(graphs):
        options.report("graph", step + 1, math.nan)
        count, parts = connected_components(W, connection="strong")
        if count >= most:
            return Partition(parts, W, math.inf, count)
        with blas.one_thread():
            likely = _last_gap(rough_values(W, most), n, dimension, _ERRORS / 2)
            width = min(most, max(_LEAST_MODES, count, likely))
            modes = slowest_modes(W, width, options.tol, rng)
            k = _last_gap(modes.values, n, dimension, _ERRORS)
            if k > count:
                gap = float(modes.values[k] / modes.values[k - 1])
                return Partition(labels_from(modes, weights, k, options, rng), W, gap, count)
        if count > 1:
            break
    return Partition(parts, W, math.inf, count)
