"""Vectors as other libraries hold them: tensors, and columns with a list in each cell.

Each becomes a NumPy matrix of its own type of number, which shares its memory where the layout
allows. The libraries are never imported: whoever passes one of their objects has loaded them.
"""

import os
import sys
from collections.abc import Callable, Iterable, Sized
from typing import Any

import narwhals as nw
import numpy as np

from fastclust.data.narrow import BFLOAT16, is_bfloat16, widened
from fastclust.support.limits import check_memory
from fastclust.support.shard_files import is_shard

_HOST_DEVICES = (1, 3, 11)  # in DLPack: the CPU, and its memory as pinned by CUDA and by ROCm
_LOOKED_AT = 100  # cells, since the first few may be missing


def _is(X: Any, module: str, *classes: str) -> bool:
    library = sys.modules.get(module)
    return any(isinstance(X, getattr(library, name, ())) for name in classes)


def _is_elsewhere(X: Any) -> bool:
    if isinstance(X, np.ndarray | list):
        return False
    try:
        return X.__dlpack_device__()[0] not in _HOST_DEVICES
    except (AttributeError, TypeError):  # not a tensor
        return hasattr(X, "__cuda_array_interface__")
    except (BufferError, ValueError):  # a device that DLPack has no code for
        return True


def _check_widening(values: int, name: str) -> None:
    check_memory(4.0 * values, f"A float32 copy of {name}", "Pass fewer rows at a time.")


def _from_tensor(X: Any, name: str) -> Any:
    """Return a tensor of any shape as a NumPy array, and anything else as it is.

    bfloat16 stays, to be widened in blocks. Rarer types that NumPy lacks become float32.
    """
    if _is_elsewhere(X):
        raise TypeError(
            f"{name} is not in the CPU's memory. Copy it there first: {name}.cpu() in PyTorch, "
            f"{name}.get() in CuPy, or jax.device_get({name})."
        )
    if _is(X, "torch", "Tensor"):
        if X.is_nested or str(X.layout) != "torch.strided":
            raise TypeError(
                f"{name} is a sparse or nested tensor. Pass a dense one, or a SciPy sparse matrix."
            )
        if str(X.dtype) == "torch.bfloat16":
            return X.detach().resolve_neg().view(sys.modules["torch"].int16).numpy().view(BFLOAT16)
        if X.is_quantized or str(X.dtype).startswith("torch.float8"):
            _check_widening(X.numel(), name)
            X = X.dequantize() if X.is_quantized else X.detach().float()
        return X.numpy(force=True)  # which copies nothing on the CPU, but lets go of gradients
    if hasattr(type(X), "__dlpack__") and not isinstance(X, np.ndarray):
        X = np.asarray(X) if hasattr(X, "__array__") else np.from_dlpack(X)
    is_foreign = isinstance(X, np.ndarray) and X.dtype.type.__module__ == "ml_dtypes"
    if is_foreign and not is_bfloat16(X.dtype):
        _check_widening(X.size, name)
        return np.asarray(X).astype(np.float32)
    return X


def as_array(X: Any, name: str) -> Any:
    """``_from_tensor`` for a small tensor, whose numbers NumPy must be able to compute with."""
    X = _from_tensor(X, name)
    return widened(X) if isinstance(X, np.ndarray) and is_bfloat16(X.dtype) else X


def _common_length(lengths: Any, name: str) -> int:
    """The length of every vector. ``lengths`` has -1 for a missing one."""
    if not len(lengths):
        raise ValueError(f"{name} needs at least one row, but has none.")
    if (lengths < 0).any():
        raise ValueError(f"{name} has no vector at row {lengths.argmin()}.")
    if row := int((lengths != lengths[0]).argmax()):
        raise ValueError(
            f"The vector at row {row} of {name} has {lengths[row]} values, but that at row 0 "
            f"has {lengths[0]}."
        )
    return int(lengths[0])


def _as_rows(values: Any, lengths: Any, name: str) -> Any:
    """Cut the values of all vectors, end to end, into rows."""
    width = _common_length(lengths, name)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ValueError(f"Each row of {name} must be one flat list of numbers.")
    return values.reshape(len(lengths), width)


def _from_arrow(column: Any, name: str) -> Any:
    chunks = [getattr(chunk, "storage", chunk) for chunk in getattr(column, "chunks", [column])]
    if not all(hasattr(chunk, "value_lengths") for chunk in chunks):
        return column.to_numpy(zero_copy_only=False)
    lengths = [chunk.value_lengths().fill_null(-1).to_numpy() for chunk in chunks]
    # A missing number becomes NaN, which is then reported with its row and column.
    parts = [chunk.flatten().to_numpy(zero_copy_only=False) for chunk in chunks if len(chunk)]
    values = parts[0] if len(parts) == 1 else np.concatenate(parts or [[]])
    return _as_rows(values, np.concatenate(lengths or [[]]), name)


def _from_polars(column: Any, name: str) -> Any:
    kind = nw.from_native(column, series_only=True).dtype
    if kind not in (nw.List, nw.Array):
        return column.to_numpy()
    lengths = (column.list if kind == nw.List else column.arr).len().cast(int).fill_null(-1)
    width = _common_length(lengths.to_numpy(), name)
    matrix = (column.list.to_array(width) if kind == nw.List else column).to_numpy()
    return _as_rows(matrix.reshape(-1, *matrix.shape[2:]), lengths.to_numpy(), name)


def _from_pandas(column: Any, name: str) -> Any:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _from_arrow(column.array.__arrow_array__(), name)
    return _from_cells(column.to_numpy(), name)


def _is_vector(cell: Any) -> bool:
    return isinstance(cell, list | tuple) or getattr(cell, "ndim", 0) > 0


def _from_cells(cells: Any, name: str) -> Any:
    """Stack a sequence of vectors. One of plain numbers is left for the usual error."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells
    rows = [as_array(cell, name) for cell in cells]
    rows = [np.asarray(row) if isinstance(row, list | tuple) else row for row in rows]
    lengths = np.array([len(row) if _is_vector(row) else -1 for row in rows])
    if (lengths < 0).all():
        return cells
    if any(np.ndim(row) > 1 for row in rows):
        raise ValueError(
            f"Each row of {name} must be one flat list of numbers. If {name} is a list of "
            f"matrices, pass numpy.concatenate({name})."
        )
    _common_length(lengths, name)
    return np.array(rows)


def _from_dataset_column(column: Any, name: str) -> Any:
    """Take a Hugging Face column from its Arrow table, unless its values are computed or nested."""
    source = column.source
    if not _is(source, "datasets", "Dataset") or source.format["type"] == "custom":
        return as_vectors(column[:], name)
    table = source.select_columns([column.column_name]).with_format("arrow")[:]
    return _from_arrow(table.column(0), name)


def _refuse_if_unread(X: Any, name: str) -> None:
    """Say what to pass in place of something that only leads to rows."""
    first = X[0] if isinstance(X, list | tuple) and X else None
    if isinstance(X, str | os.PathLike) or (
        isinstance(first, str | os.PathLike) and is_shard(first)
    ):
        raise TypeError(
            f"{name} is text or a path, not rows. For .npy or Parquet files, pass "
            f"fastclust.open_rows({name})."
        )
    if _is(X, "datasets", "Dataset"):
        raise TypeError(
            f"{name} is a whole Dataset, with the columns {X.column_names}. Pass its column of "
            f"vectors, as {name}[column], or numeric columns as {name}.to_pandas()."
        )
    indexed = isinstance(X, Sized) and hasattr(X, "__getitem__")
    if isinstance(X, Iterable) and not (indexed or hasattr(X, "shape") or hasattr(X, "__array__")):
        raise TypeError(
            f"{name} is a {type(X).__name__}, which gives its rows only one after another. Collect "
            f"them with numpy.vstack(list({name})), or pass each batch to "
            "MiniBatchKMeans.partial_fit."
        )


def has_vectors(column: nw.Series[Any]) -> bool:
    """Whether a frame's column holds lists, or objects of which an early one is a vector."""
    if column.dtype not in (nw.Object, nw.Unknown):
        return column.dtype in (nw.List, nw.Array)
    cells = column.head(_LOOKED_AT).to_list()
    return any(map(_is_vector, cells))


def _is_frame_of_vectors(X: Any) -> bool:
    if getattr(X, "shape", ())[1:] != (1,) or not nw.dependencies.is_into_dataframe(X):
        return False
    return has_vectors(nw.from_native(X, eager_only=True)[:, 0])


def _reader_for(X: Any) -> Callable[[Any, str], Any] | None:
    """The function that stacks the cells of ``X``, if it is a single column."""
    if _is(X, "pyarrow", "Array", "ChunkedArray"):
        return _from_arrow
    if _is(X, "polars", "Series"):
        return _from_polars
    if _is(X, "pandas", "Series"):
        return _from_pandas
    if _is(X, "datasets", "Column"):
        return _from_dataset_column
    if isinstance(X, np.ndarray):
        return _from_cells if X.ndim == 1 else None
    # Nested lists of Python's numbers have no type to keep, and NumPy converts them sooner.
    return _from_cells if isinstance(X, list | tuple) and X and hasattr(X[0], "dtype") else None


def holds_vectors(X: Any) -> bool:
    """Whether ``X`` is a single column, whose width shows only in its cells."""
    return _reader_for(X) is not None or _is_frame_of_vectors(X)


def as_vectors(X: Any, name: str) -> Any:
    """Return ``X`` as a NumPy array if it is a tensor or a column of vectors, or else as it is."""
    if _is_frame_of_vectors(X):
        X = nw.from_native(X, eager_only=True)[:, 0].to_native()
    if nw.dependencies.is_into_dataframe(X):
        return X
    if read := _reader_for(X):
        return read(X, name)
    _refuse_if_unread(X, name)
    return _from_tensor(X, name)
