"""Limits on covariances, without which a mixture's likelihood has no maximum.

Covariances are stacked: matrices in three dimensions, or variances in two.
"""

import numpy as np
from scipy.linalg import lapack

from fastclust.solvers.soft.gaussians import invert_lower, lower_root
from fastclust_kernels.arrays import F64

_FEW_ROWS = 20  # from here on a component has no floor: more would blur small true groups
_WIDEST = 10.0  # times the median spread, so that one diffuse component cannot raise the floor


def eigenvalues(covariances: F64) -> F64:
    """Like all decompositions here, one matrix at a time, so that Ctrl-C need not wait for all."""
    if covariances.ndim == 2:
        return covariances
    return np.array([np.linalg.eigvalsh(matrix) for matrix in covariances])


def eigenvalue_ratio(covariances: F64) -> float:
    """The largest eigenvalue of all components over the least; infinite if one is singular."""
    values = eigenvalues(covariances)
    return float(values.max()) / float(values.min()) if values.min() > 0 else np.inf


def _best_floor(values: F64, weights: F64, ratio: float) -> float:
    """The ``t`` for which clipping eigenvalues to ``[t, ratio t]`` loses the least likelihood.

    At that ``t``, the weighted amount added to the small values equals the weighted amount taken
    from the large ones over ``ratio``. Their difference rises, and is linear between the knots.
    """
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    knots = np.sort(np.append(values, values / ratio))
    both = np.pad([weights, weights * values], ((0, 0), (1, 1)))
    small = np.cumsum(both, axis=1)[:, np.searchsorted(values, knots)]
    large = np.cumsum(both[:, ::-1], axis=1)[:, ::-1][:, 1 + np.searchsorted(values / ratio, knots)]
    mass, moment = small[0] + large[0], small[1] + large[1] / ratio
    knot = int(np.argmax(np.append((knots * mass >= moment)[:-1], True)))
    return float(moment[knot] / mass[knot]) if mass[knot] > 0 else float(knots[knot])


def bound_ratio(covariances: F64, weights: F64, ratio: float) -> F64:
    """The likeliest covariances whose eigenvalues, all together, differ by at most ``ratio``.

    This is the restriction of tclust (García-Escudero, Gordaliza, Matrán and Mayo-Iscar 2008).
    """
    if ratio == np.inf:
        return covariances
    values = eigenvalues(covariances)
    if float(values.max()) <= ratio * float(values.min()):
        return covariances
    floor = _best_floor(np.maximum(values, 0.0).ravel(), weights.repeat(values.shape[1]), ratio)
    if covariances.ndim == 2:
        return np.clip(values, floor, ratio * floor)
    bounded = np.empty_like(covariances)
    for j, matrix in enumerate(covariances):
        variances, axes = np.linalg.eigh(matrix)
        root = axes * np.sqrt(np.clip(variances, floor, ratio * floor))
        bounded[j] = root @ root.T
    return bounded


def _typical(covariances: F64, counts: F64) -> F64:
    """The pooled covariance, with any much wider than the median row's component scaled down."""
    sizes = (covariances.diagonal(0, 1, 2) if covariances.ndim == 3 else covariances).sum(axis=1)
    freedom = np.maximum(counts - 1.0, 1e-9)  # a single row says nothing about spread
    median = np.quantile(sizes, 0.5, weights=freedom, method="inverted_cdf")
    shrunk = freedom * np.divide(
        _WIDEST * median, sizes, np.ones(len(sizes)), where=sizes > _WIDEST * median
    )
    return np.tensordot(shrunk / freedom.sum(), covariances, 1)


def support_few(covariances: F64, counts: F64, share: float) -> F64:
    """Keep components of few rows from being thinner than ``share`` of a typical component.

    Variances are compared in every direction, so the columns' units do not matter. The floor
    fades out as a component gains rows, which leaves large ones just as they are.
    """
    matrices = covariances.ndim == 3
    enough = max(_FEW_ROWS, 2 * (covariances.shape[1] + 1) * matrices)
    floors = share * np.clip(2.0 - 2.0 * counts / enough, 0.0, 1.0)
    if not floors.any():
        return covariances
    typical = _typical(covariances, counts)
    if not matrices:
        return np.maximum(covariances, floors[:, None] * typical)
    root, supported = lower_root(typical, True), covariances.copy()
    inverse = invert_lower(root)
    for j in np.flatnonzero(floors):
        if not lapack.dpotrf(covariances[j] - floors[j] * typical)[1]:
            continue  # it is thin in no direction, which is far quicker to tell than to mend
        variances, axes = np.linalg.eigh(inverse @ covariances[j] @ inverse.T)
        thin = variances < floors[j]
        missing = root @ axes[:, thin] * np.sqrt(floors[j] - variances[thin])
        supported[j] += missing @ missing.T
    return supported
