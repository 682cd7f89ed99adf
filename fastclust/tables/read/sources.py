"""Opening whatever holds a table: a path, a data frame or an array."""

import contextlib
import os
import shutil
import sys
import tempfile
import tokenize
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.delimited import open_delimited
from fastclust.tables.read.table import BLOCK_CELLS, Block, Table, without_last
from fastclust.tables.read.workbook import open_workbook

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(source: Any, options: ReadOptions) -> Table:
    """Open a table. A file's format follows from its extension, and text is the default."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, np.ndarray):
            return _open_array(source, "the array", options)
        return _open_frame(source, options)
    path = Path(source).absolute()  # the working directory may change before the second pass
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise TableError(f"--sheet is for workbooks, and {path.name} is not one.")
    if source == "-" or path.is_fifo() or path.is_char_device():
        return _open_stream(Path(source), options)
    if suffix in _WORKBOOKS:
        return open_workbook(path, options)
    if suffix in (".parquet", ".pq"):
        return _open_parquet(path, options)
    if suffix == ".npy":
        return _open_npy(path, options)
    return open_delimited(path, options)


def _open_stream(path: Path, options: ReadOptions) -> Table:
    """Keep a copy of a pipe's text, since the rows are read twice."""
    folder = tempfile.TemporaryDirectory(prefix="fastclust-")
    copy = Path(folder.name, "the input")
    with contextlib.ExitStack() as stack:
        stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        shutil.copyfileobj(stream, stack.enter_context(copy.open("wb")))
    table = open_delimited(copy, options)
    weakref.finalize(table, folder.cleanup)
    return table


def _sliced(
    n: int, width: int, columns: Callable[[slice], list[pa.Array]], options: ReadOptions
) -> Callable[[], Iterator[Block]]:
    """Return a reader for rows in memory, which are numbered from 0 as Python does."""
    step = BLOCK_CELLS // max(width, 1) + 1

    def blocks() -> Iterator[Block]:
        for start in range(0, n, step):
            stop = min(n, start + step)
            yield Block(columns(slice(start, stop)), np.arange(start, stop), stop / n)

    return lambda: without_last(blocks(), options.skip_footer or 0)


def _open_array(array: np.ndarray[Any, Any], title: str, options: ReadOptions) -> Table:
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        raise TableError(
            f"Expected rows and columns of real numbers, but {title} has the shape "
            f"{array.shape} and the type {array.dtype}."
        )
    matrix = array[:, None] if array.ndim == 1 else array
    if not matrix.size:
        raise TableError(f"There are no rows in {title}, which has the shape {array.shape}.")
    native = np.float64 if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")

    def columns(rows: slice) -> list[pa.Array]:
        return [pa.array(column) for column in np.array(matrix[rows].T, native, order="C")]

    n, width = matrix.shape
    return Table(title, [""] * width, _sliced(n, width, columns, options), is_matrix=True)


def _open_npy(path: Path, options: ReadOptions) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise TableError(f"{path.name} is not a readable .npy file: {error}.") from None
    table = _open_array(array, path.name, options)
    table.path = path
    return table


def _open_parquet(path: Path, options: ReadOptions) -> Table:
    @contextlib.contextmanager
    def opened() -> Iterator[pyarrow.parquet.ParquetFile]:
        # Given a path, Arrow would take some names for addresses on a network.
        with path.open("rb") as file:
            try:
                yield pyarrow.parquet.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise TableError(f"{path.name} is not a readable Parquet file: {error}") from None

    with opened() as parquet:
        names, n = parquet.schema_arrow.names, parquet.metadata.num_rows

    def blocks() -> Iterator[Block]:
        with opened() as parquet:
            start, step = 0, min(1 << 16, BLOCK_CELLS // max(len(names), 1) + 1)
            for batch in parquet.iter_batches(step, use_threads=False):
                batch.validate(full=True)
                stop = start + batch.num_rows
                yield Block(batch.columns, np.arange(start, stop) + 1, stop / max(n, 1))
                start = stop

    return Table(
        path.name, names, lambda: without_last(blocks(), options.skip_footer or 0), path=path
    )


def _to_arrow(series: nw.Series[Any]) -> pa.Array:
    try:
        return series.to_arrow()
    except (pa.ArrowException, OverflowError):
        # A pandas column of mixed objects, such as numbers and one "n/a".
        cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
        return pa.array([None if null else str(cell) for cell, null in cells], pa.string())


def _open_frame(native: Any, options: ReadOptions) -> Table:
    frame = nw.from_native(native, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "The table must be a path, a NumPy array, or a pandas, Polars or Arrow frame in "
            f"memory, not {type(native).__name__}."
        )
    arrays = [_to_arrow(series) for series in frame.iter_columns()]
    arrays = [a.combine_chunks() if isinstance(a, pa.ChunkedArray) else a for a in arrays]
    read = _sliced(len(frame), len(arrays), lambda rows: [a[rows] for a in arrays], options)
    return Table("the frame", [str(name) for name in frame.columns], read, frame=frame)
