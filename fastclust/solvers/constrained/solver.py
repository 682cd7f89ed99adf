"""k-means under must-link and cannot-link constraints (Wagstaff et al. 2001).

COP-k-means assigns rows one by one and fails at a dead end. Here the descent starts from an
assignment that satisfies everything and changes it only by moves that keep it so.

The label -1 counts as one more cluster: a must-linked group is dropped whole or not at all, and
of two groups that cannot link at most one is dropped. There is no approximation guarantee.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.data import Data, InMemory
from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.links import Links
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.constrained.coloring import Repair, cheapen, find_colors
from fastclust.solvers.lloyd import Start
from fastclust_kernels.arrays import F64, I32, I64
from fastclust_kernels.discrete import coloring
from fastclust_kernels.layout import COST, COUNT, HEAD, PULL, WEIGHT

_FAR = 1e120  # sums of costs must not overflow
_DROP_ALL = Cut.below(0.0)
_REPAIRS, _REPAIR_SCANS = 3, 256


class Groups:
    """The linked rows. A group costs its spread, plus its weight at its mean."""

    def __init__(self, problem: Problem, links: Links) -> None:
        block, groups = problem.data.whole(), links.groups
        self.links, self.X = links, problem.centers_at(links.rows)
        self.row_weights = block.weights_at(links.rows)
        self.weights = np.bincount(groups, self.row_weights).astype(np.float64)
        shares = np.where(self.weights[groups] > 0, self.row_weights, 1.0)
        shares /= np.bincount(groups, shares)[groups]
        average = csr_array((shares, (groups, np.arange(len(groups)))))
        rough = average @ self.X
        gaps = np.clip(self.X - rough[groups], -_FAR, _FAR)
        self.means, self.spreads = rough + average @ gaps, average @ np.square(gaps).sum(axis=1)
        # Groups without weight still prefer their nearest centre.
        self.stakes = np.maximum(self.weights / (self.weights.max() or 1.0), 1e-12)

    def costs(self, centers: F64) -> F64:
        """What each group would cost in each cluster, beyond its spread, in a common unit."""
        table = np.minimum(EUCLIDEAN.distances(self.means, centers), _FAR)
        table *= table
        table *= self.stakes[:, None]
        return table

    def sums(self, centers: F64, colors: I64) -> F64:
        """The tally of the groups that are not dropped."""
        (k, d), labels = centers.shape, colors[self.links.groups]
        rows = np.flatnonzero((labels < k) & (self.row_weights > 0))
        labels, weights = labels[rows], self.row_weights[rows]
        gaps, sums = self.X[rows] - centers[labels], np.zeros((k, HEAD + d))
        sums[:, WEIGHT] = sums[:, PULL] = np.bincount(labels, weights, k)
        sums[:, COUNT] = np.bincount(labels, minlength=k)
        sums[:, COST] = np.bincount(labels, weights * np.einsum("ic,ic->i", gaps, gaps), k)
        sums[:, HEAD:] = csr_array((weights, (labels, np.arange(len(rows)))), (k, len(rows))) @ gaps
        return sums


class Constrained(Problem):
    """A problem whose linked rows are assigned by ``colors``. In ``data`` they have no weight.

    ``evaluate`` improves ``colors`` for the centres that it is given, so the descent's steps
    never raise the cost. Colour ``k`` marks a dropped group.
    """

    def __init__(self, problem: Problem, free: Data, groups: Groups, colors: I64) -> None:
        super().__init__(free, problem.k, problem.m, report=problem.report)
        self.groups, self.colors = groups, colors

    def _price(self, centers: F64, colors: I64) -> Solution | None:
        """The free rows make up the weight to drop. None if there are too few of them."""
        rest = self.m - float(self.groups.weights[colors == self.k].sum())
        rest = rest if rest > 1e-9 * self.m else 0.0
        if rest > allowance(self.data.total_weight):
            return None
        sums, cut = self.groups.sums(centers, colors), _DROP_ALL if rest else Cut()
        if allowance(rest) < self.data.total_weight:
            free = Problem(self.data, self.k, rest).evaluate(centers)
            sums, cut = sums + free.sums, free.cut
        return Solution(centers, max(0.0, float(sums[:, COST].sum())), cut, sums)

    def _trimmed_afresh(self, centers: F64, costs: F64) -> I64:
        """Drop the groups whose rows are on average farther than the free rows that would go."""
        groups, links, colors = self.groups, self.groups.links, self.colors.copy()
        coloring.readmit(links.starts, links.others, costs, colors)
        movable = np.flatnonzero(colors < self.k)
        squares = costs[movable, colors[movable]] / groups.stakes[movable] + groups.spreads[movable]
        distances, weights = self.distances(centers), self.data.weights
        spare = self.data.total_weight
        if spare > allowance(self.m):  # nothing nearer than the free rows' own cut need go
            floor = Problem(self.data, self.k, self.m).evaluate(centers).cut.threshold
            movable, squares = movable[squares**0.5 > floor], squares[squares**0.5 > floor]
            distances, weights = distances[distances > floor], weights[distances > floor]
        farthest, order = np.argsort(-distances), np.argsort(-squares, kind="stable")
        before = np.searchsorted(-distances[farthest], -(squares[order] ** 0.5))
        ahead = np.append(0.0, np.cumsum(weights[farthest]))[before]
        room = allowance(self.m) - float(groups.weights[colors == self.k].sum())
        coloring.drop(
            links.starts, links.others, groups.weights, movable[order], ahead,
            room, allowance(spare) + 2e-10 * self.m, self.k, colors,
        )  # fmt: skip
        return colors

    def _assign(self, centers: F64) -> tuple[Solution, F64]:
        costs = self.groups.costs(centers)
        cheapen(self.groups.links, costs, self.colors)
        solution = self._price(centers, self.colors)
        if self.m and not np.array_equal(
            colors := self._trimmed_afresh(centers, costs), self.colors
        ):
            cheapen(self.groups.links, costs, colors)
            other = self._price(centers, colors)
            if other and (solution is None or other.cost < solution.cost):
                solution, self.colors = other, colors
        if solution is None:
            raise ValueError(
                f"No way was found to drop exactly n_outliers, a weight of {self.m:g}: rows "
                f"outside the constraints weigh {self.data.total_weight:g}, must_link groups are "
                "dropped whole, and at most one row of a cannot_link pair is. Lower n_outliers."
            )
        return solution, costs

    def evaluate(self, centers: Any) -> Solution:
        """Also move an empty cluster's centre onto a group, as the engine sees only free rows."""
        solution, costs = self._assign(np.require(centers, requirements=["C", "W"]))
        for _ in range(2 * self.k):
            kept = np.flatnonzero((self.colors < self.k) & (self.groups.weights > 0))
            if not (len(solution.empty) and len(kept)):
                break
            centers = solution.centers.copy()
            worst = kept[costs[kept, self.colors[kept]].argmax()]
            centers[solution.empty[0]] = self.groups.means[worst].astype(self.data.dtype)
            if np.array_equal(centers[solution.empty[0]], centers[self.colors[worst]]):
                break
            solution, costs = self._assign(centers)
        return solution

    def labels(self, solution: Solution) -> I32:
        """The labels of the solution that was evaluated last."""
        labels: I32 = super().labels(solution)
        colors = np.where(self.colors < self.k, self.colors, -1)
        labels[self.groups.links.rows] = colors[self.groups.links.groups]
        return labels

    def threshold(self, solution: Solution, labels: I32) -> float:
        """The farthest kept row's distance, passing over linked rows beyond a dropped free one."""
        distances, dropped = self.distances(solution.centers), labels < 0
        dropped[self.groups.links.rows] = False
        limit = distances.min(where=dropped, initial=np.inf)
        return float(distances.max(where=(labels >= 0) & (distances <= limit), initial=0.0))


def constrained(
    problem: Problem,
    rng: np.random.Generator,
    links: Links,
    starts: list[Start],
    max_iter: int,
    tol: float,
    budget: int,
) -> tuple[Constrained, Solution]:
    """Descend from each start. Return the best solution, with the problem that holds its labels."""
    block, groups = problem.data.whole(), Groups(problem, links)
    weights = block.row_weights.copy()
    weights[links.rows] = 0.0
    free = InMemory(block.X, weights)

    def run(centers: F64, colors: I64) -> tuple[Constrained, Solution]:
        linked = Constrained(problem, free, groups, colors)
        return linked, descend(linked, centers, max_iter, tol)

    def rerun(centers: F64) -> tuple[Constrained, Solution] | None:
        repair = Repair(links, groups.costs(centers), rng)
        found = repair.run(min(budget, _REPAIR_SCANS * repair.scan))
        return run(centers, repair.colors) if found else None

    centers = starts[0](problem, rng)
    best = run(centers, find_colors(links, groups.costs(centers), rng, budget))
    for start in starts[1:]:
        if (other := rerun(start(problem, rng))) and other[1].cost < best[1].cost:
            best = other
    # Chains cannot untangle dense constraints, so colour afresh now that the centres are good.
    for _ in range(_REPAIRS if len(links.pairs) else 0):
        if (other := rerun(best[1].centers)) and other[1].cost < best[1].cost:
            best = other
    return best
