"""k-means under limits on each cluster's kept weight, with or without linked rows.

1. Let rows be split, and search for centres on a sample, from those that ``balanced`` gives.
2. Descend on ever larger samples, each from the centres and prices of the one before.
3. If that splits a row or a group, or ignores a cannot-link, descend with whole ones.

There is no approximation guarantee.
"""

import numpy as np

from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.descent import Descent
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution
from fastclust.links import BudgetExhaustedError, Links
from fastclust.solvers.constrained.balancing import balanced
from fastclust.solvers.constrained.groups import Groups
from fastclust.solvers.constrained.linked import LinkedSolution
from fastclust.solvers.constrained.relaxed import Priced, Relaxed
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.constrained.whole import SizedSolution, Whole, has_unit_weights
from fastclust.solvers.grouping import by_label
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import I32

# The first sample's rows, in all and for each cluster. Fewer make the search faster, but let it
# mistake the sample's noise for better centres.
_LEAST_ROWS, _CLUSTER_ROWS = 4096, 128
_GROWTH = 4  # from one sample to the next: more saves samples, but starts each from worse prices


def _merged(problem: Problem, groups: Groups) -> Problem:
    """The problem in which each group is one row, at its mean and with its weight."""
    if not groups.links.n_groups:
        return problem
    X, weights = problem.data.whole().X.copy(), groups.free_weights.copy()
    X[groups.links.heads], weights[groups.links.heads] = groups.means, groups.weights
    return Problem(InMemory(X, weights), problem.k, problem.m, report=problem.report)


def _samples(
    problem: Problem, sizes: Sizes, labels: I32, rng: np.random.Generator
) -> list[Relaxed]:
    """Ever larger samples, which end with the problem itself.

    Rows are drawn at even steps of weight, cluster by cluster. So each cluster of ``labels``, and
    the outliers, have their exact share, and a sample's prices are close to those of all rows.
    """
    data, count, samples = problem.data, max(_LEAST_ROWS, _CLUSTER_ROWS * problem.k), []
    order = by_label(labels + 1, problem.k + 1)[1]
    ends = np.cumsum(data.row_weights[order])
    while 2 * count < len(order):
        share = count / ends[-1]
        drawn = order[ends[:-1].searchsorted((np.arange(count) + rng.random()) / share, "right")]
        rows, repeats = np.unique(drawn, return_counts=True)
        weights = repeats.astype(np.float64) if len(rows) < count else UNIT_WEIGHTS
        m = min(np.ceil(problem.m * share), count - problem.k)
        if len(rows) > problem.k:
            scaled = sizes.scaled((count - m) / (ends[-1] - problem.m))
            samples.append(Relaxed(problem.on_rows(rows, weights, float(m)), scaled, True))
        count *= _GROWTH
    return [*samples, Relaxed(problem, sizes, frugal=bool(samples))]


def _descend_split(
    samples: list[Relaxed],
    rng: np.random.Generator,
    unlimited: Solution,
    starts: list[Start] | None,
    how: Descent,
) -> Priced:
    first = samples[0]
    if starts is None:
        best = first.start(unlimited.centers)
    else:
        centers = balanced(first.problem, unlimited.centers, first.sizes, rng)
        best = first.descend(first.start(centers), how)
        for start in starts:
            if stop_requested():
                break
            other = first.descend(
                first.start(start(first.problem, rng)), how._replace(rival=best.cost)
            )
            best = other if other.cost < best.cost else best
        best = first.improve(best, how, rng)
    for sample in samples[1:]:
        best = sample.start(best.centers, best.prices)
        best = best if starts is None else sample.descend(best, how)
    return samples[-1].descend(best, how) if starts is None else best


def sized(
    problem: Problem,
    rng: np.random.Generator,
    sizes: Sizes,
    links: Links,
    unlimited: Solution,
    starts: list[Start] | None,
    how: Descent,
    budget: int,
) -> SizedSolution:
    """Solve from ``unlimited``, which meets all constraints but the sizes, and further ``starts``.

    If ``starts`` is None there is no search, only a descent on all rows from those centres.
    """
    groups, k = Groups(problem, links), problem.k
    merged = _merged(problem, groups)
    nearest = merged.evaluate(unlimited.centers)
    samples = _samples(merged, sizes, merged.labels(nearest), rng)
    split, relaxed = _descend_split(samples, rng, nearest, starts, how), samples[-1]
    weights = problem.data.row_weights
    if not links.n_groups and has_unit_weights(weights):
        bins = relaxed.cargo.unsplit(split.shipment, weights, k)[0]
        return SizedSolution.extending(split, bins=bins, prices=split.prices)

    whole = Whole(problem, groups, relaxed, rng, budget)
    colors = unlimited.colors if isinstance(unlimited, LinkedSolution) else np.empty(0, np.int64)
    found = [whole.descend(split, colors, how)]
    if len(links.pairs):  # the split solution ignored the cannot-links, which may decide much
        found.append(whole.descend(relaxed.start(unlimited.centers), colors, how))
    if not any(found):
        heaviest = merged.data.row_weights.max()
        raise BudgetExhaustedError(
            "No clustering that meets size_min and size_max was found, though one may exist. "
            f"Rows and must_link groups cannot be split, and the heaviest weighs {heaviest:g}. "
            f"Widen the limits, or raise budget={budget:,}."
        )
    return min(filter(None, found), key=lambda solution: solution.cost)
