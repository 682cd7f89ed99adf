"""First centres for the runs of a soft method."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.seeding import Start, plus_plus
from fastclust.solvers.search.solver import search
from fastclust_kernels.arrays import F64


def k_means_centers(
    problem: Problem, rng: np.random.Generator, run: int, effort: float = 1.0
) -> F64:
    """A search for run 0. Later runs only descend, since a search would find the same centres."""
    if run == 0:
        return np.asarray(search(problem, rng, effort=effort).centers)
    coreset = draw_coreset(problem, rng)
    return np.asarray(descend(coreset, plus_plus(coreset, rng), tol=1e-4).centers)


class Starts(NamedTuple):
    runs: int = 1
    draw: Start | None = None
    """None stands for the centres of k-means."""
    given: F64 | None = None
    """The user's own centres, from which there is one run."""

    @property
    def by_k_means(self) -> bool:
        return self.draw is None and self.given is None

    def centers(self, problem: Problem, rng: np.random.Generator) -> Iterator[F64]:
        if self.given is not None:
            yield self.given
        elif self.draw is None:
            yield from (k_means_centers(problem, rng, run) for run in range(self.runs))
        else:
            for _ in range(self.runs):  # centres that start on equal rows would never part
                yield evaluate_repaired(problem, self.draw(problem, rng)).centers
