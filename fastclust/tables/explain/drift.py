"""Telling whether a later table still looks like the one that a model was fitted to."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust.tables.explain.sample import USUAL
from fastclust.tables.explain.wording import figure
from fastclust.tables.prepare.encoding import CATEGORY, DATE, NUMBER

if TYPE_CHECKING:
    from fastclust.tables.labelled import Labelled
    from fastclust.tables.training import Training

_MATERIAL = 0.1
"""A share must move by this much, or a small one double, for the change to be worth telling."""
_DEVIATIONS = 4.0
_COLUMNS_SAID = 3


def _has_moved(before: float, now: float, n_before: int, n_now: int) -> bool:
    """Tell whether two shares differ materially, and by more than sampling explains."""
    change, pooled = abs(now - before), (before * n_before + now * n_now) / (n_before + n_now)
    # The added row keeps one odd row in a tiny table from counting as a trend.
    noise = _DEVIATIONS * math.sqrt(pooled * (1 - pooled) * (1 / n_before + 1 / n_now)) + 1 / n_now
    return change > max(noise, min(_MATERIAL, max(0.01, min(before, now))))


def _column_signs(result: "Labelled", training: "Training") -> list[str]:
    """Name the columns in which many rows leave their own cluster's usual range or levels."""
    sample, encoding = result.sample, result.model.encoding
    nearest = result.nearest[sample.indices]
    fair = sample.is_fair & (nearest >= 0)
    values, (low, high), n = sample.values[fair], training.usual[:, nearest[fair]], int(fair.sum())
    moved = []
    for way, outside in (("below", values < low), ("above", values > high)):
        for c in encoding.columns_of(NUMBER, DATE):
            share = float(outside[:, encoding.value_starts[c]].mean())
            if share > USUAL[0] + _MATERIAL and _has_moved(USUAL[0], share, training.rows, n):
                name = result.model.columns[c]
                moved.append(
                    (share, f"{name} is {way} its cluster's usual range in {share:.0%} of rows")
                )
    for c in encoding.columns_of(CATEGORY):
        share = float(
            np.mean(values[:, encoding.value_starts[c]] >= len(encoding.columns[c].levels))
        )
        if share > (before := training.rare[c]) and _has_moved(before, share, training.rows, n):
            moved.append(
                (share, f"{result.model.columns[c]} has a new or rare value in {share:.0%} of rows")
            )
    return [sign for _, sign in sorted(moved, reverse=True)[:_COLUMNS_SAID]]


def find_drift(result: "Labelled", training: "Training") -> dict[str, Any] | None:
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
