"""Saying which columns make a row an outlier."""

from typing import Any

import numpy as np

from fastclust.tables.explain.segments import MISSING, OTHER
from fastclust.tables.explain.wording import as_value, figure, shortened, span
from fastclust.tables.fitted import Fitted
from fastclust.tables.prepare.directions import of_one_length
from fastclust.tables.prepare.encoding import CATEGORY, LATITUDE, LONGITUDE, VECTOR
from fastclust.tables.prepare.places import near
from fastclust.tables.training import Training
from fastclust_kernels.arrays import F64, I32
from fastclust_kernels.layout import FARTHEST

_MOST_REASONS, _PLAINLY, _LEAST_PART = 4, 1.5, 0.4
"""Further columns are named if they stray plainly, and this part as far as the worst."""
_RARE = 0.05
"""A level with this share of a cluster strays plainly."""


def _comparable(model: Fitted, values: F64, clusters: I32) -> tuple[F64, F64]:
    """Return rows and their clusters' centres as scaled features, but with places in degrees."""
    encoding, X, centers = model.encoding, model.scaled(values), model.scaled_centers[clusters]
    if model.by_direction:
        return of_one_length(X), of_one_length(centers)
    for c in encoding.columns_of(LATITUDE, LONGITUDE):
        f, v = encoding.feature_starts[c], encoding.value_starts[c]
        X[:, f], centers[:, f] = values[:, v], model.centers[clusters, v]
        if encoding.kinds[c] == LONGITUDE:
            X[:, f] = np.where(np.abs(X[:, f]) > 540, X[:, f], near(X[:, f], centers[:, f]))
    return X, centers


def _allowances(model: Fitted, training: Training) -> tuple[F64, F64]:
    """Return all centres, and how far each cluster's usual range reaches down and up from its."""
    encoding, clusters = model.encoding, np.arange(len(model.numbers), dtype=np.int32)
    (lows, centers), (highs, _) = (_comparable(model, end, clusters) for end in training.usual)
    gaps = np.abs([lows - centers, highs - centers])
    gaps = np.nan_to_num(gaps * ~encoding.features_of(CATEGORY))
    # A column in which a cluster hardly varies must still matter to the distance, to be blamed.
    floor = 0.5 * np.sqrt((gaps**2).sum(axis=(0, 2)) / np.maximum((gaps > 0).sum(axis=(0, 2)), 1))
    return centers, np.asarray(np.maximum(gaps, np.where(floor > 0, floor, 1.0)[:, None]))


def strays(model: Fitted, values: F64, nearest: I32) -> F64:
    """Return how far each cell lies from its row's nearest cluster: above 1 is unusual there.

    The shape is (n_rows, n_columns), with -1 for missing cells. Wrong cells pull a row to a wrong
    cluster, where its sound cells look odd too. So what lies beyond every cluster counts again,
    by the spread of the outermost one.
    """
    encoding, (X, centers) = model.encoding, _comparable(model, values, nearest)
    relative = np.abs(X - centers)
    if model.training is not None and not model.by_direction:  # usual ranges depend on lengths
        middles, (down, up) = _allowances(model, model.training)
        relative /= np.where(centers > X, down[nearest], up[nearest])
        lows, highs = middles - down, middles + up
        features = np.arange(X.shape[1])
        below = (lows.min(axis=0) - X) / down[lows.argmin(axis=0), features]
        above = (X - highs.max(axis=0)) / up[highs.argmax(axis=0), features]
        relative += np.maximum(np.maximum(below, above), 0.0)
    scores = relative[:, encoding.feature_starts[:-1]]
    for c in encoding.columns_of(CATEGORY, VECTOR):
        own = encoding.span(c)
        if encoding.kinds[c] == VECTOR:
            scores[:, c] = 1.5 * np.sqrt(np.mean(relative[:, own].clip(max=FARTHEST) ** 2, axis=1))
        else:  # the centre holds the share of each level
            shares = ((X[:, own] > 0) * model.scaled_centers[nearest, own]).sum(axis=1)
            shares[np.isnan(X[:, own.start])] = np.nan
            scores[:, c] = _PLAINLY * (1 - shares) / (1 - _RARE)
    return np.asarray(np.nan_to_num(scores, nan=-1.0))


def find_reasons(
    model: Fitted, values: F64, nearest: I32, levels: dict[int, list[str]]
) -> list[list[dict[str, Any]]]:
    """For each row, list the columns to blame, with the value and what is usual in its cluster.

    ``levels`` has the names of the codes in ``values``, for each category.
    """
    encoding, found = model.encoding, []

    def reason(c: int, row: F64, j: int) -> dict[str, Any]:
        column, v = encoding.columns[c], encoding.value_starts[c]
        entry: dict[str, Any] = {"column": model.columns[c], "value": None, "usual": None}
        if column.kind == CATEGORY:
            entry["value"] = MISSING if np.isnan(row[v]) else levels[c][int(row[v])]
            shares = model.scaled_centers[j, encoding.span(c)]
            entry["usual"] = (
                [*column.levels, MISSING][shares.argmax()] if shares.max() > 0 else OTHER
            )
        elif column.kind != VECTOR:
            entry["value"] = as_value(row[v], column)
            if model.training is not None and np.isfinite(model.training.usual[0, j, v]):
                entry["usual"] = [as_value(end, column) for end in model.training.usual[:, j, v]]
        return entry

    for row, j, scores in zip(values, nearest, strays(model, values, nearest), strict=True):
        worst, *others = np.argsort(-scores, kind="stable")[:_MOST_REASONS]
        guilty = [
            worst,
            *(c for c in others if scores[c] > max(_PLAINLY, _LEAST_PART * scores[worst])),
        ]
        found.append([reason(c, row, j) for c in guilty])
    return found


def worded(reason: dict[str, Any]) -> str:
    """Write a reason as in "depth is 0, usually 2.4 to 3.1"."""
    name, value, usual = reason["column"], reason["value"], reason["usual"]
    if value is None:
        return f"{name} is far from the cluster's"
    if isinstance(usual, list):
        return f"{name} is {figure(value, *usual)}, usually {span(*usual)}"
    text = f"{name} is {shortened(figure(value), 60)}"
    return f"{text}, usually {shortened(usual, 60)}" if usual else text
