"""Putting together the swaps of a round, which were all tried from the same solution."""

import numpy as np

from fastclust.backends import Trial
from fastclust.backends.protocol import LocalTrials
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import powered
from fastclust_kernels.arrays import F64, I32, Bools, frozen
from fastclust_kernels.discrete.neighbour_lists import trim

_NUDGE = 0.15  # of its cluster's radius: a centre that moved less is still free for other swaps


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

    def accepts(self, members: I32, moved: Bools, centers: F64, least: float) -> bool:
        """Enter a neighbourhood's new centres, if they save more than ``least``."""
        problem, costs = self._problem, self._costs.copy()
        roles = np.zeros(problem.k, np.int8)  # 1 for a member that stays, 2 for one that moves
        roles[members] = 1 + moved
        rows = roles.take(self._labels).nonzero()[0]
        distances = problem.metric.nearest(problem.data.take(rows), centers, 1)[0][:, 0]
        # Where the centre stays, a row also keeps what an earlier swap has saved it.
        earlier = np.where(roles[self._labels[rows]] == 1, costs[rows], np.inf)
        costs[rows] = np.minimum(powered(distances, problem.power), earlier)
        total = trim(costs, self._weights, problem.m)[0]
        if saves := total < self._total - least:
            self._costs, self._total = costs, total
        return saves


def _moved(problem: Problem, best: Trial, members: I32, centers: F64) -> Bools:
    """Which centres of some neighbourhoods moved by more than a nudge. The first always did."""
    shifts = centers - best.centers[members]
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.einsum("tjc,tjc->tj", shifts, shifts) / _NUDGE**2
        moved: Bools = best.sizes[members] * lengths ** (problem.power / 2) > best.costs[members]
    moved[:, 0] = True
    return moved


def _make_swaps(problem: Problem, best: Trial, members: I32, ends: F64, least: float) -> F64 | None:
    """The centres after those swaps, in order, that move none that an earlier one moved."""
    centers, busy = best.centers.copy(), np.zeros(problem.k, np.bool_)
    ledger = _Ledger(problem, best) if problem.m else None
    for group, end, moved in zip(members, ends, _moved(problem, best, members, ends), strict=True):
        taken = busy[group]
        if (taken & moved).any():
            continue
        if ledger is None or ledger.accepts(group, moved, end, least):
            centers[group[~taken]], busy[group[moved]] = end[~taken], True
    return centers if busy.any() else None


def combined(
    problem: Problem, best: Trial, members: I32, tried: LocalTrials, least: float
) -> F64 | None:
    """The centres after the swaps that save more than ``least``, the best first, unless they clash.

    A trial can understate a gain, since the other centres and the threshold stay as they are. So if
    no swap is made, these are the centres of the closest miss, which gets its chance on all rows.
    If there is none either, the result is None.
    """
    order = (-tried.gains).argsort(kind="stable")
    if len(gaining := order[tried.gains[order] > least]):
        swapped = _make_swaps(problem, best, members[gaining], tried.centers[gaining], least)
        if swapped is not None:
            return swapped
    misses = order[np.abs(tried.gains[order]) > least]  # the others only found their way back
    if not (len(misses) and (problem.m or members.shape[1] < problem.k)):
        return None
    centers = best.centers.copy()
    centers[members[misses[0]]] = tried.centers[misses[0]]
    return centers
