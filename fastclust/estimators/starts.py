"""The ``init`` and ``n_init`` parameters."""

from typing import Any

import numpy as np

from fastclust.data import as_matrix
from fastclust.engine.coreset import in_memory
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start, random_centers
from fastclust.solvers.lloyd import plus_plus_start
from fastclust.support import parameters
from fastclust_kernels.arrays import F64

_NAMED = {"k-means++": plus_plus_start, "random": random_centers}


def is_array(init: Any) -> bool:
    return not (isinstance(init, str) or callable(init))


def count_runs(n_init: Any, init: Any, blind_runs: int) -> int:
    """Read ``n_init``. "auto" is ``blind_runs`` for a random or callable ``init``, or else 1."""
    if isinstance(n_init, str):
        parameters.choice("n_init", n_init, ["auto"])
        runs = 1 if is_array(init) or init == "k-means++" else blind_runs
    else:
        runs = parameters.whole("n_init", n_init, 1, 10**6)
    return 1 if is_array(init) else runs


def given_centers(centers: Any, problem: Problem) -> F64:
    result, expected = as_matrix(centers, "init"), (problem.k, problem.data.shape[1])
    if result.shape != expected:
        raise ValueError(
            f"init has shape {result.shape}, but the clusters and features need {expected}."
        )
    return result.astype(np.float64)


def as_start(init: Any) -> Start:
    """Accept a method's name, the centres, or scikit-learn's ``init(X, k, random_state)``."""
    if isinstance(init, str):
        return _NAMED[parameters.choice("init", init, _NAMED)]

    def start(problem: Problem, rng: np.random.Generator) -> F64:
        if is_array(init):
            return given_centers(init, problem)
        rows = in_memory(problem, rng).data.whole().X
        if rows.shape[0] < problem.k:  # a coreset of very uneven weights
            rows = rows[np.arange(problem.k) % rows.shape[0]]
        state = np.random.RandomState(rng.integers(2**32))
        return given_centers(init(rows, problem.k, random_state=state), problem)

    return start


def search_start(init: Any) -> Start | None:
    """The start for the default solver. For "k-means++" it has none, and makes its own."""
    return None if isinstance(init, str) and init == "k-means++" else as_start(init)
