"""Groups of must-linked rows, which join a cluster or are dropped as one.

A row that is named only in cannot-links is a group of one. A group's cluster is its *colour*,
and colour ``k`` marks a dropped group.
"""

import numpy as np
from scipy.sparse import csr_array

from fastclust.backends.cut import allowance
from fastclust.engine.problem import Problem
from fastclust.links import Links
from fastclust.metrics import EUCLIDEAN
from fastclust.solvers.constrained.sums import labelled_sums
from fastclust_kernels.arrays import F64, I64
from fastclust_kernels.discrete import coloring
from fastclust_kernels.layout import FARTHEST

_LEAST_STAKE = 1e-12  # makes a weightless group prefer its nearest centre, and outbid no other
_ROUNDING = 1e-9  # of m: a smaller remainder is the rounding error of a sum of weights


class Groups:
    """Each group's weight, mean and *spread*: its rows' mean squared distance from that mean.

    In a cluster, a group costs its weight times (spread + its mean's squared distance).
    """

    def __init__(self, problem: Problem, links: Links) -> None:
        block, groups = problem.data.whole(), links.groups
        self.links, self.k, self.m, self._X = links, problem.k, problem.m, block.X
        self.row_weights = block.weights_at(links.rows)
        self.weights = np.bincount(groups, self.row_weights).astype(np.float64)
        self.free_weights = block.row_weights.copy()
        """The weights of all rows, with 0 for the linked ones. The others are called *free*."""
        self.free_weights[links.rows] = 0.0
        self.free_weight = float(self.free_weights.sum())
        shares = np.where(self.weights[groups] > 0, self.row_weights, 1.0)
        shares /= np.bincount(groups, shares)[groups]
        average = csr_array(
            (shares, (groups, np.arange(len(groups)))), (links.n_groups, len(groups))
        )
        rows = problem.centers_at(links.rows)
        rough = average @ rows  # the second pass below recovers the digits that this one loses
        gaps = np.clip(rows - rough[groups], -FARTHEST, FARTHEST)
        self.means, self.spreads = rough + average @ gaps, average @ np.square(gaps).sum(axis=1)
        self.stakes = np.maximum(self.weights / (self.weights.max(initial=0) or 1.0), _LEAST_STAKE)
        """The weights by which groups compete for colours, scaled to at most 1."""

    def costs(self, centers: F64) -> F64:
        """(groups, k): each group's stake times its mean's squared distance to each centre."""
        table = np.minimum(EUCLIDEAN.distances(self.means, centers), FARTHEST)
        table *= table
        table *= self.stakes[:, None]
        return table

    def sums(self, centers: F64, colors: I64) -> F64:
        """The cluster sums of the groups that are not dropped."""
        labels = colors[self.links.groups]
        return labelled_sums(self._X, self.links.rows, self.row_weights, labels, centers)

    def left_to_drop(self, colors: I64) -> float:
        """The weight of outliers that the free rows must supply, beside the dropped groups."""
        rest = self.m - float(self.weights[colors == self.k].sum())
        return rest if rest > _ROUNDING * self.m else 0.0

    def with_outliers(self, colors: I64, costs: F64, squares: F64, weights: F64) -> I64:
        """Return ``colors`` with the dropped groups chosen anew.

        Groups and free rows are ranked together by cost for each unit of weight, and dropped from
        the top. ``squares`` and ``weights`` describe the free rows that might be dropped.
        """
        links, colors = self.links, colors.copy()
        coloring.readmit(links.starts, links.others, costs, colors)
        kept = np.flatnonzero(colors < self.k)
        own = costs[kept, colors[kept]] / self.stakes[kept] + self.spreads[kept]
        rows, order = np.argsort(-squares), np.argsort(-own, kind="stable")
        costlier_rows = np.searchsorted(-squares[rows], -own[order])
        ahead = np.append(0.0, np.cumsum(weights[rows]))[costlier_rows]
        room = allowance(self.m) - float(self.weights[colors == self.k].sum())
        spare = allowance(self.free_weight) + 2 * (allowance(self.m) - self.m)
        coloring.drop(
            links.starts, links.others, self.weights, kept[order], ahead, room, spare, self.k,
            colors,
        )  # fmt: skip
        return colors

    def cannot_drop(self) -> ValueError:
        return ValueError(
            f"No way was found to drop exactly n_outliers, a weight of {self.m:g}: rows "
            f"outside the constraints weigh {self.free_weight:g}, must_link groups are "
            "dropped whole, and at most one row of a cannot_link pair is. Lower n_outliers."
        )
