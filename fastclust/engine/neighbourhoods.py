"""Descents with a few of the centres, on the rows of those centres alone.

How much weight such a part should drop depends on all the other rows. So it drops the rows beyond
the whole problem's threshold instead, and pays for each what the farthest kept row does.
"""

import contextlib
import math

import numpy as np

from fastclust.backends import Cut, Trial
from fastclust.backends.protocol import Descent, LocalTrials
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.repair import CostOverflow
from fastclust.engine.solution import Solution
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.layout import COST, WEIGHT


class _Part(Problem):
    """Some rows of a problem, with a fixed threshold in place of a weight to drop."""

    def __init__(self, whole: Problem, rows: I64, k: int, threshold: float) -> None:
        X, weights = whole.data.whole().X, whole.data.weights
        if len(rows) < X.shape[0]:
            X, weights = whole.data.take(rows), weights[rows] if len(weights) else weights
        data, backend = whole.backend.hold(X, weights)
        super().__init__(data, k, power=whole.power, metric=whole.metric)
        self.backend, self._cut = backend, Cut.at(threshold)

    def capped(self, cost: float, kept: float) -> float:
        """A cost of the rows that weigh ``kept``, together with the price of the others."""
        if not self._cut.trims:
            return cost
        threshold = min(self._cut.threshold, 1e150)
        price = threshold * threshold if self.power == 2 else threshold
        return float(cost) + max(0.0, self.data.total_weight - float(kept)) * price

    def evaluate(self, centers: F64) -> Solution:
        sums = self.sums(centers, self._cut)
        cost = self.capped(max(0.0, sums[:, COST].sum()), sums[:, WEIGHT].sum())
        return Solution(centers, cost, self._cut, sums)


def descend_locally(
    problem: Problem, whole: Trial, members: I32, starts: F64, how: Descent
) -> LocalTrials:
    """For each list of ``members``, descend from its ``starts`` on the rows that they have now.

    Each descent's rival is what those rows cost in ``whole``, and its gain counts from there.
    """
    block = problem.data.whole()
    found = problem.backend.descend_locally(block, problem.power, whole, members, starts, how)
    for t in np.isnan(found.gains).nonzero()[0]:
        rows = np.flatnonzero(np.isin(whole.labels, members[t]))
        found.gains[t] = -math.inf
        if not block.weights_at(rows).any():
            continue
        part = _Part(problem, rows, len(members[t]), whole.threshold)
        rival = part.capped(whole.costs[members[t]].sum(), whole.sizes[members[t]].sum())
        with contextlib.suppress(CostOverflow):  # the centre that moved had absurdly far rows
            end = descend(part, starts[t], *how._replace(rival=rival))
            found.centers[t], found.gains[t] = end.centers, rival - end.cost
    return found
