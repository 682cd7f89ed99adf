"""From what a user passes to checked ``Data``."""

from collections.abc import Sequence
from typing import Any

import narwhals as nw
import numpy as np
from sklearn.utils import check_array

from fastclust.data.base import UNIT_WEIGHTS, Data
from fastclust.data.memory import InMemory
from fastclust.limits import check_memory
from fastclust_kernels.arrays import F64, Floats, frozen
from fastclust_kernels.finite import find_poison
from fastclust_kernels.jit import threads

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_NUMPY_IS_QUICKER = 2**14  # values


def check_finite(X: Floats, name: str, start: int = 0, columns: Sequence[Any] = ()) -> None:
    """Name the first NaN or infinity of a C-contiguous block whose first row is ``start``."""
    if X.size > _NUMPY_IS_QUICKER:
        poison = np.empty(threads())
        find_poison(frozen(X).reshape(-1), poison)
        if not poison.any():
            return
    finite = np.isfinite(X)
    if not finite.all():
        row, column = divmod(int(finite.argmin()), X.shape[1])
        kind = "NaN" if np.isnan(X[row, column]) else "infinity"
        label = f" ({columns[column]!r})" if len(columns) else ""
        raise ValueError(f"{name} contains {kind} at row {start + row}, column {column}{label}.")


def _floats(X: Any, name: str) -> Floats:
    if isinstance(X, np.ndarray) and X.dtype.kind in "biuf":
        dtype = np.float32 if X.dtype.kind == "f" and X.dtype.itemsize <= 4 else np.float64
        check_memory(X.size * np.dtype(dtype).itemsize, f"A copy of {name}", "Use a memory map.")
        X = np.ma.filled(X.astype(dtype, order="C", copy=False), np.nan)
    elif isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
    result: Floats = check_array(
        X, dtype=list(_FLOATS), order="C", ensure_all_finite=False, input_name=name
    )
    return result


def _column_names(X: Any, name: str) -> list[Any]:
    """A frame's column names, once each is known to hold numbers. Empty for an array."""
    if not nw.dependencies.is_into_dataframe(X):
        return []
    schema = nw.from_native(X, eager_only=True).schema
    for column, dtype in schema.items():
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Object, nw.Unknown)):
            raise ValueError(f"Column {column!r} of {name} holds {dtype}, not numbers.")
    return list(schema)


def as_matrix(X: Any, name: str) -> Floats:
    """Return a finite C-contiguous matrix of float32 or float64, copied only if need be."""
    columns = []
    usable = type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS
    if not (usable and X.flags.c_contiguous and X.flags.aligned):
        columns = _column_names(X, name)
        X = np.require(_floats(X, name), requirements=["C", "A"])
    check_finite(X, name, columns=columns)
    result: Floats = X
    return result


def as_weights(sample_weight: Any, n: int) -> F64:
    if sample_weight is None:
        return UNIT_WEIGHTS
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n} rows.")
    sound = np.isfinite(weights) & (weights >= 0)
    if not sound.all():
        row = int(sound.argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative, got {weights[row]} at row {row}."
        )
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; it needs a non-zero weight.")
    return UNIT_WEIGHTS if (weights == 1).all() else frozen(weights)


def as_data(X: Any, sample_weight: Any = None) -> Data:
    """Check ``X`` and its weights, and choose the form that suits their storage."""
    matrix = as_matrix(X, "X")
    return InMemory(matrix, as_weights(sample_weight, len(matrix)))
