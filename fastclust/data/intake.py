"""From what a user passes to checked ``Data``."""

from collections.abc import Callable
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import issparse
from sklearn.utils import check_array

from fastclust.data.base import UNIT_WEIGHTS, Data
from fastclust.data.checks import check_finite, float_type, is_real
from fastclust.data.frames import as_plain_frame, sparse_rows_of
from fastclust.data.mapped import Indexed, Mapped, check_file, mapping_of
from fastclust.data.memory import InMemory
from fastclust.data.narrow import is_narrow, widened
from fastclust.data.shards import Sharded, Shards
from fastclust.data.sparse import as_csr
from fastclust.data.streamed import BLOCK_BYTES, Streamed
from fastclust.data.vectors import as_array, as_vectors, holds_vectors
from fastclust.support.limits import check_memory
from fastclust_kernels.arrays import F64, Floats, frozen

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))


def _is_float_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS


def _floats(X: Any, name: str) -> Floats:
    dtypes = list(_FLOATS)
    if nw.dependencies.is_into_dataframe(X):
        X, dtype = as_plain_frame(X, name)
        dtypes = [dtype]
    elif hasattr(type(X), "__array__"):  # scikit-learn would widen what has no NumPy dtype
        X = np.asanyarray(X)
    if isinstance(X, np.ndarray) and is_real(X.dtype):
        dtype = float_type(X.dtype)
        check_memory(X.size * dtype.itemsize, f"A copy of {name}", "Use a memory map.")
        X = np.ma.filled(widened(X).astype(dtype, order="C", copy=False), np.nan)
    elif isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or durations. Convert them to numbers first.")
    if not (_is_float_matrix(X) and X.size):
        X = check_array(X, dtype=dtypes, order="C", ensure_all_finite=False, input_name=name)
    result: Floats = X
    return result


def _as_eager(X: Any, name: str) -> Any:
    """``X``, in a form whose column names narwhals and scikit-learn both see."""
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow and isinstance(X, pyarrow.RecordBatch):
        return pyarrow.Table.from_batches([X])
    if isinstance(X, nw.DataFrame | nw.LazyFrame):
        X = X.to_native()
    # Running a query here would give labels for an order of rows that the caller never sees.
    for method in ("collect", "read_all", "to_table", "to_arrow_table"):
        if hasattr(type(X), method) and not hasattr(type(X), "__array__"):
            raise TypeError(
                f"{name} is a {type(X).__name__}, whose rows have not been read yet. "
                f"Pass {name}.{method}(), or a Dask frame if the rows do not fit in memory."
            )
    return X


def as_matrix(X: Any, name: str) -> Floats:
    """Return a finite C-contiguous matrix of float32 or float64, copied only if need be."""
    columns = []
    if not (_is_float_matrix(X) and X.size):
        X = as_vectors(_as_eager(X, name), name)
        if nw.dependencies.is_into_dataframe(X):
            columns = nw.from_native(X, eager_only=True).columns
        X = _floats(X, name)
    elif not X.flags.c_contiguous:
        check_memory(X.nbytes, f"A copy of {name}", "Use a memory map.")
    if not (X.flags.c_contiguous and X.flags.aligned):
        X = np.array(X, order="C", subok=True)
    check_finite(X, name, columns=columns)
    result: Floats = X
    return result


def as_weights(sample_weight: Any, n: int) -> F64:
    if sample_weight is None:
        return UNIT_WEIGHTS
    if hasattr(sample_weight, "__dask_graph__"):  # converting it would drop its blocks' masks
        sample_weight = sample_weight.compute()
    if np.ma.isMaskedArray(sample_weight) and np.ma.is_masked(sample_weight):
        row = int(np.ma.getmaskarray(sample_weight).argmax())
        raise ValueError(
            f"sample_weight is masked at row {row}. To ignore such rows, pass "
            "sample_weight.filled(0)."
        )
    sample_weight = as_array(sample_weight, "sample_weight")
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
    with np.errstate(over="ignore"):
        if weights.sum() == np.inf:
            raise ValueError("The sum of sample_weight overflows. Scale the weights down.")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row; it needs a non-zero weight.")
    return UNIT_WEIGHTS if (weights == 1).all() else frozen(weights)


def _is_sliceable(X: Any) -> bool:
    """Whether ``X`` is an array that fetches its rows on request, as Zarr's and HDF5's do."""
    if not (hasattr(X, "shape") and hasattr(X, "__getitem__")):
        return False
    in_memory = ("__dlpack__", "__array_interface__", "nnz", "columns", "to_numpy")
    return not any(hasattr(type(X), mark) for mark in in_memory)


def header_of(X: Any) -> Any:
    """Something with the columns of ``X`` that scikit-learn can inspect without computing it."""
    if issparse(X) or _is_float_matrix(X):
        return X
    if nw.dependencies.is_dask_dataframe(X):
        return X._meta
    if isinstance(X, Shards):
        return X.header()
    X = _as_eager(X, "X")
    return as_vectors(X[:1], "X") if holds_vectors(X) else X


def _form_in_blocks(X: Any) -> Callable[[Any], Data] | None:
    if type(X).__module__.startswith("dask.dataframe"):
        from fastclust.data.dask.framed import Framed

        return Framed
    if any(kind.__module__.startswith("dask.array") for kind in type(X).__mro__):
        from fastclust.data.dask.partitioned import Partitioned

        return Partitioned
    if isinstance(X, Shards):
        return Sharded
    if not isinstance(X, np.ndarray):
        return Streamed if _is_sliceable(X) else None
    large = X.size * float_type(X.dtype).itemsize > BLOCK_BYTES
    if mapping_of(X) is None:
        return Indexed if large and is_narrow(X.dtype) else None
    check_file(X)
    return Mapped if large else None


def as_data(X: Any, sample_weight: Any = None, *, sparse: bool = False) -> Data:
    """Check ``X`` and its weights, and choose the form that suits their storage.

    Rows that are not in memory are checked as they are read.
    """
    if not (_is_float_matrix(X) or issparse(X) or hasattr(X, "__dask_graph__")):
        X = as_vectors(_as_eager(X, "X"), "X")
        if sparse and (rows := sparse_rows_of(X)) is not None:
            X = rows
    if form := _form_in_blocks(X):
        data = form(X)
        if sample_weight is not None:
            data.weights = as_weights(data.weights_in_order(sample_weight), data.shape[0])
        return data
    if issparse(X) and not sparse:
        raise TypeError(
            "X is sparse, and only KMeans, MiniBatchKMeans, BisectingKMeans and SpectralClustering "
            "take sparse data. Use one of them, reduce X with TruncatedSVD, "
            "or call X.toarray()."
        )
    matrix = as_csr(X) if issparse(X) else as_matrix(X, "X")
    return InMemory(matrix, as_weights(sample_weight, matrix.shape[0]))
