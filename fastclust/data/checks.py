"""What every form asks of its rows, with errors that say where."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastclust.data.narrow import is_bfloat16, is_narrow, widened
from fastclust.support.work import EXACT, sparing_threads
from fastclust_kernels.arrays import Floats, frozen
from fastclust_kernels.prepare.finite import find_poison
from fastclust_kernels.runtime.threads import shares

_NUMPY_IS_QUICKER = 2**14  # values


def is_real(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biuf" or is_bfloat16(dtype)


def float_type(dtype: Any) -> np.dtype[Any]:
    """The type in which the kernels read values of ``dtype``."""
    dtype = np.dtype(dtype)
    return np.dtype(np.float32 if dtype.char == "f" or is_narrow(dtype) else np.float64)


def check_header(shape: Sequence[Any], dtype: Any) -> None:
    """Check what an array says of itself, before any row is read."""
    if len(shape) != 2:
        raise ValueError(f"X must have rows and columns, but has shape {tuple(shape)}.")
    if 0 in shape:
        raise ValueError(f"X needs at least one row and one column, but has shape {tuple(shape)}.")
    if not is_real(np.dtype(dtype)):
        raise ValueError(f"X holds {np.dtype(dtype)}, not real numbers.")


def is_finite(X: Floats) -> bool:
    """Whether a C-contiguous array is free of NaN and infinity."""
    if X.size <= _NUMPY_IS_QUICKER:
        return bool(np.isfinite(X).all())
    with sparing_threads(EXACT * X.size):
        find_poison(frozen(X).reshape(-1), poison := np.empty(shares()))
    return not poison.any()


def not_finite(name: str, value: float, row: Any, column: int, columns: Sequence[Any]) -> str:
    kind = "NaN" if np.isnan(value) else "infinity"
    label = f" ({columns[column]!r})" if len(columns) else ""
    return f"{name} contains {kind} at row {row}, column {column}{label}."


def check_finite(X: Floats, name: str, start: int = 0, columns: Sequence[Any] = ()) -> None:
    """Name the first NaN or infinity of a C-contiguous block whose first row is ``start``."""
    if not is_finite(X):
        row, column = divmod(int(np.isfinite(X).argmin()), X.shape[1])
        raise ValueError(not_finite(name, X[row, column], start + row, column, columns))


def as_rows(values: Any, dtype: Any) -> Floats:
    """Convert what storage gave, copying only if need be. Masked entries become NaN."""
    if np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(dtype), np.nan)
    return frozen(np.require(widened(values), dtype, ["C", "A", "E"]))


def check_block(shape: Sequence[int], start: int, rows: int, columns: int, name: str = "X") -> None:
    """Compare the shape of a block that begins at row ``start`` with the one promised."""
    if len(shape) != 2 or shape[1] != columns:
        found = f"{shape[1]} columns" if len(shape) == 2 else f"shape {tuple(shape)}"
        raise ValueError(
            f"{name} should have {columns} columns, but the block at row {start} has {found}."
        )
    if shape[0] < rows:
        raise ValueError(
            f"{name} is truncated at row {start + shape[0]}: the block at row {start} has "
            f"{shape[0]} of its {rows} rows."
        )
    if shape[0] > rows:
        raise ValueError(f"The block of X at row {start} has {shape[0]} rows, not {rows}.")
