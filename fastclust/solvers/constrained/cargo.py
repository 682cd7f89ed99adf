"""The rows of a transportation problem, with equal rows as one.

A path moves one row at a time, and each path would look at all the rows that tie with it. Merged,
thousands of equal rows move at once.
"""

import numpy as np

from fastclust.backends.cut import allowance
from fastclust.solvers.constrained.transport import TOLERANCE, Shipment, heaviest, weight_by
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen

_PROBES = 2048  # rows looked at for copies: more would notice rarer ones, which cost little time
# Equal rows are merged only if this many probes are equal. With fewer copies, sorting all rows
# would take longer than merging saves.
_COMMON = 4


def _as_keys(X: Floats) -> np.ndarray:
    return np.ascontiguousarray(X).view(np.dtype((np.void, X.itemsize * X.shape[1]))).ravel()


class Cargo:
    """``X`` holds the rows after merging, and ``merged[i]`` is where row ``i`` went."""

    def __init__(self, X: Floats) -> None:
        self.X: Floats = X
        self.merged: I64 | None = None
        probes = np.random.default_rng(0).choice(len(X), min(len(X), _PROBES), replace=False)
        if np.unique(_as_keys(X[probes]), return_counts=True)[1].max() >= _COMMON:
            _, firsts, self.merged = np.unique(_as_keys(X), return_index=True, return_inverse=True)
            self.X = frozen(X[firsts])

    def gather(self, weights: F64) -> F64:
        """The weights of the merged rows."""
        return weights if self.merged is None else weight_by(self.merged, weights, len(self.X))

    def gather_labels(self, labels: I32) -> I32:
        """Labels for the merged rows, from those of all rows."""
        if self.merged is None:
            return labels
        bins = np.empty(len(self.X), np.int32)
        bins[self.merged] = labels
        return bins

    def per_row(self, values: np.ndarray) -> np.ndarray:
        return values.copy() if self.merged is None else values[self.merged]

    def _split_pieces(self, found: Shipment, weights: F64) -> tuple[I64, I32, F64]:
        """The pieces of merged rows that lie in several bins, dealt to the rows themselves."""
        n, split = len(self.X), np.zeros(len(self.X), bool)
        held: I64 = np.arange(n, len(found.rows))  # the arrivals, and then where they came from
        held = np.append(np.unique(found.rows[held]), held)
        held = held[found.weights[held] > 0]
        moved, pieces = np.unique(found.rows[held], return_counts=True)
        split[moved[pieces > 1]] = True
        held = held[split[found.rows[held]]]
        if self.merged is None or not len(held):
            return found.rows[held].astype(np.int64), found.bins[held], found.weights[held]
        # Lay the pieces end to end, and the rows beside them. Each overlap is a row's piece.
        held = held[np.lexsort((found.bins[held], found.rows[held]))]
        rows = np.flatnonzero(split[self.merged])
        rows = rows[np.argsort(self.merged[rows], kind="stable")]
        row_ends, piece_ends = np.cumsum(weights[rows]), np.cumsum(found.weights[held])
        ends = np.union1d(row_ends, piece_ends)
        lengths = np.diff(ends, prepend=0.0)
        real = (lengths > TOLERANCE * ends[-1]) & (ends <= min(row_ends[-1], piece_ends[-1]))
        rows, held = (
            rows[row_ends.searchsorted(ends[real])],
            held[piece_ends.searchsorted(ends[real])],
        )
        return rows, found.bins[held], lengths[real]

    def unsplit(self, found: Shipment, weights: F64, k: int) -> tuple[I32, F64]:
        """Put each row where most of it is, and return the labels and the weights that are kept.

        Exactly the same weight is dropped, and at most one row keeps only a part of its own.
        """
        labels, (rows, bins, amounts) = (
            self.per_row(found.labels),
            self._split_pieces(found, weights),
        )
        out = bins == k
        labels[rows[out]] = k
        heaviest(rows[~out], bins[~out], amounts[~out], labels)
        partly = out & (labels[rows] < k)
        rest, rows = amounts[partly].sum(), rows[partly]
        rows = rows[np.argsort(-amounts[partly] / weights[rows], kind="stable")]
        whole = np.cumsum(weights[rows]) <= allowance(rest)
        labels[rows[whole]] = k
        kept = np.where(labels < k, weights, 0.0)
        kept[rows[~whole][:1]] -= max(0.0, rest - weights[rows[whole]].sum())
        return labels, kept
