"""Data frames in memory with a number in each cell, however their columns store it."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from fastclust.data.checks import float_type
from fastclust.data.vectors import has_vectors
from fastclust.support.limits import check_memory


def number_type(dtype: Any) -> np.dtype[Any] | None:
    """The type of the numbers in a pandas column, which may be categorical, sparse or nullable."""
    if (categories := getattr(dtype, "categories", None)) is not None:
        return number_type(categories.dtype)
    if hasattr(dtype, "fill_value"):
        return number_type(dtype.subtype)
    plain = getattr(dtype, "numpy_dtype", dtype)
    return plain if isinstance(plain, np.dtype) and plain.kind in "biuf" else None


def _decoded(frame: Any) -> Any:
    """An Arrow table with its dictionaries spelt out."""
    for index, kind in enumerate(frame.schema.types):
        if hasattr(kind, "index_type"):
            values = frame.column(index).cast(kind.value_type)
            frame = frame.set_column(index, frame.column_names[index], values)
    return frame


def _common_float_type(frame: Any, name: str) -> np.dtype[Any]:
    """The type in which an array of all the columns would be read, once each holds numbers."""
    wrapped = nw.from_native(frame, eager_only=True)
    schema = wrapped.schema
    for column, dtype in schema.items():
        if dtype in (nw.List, nw.Array, nw.Object, nw.Unknown) and has_vectors(
            wrapped.get_column(column)
        ):
            raise ValueError(
                f"Column {column!r} of {name} holds vectors, not numbers. To cluster its vectors, "
                f"pass {name}[{column!r}]."
            )
    known = [None] * len(schema)
    if nw.dependencies.is_pandas_dataframe(frame):
        known = list(map(number_type, frame.dtypes))  # type: ignore[arg-type]
    kinds: set[Any] = set()
    for (column, dtype), kind in zip(schema.items(), known, strict=True):
        if kind is not None:
            kinds.add(kind)
        elif dtype in (nw.Object, nw.Unknown, nw.Decimal, nw.Int128, nw.UInt128):
            kinds.add(np.dtype(np.float64))
        elif dtype.is_numeric() or dtype == nw.Boolean:
            kinds.add(np.dtype(str(dtype).lower().replace("boolean", "bool")))
        else:
            raise ValueError(f"Column {column!r} of {name} holds {dtype}, not numbers.")
    return float_type(np.result_type(bool, *kinds))


def as_plain_frame(frame: Any, name: str) -> tuple[Any, np.dtype[Any]]:
    """Return the frame with columns that NumPy can convert, and the type to convert them to."""
    if nw.dependencies.is_pyarrow_table(frame):
        frame = _decoded(frame)
    dtype = _common_float_type(frame, name)
    if nw.dependencies.is_pandas_dataframe(frame) and any(
        hasattr(kind, "categories") or hasattr(kind, "fill_value") for kind in frame.dtypes
    ):
        check_memory(2.0 * frame.size * dtype.itemsize, f"A copy of {name}", "Use a sample.")
        frame = frame.astype(dtype)
    return frame, dtype


def sparse_rows_of(X: Any) -> Any:
    """The SciPy matrix of a pandas frame whose columns all leave out their zeros, or else None."""
    if not (nw.dependencies.is_pandas_dataframe(X) and X.shape[1]):
        return None
    if not all(np.array_equal(getattr(kind, "fill_value", np.nan), 0) for kind in X.dtypes):
        return None
    return sparse.csr_array(X.sparse.to_coo(), dtype=_common_float_type(X, "X"))
