"""Saying which columns make a row an outlier."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fastclust.tables.explain.segments import MISSING, OTHER
from fastclust.tables.explain.wording import as_value, figure, shortened, span
from fastclust.tables.prepare.encoding import CATEGORY, VECTOR
from fastclust_kernels.arrays import F64, I32

if TYPE_CHECKING:
    from fastclust.tables.model import TableModel

_MOST_REASONS, _PLAINLY, _LEAST_PART = 4, 1.5, 0.4
"""Further columns are named if they stray plainly, and this part as far as the worst."""
_RARE = 0.05
"""A level with this share of a cluster strays plainly."""


def _allowances(model: "TableModel") -> F64:
    """Return how far each cluster's usual range reaches down and up, in scaled features."""
    if model.training is None:
        return np.ones((2, *model.scaled_centers.shape))
    encoding, ends = model.encoding, model.training.usual
    gaps = np.abs(
        [model.scaling.apply(encoding.features(end)) - model.scaled_centers for end in ends]
    )
    gaps = np.nan_to_num(gaps * ~encoding.features_of(CATEGORY))
    # A column in which a cluster hardly varies must still matter to the distance, to be blamed.
    floor = 0.5 * np.sqrt((gaps**2).sum(axis=(0, 2)) / np.maximum((gaps > 0).sum(axis=(0, 2)), 1))
    return np.asarray(np.maximum(gaps, np.where(floor > 0, floor, 1.0)[:, None]))


def strays(model: "TableModel", values: F64, nearest: I32) -> F64:
    """Return how far each cell lies from its row's nearest cluster: above 1 is unusual there.

    The shape is (n_rows, n_columns), with -1 for missing cells. Wrong cells pull a row to a wrong
    cluster, where its sound cells look odd too. So what lies beyond every cluster counts again,
    by the spread of the outermost one.
    """
    encoding, centers = model.encoding, model.scaled_centers[nearest]
    X, (down, up) = model.scaling.apply(encoding.features(values)), _allowances(model)
    relative = np.abs(X - centers) / np.where(centers > X, down[nearest], up[nearest])
    if model.training is not None:
        lows, highs = model.scaled_centers - down, model.scaled_centers + up
        features = np.arange(X.shape[1])
        below = (lows.min(axis=0) - X) / down[lows.argmin(axis=0), features]
        above = (X - highs.max(axis=0)) / up[highs.argmax(axis=0), features]
        relative += np.maximum(np.maximum(below, above), 0.0)
    scores = relative[:, encoding.feature_starts[:-1]]
    for c in encoding.columns_of(CATEGORY, VECTOR):
        own = encoding.span(c)
        if encoding.kinds[c] == VECTOR:
            scores[:, c] = 1.5 * np.sqrt(np.mean(relative[:, own].clip(max=1e150) ** 2, axis=1))
        else:  # the centre holds the share of each level
            scores[:, c] = _PLAINLY * (1 - (X[:, own] * centers[:, own]).sum(axis=1)) / (1 - _RARE)
    return np.asarray(np.nan_to_num(scores, nan=-1.0))


def find_reasons(
    model: "TableModel", values: F64, nearest: I32, levels: dict[int, list[str]]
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
            entry["value"] = as_value(row[v], column.kind)
            if model.training is not None and np.isfinite(model.training.usual[0, j, v]):
                entry["usual"] = [
                    as_value(end, column.kind) for end in model.training.usual[:, j, v]
                ]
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
