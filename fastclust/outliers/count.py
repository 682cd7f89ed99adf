"""How much of the data is junk, for ``n_outliers="auto"``.

First, k rows are placed as centres so that every real group has one and junk has none. Then one
pass makes a histogram of all distances, and the junk is what lies beyond the first gap in it.
Only the metric's table of distances is used, and no centre ever moves off a row.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust.data import Block
from fastclust.engine.coreset import coreset_size, draw_coreset
from fastclust.engine.problem import Assign, Problem
from fastclust.engine.seeding import plus_plus, plus_plus_rows
from fastclust_kernels.arrays import F64, I64

_MOST = 0.25
"""The largest share that can be called junk."""
_LEAST_GROUP = 0.02
"""A group below this share of the mean cluster, or below five rows, deserves no centre."""
_WIDEST = 4.0, 20.0
"""Nor does one too wide. The limit is half the usual distance between centres, but within these
multiples of the edge of the bulk."""
_FLAT = 0.2
"""A gap holds at most this share of the weight that lies beyond its start."""
_DRAWS, _PATIENCE = 128, 3
_BIN_SHIFT = 47  # leaves 32 bins for each doubling of a float64


def _quantiles(values: F64, weights: F64, shares: list[float]) -> list[float]:
    found = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    return [float(value) for value in found]


class _Bulk(NamedTuple):
    """The distances of ordinary rows."""

    upper_quartile: float
    edge: float
    """About 3.5 standard deviations out, for normal clusters of any dimension."""
    gap: float
    """The ratio between the ends of a stretch of distances that is wide enough to be a gap."""


def _bulk(first: F64, second: F64, weights: F64) -> _Bulk:
    apart = first > 0
    if weights[apart].sum() <= _MOST * weights.sum():
        # Most rows repeat a centre, so the only scale is the step from one value to the next.
        step = float(np.where(apart, first, second).min(where=second > 0, initial=math.inf))
        return _Bulk(step, step, 2.2)
    low, middle = _quantiles(first[apart], weights[apart], [0.25, 0.5])
    (high,) = _quantiles(first, weights, [1 - _MOST])
    # The spread comes from the near side, which junk cannot reach.
    edge = max(high, middle + 5.5 * (middle - low))
    # Distances on a lattice have gaps of their own.
    levels = np.unique(first[apart & (first <= high)])
    levels = levels[max(0, min(int(np.searchsorted(levels, low)), len(levels) - 2)) :]
    step = float((levels[1:] / levels[:-1]).max()) if len(levels) > 1 else 2.0
    return _Bulk(high, edge, max(min(1.5, 1 + 4 * (1 - low / middle)), 1.1 * min(step, 2.0)))


def _worth(
    groups: Any,
    count: int,
    near: F64,
    far: F64,
    weights: F64,
    edge: float,
    least: float,
    widest: float,
) -> tuple[F64, F64]:
    """The weight that needs each centre, and its radius if it serves a group that stands apart.

    A row is at distance ``near`` from the centre of its group, and at ``far`` without it. Cost
    would mislead here: splitting a large cluster saves more than finding a small one does.
    """

    def total(rows: Any, values: F64 = weights) -> F64:
        return np.bincount(groups[rows], values[rows], count).astype(np.float64)

    inside, stranded = near <= edge, far > edge
    # One of two centres in the same cluster strands a few rows too, which must count for nothing.
    tight = total(inside & stranded & (far > 1.2 * near)) - 0.15 * total(inside)
    tight -= total(stranded & ~inside & (near <= 2 * edge))  # a patch of junk has more around it
    worth, radii = np.where(tight >= 0.85 * least, tight, 0.0), np.full(count, math.nan)
    # A group wider than the rest shows by being far nearer to its centre than to any other.
    # Several of them, all far from the centres, would look like one at an unlimited reach.
    logs = weights * np.log(np.maximum(near, 0.1 * edge))
    for reach in (widest, 1.5 * widest, math.inf):
        core = stranded & (far > 2.5 * near) & (near <= reach)
        radius = np.exp(total(core, logs) / np.maximum(total(core), least))
        around = stranded & ~core & (near <= np.minimum(5 * radius, 1.6 * reach)[groups])
        distinct = total(core) - 3 * total(around)
        radius[(distinct < 2 * least) | (radius > widest)] = math.nan
        worth = np.fmax(worth, distinct * edge / np.maximum(radius, edge))
        radii = np.fmax(radii, radius)
    return worth, radii


def _without_absurd_rows(coreset: Problem, rng: np.random.Generator) -> Problem:
    """Leave out rows a hundred times as far as 95% of all, such as codes for a missing value."""
    block = coreset.data.whole()
    weights = block.row_weights
    distances = coreset.metric.distances(block.X, plus_plus(coreset.replace(k=1), rng))[:, 0]
    (extent,) = _quantiles(distances, weights, [0.95])
    rows = np.flatnonzero((weights > 0) & (distances <= (100 * extent or math.inf)))
    return coreset.on_rows(rows, weights[rows], _MOST * weights[rows].sum())


def _cover(coreset: Problem, rng: np.random.Generator) -> tuple[Any, float, float]:
    """Return centres, the distance from which a gap may start, and the ratio that it must span.

    Seeding with heavy trimming misses small clusters. Each then takes the least needed centre.
    """
    block, metric, k = coreset.data.whole(), coreset.metric, coreset.k
    weights = block.weights
    least = weights.sum() * max(_LEAST_GROUP / k, 4.5 / block.n)
    rows, failures = plus_plus_rows(coreset, rng), 0
    for swaps_left in range(2 * k + 8, -1, -1):
        centers = coreset.centers_at(rows)
        labels, first, second = coreset.two_nearest(centers)
        bulk = _bulk(first, second, weights)
        spacing = np.quantile(metric.distances(block.X[rows[:64]], centers), 0.75, method="higher")
        limits = bulk.edge, least, float(np.clip(spacing / 2, *np.multiply(_WIDEST, bulk.edge)))
        losses, radii = _worth(labels, k, first, second, weights, *limits)
        far = np.flatnonzero(first > bulk.edge)
        while swaps_left and weights[far].sum() >= least and failures < _PATIENCE:
            drawn = rng.permutation(far)[:_DRAWS]
            table = metric.to_rows(block.X[far], block.X[drawn], coreset.sources(drawn))
            at, groups = np.nonzero(table < first[far, None])
            gains, _ = _worth(
                groups, len(drawn), table[at, groups], first[far[at]], weights[far[at]],
                *limits,
            )  # fmt: skip
            if gains.max() > 1.2 * losses.min():
                rows[losses.argmin()], failures = drawn[gains.argmax()], 0
                break
            failures += 1 if len(far) > _DRAWS else _PATIENCE
        else:
            break
    start = np.fmax.reduce(radii, initial=bulk.upper_quartile)
    return centers, float(start), bulk.gap


def _histogram(block: Block, assign: Assign) -> tuple[I64, F64]:
    bins = np.abs(assign(block).distances()).view(np.int64) >> _BIN_SHIFT
    weights = np.bincount(bins, block.row_weights).astype(np.float64)
    filled = np.flatnonzero(weights)
    return filled, weights[filled]


def _beyond_gap(levels: F64, weights: F64, start: float, ratio: float) -> float:
    """The weight beyond the first gap in a histogram, or 0. The levels must be ascending."""
    opening = int(np.searchsorted(levels, start, "right"))
    levels, weights = np.insert(levels, opening, start), np.insert(weights, opening, 0.0)
    beyond = np.append(np.cumsum(weights[::-1])[::-1], 0.0)

    def past(factor: float) -> F64:
        return beyond[np.searchsorted(levels, factor * levels, "right")]

    rest = beyond[1:]
    within = rest - past(ratio)
    opens = (levels >= start) & (rest <= _MOST * beyond[0]) & (within <= _FLAT * rest)
    if not opens.any():
        return 0.0
    # Go on to where the clusters' tails have died out, but not up the slope of the junk.
    first = int(opens.argmax())
    within, rest = within[first:], rest[first:]
    ended = (within > 2 * np.minimum.accumulate(within)) | (within > 2 * _FLAT * rest) | (rest == 0)
    end = int(ended.argmax())
    at = first + (int((within[:end] / rest[:end]).argmin()) if end else 0)
    return float(past(math.sqrt(ratio))[at])


def junk_weight(problem: Problem) -> float:
    """Return the weight of the rows that lie beyond a gap, away from ``problem.k`` clusters.

    The draws have a fixed seed, so the answer depends on the rows, k and the metric alone.
    """
    rng, k, total = np.random.default_rng(0), problem.k, problem.data.total_weight
    size = max(coreset_size(k), min(256 * k, 2**15))
    with np.errstate(over="ignore", invalid="ignore"):  # junk may be infinitely far
        coreset = draw_coreset(problem.replace(m=_MOST * total, power=2), rng, size)
        centers, start, ratio = _cover(_without_absurd_rows(coreset, rng), rng)
        found = problem.data.map(_histogram, problem.assigning(centers))
        bins, weights = map(np.concatenate, zip(*found, strict=True))
        bins, positions = np.unique(bins, return_inverse=True)
        levels = (bins << _BIN_SHIFT).view(np.float64)
        m = _beyond_gap(levels, np.bincount(positions, weights).astype(np.float64), start, ratio)
    problem.report("junk", 1, math.nan)
    return max(0.0, min(m, total - k)) if problem.data.counts_rows else m
