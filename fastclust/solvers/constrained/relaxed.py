"""k-means under limits on size, where a row's weight may be split among clusters.

This is the method of Bradley, Bennett and Demiriz (2000): Lloyd's iterations, with a
transportation problem for each assignment. Momentum and a search are added to it.
"""

import dataclasses

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.protocol import Descent
from fastclust.engine.problem import Problem
from fastclust.engine.repair import check_cost
from fastclust.engine.solution import Solution
from fastclust.solvers.constrained.cargo import Cargo
from fastclust.solvers.constrained.descent import as_published, from_sums, labelled_sums
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.constrained.transport import Shipment, transport
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.layout import COST

_MOMENTUM = 0.95  # less overshoots more rarely, but stops in shallower minima
_FAILURES, _RELOCATIONS = 3, 32  # more of either find slightly lower costs, at a descent each
_WORTH = 1e-3  # of the cost: a relocation that saves less counts as a failure
_MOVED = 1 / 32  # of the centres, at once: more mend a bad start sooner, but fail more often
_SPLIT_GAIN = 0.7  # of a cluster's cost, that a further centre saves: 2 / d in theory, for d = 3
_JITTER = 0.3  # of the spread of the centres' values, so that a failed relocation is not repeated
_OFFSET = 0.1  # of the way to a random row: enough to tell a new centre from its twin


@dataclasses.dataclass(frozen=True, kw_only=True)
class Priced(Solution):
    """A solution in which all weight lies where its squared distance plus the price is least."""

    shipment: Shipment

    @property
    def prices(self) -> F64:
        """For each cluster, and then for the outliers if there are any."""
        return self.shipment.prices


class Relaxed:
    """A problem in memory, with limits on size."""

    def __init__(self, problem: Problem, sizes: Sizes) -> None:
        block = problem.data.whole()
        self.problem, self.cargo, self.sizes = problem, Cargo(block.X), sizes
        self._weights = self.cargo.gather(block.row_weights)
        self._limits = sizes.of_bins(problem.k, problem.m)

    def ship(self, centers: F64, prices: F64, bins: I32) -> Priced:
        """Assign the rows optimally, from guessed prices and bins."""
        found = transport(self.cargo.X, self._weights, centers, *self._limits, prices, bins)
        sums = labelled_sums(self.cargo.X, found.rows, found.weights, found.bins, centers)
        solution = from_sums(centers, sums, Cut())
        check_cost(solution.cost)
        return Priced.extending(solution, shipment=found)

    def assign(self, centers: F64, prices: F64, bins: I32) -> Priced:
        """``ship``, after moving the centres of empty clusters onto the costliest kept rows."""
        solution = self.ship(centers, prices, bins)
        for _ in range(self.problem.k):
            if not (len(empty := solution.empty) and solution.cost > 0):
                break
            found, centers = solution.shipment, solution.centers.copy()
            kept = np.flatnonzero((found.weights > 0) & (found.costs > 0))
            _, distinct = np.unique(-found.costs[kept], return_index=True)
            rows = found.rows[kept[distinct[: len(empty)]]]
            centers[empty[: len(rows)]] = self.cargo.X[rows]
            solution = self.ship(centers, found.prices, found.labels)
        return solution

    def start(self, centers: F64, prices: F64 | None = None) -> Priced:
        """Assign the rows for the first time, perhaps with the prices from a sample."""
        centers = as_published(self.problem, centers)
        if prices is None or len(prices) != len(self._limits[0]):
            prices = np.zeros(len(self._limits[0]))
            if self.problem.m:
                prices[-1] = min(self.problem.evaluate(centers).cut.threshold, 1e140) ** 2
        nearest = self.problem.assign(centers).nearest()
        return self.assign(centers, prices, self.cargo.gather_labels(nearest))

    def descend(self, solution: Priced, how: Descent) -> Priced:
        """Lloyd's iterations with Nesterov's momentum. A step that raises the cost is undone.

        Full clusters can only make room for each other a little at a time, so plain steps creep.
        """
        problem, before, step, settled = self.problem, None, 0, False
        while step < how.max_iter and not settled:
            step += 1
            means, settled = problem.backend.step(solution.sums, solution.centers, 2, how)
            before = None if settled or step == how.max_iter else before  # end on the means
            centers = means if before is None else means + _MOMENTUM * (means - before)
            centers = as_published(problem, centers)
            trial = self.assign(centers, solution.prices, solution.shipment.labels)
            if trial.cost < solution.cost:
                solution, before = trial, means
            else:
                settled, before = before is None, None
            problem.report("descent", step, solution.cost)
        return solution.replace(n_iter=step)

    def _relocated(self, solution: Priced, count: int, rng: np.random.Generator) -> Priced:
        """Move the centres that are worth least next to those that are worth most.

        A centre is worth its room at its price, plus what it saves by being near its rows.
        """
        centers, prices, found = solution.centers.copy(), solution.prices.copy(), solution.shipment
        values = solution.sizes * prices[: len(centers)] + _SPLIT_GAIN * solution.sums[:, COST]
        values /= np.abs(values).max()
        order = np.argsort(values + rng.normal(0.0, _JITTER * values.std(), len(values)))
        for spare, needed in zip(order[:count], order[::-1], strict=False):
            if len(rows := found.rows[(found.bins == needed) & (found.weights > 0)]):
                step = self.cargo.X[rng.choice(rows)] - centers[needed]
                centers[spare], prices[spare] = centers[needed] + _OFFSET * step, prices[needed]
        return self.assign(as_published(self.problem, centers), prices, found.labels)

    def improve(self, best: Priced, how: Descent, rng: np.random.Generator) -> Priced:
        """Relocate centres, which no descent carries across a gap between groups of rows."""
        count, failures = 1 + int(_MOVED * self.problem.k), 0
        for _ in range(_RELOCATIONS):
            if failures == _FAILURES or self.problem.k == 1 or best.cost == 0:
                break
            other = self.descend(self._relocated(best, count, rng), how)
            if other.cost > (1 - _WORTH) * best.cost:
                count, failures = max(1, count // 2), failures + 1
            best = other if other.cost < best.cost else best
        return best
