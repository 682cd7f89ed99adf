"""Simulated annealing for k-means (Kirkpatrick, Gelatt and Vecchi 1983).

It cools twice, because its two moves have prices of different orders. First whole centres jump,
at temperatures that are a share of one cluster's cost; a few Lloyd steps follow each jump that is
taken. Then single rows wander, at temperatures that are a share of one row's cost. Pricing a jump
takes O(n d) and pricing a row O(d). The best state seen is kept; there is no other guarantee.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclust.backends import Trial
from fastclust.engine.descent import descend_each
from fastclust.engine.problem import Problem
from fastclust.solvers.relocation import kept_sizes, propose_jumps
from fastclust.support.work import slices
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.search.anneal import jump, wander

_HOT_JUMP, _HOT_ROW, _COLDEST = 1.0, 1.0, 0.01
_OFFERS, _TAKEN = 3.0, 0.15  # at one temperature, for each centre
_SWEEPS, _CHOICES = 6, 4
_RELAX, _STEPS, _GAIN = 4, 100, 1e-5
_WORK_PER_CALL = 10**8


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


def _settle(problem: Problem, centers: F64) -> Trial:
    return descend_each(problem, centers[None], _STEPS, _GAIN, single_moves=True)[0]


def _cool_centers(
    problem: Problem, best: Trial, rng: np.random.Generator, effort: float, levels: F64
) -> tuple[Trial, list[Stage]]:
    block, state, stages = problem.data.whole(), best, []
    quota = math.ceil(effort * _OFFERS * (problem.k + 4))
    batch = max(1, min(16, _WORK_PER_CALL // block.X.size))
    for level in levels:
        temperature, offered, taken = _HOT_JUMP * level * best.cost / problem.k, 0, 0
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
                (state,), taken = descend_each(problem, centers[None], _RELAX, _GAIN), taken + 1
                best = state if state.cost < best.cost else best
        stages.append(Stage("jump", float(temperature), taken / max(1, offered), state.cost))
        problem.report("annealing centres", len(stages), best.cost)
    return _settle(problem, best.centers), stages


def _nearest_few(problem: Problem, centers: F64) -> I32:
    X, count = problem.data.whole().X, min(_CHOICES, problem.k)
    nearest = np.empty((len(X), count), np.int32)
    for rows in slices(len(X), 2**20 // problem.k):
        table = problem.metric.distances(X[rows], centers)
        nearest[rows] = np.argpartition(table, count - 1, axis=1)[:, :count]
    return nearest


def _cool_rows(
    problem: Problem, start: Trial, rng: np.random.Generator, effort: float, levels: F64
) -> tuple[Trial, list[Stage]]:
    block, stages = problem.data.whole(), []
    rows = np.flatnonzero(start.first <= start.threshold)
    rows = rows[block.weights_at(rows) > 0]
    labels, sizes, means = start.labels.copy(), kept_sizes(problem, start), start.centers.copy()
    choices, cost = _nearest_few(problem, means), start.cost
    for level in levels:
        temperature = _HOT_ROW * level * start.cost / sizes.sum()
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
    return _settle(problem, means), stages


def anneal(
    problem: Problem,
    centers: F64,
    rng: np.random.Generator,
    effort: float,
    schedule: Schedule,
    history: list[Stage],
) -> Trial:
    """Anneal from ``centers`` on a problem in memory, and add the stages to ``history``."""
    best = _settle(problem, centers)
    for cool in (_cool_centers, _cool_rows):
        if problem.k > 1 and 0 < best.cost < math.inf:
            trial, stages = cool(problem, best, rng, effort, schedule.levels())
            best = trial if trial.cost < best.cost else best
            history += stages
    return best
