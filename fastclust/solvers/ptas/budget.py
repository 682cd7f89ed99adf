"""Algorithm 1 under a budget: rounds that grow ever wider, for as long as the budget lasts.

The budget only decides how many rounds there are, so a larger one never gives a worse result.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from fastclust.engine.coreset import draw_coreset
from fastclust.engine.problem import Problem
from fastclust.metrics.lower import PackedRows
from fastclust.solvers.guarantee import Approximation
from fastclust.solvers.ptas.algorithm import algorithm_1
from fastclust.solvers.ptas.beam import Beam, Plan, level_count
from fastclust.solvers.ptas.guarantee import guarantee
from fastclust.support.limits import check_memory, check_work
from fastclust.support.stopping import until_stopped
from fastclust.support.work import EXACT, scan_work
from fastclust_kernels.arrays import F64

_GROWTH = 1.3
"""Of a round's width over the last. Faster growth would leave more of a budget unspent."""
_WIDEST = 2**14
_LARGEST_SUBSET, _LARGEST_SAMPLE = 2**10, 2**14
_DEFAULT_WIDTH = 16
"""The default budget's candidates for each centre and level, at epsilon = 1."""
_CAPS = (1.0, 0.5, 0.35, 0.5)
"""Rounds take these in turn: a low cap suits tight clusters, and a high one wide clusters."""


def _plans(problem: Problem, epsilon: float, levels: int) -> Iterator[Plan]:
    """Ever wider rounds. The first two skip the lower levels, so that any budget pays for one."""
    n, k = problem.data.shape[0], problem.k
    for index in itertools.count(-2):
        width = min(_GROWTH ** min(max(index, 0), 100), _WIDEST)
        # The sizes grow more slowly, and a subset gains nothing by outgrowing a cluster.
        subset = math.ceil(min(4 / epsilon * min(width**0.5, max(1, n / k / 16)), _LARGEST_SUBSET))
        yield Plan(
            sample_size=min(subset * max(16, 2 * k), _LARGEST_SAMPLE),
            subset_size=subset,
            subsets=math.ceil(width),
            width=round(width),
            levels=min(levels, 4 ** (index + 2)) if index < 0 else levels,
            cap=_CAPS[index % len(_CAPS)] if index > 0 else math.inf,
        )


def _spacing(problem: Problem, centers: F64) -> float:
    """The usual distance from one centre to the next, or infinity if there is none."""
    table = problem.metric.distances(centers[:256], centers)
    return float(np.median(table.min(axis=1, where=table > 0, initial=math.inf)))


def _check_budget(coreset: Problem, budget: int, levels: int) -> None:
    (n, d), k = coreset.data.shape, coreset.k
    what, width = f"budget={budget:,}", min(math.sqrt(budget / (k * levels)), _WIDEST)
    way_out = "Lower budget, which by default grows with n_clusters."
    check_work(EXACT * scan_work(max(n, 4096), budget, d), what, way_out)
    check_memory(20.0 * width * (n + k * d) * (k > 1), what, way_out)


def ptas(
    problem: Problem,
    rng: np.random.Generator,
    epsilon: float,
    budget: int | None = None,
    effort: int = 1,
) -> Approximation:
    """Try at most ``max(budget, k)`` candidate centres, each in O(n d) on a coreset of n rows.

    Without a ``budget`` it is ``effort`` times the default.
    The result's ``n_iter`` is the number that were tried.
    """
    coreset = draw_coreset(problem, rng)
    k, levels = problem.k, level_count(coreset)
    if budget is None:
        budget = math.ceil(effort * _DEFAULT_WIDTH * k * levels / max(epsilon, 1 / 64))
    _check_budget(coreset, budget, levels)
    packed = PackedRows(coreset.data.whole().X)
    best, solution, tried, repeats = None, None, 0, 0
    for plan in until_stopped(_plans(coreset, epsilon, levels)):
        if repeats and tried + plan.candidates(k) > budget:
            break
        cap = plan.cap * _spacing(coreset, best.centers) if best else math.inf
        beam = Beam(coreset, packed, plan, cap)
        leaf = algorithm_1(coreset, rng, beam)
        tried, repeats = tried + beam.tried, repeats + 1
        if best is None or leaf.cost < best.cost:
            best, on_all_rows = leaf, problem.evaluate(leaf.centers)
            solution = on_all_rows if not solution or on_all_rows.cost < solution.cost else solution
        problem.report("sampling", repeats, best.cost)
        if beam.complete or best.cost <= 0:
            break
    assert solution is not None
    claim = guarantee(problem, epsilon, beam, repeats, coreset.data.shape != problem.data.shape)
    return Approximation.extending(solution, n_iter=tried, guarantee=claim)
