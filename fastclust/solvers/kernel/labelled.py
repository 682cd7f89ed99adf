"""A clustering of a sample of the rows, from which to start."""

from typing import NamedTuple

from fastclust.engine.problem import Problem
from fastclust.solvers.spectral.normalised_cuts import membership
from fastclust_kernels.arrays import F64, I32, I64


class Labelled(NamedTuple):
    """Some of the rows, with a label or -1 for each."""

    rows: I64
    weights: F64
    labels: I32

    def means(self, problem: Problem) -> F64:
        """Each cluster's mean. Descent finds a place for any that has no row."""
        points = problem.data.take(self.rows)
        centers: F64 = membership(self.labels, self.weights, problem.k) @ points
        return centers
