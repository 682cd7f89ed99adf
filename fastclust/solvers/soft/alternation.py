"""The loop of the soft methods: share the rows out, trim, sum, and update the components."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from fastclust.backends.choice import soft_backend_for
from fastclust.backends.soft import Request
from fastclust.data import Data
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import Hint, find_cut
from fastclust.support.limits import check_memory
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import F64
from fastclust_kernels.distance.components import Components
from fastclust_kernels.simd.blocks import WIDTH
from fastclust_kernels.update import soft
from fastclust_kernels.update.moments import COST, FIRST, MASS, OWN, SECOND, TOTALS

_CANCELLATION = 1e4
"""A variance is a mean square less the squared step of the mean. Where that step is over this many
times the variance, the subtraction would lose more than four digits."""
_PLAIN_PASSES = 3  # clusters that stand apart settle in so many, and momentum would overshoot


def padded(points: F64) -> F64:
    """Points as the kernel takes its anchors."""
    k, d = points.shape
    result = np.zeros((k, d + -d % WIDTH))
    result[:, :d] = points
    return result


def around(centers: F64, fuzziness: float) -> Components:
    """Components that share rows out by Euclidean distance."""
    centers = np.array(centers, np.float64, order="C")
    k, d = centers.shape
    return Components(
        centers, np.empty((0, d)), np.empty((0, 0, 0)), np.empty((0, d)), np.zeros(k),
        float(fuzziness), padded(centers),
    )  # fmt: skip


class Moments(NamedTuple):
    """What the kept rows give each component, when weighed by their shares."""

    masses: F64
    means: F64
    variances: F64
    """Of each column about the means. Zero where there is no mass."""
    scatter: F64
    """Those, or else covariances: (k, d, d), or pooled as (1, d, d) if there was an origin."""
    cost: float
    """The weighted sum of the kept rows' terms of the objective."""


def _covariances(triangles: F64, masses: F64, steps: F64, components: Components) -> F64:
    """From sums of products about the anchors, which lie ``steps`` short of the means."""
    d = steps.shape[1]
    scatter = triangles.reshape(-1, d + d % 2, triangles.shape[1])[:, :d, :d]
    if len(components.origin):
        levers = components.anchors[:, :d] - components.origin + steps
        scatter = (scatter - (steps.T * masses) @ levers) / (masses.sum() or 1.0)
    else:
        scatter = scatter / np.where(masses > 0, masses, 1.0)[:, None, None]
        scatter -= steps[:, :, None] * steps[:, None, :]
    return np.where(np.tri(d, dtype=bool), scatter, scatter.mT)


def _centered(sums: F64, components: Components) -> Moments:
    k, d = components.centers.shape
    own, triangles = sums[: OWN * k].reshape(k, OWN, -1), sums[OWN * k :]
    masses, cost = own[:, TOTALS, MASS].copy(), float(own[0, TOTALS, COST])
    with np.errstate(over="ignore", invalid="ignore"):
        averages = own[:, :, :d] / np.where(masses > 0, masses, 1.0)[:, None, None]
        steps = averages[:, FIRST]
        scatter = variances = np.maximum(averages[:, SECOND] - steps**2, 0.0)
        if len(triangles):
            scatter = _covariances(triangles, masses, steps, components)
            variances = variances if len(components.origin) else scatter.diagonal(0, 1, 2)
    if not (np.isfinite(scatter).all() and cost < soft.OVERFLOWED / 4):
        raise ValueError(
            "X has kept rows so far from every component that the sums overflow. "
            "Rescale X, or raise n_outliers to drop them."
        )
    return Moments(masses, components.anchors[:, :d] + steps, variances, scatter, cost)


class Sweeper:
    """Makes trimmed passes over a problem, and remembers where the last cut lay."""

    def __init__(self, problem: Problem, products: bool = False) -> None:
        self.problem, self.products = problem, products
        self._backend = soft_backend_for(problem.data)
        self._hint: Hint | None = None

    def moments(self, components: Components, precise_to: float = math.inf) -> Moments:
        """Trim and sum. Variances below ``precise_to`` need not be resolved."""
        problem, d = self.problem, self.problem.data.shape[1]
        below = math.inf if problem.m == 0 else self._hint.band[0] if self._hint else 0.0
        request = Request(components, self.products, below)
        rank = partial(self._backend.rank, request=request)
        cut, self._hint = find_cut(problem.data, rank, problem.m, self._hint)
        found = _centered(problem.total(self._backend.moments, request, cut), components)
        steps = found.means - components.anchors[:, :d]
        if (steps**2 / _CANCELLATION > np.abs(found.variances) + precise_to).any():
            # A long step cancels the digits of the variance, so sum again about the new means.
            components = components._replace(anchors=padded(found.means))
            request = request._replace(components=components)
            found = _centered(problem.total(self._backend.moments, request, cut), components)
        return found


class Model(Protocol):
    @property
    def means(self) -> F64: ...

    @property
    def components(self) -> Components: ...

    def ahead(self, earlier: Self, share: float) -> Self:
        """The model that lies beyond this one, by a ``share`` of the step from ``earlier``."""


M = TypeVar("M", bound=Model)
Update = Callable[[M, Moments], tuple[M, bool]]
"""From a model and its moments to the next model, and whether the change was negligible."""


def alternate(
    sweeper: Sweeper,
    model: M,
    update: Update[M],
    max_iter: int,
    precise_to: float = math.inf,
    objective: Callable[[M, Moments], float] | None = None,
) -> tuple[M, int, bool]:
    """Update until settled. Return the model, the number of passes and whether it settled.

    Where components overlap, updates creep on in one direction for hundreds of passes. Given the
    ``objective`` that they lower, each pass is therefore made ahead of the last update, with
    Nesterov's momentum. That is dropped when the updates turn, and a pass that finds the objective
    higher is thrown away, so it never rises.
    """
    step, settled, trial, run, lowest = 0, False, model, 0, math.inf
    while step < max_iter and not settled:
        step += 1
        moments = sweeper.moments(trial.components, precise_to)
        value = objective(trial, moments) if objective else math.inf
        if trial is not model and not value <= lowest:
            trial, run = model, 0
            continue
        lowest, earlier = value, model
        model, settled = update(trial, moments)
        sweeper.problem.report("soft descent", step, moments.cost)
        if stop_requested():
            break
        onward = np.einsum("jc,jc", model.means - trial.means, model.means - earlier.means) > 0
        run = run + 1 if objective and onward else 0
        creeping = step > _PLAIN_PASSES and run > 0
        trial = model.ahead(earlier, run / (run + 3)) if creeping else model
    return model, step, settled


def check_shares(data: Data, k: int, what: str, way_out: str) -> None:
    if not data.lazy:
        check_memory(data.shape[0] * k * data.dtype.itemsize, what, way_out)


def shares(data: Data, components: Components) -> Any:
    """The table of each row's share in each component, in the dtype of the rows."""
    k = len(components.centers)
    check_shares(data, k, "The table of probabilities", "Pass fewer rows at a time.")
    return data.per_row(soft_backend_for(data).shares, components, dtype=data.dtype, width=k)
