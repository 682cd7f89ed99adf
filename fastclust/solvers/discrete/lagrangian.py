"""Setting up and running the Lagrangian bound on a choice among candidates."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastclust.solvers.discrete.choice import Choice, Standing
from fastclust.support.work import EXACT, SCALAR, rows_per_call, sparing_threads
from fastclust_kernels.arrays import F64
from fastclust_kernels.discrete.multipliers import BOUND, FREE, Dual, Relaxation, ascend
from fastclust_kernels.discrete.neighbour_lists import NeighbourLists
from fastclust_kernels.runtime.threads import shares

_FIRST_STEP = 0.1  # of the gap to the known cost: a longer step overshoots the good start


def fresh_state() -> F64:
    """The ``Dual.state`` of an ascent that has not begun."""
    return np.array([-math.inf, _FIRST_STEP, 0.0, 0.0])


def _first_multipliers(choice: Choice, near: Standing, lists: NeighbourLists, ceilings: F64) -> F64:
    """Multipliers at which each chosen centre gains what the best other candidate would.

    From the plain costs, a small cluster's multipliers would take thousands of steps to get there.
    """
    first, second = np.minimum(near.least[:, :2].T, np.minimum(ceilings, near.threshold))
    savings = np.maximum(first[lists.rows] - lists.costs, 0.0) * choice.weights[lists.rows]
    newcomer = np.add.reduceat(np.append(savings, 0.0), lists.starts[:-1]).max()
    losses = np.bincount(near.nearest, choice.weights * (second - first))
    shares = np.divide(newcomer, losses, out=np.ones(len(losses)), where=losses > newcomer)
    multipliers: F64 = np.maximum(first + (second - first) * shares[near.nearest], 0.0)
    return multipliers


def relax(choice: Choice, near: Standing, candidates: int) -> tuple[Relaxation, Dual]:
    """Pose the relaxation around a good choice. Multipliers stay below the third nearest centre."""
    ceilings = np.clip(near.least[:, 2], 0.0, choice.ceilings(near.cost))
    lists = choice.within(np.arange(candidates), ceilings)
    multipliers = _first_multipliers(choice, near, lists, ceilings)
    typical = np.average(multipliers, weights=choice.weights)
    strides = 1 + multipliers / typical if typical > 0 else np.ones(len(multipliers))
    problem = Relaxation(lists, choice.weights, ceilings, strides, len(near.chosen), choice.m)
    return problem, Dual(
        multipliers, np.zeros(len(multipliers)), np.zeros(candidates), fresh_state()
    )


def pass_work(problem: Relaxation) -> int:
    """Roughly the entries that one evaluation of the bound reads."""
    return len(problem.lists.rows) + 12 * len(problem.weights) + 12 * len(problem.lists.starts)


def raise_bound(
    problem: Relaxation,
    dual: Dual,
    upper: float,
    passes: int,
    status: NDArray[np.int8] | None = None,
) -> Iterator[int]:
    """Ascend toward ``upper`` for up to ``passes`` steps, giving the count of each call."""
    status = np.full(len(dual.usage), FREE, np.int8) if status is None else status
    while passes > 0:
        steps = min(passes, rows_per_call(SCALAR * pass_work(problem)))
        with sparing_threads(EXACT * len(problem.lists.rows)):
            taken = ascend(problem, status, upper, steps, shares(), dual)
        yield taken
        passes = passes - steps if taken == steps else 0


def bound_of(dual: Dual) -> float:
    return max(0.0, float(dual.state[BOUND]))
