"""Medoids on all rows, in a few passes over any storage."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastclust.data import Block
from fastclust.engine.descent import far_kept_rows
from fastclust.engine.problem import Problem, Solution
from fastclust.engine.trimming import Track
from fastclust.metrics import Cut, Metric
from fastclust.metrics.base import slices
from fastclust.solvers.discrete.choice import HUGE, powered
from fastclust_kernels.arrays import F64, I64

_VALUES = 2**20
_WITNESSES = 128
_NOMINEES = {1: 20, 16: 6, 256: 6}
"""How many rows to nominate from every so many: steps of several lengths, for dense clusters."""
_ROUNDS, _LEAST_GAIN = 6, 1e-4


def settle(problem: Problem, rows: I64) -> tuple[I64, Solution]:
    """Evaluate medoids on all rows, after moving any that serves none onto a far kept row."""
    solution = problem.evaluate(problem.centers_at(rows))
    while len(empty := solution.empty) and solution.cost > 0:
        moved, far = rows.copy(), far_kept_rows(problem, solution, len(empty))
        moved[empty[: len(far)]] = far
        trial = problem.evaluate(problem.centers_at(moved))
        if not trial.cost < solution.cost:
            break
        rows, solution = moved, trial
    if solution.cost >= HUGE:  # the search could not tell such costs apart
        raise ValueError(
            "X has kept rows so far from their centres that the cost overflows. "
            "Rescale X, or raise n_outliers to drop them."
        )
    return rows, solution


def _clusters(block: Block, track: Track, power: int, cut: Cut) -> Iterator[tuple[int, I64, F64]]:
    """Each cluster's kept rows in this block, a bounded number at a time, and their weights."""
    tracker = track(block)
    tracker.refresh(block)
    tracker.tally(block, power, cut)
    labels, weights = tracker.counted.copy(), block.weights_at(np.arange(block.n))
    if 0 <= (boundary := cut.row - block.start) < block.n:
        labels[boundary], weights[boundary] = tracker.labels[boundary], cut.kept
    labels[weights == 0] = -1
    order = np.argsort(labels, kind="stable")
    ends = np.searchsorted(labels[order], np.arange(tracker.k + 1))
    for cluster in range(tracker.k):
        members = order[ends[cluster] : ends[cluster + 1]]
        for part in slices(len(members), _VALUES // max(_WITNESSES, block.X.shape[1])):
            yield cluster, members[part], weights[members[part]]


def _shortlist(rows: I64, scores: F64) -> tuple[I64, F64]:
    order = np.lexsort((rows, scores))
    lanes = [order[rows[order] % every == 0][:count] for every, count in _NOMINEES.items()]
    best = np.unique(np.concatenate(lanes))
    return rows[best], scores[best]


def _nominate(
    block: Block, track: Track, metric: Metric, power: int, cut: Cut, witnesses: list[Any]
) -> list[tuple[int, I64, F64]]:
    """The rows that are closest to their cluster's witnesses."""
    found = []
    for cluster, rows, _ in _clusters(block, track, power, cut):
        scores = powered(metric.distances(block.X[rows], witnesses[cluster]), power).sum(axis=1)
        found.append((cluster, *_shortlist(rows + block.start, scores)))
    return found


def _judge(
    block: Block, track: Track, metric: Metric, power: int, cut: Cut, nominees: list[Any]
) -> F64:
    """What each cluster's kept rows would pay to each of its nominees."""
    totals = np.zeros((len(nominees), 1 + sum(_NOMINEES.values())))
    for cluster, rows, weights in _clusters(block, track, power, cut):
        costs = powered(metric.distances(block.X[rows], nominees[cluster]), power)
        totals[cluster, : costs.shape[1]] += np.einsum("i,ij->j", weights, costs)
    return totals


def _witnesses(coreset: Problem, centers: Any, rng: np.random.Generator) -> list[Any]:
    """For each cluster, rows of the coreset drawn evenly by weight; its centre if it has none."""
    labels = coreset.labels(coreset.evaluate(centers))
    weights = coreset.data.whole().weights_at(np.arange(len(labels)))
    witnesses = [centers[j : j + 1] for j in range(len(centers))]
    for cluster in range(len(centers)):
        if len(rows := np.flatnonzero((labels == cluster) & (weights > 0))):
            ends = np.cumsum(weights[rows])
            marks = (np.arange(_WITNESSES) + rng.random()) / _WITNESSES * ends[-1]
            witnesses[cluster] = coreset.centers_at(rows[np.searchsorted(ends[:-1], marks)])
    return witnesses


def _elect(problem: Problem, rows: I64, solution: Solution, witnesses: list[Any]) -> I64:
    """Replace each medoid by the nominee that serves its cluster best."""
    view = problem.tracking(solution.centers), problem.metric, problem.power, solution.cut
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
    problem: Problem,
    rows: I64,
    solution: Solution,
    coreset: Problem,
    rng: np.random.Generator,
    effort: float,
) -> tuple[I64, Solution]:
    """Move each medoid to a more central row of its cluster, while that pays.

    The first round nominates the rows closest to a sample of the cluster, and the later ones the
    rows closest to the medoid. Nominees are judged on all kept rows, so the cost never rises.
    """
    witnesses = _witnesses(coreset, solution.centers, rng)
    for step in range(math.ceil(_ROUNDS * max(1.0, effort))):
        moved, trial = settle(problem, _elect(problem, rows, solution, witnesses))
        enough = step > 0 and trial.cost >= solution.cost * (1 - _LEAST_GAIN / effort)
        if trial.cost < solution.cost:
            rows, solution = moved, trial
        problem.report("recentring", step + 1, solution.cost)
        if enough:
            break
        witnesses = np.split(solution.centers, problem.k)
    return rows, solution
