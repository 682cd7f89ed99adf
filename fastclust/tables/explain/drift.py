"""Telling whether a later table still looks like the one that a model was fitted to."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastclust.tables.explain.memory import makeup_of
from fastclust.tables.explain.result import Result
from fastclust.tables.explain.sample import USUAL
from fastclust.tables.explain.wording import as_value, figure, shortened, span
from fastclust.tables.prepare.encoding import CATEGORY, SCALARS
from fastclust.tables.prepare.places import near
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64

_MATERIAL = 0.1
"""A share must move by this much, or a small one double, for the change to be worth telling."""
_DEVIATIONS = 4.0
_COLUMNS_SAID = 10


class _Sign(NamedTuple):
    size: float
    column: int
    text: str


def _has_moved(before: float, now: float, n_before: int, n_now: int) -> bool:
    """Tell whether two shares differ materially, and by more than sampling explains."""
    change, pooled = abs(now - before), (before * n_before + now * n_now) / (n_before + n_now)
    # The added row keeps one odd row in a tiny table from counting as a trend.
    noise = _DEVIATIONS * math.sqrt(pooled * (1 - pooled) * (1 / n_before + 1 / n_now)) + 1 / n_now
    return change > max(noise, min(_MATERIAL, max(0.01, min(before, now))))


def _beyond_usual(result: Result, training: Training) -> Iterator[_Sign]:
    """Find the columns in which many rows leave their own cluster's usual range or levels."""
    sample, encoding = result.sample, result.model.encoding
    nearest = result.nearest[sample.indices]
    fair = sample.is_fair & (nearest >= 0)
    values, (low, high) = sample.values[fair], training.usual[:, nearest[fair]]
    for v in encoding.longitudes():
        values[:, v] = near(values[:, v], (low[:, v] + high[:, v]) / 2)
    counts = np.maximum((~np.isnan(values)).sum(axis=0), 1)
    for way, outside in (("below", values < low), ("above", values > high)):
        shares = outside.sum(axis=0) / counts
        for c in encoding.columns_of(*SCALARS):
            share, n = shares[encoding.value_starts[c]], counts[encoding.value_starts[c]]
            if share > USUAL[0] + _MATERIAL and _has_moved(USUAL[0], share, training.rows, n):
                yield _Sign(share, c, f"is {way} its cluster's usual range in {share:.0%} of rows")
    for c in encoding.columns_of(CATEGORY):
        codes = values[:, encoding.value_starts[c]]
        share = float(np.mean(codes >= len(encoding.columns[c].levels)))
        before = training.rare[c]
        if share > before and _has_moved(before, share, training.rows, len(values)):
            yield _Sign(share, c, f"has a new or rare value in {share:.0%} of rows")


def _changed_makeup(result: Result, makeup: list[F64], n_before: int) -> Iterator[_Sign]:
    """Find the columns whose gaps, levels or middle values have become more or less common.

    The distances need not show it: a missing cell, or one stuck at the median, fits any cluster.
    """
    encoding, values = result.model.encoding, result.sample.values[result.sample.is_fair]
    for c, (column, before) in enumerate(zip(encoding.columns, makeup, strict=True)):
        now = makeup_of(column, values[:, encoding.value_starts[c]], before[1:3])
        if _has_moved(before[0], now[0], n_before, len(values)):
            text = f"is missing in {now[0]:.0%} of rows, against {before[0]:.0%}"
            yield _Sign(abs(now[0] - before[0]), c, text)
        if column.levels:
            what = {i: shortened(level, 60) for i, level in enumerate(column.levels, 1)}
        elif column.kind in SCALARS:
            what = {3: span(as_value(before[1], column), as_value(before[2], column))}
        else:
            continue
        seen = round(n_before * (1 - before[0])), round(len(values) * (1 - now[0]))
        for i, value in what.items() if min(seen) else ():
            if _has_moved(before[i], now[i], *seen):
                text = f"is {value} in {now[i]:.0%} of rows, against {before[i]:.0%}"
                yield _Sign(abs(now[i] - before[i]), c, text)


def _column_signs(result: Result, training: Training) -> list[str]:
    """Give one sign for each column that has drifted, the most changed columns first."""
    changed = _changed_makeup(result, training.makeup, training.rows) if training.makeup else ()
    by_column: dict[int, _Sign] = {}
    for signs in (_beyond_usual(result, training), changed):  # the first say more
        for sign in sorted(signs, key=lambda sign: -sign.size):
            by_column.setdefault(sign.column, sign)
    strongest = sorted(by_column.values(), key=lambda sign: -sign.size)[:_COLUMNS_SAID]
    return [f"{result.model.columns[sign.column]} {sign.text}" for sign in strongest]


def find_drift(result: Result, training: Training) -> dict[str, Any] | None:
    """Compare shares and distances with those of the fit. None if no row has data."""
    sample, n = result.sample, result.scan.n_rows - result.scores.rows_without_cells
    distances = result.distances[sample.indices[sample.is_fair]]
    if not len(distances := distances[~np.isnan(distances)]):
        return None
    median, signs = float(np.median(distances)), []
    farther = float(np.mean(distances > training.median_distance))
    if farther > 0.5 + _MATERIAL and _has_moved(0.5, farther, training.rows, len(distances)):
        was = figure(training.median_distance)
        signs.append(f"the median distance is {figure(median)}, and was {was}")
    shares = np.append(sample.sizes, n - sample.sizes.sum()) / n
    before, now = training.shares[-1], shares[-1]
    if now > before and _has_moved(before, now, training.rows, n):
        signs.append(f"{now:.1%} of rows are outliers, against {before:.1%}")
    signs += _column_signs(result, training)
    for j, (before, now) in enumerate(zip(training.shares[:-1], shares[:-1], strict=True)):
        if _has_moved(before, now, training.rows, n):
            signs.append(f"cluster {j} has {now:.1%} of rows, and had {before:.1%}")
    return {
        "drifted": bool(signs),
        "signs": signs,
        "median_distance": {"fit": training.median_distance, "now": median},
        "cluster_shares": {"fit": training.shares[:-1].tolist(), "now": shares[:-1].tolist()},
        "outlier_share": {"fit": float(training.shares[-1]), "now": float(shares[-1])},
    }
