"""A distance given as the user's function of two rows."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.extending import is_jitted

from fastclust.metrics.base import Metric
from fastclust.metrics.rounding import first_negative
from fastclust.support.work import EXACT, SCALAR, calls
from fastclust_kernels.arrays import F64
from fastclust_kernels.distance.coordinatewise import pairwise
from fastclust_kernels.runtime.store import announce

_PYTHON_CALL = 4000  # multiply-adds that would take as long


@functools.cache  # once in a process
def _announce() -> None:
    announce("a loop around your metric. Each process does so, since it cannot be stored.")


class Function(Metric):
    """The function gets float64 copies of a row and a centre, so it cannot alter the data."""

    name = "function"
    is_metric = None
    has_unit = False

    def __init__(self, function: Callable[[F64, F64], float]) -> None:
        self.function = function

    def work(self, d: int) -> int:
        return 4 * d + (16 if is_jitted(self.function) else _PYTHON_CALL)

    def distances(self, X: Any, centers: F64) -> F64:
        table, centers = np.empty((len(X), len(centers))), np.array(centers, order="C")
        fill = pairwise.py_func
        if is_jitted(self.function):
            _announce()
            fill = pairwise
        for rows in calls(len(X), EXACT * SCALAR * centers.size, X.shape[1]):
            fill(self.function, np.array(X[rows], np.float64, order="C"), centers, table[rows])
        # The rows may have been normalised in float32, whatever their type is now.
        if (at := first_negative(table, np.float32)) is not None:
            i, j = divmod(at, len(centers))
            raise ValueError(
                f"metric must return a distance of 0 or more, but gave {table[i, j]} "
                f"for the rows {X[i]} and {centers[j]}."
            )
        return np.maximum(table, 0.0, out=table)
