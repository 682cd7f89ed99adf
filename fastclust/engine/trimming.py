"""The exact cut that drops weight ``m``, from small reports that merge across blocks.

Each pass surveys a band of distances that should hold the cut. If it does and its rows are few,
they are selected from directly. If they are many, a histogram narrows the band 2,048-fold.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclust.backends import Cut, Ranking
from fastclust.backends.cut import allowance
from fastclust.backends.protocol import Band
from fastclust.data import Block, Data
from fastclust_kernels.arrays import F64, I64

Rank = Callable[[Block], Ranking]
"""Gives a block's rows their distances, which may be any scores that are not negative."""

_EVERYTHING: Band = (0.0, math.inf)
_BIN_BITS = 11
_FEW_ROWS = 4096
_NARROW_FROM = 1024  # rows in a band; fewer cost too little to risk missing the cut


class Hint(NamedTuple):
    """Where the last cut lay, and a band that should hold the next."""

    band: Band
    threshold: float


class _Survey(NamedTuple):
    start: int
    above: float
    inside: float
    members: tuple[I64, F64, F64] | None
    """Rows, distances and weights in the band, if they are few."""
    histogram: F64 | None
    """Their weight in each bin, if they are many."""


def _keys(band: Band) -> tuple[int, int, int]:
    """The bits of non-negative floats sort as integers. Return the ends and a bin's width."""
    low, high = np.array(band).view(np.int64).tolist()
    return low, high, max(0, (high - low).bit_length() - _BIN_BITS)


def _histogram(distances: F64, weights: F64, band: Band) -> F64:
    low, _, shift = _keys(band)
    bins = (np.abs(distances).view(np.int64) - low) >> shift
    return np.bincount(bins, weights, 1 << _BIN_BITS).astype(np.float64)


def _survey(block: Block, rank: Rank, band: Band, most: int) -> _Survey:
    rows, distances, above = rank(block).in_band(band)
    weights = block.weights_at(rows)
    inside = float(weights.sum())
    if len(rows) > most:
        return _Survey(block.start, above, inside, None, _histogram(distances, weights, band))
    members = np.add(rows, block.start, dtype=np.int64), distances, weights
    return _Survey(block.start, above, inside, members, None)


def _cut_among(rows: I64, distances: F64, weights: F64, m: float) -> Cut:
    cut = Cut.last_kept(distances, weights, m)
    return cut._replace(row=int(rows[cut.row]))


def _cut_tie(block: Block, rank: Rank, band: Band, start: int, m: float) -> Cut | None:
    if block.start != start:
        return None
    rows, distances, _ = rank(block).in_band(band)
    return _cut_among(rows.astype(np.int64) + start, distances, block.weights_at(rows), m)


def _sample(block: Block, rank: Rank, step: int) -> tuple[F64, F64]:
    return rank(block).distances(step), block.row_weights[::step]


def _guess_band(data: Data, rank: Rank, m: float) -> Band:
    """Bracket the cut by a few standard errors of its rank in a sample."""
    n = data.shape[0]
    if n <= _FEW_ROWS:
        return _EVERYTHING
    if data.resident:
        distances, weights = _sample(data.whole(), rank, n // min(max(n // 128, 1024), 16384))
    else:
        distances, weights = _sample(data.pilot, rank, 1)
    order = np.argsort(-distances)
    dropped = np.cumsum(weights[order])
    place = int(np.searchsorted(dropped, dropped[-1] * (m / data.total_weight)))
    margin = int(3.5 * math.sqrt(place * (1 - place / len(order)))) + 6
    low = distances[order[place + margin]] if place + margin < len(order) else 0.0
    high = distances[order[place - margin]] if place >= margin else math.inf
    return abs(float(low)), float(high)


def _last_to_keep(weights: F64, m: float) -> int:
    """The position of the last of some parts that is not wholly dropped from the far end."""
    filled = np.flatnonzero(weights)
    dropped = np.searchsorted(np.cumsum(weights[filled[::-1]]), allowance(m), "right")
    return int(filled[max(0, len(filled) - 1 - int(dropped))])


def _narrow(surveys: list[_Survey], band: Band, m: float) -> Band:
    histogram = np.zeros(1 << _BIN_BITS)
    for survey in surveys:
        if survey.members:
            histogram += _histogram(*survey.members[1:], band)
        elif survey.histogram is not None:
            histogram += survey.histogram
    low, high, shift = _keys(band)
    low += _last_to_keep(histogram, m) << shift
    ends = np.array([low, min(high, low + (1 << shift) - 1)]).view(np.float64)
    return float(ends[0]), float(ends[1])


def _next_hint(threshold: float, band: Band, hint: Hint | None, members: int) -> Hint:
    """Narrow a crowded band as the threshold comes to rest.

    It never grows, since just beyond either end may lie most of the rows.
    """
    if hint is None or members <= _NARROW_FROM or threshold == math.inf:
        return Hint(band, threshold)
    (low, high), room = band, 4 * abs(threshold - hint.threshold)
    low = max(low, threshold - max(room, (threshold - low) / 4))
    high = min(high, threshold + max(room, (high - threshold) / 4))
    return Hint((low, high), threshold)


def find_cut(data: Data, rank: Rank, m: float, hint: Hint | None = None) -> tuple[Cut, Hint | None]:
    """Return the cut, and a ``hint`` to pass once the centres have moved a little."""
    if m == 0:
        return Cut(), None
    hint = hint if data.resident else None  # a stale hint costs a pass, and the pilot does not
    band = first = hint.band if hint else _guess_band(data, rank, m)
    while True:
        surveys = list(data.map(_survey, rank, band, data.report_rows))
        above, inside = sum(s.above for s in surveys), sum(s.inside for s in surveys)
        too_low = above > allowance(m) or (not inside and band[0] == 0.0)
        too_high = above + inside <= allowance(m) and band[0] > 0.0
        if (too_low or too_high) and hint:
            band = first = _guess_band(data, rank, m)
            hint = None
        elif (too_low or too_high) and band is first:
            band = (band[1], math.inf) if too_low else (0.0, band[0])
        elif all(s.members for s in surveys):
            rows, distances, weights = map(
                np.concatenate, zip(*(s.members for s in surveys if s.members), strict=True)
            )
            cut = _cut_among(rows, distances, weights, m - above)
            return cut, _next_hint(cut.threshold, first, hint, len(rows))
        elif band[0] < band[1]:
            band = _narrow(surveys, band, m - above)
        else:  # too many rows tie, so the block that holds the cut finds it
            tied = np.array([s.inside for s in surveys])
            last = _last_to_keep(tied, m - above)
            rest = m - above - float(tied[last + 1 :].sum())
            cuts = data.map(_cut_tie, rank, band, surveys[last].start, rest)
            cut = next(filter(None, cuts))
            return cut, Hint(first, cut.threshold)
