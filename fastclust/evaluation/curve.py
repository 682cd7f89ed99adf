"""The cost for rising k at one m, with each fit started from a neighbour's centres."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus, rows_to_add
from fastclust.solvers.medoids.solver import medoids
from fastclust.solvers.search.population import improve
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I64

LOOK_AHEAD, _DRAWS = 3, 16
_GUIDED_EFFORT = 0.25


class Fit(NamedTuple):
    centers: Any
    cost: float
    """On the curve's ``coreset``."""
    rows: I64 | None = None
    """For medoids, which rows they are."""


def has_room(problem: Problem, k: int) -> bool:
    """Whether at least ``k`` rows are kept."""
    data = problem.data
    return k <= data.shape[0] and (not data.counts_rows or k + problem.m <= data.total_weight)


def _grow(problem: Problem, centers: F64, rng: np.random.Generator) -> F64:
    """Add centres greedily until there are ``problem.k``."""
    rows = np.zeros(problem.k - len(centers), np.int64)
    added = rows_to_add(problem, centers, _DRAWS, rng)
    rows[: len(added)] = added
    return np.vstack([centers, problem.centers_at(rows)])


def _free_fit(
    problem: Problem, fewer: Fit | None, guide: Fit | None, rng: np.random.Generator
) -> Fit:
    start = _grow(problem, fewer.centers, rng) if fewer else plus_plus(problem, rng)
    if guide and problem.evaluate(guide.centers).cost < problem.evaluate(start).cost:
        start = guide.centers
    trial = improve(problem, start, rng, _GUIDED_EFFORT if guide else 1.0)
    return Fit(trial.centers, trial.cost)


def _medoid_fit(
    problem: Problem, fewer: Fit | None, guide: Fit | None, rng: np.random.Generator
) -> Fit:
    start = guide.rows if guide else None
    if start is None and fewer and fewer.rows is not None:
        # Any rows will do as the new ones, since the first swaps put them right.
        new = np.setdiff1d(problem.data.draw_rows(4 * problem.k, rng), fewer.rows)
        rows = np.append(fewer.rows, rng.permutation(new))[: problem.k]
        start = rows if len(rows) == problem.k else None
    solution = medoids(problem, rng, _GUIDED_EFFORT**2 if guide else _GUIDED_EFFORT, start)
    return Fit(solution.centers, solution.cost, solution.medoids)


class Curve(NamedTuple):
    coreset: Problem
    fits: dict[int, Fit]

    def bends(self) -> dict[int, float]:
        """The fall in cost on the way to each k, over the steepest of the next few falls.

        Falls are slopes on logarithmic axes, where data without clusters gives a straight line.
        """
        ks, costs = list(self.fits), np.array([fit.cost for fit in self.fits.values()])
        if not costs.all():  # there are only so many distinct rows
            return {ks[int(costs.argmin())]: math.inf}
        with np.errstate(invalid="ignore"):  # costs that overflow
            falls = np.fmax(-np.diff(np.log(costs)) / np.diff(np.log(ks)), 1e-3)
            return {
                k: float(falls[i] / falls[i + 1 : i + 1 + LOOK_AHEAD].max())
                for i, k in enumerate(ks[1:-1])
            }


def curve(
    problem: Problem, ks: list[int], free: bool, rng: np.random.Generator, guide: Curve | None
) -> Curve:
    """Fit ``free`` centres, or medoids, for each ascending k that has room.

    ``guide`` is the curve of another m. Starting from its centres saves most of the search.
    """
    ks = [k for k in ks if has_room(problem, k)]
    largest = problem.replace(k=max(ks, default=1))
    # The search for medoids makes coresets of its own, led by the rows that it starts from.
    coreset = draw_coreset(largest, rng, coreset_size(largest.k)) if free else problem
    fits: dict[int, Fit] = {}
    fit = None
    for k in ks:
        hint, small = guide.fits.get(k) if guide else None, coreset.replace(k=k, report=silent)
        fit = fits[k] = (_free_fit if free else _medoid_fit)(small, fit, hint, rng)
        problem.report(f"m={problem.m:.8g}", k, fit.cost)
    return Curve(coreset, fits)
