"""How likely training rows would be under a mixture, had each in turn been left out of the fit.

Taking one row out of a covariance is a change of rank one, so the row's new Mahalanobis distance
follows from its old one by the Sherman-Morrison formula.
"""

from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block, InMemory
from fastclust.data.repeats import left_out
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import Rank
from fastclust.solvers.soft import density
from fastclust.solvers.soft.gaussians import Gaussians, free_parameters
from fastclust.support.work import tables
from fastclust.thresholds.lifting import HeldOut, lifted, may_need_lifting
from fastclust_kernels.arrays import F64, Floats


class _Fit(NamedTuple):
    """What a block needs to know of a fit."""

    rank: Rank
    gaussians: Gaussians
    kind: str
    cut: Cut
    kept_weight: float
    counts_rows: bool


def _log_density_of_others(X: Floats, gaussians: Gaussians, j: int) -> F64:
    """The log density that all components but ``j`` give."""
    weights = np.where(np.arange(len(gaussians.weights)) == j, 0.0, gaussians.weights)
    if not weights.any():
        return np.full(len(X), -np.inf)
    return np.asarray(density.log_density(InMemory(X), gaussians._replace(weights=weights)))


def _held_out(X: Floats, leaving: F64, j: int, fit: _Fit) -> F64:
    """The log density of rows of component ``j``, once each has taken its share out of it."""
    gaussians, d = fit.gaussians, X.shape[1]
    root, gaps = gaussians.roots[j % len(gaussians.roots)], X - gaussians.means[j]
    squares = np.square(gaps @ root if root.ndim == 2 else gaps * root)
    peak, others = gaussians.log_peaks[j], _log_density_of_others(X, gaussians, j)
    own = peak - squares.sum(axis=1) / 2
    leaving = (leaving * np.exp(own - np.logaddexp(own, others)) / fit.kept_weight)[:, None]
    of_mean = leaving / gaussians.weights[j]
    of_spread = leaving if fit.kind == "tied" else of_mean
    if fit.kind != "diag":  # where each column has a variance of its own
        squares = squares.sum(axis=1, keepdims=True)
    along_row = squares / d if fit.kind == "spherical" else squares
    with np.errstate(divide="ignore", invalid="ignore"):
        remaining = 1 - of_spread * along_row / (1 - of_mean)  # of the variance towards the row
        squares = squares * (1 - of_spread) / (1 - of_mean) ** 2 / remaining
    squares[~((remaining > 0) & (of_mean < 1))] = np.inf
    if fit.kind == "full":
        # Among fewer rows than columns, each also shaped the floor under the others' variances.
        spare = max(1 - (d + len(gaussians.means)) * float(leaving.max()), 0.1)
        lone = of_mean[:, 0] * d >= 1
        others[lone] = gaussians.ceiling - (gaussians.ceiling - others[lone]) / spare
    held_out: F64 = np.logaddexp(peak - squares.sum(axis=1) / 2, others)
    return held_out


def _beyond(block: Block, fit: _Fit) -> HeldOut:
    """The rows whose held-out scores exceed the threshold."""
    ranked, weights = fit.rank(block), block.row_weights
    homes, scores = ranked.labels(fit.cut), ranked.distances().copy()
    for j in np.unique(homes[homes >= 0]).tolist():
        members = np.flatnonzero((homes == j) & (weights > 0))
        for part in tables(len(members), 4 * block.X.shape[1]):
            rows = members[part]
            leaving = left_out(weights[rows], fit.counts_rows)
            scores[rows] = fit.gaussians.ceiling - _held_out(block.X[rows], leaving, j, fit)
    return HeldOut(scores, weights, homes >= 0).beyond(fit.cut.threshold)


def threshold_for_new_rows(problem: Problem, gaussians: Gaussians, kind: str, cut: Cut) -> float:
    """The threshold of a cut of ``density.ranking``, lifted if need be."""
    data, (k, d) = problem.data, gaussians.means.shape
    kept_weight = data.total_weight - problem.m
    sizes = gaussians.weights * kept_weight
    rows = sizes / problem.data.weight_of_a_row
    if not may_need_lifting(problem, sizes, rows, free_parameters(kind, k, d) / k, d):
        return cut.threshold
    fit = _Fit(
        density.ranking(data, gaussians), gaussians, kind, cut, kept_weight, data.counts_rows
    )
    return lifted(problem, cut.threshold, HeldOut.joined(data.map(_beyond, fit)))
