"""First centres for the runs of a soft method."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.seeding import plus_plus
from fastclust.estimators.starts import as_start, is_array
from fastclust.solvers.search.solver import search
from fastclust.support import parameters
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
            yield evaluate_repaired(problem, as_start(init)(problem, rng)).centers
        return
    yield search(problem, rng).centers
    for _ in range(runs - 1):  # plain descents, since another search would find the same centres
        coreset = draw_coreset(problem, rng)
        yield descend(coreset, plus_plus(coreset, rng), tol=1e-4).centers
