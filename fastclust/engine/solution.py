"""What every solver returns."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, Self, TypeVar

import numpy as np

from fastclust.backends import Cut
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import COUNT, WEIGHT


@dataclasses.dataclass(frozen=True)
class Solution:
    """Centres, and what they give on every row of a problem.

    A solver that has more to tell returns a subclass with further fields.
    """

    centers: Any
    cost: float
    cut: Cut
    sums: F64
    """Totals over each cluster's kept rows; see ``fastclust_kernels.layout``."""
    n_iter: int = 0
    """The steps that the solver took, which its estimator publishes as ``n_iter_``."""

    @classmethod
    def extending(cls, solution: "Solution", **more: Any) -> Self:
        """Return ``solution`` with this class's further fields, or with some fields changed."""
        common = {field.name: getattr(solution, field.name) for field in _COMMON_FIELDS}
        return cls(**common | more)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    @property
    def sizes(self) -> F64:
        """Each cluster's kept weight."""
        return self.sums[:, WEIGHT]

    @property
    def empty(self) -> I64:
        """The clusters without a kept row."""
        clusters: I64 = (self.sums[:, COUNT] == 0).nonzero()[0]
        return clusters


_COMMON_FIELDS = dataclasses.fields(Solution)
S = TypeVar("S", bound=Solution)


def least_costly(solutions: Iterable[S]) -> S:
    """The earliest of the best. The same clusters in another order may cost a hair less."""
    return functools.reduce(lambda a, b: b if b.cost < a.cost * (1 - 1e-9) else a, solutions)


def in_standard_order(centers: F64) -> F64:
    """Sort centres along a fixed, oblique line.

    Rounding steers a search along different paths to the same clusters. Sorted, they get the same
    numbers whether the rows were float32 or float64, dense or sparse.
    """
    places = np.einsum("jc,c->j", centers, 1 / (np.pi + np.arange(centers.shape[1])))
    order: I64 = places.argsort(kind="stable")
    repeats = places[order[1:]] == places[order[:-1]]
    if repeats.any():  # they get no rows, so they go last and leave no gap
        order = order[np.append(False, repeats).argsort(kind="stable")]
    return centers[order]
