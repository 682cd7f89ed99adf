"""The search at higher effort: a population with matching crossover (Gribel and Vidal 2019)."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from fastclust.backends import Trial
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.search import swapping
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64

_FROM_EFFORT = 3.0
_MOST_CENTRES = 2000  # matching takes their cube


def _child(mother: F64, father: F64, rng: np.random.Generator) -> F64:
    """Pair the parents' centres, and take one of each pair."""
    apart = np.minimum(EUCLIDEAN.distances(mother, father), 1e150)
    return np.where(
        rng.random((len(mother), 1)) < 0.5, mother, father[linear_sum_assignment(apart)[1]]
    )


def _survivors(members: list[Trial], count: int) -> list[Trial]:
    """The best, without clones, which have equal costs."""
    ranked = sorted(members, key=lambda member: member.cost)
    pairs = zip(ranked[1:], ranked, strict=False)
    return [ranked[0], *(b for b, a in pairs if b.cost > a.cost * (1 + 1e-9))][:count]


def improve(problem: Problem, centers: F64, rng: np.random.Generator, effort: float = 1.0) -> Trial:
    """Search from ``centers`` on a problem in memory, with work in proportion to ``effort``.

    Independent searches are right in different places, and their children can be right in both.
    """
    if effort < _FROM_EFFORT or problem.k > _MOST_CENTRES:
        return swapping.improve(problem, centers, rng, effort)
    size, quiet = math.ceil(1.5 * math.sqrt(effort)), problem.replace(report=silent)
    members: list[Trial] = []
    for step in range(math.ceil(1.5 * effort)):
        if step >= size and len(members) > 1:
            mother, father = rng.choice(len(members), 2, replace=False)
            centers = _child(members[mother].centers, members[father].centers, rng)
        elif step:
            centers = plus_plus(quiet, rng)
        members = _survivors([*members, swapping.improve(quiet, centers, rng)], size)
        problem.report("search", step + 1, members[0].cost)
    return members[0]
