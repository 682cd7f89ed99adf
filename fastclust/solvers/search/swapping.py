"""Local search by swaps, each of which is tried on its own neighbourhood.

A swap moves one centre from where it is least needed to where it would gain most, and lets the
centres settle (Kanungo et al. 2004). Only the centres around those two spots have cause to move, so
a trial descends with just them, on just their rows (Taillard 2003). Its time then does not grow
with k, a round's trials run side by side, and all gains that do not clash can be kept.
"""

import math

import numpy as np

from fastclust.backends import Trial
from fastclust.backends.protocol import Descent, LocalTrials
from fastclust.engine.descent import descend_each, suits_single_moves
from fastclust.engine.neighbourhoods import descend_locally
from fastclust.engine.problem import Problem
from fastclust.solvers.search.combining import combined
from fastclust.solvers.search.offers import Offers
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.search.neighbourhoods import neighbourhoods

_NEIGHBOURHOOD = 10  # centres: fewer are quicker to try, but understate what a swap gains
_STEPS, _LEAST_GAIN = 30, 3e-4
_PROGRESS = 0.02  # of an average cluster's cost: a round that saves less counts as failed
_MOST_PROGRESS = 1e-3  # of the whole cost: this much always counts
_FREE = 0.01  # of the cost: a round that saves more has found a missing cluster, and is not counted
_WORK = 2e8  # divided by the multiply-adds of one scan: the rounds that any problem may have


def _settle(problem: Problem, centers: F64, rival: float = math.inf) -> Trial:
    """Descend on all rows, far enough to compare solutions with each other or with a rival."""
    single_moves = suits_single_moves(problem)
    return descend_each(problem, centers[None], _STEPS, _LEAST_GAIN, single_moves, rival)[0]


def _try_swaps(problem: Problem, best: Trial, movers: I64, places: F64) -> tuple[I32, LocalTrials]:
    members = np.empty((len(movers), min(problem.k, _NEIGHBOURHOOD)), np.int32)
    neighbourhoods(best.centers, movers, places, members)
    starts = best.centers[members]
    starts[:, 0] = places
    how = Descent(_STEPS, 0.0, _LEAST_GAIN, suits_single_moves(problem))
    return members, descend_locally(problem, best, members, starts, how)


def _plan(problem: Problem, effort: float) -> tuple[int, int]:
    """The swaps in a round, and the rounds that may fail in a row. Neither depends on the threads.

    Wide rounds fill many threads, but waste the swaps that clash. That matters little if there are
    many centres, or if the problem is a coreset of far more rows.
    """
    width = max(6, problem.k / 4, min(16, problem.shrinkage / 4))
    per_centre = min(1.0, 0.6 * problem.shrinkage)  # without a coreset, the search is most of a fit
    least = min(12 if problem.data.shape[0] > 500 else 8, 2 * problem.k)
    swaps = max(least, per_centre * problem.k, width) + 12 * (problem.m > 0)
    swaps = math.ceil(effort * swaps)
    patience = max(1, round(swaps / width))
    return math.ceil(swaps / patience), patience if swaps else 0


def improve(problem: Problem, centers: F64, rng: np.random.Generator, effort: float = 1.0) -> Trial:
    """Search from ``centers`` on a problem in memory.

    Where a scan is dear the rounds are limited, in proportion to the rows that the problem stands
    for. The centres are free, as in a compiled descent, so that all costs can be compared.
    """
    problem = problem.with_free_centers()
    best = _settle(problem, centers)
    rounds = effort * (_WORK / problem.scan_work + problem.shrinkage)
    (width, patience), failures, step = _plan(problem, effort), 0, 0
    progress, offers = min(_MOST_PROGRESS, _PROGRESS / problem.k), None
    while failures < patience and rounds >= 1 and 0 < best.cost < math.inf:
        if offers is None or offers.best is not best:
            offers = Offers(problem, best)
        if offers.are_hopeless:
            break
        movers, places = offers.draw(width, rng)
        members, tried = _try_swaps(problem, best, movers, places)
        before = best.cost
        if (swapped := combined(problem, best, members, tried, progress * before / 4)) is not None:
            best = min(best, _settle(problem, swapped, before), key=lambda trial: trial.cost)
        rounds, step = rounds - (best.cost > (1 - _FREE) * before), step + 1
        failures = 0 if best.cost < (1 - progress) * before else failures + 1
        problem.report("search", step, best.cost)
    return best
