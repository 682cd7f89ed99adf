"""The loop of the soft methods: share the rows out, trim, sum, and update the components."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from fastclust.backends.choice import soft_backend_for
from fastclust.backends.soft import Request
from fastclust.data import Data
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import Hint, find_cut
from fastclust.support.limits import check_memory
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import F64
from fastclust_kernels.update import soft
from fastclust_kernels.update.soft import Components

_CANCELLATION = 1e4
"""A variance is a mean square less the squared step of the mean. Where that step is over this many
times the variance, the subtraction would lose more than four digits."""


def padded(points: F64) -> F64:
    """Points as the kernel takes its anchors."""
    k, d = points.shape
    result = np.zeros((k, d + -d % soft.WIDTH))
    result[:, :d] = points
    return result


def around(centers: F64, fuzziness: float) -> Components:
    """Components that share rows out by Euclidean distance."""
    centers = np.array(centers, np.float64, order="C")
    k, d = centers.shape
    return Components(
        centers, np.ones((k, d)), np.empty((0, 0, 0)), np.empty((0, d)), np.zeros(k),
        float(fuzziness), padded(centers),
    )  # fmt: skip


class Moments(NamedTuple):
    """What the kept rows give each component, when weighed by their shares."""

    masses: F64
    means: F64
    scatter: F64
    """Covariances about the means: (k, d, d), or their diagonals. Zero where there is no mass."""
    cost: float
    """The weighted sum of the kept rows' terms of the objective."""


def _centered(sums: F64, anchors: F64, d: int) -> Moments:
    masses, cost = sums[:, soft.TOTALS, soft.MASS], float(sums[0, soft.TOTALS, soft.COST])
    with np.errstate(over="ignore", invalid="ignore"):
        averages = sums[:, :, :d] / np.where(masses > 0, masses, 1.0)[:, None, None]
        steps, scatter = averages[:, soft.FIRST], averages[:, soft.SECOND : soft.SECOND + d]
        if sums.shape[1] == soft.SECOND + 1:
            scatter = np.maximum(scatter[:, 0] - steps**2, 0.0)
        else:
            scatter = np.tril(scatter) + np.tril(scatter, -1).mT
            scatter -= steps[:, :, None] * steps[:, None, :]
    if not (np.isfinite(scatter).all() and cost < soft.FARTHEST / 4):
        raise ValueError(
            "X has kept rows so far from every component that the sums overflow. "
            "Rescale X, or raise n_outliers to drop them."
        )
    return Moments(masses, anchors[:, :d] + steps, scatter, cost)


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
        found = _centered(problem.total(self._backend.moments, request, cut), components.anchors, d)
        variances = found.scatter.diagonal(0, 1, 2) if self.products else found.scatter
        steps = found.means - components.anchors[:, :d]
        if (steps**2 / _CANCELLATION > np.abs(variances) + precise_to).any():
            # A long step cancels the digits of the variance, so sum again about the new means.
            request = request._replace(components=components._replace(anchors=padded(found.means)))
            found = _centered(problem.total(self._backend.moments, request, cut), found.means, d)
        return found


class Model(Protocol):
    @property
    def components(self) -> Components: ...


M = TypeVar("M", bound=Model)
Update = Callable[[M, Moments], tuple[M, bool]]
"""From a model and its moments to the next model, and whether the change was negligible."""


def alternate(
    sweeper: Sweeper, model: M, update: Update[M], max_iter: int, precise_to: float = math.inf
) -> tuple[M, int, bool]:
    """Update until settled. Return the model, the number of passes and whether it settled."""
    step, settled = 0, False
    while step < max_iter and not settled:
        step += 1
        moments = sweeper.moments(model.components, precise_to)
        model, settled = update(model, moments)
        sweeper.problem.report("soft descent", step, moments.cost)
        if stop_requested():
            break
    return model, step, settled


def check_shares(data: Data, k: int, what: str, way_out: str) -> None:
    if not data.lazy:
        check_memory(data.shape[0] * k * data.dtype.itemsize, what, way_out)


def shares(data: Data, components: Components) -> Any:
    """The table of each row's share in each component, in the dtype of the rows."""
    k = len(components.centers)
    check_shares(data, k, "The table of probabilities", "Pass fewer rows at a time.")
    return data.per_row(soft_backend_for(data).shares, components, dtype=data.dtype, width=k)
