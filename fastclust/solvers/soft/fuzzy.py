"""Fuzzy c-means (Bezdek 1981), without the rows farthest from their nearest centres.

A pass takes O(n k d) time and O(n) memory. Rows are dropped by plain distance, so the rows that
enter no sum are the very ones that get the label -1.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastclust.engine.coreset import coreset_around, coreset_size
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.soft.alternation import Moments, Sweeper, alternate, around
from fastclust.solvers.soft.starts import Starts
from fastclust.support.stopping import until_stopped
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.distance.components import Components
from fastclust_kernels.layout import COST

FALLING = tuple(1.0 + 0.5**halvings for halvings in range(8))
"""Exponents from 2 downwards. On round noise, centres merge unless it is below d / (d - 2)."""
_TOUCHING = 0.25
"""Centres this close, in a column's standard deviations, have merged. They close in slowly, so a
smaller value would need many more passes to see it."""
_LEAST_TOL = 1e-26  # shifts this small are rounding


class _Centers(NamedTuple):
    means: F64
    fuzziness: float

    @property
    def components(self) -> Components:
        return around(self.means, self.fuzziness)

    def ahead(self, earlier: "_Centers", share: float) -> "_Centers":
        return self._replace(means=self.means + share * (self.means - earlier.means))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Fuzzy(Solution):
    """Its cost, cut and sums are those of giving each row wholly to its nearest centre."""

    fuzziness: float
    merged: I64
    """For each centre, the first of those that it has merged with, or else itself."""

    @property
    def distinct(self) -> int:
        """How many centres are nearest to some row, if those that merged count once."""
        return len(np.unique(np.delete(self.merged, self.empty)))

    @property
    def collapsed(self) -> bool:
        """Whether clusters were lost, and not for want of distinct rows."""
        return self.distinct < len(self.merged) and self.cost > 0


def objective(problem: Problem, centers: F64, fuzziness: float) -> float:
    """The kept rows' squared distances to all centres, times membership ** fuzziness."""
    return Sweeper(problem).moments(around(centers, fuzziness)).cost


def _hubs(problem: Problem, centers: F64, clusters: Solution) -> I64:
    """Point each centre to the widest of the ``clusters`` whose centre it touches."""
    (k, d), sizes = centers.shape, clusters.sizes
    variances = clusters.sums[:, COST] / np.where(sizes > 0, d * sizes, math.inf)
    radii, hubs = _TOUCHING * np.sqrt(np.maximum(variances, 0.0)), np.arange(k)
    for some in tables(k, k):
        touched = np.where(problem.metric.distances(centers[some], centers) < radii, radii, 0.0)
        hubs[some] = np.where(touched.any(axis=1), touched.argmax(axis=1), hubs[some])
    return hubs


def _merged(problem: Problem, solution: Solution) -> I64:
    k, hubs = len(solution.centers), _hubs(problem, solution.centers, solution)
    for _ in range(k.bit_length()):  # follow the pointers to their ends
        hubs = hubs[hubs]
    _, firsts, groups = np.unique(hubs, return_index=True, return_inverse=True)
    return firsts[groups]


class _Limits(NamedTuple):
    max_iter: int
    tol: float
    start_is_apart: bool
    """Centres from k-means are, so those that touch have merged. Random ones may yet part."""


def _descend(
    problem: Problem, start: F64, fuzziness: float, limits: _Limits, on_trial: bool
) -> Fuzzy | None:
    """An exponent that is ``on_trial`` gives None, as soon as it is seen to lose clusters."""
    (max_iter, tol, start_is_apart), failed = limits, False
    first = problem.evaluate(start) if on_trial and start_is_apart else None

    def update(model: _Centers, moments: Moments) -> tuple[_Centers, bool]:
        nonlocal failed
        shift = float(np.square(moments.means - model.means).sum())
        spread = moments.cost / start.shape[1]
        settled = shift * float(moments.masses.sum()) <= max(tol, _LEAST_TOL) * spread
        if first and not settled:
            failed = bool((_hubs(problem, moments.means, first) != np.arange(len(start))).any())
        return _Centers(moments.means, fuzziness), settled or failed

    model, n_iter, _ = alternate(
        Sweeper(problem), _Centers(start, fuzziness), update, max_iter,
        objective=lambda _, moments: moments.cost,
    )  # fmt: skip
    if failed:
        return None
    solution = problem.evaluate(model.means)
    merged = _merged(problem, solution)
    fit = Fuzzy.extending(solution, n_iter=n_iter, fuzziness=fuzziness, merged=merged)
    return None if on_trial and fit.collapsed else fit


def _run(
    problem: Problem,
    start: F64,
    rng: np.random.Generator,
    exponents: Sequence[float],
    limits: _Limits,
) -> Fuzzy:
    """Descend from ``start`` with the first of ``exponents`` that keeps the clusters, or the last.

    Large data first tries each on a coreset, where a failure costs little, and goes on from there.
    """
    size, coreset = coreset_size(problem.k), None
    if len(exponents) > 1 and problem.data.shape[0] > 4 * size:
        coreset = coreset_around(problem, problem.evaluate(start), size, rng)
    for fuzziness in exponents[:-1]:
        centers = start
        if coreset:
            if not (fit := _descend(coreset, start, fuzziness, limits, True)):
                continue
            centers = fit.centers
        if fit := _descend(problem, centers, fuzziness, limits, True):
            return fit
    fit = _descend(problem, start, exponents[-1], limits, False)
    assert fit is not None
    return fit


def fuzzy_c_means(
    problem: Problem,
    rng: np.random.Generator,
    starts: Starts,
    exponents: Sequence[float],
    max_iter: int,
    tol: float,
) -> Fuzzy:
    """Return the run of least objective. The first run chooses the exponent for all of them."""
    fits: list[Fuzzy] = []
    for start in until_stopped(starts.centers(problem, rng)):
        allowed = (fits[0].fuzziness,) if fits else exponents
        fits.append(_run(problem, start, rng, allowed, _Limits(max_iter, tol, starts.by_k_means)))
    if len(exponents) > 1:
        fits = [fit for fit in fits if not fit.collapsed] or fits
    if len(fits) > 1:
        fits.sort(key=lambda fit: objective(problem, fit.centers, fit.fuzziness))
    return fits[0]
