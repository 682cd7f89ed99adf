"""Expectation-maximisation for a Gaussian mixture, without the least likely rows.

Each pass drops the rows of lowest density and then updates from the rest, which never lowers the
trimmed likelihood (Neykov, Filzmoser, Dimova and Neytchev 2007). It takes O(n k d) time with
variances and O(n k d²) with full matrices, and O(n) memory.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.problem import Problem
from fastclust.solvers.soft.alternation import Moments, Sweeper, alternate, around
from fastclust.solvers.soft.covariance_constraints import bound_ratio, eigenvalue_ratio, support_few
from fastclust.solvers.soft.gaussians import (
    Gaussians,
    SingularCovarianceError,
    has_matrices,
    precision_roots,
)
from fastclust.solvers.soft.starts import Starts
from fastclust.solvers.soft.whitening import whitened_k_means
from fastclust.support.progress import silent
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64
from fastclust_kernels.distance.components import Components

USUAL_REG_COVAR = 1e-6
"""scikit-learn's default."""
_HARD = 1.0 + 1e-12  # a fuzziness that shares a row only among centres that tie
_TINY = 1e-300
_LEAST_REG_COVAR = 1e-306  # its inverse is still finite
_MOST_REG_SHARE = 0.01  # of the variance within clusters: more would blur them
# The automatic bound on the eigenvalue ratio is this many times the ratio at the start. A lower one
# would distort real shapes, and a higher one would let a component collapse.
_RATIO_SLACK = 1000.0
_ROUNDING = 1e-9  # of the range of the means
_TRIAL_PASSES = 3  # to compare two starts: more would judge better, but slow every fit


class CovarianceConstraints(NamedTuple):
    """What the covariances may be. NaN stands for a value that the first start is to choose."""

    kind: str
    reg_covar: float
    variance_floor: float
    ratio: float


class Convergence(NamedTuple):
    max_iter: int
    tol: float
    likelihood: float = -math.inf
    """Where an earlier fit left off, if this one continues it."""
    momentum: bool = False
    """Without it, every pass is one of the textbook's."""


class Mixture(NamedTuple):
    """The outcome of one run."""

    gaussians: Gaussians
    constraints: CovarianceConstraints
    likelihoods: list[float]
    """The kept rows' mean log density at the start of each pass."""
    converged: bool

    @property
    def likelihood(self) -> float:
        return self.likelihoods[-1] if self.likelihoods else -math.inf


def _maximise(moments: Moments, limits: CovarianceConstraints, row_weight: float) -> Gaussians:
    masses, means, _, scatter, _ = moments
    weights = np.maximum(masses / masses.sum(), _TINY)
    if limits.kind == "tied" and len(scatter) > 1:
        scatter = np.tensordot(weights, scatter, 1)[None]
    elif limits.kind == "spherical":
        scatter = scatter.mean(axis=1, keepdims=True)
    scatter = scatter + limits.reg_covar * (np.eye(means.shape[1]) if scatter.ndim == 3 else 1.0)
    if len(scatter) > 1:
        scatter = support_few(scatter, masses / row_weight, limits.variance_floor)
    scatter = bound_ratio(scatter, weights if len(scatter) > 1 else np.ones(1), limits.ratio)
    return Gaussians(weights, means, scatter, precision_roots(scatter, limits.reg_covar > 0))


def _suitable_reg_covar(moments: Moments) -> float:
    """The usual value, unless the rows are on so small a scale that it would blur the clusters."""
    variances = moments.variances.mean(axis=1)
    most = _MOST_REG_SHARE * float(np.average(variances, weights=moments.masses))
    return min(USUAL_REG_COVAR, most) if most > _LEAST_REG_COVAR else USUAL_REG_COVAR


def _first_mixture(
    problem: Problem, nearest: Components, limits: CovarianceConstraints
) -> tuple[Gaussians, CovarianceConstraints]:
    """Fit one Gaussian to the kept rows nearest each component, and complete the constraints."""
    sweeper, row_weight = Sweeper(problem, has_matrices(limits.kind)), problem.data.weight_of_a_row
    if limits.kind == "full" and len(nearest.origin):  # their scatter must not be pooled
        centers, roots = (
            nearest.anchors[:, : problem.data.width],
            nearest.roots.repeat(problem.k, 0),
        )
        nearest = around(centers, _HARD)._replace(roots=roots, penalties=nearest.penalties)
    moments = sweeper.moments(nearest._replace(fuzziness=_HARD), precise_to=0.0)
    if math.isnan(limits.reg_covar):
        limits = limits._replace(reg_covar=_suitable_reg_covar(moments))
    # A centre without rows gets the weight of one, and so a chance to gain some.
    moments = moments._replace(masses=np.where(moments.masses > 0, moments.masses, row_weight))
    if not math.isnan(limits.ratio):
        return _maximise(moments, limits, row_weight), limits
    free = _maximise(moments, limits._replace(ratio=math.inf), row_weight)
    return free, limits._replace(ratio=_RATIO_SLACK * eigenvalue_ratio(free.covariances))


def _expect_and_maximise(
    problem: Problem, start: Gaussians, limits: CovarianceConstraints, stopping: Convergence
) -> Mixture:
    """Iterate until a pass changes the mean log density by less than ``tol``."""
    kept, row_weight = problem.data.total_weight - problem.m, problem.data.weight_of_a_row
    history = [stopping.likelihood]

    def shortfall(gaussians: Gaussians, moments: Moments) -> float:
        return moments.cost / kept - gaussians.ceiling

    def update(gaussians: Gaussians, moments: Moments) -> tuple[Gaussians, bool]:
        history.append(-shortfall(gaussians, moments))
        return _maximise(moments, limits, row_weight), abs(history[-1] - history[-2]) < stopping.tol

    sweeper = Sweeper(problem, has_matrices(limits.kind))
    gaussians, _, converged = alternate(
        sweeper, start, update, stopping.max_iter, limits.reg_covar,
        shortfall if stopping.momentum else None,
    )  # fmt: skip
    return Mixture(gaussians, limits, history[1:], converged)


def _same_partition(one: Gaussians, other: Gaussians) -> bool:
    """Whether two first mixtures have the same means, in whatever order."""
    first, second = np.sort(one.means, axis=0), np.sort(other.means, axis=0)
    return bool((np.abs(first - second) <= _ROUNDING * (first[-1] - first[0])).all())


def _most_promising(
    sample: Problem, candidates: list[Components], limits: CovarianceConstraints, tol: float
) -> int:
    """The candidate that is likeliest after a few passes. The first wins unless clearly beaten."""
    n, d = sample.data.shape
    if limits.kind == "full" and n < 2 * d * sample.k:  # so few rows would fit any start well
        limits = limits._replace(kind="tied")
    starts: dict[int, Gaussians] = {}
    for place, nearest in enumerate(candidates):
        start, _ = _first_mixture(sample, nearest, limits)
        if not any(_same_partition(start, earlier) for earlier in starts.values()):
            starts[place] = start
    if len(starts) == 1:
        return 0
    trial = Convergence(_TRIAL_PASSES, tol)
    promises = {
        place: _expect_and_maximise(sample, start, limits, trial).likelihood
        for place, start in starts.items()
    }
    best = max(promises, key=promises.__getitem__)
    return best if promises[best] > promises[0] + tol else 0


def _runs(
    problem: Problem,
    rng: np.random.Generator,
    limits: CovarianceConstraints,
    starts: Starts,
    given: dict[str, F64],
    stopping: Convergence,
) -> Iterator[Mixture]:
    """A run from each start, and one from whitened rows wherever that looks better on a coreset."""
    whitens = starts.by_k_means and not given and problem.k > 1 and limits.kind != "spherical"
    stopping = stopping._replace(momentum=starts.given is None)
    for run, centers in enumerate(starts.centers(problem, rng)):
        plain = around(centers, _HARD)
        start, limits = _first_mixture(problem, plain, limits)
        yield _expect_and_maximise(problem, start._replace(**given), limits, stopping)
        if not (whitens and stopping.max_iter):
            continue
        with contextlib.suppress(SingularCovarianceError):  # the plain run still stands
            sample = draw_coreset(problem, rng).replace(report=silent)
            rivals = [found.components for found in whitened_k_means(sample, start, rng, run)]
            if best := _most_promising(sample, [plain, *rivals], limits, stopping.tol):
                start, _ = _first_mixture(problem, rivals[best - 1], limits)
                yield _expect_and_maximise(problem, start, limits, stopping)


def likeliest_mixture(
    problem: Problem,
    rng: np.random.Generator,
    limits: CovarianceConstraints,
    starts: Starts,
    given: dict[str, F64],
    stopping: Convergence,
) -> Mixture:
    """Return the best run. ``given`` holds those fields of the first ``Gaussians`` that are set."""
    if (
        len(given) == len(Gaussians._fields)
        and not np.isnan([limits.reg_covar, limits.ratio]).any()
    ):
        return _expect_and_maximise(problem, Gaussians(**given), limits, stopping)
    runs = until_stopped(_runs(problem, rng, limits, starts, given, stopping))
    # A later run must win by more than rounding, which would only renumber the components.
    return functools.reduce(lambda a, b: b if b.likelihood > a.likelihood + 1e-9 else a, runs)
