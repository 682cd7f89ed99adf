"""Which scores are far beyond their own tail, whatever its shape.

A *fence* stands well beyond the upper quartile, where a normal tail has long ended. A heavier tail
crosses it, and is continued as the power law that it follows on its way there. Normal, exponential,
lognormal and Student's tails all thin out at least as fast as that. Outliers begin where the rows
are far more frequent than the continued tail would make them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastclust_kernels.arrays import F64, I64, Bools
from fastclust_kernels.layout import FARTHEST

BULK = 0.75
"""The share of the weight that is taken to be ordinary from the start."""
_GAPS = 8.0
"""A fence lies beyond the upper quartile by so many times that quartile's gap from the median.
For the distances in a normal cluster of any width, that is five or six standard deviations."""
_LEAST_POWER = 2.0
"""A tail that thins out more slowly has no variance, and its farthest rows would decide a fit."""
ODDS = 2.0
"""Leaving out an ordinary row is so many times as bad as keeping an outlier."""
ERRORS = 3.0  # standard errors of a count, or rows where it is near 0, that chance may explain
_COARSE = 0.6  # times a quartile, over the count of distinct scores: the doubt about its gap
_WIDE = 2.5  # the ratio of the scores across a gap, beyond which it is no more convincing
_MOST_STEPS = 32  # that a tail is followed for
ROUNDING = 1e-6  # of a score: smaller differences are ties


class _Levels(NamedTuple):
    """The different scores of each group in ascending order, one group after the other."""

    scores: F64
    weights: F64
    groups: I64

    @classmethod
    def of(cls, scores: F64, weights: F64, groups: I64) -> "_Levels":
        order = np.flatnonzero(weights > 0)
        order = order[np.argsort(scores[order])]
        order = order[np.argsort(groups[order], kind="stable")] if groups.any() else order
        scores, groups = np.minimum(scores[order], FARTHEST), groups[order]
        new = np.diff(scores, prepend=-1.0) > ROUNDING * scores
        new |= np.diff(groups, prepend=-1) > 0
        totals = np.add.reduceat(weights[order], np.flatnonzero(new))
        return cls(scores[new], totals, groups[new])

    def quantiles(self, count: int, *shares: float) -> F64:
        """For each share a line, with each group's quantile, or 0 if it has no rows.

        A mass of equal rows says nothing of the spread, so no level outweighs a third of the rest.
        """
        scores, weights, groups = self
        rest = np.bincount(groups, weights, count)[groups] - weights
        weights = np.where(rest > 0, np.minimum(weights, rest / 3), 1.0)
        weights /= np.bincount(groups, weights, count)[groups]
        places, ends = np.cumsum(weights) - weights / 2, np.searchsorted(groups, range(count + 1))
        filled, found = np.flatnonzero(np.diff(ends)), np.zeros((len(shares), count))
        wanted = np.add.outer(shares, np.arange(len(filled)))
        wanted = wanted.clip(places[ends[filled]], places[ends[filled + 1] - 1])
        found[:, filled] = np.interp(wanted, places, scores)
        return found


def fences(scores: F64, weights: F64, groups: I64, starts: F64) -> tuple[F64, F64]:
    """Each group's median and fence. If its rows are all equal, the fence is at those.

    They are measured on the rows up to the group's score in ``starts``, then on those within its
    fence, and so on. So far rows never count, however many of them a group has.
    """
    levels, count = _Levels.of(scores, weights, groups), len(starts)
    inside = levels.scores <= starts[levels.groups]
    while True:
        within = _Levels(levels.scores[inside], levels.weights[inside], levels.groups[inside])
        lower, medians, quartiles = within.quantiles(count, 1 - BULK, 0.5, BULK)
        gaps = np.maximum(quartiles - medians, (quartiles - lower) / 2)
        if count > 1 and (spread := (gaps > 0) & (medians > 0)).any():
            # In a small group the two may nearly meet by chance, so no gap is below the usual one.
            gaps = np.maximum(gaps, np.median(gaps[spread] / medians[spread]) * medians)
        # A few distinct scores, such as counts have, may all but agree although the next is far.
        gaps += _COARSE * quartiles / np.maximum(np.bincount(within.groups, minlength=count), 1)
        found = np.maximum(quartiles + _GAPS * gaps, quartiles * (1 + 2 * ROUNDING))
        if not (admitted := ~inside & (levels.scores <= found[levels.groups])).any():
            return medians, found
        inside |= admitted


def fence(scores: F64, weights: F64, start: float) -> float:
    """The fence of a single group."""
    return float(fences(scores, weights, np.zeros(len(scores), np.int64), np.array([start]))[1][0])


def quantiles(values: F64, weights: F64, *shares: float) -> Any:
    """NumPy's weighted quantile takes ten times as long on the few rows of a group."""
    running = np.cumsum(weights[order := np.argsort(values)])
    return values[order[np.searchsorted(running, np.multiply(shares, running[-1]))]]


def _upper_quartile(scores: F64, weights: F64) -> float:
    levels = _Levels.of(scores, weights, np.zeros(len(scores), np.int64))
    return float(levels.quantiles(1, BULK)[0, 0])


class Tail(NamedTuple):
    """The weight ``crossing * (fence / score) ** power`` is expected beyond a score."""

    fence: float
    crossing: float = 0.0
    power: float = math.inf

    @classmethod
    def of(cls, scores: F64, weights: F64, fence: float) -> "Tail":
        """Follow the tail outwards in steps of equal ratio, for as long as each holds less.

        Three steps lead from the upper quartile to ``fence``. Those after the last one that is
        followed are expected to thin out as that one did.
        """
        quartile = _upper_quartile(scores, np.where(scores <= fence, weights, 0.0))
        if not 0 < quartile < fence:
            return cls(fence)
        step = (fence / quartile) ** (1 / 3)
        edges = fence * step ** np.arange(-2.0, _MOST_STEPS)
        held = np.bincount(edges.searchsorted(scores), weights, len(edges) + 1)[1:-1]
        last = 1 + int(np.append((held[2:] >= held[1:-1]) | (held[2:] == 0), True).argmax())
        if last > 1 and held[last : last + 2].max() > ODDS * held[last]:
            last -= 1  # outliers surge in the next step, so they begin in this one
        if not held[last]:
            return cls(fence)
        ratio = min(held[last] / max(held[last - 1], held[last]), step**-_LEAST_POWER)
        most = weights[scores > edges[last + 1]].sum() + ERRORS * weights[weights > 0].min()
        crossing = min(held[last] * ratio / (1 - ratio), most)  # it cannot hold more than there is
        return cls(edges[last + 1], crossing, -math.log(ratio, step))

    def end(self, weight: float) -> float:
        """The score beyond which a single row of this weight is an outlier."""
        return float(self.fence * max(1.0, ODDS * self.crossing / weight) ** (1 / self.power))

    def outliers(self, scores: F64, weights: F64) -> Bools:
        """The highest scores, as many as most exceed the weight that is expected there."""
        rows = np.flatnonzero((scores > self.fence) & (weights > 0))
        rows = rows[np.argsort(-scores[rows])]
        expected = self.crossing * (self.fence / scores[rows]) ** self.power
        excused = ODDS * expected + np.sqrt(expected * weights[weights > 0].min())  # and by chance
        return scores >= _best_cut(scores[rows], np.cumsum(weights[rows]) - excused)


def _best_cut(descending: F64, gains: F64) -> float:
    """The score down to which it gains most to drop the rows. Equal scores go together."""
    gains = np.where(np.diff(descending, append=-1.0) != 0, gains, 0.0)
    return float(descending[gains.argmax()]) if gains.max(initial=0.0) > 0 else math.nan


def at_gap(marked: Bools, scores: F64, rows: F64) -> Bools:
    """Move the end of the ``marked`` scores to a gap beyond 1, by about what chance may explain."""
    levels, count = scores[order := np.argsort(-scores)], rows[marked].sum()
    gaps = np.where(levels > 1, np.fmin(levels / np.append(levels[1:], np.inf), _WIDE), 0.0)
    gains = np.log(gaps) - np.abs(np.cumsum(rows[order]) - count) / (ERRORS * np.sqrt(count))
    return scores >= levels[gains.argmax()] if count and gains.max() > 0 else marked


def highest_of(marked: Bools, scores: F64, weights: F64) -> Bools:
    """The highest scores, as far down as ``ODDS`` rows are ``marked`` for each one that is not."""
    order = np.argsort(-scores)
    gains = np.cumsum(np.where(marked, weights, -ODDS * weights)[order])
    return scores >= _best_cut(scores[order], gains)


def far_beyond_tail(scores: F64, weights: F64) -> Bools:
    """Mark the rows whose scores are far beyond the tail of the others, which may have any shape.

    Scores are lengths, possibly infinite. Neither their order nor their unit matters.
    """
    scores = np.minimum(scores, FARTHEST)
    limit = fence(scores, weights, _upper_quartile(scores, weights))
    return Tail.of(scores, weights, limit).outliers(scores, weights)
