"""Noticing a number that stands for "missing", such as the -200 of a sensor that was off."""

from collections import defaultdict

import numpy as np

from fastclust.tables.options import counted, shown
from fastclust.tables.read.levels import common_count
from fastclust.tables.read.scan import Scan
from fastclust.tables.scaling import spread_out
from fastclust_kernels.arrays import F64

_CELLS, _LEAST_ROWS = 1 << 20, 500
_MOST_NOTES = 3
_LEAST_LEVELS = 5
"""Among fewer other values, a gap says nothing: they may be the steps of any scale."""


def _stands_apart(cells: F64, value: float) -> bool:
    """Tell whether the gap from an extreme value to all others is wider than most of them span."""
    others = cells[(cells != value) & ~np.isnan(cells)]
    if len(np.unique(others)) < _LEAST_LEVELS:
        return False
    low, high = np.quantile(others, [0.1, 0.9], method="nearest")
    with np.errstate(over="ignore"):
        return bool(np.abs(others - value).min() > high - low)


def placeholder_notes(scan: Scan, positions: list[int]) -> list[str]:
    """Name each common value that is a column's least or greatest, and far from all its others.

    Zero is never one, since it so often is a true amount.
    """
    if not positions:
        return []
    X = scan.take(spread_out(scan.n_rows, max(_LEAST_ROWS, _CELLS // len(positions)), 0), positions)
    columns_with: dict[float, list[int]] = defaultdict(list)
    for ends in (np.fmin.reduce(X), np.fmax.reduce(X)):
        for c in np.flatnonzero(((ends == X).sum(axis=0) >= common_count(len(X))) & (ends != 0)):
            columns_with[ends[c]].append(int(c))
    notes = []
    for value, columns in columns_with.items():
        apart = next((c for c in columns if _stands_apart(X[:, c], value)), None)
        if apart is not None:
            name, more = shown(scan.table.names[positions[apart]]), len(columns) - 1
            also = f" and {counted(more, 'more column')}" if more else ""
            # A float32 such as -999.9 has further digits as a float64.
            text = f"{value:.15g}" if value.is_integer() else f"{value:.7g}"
            notes.append(
                f"The value {text} is common in {name}{also}, and far from the other values. "
                f"If it stands for a missing value, pass --missing {text}."
            )
    return notes[:_MOST_NOTES]
