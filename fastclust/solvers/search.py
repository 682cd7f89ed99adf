"""The default solver for free centres: seed, search on a summary, finish on all rows."""

import math
from collections.abc import Callable

import numpy as np

from fastclust.descent import descend
from fastclust.problem import Problem, Solution
from fastclust.seeding import Coverage, plus_plus
from fastclust.solvers.lloyd import Start
from fastclust.summary import summarise, summarise_around, summary_size
from fastclust.trials import Trial, descend_each
from fastclust_kernels.arrays import F64
from fastclust_kernels.trials import shed

Improve = Callable[[Problem, F64, np.random.Generator, float], Trial]
"""A search from given centres on a problem in memory, with a given effort."""

_TRIALS, _DRAWS, _CROWDED_STEPS, _STEPS, _PATIENCE = 2, 4, 3, 30, 4
_GAIN, _DEPTH, _NOISE, _PROGRESS = 3e-4, 0.15, 0.5, 1e-3


def _inhale(problem: Problem, best: Trial, depth: int, rng: np.random.Generator) -> F64:
    coverage = Coverage(problem, best.first, best.threshold)
    rows = coverage.draw(_TRIALS * depth * _DRAWS, rng)
    if not len(rows):
        return np.empty((0, 0, 0))
    homes = best.centers[best.labels[rows]]
    reach = np.where(best.first[rows] < best.threshold, rng.uniform(0.2, 1.0, len(rows)), 1.0)
    candidates = homes + reach[:, None] * (problem.centers_at(rows) - homes)
    gains = coverage.gains(candidates).reshape(-1, _DRAWS)
    chosen = candidates[gains.argmax(axis=1) + np.arange(0, len(rows), _DRAWS)]
    k, d = best.centers.shape
    starts = np.empty((_TRIALS, k + depth, d))
    starts[:, :k], starts[:, k:] = best.centers, chosen.reshape(-1, depth, d)
    return starts


def _exhale(problem: Problem, crowded: list[Trial], rng: np.random.Generator) -> F64:
    size, d = crowded[0].centers.shape
    starts = np.empty((len(crowded), problem.k, d))
    handicaps = np.exp(rng.normal(0.0, _NOISE, (len(crowded), size)))
    handicaps[:, problem.k :] *= 2
    for trial, handicap, out in zip(crowded, handicaps, starts, strict=True):
        shed(
            problem.data.weights, problem.power, trial.centers, trial.labels,
            trial.first, trial.second, trial.threshold, handicap, out,
        )  # fmt: skip
    return starts


def improve(problem: Problem, centers: F64, rng: np.random.Generator, effort: float = 1.0) -> Trial:
    """Search from ``centers`` on a problem in memory."""
    single = problem.power == 2 and problem.source_rows is None
    (best,) = descend_each(problem, centers[None], _STEPS, _GAIN, single)
    depth, failures, step = math.ceil(_DEPTH * problem.k), 0, 0
    while failures < _PATIENCE * effort:
        starts = _inhale(problem, best, depth, rng)
        if not len(starts):
            break
        starts = _exhale(problem, descend_each(problem, starts, _CROWDED_STEPS, _GAIN), rng)
        trials = descend_each(problem, starts, _STEPS, _GAIN, single)
        trial = min(trials, key=lambda trial: trial.cost)
        if not trial.cost < best.cost * (1 - _PROGRESS):
            failures += depth == 1
            depth = max(1, depth * 2 // 3)
        else:
            failures = 0
        best = trial if trial.cost < best.cost else best
        step += 1
        problem.report("search", step, best.cost)
    return best


def search(
    problem: Problem,
    rng: np.random.Generator,
    start: Start = plus_plus,
    max_iter: int = 300,
    tol: float = 1e-4,
    effort: float = 1.0,
    improve: Improve = improve,
) -> Solution:
    """Find low-cost centres. There is no approximation guarantee."""
    size = summary_size(problem.k, effort)
    summary = summarise(problem, rng, size)
    found = improve(summary, start(summary, rng), rng, effort)
    solution = descend(problem, found.centers, max_iter, tol, tol / 10)
    if solution.cost > 1.2 * found.cost and summary is not problem:
        found = improve(
            summarise_around(problem, solution, size, rng), solution.centers, rng, effort
        )
        again = descend(problem, found.centers, max_iter, tol, tol / 10)
        solution = min(solution, again, key=lambda solution: solution.cost)
    return solution


def polish(problem: Problem, centers: F64, rng: np.random.Generator) -> Solution:
    """Search on from ``centers``. The result never costs more than they do."""
    solution = search(problem, rng, lambda summary, rng: centers)
    if solution.cost > problem.evaluate(centers).cost:
        return descend(problem, centers, least_gain=1e-5)
    return solution
