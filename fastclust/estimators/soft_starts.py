"""First centres for the runs of a soft method."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclust import parameters
from fastclust.descent import descend, occupy
from fastclust.estimators.starts import as_start, is_array
from fastclust.problem import Problem
from fastclust.seeding import plus_plus
from fastclust.solvers.search import search
from fastclust.summary import summarise
from fastclust_kernels.arrays import F64


def soft_starts(init: Any, runs: int, problem: Problem, rng: np.random.Generator) -> Iterator[F64]:
    """Accept "kmeans", or whatever ``KMeans`` takes as ``init``. An array gives one start."""
    if isinstance(init, str):
        parameters.choice("init", init, ["kmeans", "k-means++", "random"])
    if is_array(init):
        yield as_start(init)(problem, rng)
        return
    if init != "kmeans":
        for _ in range(runs):  # centres that start on equal rows would never part
            yield occupy(problem, as_start(init)(problem, rng)).centers
        return
    yield search(problem, rng).centers
    for _ in range(runs - 1):  # plain descents, since another search would find the same centres
        summary = summarise(problem, rng)
        yield descend(summary, plus_plus(summary, rng), tol=1e-4).centers
