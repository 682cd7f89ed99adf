"""Expectation-maximisation for a Gaussian mixture, without the least likely rows.

Each pass drops the rows of lowest density and then updates from the rest, which never lowers the
trimmed likelihood (Neykov, Filzmoser, Dimova and Neytchev 2007). It takes O(n k d) time with
variances and O(n k d²) with full matrices, and O(n) memory.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.solvers.soft.alternation import Moments, Sweeper, alternate, around
from fastclust.solvers.soft.covariance_constraints import bound_ratio, eigenvalue_ratio, support_few
from fastclust.solvers.soft.gaussians import Gaussians, has_matrices, precision_roots
from fastclust_kernels.arrays import F64

_HARD = 1.0 + 1e-12  # a fuzziness that shares a row only among centres that tie
_TINY = 1e-300
USUAL_REG_COVAR = 1e-6
_MOST_REG_SHARE = 0.01
_RATIO_SLACK = 1000.0


class Rules(NamedTuple):
    """What the covariances may be. NaN stands for a value that ``from_centers`` is to choose."""

    kind: str
    reg_covar: float
    variance_floor: float
    ratio: float


class Fit(NamedTuple):
    gaussians: Gaussians
    likelihoods: list[float]
    """The kept rows' mean log density at the start of each pass."""
    converged: bool


def _row_weight(problem: Problem) -> float:
    """The weight that counts as one row. Fractional weights have no unit of their own."""
    data = problem.data
    return 1.0 if data.counts_rows else data.total_weight / np.count_nonzero(data.weights)


def _maximise(moments: Moments, rules: Rules, row_weight: float) -> Gaussians:
    masses, means, scatter, _ = moments
    weights = np.maximum(masses / masses.sum(), _TINY)
    if rules.kind == "tied":
        scatter = np.tensordot(weights, scatter, 1)[None]
    elif rules.kind == "spherical":
        scatter = scatter.mean(axis=1, keepdims=True)
    scatter = scatter + rules.reg_covar * (np.eye(means.shape[1]) if scatter.ndim == 3 else 1.0)
    if len(scatter) > 1:
        scatter = support_few(scatter, masses / row_weight, rules.variance_floor)
    scatter = bound_ratio(scatter, weights if len(scatter) > 1 else np.ones(1), rules.ratio)
    return Gaussians(weights, means, scatter, precision_roots(scatter, rules.reg_covar > 0))


def _suitable_reg_covar(moments: Moments) -> float:
    """The usual value, unless the rows are on so small a scale that it would blur the clusters."""
    scatter = moments.scatter
    variances = (scatter.diagonal(0, 1, 2) if scatter.ndim == 3 else scatter).mean(axis=1)
    most = _MOST_REG_SHARE * float(np.average(variances, weights=moments.masses))
    return min(USUAL_REG_COVAR, most) if most > _TINY else USUAL_REG_COVAR


def from_centers(problem: Problem, centers: F64, rules: Rules) -> tuple[Gaussians, Rules]:
    """Fit one Gaussian to the kept rows nearest to each centre, and complete the rules."""
    sweeper, row_weight = Sweeper(problem, has_matrices(rules.kind)), _row_weight(problem)
    moments = sweeper.moments(around(centers, _HARD), precise_to=0.0)
    if math.isnan(rules.reg_covar):
        rules = rules._replace(reg_covar=_suitable_reg_covar(moments))
    # A centre without rows gets the weight of one, and so a chance to gain some.
    moments = moments._replace(masses=np.where(moments.masses > 0, moments.masses, row_weight))
    if not math.isnan(rules.ratio):
        return _maximise(moments, rules, row_weight), rules
    free = _maximise(moments, rules._replace(ratio=math.inf), row_weight)
    return free, rules._replace(ratio=_RATIO_SLACK * eigenvalue_ratio(free.covariances))


def expect_and_maximise(
    problem: Problem,
    start: Gaussians,
    rules: Rules,
    max_iter: int,
    tol: float,
    likelihood: float = -math.inf,
) -> Fit:
    """Iterate until the mean log density, last known as ``likelihood``, moves under ``tol``."""
    kept, row_weight = problem.data.total_weight - problem.m, _row_weight(problem)
    history = [likelihood]

    def update(gaussians: Gaussians, moments: Moments) -> tuple[Gaussians, bool]:
        history.append(gaussians.ceiling - moments.cost / kept)
        return _maximise(moments, rules, row_weight), abs(history[-1] - history[-2]) < tol

    sweeper = Sweeper(problem, has_matrices(rules.kind))
    gaussians, _, converged = alternate(sweeper, start, update, max_iter, rules.reg_covar)
    return Fit(gaussians, history[1:], converged)
