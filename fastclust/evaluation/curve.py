"""The cost and the silhouette by k at one m, with each fit started from a neighbour's centres."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus, rows_to_add
from fastclust.solvers.medoids.solver import medoids
from fastclust.solvers.search.growth import grow_and_refine
from fastclust.solvers.search.plan import Method, Shape, make_plan
from fastclust.solvers.search.population import improve
from fastclust.solvers.search.solver import search
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.layout import FARTHEST

LOOK_AHEAD, _DRAWS = 3, 16
WIDE = 32
"""From more columns than this, each k is reached by splitting clusters, and fewer are tried."""
_GUIDED_EFFORT, _GROWTH_EFFORT = 0.25, 0.5
_ORDINARY = 1.75
"""Rows within so many times the kept rows' mean distance hardly move centres, in or out."""
_RIVALS = 4  # the nearest centres, among which the silhouette looks for the next best cluster
_UNSCORED = 0.1
"""The share of the kept weight, the farthest, that the silhouette leaves out."""


class Fit(NamedTuple):
    centers: Any
    distances: F64
    """Of the curve's rows, to their nearest centres."""
    silhouette: float
    rows: I64 | None = None
    """For medoids, which rows they are."""


def has_room(problem: Problem, k: int) -> bool:
    """Whether at least ``k`` rows are kept."""
    data = problem.data
    return k <= data.shape[0] and (not data.counts_rows or k + problem.m <= data.total_weight)


def trimmed_sum(problem: Problem, distances: F64) -> float:
    """The cost of a problem's rows at these distances from their centres."""
    weights = problem.data.row_weights
    kept = Cut.among(distances, weights, problem.m).kept_weights(distances, weights)
    with np.errstate(over="ignore"):
        return float((kept[kept > 0] * distances[kept > 0] ** problem.power).sum())


def _measured(problem: Problem, centers: Any, rows: I64 | None = None) -> Fit:
    """Add the distances, and the silhouette (Rousseeuw 1987) of squared distances.

    That needs no pairs of rows: a row's mean squared distance to a cluster's rows is its squared
    distance to their mean, plus their variance.
    """
    k, weights = problem.k, problem.data.row_weights
    distances, nearest = problem.metric.nearest(problem.data.whole().X, centers, min(k, _RIVALS))
    first, labels = distances[:, 0].copy(), nearest[:, 0]
    if k == 1:
        return Fit(centers, first, math.nan, rows)
    kept = Cut.among(first, weights, problem.m).kept_weights(first, weights)
    squares = np.square(np.minimum(distances, FARTHEST))
    sizes, counts = np.bincount(labels, kept, k), np.bincount(labels, kept > 0, k)[labels]
    variances = np.bincount(labels, kept * squares[:, 0], k) / np.where(sizes > 0, sizes, 1.0)
    means = squares + variances[nearest]
    own, other = means[:, 0] * counts / np.maximum(counts - 1, 1), means[:, 1:].min(axis=1)
    scores = np.where(counts > 1, other - own, 0.0) / np.maximum(np.maximum(own, other), 1e-300)
    cut = Cut.among(first, weights, problem.m + _UNSCORED * problem.kept_weight)
    score = np.average(scores, weights=cut.kept_weights(first, weights))
    return Fit(centers, first, float(score), rows)


def _with_more(problem: Problem, centers: F64, rng: np.random.Generator) -> F64:
    """Add centres greedily until there are ``problem.k``."""
    rows = np.zeros(problem.k - len(centers), np.int64)
    added = rows_to_add(problem, centers, _DRAWS, rng)
    rows[: len(added)] = added
    return np.vstack([centers, problem.centers_at(rows)])


def _free_fit(
    problem: Problem, fewer: Fit | None, guide: Fit | None, rng: np.random.Generator
) -> Fit:
    shape = Shape.of(problem)
    if make_plan(shape).method is Method.MERGING:
        return _measured(problem, search(problem, rng, effort=_GROWTH_EFFORT).centers)
    if shape.d > WIDE and shape.power == 2 and (known := guide or fewer):
        plan = make_plan(shape, _GROWTH_EFFORT, Method.GROWTH)
        centers, _ = grow_and_refine(problem, lambda *_: known.centers, rng, plan, _GROWTH_EFFORT)
        return _measured(problem, problem.admissible(centers))
    start = _with_more(problem, fewer.centers, rng) if fewer else plus_plus(problem, rng)
    if guide and trimmed_sum(problem, guide.distances) < problem.evaluate(start).cost:
        start = guide.centers
    centers = improve(problem, start, rng, _GUIDED_EFFORT if guide else 1.0).centers
    return _measured(problem, problem.admissible(centers))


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
    return _measured(problem, solution.centers, solution.medoids)


class Curve:
    """Fits of ``free`` centres, or of medoids, to rows in memory.

    ``guide`` is the curve of another m on the same rows. Its centres save most of the search. For
    wide rows they are kept as they are, if only ordinary rows lie between the two cuts.
    """

    def __init__(
        self, problem: Problem, free: bool, rng: np.random.Generator, guide: "Curve | None" = None
    ) -> None:
        self.problem, self._free, self._rng, self._guide = problem, free, rng, guide
        self.fits: dict[int, Fit] = {}
        self.costs: dict[int, float] = {}

    @property
    def ks(self) -> list[int]:
        return sorted(self.fits)

    def at(self, m: float) -> "Curve":
        """The curve of another m, through the same k."""
        if m == self.problem.m:
            return self
        other = Curve(self.problem.replace(m=m), self._free, self._rng, self)
        if self.problem.data.width > WIDE:
            # For every k or for none, since a mix of closer and rougher fits would bend the curve.
            ks = [k for k in self.ks if has_room(other.problem, k)]
            costs = {k: trimmed_sum(other.problem, self.fits[k].distances) for k in ks}
            each = (abs(costs[k] - self.costs[k]) / abs(m - self.problem.m) for k in ks)
            usual = (self.costs[k] / self.problem.kept_weight for k in ks)
            factor = _ORDINARY**self.problem.power
            if 2 * sum(a <= factor * b for a, b in zip(each, usual, strict=True)) > len(ks):
                other.fits, other.costs = {k: self.fits[k] for k in ks}, costs
        return other.add(self.ks)

    def add(self, ks: Iterable[int]) -> "Curve":
        """Fit each k that is new and has room."""
        guide, solve = self._guide, _free_fit if self._free else _medoid_fit
        for k in sorted({k for k in ks if has_room(self.problem, k)} - self.fits.keys()):
            problem = self.problem.replace(k=k, report=silent)
            fewer = self.fits.get(max((j for j in self.fits if j < k), default=0))
            fit = self.fits[k] = solve(problem, fewer, guide.fits[k] if guide else None, self._rng)
            self.costs[k] = trimmed_sum(problem, fit.distances)
            self.problem.report(f"m={problem.m:.8g}", k, problem.published_cost(self.costs[k]))
        return self

    def bends(self) -> dict[int, float]:
        """The fall in cost on the way to each k, over the steepest of the next few falls.

        Falls are slopes on logarithmic axes, where data without clusters gives a straight line.
        """
        ks = self.ks
        costs = np.array([self.costs[k] for k in ks])
        if not costs.all():  # there are only so many distinct rows
            return {ks[int(costs.argmin())]: math.inf}
        with np.errstate(invalid="ignore"):  # costs that overflow
            falls = np.fmax(-np.diff(np.log(costs)) / np.diff(np.log(ks)), 1e-3)
            return {
                k: float(falls[i] / falls[i + 1 : i + 1 + LOOK_AHEAD].max())
                for i, k in enumerate(ks[1:-1])
            }

    def silhouettes(self) -> dict[int, float]:
        return {k: self.fits[k].silhouette for k in self.ks if k > 1}
