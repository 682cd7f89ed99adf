"""Better medoids from all rows, in a few passes over any storage.

A cluster's best medoid would take all its pairs of rows to find. Instead one pass *nominates* the
rows that are closest to a few *witnesses*, which stand for the cluster, and a second finds what
each nominee would cost the whole cluster.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclust.backends import Cut
from fastclust.data import Block, InMemory
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.repair import check_cost, evaluate_repaired
from fastclust.engine.solution import Solution
from fastclust.metrics import Metric
from fastclust.solvers.grouping import by_label
from fastclust.support.stopping import until_stopped
from fastclust.support.work import stripe_count, tables
from fastclust_kernels.arrays import F64, I64, frozen
from fastclust_kernels.distance.table import column_costs, row_costs
from fastclust_kernels.layout import HIGHEST_COST

_WITNESSES = 128  # for each cluster: more nominate better, and slow the first pass
_NOMINEES = {1: 20, 16: 6, 256: 6}
"""The best 20 of all rows, the best 6 of every 16th, and so on. In a dense cluster the closest rows
all lie next to the medoid, and the thinned ones offer it longer steps.
The keys must be powers of two."""
_ROUNDS, _LEAST_GAIN = 6, 1e-4  # at most, and the share of the cost that earns another


@dataclasses.dataclass(frozen=True, kw_only=True)
class Medoids(Solution):
    medoids: I64
    """The rows at which the centres stand."""


def evaluate_medoids(problem: Problem, rows: I64) -> Medoids:
    """Evaluate medoids on all rows, after moving any that serves none onto a far kept row."""
    rows = rows.copy()
    solution = evaluate_repaired(problem, problem.centers_at(rows), rows)
    check_cost(solution.cost, HIGHEST_COST)  # the search could not tell such costs apart
    return Medoids.extending(solution, medoids=rows)


def _clusters(
    block: Block, assign: Assign, cut: Cut, k: int
) -> Iterator[tuple[int, I64, Any, F64]]:
    """The numbers, values and weights of each cluster's kept rows, a bounded number at a time."""
    labels, boundary = assign(block).labels(cut), cut.counted_from(block.start).row
    if len(block.weights):
        labels[block.weights == 0] = -1
    (ends, order), rows = by_label(labels + 1, k + 1), InMemory(block.X)
    for cluster in range(k):
        members = order[ends[cluster + 1] : ends[cluster + 2]].astype(np.int64)
        for part in (members[at] for at in tables(len(members), max(_WITNESSES, block.X.shape[1]))):
            weights = block.weights_at(part)
            weights[part == boundary] = cut.kept
            yield cluster, part, rows.take(part), weights


def _shortlist(rows: I64, scores: F64) -> tuple[I64, F64]:
    lanes = []
    for every, count in _NOMINEES.items():
        lane = np.flatnonzero(rows & (every - 1) == 0)  # a remainder takes ten times as long
        if len(lane) > count:  # only the best are worth sorting
            lane = lane[scores[lane] <= np.partition(scores[lane], count)[count]]
        lanes.append(lane[np.lexsort((rows[lane], scores[lane]))[:count]])
    best = np.unique(np.concatenate(lanes))
    return rows[best], scores[best]


def _nominate(
    block: Block, assign: Assign, metric: Metric, power: int, cut: Cut, witnesses: list[Any]
) -> list[tuple[int, I64, F64]]:
    """The rows that are closest to their cluster's witnesses."""
    found = []
    for cluster, rows, X, _ in _clusters(block, assign, cut, len(witnesses)):
        scores = np.empty(len(rows))
        row_costs(frozen(metric.distances(X, witnesses[cluster])), power, scores)
        found.append((cluster, *_shortlist(rows + block.start, scores)))
    return found


def _judge(
    block: Block, assign: Assign, metric: Metric, power: int, cut: Cut, nominees: list[Any]
) -> F64:
    """What each cluster's kept rows would pay to each of its nominees."""
    totals = np.zeros((len(nominees), 1 + sum(_NOMINEES.values())))
    for cluster, rows, X, weights in _clusters(block, assign, cut, len(nominees)):
        costs = np.zeros((stripe_count(len(rows), 256), len(nominees[cluster])))
        column_costs(frozen(metric.distances(X, nominees[cluster])), weights, power, costs)
        totals[cluster, : costs.shape[1]] += costs.sum(axis=0)
    return totals


def _witnesses(coreset: Problem, centers: Any, rng: np.random.Generator) -> list[Any]:
    """For each cluster, rows of the coreset drawn evenly by weight; its centre if it has none."""
    labels = coreset.labels(coreset.evaluate(centers))
    weights = coreset.data.whole().row_weights
    witnesses = [centers[j : j + 1] for j in range(len(centers))]
    for cluster in range(len(centers)):
        if len(rows := np.flatnonzero((labels == cluster) & (weights > 0))):
            ends = np.cumsum(weights[rows])
            marks = (np.arange(_WITNESSES) + rng.random()) / _WITNESSES * ends[-1]
            witnesses[cluster] = coreset.centers_at(rows[np.searchsorted(ends[:-1], marks)])
    return witnesses


def _elect(problem: Problem, solution: Medoids, witnesses: list[Any]) -> I64:
    """Replace each medoid by the nominee that serves its cluster best."""
    rows = solution.medoids
    view = problem.assigning(solution.centers), problem.metric, problem.power, solution.cut
    named: list[list[tuple[I64, F64]]] = [[] for _ in rows]
    for found in problem.data.map(_nominate, *view, witnesses):
        for cluster, nominees, scores in found:
            named[cluster].append((nominees, scores))
    ballots = [rows[j : j + 1] for j in range(problem.k)]
    for cluster, parts in enumerate(named):
        if parts:
            nominees, _ = _shortlist(*map(np.concatenate, zip(*parts, strict=True)))
            ballots[cluster] = np.append(rows[cluster], nominees)
    centers = problem.centers_at(np.concatenate(ballots))
    ends = np.cumsum([len(ballot) for ballot in ballots])
    totals = problem.total(_judge, *view, np.split(centers, ends[:-1]))
    return np.array([b[t[: len(b)].argmin()] for b, t in zip(ballots, totals, strict=True)])


def recentre(
    problem: Problem, solution: Medoids, coreset: Problem, rng: np.random.Generator, effort: float
) -> Medoids:
    """Move each medoid to a more central row of its cluster, while that pays.

    The first round nominates the rows closest to a sample of the cluster, and the later ones the
    rows closest to the medoid. Nominees are judged on all kept rows, so the cost never rises.
    """
    witnesses = _witnesses(coreset, solution.centers, rng)
    for step in until_stopped(range(math.ceil(_ROUNDS * max(1.0, effort)))):
        trial = evaluate_medoids(problem, _elect(problem, solution, witnesses))
        enough = step > 0 and trial.cost >= solution.cost * (1 - _LEAST_GAIN / effort)
        if trial.cost < solution.cost:
            solution = trial
        problem.report("recentring", step + 1, solution.cost)
        if enough:
            break
        witnesses = np.split(solution.centers, problem.k)
    return solution
