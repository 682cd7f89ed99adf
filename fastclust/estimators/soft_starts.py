"""The ``init`` and ``n_init`` parameters of the soft methods."""

from typing import Any

from fastclust.engine.problem import Problem
from fastclust.estimators.starts import as_start, given_centers, is_array
from fastclust.solvers.soft.starts import Starts
from fastclust.support import parameters


def soft_starts(init: Any, n_init: Any, problem: Problem) -> Starts:
    """Accept "kmeans", or whatever ``KMeans`` takes as ``init``."""
    runs = parameters.whole("n_init", n_init, 1, 10**6)
    if is_array(init):
        return Starts(given=given_centers(init, problem))
    if isinstance(init, str):
        parameters.choice("init", init, ["kmeans", "k-means++", "random"])
    return Starts(runs, None if init == "kmeans" else as_start(init))
