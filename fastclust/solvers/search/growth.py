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

from fastclust.engine.coreset import coreset_around, coreset_size, uniform_sample
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import in_standard_order
from fastclust.solvers.search.exchange import exchange
from fastclust.solvers.search.partition import Partition, nearest_others
from fastclust_kernels.arrays import F64, I32

_COARSER = 4  # a scan at a larger share of k costs more than the splitting that it saves
_GROWTH = 1.7  # of the clusters in one round; at 2 all would be split, even the worst
_ROUGH_ROWS = 32  # for each centre, where the centres are only a start
_ROWS = 256  # for each final centre; the means of r rows cost about 1 / r more than those of all
_SAMPLE_BYTES = 2**28  # beyond this, a sample has only the rows of a usual coreset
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
    sample = uniform_sample(problem.replace(k=k), max(1024, _ROUGH_ROWS * k), rng)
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
    for step in itertools.count():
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


def _sample_size(problem: Problem, effort: float) -> int:
    wanted = max(coreset_size(1, effort), _ROWS * problem.k * max(1.0, effort))
    affordable = (
        _SAMPLE_BYTES * max(1.0, effort) / (problem.data.width * problem.data.dtype.itemsize)
    )
    return int(min(wanted, max(affordable, coreset_size(problem.k, effort))))


def sampling_error(problem: Problem, effort: float) -> float:
    """How many times more than on the sample its own means may well cost on all rows."""
    return 1.01 + 3 * problem.k / _sample_size(problem, effort)


def grow_and_refine(
    problem: Problem, start: F64, rng: np.random.Generator, effort: float, least_gain: float
) -> tuple[F64, float]:
    """From ``start``, which may have fewer than k centres, to k centres and their rough cost."""
    n, k, size = problem.data.shape[0], problem.k, _sample_size(problem, effort)
    sample = problem.replace(k=len(start))
    if n > 2 * size:
        sample = coreset_around(sample, evaluate_repaired(sample, start), size, rng)
    elif not problem.data.in_place():
        sample = sample.on_rows(np.arange(n), problem.data.weights, problem.m)
    partition = Partition(sample, evaluate_repaired(sample, start))
    _grow(partition, k, rng)
    if k > 1:
        _refine(partition, problem, rng, effort, least_gain)
    return in_standard_order(partition.means), partition.cost
