"""The plain baseline: descents from fresh starts, with no search."""

from typing import Any

import numpy as np

from fastclust.engine.coreset import in_memory
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start, plus_plus
from fastclust.engine.solution import Solution


def plus_plus_start(problem: Problem, rng: np.random.Generator) -> Any:
    """k-means++ makes k passes, so rows that are not in memory are summarised first."""
    return plus_plus(in_memory(problem, rng), rng)


def lloyd(
    problem: Problem, rng: np.random.Generator, start: Start, max_iter: int, tol: float
) -> Solution:
    """Trimmed Lloyd or Weiszfeld iterations to a local optimum, in O(n k d) for each at most."""
    with problem.sparing_threads():
        return descend(problem, start(problem, rng), max_iter, tol)
