"""k-means under must-link and cannot-link constraints (Wagstaff et al. 2001).

COP-k-means assigns rows one by one and fails at a dead end. Here the descent starts from an
assignment that satisfies everything and changes it only by moves that keep it so.

The label -1 counts as one more cluster: a must-linked group is dropped whole or not at all, and
of two groups that cannot link at most one is dropped. There is no approximation guarantee.
"""

import dataclasses
from typing import Any, cast

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.data import InMemory
from fastclust.engine.descent import Descent, as_published, iterate
from fastclust.engine.problem import Problem
from fastclust.engine.repair import evaluate_repaired, farthest, refilled
from fastclust.engine.seeding import Start
from fastclust.engine.solution import Solution
from fastclust.links import Links
from fastclust.solvers.constrained.coloring import cheapen, find_colors, try_colors
from fastclust.solvers.constrained.groups import Groups
from fastclust.solvers.constrained.sums import from_sums
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import F64, I32, I64

_DROP_ALL = Cut.below(0.0)
_RECOLORINGS = 3  # each costs one more descent, and is one more chance of a cheaper colouring


@dataclasses.dataclass(frozen=True, kw_only=True)
class LinkedSolution(Solution):
    """Its ``cut`` applies to the free rows, which go to their nearest centres."""

    links: Links
    colors: I64
    """Each group's cluster, or ``k`` if it is dropped."""

    def labels(self, problem: Problem) -> I32:
        labels: I32 = problem.labels(self)
        colors = np.where(self.colors < problem.k, self.colors, -1)
        labels[self.links.rows] = colors[self.links.groups]
        return labels

    def threshold(self, problem: Problem) -> float:
        """The farthest kept row's distance, leaving out rows that only a constraint keeps."""
        distances, labels = problem.distances(self.centers), self.labels(problem)
        dropped_free = labels < 0
        dropped_free[self.links.rows] = False
        limit = distances.min(where=dropped_free, initial=np.inf)
        return float(distances.max(where=(labels >= 0) & (distances <= limit), initial=0.0))


class Constrained(Problem):
    """A problem with linked rows, which have no weight in ``data`` and are assigned by colours.

    ``evaluate`` starts from ``colors``, which must satisfy the cannot-links, and returns colours
    that cost no more.
    """

    def __init__(self, problem: Problem, groups: Groups, colors: I64) -> None:
        free = InMemory(problem.data.whole().X, groups.free_weights)
        super().__init__(free, problem.k, problem.m, report=problem.report)
        self.groups, self.colors = groups, colors

    def _completed(self, centers: F64, colors: I64) -> LinkedSolution | None:
        """Add the free rows to coloured groups. None if they cannot supply enough outliers."""
        rest = self.groups.left_to_drop(colors)
        if rest > allowance(self.data.total_weight):
            return None
        sums, cut = self.groups.sums(centers, colors), _DROP_ALL if rest else Cut()
        if allowance(rest) < self.data.total_weight:
            free = Problem(self.data, self.k, rest).evaluate(centers)
            sums, cut = sums + free.sums, free.cut
        solution = from_sums(centers, sums, cut)
        return LinkedSolution.extending(solution, links=self.groups.links, colors=colors)

    def _far_free_rows(self, centers: F64) -> tuple[F64, F64]:
        """The squared distances and weights of the free rows that could be outliers."""
        distances, weights = self.distances(centers), self.data.weights
        far = distances >= Cut.among(distances, weights, self.m).threshold
        with np.errstate(over="ignore"):
            return np.square(distances[far]), weights[far]

    def _assign(self, centers: F64, colors: I64) -> LinkedSolution:
        """Return the better of keeping the dropped groups and choosing them anew."""
        links, costs = self.groups.links, self.groups.costs(centers)
        options = [cheapen(links, costs, colors)]
        if self.m:
            anew = self.groups.with_outliers(options[0], costs, *self._far_free_rows(centers))
            if not np.array_equal(anew, options[0]):
                options.append(cheapen(links, costs, anew))
        found = [solution for each in options if (solution := self._completed(centers, each))]
        if not found:
            raise self.groups.cannot_drop()
        return min(found, key=lambda solution: solution.cost)

    def _onto_far_groups(self, solution: LinkedSolution) -> tuple[I64, F64]:
        groups, colors = self.groups, solution.colors
        kept = np.flatnonzero((colors < self.k) & (groups.weights > 0))
        means = as_published(self, groups.means[kept])
        away = kept[(means != solution.centers[colors[kept]]).any(axis=1)]
        costs = groups.costs(solution.centers)[away, colors[away]]
        worst = farthest(away, costs, len(solution.empty))[0]
        return solution.empty[: len(worst)], as_published(self, groups.means[worst])

    def evaluate(self, centers: Any) -> LinkedSolution:
        """Also move an empty cluster's centre onto a group, as the engine sees only free rows."""
        first = self._assign(np.require(centers, requirements=["C", "W"]), self.colors)
        return refilled(
            first, self._onto_far_groups, lambda at, last: self._assign(at, last.colors)
        )


def linked(
    problem: Problem,
    rng: np.random.Generator,
    links: Links,
    starts: list[Start],
    how: Descent,
    budget: int,
) -> LinkedSolution:
    """Descend from each start, and return the best solution."""
    groups, centers = Groups(problem, links), starts[0](problem, rng)
    first = Constrained(problem, groups, find_colors(links, groups.costs(centers), rng, budget))

    def assign(centers: F64, colors: I64) -> LinkedSolution:
        return cast(LinkedSolution, evaluate_repaired(first.replace(colors=colors), centers))

    def run(centers: F64, colors: I64) -> LinkedSolution:
        solution = assign(centers, colors)
        return iterate(first, solution, how, lambda centers, last: assign(centers, last.colors))

    def challenge(best: LinkedSolution, centers: F64) -> LinkedSolution:
        colors = try_colors(links, groups.costs(centers), rng, budget)
        other = best if colors is None else run(centers, colors)
        return other if other.cost < best.cost else best

    best = run(centers, first.colors)
    for start in starts[1:]:
        if stop_requested():
            break
        best = challenge(best, start(problem, rng))
    # Among dense cannot-links the descent can hardly change the colours, which were chosen for
    # the first centres. So colour from scratch, now that the centres are good.
    for _ in range(_RECOLORINGS if len(links.pairs) else 0):
        best = challenge(best, best.centers)
    return best
