"""Opening whatever holds a table: a path, a data frame or an array."""

import contextlib
import mmap
import os
import sys
import tempfile
import tokenize
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.delimited import Source, open_delimited
from fastclust.tables.read.table import BLOCK_CELLS, Block, Table, encodable, without_last
from fastclust.tables.read.vectors import holds_vectors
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
    table = open_delimited(Source(path.name, path.stat().st_size, lambda: path.open("rb")), options)
    table.path = path
    return table


def _open_stream(path: Path, options: ReadOptions) -> Table:
    """Keep a copy of a pipe's text, since the rows are read twice. It has no name on disk."""
    with contextlib.ExitStack() as stack:
        stream: Any = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        copy = stack.enter_context(tempfile.TemporaryFile())
        while chunk := stream.read1():  # `read` would wait for more before it handled a signal
            copy.write(chunk)
        copy.flush()
        text = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
    table = open_delimited(Source("the input", len(text), lambda: pa.BufferReader(text)), options)
    table.descriptor = 0 if str(path) == "-" else None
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
        values = np.array(matrix[rows].T, native, order="C")
        masks = np.ma.getmaskarray(matrix[rows]).T if np.ma.is_masked(matrix) else [None] * width
        return [pa.array(column, mask=mask) for column, mask in zip(values, masks, strict=True)]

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


def _declared_type(field: pa.Field) -> pa.DataType | None:
    """Return a type such as pandas' periods, which Arrow takes for numbers without pandas."""
    marks = field.metadata or {}
    name = marks.get(b"ARROW:extension:name", b"")
    if not name.startswith(b"pandas.") or isinstance(field.type, pa.BaseExtensionType):
        return None

    class Declared(pa.ExtensionType):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__(field.type, name.decode())

        def __arrow_ext_serialize__(self) -> bytes:
            return bytes(marks.get(b"ARROW:extension:metadata", b""))

        @classmethod
        def __arrow_ext_deserialize__(cls, *_: object) -> "Declared":
            return cls()

    return Declared()


def _with_pandas_roles(table: Table, schema: pa.Schema) -> Table:
    """Mark the index and the categoricals, which pandas stores as plain columns with a note."""
    with contextlib.suppress(ValueError, LookupError, TypeError):  # not a note of pandas' making
        note = schema.pandas_metadata
        index = [name for name in note["index_columns"] if isinstance(name, str)]
        kinds = {column["field_name"]: column["pandas_type"] for column in note["columns"]}
        names = list(enumerate(schema.names))
        table.index = frozenset(j for j, name in names if name in index)
        table.categorical = frozenset(j for j, name in names if kinds.get(name) == "categorical")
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
        schema, n = parquet.schema_arrow, parquet.metadata.num_rows
        groups = map(parquet.metadata.row_group, range(min(1, parquet.num_row_groups)))
        # A list counts as the cells in it.
        width = sum(
            g.column(j).num_values // max(g.num_rows, 1)
            for g in groups
            for j in range(g.num_columns)
        )
        names, declared = schema.names, [_declared_type(field) for field in schema]

    def blocks() -> Iterator[Block]:
        with opened() as parquet:
            start, step = 0, min(1 << 16, BLOCK_CELLS // max(width, len(names), 1) + 1)
            for batch in parquet.iter_batches(step, use_threads=False):
                batch.validate(full=True)
                stop = start + batch.num_rows
                columns = [
                    kind.wrap_array(cells)
                    if kind is not None and cells.type == kind.storage_type
                    else cells
                    for cells, kind in zip(batch.columns, declared, strict=True)
                ]
                yield Block(columns, np.arange(start, stop) + 1, stop / max(n, 1))
                start = stop

    table = Table(path.name, names, lambda: without_last(blocks(), options.skip_footer or 0))
    table.path = path
    return _with_pandas_roles(table, schema)


def _to_arrow(series: nw.Series[Any]) -> pa.Array:
    # Polars would hand over the addresses of its objects.
    if not (series.implementation.is_polars() and series.dtype == nw.Object):
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
            return series.to_arrow()
    # Mixed objects, such as numbers and one "n/a".
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pa.array([None if null else encodable(str(cell)) for cell, null in cells], pa.string())


def _open_frame(native: Any, options: ReadOptions) -> Table:
    if isinstance(native, pa.RecordBatch):
        native = pa.Table.from_batches([native])
    elif nw.dependencies.is_polars_lazyframe(native):
        native = native.collect()
    frame = nw.from_native(native, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            "The table must be a path, a NumPy array, or a pandas, Polars or Arrow frame, not "
            f"{type(native).__name__}. Convert it to one, or write it to a Parquet file."
        )
    arrays = [_to_arrow(series) for series in frame.iter_columns()]
    arrays = [a.combine_chunks() if isinstance(a, pa.ChunkedArray) else a for a in arrays]
    in_lists = sum(len(a.values) for a in arrays if holds_vectors(a.type)) // max(len(frame), 1)
    read = _sliced(
        len(frame), len(arrays) + in_lists, lambda rows: [a[rows] for a in arrays], options
    )
    table = Table("the frame", [str(name) for name in frame.columns], read, frame=frame)
    return _with_pandas_roles(table, native.schema) if isinstance(native, pa.Table) else table
