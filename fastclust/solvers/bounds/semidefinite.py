"""The semidefinite bound on k-means (Peng and Wei 2007), with weights, caps and triangle cuts.

``certified`` is the proof, and holds for any input. ADMM only searches for an input that makes
it high, so neither its convergence nor its rounding can make the bound wrong.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.bounds.group import Group
from fastclust.solvers.bounds.spectrum import Spectrum
from fastclust_kernels.arrays import F32, F64, I32
from fastclust_kernels.discrete.semidefinite import advance, enforce_triangles, reflect

_LEAST_STEPS = 20
_PENALTY = 2.0  # ADMM's, in mean costs of a cluster: less is slow to start, and more to finish
_FIRST_GAIN = 0.3  # what a centre gains at the first prices, in the same unit
_PLACES = 8  # the triangles that each row may be the apex of
_CUTS_FROM, _CUTS_UNTIL = 10, 0.75  # a step, and a share of all steps: new cuts unsettle the dual
_SEEK_EVERY = 2
_GENEROUS = 8  # times a row's likely price: a cap that loses nothing, and keeps all costs in scale
_CLOSE = 0.999  # of the known cost: more steps could gain nothing worth having


class Certificate(NamedTuple):
    """Any finite values will do, with multipliers of 0 or more and corners that are rows."""

    prices: F32
    state: F32
    corners: I32
    multipliers: F64


def _cut_terms(roots: F64, corners: I32, multipliers: F64) -> tuple[F64, float]:
    """The triangle inequalities times their multipliers, and the sum of all terms' sizes."""
    n = len(roots)
    i, place = np.nonzero(multipliers > 0)
    j, h = corners[i, place].T
    first, second = np.concatenate([i, i, j, i]), np.concatenate([j, h, h, i])
    signed = np.outer([1, 1, -1, -1], multipliers[i, place]).ravel()
    terms = signed / (roots[first] * roots[second])
    matrix = np.bincount(first * n + second, terms, n * n).reshape(n, n) / 2
    return matrix + matrix.T, float(np.abs(terms).sum())


def certified(costs: F64, roots: F64, k: int, certificate: Certificate) -> float:
    """A number that no k centres gain more than, at the certificate's prices.

    ``roots`` are the square roots of the weights, and ``costs[i, j]`` is at most ``roots[i]
    roots[j]`` times half the squared distance of the rows.
    """
    n, prices = len(roots), certificate.prices.astype(np.float64)
    matrix = np.add.outer(prices, prices)
    matrix *= np.outer(roots, roots / -2)
    np.minimum(matrix, certificate.state, out=matrix)
    cuts, cut_size = _cut_terms(roots, certificate.corners, certificate.multipliers)
    size = float(np.linalg.norm(matrix) + np.linalg.norm(costs)) + cut_size
    if not math.isfinite(size):
        return math.inf
    matrix += costs
    matrix += cuts
    least = np.linalg.eigvalsh(matrix)[:k]  # of the lower triangle, mirrored
    return float(-np.minimum(least, 0.0).sum()) + k * (n + 64) * 2.0**-46 * size


def _indicators(labels: I32, served: F64, k: int) -> F64:
    """A unit column for each cluster that has rows. ``served`` has the roots of their weights."""
    columns = (labels[:, None] == np.arange(k)) * served[:, None]
    unit: F64 = columns / np.maximum(np.linalg.norm(columns, axis=0), 1e-150)
    return unit


def step_count(k: int, budget: int) -> int:
    """A step takes longer with more clusters, so a budget buys fewer."""
    return _LEAST_STEPS + budget // (3 * max(k, 8))


def semidefinite_bound(group: Group, budget: int) -> float:
    """Bound a group's cost with free centres and squared Euclidean distances."""
    problem, known = group.problem, group.cost
    X, k, weights = problem.data.whole().X, problem.k, problem.data.row_weights
    n, labels, fitted = len(X), group.labels, group.costs
    caps = np.minimum(group.caps, np.minimum(_GENEROUS * group.needs(), group.outlier_price()))
    # In these units, the mean weight and ADMM's penalty are both 1.
    roots, unit = np.sqrt(weights / weights.mean()), _PENALTY * known / k / weights.mean()
    costs = EUCLIDEAN.distances(X, X.astype(np.float64))
    costs *= costs * (0.5 - (X.shape[1] + 16) * 2.0**-52)
    # No two rows that one centre serves below their caps are farther apart than this. Lower costs
    # keep the bound valid, and far outliers would otherwise swamp the eigenvalues.
    np.minimum(costs, np.add.outer(caps, caps), out=costs)
    costs *= np.outer(roots, roots / unit)

    first = _indicators(labels, roots * (fitted < caps), k)
    spectrum, target = Spectrum(first, np.random.default_rng(0)), (first @ first.T).astype("f4")
    roots32, caps32, charged = (a.astype(np.float32) for a in (roots, caps / unit, costs))
    sizes = np.bincount(labels, weights, k)[labels]
    prices = np.minimum((fitted + _FIRST_GAIN * known / k / sizes) / unit, caps32).astype(
        np.float32
    )
    state = target - np.outer(roots32, roots32 / 2) * np.add.outer(prices, prices)
    # The dual matrix starts by cancelling the costs between clusters, which keeps the rank low.
    np.minimum(state, -charged, out=state, where=target == 0)
    corners, multipliers = np.zeros((n, _PLACES, 2), np.int32), np.zeros((n, _PLACES))
    certificate = Certificate(prices, state, corners, multipliers)

    steps, best = step_count(k, budget), 0.0
    for step in range(1, steps + 1):
        group.check_in()
        advance(roots32, prices, target, state)
        if step > _CUTS_FROM:
            seeking = step % _SEEK_EVERY == 0 and step <= _CUTS_UNTIL * steps
            enforce_triangles(roots32, prices, step * seeking, corners, multipliers, state, charged)
        reflect(charged, roots32, caps32, state, prices, target)
        if step == steps or step in (_CUTS_FROM, steps // 2):
            gain = certified(costs, roots, k, certificate) * unit * weights.mean()
            best = max(best, group.bound_at(prices.astype(np.float64) * unit, gain))
            if step == steps or best >= _CLOSE * known:
                break
        try:
            spectrum.project(target)
        except np.linalg.LinAlgError:  # weights so uneven that float32 overflowed
            break
    return best
