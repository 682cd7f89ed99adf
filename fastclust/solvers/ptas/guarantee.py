"""A run of Algorithm 1, beside what its theorem needs."""

import math
from fractions import Fraction

from fastclust.engine.problem import Problem
from fastclust.solvers.guarantee import Guarantee, assess
from fastclust.solvers.ptas.beam import Beam


def guarantee(
    problem: Problem, epsilon: float, last: Beam, repeats: int, on_coreset: bool
) -> Guarantee:
    k, m, third = problem.k, math.ceil(problem.m), Fraction(epsilon) / 3  # the proof loses 3 ε
    plan = last.plan
    used = {"sample_size": plan.sample_size, "subset_size": plan.subset_size, "repeats": repeats}
    needed = {
        "sample_size": math.ceil((20 * k**10 + 4 * m * k**8) / third**5),
        "subset_size": math.ceil(k**8 / third**4),
        "repeats": 2 ** min(k, 1000),  # beyond this, a float cannot hold it
    }
    departures = ["each subset gave its median, where the theorem tries a grid of points"]
    if on_coreset:
        departures.append("the search ran on a weighted sample of the rows")
    return assess(1 + epsilon, used, needed, last.complete, departures=departures)
