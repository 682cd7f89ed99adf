"""The rows from which clusters are described: all of a modest table, and enough of a large one."""

from typing import NamedTuple

import numpy as np

from fastclust.support.workers import by_columns
from fastclust.tables.prepare.encoding import Encoding
from fastclust.tables.prepare.places import unbroken
from fastclust.tables.read.scan import Scan
from fastclust_kernels.arrays import F64, I32, I64, Bools

USUAL = 0.05, 0.5, 0.95
"""The quantiles that are reported: the usual range, and the median inside it."""
_ROWS, _CELLS, _ROWS_PER_CLUSTER = 100_000, 1 << 22, 500


def quantiles(values: F64, shares: tuple[float, ...] = USUAL) -> F64:
    """Return an array of shape (len(shares), n_columns) that ignores NaN."""
    values = values if len(values) else np.full((1, values.shape[1]), np.nan)
    return np.hstack(by_columns(lambda _, columns: _quantiles(columns, shares), values))


def _quantiles(columns: F64, shares: tuple[float, ...]) -> F64:
    columns.sort(axis=1)
    places = np.outer(shares, np.maximum(np.count_nonzero(~np.isnan(columns), axis=1) - 1, 0))
    # Ranges end at true values, outward. Only a median may fall between two.
    low = np.where(np.c_[shares,] > 0.5, np.ceil(places), np.floor(places))
    high = np.where(np.c_[shares,] < 0.5, low, np.ceil(places))
    ends = [np.take_along_axis(columns.T, end.astype(np.int64), axis=0) for end in (low, high)]
    return np.asarray(ends[0] / 2 + ends[1] / 2)


def usual_values(values: F64, longitudes: list[int]) -> F64:
    """Return the ``USUAL`` quantiles. Those of longitudes rise across the date line too."""
    found = quantiles(values)
    for v in longitudes:
        found[:, [v]] = quantiles(unbroken(values[:, v])[:, None])
    return found


class Sample(NamedTuple):
    indices: I64
    labels: I32
    values: F64
    is_fair: Bools
    """The rows that stand for the whole table. The others top up small clusters."""
    sizes: I64
    """Of each cluster, in the whole table."""

    @classmethod
    def of(cls, scan: Scan, positions: list[int], labels: I32, k: int) -> "Sample":
        counts = np.zeros(k + 1, np.int64)
        for rows in scan.slices():
            counts += np.bincount(labels[rows] + 1, minlength=k + 1)
        most = min(_ROWS, max(_ROWS_PER_CLUSTER, _CELLS // scan.width(positions)))
        fair = most / scan.n_rows
        chances = np.maximum(fair, min(_ROWS_PER_CLUSTER, most / k) / np.maximum(counts, 1))
        rng, parts = np.random.default_rng(0), []
        for rows in scan.slices():
            draws = rng.random(rows.stop - rows.start)
            chosen = np.flatnonzero(draws < chances[labels[rows] + 1])
            parts.append((rows.start + chosen, draws[chosen] < fair))
        indices, is_fair = map(np.concatenate, zip(*parts, strict=True))
        return cls(indices, labels[indices], scan.take(indices, positions), is_fair, counts[1:])

    def members(self) -> list[I64]:
        """Return the places of each cluster's rows in the sample."""
        order = np.argsort(self.labels, kind="stable")
        return np.split(order, np.searchsorted(self.labels[order], np.arange(len(self.sizes))))[1:]

    def usual(self, encoding: Encoding) -> F64:
        """Return the ``USUAL`` quantiles, of shape (3, n_clusters, n_values)."""
        longitudes = encoding.longitudes()
        return np.stack([usual_values(self.values[rows], longitudes) for rows in self.members()], 1)
