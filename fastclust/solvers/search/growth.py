"""The search for wide rows and many centres: grow the clusters by splitting, then refine them.

k-means++ reads the rows k times, and Lloyd's step compares each with all k centres. Here a quarter
of the centres are found first, in the same way on a sample. Their clusters are split until there
are k, and rows then meet only the centres next to their own. So a fit takes one scan at k / 4 and
some twenty passes whose cost does not depend on k. There is no approximation guarantee.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastclust.engine.condensing import dense
from fastclust.engine.coreset import coreset_around, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.engine.removal import nearest_others
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.sampling import uniform_sample
from fastclust.engine.seeding import Start, plus_plus
from fastclust.solvers.search.exchange import exchange
from fastclust.solvers.search.partition import Partition
from fastclust.solvers.search.plan import Plan
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64, I32

_COARSER = 4  # a scan at a larger share of k costs more than the splitting that it saves
_GROWTH = 1.7  # of the clusters in one round; at 2 all would be split, even the worst
_ROUGH_ROWS = 32  # for each centre, where the centres are only a start
_NEAREST = 16
"""The neighbours that rows meet at every step. A step costs about as much again to fetch them."""
_TURNS = 3
"""While refining, rows also meet one of so many further sets of neighbours, in turn."""
_OPTIMISM = 1.5  # of the first exchanges; later ones must gain as they stand
_MOST_STEPS = 100


def _grow(partition: Partition, k: int, rng: np.random.Generator) -> None:
    """Split the clusters that gain most, in rounds of equal growth with a step between them."""
    while (count := partition.k) < k:
        rounds = math.ceil(math.log(k / count, _GROWTH))
        new = min(k, math.ceil(count * (k / count) ** (1 / rounds))) - count
        splits = partition.try_splits(rng)
        chosen = np.argsort(-splits.gains, kind="stable")[:new]
        partition.split(splits, chosen, count + np.arange(len(chosen)))
        del splits  # twice the size of the centres
        if partition.k < k:
            partition.step(nearest_others(partition.means, _NEAREST)[1])


def rough_centers(problem: Problem, k: int, rng: np.random.Generator) -> F64:
    """Grow ``k`` centres on a uniform sample, from a quarter as many."""
    sample = dense(uniform_sample(problem.replace(k=k), max(1024, _ROUGH_ROWS * k), rng))
    if k == 1:
        first: F64 = plus_plus(sample, rng)
        return first
    coarse = coarse_start(sample, rng)
    partition = Partition(sample, evaluate_repaired(sample.replace(k=len(coarse)), coarse))
    _grow(partition, k, rng)
    neighbours = nearest_others(partition.means, _NEAREST)[1]
    for _ in range(2):
        partition.step(neighbours)
    problem.report("splitting", k, math.nan)
    return partition.means


def coarse_start(problem: Problem, rng: np.random.Generator) -> F64:
    return rough_centers(problem, max(1, problem.k // _COARSER), rng)


def _neighbours_in_turn(means: F64, turn: int, effort: float) -> Iterator[I32]:
    """Each cluster's nearest neighbours together with each further set, starting at ``turn``."""
    width = 4 * round(_NEAREST / 4 * min(max(effort, 0.25), 4.0) ** 0.5)
    nearest = nearest_others(means, width * (1 + _TURNS))[1]
    turns = max(1, -(-nearest.shape[1] // width) - 1)
    for shift in range(turn, turn + _TURNS):
        yield np.hstack([nearest[:, :width], nearest[:, width + shift % turns :: turns]])


def _refine(
    partition: Partition, problem: Problem, rng: np.random.Generator, effort: float, least: float
) -> None:
    """Make steps and exchanges, each for as long as it saves the share ``least`` of the cost."""
    lists: Iterator[I32] = iter(())
    optimistic_steps, exchanging = math.floor(2 * effort), True
    for step in until_stopped(itertools.count()):
        if (neighbours := next(lists, None)) is None:
            neighbours = next(lists := _neighbours_in_turn(partition.means, step, effort))
        gain = partition.step(neighbours)
        problem.report("search", step + 1, partition.cost)
        if step >= _MOST_STEPS * max(1.0, effort) or not (exchanging or gain > least):
            break
        if exchanging:
            saved = exchange(partition, _OPTIMISM if step < optimistic_steps else 1.0, rng)
            if saved:
                lists = iter(())
            elif gain <= least:
                break
            exchanging = saved > 2 * least  # an exchange takes as long as two steps


def grown(
    rows: Problem, first: F64, k: int, rng: np.random.Generator, effort: float, least_gain: float
) -> Partition:
    """Grow the centres ``first`` to ``k`` on dense rows in memory, and refine them."""
    rows = rows.replace(k=len(first))
    partition = Partition(rows, evaluate_repaired(rows, first))
    _grow(partition, k, rng)
    if k > 1:
        _refine(partition, rows, rng, effort, least_gain)
    return partition


def grow_and_refine(
    problem: Problem, start: Start | None, rng: np.random.Generator, plan: Plan, effort: float
) -> tuple[F64, float]:
    """Return k centres and their rough cost. Without a ``start``, they grow from one."""
    first = start(draw_coreset(problem, rng), rng) if start else coarse_start(problem, rng)
    rows = problem.replace(k=len(first))
    if plan.search_rows < problem.data.shape[0] / 2:
        rows = coreset_around(rows, evaluate_repaired(rows, first), plan.search_rows, rng)
    if not rows.data.in_place():
        rows = dense(rows)
    partition = grown(rows, first, problem.k, rng, effort, plan.search_gain)
    return partition.means, partition.cost
