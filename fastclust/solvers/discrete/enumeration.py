"""The best k columns of a table of costs, by branch and bound."""

import heapq
import itertools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastclust.engine.problem import Problem
from fastclust.solvers.discrete.choice import Choice
from fastclust.solvers.discrete.lagrangian import (
    bound_of,
    fresh_state,
    pass_work,
    raise_bound,
    relax,
)
from fastclust.solvers.discrete.swaps import after_swaps
from fastclust.support.stopping import stop_requested
from fastclust.support.work import SCALAR, rows_per_call, rows_per_table, tables
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.discrete.multipliers import FREE, IN, Dual, Relaxation
from fastclust_kernels.discrete.subsets import Findings, cutoff, explore_branches

# Each of these buys a narrower gap with time.
_DEFAULT_ENTRIES = 3 * 10**8  # read in all, without a budget
_DIVE_ROUNDS, _DIVE_STEPS = 20, 100  # of fixing candidates, and of the ascent after each
_ROOT_PASSES, _BRANCH_PASSES = 300, 100  # for the first bound, and for a visit to a branch
_BRANCHES = 8  # explored at once: more fill more threads, but prune by an older best cost
_ASCENT_SHARE = 0.6  # of a visit's passes that raise its bound; the rest search it
_FRONTIER_TABLES = 8  # more memory lets a very large budget go on narrowing the gap
_BRANCH_OVERHEAD = 48  # a branch's Python objects, in float64 values


class Enumerated(NamedTuple):
    columns: I64
    cost: float
    bound: float
    """No subset costs less. It equals ``cost`` if the enumeration is complete."""
    passes: int


class _Branch(NamedTuple):
    bound: float
    serial: int
    status: NDArray[np.int8]
    multipliers: F64


class _Frontier:
    """The open branches, in bounded memory.

    The one of least bound goes first, which narrows the gap soonest, but widens the frontier
    without limit. So once there are ``most``, new branches are finished depth first instead.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._heap: list[_Branch] = []
        self._stack: list[_Branch] = []
        self._serials = itertools.count()

    def add(self, bound: float, status: NDArray[np.int8], multipliers: F64) -> None:
        branch = _Branch(bound, next(self._serials), status, multipliers)
        if self._stack or len(self._heap) >= self._most:
            self._stack.append(branch)
        else:
            heapq.heappush(self._heap, branch)

    def take(self, count: int, below: float) -> list[_Branch]:
        """Remove up to ``count`` branches whose bounds are ``below`` a cost."""
        taken: list[_Branch] = []
        while self._stack and len(taken) < count:
            if (branch := self._stack.pop()).bound < below:
                taken.append(branch)
        while self._heap and self._heap[0].bound < below and len(taken) < count:
            taken.append(heapq.heappop(self._heap))
        return taken

    @property
    def bound(self) -> float:
        return min((branch.bound for branch in self._heap[:1] + self._stack), default=math.inf)


def _grain(choice: Choice, table: F64) -> float:
    """1 if every subset's cost is a whole number, which closes branches that nearly tie."""
    parts = [
        np.append(choice.weights, choice.m),
        *(table[rows] for rows in tables(*table.shape)),
    ]
    return float(all(np.array_equal(part, np.rint(part)) for part in parts))


def _dive(relaxed: Relaxation, root: Dual, upper: float) -> tuple[I64, int]:
    """Round the relaxation: fix the candidates it uses most, raise the bound, and repeat.

    Where many subsets nearly tie, this finds one that the bounds alone would not lead to.
    """
    status, k, spent = np.full(len(root.usage), FREE, np.int8), relaxed.k, 0
    dual, rounds = root, min(k, _DIVE_ROUNDS)
    for left in range(rounds, 0, -1):
        free = np.flatnonzero(status == FREE)
        free = free[np.argsort(-dual.usage[free], kind="stable")][: k - (len(status) - len(free))]
        count = max(np.count_nonzero(dual.usage[free] > 0.95), -(-len(free) // left))
        status[free[:count]] = IN
        if count == len(free):
            break
        dual = Dual(
            dual.multipliers.copy(),
            np.zeros(len(dual.multipliers)),
            np.zeros(len(status)),
            fresh_state(),
        )
        spent += sum(raise_bound(relaxed, dual, upper, _DIVE_STEPS, status))
    return np.flatnonzero(status == IN), spent


def _explore(
    relaxed: Relaxation,
    table: F64,
    batch: list[_Branch],
    upper: float,
    grain: float,
    steps: int,
    quota: float,
) -> tuple[Findings, list[F64]]:
    """``explore_branches``. Return what they found, and their new multipliers."""
    (n, t), k, size = table.shape, relaxed.k, len(batch)
    found = Findings(
        np.empty(size),
        np.empty((size, k), np.int64),
        np.empty((size, k, t), np.int8),
        np.full((size, k), np.inf),
        np.empty(size),
    )
    multipliers = np.array([branch.multipliers for branch in batch])
    explore_branches(
        relaxed, table, np.array([branch.status for branch in batch]), multipliers,
        np.zeros((size, n)), np.zeros((size, t)), np.tile(fresh_state(), (size, 1)),
        upper, grain, steps, quota, found,
    )  # fmt: skip
    return found, [row.copy() for row in multipliers]  # a view would keep them all alive


def best_columns(
    problem: Problem, table: F64, start: I64, budget: int | None, effort: float = 1.0
) -> Enumerated:
    """Search a rows-by-candidates table of costs for a better subset than ``start``.

    The budget is in passes: one evaluation of the bound, which reads the table at most once.
    Without one, the work is in proportion to ``effort``. Branches with the least bound go first,
    so the gap narrows as the budget grows.
    """
    table, t = frozen(table), table.shape[1]
    choice = Choice.of(problem, table)
    near = choice.standing(start)
    columns, upper = near.chosen, near.cost
    if upper == 0 or t == problem.k:
        return Enumerated(columns, upper, upper, 0)
    relaxed, dual = relax(choice, near, t)
    work, grain = pass_work(relaxed), _grain(choice, table)
    budget = budget or math.ceil(effort * np.clip(_DEFAULT_ENTRIES / work, _ROOT_PASSES, 10**5))
    spent = float(sum(raise_bound(relaxed, dual, upper, min(_ROOT_PASSES, -(-budget // 2)))))
    if bound_of(dual) < cutoff(upper, grain) and budget >= 2 * _DIVE_ROUNDS * _DIVE_STEPS:
        rounded, steps = _dive(relaxed, dual, upper)
        dived = after_swaps(choice, rounded, t, 0, np.random.default_rng(0))
        spent += steps
        if dived.cost < upper:
            columns, upper = dived.chosen, dived.cost

    frontier = _Frontier(_FRONTIER_TABLES * rows_per_table(len(table) + t / 8 + _BRANCH_OVERHEAD))
    frontier.add(bound_of(dual), np.full(t, FREE, np.int8), dual.multipliers)
    per_call = rows_per_call(SCALAR * work)
    width = int(np.clip(per_call / _BRANCH_PASSES, 2, _BRANCHES))
    while spent < budget and (batch := frontier.take(width, cutoff(upper, grain))):
        passes = min(_BRANCH_PASSES, (budget - spent) / len(batch), 8 + per_call)
        # Other threads have no work until the root has branched, so a raised root does so at once.
        is_raised = batch[0].serial == 0 and spent >= _ROOT_PASSES
        steps, quota = 0 if is_raised else int(_ASCENT_SHARE * passes), (1 - _ASCENT_SHARE) * passes
        found, multipliers = _explore(relaxed, table, batch, upper, grain, steps, quota)
        spent += found.passes.sum()
        if found.costs.min() < upper:
            columns, upper = found.subsets[found.costs.argmin()], float(found.costs.min())
        for b, depth in np.argwhere(found.bounds < cutoff(upper, grain)):
            bound = max(batch[b].bound, float(found.bounds[b, depth]))
            frontier.add(bound, found.branches[b, depth].copy(), multipliers[b])
        problem.report("enumeration", int(spent), upper)
        if stop_requested():
            break
    bound = frontier.bound if frontier.bound < cutoff(upper, grain) else upper
    return Enumerated(columns, upper, bound, round(spent))
