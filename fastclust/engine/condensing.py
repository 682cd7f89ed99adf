"""The same problem in a form that is quicker to pass over: in memory, dense, and without repeats.

Any centres cost exactly as much on it as on the original.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csr_array

from fastclust.data import Data, InMemory
from fastclust.data.distinct import distinct_rows, seems_repetitive
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN
from fastclust_kernels.arrays import I32

_SMALL_COPY = 2**26  # bytes
_DISTINCT = 0.6  # condensing pays only if at most this share of the rows or columns remains

P = TypeVar("P", bound=Problem)


def _dense_rows(data: Data) -> InMemory:
    X = data.all_rows()
    return InMemory(X.toarray() if data.sparse else X, data.weights)


def _is_worth_holding(data: Data, most_bytes: float) -> bool:
    at_hand = data.resident and not data.sparse
    small = data.shape[0] * data.width * data.dtype.itemsize < most_bytes
    return small and not (at_hand or data.is_mostly_zeros)


def held_rows(data: Data) -> Data:
    """A dense copy in memory, if it is small. No pass then reads, converts and checks rows again.

    Lazy rows stay, since their labels must be lazy too.
    """
    return _dense_rows(data) if not data.lazy and _is_worth_holding(data, _SMALL_COPY) else data


def dense(problem: P) -> P:
    """The problem with its rows as a dense array in memory, however large."""
    if problem.data.resident and not problem.data.sparse:
        return problem
    metric = EUCLIDEAN if problem.data.sparse else problem.metric
    return problem.replace(metric=metric).on_data(_dense_rows(problem.data))


def held(problem: P) -> P:
    """``held_rows`` for the time of a search: of lazy rows, or of the directions of dense rows.

    Directions are quick to compute again, so only a few of them are worth a copy. Sparse rows stay,
    since their distances round differently, and a cut must hold for the rows that get the labels.
    """
    most = _SMALL_COPY if problem.data.lazy else _SMALL_COPY / 4
    worth_it = not problem.data.sparse and _is_worth_holding(problem.data, most)
    return dense(problem) if worth_it else problem


class Merged(NamedTuple):
    """A problem, and the same with each row once, weighing as much as all its repeats."""

    whole: Problem
    distinct: Problem
    numbers: I32 | None = None
    """Which of the distinct rows each row is, if any were merged."""

    def on_whole(self, solution: Solution) -> Solution:
        """What a solution of the distinct rows gives on all."""
        if self.numbers is None:
            return solution
        source, target = self.distinct.data.whole(), self.whole.data.whole()
        self.whole.backend.pass_on(source, self.numbers, target)
        return evaluate_repaired(self.whole, solution.centers).replace(n_iter=solution.n_iter)


def merge_repeats(problem: Problem) -> Merged:
    """Merge the repeats among dense rows in memory, if a sample shows that it pays."""
    data = problem.data
    if data.resident and not data.sparse and seems_repetitive(data, _DISTINCT):
        rows, weights, numbers = distinct_rows(data.whole().X, data.weights)
        if problem.k <= len(rows) <= _DISTINCT * data.shape[0]:
            distinct = problem.on_rows(rows, weights, problem.m)
            return Merged(problem, distinct.replace(shrinkage=problem.shrinkage), numbers)
    return Merged(problem, problem)


def without_empty_columns(problem: Problem, solve: Callable[[Problem], Solution]) -> Solution:
    """Solve on the columns of sparse rows that hold any value, since centres are dense in all."""
    if not problem.data.is_mostly_zeros:
        return solve(problem)
    X, (n, d) = problem.data.all_rows(), problem.data.shape
    used = np.bincount(X.indices, minlength=d) > 0
    if not 0 < (width := int(used.sum())) <= _DISTINCT * d:
        return solve(problem)
    numbers = (np.cumsum(used) - 1).astype(X.indices.dtype)
    narrow = csr_array((X.data, numbers[X.indices], X.indptr), (n, width))
    smaller = problem.on_data(InMemory(narrow, problem.data.weights))
    found = solve(dense(smaller) if _is_worth_holding(smaller.data, _SMALL_COPY) else smaller)
    centers = np.zeros((problem.k, d))
    centers[:, used] = found.centers
    return evaluate_repaired(problem, centers).replace(n_iter=found.n_iter)
