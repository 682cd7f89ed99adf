"""Making limits on size hold for rows that cannot be split.

With weights or must-links that is bin packing, which is NP-hard, so this is a local search. It
starts from the transportation problem's assignment, in which few rows are split, and so looks
first at a few rows on the borders of each cluster.
"""

import numpy as np

from fastclust.links import Links
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.constrained.transport import (
    TOLERANCE,
    by_margin,
    priced_table,
    weight_by,
)
from fastclust.solvers.grouping import by_label
from fastclust.support import work
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.transport import packing
from fastclust_kernels.transport.network import Bins

# The first attempt's reach. More would find slightly cheaper packings, in proportionate time.
_ROWS, _CHOICES = 32, 8  # rows that may leave each cluster, and the clusters that each may enter
# The rows of another cluster with which a row tries to trade places in one sweep. More make a sweep
# find better trades, but take longer.
_PARTNERS = 64
_WIDER = 4  # each failure multiplies the reach by this: less would fail more often on the way
_ATTEMPTS = 16  # more would meet a few more very tight limits, and refuse impossible ones later
_SWEEPS = 1000  # in one attempt: enough for penalties to dwarf all costs, and search on for a while
_RAISE = 0.3  # the most that a penalty grows in a sweep: more ends sooner, at a higher cost
# While no constraint is broken, a sweep multiplies all penalties by this. A lower factor lets the
# search break constraints more, and for longer.
_RELIEF = 0.25
# The first penalty for a broken cannot-link, in multiples of the cost of a short move. With a lower
# one the search breaks more of them, and takes longer to mend them.
_FIRST_FINE = 32
# Once a packing is known, the search ends after this many sweeps without a cheaper one, or this
# many steps in all. More would lower the cost a little where clusters have few rows.
_PATIENCE, _ENOUGH = 100, 10**7


class _Attempt:
    """A search among some of the rows, whose ``labels`` it changes in place."""

    def __init__(
        self, whole: "Packing", items: packing.Items, labels: I32, rng: np.random.Generator
    ) -> None:
        self.whole, self.items, self.labels, self.rng = whole, items, labels, rng
        loads = weight_by(labels, whole.weights, whole.k + 1)[: whole.k]
        limits = whole.sizes.of_bins(whole.k, 0)
        self.bins = Bins(*limits, loads, whole.prices, TOLERANCE * loads.sum() / 2)
        # Penalties start at what a short move costs, so that cheap repairs are found first.
        # Between equal centres that cost is mere rounding, and too small for penalties to start at.
        real = items.regrets > TOLERANCE * items.regrets.max(axis=1, keepdims=True)
        regrets = np.where(real, items.regrets, np.inf).min(axis=1)
        unit = float(np.median(regrets[regrets < np.inf])) if (regrets < np.inf).any() else 1.0
        self.penalties = np.full(whole.k, unit / (items.weights.mean() or 1.0))
        self.fines = np.full(len(whole.links.pairs), unit * _FIRST_FINE)
        self.conflicts, self.steps = whole.conflicts(items.rows, self.fines), 0

    def _sweep(self) -> None:
        items = self.items
        members = by_label(self.labels[items.rows], self.whole.k)
        turns = self.rng.permutation(len(items.rows))
        for part in work.calls(len(turns), work.SCALAR * items.choices.shape[1] * _PARTNERS):
            self.steps += packing.sweep(
                items, self.conflicts, self.bins, self.penalties, *members, turns[part],
                _PARTNERS, self.labels,
            )  # fmt: skip

    def _broken(self) -> tuple[I64, I64]:
        """The clusters outside their limits, and the cannot-links that are violated."""
        bins, (one, other) = self.bins, self.whole.ends
        excess = np.maximum(bins.loads - bins.upper, bins.lower - bins.loads)
        violated = self.whole.links.edges[self.labels[one] == self.labels[other]]
        return np.flatnonzero(excess > 2 * bins.tolerance), violated

    def _cost(self) -> float:
        """The cost of the labels, but for a constant."""
        chosen = self.items.choices == self.labels[self.items.rows, None]
        return float(self.items.regrets[chosen].sum() - self.bins.prices @ self.bins.loads)

    def run(self, budget: int) -> bool:
        """Leave the cheapest labels found that meet every constraint. Return whether any did.

        Penalties rise where a rule is broken, and all fall whenever none is. So the search keeps
        crossing the border of what is allowed, where the cheap packings lie.
        """
        best, least, found_at = None, np.inf, 0
        for sweep in range(_SWEEPS):
            clusters, pairs = self._broken()
            if len(clusters) or len(pairs):
                self.penalties[clusters] *= 1.0 + self.rng.uniform(0.0, _RAISE, len(clusters))
                self.fines[pairs] *= 1.0 + self.rng.uniform(0.0, _RAISE, len(pairs))
            else:
                if (cost := self._cost()) < least:
                    best, least, found_at = self.labels[self.items.rows], cost, sweep
                self.penalties *= _RELIEF
            content = self.steps >= _ENOUGH or sweep - found_at > _PATIENCE
            if self.steps >= budget or (best is not None and content):
                break
            self._sweep()
        if best is not None:
            self.labels[self.items.rows] = best
        return best is not None


class Packing:
    """Rows with their kept ``weights``, in which each linked group is merged into its head."""

    def __init__(
        self, X: Floats, weights: F64, centers: F64, prices: F64, sizes: Sizes, links: Links
    ) -> None:
        self.X, self.weights, self.centers, self.links = X, weights, centers, links
        self.k, self.sizes, self.heads = len(centers), sizes, links.heads
        self.prices = prices[: self.k].copy()
        sources = np.repeat(np.arange(links.n_groups), np.diff(links.starts))
        self.ends = self.heads[sources], self.heads[links.others]
        """The two heads of each cannot-link, once in each order."""

    def _border_rows(self, labels: I32, margins: F64, count: int) -> I32:
        """The ``count`` rows of each cluster that have the least reason to be there."""
        idle = self.weights == 0
        idle[self.ends[0]] = False  # even a weightless row may be in another's way
        starts, order, _ = by_margin(np.where(idle, np.int32(self.k), labels), margins, self.k + 1)
        return np.concatenate([order[starts[a] : starts[a + 1]][:count] for a in range(self.k)])

    def _items(self, rows: I32, labels: I32, width: int) -> packing.Items:
        choices, regrets = np.empty((len(rows), width), np.int32), np.empty((len(rows), width))
        for part in work.tables(len(rows), self.k):
            table = priced_table(self.X[rows[part]], self.centers, self.prices)
            table -= table.min(axis=1, keepdims=True)
            ranks = np.where(np.arange(self.k) == labels[rows[part], None], -1.0, table)
            choices[part] = np.argpartition(ranks, width - 1, axis=1)[:, :width]
            regrets[part] = np.take_along_axis(table, choices[part], axis=1)
        weights = self.weights[rows]
        return packing.Items(rows, weights, choices, regrets * weights[:, None])

    def conflicts(self, rows: I32, fines: F64) -> packing.Conflicts:
        links, group = self.links, np.full(len(self.X), -1)
        group[self.heads] = np.arange(links.n_groups)
        stops = links.starts[group[rows] + 1]  # 0 for a free row
        starts = np.where(group[rows] < 0, 0, links.starts[group[rows]])
        return packing.Conflicts(starts, stops, self.ends[1], links.edges, fines)

    def search(
        self, labels: I32, margins: F64, rng: np.random.Generator, budget: int, persist: bool
    ) -> I32 | None:
        """Return labels near these that meet every constraint, or None. Outliers stay as they are.

        Unless told to ``persist``, it makes one attempt.
        """
        count, width = _ROWS, _CHOICES
        for _ in range(_ATTEMPTS if persist else 1):
            rows, packed = self._border_rows(labels, margins, count), labels.copy()
            attempt = _Attempt(self, self._items(rows, labels, min(width, self.k)), packed, rng)
            if attempt.run(budget):
                return packed
            if (budget := budget - attempt.steps) <= 0:
                break
            count, width = min(_WIDER * count, len(labels)), min(_WIDER * width, self.k)
        return None
