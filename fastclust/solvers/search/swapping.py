"""Local search by swaps, each of which is tried on its own neighbourhood.

A swap moves one centre from where it is least needed to where it would gain most, and lets the
centres settle (Kanungo et al. 2004). Only the centres around those two spots have cause to move, so
a trial descends with just them, on just their rows (Taillard 2003). Its time then does not grow
with k, a round's trials run side by side, and all gains on separate neighbourhoods can be kept.
"""

import math

import numpy as np

from fastclust.backends import Trial
from fastclust.backends.protocol import Descent, LocalTrials
from fastclust.engine.descent import descend_each, suits_single_moves
from fastclust.engine.neighbourhoods import descend_locally
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import powered
from fastclust.solvers.search.dropping import cost_to_keep
from fastclust_kernels.arrays import F64, I32, I64, frozen
from fastclust_kernels.discrete.neighbour_lists import trim
from fastclust_kernels.search.neighbourhoods import neighbourhoods, removal_losses

_NEIGHBOURHOOD = 10  # centres: fewer are quicker to try, but understate what a swap gains
_DRAWS = 4  # for each new place
_STEPS, _LEAST_GAIN = 30, 3e-4
_NOISE = 0.2  # in the logarithm of a centre's loss, so that rounds differ
_REUSE = 0.4 * np.arange(16)  # added to that logarithm, for each further swap that moves a centre
_DOUBT = 4.0  # a loss may be overstated: at 1 some optima are missed, and from 2 none
_PROGRESS = 0.02  # of an average cluster's cost: a round that saves less counts as failed
_MOST_PROGRESS = 1e-3  # of the whole cost: this much always counts
_WORK = 1e8  # divided by the multiply-adds of one scan: the rounds that any problem may have


def _settle(problem: Problem, centers: F64, rival: float = math.inf) -> Trial:
    """Descend on all rows, far enough to compare solutions with each other or with a rival."""
    single_moves = suits_single_moves(problem)
    return descend_each(problem, centers[None], _STEPS, _LEAST_GAIN, single_moves, rival)[0]


def _places(problem: Problem, best: Trial, count: int, rng: np.random.Generator) -> F64:
    """Places for ``count`` new centres, each the best of a few draws. None if no cost is left."""
    sampler = problem.sampler_at(best.first, best.threshold)
    rows = sampler.draw(count * _DRAWS, rng)
    if not len(rows):
        return best.centers[:0]
    if problem.m:  # outliers take most of those draws, and would hide a small cluster that is kept
        kept = np.where(best.first <= best.threshold, best.first, 0.0)
        more = problem.sampler_at(kept, best.threshold).draw(len(rows), rng)
        rows = np.column_stack([rows, more]).ravel() if len(more) else rows
    # In many dimensions a row is far from every other, so a split starts part of the way to it.
    homes = best.centers[best.labels[rows]]
    short = np.maximum(0.8 - 1.1 * rng.random(len(rows)), 0.0) * (
        best.first[rows] <= best.threshold
    )
    places = problem.centers_at(rows)
    places += short[:, None] * (homes - places)
    gains = sampler.gains(places).reshape(count, -1)
    chosen: F64 = places[gains.argmax(axis=1) + np.arange(0, len(rows), gains.shape[1])]
    return chosen


def _losses(problem: Problem, best: Trial) -> F64:
    """What doing without each centre would cost: its rows join the neighbours, or are dropped."""
    losses = np.empty(problem.k)
    removal_losses(
        problem.data.weights, problem.power, best.centers, best.sizes, best.labels, best.first,
        best.second, best.threshold, losses,
    )  # fmt: skip
    if problem.m:
        far = np.flatnonzero(best.first >= best.threshold)
        costs, weights = powered(best.first[far], problem.power), problem.data.row_weights[far]
        to_drop = cost_to_keep(best.sizes, costs, weights, problem.m) - best.costs
        np.minimum(losses, to_drop.clip(0), out=losses)
    return losses


def _most_to_gain(problem: Problem, best: Trial) -> float:
    """More than a new centre would save, by serving two whole clusters and all outliers."""
    outliers = problem.m * min(best.threshold, 1e140) ** problem.power if problem.m else 0.0
    return min(best.cost, 2 * float(best.costs.max()) + outliers)


def _movers(losses: F64, count: int, rng: np.random.Generator) -> I64:
    """The centres that ``count`` swaps move. The least needed may get several of them."""
    noise = _NOISE * rng.standard_normal((len(losses), len(_REUSE)))
    ranks: F64 = np.log(losses + 1e-300)[:, None] + _REUSE + noise
    return ranks.argpartition(count - 1, axis=None)[:count] // len(_REUSE)


def _try_swaps(problem: Problem, best: Trial, movers: I64, places: F64) -> tuple[I32, LocalTrials]:
    members = np.empty((len(movers), min(problem.k, _NEIGHBOURHOOD)), np.int32)
    neighbourhoods(best.centers, movers, places, members)
    starts = best.centers[members]
    starts[:, 0] = places
    how = Descent(_STEPS, 0.0, _LEAST_GAIN, suits_single_moves(problem))
    return members, descend_locally(problem, best, members, starts, how)


class _Ledger:
    """Each row's cost, as swaps are made one after another, and the trimmed sum of those.

    A trial lets a row go at the cost of the farthest kept one. But then an outlier must come back
    in its place, which may cost far more.
    """

    def __init__(self, problem: Problem, best: Trial) -> None:
        self._problem, self._labels = problem, best.labels
        self._costs = powered(best.first, problem.power)
        self._weights = frozen(problem.data.row_weights)
        self._total = trim(self._costs, self._weights, problem.m)[0]

    def accepts(self, members: I32, centers: F64, least: float) -> bool:
        """Enter a neighbourhood's new centres, if they save more than ``least``."""
        problem, costs, inside = self._problem, self._costs.copy(), np.zeros(self._problem.k, bool)
        inside[members] = True
        rows = inside.take(self._labels).nonzero()[0]
        distances = problem.metric.nearest(problem.data.take(rows), centers, 1)[0][:, 0]
        costs[rows] = powered(distances, problem.power)
        total = trim(costs, self._weights, problem.m)[0]
        if saves := total < self._total - least:
            self._costs, self._total = costs, total
        return saves


def _worth_making(
    problem: Problem, best: Trial, members: I32, tried: LocalTrials, least: float
) -> list[int]:
    """The swaps that save more than ``least``, the best first, and without a centre in common.

    A trial can understate a gain, since the other centres and the threshold stay as they are. So
    if there is no such swap, the closest miss gets its chance on all rows.
    """
    order = (-tried.gains).argsort(kind="stable")
    gaining, chosen, busy = order[tried.gains[order] > least].tolist(), [], set[int]()
    ledger = _Ledger(problem, best) if problem.m and gaining else None
    for swap in gaining:
        if busy.isdisjoint(centers := members[swap].tolist()) and (
            ledger is None or ledger.accepts(members[swap], tried.centers[swap], least)
        ):
            chosen.append(swap)
            busy.update(centers)
    if chosen or not (problem.m or members.shape[1] < problem.k):
        return chosen
    # A trial that changed next to nothing only found its way back.
    misses: list[int] = order[np.abs(tried.gains[order]) > least].tolist()
    return misses[:1]


def _plan(problem: Problem, effort: float) -> tuple[int, int]:
    """The swaps in a round, and the rounds that may fail in a row. Neither depends on the threads.

    Wide rounds fill many threads, but waste the swaps that clash. That matters little if there are
    many centres, or if the problem is a coreset of far more rows.
    """
    width = max(6, problem.k / 4, min(16, problem.shrinkage / 4))
    per_centre = min(1.0, 0.6 * problem.shrinkage)  # without a coreset, the search is most of a fit
    swaps = max(min(8, 2 * problem.k), per_centre * problem.k, width) + 12 * (problem.m > 0)
    swaps = math.ceil(effort * swaps)
    patience = max(1, round(swaps / width))
    return math.ceil(swaps / patience), patience if swaps and problem.k > 1 else 0


def improve(problem: Problem, centers: F64, rng: np.random.Generator, effort: float = 1.0) -> Trial:
    """Search from ``centers`` on a problem in memory.

    Where a scan is dear the rounds are limited, in proportion to the rows that the problem stands
    for. A round that gains a hundredth is free: it has found a missing cluster.
    """
    best, priced = _settle(problem, centers), None
    rounds = effort * (_WORK / problem.scan_work + problem.shrinkage)
    (width, patience), failures, step = _plan(problem, effort), 0, 0
    progress = min(_MOST_PROGRESS, _PROGRESS / problem.k)
    while failures < patience and rounds >= 1 and 0 < best.cost < math.inf:
        if best is not priced:
            losses, priced = _losses(problem, best), best
        if losses.min() > _DOUBT * _most_to_gain(problem, best):  # the clusters stand far apart
            break
        if not len(places := _places(problem, best, width, rng)):
            break
        members, tried = _try_swaps(problem, best, _movers(losses, width, rng), places)
        before = best.cost
        if chosen := _worth_making(problem, best, members, tried, progress * before / 4):
            centers = best.centers.copy()
            centers[members[chosen]] = tried.centers[chosen]
            best = min(best, _settle(problem, centers, before), key=lambda trial: trial.cost)
        rounds, step = rounds - (best.cost > 0.99 * before), step + 1
        failures = 0 if best.cost < (1 - progress) * before else failures + 1
        problem.report("search", step, best.cost)
    return best
