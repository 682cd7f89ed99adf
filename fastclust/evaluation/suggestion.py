"""Which k to try, and which of those to suggest."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from fastclust.evaluation.curve import LOOK_AHEAD, WIDE, Curve

_EVERY_K, _EVERY_WIDE_K, _MOST_CLUSTERS = 30, 4, 400
"""The default grid has every k up to the first, or the second for wide rows. Then it grows."""
_RATIO = math.sqrt(2)
_FAINT, _CLEAR, _DECISIVE = 1.25, 1.5, 3.0
"""Bends. Data without clusters seldom has more than a faint one."""
_PROMINENT, _LEAST_SILHOUETTE = 1.1, 0.1
"""A peak of the silhouette is so many times its value at half and at twice that k, and so high."""
_PEAK_STEP = 1.1  # a silhouette is too flat at its peak to tell closer values of k apart
_LEVEL = 0.98
"""Of the peak. For wide rows the least k to reach it is best, as strays take spare centres."""


class Suggestion(NamedTuple):
    k: int
    criterion: str | None
    """Either "bend" or "silhouette", if that is clear."""
    bends: dict[int, float]


def _best(scores: dict[int, float], ks: Iterable[int] | None = None) -> tuple[int, float]:
    """The highest score among ``ks``, with its k. Without any, 0 and 0."""
    listed = [(k, scores[k]) for k in ks or scores if not math.isnan(scores.get(k, math.nan))]
    return max(listed, key=lambda pair: pair[1], default=(0, 0.0))


def _peak(curve: Curve) -> int:
    """The k of the highest silhouette, if that falls away on both sides, or else 0."""
    k, top = _best(scores := curve.silhouettes())
    if top < _LEAST_SILHOUETTE or not min(scores) < k < max(scores):
        return 0
    sides = np.interp(np.log([k / 2, 2 * k]), np.log(list(scores)), list(scores.values()))
    return k if top >= _PROMINENT * sides.max() else 0


def _refine(curve: Curve, best: Callable[[], int], step: float) -> None:
    """Halve the intervals beside the ``best`` k, while their ends' ratio exceeds ``step``."""
    while k := best():
        ks = curve.ks
        sides = [j for j in ks[max(0, ks.index(k) - 1) :][:3] if max(j / k, k / j) > step]
        if not (new := {round(math.sqrt(j * k)) for j in sides} - set(ks)):
            return
        curve.add(new)


def default_start(rows: int) -> range:
    """The values of k that the default grid spans in any case."""
    return range(1, 1 + max(1, min(_EVERY_K, rows // 5)))


def default_grid(curve: Curve, rows: int) -> list[int]:
    """Fit ever more clusters, until well past a sure number, and refine near the best."""
    wide = curve.problem.data.width > WIDE
    most = max(default_start(rows)[-1], min(_MOST_CLUSTERS, rows // 10))

    def bend(least: float) -> int:
        k, sharpest = _best(curve.bends())
        return k if sharpest >= least else 0

    curve.add(range(1, 1 + min(most, _EVERY_WIDE_K if wide else _EVERY_K)))
    while (last := curve.ks[-1]) < most:
        # Among few columns, groups of clusters give the silhouette early peaks too.
        sure = bend(_DECISIVE) or (wide and _peak(curve))
        if sure and last >= max(2 * sure, _EVERY_K):
            break
        if curve.add([min(most, round(_RATIO * last))]).ks[-1] == last:
            break  # the outliers leave no room for more
    if last <= _EVERY_K:
        curve.add(range(last, last + LOOK_AHEAD + 1))
    _refine(curve, lambda: bend(_CLEAR), 1.0)
    if not bend(_DECISIVE):
        _refine(curve, lambda: _peak(curve), _PEAK_STEP)
        if not wide:  # the finer grid may show a bend that the coarse one had blurred
            _refine(curve, lambda: bend(_CLEAR), 1.0)
    return [k for k in curve.ks if k <= last]


def _bends(guide: Curve, trimmed: Iterable[Curve], ks: list[int]) -> dict[int, float]:
    """The guide's bends, unless they are weak and a curve with more dropped has a decisive bend.

    Noise between the clusters leaves no gap to count it by, and blurs the bend until it is
    trimmed. But trimming also removes small clusters, so the least that will do is best.
    """
    sharpest = _best(first := guide.bends(), ks)[1]
    if sharpest >= _DECISIVE:
        return first
    needed = max(_DECISIVE, 1.5 * sharpest)
    return next((b for b in map(Curve.bends, trimmed) if _best(b, ks)[1] >= needed), first)


def suggest(guide: Curve, trimmed: Iterable[Curve], ks: list[int]) -> Suggestion:
    """A decisive bend, or else a peak of the silhouette, or else the best of the weaker bends."""
    k, sharpest = _best(bends := _bends(guide, trimmed, ks), ks)
    if sharpest < _DECISIVE and (peak := _peak(guide)) in ks:
        scores, level = guide.silhouettes(), _LEVEL if guide.problem.data.width > WIDE else 1.0
        k = min(j for j in ks if j > peak / 2 and scores.get(j, 0.0) >= level * scores[peak])
        return Suggestion(k, "silhouette", bends)
    if sharpest < _FAINT and (ks[0] == 1 or not k):
        k = ks[0]
    return Suggestion(k, "bend" if sharpest >= _CLEAR else None, bends)
