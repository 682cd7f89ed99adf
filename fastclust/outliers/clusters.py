"""One centre and radius for each distinct cluster, and none for outliers.

A heavily trimmed fit gives outliers no centre. But it splits large clusters and misses small or
wide ones. So split clusters are joined, and missed ones are sought among the *strays*: the rows
beyond their cluster's fence.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fastclust.data import Block
from fastclust.engine.descent import descend
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.sampling import counted_rows
from fastclust.engine.seeding import plus_plus
from fastclust.engine.solution import Solution
from fastclust.metrics import EUCLIDEAN, Metric
from fastclust.outliers.groups import groups
from fastclust.outliers.lines import halves, is_displaced
from fastclust.outliers.radii import (
    Radii,
    describe,
    has_heavy_tails,
    has_means,
    lengths,
    recentred,
    reweight,
)
from fastclust.support.progress import silent
from fastclust.support.work import tables
from fastclust_kernels.arrays import F64, I64, Bools

MOST = 0.25
"""The largest share of the weight that can be outliers."""
_LEAST_ROWS, _LEAST_SHARE = 4.5, 0.005
"""A cluster has five rows, and this share of the mean cluster's weight."""
_HEAVY = 0.03
"""A group among the others with this share of the weight is a cluster, even beyond the k-th."""
_AMONG, _HORIZON = 2.5, 100.0
"""Multiples of the distances that hold 75% and 95% of the rows. No cluster is beyond the second."""
_WIDEST, _WIDEST_AROUND = 20.0, 8.0
"""The most that a group's rows may be farther apart than a cluster's usual radius: if it lies
to one side, and if it surrounds the clusters as scattered outliers do."""
_FAR_FENCE, _NEAR_FENCE = 1e-4, 0.01
"""Groups are sought beyond each in turn. A wide one would be lost among the nearer strays."""
_MOST_LINES = 16
"""The groups or clusters that are tried along a line, since each try reads all their rows."""
_MOST_SKIRT = 5 * _NEAR_FENCE
"""Clusters with more of their rows just beyond the near fence are not normal."""
_STRAYS = 4096
_ANCHORS = 128  # rows, of which the most central is the one that extents are measured from
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # multiples of the golden ratio spread evenly
_ASIDE = 2.0
"""A group lies to one side of a cluster if it is this many of its own radii from the centre."""


class Clusters(NamedTuple):
    centers: Any
    radii: Radii

    def at(self, chosen: Bools) -> "Clusters":
        return Clusters(self.centers[chosen], self.radii.at(chosen))


def _quantiles(values: F64, weights: F64, shares: Any) -> Any:
    """NumPy's weighted quantile takes ten times as long on the few rows of a group."""
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]


def draw_sample(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """Rows drawn by weight, which stand for all the weight; or all rows, if there are no more."""
    data = problem.data
    rows, weights = counted_rows(data, size, rng)
    weights = weights * (data.total_weight / weights.sum())
    return problem.on_rows(rows, weights, MOST * data.total_weight).replace(power=2, report=silent)


def _part_of(sample: Problem, chosen: Bools) -> Problem | None:
    if chosen.all():
        return sample
    rows, weights = np.flatnonzero(chosen), sample.data.row_weights[chosen]
    return sample.on_rows(rows, weights, MOST * weights.sum()) if len(rows) else None


class _Extent(NamedTuple):
    """How far the rows spread from a central one."""

    anchor: Any
    among: float
    horizon: float

    @classmethod
    def of(cls, sample: Problem, rng: np.random.Generator) -> "_Extent":
        rows = sample.data.draw_rows(_ANCHORS, rng)
        apart = sample.metric.distances(sample.data.take(rows), sample.centers_at(rows))
        central = np.quantile(apart, 1 - MOST, axis=0, method="lower").argmin()
        anchor = sample.centers_at(rows[[central]])
        spans = lengths(sample.distances(anchor), sample.metric)
        inner, outer = _quantiles(spans, sample.data.row_weights, [1 - MOST, 0.95])
        return cls(anchor, _AMONG * inner or math.inf, _HORIZON * outer or math.inf)

    def spans(self, sample: Problem) -> F64:
        return lengths(sample.distances(self.anchor), sample.metric)

    def within_horizon(self, sample: Problem) -> Problem | None:
        """Leave out what is absurdly far, such as a code for missing values."""
        return _part_of(sample, self.spans(sample) <= self.horizon)


def trimmed_fit(sample: Problem, rng: np.random.Generator) -> Solution:
    """Fit without a quarter of the rows. Rows that all but repeat a centre do not count."""

    def fit(m: float) -> Solution:
        problem = sample.replace(k=min(sample.k, sample.data.shape[0]), m=m)
        centers = plus_plus(problem, rng)
        if has_means(sample.metric):
            return descend(problem, centers, max_iter=10, least_gain=1e-3)
        return problem.evaluate(centers)

    solution = fit(sample.m)
    apart = sample.distances(solution.centers) > solution.cut.threshold / 10
    spread = float(sample.data.row_weights[apart].sum())
    return solution if spread > (1 - MOST) * sample.data.total_weight else fit(MOST * spread)


def _central_rows(sample: Problem, centers: Any) -> I64:
    """The row that is nearest to each centre."""
    assigned, rows = sample.assign(centers), np.zeros(len(centers), np.int64)
    order = np.argsort(-assigned.distances(), kind="stable")
    rows[assigned.nearest()[order]] = order
    return rows


def _parts(sample: Problem, clusters: Clusters) -> I64:
    """Number the sets of centres whose typical rows lie within each other's fences."""
    (centers, radii), metric = clusters, sample.metric
    fences, links = radii.fences(_FAR_FENCE), []
    for part in tables(len(centers), len(centers)):
        if has_means(metric):
            apart = EUCLIDEAN.distances(centers[part], centers)
            spans = np.hypot(apart, radii.medians[part, None])
        else:  # a centre is a row, and as far from the others as any of its own
            rows = sample.data.take(_central_rows(sample, centers)[part])
            spans = lengths(metric.distances(rows, centers), metric)
        links.append(sparse.csr_array(spans <= fences))
    within = sparse.vstack(links)
    numbers: I64 = connected_components(within.multiply(within.T), directed=False)[1]
    return numbers


def _normal_wholes(sample: Problem, clusters: Clusters, inside: Bools) -> I64:
    """``_parts``, except that a cluster with heavy tails needs all its centres."""
    numbers, block = _parts(sample, clusters), sample.data.whole()
    nearest = sample.assign(clusters.centers).nearest()
    for number in np.flatnonzero(np.bincount(numbers) > 1) if has_means(sample.metric) else ():
        parts = numbers == number
        rows = np.flatnonzero(inside & parts[nearest])
        unit = clusters.radii.medians[parts].max()
        if unit and has_heavy_tails(block.X[rows], block.weights_at(rows), unit):
            numbers[parts] = len(numbers) + np.flatnonzero(parts)
    return np.unique(numbers, return_inverse=True)[1]


def _distinct_clusters(sample: Problem, least: float, rng: np.random.Generator) -> Clusters:
    fit = trimmed_fit(sample, rng)
    inside = sample.distances(fit.centers) <= fit.cut.threshold
    centers, radii, inside = reweight(sample, fit.centers, inside)
    numbers = _normal_wholes(sample, Clusters(centers, radii), inside)
    totals = np.bincount(numbers, radii.weights)
    heavy = totals >= min(least, totals.max())
    if heavy.sum() == len(centers):
        return Clusters(centers, radii)
    labels = numbers[sample.assign(centers).nearest()]
    rows = np.flatnonzero(inside := inside & heavy[labels])
    order = np.argsort(-radii.weights, kind="stable")
    heaviest = order[np.unique(numbers[order], return_index=True)[1]]
    centers = recentred(sample, centers[heaviest], rows, labels[rows])[heavy]
    return Clusters(*reweight(sample, centers, inside)[:2])


def _priorities(rows: I64) -> Any:
    """An order of rows that is as good as random, and that no cut into blocks can change."""
    return np.argsort(rows.astype(np.uint64) * _SCATTER)[:_STRAYS]


def _block_strays(block: Block, assign: Assign, metric: Metric, fences: F64) -> tuple[Any, ...]:
    assigned = assign(block)
    beyond = lengths(assigned.distances(), metric) > fences[assigned.nearest()]
    rows = np.flatnonzero(beyond & (block.row_weights > 0))
    some = rows[_priorities(rows + block.start)]
    return some + block.start, block.weights_at(some), [block.weights_at(rows).sum()]


def _strays(problem: Problem, centers: Any, fences: F64) -> Problem | None:
    """A sample of all the rows beyond their fences, in which a small cluster is easier to see."""
    found = problem.data.map(_block_strays, problem.assigning(centers), problem.metric, fences)
    rows, weights, totals = map(np.concatenate, zip(*found, strict=True))
    if not len(rows):
        return None
    some = _priorities(rows)
    some = some[np.argsort(rows[some])]
    strays = problem.on_rows(rows[some], weights[some] * (totals.sum() / weights[some].sum()), 0.0)
    # The edge of a wide cluster may be nearer to the centre of a tight one.
    X, metric = strays.data.whole().X, problem.metric
    outside = [
        (lengths(metric.distances(X[part], centers), metric) > fences).all(axis=1)
        for part in tables(len(some), len(centers))
    ]
    return _part_of(strays, np.concatenate(outside))


def _usual_radius(radii: Radii) -> float:
    medians = radii.medians[~radii.flat]
    return float(max(np.median(medians), medians.max() / 4)) if len(medians) else math.inf


def _missed_groups(
    strays: Problem,
    clusters: Clusters,
    fences: F64,
    least: float,
    usual: float,
    rng: np.random.Generator,
) -> list[I64]:
    assigned, radii = strays.assign(clusters.centers), clusters.radii
    nearest, weights = assigned.nearest().copy(), strays.data.row_weights
    spans = lengths(assigned.distances(), strays.metric).copy()
    # Many seeds give the same group, so groups of a size that has already failed are not tried.
    tried: set[int] = set()

    def stands_apart(rows: I64, radius: float) -> bool:
        """A cluster's tail surrounds it and crowds against its fence. Equal rows have no tail."""
        low, middle = _quantiles(spans[rows] - fences[nearest[rows]], weights[rows], [0.1, 0.5])
        aside = _ASIDE * radius <= _quantiles(spans[rows], weights[rows], 0.5)
        detached = 2.5 * low >= middle and radius <= _WIDEST_AROUND * usual
        if aside or detached or radii.flat[nearest[rows[0]]]:
            return True
        if not has_means(strays.metric) or len(rows) in tried or len(tried) >= _MOST_LINES:
            return False
        if not (displaced := is_displaced(strays, rows, clusters.centers)):
            tried.add(len(rows))
        return displaced

    return list(groups(strays, least, _WIDEST * usual, stands_apart, rng))


def _with_groups(strays: Problem, clusters: Clusters, found: list[I64]) -> Clusters:
    centers, rows = strays.centers_at(np.array([rows[0] for rows in found])), np.concatenate(found)
    labels = np.repeat(np.arange(len(found)), list(map(len, found)))
    centers = recentred(strays, centers, rows, labels)
    together = np.concatenate([clusters.centers, centers])
    radii = describe(strays, centers, rows, labels, strays.distances(together)[rows])
    return Clusters(together, clusters.radii.joined(radii))


def _split(sample: Problem, clusters: Clusters, least: float) -> tuple[Clusters, I64]:
    """Give spare centres to clusters that are plainly two. Also return where each came from."""
    count, assigned = len(clusters.centers), sample.assign(clusters.centers)
    nearest = assigned.nearest().copy()
    inside = assigned.distances() <= clusters.radii.fences(_FAR_FENCE)[nearest]
    whole = np.ones(count, bool)
    found: list[I64] = []
    parents: list[int] = []
    for j in np.argsort(-clusters.radii.medians, kind="stable")[:_MOST_LINES]:
        parts = [np.flatnonzero(inside & (nearest == j))]
        done: list[I64] = []
        while parts:
            rows = parts.pop(0)
            spare = whole.sum() + len(found) + len(done) + len(parts) < sample.k
            if spare and (side := halves(sample, rows, least)) is not None:
                parts += [rows[side], rows[~side]]
            else:
                done.append(rows)
        if len(done) > 1:
            whole[j], found, parents = False, found + done, parents + [j] * len(done)
    if not found:
        return clusters, np.arange(count)
    return _with_groups(sample, clusters.at(whole), found), np.append(
        np.flatnonzero(whole), parents
    )


def _chosen(weights: F64, certain: Bools, k: int) -> Bools:
    """The k heaviest groups, but none that is much like one for which no centre is left."""
    order = np.argsort(-weights, kind="stable")
    left_out = weights[order[k:]].max(where=~certain[order[k:]], initial=0.0)
    kept: Bools = certain | (weights > 2 * left_out)
    kept[order[0]] = True
    return kept


def find_clusters(
    problem: Problem, sample: Problem, rng: np.random.Generator, known: Clusters | None = None
) -> Clusters:
    """Return the ``problem.k`` heaviest distinct clusters, in one or two passes over the rows.

    ``known`` are those that were already found in the sample.
    """
    data, mean = problem.data, problem.data.total_weight / problem.k
    row = 1.0 if data.counts_rows else data.total_weight / data.shape[0]
    least = float(np.clip(_LEAST_ROWS * row, _LEAST_SHARE * mean, MOST * mean))
    extent = _Extent.of(sample, rng)
    sample = extent.within_horizon(sample) or sample
    clusters = known or _distinct_clusters(sample, least, rng)
    spans = extent.spans(sample)[_central_rows(sample, clusters.centers)]
    usual = _usual_radius(clusters.radii)
    # The parts of a split cluster are chosen as one, or they would crowd out a small cluster.
    wholes = np.arange(len(spans))
    # Near a cluster its tail has chance lumps, so a group there must be twice as heavy.
    for share, lightest in ((_FAR_FENCE, least), (_NEAR_FENCE, 2 * least)):
        fences = clusters.radii.fences(share)
        strays = _strays(problem, clusters.centers, fences)
        strays = strays and extent.within_horizon(strays)
        if strays and (found := _missed_groups(strays, clusters, fences, lightest, usual, rng)):
            wholes = np.append(wholes, len(spans) + np.arange(len(found)))
            spans = np.append(spans, extent.spans(strays)[[rows[0] for rows in found]])
            clusters = _with_groups(strays, clusters, found)
        weights = np.bincount(wholes, clusters.radii.weights).astype(np.float64)
        among = (spans <= extent.among) & (weights >= _HEAVY * data.total_weight)
        kept = _chosen(weights, among | (weights >= mean / 2), problem.k)
        full = len(kept) >= problem.k
        clusters, spans = clusters.at(kept[wholes]), spans[kept]
        wholes = np.unique(wholes[kept[wholes]], return_inverse=True)[1]
        if full:
            break
        if has_means(problem.metric):
            clusters, parents = _split(sample, clusters, 2 * least)
            wholes = wholes[parents]
    return clusters


def reach_of_clusters(
    sample: Problem, centers: Any, limit: float, rng: np.random.Generator
) -> float:
    """How far the rows of any compact group beyond ``limit`` lie, if it is as heavy as a cluster.

    With too few centres, one may stand between clusters, and its wide fence hides others.
    """
    spans, least = (
        lengths(sample.distances(centers), sample.metric),
        sample.data.total_weight / sample.k / 2,
    )
    beyond = spans >= limit
    if not (far := _part_of(sample, beyond)):
        return 0.0
    spans = spans[beyond]

    def compact(rows: I64, radius: float) -> bool:
        return bool(
            2 * _ASIDE * radius <= spans[rows].min() and spans[rows].max() <= _HORIZON * limit
        )

    found = groups(far, least, math.inf, compact, rng)
    return max((float(spans[rows].max()) for rows in found), default=0.0)


def normal_clusters(problem: Problem, sample: Problem, rng: np.random.Generator) -> Clusters | None:
    """``find_clusters``, if none is heavy-tailed or one repeated row."""
    found = find_clusters(problem, sample, rng)
    large = found.radii.weights >= _HEAVY * found.radii.weights.sum()
    if not large.any() or found.radii.flat[large].any():
        return None
    clusters, block = found.at(large), sample.data.whole()
    numbers, assigned = _parts(sample, clusters), sample.assign(clusters.centers)
    inside, within_skirt = (
        assigned.distances() <= clusters.radii.fences(share)[assigned.nearest()]
        for share in (_NEAR_FENCE, _FAR_FENCE**2)
    )
    # Kurtosis sees only the rows inside, which were chosen for looking normal.
    if np.average(within_skirt & ~inside, weights=block.row_weights) > _MOST_SKIRT:
        return None
    for number in range(numbers.max() + 1):
        rows = np.flatnonzero(inside & (numbers[assigned.nearest()] == number))
        if len(rows) and has_heavy_tails(block.X[rows], block.weights_at(rows), 1.0):
            return None
    return found.at(~found.radii.flat)
