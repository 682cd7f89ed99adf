"""Making limits on size hold for rows that cannot be split.

With weights or must-links that is bin packing, which is NP-hard, so this is a local search. It
starts from the transportation problem's assignment, in which few rows are split, and so looks
first at a few rows on the borders of each cluster.
"""

from collections.abc import Iterator

import numpy as np

from fastclust.links import Links
from fastclust.solvers.constrained.sizes import Sizes
from fastclust.solvers.constrained.transport import (
    TOLERANCE,
    by_label,
    by_margin,
    priced_table,
    weight_by,
)
from fastclust.support import work
from fastclust_kernels.arrays import F64, I32, I64, Floats
from fastclust_kernels.transport import packing
from fastclust_kernels.transport.network import Bins

# The first attempt's reach. More would find slightly cheaper packings, in proportionate time.
_ROWS, _CHOICES = 32, 8  # rows that may leave each cluster, and the clusters that each may enter
_PARTNERS = 64  # that a row tries in a cluster, in one sweep: more make sweeps better but slower
_WIDER = 4  # each failure multiplies the reach by this: less would fail more often on the way
_ATTEMPTS = 16  # more would meet a few more very tight limits, and refuse impossible ones later
_SWEEPS = 400  # in one attempt: enough for penalties to dwarf all costs, and search on for a while
_RAISE = 0.6  # the most that a penalty grows in a sweep: more ends sooner, at a higher cost
_POLISH = 8  # sweeps that lower the cost once all holds; later ones seldom change anything
_FORBIDDEN = 1e12  # multiplies the penalties for those sweeps


class Packing:
    """Rows with their kept ``weights``, in which each linked group is merged into its head."""

    def __init__(
        self, X: Floats, weights: F64, centers: F64, prices: F64, sizes: Sizes, links: Links
    ) -> None:
        self.X, self.weights, self.centers, self.links = X, weights, centers, links
        self.k, self.sizes, self.heads = len(centers), sizes, links.heads
        self.prices = prices[: self.k].copy()
        sources = np.repeat(np.arange(links.n_groups), np.diff(links.starts))
        self._ends = self.heads[sources], self.heads[links.others]

    def _border_rows(self, labels: I32, margins: F64, count: int) -> I32:
        """The ``count`` rows of each cluster that have the least reason to be there."""
        idle = self.weights == 0
        idle[self._ends[0]] = False  # even a weightless row may be in another's way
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

    def _conflicts(self, rows: I32, fines: F64) -> packing.Conflicts:
        links, group = self.links, np.full(len(self.X), -1)
        group[self.heads] = np.arange(links.n_groups)
        stops = links.starts[group[rows] + 1]  # 0 for a free row
        starts = np.where(group[rows] < 0, 0, links.starts[group[rows]])
        return packing.Conflicts(starts, stops, self._ends[1], links.edges, fines)

    def _attempt(
        self, labels: I32, items: packing.Items, rng: np.random.Generator, budget: int
    ) -> tuple[bool, int]:
        """Search on ``labels`` in place. Return whether all holds, and the steps spent."""
        loads = weight_by(labels, self.weights, self.k + 1)[: self.k]
        bins = Bins(*self.sizes.of_bins(self.k, 0), loads, self.prices, TOLERANCE * loads.sum() / 2)
        # Penalties start at what a short move costs, so that cheap repairs are found first.
        regrets = np.where(items.regrets > 0, items.regrets, np.inf).min(axis=1)
        unit = float(np.median(regrets[regrets < np.inf])) if (regrets < np.inf).any() else 1.0
        penalties = np.full(self.k, unit / (items.weights.mean() or 1.0))
        fines = np.full(len(self.links.pairs), unit * _ROWS)
        conflicts, spent = self._conflicts(items.rows, fines), 0

        def sweep() -> int:
            nonlocal spent
            members, changes = by_label(labels[items.rows], self.k), 0
            turns, row_steps = rng.permutation(len(items.rows)), items.choices.shape[1] * _PARTNERS
            for part in work.calls(len(turns), work.SCALAR * row_steps):
                made, steps = packing.sweep(
                    items, conflicts, bins, penalties, *members, turns[part], _PARTNERS, labels
                )
                changes, spent = changes + made, spent + steps
            return changes

        def broken() -> Iterator[tuple[F64, I64]]:
            """Each array of penalties, with the places in it whose rule is broken."""
            excess = np.maximum(loads - bins.upper, bins.lower - loads)
            yield penalties, np.flatnonzero(excess > 2 * bins.tolerance)
            yield fines, self.links.edges[labels[self._ends[0]] == labels[self._ends[1]]]

        def holds() -> bool:
            return not any(len(places) for _, places in broken())

        for _ in range(_SWEEPS):
            if holds() or spent >= budget:
                break
            sweep()
            for values, places in broken():
                values[places] *= 1.0 + rng.uniform(0.0, _RAISE, len(places))
        if not holds():
            return False, spent
        penalties *= _FORBIDDEN
        fines *= _FORBIDDEN
        for _ in range(_POLISH):
            sound = labels[items.rows]
            if not sweep():
                break
            if not holds():
                labels[items.rows] = sound
                break
        return True, spent

    def search(
        self, labels: I32, margins: F64, rng: np.random.Generator, budget: int, persist: bool
    ) -> I32 | None:
        """Return labels near these that meet every constraint, or None. Outliers stay as they are.

        Unless told to ``persist``, it makes one attempt.
        """
        count, width = _ROWS, _CHOICES
        for _ in range(_ATTEMPTS if persist else 1):
            rows, packed = self._border_rows(labels, margins, count), labels.copy()
            items = self._items(rows, labels, min(width, self.k))
            found, spent = self._attempt(packed, items, rng, budget)
            if found:
                return packed
            if (budget := budget - spent) <= 0:
                break
            count, width = min(_WIDER * count, len(labels)), min(_WIDER * width, self.k)
        return None
