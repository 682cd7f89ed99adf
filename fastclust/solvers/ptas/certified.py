"""Going on after a fit, with the search or with the lower bound, until 1 + ε is proved."""

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.bounds.certify import Certifier, rounded
from fastclust.solvers.guarantee import Approximation
from fastclust.solvers.ptas.budget import ptas
from fastclust.solvers.search.solver import polish, search

_EFFORTS = (1, 4, 16, 64)
"""Multiples of the default budget, for searches after the first."""
_RIVAL_EFFORT = 8  # of the local search that shows how low a cost can be
_HOPE = 3  # a bound is given up when it lacks more than so many times its last rise


def certified(
    problem: Problem,
    rng: np.random.Generator,
    epsilon: float,
    found: Approximation,
    polished: bool,
    certifier: Certifier,
) -> Approximation:
    """Return a fit that costs no more than ``found``, and the factor that is proved of it.

    The *rival* is the best solution known. No bound can pass its cost, and no search is expected
    to beat it. So it tells which of the two can still close the gap.
    """
    goal, fit = 1 + epsilon, rounded(problem, found.centers)
    rival: Solution = fit if polished else polish(problem, fit.centers, rng)
    certifier.attempt(rival, rng)
    if fit.cost > goal * certifier.bound:
        harder = search(problem, rng, lambda *_: rival.centers, effort=_RIVAL_EFFORT)
        rival = min(rival, rounded(problem, harder.centers), key=lambda each: each.cost)
        fit = rival if polished else fit
    efforts, rise, tried = [] if polished else list(_EFFORTS), certifier.bound, found.n_iter
    while (lack := fit.cost / goal - certifier.bound) > 0:
        search_can = rival.cost <= goal * certifier.bound
        bound_can = certifier.can_go_on and lack <= _HOPE * rise and fit.cost <= goal * rival.cost
        needs_both = certifier.can_go_on and fit.cost > goal * rival.cost
        if efforts and (search_can or needs_both):
            again = ptas(problem, rng, epsilon, effort=efforts.pop(0))
            tried += again.n_iter
            if (other := rounded(problem, again.centers)).cost < fit.cost:
                fit, found = other, again
        elif bound_can:
            before = certifier.bound
            certifier.attempt(rival, rng)
            rise = certifier.bound - before
        else:
            break
    claim = certifier.added_to(found.guarantee, fit.cost)
    return Approximation.extending(fit, n_iter=tried, guarantee=claim)
