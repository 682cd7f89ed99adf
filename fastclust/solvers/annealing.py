"""Simulated annealing for k-means (Kirkpatrick, Gelatt and Vecchi 1983).

It cools twice, because its two moves have prices of different orders. First whole centres jump,
at temperatures that are a share of one cluster's cost; a few Lloyd steps follow each jump that is
taken. Then single rows wander, at temperatures that are a share of one row's cost. Pricing a jump
takes O(n d) and pricing a row O(d). The best state seen is kept; there is no other guarantee.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution
from fastclust.solvers.relocation import kept_sizes, kept_weights, propose_jumps
from fastclust.solvers.search.compiled import Trial, descend_each
from fastclust.solvers.stochastic import search_by
from fastclust.support.stopping import until_stopped
from fastclust.support.work import SCALAR, rows_per_call, tables
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.search.anneal import jump, wander

_COLDEST = 0.01  # of the first temperature: below it hardly a move is taken
# Each of these buys a lower cost with time.
_OFFERS, _TAKEN = 3.0, 0.15  # jumps for each centre, after which a temperature ends
_SWEEPS = 6  # over the rows, at each temperature
_CHOICES = 4  # the nearest clusters that a row may be offered
_STEPS_AFTER_JUMP, _STEPS, _GAIN = 4, 100, 1e-5  # limits of the descents
_OFFERS_PER_CALL = 16  # those after the one that is taken are drawn in vain


class Schedule(NamedTuple):
    temperature: float
    cooling: float

    def levels(self) -> F64:
        count = 1 + int(math.log(_COLDEST) / math.log(self.cooling))
        return self.temperature * self.cooling ** np.arange(count, dtype=np.float64)


class Stage(NamedTuple):
    """What happened at one temperature."""

    move: str
    """Either "jump" or "row"."""
    temperature: float
    acceptance: float
    cost: float
    """The cost of the state at the end, which may be higher than before."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Annealed(Solution):
    history: list[Stage]


def _local_optimum(problem: Problem, centers: F64) -> Trial:
    return descend_each(problem, centers[None], _STEPS, _GAIN, single_moves=True)[0]


def _cool_centers(
    problem: Problem, best: Trial, rng: np.random.Generator, effort: float, levels: F64
) -> tuple[Trial, list[Stage]]:
    block, state, stages = problem.data.whole(), best, []
    quota = math.ceil(effort * _OFFERS * (problem.k + 4))
    batch = min(_OFFERS_PER_CALL, rows_per_call(SCALAR * block.X.size))
    for level in until_stopped(levels):
        temperature, offered, taken = level * best.cost / problem.k, 0, 0
        while offered < quota and taken < effort * _TAKEN * (problem.k + 10) and best.cost > 0:
            movers, targets = propose_jumps(problem, state, batch, rng)
            centers = state.centers.copy()
            position, _ = jump(
                block.X, block.weights, state.labels, state.first, state.threshold,
                kept_sizes(problem, state), movers, targets,
                rng.exponential(temperature, len(movers)), centers,
            )  # fmt: skip
            offered += batch if position < 0 else position + 1
            if position >= 0:
                (state,), taken = (
                    descend_each(problem, centers[None], _STEPS_AFTER_JUMP, _GAIN),
                    taken + 1,
                )
                best = state if state.cost < best.cost else best
        stages.append(Stage("jump", float(temperature), taken / max(1, offered), state.cost))
        problem.report("annealing centres", len(stages), best.cost)
    return _local_optimum(problem, best.centers), stages


def _nearest_few(problem: Problem, centers: F64) -> I32:
    X, count = problem.data.whole().X, min(_CHOICES, problem.k)
    nearest = np.empty((len(X), count), np.int32)
    for rows in tables(len(X), problem.k):
        table = problem.metric.distances(X[rows], centers)
        nearest[rows] = np.argpartition(table, count - 1, axis=1)[:, :count]
    return nearest


def _cool_rows(
    problem: Problem, start: Trial, rng: np.random.Generator, effort: float, levels: F64
) -> tuple[Trial, list[Stage]]:
    block, stages = problem.data.whole(), []
    rows = np.flatnonzero(kept_weights(problem, start))
    labels, sizes, means = start.labels.copy(), kept_sizes(problem, start), start.centers.copy()
    choices, cost = _nearest_few(problem, means), start.cost
    for level in until_stopped(levels):
        temperature = level * start.cost / sizes.sum()
        sweeps, moves = math.ceil(effort * _SWEEPS), 0
        for _ in range(sweeps):
            offers = choices[rows, rng.integers(choices.shape[1], size=len(rows))]
            allowances = rng.exponential(temperature, len(rows))
            count, change = wander(
                block.X, block.weights, rows, offers, allowances, labels, sizes, means
            )
            moves, cost = moves + count, cost + change
        stages.append(Stage("row", float(temperature), moves / (sweeps * len(rows)), cost))
        problem.report("annealing rows", len(stages), cost)
    return _local_optimum(problem, means), stages


def anneal(
    problem: Problem,
    rng: np.random.Generator,
    start: Start | None,
    schedule: Schedule,
    max_iter: int,
    tol: float,
    effort: float,
) -> Annealed:
    """Anneal on a coreset, and descend on all rows."""
    history: list[Stage] = []

    def cool_twice(rows: Problem, centers: F64, rng: np.random.Generator, share: float) -> Trial:
        best = _local_optimum(rows, centers)
        for cool in (_cool_centers, _cool_rows):
            if rows.k > 1 and 0 < best.cost < math.inf:
                trial, stages = cool(rows, best, rng, share * effort, schedule.levels())
                best = trial if trial.cost < best.cost else best
                history.extend(stages)
        return best

    solution = search_by(cool_twice, problem, rng, start, max_iter, tol, effort)
    return Annealed.extending(solution, history=history)
