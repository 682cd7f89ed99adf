"""Genetic k-means (Krishna and Murty 1999): selection, mutation and the k-means operator.

An individual is a labelling of the rows, held with its means. Departures from the paper: the
operator takes a few Lloyd steps instead of one, the fittest individual always survives, and a
mutation may also move one centre elsewhere, which relabelling single rows would take ages to do.
A generation takes O(p n k d) for p individuals. There is no approximation guarantee.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start, plus_plus
from fastclust.engine.solution import Solution
from fastclust.solvers.relocation import kept_sizes, kept_weights, propose_jumps
from fastclust.solvers.search.compiled import Trial, descend_each
from fastclust.solvers.stochastic import search_by
from fastclust.support.stopping import stop_requested
from fastclust.support.work import EXACT, calls, scan_work, slices
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import FARTHEST
from fastclust_kernels.search.mutate import mutate

_SIGMAS = 1.0  # above the mean cost, where fitness ends: more keeps variety, and selects less
_OPERATOR_STEPS = 5  # for each child: more judge it better, and leave time for fewer children
_STEPS, _GAIN = 100, 1e-5  # limits of the descents
_PROGRESS = 1e-5  # a smaller relative gain counts as none
_AT_ONCE = 16  # descents in one call: more fill more threads, and delay Ctrl-C


class Breeding(NamedTuple):
    start: Start | None
    """None leaves the first individual to the default solver, and the others to k-means++."""
    size: int
    generations: int
    patience: float
    mutation_rate: float
    jump_rate: float


class Generation(NamedTuple):
    """The costs in one population."""

    best: float
    mean: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Evolved(Solution):
    history: list[Generation]


def select(costs: F64, count: int, rng: np.random.Generator) -> I64:
    """Spin the roulette wheel, with fitness counted from a cost somewhat above the mean."""
    with np.errstate(all="ignore"):
        excess = np.nan_to_num(costs / costs.min() - 1, nan=0.0).clip(
            max=FARTHEST
        )  # its square is finite
    fitness = np.maximum(excess.mean() + _SIGMAS * excess.std() - excess, 0.0)
    return rng.choice(len(costs), count, p=fitness / fitness.sum() if fitness.any() else None)


def _mutated(problem: Problem, parent: Trial, how: Breeding, rng: np.random.Generator) -> F64:
    block, means = problem.data.whole(), parent.centers.copy()
    if rng.random() < how.jump_rate:
        movers, targets = propose_jumps(problem, parent, 1, rng)
        means[movers] = targets
        return means
    drawn, sizes = rng.random(block.n) < how.mutation_rate, kept_sizes(problem, parent)
    rows = np.flatnonzero(drawn & (kept_weights(problem, parent) > 0))
    for part in calls(len(rows), EXACT * scan_work(1, *means.shape)):
        uniforms = rng.random(len(rows[part]))
        mutate(block.X, block.weights, rows[part], uniforms, parent.labels, sizes, means)
    return means


def _operate(problem: Problem, starts: list[F64]) -> list[Trial]:
    return [
        trial
        for part in slices(len(starts), _AT_ONCE)
        for trial in descend_each(problem, np.array(starts[part]), _OPERATOR_STEPS, _GAIN, True)
    ]


def _breed(
    problem: Problem,
    centers: F64,
    rng: np.random.Generator,
    how: Breeding,
    history: list[Generation],
) -> Trial:
    """Evolve ``centers`` and fresh starts on a problem in memory, adding to ``history``."""
    population = _operate(
        problem, [centers, *((how.start or plus_plus)(problem, rng) for _ in range(1, how.size))]
    )
    record, failures = math.inf, 0
    for generation in range(how.generations + 1):
        costs = np.array([individual.cost for individual in population])
        best = population[costs.argmin()]
        history.append(Generation(best.cost, float(costs.mean())))
        problem.report("evolution", generation, best.cost)
        failures = 0 if best.cost < record * (1 - _PROGRESS) else failures + 1
        record = best.cost
        hopeless = problem.k == 1 or not 0 < best.cost < math.inf
        is_last = generation == how.generations or stop_requested()
        if hopeless or failures >= how.patience or is_last:
            break
        parents = (population[i] for i in select(costs, how.size - 1, rng))
        population = [best, *_operate(problem, [_mutated(problem, p, how, rng) for p in parents])]
    return descend_each(problem, best.centers[None], _STEPS, _GAIN, True)[0]


def evolve(
    problem: Problem, rng: np.random.Generator, how: Breeding, max_iter: int, tol: float
) -> Evolved:
    """Evolve on a coreset, and descend on all rows."""
    history: list[Generation] = []

    def breed(rows: Problem, centers: F64, rng: np.random.Generator, share: float) -> Trial:
        # Noise gives every generation some gain, so patience alone would never end the search.
        most = how.patience * share / (1 - share) if share < 1 else math.inf
        shortened = how._replace(generations=math.ceil(min(how.generations, most)))
        return _breed(rows, centers, rng, shortened, history)

    solution = search_by(breed, problem, rng, how.start, max_iter, tol)
    return Evolved.extending(solution, history=history)
