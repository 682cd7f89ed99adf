"""The exact cut that drops weight ``m``, from small reports that merge across blocks.

Each pass surveys a band of distances that should hold the cut. If it does and its rows are few,
they are selected from directly. If they are many, a histogram narrows the band 2,048-fold.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclust.data import Block, Data
from fastclust.metrics import Cut, Tracker
from fastclust.metrics.base import stripe_count
from fastclust_kernels.arrays import F64, I32, I64, frozen
from fastclust_kernels.trim import select

Track = Callable[[Block], Tracker]
Band = tuple[float, float]

_EVERYTHING: Band = (0.0, math.inf)
_BIN_BITS = 11
_FEW_ROWS = 4096


class Members(NamedTuple):
    """A block's rows within a band, their distances, and the weight above the band."""

    rows: I32
    distances: F64
    above: float


Lister = Callable[[Block, Band], Members]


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


def members_of(block: Block, band: Band, track: Track) -> Members:
    tracker = track(block)
    tracker.refresh(block, band[0])
    stripes = stripe_count(block.n)
    rows, counts, above = (
        np.empty(block.n, np.int32),
        np.empty(stripes, np.int64),
        np.empty(stripes),
    )
    rows = rows[: select.survey(tracker.distances, block.weights, *band, rows, counts, above)]
    return Members(rows, tracker.distances[rows], float(above.sum()))


def _survey(block: Block, lister: Lister, band: Band, most: int) -> _Survey:
    rows, distances, above = lister(block, band)
    weights = block.weights_at(rows)
    inside = float(weights.sum())
    if len(rows) > most:
        return _Survey(block.start, above, inside, None, _histogram(distances, weights, band))
    members = rows.astype(np.int64) + block.start, distances, weights
    return _Survey(block.start, above, inside, members, None)


def _cut_among(rows: I64, distances: F64, weights: F64, m: float) -> Cut:
    threshold, position, kept = select.cut(distances, frozen(weights), m, 0.0)
    if position < 0:  # rounding left no weight to keep
        position = int(distances.argmin())
        threshold = float(distances[position])
    return Cut(threshold, int(rows[position]), kept)


def _cut_tie(block: Block, lister: Lister, band: Band, start: int, m: float) -> Cut | None:
    if block.start != start:
        return None
    rows, distances, _ = lister(block, band)
    return _cut_among(rows.astype(np.int64) + start, distances, block.weights_at(rows), m)


def _sample(block: Block, track: Track, step: int) -> tuple[F64, F64]:
    tracker = track(block)
    tracker.refresh(block, 0.0, step)
    rows = np.arange(0, block.n, step)
    return tracker.distances[rows], block.weights_at(rows)


def _guess_band(data: Data, track: Track, m: float) -> Band:
    """Bracket the cut by a few standard errors of its rank in a sample."""
    n = data.shape[0]
    if n <= _FEW_ROWS:
        return _EVERYTHING
    if data.resident:
        distances, weights = _sample(data.whole(), track, n // min(max(n // 128, 1024), 16384))
    else:
        distances, weights = _sample(data.pilot, track, 1)
    order = np.argsort(-distances)
    dropped = np.cumsum(weights[order])
    rank = int(np.searchsorted(dropped, dropped[-1] * (m / data.total_weight)))
    margin = int(3.5 * math.sqrt(rank * (1 - rank / len(order)))) + 6
    low = distances[order[rank + margin]] if rank + margin < len(order) else 0.0
    return abs(float(low)), float(distances[order[rank - margin]]) if rank >= margin else math.inf


def _last_to_keep(weights: F64, m: float) -> int:
    """The position of the last of some parts that is not wholly dropped from the far end."""
    filled = np.flatnonzero(weights)
    dropped = np.searchsorted(np.cumsum(weights[filled[::-1]]), select.allowance(m), "right")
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


def find_cut(
    data: Data, track: Track, m: float, hint: Band | None = None, lister: Lister | None = None
) -> tuple[Cut, Band]:
    """Return the cut, and a band to pass as ``hint`` once the centres have moved a little.

    ``track`` gives a block's tracker, whose distances may be any non-negative scores.
    ``lister`` can stand in for ``members_of``.
    """
    if m == 0:
        return Cut(), _EVERYTHING
    lister = lister or functools.partial(members_of, track=track)
    hint = hint if data.resident else None  # a stale hint costs a pass, and the pilot does not
    band = first = hint or _guess_band(data, track, m)
    while True:
        surveys = list(data.map(_survey, lister, band, data.report_rows))
        above, inside = sum(s.above for s in surveys), sum(s.inside for s in surveys)
        too_low = above > select.allowance(m) or (not inside and band[0] == 0.0)
        too_high = above + inside <= select.allowance(m) and band[0] > 0.0
        if (too_low or too_high) and hint:
            band = first = _guess_band(data, track, m)
            hint = None
        elif (too_low or too_high) and band is first:
            band = (band[1], math.inf) if too_low else (0.0, band[0])
        elif all(s.members for s in surveys):
            rows, distances, weights = map(
                np.concatenate, zip(*(s.members for s in surveys if s.members), strict=True)
            )
            return _cut_among(rows, distances, weights, m - above), first
        elif band[0] < band[1]:
            band = _narrow(surveys, band, m - above)
        else:  # too many rows tie, so the block that holds the cut finds it
            tied = np.array([s.inside for s in surveys])
            last = _last_to_keep(tied, m - above)
            rest = m - above - float(tied[last + 1 :].sum())
            cuts = data.map(_cut_tie, lister, band, surveys[last].start, rest)
            return next(filter(None, cuts)), first
