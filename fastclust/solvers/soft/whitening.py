"""k-means on whitened rows, for groups that are longer than they are far apart.

Plain k-means cuts across such groups, and EM does not recover. Whitening by the covariance of all
rows parts two groups, in any number of columns. More groups need the covariance *within* them,
which in a few columns can be estimated without labels from the pairs of rows that are closest
(Art, Gnanadesikan and Kettenring 1982).
"""

from collections.abc import Iterator

import numpy as np

from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.solvers.soft.gaussians import Gaussians, precision_roots
from fastclust.solvers.soft.starts import k_means_centers
from fastclust.support.work import rows_per_table
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import FARTHEST

_CLOSEST = 1 / 3
"""Of the 1 / k of all pairs that share a group. More would take in pairs from two groups."""
# How many pairs of close rows the covariance is estimated from. With fewer it would be noisy.
_LEAST_PAIRS, _PAIRS_PER_COLUMN = 500, 20
_ROUNDS = 8  # of choosing the pairs anew; each narrows the estimate by a modest factor
# Whitening leaves each column at least this share of its variance over all rows. A column of few
# values would otherwise have none within pairs.
_MOST_SHRINKAGE = 1e-4
_EFFORT = 0.5  # of the k-means: groups that whitening has parted need no long search


def _whitened(rows: F64, root: F64) -> F64:
    with np.errstate(over="ignore", invalid="ignore"):
        return rows @ root if root.ndim == 2 else rows * root


def _scatter(gaps: F64, weights: F64, matrices: bool) -> F64:
    scatter: F64 = (gaps.T * weights) @ gaps if matrices else weights @ np.square(gaps)
    return scatter[None]


def _within_covariance(sample: Problem, total: F64, rng: np.random.Generator) -> F64 | None:
    """Up to a factor, and stacked like ``total``. None if too few close pairs can be drawn."""
    X, d, share = sample.data.whole().X, sample.data.width, _CLOSEST / sample.k
    pairs = int(min(max(_LEAST_PAIRS, _PAIRS_PER_COLUMN * d) / share, rows_per_table(d)))
    first, second = sample.data.draw_rows(2 * pairs, rng).reshape(2, -1)
    with np.errstate(over="ignore"):
        gaps = np.subtract(X[first], X[second], dtype=np.float64)
    gaps, covariance = gaps[gaps.any(axis=1)].clip(-FARTHEST, FARTHEST), total
    if (count := int(share * len(gaps))) <= d:
        return None
    for _ in range(_ROUNDS):
        points = _whitened(gaps, precision_roots(covariance, True)[0])
        # What overflows comes last, even as NaN.
        close = np.argpartition(np.einsum("ij,ij->i", points, points), count)[:count]
        covariance = _scatter(gaps[close], np.full(count, 1 / count), total.ndim == 3)
        covariance += _MOST_SHRINKAGE * total
    return covariance


def whitened_k_means(
    sample: Problem, rough: Gaussians, rng: np.random.Generator, run: int
) -> Iterator[Gaussians]:
    """For each whitening, equal components at the centres that k-means finds on rows in memory.

    ``rough`` is any mixture, not spherical, that covers the kept rows and none of the outliers.
    """
    middle, matrices = rough.weights @ rough.means, rough.covariances.ndim == 3
    total = _scatter(rough.means - middle, rough.weights, matrices)
    total += np.average(rough.covariances, 0, rough.weights if len(rough.covariances) > 1 else None)
    for covariance in (total, _within_covariance(sample, total, rng)):
        if covariance is None:
            continue
        roots = precision_roots(covariance, True)
        points = _whitened(sample.data.whole().X - middle, roots[0])
        points = np.fmax(np.fmin(points, FARTHEST), -FARTHEST)
        whitened = Problem(InMemory(points, sample.data.weights), sample.k, sample.m)
        centers = k_means_centers(whitened, rng, run, _EFFORT)
        means = centers @ (roots[0].T @ covariance[0]) if matrices else centers / roots[0]
        yield Gaussians(np.full(sample.k, 1 / sample.k), middle + means, covariance, roots)
