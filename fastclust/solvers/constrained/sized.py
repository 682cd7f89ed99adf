"""k-means under limits on each cluster's kept weight, with or without linked rows.

1. Let rows be split, and search for centres on a sample, from those that ``balanced`` gives.
2. Descend on ever larger samples, each from the centres and prices of the one before.
3. If that splits a row or a group, or ignores a cannot-link, descend with whole ones.

There is no approximation guarantee.
"""

import math

import numpy as np

from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.descent import Descent, descend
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
from fastclust.support.progress import silent
from fastclust.support.stopping import until_stopped
from fastclust_kernels.arrays import F64, I32

# The first sample's rows, in all and for each cluster. Fewer make the search faster, but let it
# mistake the sample's noise for better centres.
_LEAST_ROWS, _CLUSTER_ROWS = 4096, 128
_GROWTH = 4  # from one sample to the next: more saves samples, but starts each from worse prices
_NOISY = 0.25
_PLAIN_STEPS = 3  # without limits, from each further start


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


def _is_noisy(sample: Problem) -> bool:
    """Whether a sample's means err by much of what k centres can save in so many columns at all."""
    (n, d), k = sample.data.shape, sample.k
    return bool(k / n > _NOISY * (1 - k ** (-2 / d)))


def _search(
    rows: Relaxed, unlimited: F64, starts: list[Start], how: Descent, rng: np.random.Generator
) -> Priced:
    """Descend from the unlimited centres and from further starts, and relocate centres.

    Limits can only add to the cost. So once a noisy sample costs less with them than it does at the
    unlimited centres, the centres have begun to fit its noise, and the search ends.
    """
    free = rows.problem.replace(report=silent)
    noise = free.evaluate(unlimited).cost if rows.frugal and _is_noisy(free) else -math.inf

    def begin(centers: F64) -> Priced:
        return rows.start(balanced(free, centers, rows.sizes, rng))

    best = begin(unlimited)
    if best.cost < noise or (best := rows.descend(best, how)).cost < noise:
        return best
    for start in until_stopped(starts):
        # Among many columns, centres on rows draw most uneven clusters, which take long to level.
        centers = descend(free, start(rows.problem, rng), _PLAIN_STEPS).centers
        other = rows.descend(begin(centers), how._replace(rival=best.cost))
        best = other if other.cost < best.cost else best
    return rows.improve(best, how, rng)


def _descend_split(
    samples: list[Relaxed],
    rng: np.random.Generator,
    unlimited: Solution,
    starts: list[Start] | None,
    how: Descent,
) -> Priced:
    if starts is None:
        best = samples[0].start(unlimited.centers)
    else:
        best = _search(samples[0], unlimited.centers, starts, how, rng)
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
