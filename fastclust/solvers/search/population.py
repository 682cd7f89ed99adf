"""The search at higher effort: a population with matching crossover (Gribel and Vidal 2019)."""

import numpy as np
import scipy  # which imports its slow `optimize` on first use

from fastclust.engine.condensing import dense
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.search.compiled import Trial, swap
from fastclust.solvers.search.plan import Shape, plan_swaps, population_size
from fastclust.support.progress import silent
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64
from fastclust_kernels.layout import FARTHEST


def _child(mother: F64, father: F64, rng: np.random.Generator) -> F64:
    """Pair the parents' centres, and take one of each pair."""
    apart = np.minimum(EUCLIDEAN.distances(mother, father), FARTHEST)
    return np.where(
        rng.random((len(mother), 1)) < 0.5,
        mother,
        father[scipy.optimize.linear_sum_assignment(apart)[1]],
    )


def _survivors(members: list[Trial], count: int) -> list[Trial]:
    """The best, without clones, which have equal costs."""
    ranked = sorted(members, key=lambda member: member.cost)
    pairs = zip(ranked[1:], ranked, strict=False)
    return [ranked[0], *(b for b, a in pairs if b.cost > a.cost * (1 + 1e-9))][:count]


def improve(
    problem: Problem,
    centers: F64,
    rng: np.random.Generator,
    effort: float = 1.0,
    shape: Shape | None = None,
) -> Trial:
    """Search from ``centers`` on rows in memory, which may be a sample of a problem of ``shape``.

    Independent searches are right in different places, and their children can be right in both.
    """
    problem = dense(problem)
    size, searches = population_size(problem.k, effort)
    shape, rows = shape or Shape.of(problem), problem.data.shape[0]
    budget = plan_swaps(shape, rows, effort / searches)
    members: list[Trial] = []
    for step in until_stopped(range(searches)):
        if step >= size and len(members) > 1:
            mother, father = rng.choice(len(members), 2, replace=False)
            centers = _child(members[mother].centers, members[father].centers, rng)
        elif step:
            centers = plus_plus(problem.replace(report=silent), rng)
        members = _survivors([*members, swap(problem, centers, rng, budget)], size)
        problem.report("search", step + 1, members[0].cost)
    return members[0]
