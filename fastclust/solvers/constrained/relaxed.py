"""k-means under limits on size, where a row's weight may be split among clusters.

This is the method of Bradley, Bennett and Demiriz (2000): Lloyd's iterations, with a
transportation problem for each assignment. Momentum and a search are added to it.
"""

import dataclasses

import numpy as np

from fastclust.backends import Cut
from fastclust.engine.descent import Descent, as_published, iterate
from fastclust.engine.problem import Problem
from fastclust.engine.repair import check_cost, farthest, refilled
from fastclust.engine.solution import Solution
from fastclust.solvers.constrained.balancing import twin
from fastclust.solvers.constrained.cargo import Cargo
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.constrained.sums import from_sums, labelled_sums
from fastclust.solvers.constrained.transport import Shipment, priced_table, transport, weight_by
from fastclust.support.stopping import stop_requested
from fastclust_kernels.arrays import F64, I32, I64, Bools
from fastclust_kernels.layout import COST, FARTHEST

_LONG_STEP = 0.025  # of the cost: a step that saves this much roughly halves the prices
_FAILURES, _RELOCATIONS = 3, 32  # more of either find slightly lower costs, at a descent each
_WORTH = 1e-3  # of the cost: a relocation that saves less counts as a failure
_MOVED = 1 / 32  # of the centres, at once: more mend a bad start sooner, but fail more often
_SPLIT_GAIN = 0.7  # of a cluster's cost, that a further centre saves: 2 / d in theory, for d = 3


def _roughly_sorted(values: F64, places: float, rng: np.random.Generator) -> I64:
    """An order that is off by about so many ``places``, so that a failed choice is not repeated."""
    return np.argsort(values)[np.argsort(rng.normal(np.arange(len(values)), places))]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Priced(Solution):
    """A solution in which all weight lies where its squared distance plus the price is least."""

    shipment: Shipment

    @property
    def prices(self) -> F64:
        """For each cluster, and then for the outliers if there are any."""
        return self.shipment.prices


class Relaxed:
    """A problem in memory, with limits on size.

    A ``frugal`` descent stops before its negligible last step, and so near the means.
    """

    def __init__(self, problem: Problem, sizes: Sizes, frugal: bool = False) -> None:
        block, self.frugal = problem.data.whole(), frugal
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

    def _onto_costly_rows(self, solution: Priced) -> tuple[I64, F64]:
        found = solution.shipment
        kept = (found.weights > 0) & (found.costs > 0)
        rows = farthest(found.rows[kept], found.costs[kept], len(solution.empty))[0]
        return solution.empty[: len(rows)], self.cargo.X[rows].astype(np.float64)

    def assign(self, centers: F64, prices: F64, bins: I32) -> Priced:
        """``ship``, after moving the centres of empty clusters onto the costliest kept rows."""
        return refilled(
            self.ship(centers, prices, bins),
            self._onto_costly_rows,
            lambda moved, last: self.ship(moved, last.prices, last.shipment.labels),
        )

    def start(self, centers: F64, prices: F64 | None = None) -> Priced:
        """Assign the rows for the first time, perhaps with the prices from a sample."""
        centers = as_published(self.problem, centers.copy())
        if prices is None or len(prices) != len(self._limits[0]):
            prices = np.zeros(len(self._limits[0]))
            if self.problem.m:
                prices[-1] = min(self.problem.evaluate(centers).cut.threshold, FARTHEST) ** 2
        nearest = self.problem.assign(centers).nearest()
        return self.assign(centers, prices, self.cargo.gather_labels(nearest))

    def _guessed_prices(self, solution: Priced, means: F64) -> F64:
        """The prices to start from once the centres are at ``means``.

        High prices hold rows far from their centres, and fall when a long step brings the centres
        to those rows. Prices that are too high take many more paths to correct than low ones.
        """
        gain = solution.sizes @ np.square(means - solution.centers).sum(axis=1)
        prices = solution.prices.copy()
        prices[: len(means)] /= 1.0 + (gain / (solution.cost or 1.0) / _LONG_STEP) ** 2
        return prices

    def descend(self, solution: Priced, how: Descent) -> Priced:
        """Full clusters can only make room for each other a little at a time, so use momentum."""

        def reassign(centers: F64, last: Priced) -> Priced:
            prices = self._guessed_prices(last, self.problem.means(last))
            return self.assign(centers, prices, last.shipment.labels)

        how = how._replace(momentum=True, frugal=self.frugal)
        return iterate(self.problem, solution, how, reassign)

    def _missed(self, solution: Priced) -> F64:
        """About what each cluster's rows would pay without it, prices included.

        They pay their margins, and more if the nearest clusters lack the room. A full cluster makes
        room at its price, unless that is so low that it only passes rows to a twin.
        """
        found, sizes, k = solution.shipment, solution.sizes, len(solution.centers)
        table = priced_table(solution.centers, solution.centers, found.prices)
        np.fill_diagonal(table, np.inf)
        order = table.argsort(axis=1)[:, :-1]
        priced = found.prices[:k] > _WORTH * solution.cost / sizes.sum()
        rooms = np.where(priced, np.inf, self.sizes.upper - sizes)
        left = np.maximum(sizes[:, None] - rooms[order[:, :-1]].cumsum(axis=1), 0.0)
        detours: F64 = (left * np.diff(np.take_along_axis(table, order, axis=1))).sum(axis=1)
        return detours + weight_by(found.labels, self._weights * found.margins, k + 1)[:k]

    def _relocated(
        self, solution: Priced, count: int, places: int, tried: Bools, rng: np.random.Generator
    ) -> Priced:
        """Move the centres that would be missed least next to those where one would gain most.

        Either way a centre is worth its room at its price, plus what it saves its rows. Centres
        that were ``tried`` on their own come last, and one that moves alone is marked there.
        """
        centers, prices, found = solution.centers.copy(), solution.prices.copy(), solution.shipment
        rents = solution.sizes * prices[: len(centers)]
        losses = rents + self._missed(solution)
        gains = rents + _SPLIT_GAIN * solution.sums[:, COST]
        crowded = _roughly_sorted(-gains, places, rng)[:count]
        spares = _roughly_sorted(losses, places, rng)
        spares = spares[np.argsort(tried[spares], kind="stable")]
        for spare, needed in zip(spares[~np.isin(spares, crowded)], crowded, strict=False):
            tried[spare] |= count == 1
            if len(rows := found.rows[(found.bins == needed) & (found.weights > 0)]):
                centers[spare] = twin(centers[needed], self.cargo.X[rng.choice(rows)])
                prices[spare] = prices[needed]
        return self.assign(as_published(self.problem, centers), prices, found.labels)

    def improve(self, best: Priced, how: Descent, rng: np.random.Generator) -> Priced:
        """Relocate centres, which no descent carries across a gap between groups of rows."""
        count, failures, places = 1 + int(_MOVED * self.problem.k), 0, 0
        tried = np.zeros(self.problem.k, np.bool_)
        for _ in range(_RELOCATIONS):
            if failures == _FAILURES or self.problem.k == 1 or best.cost == 0 or stop_requested():
                break
            start = self._relocated(best, count, places, tried, rng)
            other = self.descend(start, how._replace(rival=best.cost))
            if other.cost > (1 - _WORTH) * best.cost:
                count, failures, places = max(1, count // 2), failures + 1, count + 1
            else:  # after a success, the best choice is a new one
                places, tried[:] = 0, False
            best = other if other.cost < best.cost else best
        return best
