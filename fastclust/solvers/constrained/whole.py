"""k-means under limits on size, where each row and each must-linked group stays whole."""

import dataclasses

import numpy as np

from fastclust.backends import Cut
from fastclust.backends.cut import allowance
from fastclust.engine.descent import Descent, iterate
from fastclust.engine.problem import Problem
from fastclust.engine.solution import Solution
from fastclust.solvers.constrained.coloring import cheapen, try_colors
from fastclust.solvers.constrained.groups import Groups
from fastclust.solvers.constrained.packing import Packing
from fastclust.solvers.constrained.relaxed import Priced, Relaxed
from fastclust.solvers.constrained.sums import from_sums, labelled_sums
from fastclust.solvers.constrained.transport import priced_table, transport
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I32, I64


@dataclasses.dataclass(frozen=True, kw_only=True)
class SizedSolution(Solution):
    """Its labels follow from no cut, so they are listed."""

    bins: I32
    """Each row's cluster, or ``k`` for an outlier."""
    prices: F64
    """Those of the assignment to the same centres in which rows may be split."""

    def labels(self, problem: Problem) -> I32:
        return np.where(self.bins < problem.k, self.bins, np.int32(-1))


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Packed(SizedSolution):
    kept: F64
    """The weight that each row keeps, with that of a group on its head."""
    relaxed: Priced
    """The assignment to the same centres in which rows may be split."""


def has_unit_weights(weights: F64) -> bool:
    """Whether a transportation problem with whole limits splits none of these rows."""
    return bool(((weights == 1) | (weights == 0)).all())


class Whole:
    """``relaxed`` must be ``problem`` with each group merged into its head."""

    def __init__(
        self,
        problem: Problem,
        groups: Groups,
        relaxed: Relaxed,
        rng: np.random.Generator,
        budget: int,
    ) -> None:
        self.problem, self.groups, self.relaxed = problem, groups, relaxed
        self.k, self.links, self.rng, self.budget = problem.k, groups.links, rng, budget
        self.exact = problem.data.counts_rows and has_unit_weights(groups.free_weights)
        """Whether the free rows can be assigned optimally, given the groups."""

    def _group_costs(self, split: Priced) -> F64:
        costs = self.groups.costs(split.centers)
        costs += self.groups.stakes[:, None] * split.prices[: self.k]
        return costs

    def _colors(self, split: Priced, colors: I64) -> I64:
        """Improve proper colours at the prices, and choose the groups to drop."""
        groups, links, cargo = self.groups, self.links, self.relaxed.cargo
        costs = self._group_costs(split)
        # Prices leave some groups torn between clusters, and the shipment knows which has room.
        shipped = cargo.unsplit(split.shipment, self.relaxed.problem.data.row_weights, self.k)[0]
        alone = (np.diff(links.starts) == 0) & (shipped[links.heads] < self.k)
        colors = np.where(alone, shipped[links.heads], cheapen(links, costs, colors))
        if not self.problem.m:
            return colors
        free_costs = cargo.per_row(self._least_priced(split))
        return groups.with_outliers(colors, costs, free_costs, groups.free_weights)

    def _least_priced(self, split: Priced) -> F64:
        """Each shipped row's least squared distance plus price, over the clusters."""
        found, X = split.shipment, self.relaxed.cargo.X
        least = found.costs[: len(X)] + split.prices[found.bins[: len(X)]]
        unknown = np.flatnonzero((found.bins[: len(X)] == self.k) | (found.margins == 0))
        for part in tables(len(unknown), self.k):
            table = priced_table(X[unknown[part]], split.centers, split.prices)
            least[unknown[part]] = table.min(axis=1)
        return least

    def _around(self, split: Priced, colors: I64) -> tuple[I32, F64] | None:
        """Ship the free rows into the room that the groups leave. Return ``Cargo.unsplit``."""
        groups, cargo, k = self.groups, self.relaxed.cargo, self.k
        if not self.links.n_groups:
            return cargo.unsplit(split.shipment, groups.free_weights, k)
        rest = groups.left_to_drop(colors)
        if rest > allowance(groups.free_weight):
            return None
        taken = np.bincount(colors, groups.weights, k + 1)[:k]
        lower, upper = self.relaxed.sizes.of_bins(k, rest)
        lower[:k], upper[:k] = np.maximum(lower[:k] - taken, 0), np.maximum(upper[:k] - taken, 0)
        if lower[:k].sum() > (supply := max(0.0, groups.free_weight - rest)):
            # The free rows cannot fill the clusters. Ask only for what they can supply; packing
            # moves groups to make up the rest.
            lower[:k] *= supply / lower[:k].sum()
            lower[:k] = np.floor(lower[:k]) if self.exact else lower[:k]
        found = transport(
            cargo.X, cargo.gather(groups.free_weights), split.centers, lower, upper,
            split.prices[: len(lower)], np.minimum(split.shipment.labels, len(lower) - 1),
        )  # fmt: skip
        labels, kept = cargo.unsplit(found, groups.free_weights, k)
        labels[self.links.heads], kept[self.links.heads] = colors, groups.weights * (colors < k)
        return labels, kept

    def _packed(self, split: Priced, labels: I32, kept: F64, persist: bool) -> _Packed | None:
        """Move rows and groups until the limits hold, and while that lowers the cost."""
        relaxed, links, centers = self.relaxed, self.links, split.centers
        X, margins = relaxed.problem.data.whole().X, relaxed.cargo.per_row(split.shipment.margins)
        packing = Packing(X, kept, centers, split.prices, relaxed.sizes, links)
        packed = packing.search(labels, margins, self.rng, self.budget, persist)
        if packed is None:
            return None
        colors = packed[links.heads].astype(np.int64)
        if self.exact:
            packed, kept = self._around(split, colors) or (packed, kept)
        packed[links.rows], weights = colors[links.groups], kept.copy()
        weights[links.rows] = self.groups.row_weights
        sums = labelled_sums(
            self.problem.data.whole().X, np.arange(len(X)), weights, packed, centers
        )
        solution = from_sums(centers, sums, Cut())
        return _Packed.extending(
            solution, bins=packed, prices=split.prices, kept=kept, relaxed=split
        )

    def _afresh(self, split: Priced, colors: I64, persist: bool) -> _Packed | None:
        found = self._around(split, self._colors(split, colors) if len(colors) else colors)
        return self._packed(split, *found, persist) if found else None

    def _reassign(self, centers: F64, last: _Packed) -> _Packed:
        """The better of a fresh assignment and the last one improved, which is sure to hold."""
        split = self.relaxed.ship(centers, last.relaxed.prices, last.relaxed.shipment.labels)
        fresh = self._afresh(split, last.bins[self.links.heads].astype(np.int64), persist=False)
        options = filter(None, [self._packed(split, last.bins, last.kept, persist=False), fresh])
        return min(options, key=lambda solution: solution.cost)

    def descend(self, split: Priced, colors: I64, how: Descent) -> SizedSolution | None:
        """Descend from a split solution and proper colours. None if no packing is found."""
        first = None
        if len(self.links.pairs):  # the given colours suit other centres, so try new ones first
            costs = self._group_costs(split)
            if (fitting := try_colors(self.links, costs, self.rng, self.budget)) is not None:
                first = self._afresh(split, fitting, persist=False)
        first = first or self._afresh(split, colors, persist=True)
        return first and iterate(self.problem, first, how, self._reassign)
