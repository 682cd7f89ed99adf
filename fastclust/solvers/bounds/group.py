"""A group of rows in memory, whose optimum one method bounds."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import powered
from fastclust_kernels.arrays import F64, I32, frozen
from fastclust_kernels.layout import HIGHEST_COST
from fastclust_kernels.trim.total import trim

ROUNDING = 1e-9
"""Far more than the relative error of any sum of weights or costs here."""
_SMALL_LOSS = 1e-3  # of the cost: what a cap above the threshold may give away


def lowered(total: float, less: float) -> float:
    """``total - less`` for two rounded sums, and never above the exact difference, nor below 0."""
    difference = total * (1 - ROUNDING) - less * (1 + ROUNDING)
    return difference if 0 < difference < math.inf else 0.0


def allowances(sizes: F64, costs: F64) -> F64:
    """For clusters of these weights and costs, the most that a centre is worth to a unit of each.

    Taking a cluster's centre away and using it elsewhere seldom saves more than the cost of the
    dearest cluster.
    """
    worth: F64 = costs.max() / np.maximum(sizes, 1e-12 * sizes.sum())
    return worth


def _carry_on() -> None:
    """In the main thread, Ctrl-C needs no help."""


@dataclasses.dataclass(frozen=True)
class Group:
    """Row ``i`` costs at most ``caps[i]``, and weight ``problem.m`` is dropped. No weight is 0.

    ``centers`` are good ones for these rows. They guide a method, and no bound depends on them
    for its truth.
    """

    problem: Problem
    caps: F64
    centers: Any
    check_in: Callable[[], None] = _carry_on
    """Methods call this often. It raises an error if the work is no longer wanted."""

    @classmethod
    def uncapped(cls, problem: Problem, centers: Any) -> "Group":
        return cls(problem, np.full(problem.data.shape[0], math.inf), centers)

    @functools.cached_property
    def weights(self) -> F64:
        return frozen(self.problem.data.row_weights)

    @functools.cached_property
    def labels(self) -> I32:
        return self.problem.assign(self.centers).labels(Cut()).copy()

    @functools.cached_property
    def costs(self) -> F64:
        """What each row pays with ``centers``."""
        distances = self.problem.assign(self.centers).distances()
        return np.minimum(powered(distances, self.problem.power), self.caps).clip(max=HIGHEST_COST)

    @functools.cached_property
    def _trimmed(self) -> tuple[float, float]:
        return trim(self.costs, self.weights, self.problem.m)

    @property
    def cost(self) -> float:
        """The cost of ``centers``, which no bound can pass."""
        return self._trimmed[0]

    @property
    def threshold(self) -> float:
        """The highest cost that is kept, which is infinite if no weight is dropped."""
        return self._trimmed[1]

    def price_from(self, threshold: float, mean: float) -> float:
        """A good cap on all rows' costs, to stand in for dropping weight. Any cap is valid.

        The best is the highest cost that is kept, the ``threshold``. But where a gap follows it, a
        cap that is up to twice the ``mean`` cost higher leaves the rows' prices more room.
        """
        caps, beyond = threshold + mean * np.linspace(0, 2, 17), self.costs > threshold
        losses = np.maximum(caps[:, None] - self.costs[beyond], 0.0) @ self.weights[beyond]
        return float(caps[losses <= _SMALL_LOSS * self.cost].max(initial=threshold))

    def outlier_price(self) -> float:
        cost, threshold = self._trimmed
        mean = cost / self.problem.kept_weight
        return self.price_from(threshold, mean) if self.problem.m else math.inf

    def needs(self) -> F64:
        """Roughly the highest price that each row has in a good certificate."""
        threshold, k = self.threshold, self.problem.k
        kept = self.weights * ((self.costs <= threshold) & (self.costs < self.caps))
        costs = np.bincount(self.labels, kept * self.costs, k)
        sizes = np.bincount(self.labels, self.weights, k).astype(np.float64)
        extras = allowances(sizes, np.maximum(costs, self.cost / k))
        needs: F64 = np.minimum(self.costs, threshold) + extras[self.labels]
        return needs

    def bounded_by(self, method: Callable[["Group"], float]) -> float:
        is_trivial = len(self.weights) <= self.problem.k or self.cost <= 0
        with np.errstate(all="ignore"):  # what overflows is capped, or else proves nothing
            return 0.0 if is_trivial else method(self)

    def bound_at(self, prices: F64, gain: float) -> float:
        """The bound from prices at which no centres gain more than ``gain``."""
        if not (math.isfinite(gain) and np.isfinite(prices).all()):
            return 0.0
        paid = np.minimum(prices, self.caps)
        # A price below 0 can be raised to 0 for nothing, since no centre gains from either.
        return lowered(trim(np.maximum(paid, 0.0), self.weights, self.problem.m)[0], gain)
