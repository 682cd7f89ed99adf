"""Rows in groups, as the user holds them: a stack of matrices, or one matrix with keys."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastclust.data import UNIT_WEIGHTS, as_matrix
from fastclust.data.checks import as_rows, float_type
from fastclust.data.vectors import as_array, as_vectors, holds_vectors
from fastclust.solvers.grouping import by_label
from fastclust.solvers.groups.keys import Keys
from fastclust.support.work import pieces, rows_per_call
from fastclust_kernels.arrays import F64, I32, I64, Floats, frozen
from fastclust_kernels.groups import rows as layout

_CONVERTED_VALUES = 2**22  # at a time, of a stack whose type the kernels do not read


def as_numbers(X: Any, name: str = "X") -> NDArray[Any]:
    """An array of any shape, which is not copied if it is one. Masked values become NaN."""
    if issparse(X):
        raise TypeError(f"{name} is sparse, and groups need dense rows. Call {name}.toarray().")
    if isinstance(X, list | tuple):
        X = [as_array(part, name) for part in X] if holds_vectors(X) else X
    elif holds_vectors(X):
        X = as_vectors(X, name)
    try:
        array = np.asanyarray(as_array(X, name))
    except ValueError:
        raise ValueError(
            f"{name} is ragged. For groups of unequal size, pass their rows as one matrix, and "
            "groups= with a key for each row."
        ) from None
    if array.dtype.kind not in "biuf":
        if array.ndim != 2 and array.dtype.kind != "O":
            raise ValueError(f"{name} holds {array.dtype}, not real numbers.")
        return array.astype(np.float64) if array.ndim == 3 else as_matrix(X, name)
    return as_rows(array, float_type(array.dtype)) if np.ma.is_masked(array) else np.asarray(array)


def _is_readable(X: NDArray[Any]) -> bool:
    in_steps = all(stride % X.itemsize == 0 for stride in X.strides)
    return X.dtype == float_type(X.dtype) and X.flags.aligned and in_steps


def _flat(X: Floats) -> tuple[Floats, int, list[int]]:
    """All the memory that an array spans, and its first value's place and its strides in that."""
    strides = [stride // X.itemsize for stride in X.strides]
    reaches = [stride * (size - 1) for stride, size in zip(strides, X.shape, strict=True)]
    lowest = X[tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)]
    flat = as_strided(lowest, (1 + sum(map(abs, reaches)),), (X.itemsize,), writeable=False)
    return flat, -sum(min(0, reach) for reach in reaches), strides


class Batch(NamedTuple):
    """Some groups, as ``fastclust_kernels.groups.rows`` reads them."""

    groups: I64
    flat: Floats
    places: I64


class Grouped:
    """A row's *position* is its place among all labels or weights, once those are flat."""

    def __init__(self, X: NDArray[Any], keys: Keys, numbers: I32 | None = None) -> None:
        """``numbers`` say which of the ``keys`` each row of a matrix has, or one past the last."""
        self.keys, self.dtype, self.weights = keys, float_type(X.dtype), UNIT_WEIGHTS
        if numbers is None:
            self.starts, self.order = np.arange(len(X) + 1) * X.shape[1], np.empty(0, np.int32)
        else:
            X = X if _is_readable(X) else as_rows(X, self.dtype)
            starts, self.order = by_label(numbers, len(keys) + 1)
            self.starts = starts[:-1]
        self.X, self.sizes = X, np.diff(self.starts)

    def name(self, group: int) -> str:
        key = self.keys[group]
        plain = isinstance(key, np.generic) and key.dtype.kind not in "mM"
        return f"group {key.item() if plain else key!r}"

    def positions(self, group: int) -> Any:
        span = slice(self.starts[group], self.starts[group + 1])
        return self.order[span] if len(self.order) else span

    def _where(self, group: int, row: int) -> str:
        """Name the ``row``-th of a group by its place in ``X``."""
        return f"row {self.positions(group)[row] if len(self.order) else row} of {self.name(group)}"

    def rows(self, group: int) -> Floats:
        """A group's rows, checked."""
        rows = as_rows(self.X[self.positions(group) if len(self.order) else group], self.dtype)
        if not (finite := np.isfinite(rows)).all():
            row, column = divmod(int(finite.argmin()), rows.shape[1])
            kind = "NaN" if np.isnan(rows[row, column]) else "infinity"
            raise ValueError(f"X contains {kind} at {self._where(group, row)}, column {column}.")
        return rows

    def weights_of(self, group: int) -> F64:
        shared = len(self.weights) < self.starts[-1]
        return self.weights if shared else self.weights[self.positions(group)]

    def reduce(self, how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
        """Reduce over each group something that is laid out as the weights are."""
        if len(values) < self.starts[-1]:
            return np.full(len(self.sizes), how.reduceat(values, [0])[0])
        return how.reduceat(values[self.order] if len(self.order) else values, self.starts[:-1])

    def weigh(self, sample_weight: Any) -> None:
        """Take a weight for each row. The groups of a stack may also share one vector of them."""
        if sample_weight is None:
            return
        weights, shape = as_numbers(sample_weight, "sample_weight"), self.X.shape[:-1]
        if weights.shape not in ((), shape, shape[-1:]):
            raise ValueError(f"sample_weight has shape {weights.shape}, but the rows have {shape}.")
        weights = np.broadcast_to(weights, weights.shape or shape[-1:])
        self.weights = frozen(weights.astype(np.float64, copy=False)).reshape(-1)
        if not 0 <= self.weights.min() <= self.weights.max() < np.inf:
            sound = (self.weights >= 0) & (self.weights < np.inf)
            own = self.weights_of(group := int(self.reduce(np.logical_and, sound).argmin()))
            row = int(((own >= 0) & (own < np.inf)).argmin())
            raise ValueError(
                f"sample_weight must be finite and not negative, got {own[row]} at "
                f"{self._where(group, row)}."
            )
        with np.errstate(over="ignore"):
            totals = self.reduce(np.add, self.weights)
        if totals.min() == 0:
            name = self.name(int(totals.argmin()))
            raise ValueError(f"sample_weight is zero for every row of {name}.")
        if totals.max() == np.inf:
            name = self.name(int(totals.argmax()))
            raise ValueError(f"The sum of sample_weight overflows in {name}. Scale it down.")

    def _batch(self, groups: I64) -> Batch:
        X, numbers = self.X, groups
        if not _is_readable(X):
            X, numbers = as_rows(X[groups], self.dtype), np.arange(len(groups))
        flat, origin, strides = _flat(X)
        places = np.empty((len(groups), layout.PLACE), np.int64)
        places[:, layout.GROUP], places[:, layout.START] = groups, self.starts[groups]
        places[:, layout.SIZE], places[:, layout.ROW_STRIDE :] = self.sizes[groups], strides[-2:]
        places[:, layout.OFFSET] = origin + (numbers * strides[0] if X.ndim == 3 else 0)
        return Batch(groups, flat, places)

    def batches(self, groups: I64, work: F64) -> Iterator[Batch]:
        """Cut some groups into calls that are short enough for Ctrl-C.

        The longest come first, so that the threads end together.
        """
        groups = groups[np.argsort(-work[groups], kind="stable")]
        spent, start = np.cumsum(work[groups]), 0
        most = len(groups) if _is_readable(self.X) else _CONVERTED_VALUES // self.X[0].size
        while start < len(groups):
            fitting = np.searchsorted(spent, spent[start] + rows_per_call(1 / pieces())) - start
            stop = start + max(pieces(), min(most, int(fitting)))
            yield self._batch(groups[start:stop])
            start = stop
