"""Lloyd's iterations where constraints, and not distance alone, assign the rows."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.protocol import Descent
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.support.work import stripe_count
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.layout import COST, HEAD
from fastclust_kernels.update.labelled import add_labelled

S = TypeVar("S", bound=Solution)


def labelled_sums(X: Floats, rows: I32 | I64, weights: F64, labels: I32 | I64, centers: F64) -> F64:
    """The cluster sums of ``X[rows]``, given their weights and labels. Label ``k`` is left out."""
    k, d = centers.shape
    parts = np.zeros((stripe_count(len(rows), max(4096, 32 * k)), k, HEAD + d))
    rows, labels = rows.astype(np.int32, copy=False), labels.astype(np.int32, copy=False)
    add_labelled(X, rows, weights, labels, centers, parts)
    sums: F64 = parts.sum(axis=0)
    return sums


def from_sums(centers: F64, sums: F64, cut: Cut) -> Solution:
    return Solution(centers, max(0.0, float(sums[:, COST].sum())), cut, sums)


def as_published(problem: Problem, centers: F64) -> F64:
    """Round centres to the data's type, in which the estimator publishes them."""
    return centers.astype(problem.data.dtype).astype(np.float64)


def descend(problem: Problem, solution: S, reassign: Callable[[F64, S], S], how: Descent) -> S:
    """Move the centres to their means and call ``reassign(centers, last solution)``, in turns.

    Unlike the engine's descent, each assignment starts from the one before it.
    """
    step, settled = 0, False
    while step < how.max_iter and not settled:
        step += 1
        centers, settled = problem.backend.step(solution.sums, solution.centers, 2, how)
        if settled or step == how.max_iter:
            centers = as_published(problem, centers)
        solution = reassign(centers, solution)
        problem.report("descent", step, solution.cost)
    return solution.replace(n_iter=step)
