"""Samples that take no pass over the rows, and how many outliers to allow for in them."""

import math

import numpy as np

from fastclust.data import UNIT_WEIGHTS, Data
from fastclust.engine.problem import Problem
from fastclust_kernels.arrays import F64, I64


def generous_share(share: float, size: float, sigmas: float = 3, spare: int = 0) -> float:
    """The largest share of outliers that ``size`` rows may well hold, if all rows hold ``share``.

    That is some standard deviations and ``spare`` rows more, since one outlier too many would take
    a centre. At least half of the other rows stay.
    """
    surplus = sigmas * math.sqrt(share * (1 - share) / size) + spare / size
    return min(share + surplus, (1 + share) / 2)


def counted_rows(data: Data, size: int, rng: np.random.Generator) -> tuple[I64, F64]:
    """Rows drawn by weight and how often; or all rows that have weight, and that, if no more."""
    if data.shape[0] <= size or (len(data.weights) and np.count_nonzero(data.weights) <= size):
        rows = np.flatnonzero(data.row_weights)
        return rows, data.row_weights[rows]
    rows, counts = np.unique(data.draw_rows(size, rng), return_counts=True)
    return rows, counts.astype(np.float64)


def all_rows(problem: Problem) -> Problem:
    """The problem with its rows in memory, however many."""
    if problem.data.resident:
        return problem
    data = problem.data
    return problem.on_copy(data.all_rows(), np.arange(data.shape[0]), data.weights, problem.m)


def uniform_sample(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """Draw ``size`` rows by weight, each to weigh 1, unless there are at most twice as many."""
    if problem.data.shape[0] <= 2 * size:
        return all_rows(problem)
    m = size * generous_share(problem.dropped_share, size)
    return problem.on_rows(problem.data.spread_rows(size, rng), UNIT_WEIGHTS, m)
