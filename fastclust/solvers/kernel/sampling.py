"""Samples of the rows, for the steps that compare all pairs."""

import math
from typing import NamedTuple

import numpy as np

from fastclust.data import Data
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


def sample(data: Data, size: int, rng: np.random.Generator) -> tuple[I64, F64]:
    """All rows of positive weight if they are at most ``size``, or else a weighted sample."""
    weights = data.row_weights
    rows = np.flatnonzero(weights)
    if len(rows) <= size:
        return rows, weights[rows]
    rows, counts = np.unique(data.draw_rows(size, rng), return_counts=True)
    return rows, counts.astype(np.float64)


def outlier_share(problem: Problem, size: int) -> float:
    """The largest share of outliers that a sample of ``size`` rows is likely to hold."""
    share = problem.m / problem.data.total_weight
    return min(share + 3 * math.sqrt(share * (1 - share) / size), (1 + share) / 2)
