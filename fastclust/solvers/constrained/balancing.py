"""First centres for limits on size, by merging small clusters and splitting large ones.

Where k-means leaves a region with too few centres, the first assignments under limits carry its
rows far away, one path at a time. Moving centres there beforehand takes only plain passes.
"""

import numpy as np

from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.removal import cheapest_merges
from fastclust.engine.solution import Solution
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.grouping import by_label
from fastclust.support.progress import silent
from fastclust_kernels.arrays import F64, I64, Floats
from fastclust_kernels.layout import COST

_ROUNDS = 32  # each can double a region's centres; the cap ends trades that undo each other
_OFFSET = 0.1  # of the way to a row: enough to tell a new centre from its twin


def twin(center: F64, row: Floats) -> F64:
    """A second centre for a cluster, which takes the half of it that lies towards ``row``."""
    return center + _OFFSET * (row - center)


def _merges(centers: F64, loads: F64, sizes: Sizes) -> tuple[I64, F64]:
    """Disjoint pairs of neighbours and the misfit that each union mends, the best first."""
    (prices, partners), misfits = cheapest_merges(centers, loads), sizes.misfit(loads)
    gains = misfits + misfits[partners] - sizes.misfit(loads + loads[partners])
    taken, firsts = np.zeros(len(centers), bool), []
    for a in np.lexsort((prices, -gains)):
        if not (taken[a] or taken[partners[a]]):
            taken[a] = taken[partners[a]] = True
            firsts.append(a)
    return np.column_stack([firsts, partners[firsts]]), gains[firsts]


def _traded(
    problem: Problem, solution: Solution, sizes: Sizes, rng: np.random.Generator
) -> F64 | None:
    """The centres after each merge has freed one for a split, or None if no trade is worth it."""
    centers, loads = solution.centers.copy(), np.maximum(solution.sizes, 0.0)
    pairs, merge_gains = _merges(centers, loads, sizes)
    split_gains = sizes.misfit(loads) - 2 * sizes.misfit(loads / 2)
    split_gains[solution.sums[:, COST] <= 0] = -np.inf  # no centre parts equal rows
    crowded = np.lexsort((-solution.sums[:, COST], -split_gains))[: len(pairs)]
    # Less than half a cluster is left to the neighbours, which can often take it more cheaply.
    least = (sizes.upper if sizes.upper < np.inf else loads.mean()) / 2
    count = np.count_nonzero(merge_gains + split_gains[crowded] > least)
    pairs = pairs[~np.isin(pairs, crowded[:count]).any(axis=1)][:count]
    if not len(pairs):
        return None
    starts, order = by_label(problem.labels(solution) + 1, problem.k + 1)
    for (spare, other), large in zip(pairs, crowded, strict=False):
        share = loads[spare] / (loads[spare] + loads[other] or 1.0)
        centers[other] += share * (centers[spare] - centers[other])
        row = rng.choice(order[starts[large + 1] : starts[large + 2]], 1)
        centers[spare] = twin(centers[large], problem.centers_at(row)[0])
    return np.asarray(centers)


def balanced(problem: Problem, centers: F64, sizes: Sizes, rng: np.random.Generator) -> F64:
    """Centres near these, whose nearest rows come closer to the limits."""
    problem = problem.replace(report=silent)
    best = problem.evaluate(centers)
    for _ in range(_ROUNDS):
        if problem.k < 3 or (traded := _traded(problem, best, sizes, rng)) is None:
            break
        trial = descend(problem, traded, 1)
        if sizes.misfit(trial.sizes).sum() >= sizes.misfit(best.sizes).sum():
            break
        best = trial
    return np.asarray(best.centers)
