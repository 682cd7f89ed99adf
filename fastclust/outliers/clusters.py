"""A centre and a fence for each cluster, and none for outliers.

A heavily trimmed fit gives outliers no centre. But it splits large clusters, and misses small or
wide ones. Those are sought among the *strays*: the rows beyond every fence.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastclust.engine.descent import descend
from fastclust.engine.problem import Problem
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution
from fastclust.outliers.groups import groups, lengths, nearest
from fastclust.outliers.tails import BULK, ROUNDING, fences, quantiles
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Bools

_STEPS_OUT = 2.5  # equal rows have no tail, so their fence is so many ``_step``s away
_NORMAL = 5 / 9  # of the way from a median to its fence: a normal tail ends about there
_ITERATIONS = 4  # of the trimmed fit: a fence is too far out for later ones to matter
_WIDEST, _WIDEST_AROUND = 20.0, 8.0
"""The most that a group's rows may be farther apart than a cluster's usual radius: if it lies
to one side, and if it surrounds the clusters as scattered outliers do."""
_ALIKE, _CLEARING = 2.5, 1.5
"""A group that is wider than the first multiple must stand in a clearing. That reaches beyond it
by the second multiple of its outer half's width, and holds at most so many times its weight."""
_LARGE = 0.03  # of the clusters' weight: a heavier group is no chance, and may be so much wider
_SURE = 10  # rows: a group of fewer may well be chance, so it must be tighter or clearer
_ASIDE, _ASIDE_IF_LARGE = 2.0, 1.2
"""A group lies to one side of a cluster if it is this many of its own radii from the centre.
A shell is at 0.7, but a few scattered outliers pass the second figure by chance."""
_EVEN = 0.5
"""The least that a shell's median is from its first decile, as a share of that from its last.
A tail crowds against its fence, and has 0.37."""
_THICKEST = 0.3
"""In many columns a wide cluster is a thin shell. Its first decile is a fifth as far from its
median as its fence is. Scattered outliers are thicker than this share."""
_AMONG, _HORIZON = 2.5, 100.0
"""Multiples of the distances that hold 75% and 95% of the rows. No cluster is beyond the second."""


class Quota(NamedTuple):
    """The k heaviest groups are clusters, as is any with the share of the weight for its place."""

    k: int
    among: float
    aside: float


class Clusters(NamedTuple):
    """Several centres may share a true cluster. Radii and fences are ``lengths``."""

    centers: Any
    rows: Any
    """A row near each centre, as data."""
    weights: F64
    radii: F64
    """The median distance of each centre's rows."""
    fences: F64
    reaches: F64
    """The fences as they were measured, where those have since been drawn in."""

    def joined(self, other: "Clusters") -> "Clusters":
        stack = sparse.vstack if sparse.issparse(self.rows) else np.vstack
        rest = map(np.concatenate, zip(self[2:], other[2:], strict=True))
        centers = np.concatenate([self.centers, other.centers])
        return Clusters(centers, stack([self.rows, other.rows]), *rest)


def _has_means(problem: Problem) -> bool:
    return problem.metric.name.startswith("euclidean")


def _step(sample: Problem, centers: Any) -> float:
    """About the least distance between two centres. It is the only scale that equal rows have."""
    if len(centers) < 2:
        return math.inf
    return float(lengths(sample.two_nearest(centers)[2], sample.metric).min())


def _trimmed_fit(sample: Problem, least: float, rng: np.random.Generator) -> Solution:
    """Fit without a quarter of the rows.

    Rows that all but repeat a centre do not count, or they would crowd out a whole wide cluster.
    """

    def fit(spread: float) -> Solution:
        problem = sample.replace(k=min(sample.k, sample.data.shape[0]), m=(1 - BULK) * spread)
        centers = plus_plus(problem, rng)
        if _has_means(sample):
            return descend(problem, centers, max_iter=_ITERATIONS, least_gain=1e-3)
        return problem.evaluate(centers)

    solution = fit(total := sample.data.total_weight)
    spans = lengths(sample.distances(solution.centers), sample.metric)
    apart = spans > lengths(solution.cut.threshold, sample.metric) / 10
    if (weights := sample.data.row_weights)[apart].sum() > BULK * total:
        return solution
    near = spans <= _WIDEST * _step(sample, solution.centers[solution.sizes >= least])
    return fit(spread) if (spread := float(weights[apart & near].sum())) else solution


def _means(sample: Problem, centers: Any, labels: Any, weights: F64) -> Any:
    """Move each centre to the mean of its rows, if the metric has means."""
    if not _has_means(sample):
        return centers
    rows, totals = np.flatnonzero(weights), np.bincount(labels, weights, len(centers))
    shares = weights[rows] / totals[labels[rows]]
    table = sparse.csr_array((shares, (labels[rows], rows)), (len(centers), len(weights)))
    means = table @ sample.data.whole().X
    return np.where(totals[:, None] > 0, means.toarray() if sample.data.sparse else means, centers)


def _described(sample: Problem, centers: Any, start: float) -> tuple[Clusters, Any, F64]:
    """The clusters around some centres, each row's nearest, and its weight within that fence."""
    (labels, spans), k = nearest(sample.assign(centers), sample.metric), len(centers)
    radii, limits = fences(spans, sample.data.row_weights, labels, np.full(k, start))
    inside = np.where(spans <= limits[labels], sample.data.row_weights, 0.0)
    order, central = np.argsort(-spans, kind="stable"), np.zeros(k, np.int64)
    central[labels[order]] = order
    weights = np.bincount(labels, inside, k).astype(np.float64)
    return (
        Clusters(centers, sample.data.take(central), weights, radii, limits, limits),
        labels,
        inside,
    )


def _of_members(problem: Problem, rows: I64, labels: I64, centers: Any) -> Clusters:
    members = problem.on_rows(rows, weights := problem.data.row_weights[rows], 0.0)
    return _described(members, _means(members, centers, labels, weights), math.inf)[0]


def first_clusters(sample: Problem, least: float, rng: np.random.Generator) -> Clusters:
    """Those of a trimmed fit that weigh at least ``least``, once they have their tails back."""
    fit = _trimmed_fit(sample, least, rng)
    start = float(lengths(fit.cut.threshold, sample.metric))
    found, labels, inside = _described(sample, fit.centers, start)
    heavy = found.weights >= min(least, found.weights.max())
    centers = (_means(sample, fit.centers, labels, inside) if start else fit.centers)[heavy]
    found, labels, inside = _described(sample, centers, start * (1 + ROUNDING))
    if (flat := np.bincount(labels, inside > 0, len(centers)) < 2).any():
        found.fences[flat] = np.maximum(found.fences[flat], _STEPS_OUT * _step(sample, centers))
    return found


def _wholes(problem: Problem, clusters: Clusters) -> I64:
    """Number the sets of centres whose typical rows lie within each other's fences."""
    links, (centers, rows, _, _, limits, _) = [], clusters
    for part in tables(len(centers), len(centers)):
        spans = lengths(problem.metric.distances(rows[part], centers), problem.metric)
        links.append(sparse.csr_array(spans <= limits))
    within = sparse.vstack(links)
    numbers: I64 = connected_components(within.multiply(within.T), directed=False)[1]
    return numbers


def _with_missed(strays: Problem, clusters: Clusters, least: float) -> Clusters:
    """Add the groups among the strays that are no part of a tail, nor of scattered outliers."""
    homes, spans = nearest(strays.assign(clusters.centers), strays.metric)
    spans, beyond, weights = spans.copy(), spans - clusters.fences[homes], strays.data.row_weights
    radii = clusters.radii[clusters.radii > 0]
    usual = max(np.median(radii), radii.max() / 4) if len(radii) else math.inf
    skirt = np.median(clusters.reaches[clusters.radii > 0] / radii) - 1 if len(radii) else math.inf
    large = _LARGE * clusters.weights.sum()

    def stands_apart(rows: I64, radius: float) -> bool:
        """A cluster lies to one side of the others, or is wide and forms a shell around them."""
        low, middle, high = quantiles(spans[rows], weights[rows], 0.1, 0.5, 0.9)
        no_tail = _EVEN * (high - middle) <= middle - low or beyond[rows].min() >= high - low
        shell = no_tail and middle - low <= _THICKEST * min(skirt, 1.0) * middle
        sureness, weight = min(1.0, len(rows) / _SURE), weights[rows].sum()
        aside = (_ASIDE_IF_LARGE if weight >= large else _ASIDE) * radius <= middle
        if not (aside or (shell and radius <= _WIDEST_AROUND * usual)):
            return False
        if radius <= _ALIKE * sureness * usual * max(1.0, weight / large):
            return True
        # Scattered outliers form wide groups by chance, but small ones, with others next to them.
        around = lengths(strays.distances(strays.centers_at(rows[:1])), strays.metric)
        edge, most = around[rows].max(), max(1 + ROUNDING, _CLEARING * sureness)
        crowd = weights[(around <= edge + _CLEARING * (edge - radius) / sureness**2) & free].sum()
        return bool(2 * radius <= len(rows) * usual and crowd <= most * weight)

    free, found = np.ones(len(weights), bool), []
    for group in groups(strays, least, _WIDEST * usual, stands_apart):
        free[group] = False
        found.append(group)
    if not found:
        return clusters
    rows, labels = np.concatenate(found), np.repeat(np.arange(len(found)), list(map(len, found)))
    centers = strays.centers_at(np.array([group[0] for group in found]))
    return clusters.joined(_of_members(strays, rows, labels, centers))


def _heaviest(weights: F64, certain: Bools, k: int) -> Bools:
    """The k heaviest groups, but none that is much like one for which no centre is left."""
    order = np.argsort(-weights, kind="stable")
    left_out = weights[order[k:]].max(where=~certain[order[k:]], initial=0.0)
    kept: Bools = certain | (weights > 2 * left_out)
    kept[order[0]] = True
    return kept


def true_clusters(
    sample: Problem, first: Clusters, strays: Problem | None, least: float, quota: Quota
) -> Clusters:
    """Add the clusters that ``first`` missed, and keep those that meet the quota."""
    anchor, block = first.centers[[first.weights.argmax()]], sample.data.whole()

    def from_anchor(X: Any) -> F64:
        return lengths(sample.metric.distances(X, anchor)[:, 0], sample.metric)

    inner, outer = quantiles(from_anchor(block.X), block.row_weights, BULK, 0.95)
    among, horizon, found = _AMONG * inner or math.inf, _HORIZON * outer or math.inf, first
    if strays and len(rows := np.flatnonzero(from_anchor(strays.data.whole().X) <= horizon)):
        found = _with_missed(strays.on_rows(rows, strays.data.row_weights[rows], 0.0), first, least)
    spans, wholes = from_anchor(found.rows), _wholes(sample, found)
    weights = np.bincount(wholes, found.weights * (spans <= horizon)).astype(np.float64)
    central = np.bincount(wholes, spans <= among) > 0
    heavy = weights >= sample.data.total_weight * np.where(central, quota.among, quota.aside)
    chosen = _heaviest(weights, heavy, quota.k)[wholes]
    return found if chosen.all() else Clusters(*(field[np.flatnonzero(chosen)] for field in found))


def as_normal(sample: Problem, clusters: Clusters) -> Clusters:
    """The same clusters with one centre each, and fenced where they would end if normal."""
    labels, spans = nearest(sample.assign(clusters.centers), sample.metric)
    rows, wholes = np.flatnonzero(spans <= clusters.fences[labels]), _wholes(sample, clusters)
    centers = clusters.centers[np.unique(wholes, return_index=True)[1]]
    found = _of_members(sample, rows, wholes[labels[rows]], centers)
    return found._replace(fences=found.radii + _NORMAL * (found.fences - found.radii))
