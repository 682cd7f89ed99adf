"""Reading what is in memory or mapped into it: arrays, .npy files and data frames."""

import contextlib
import tokenize
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.footer import without_footer
from fastclust.tables.read.pandas_metadata import apply_metadata, types_of
from fastclust.tables.read.table import Block, RowLabels, Table, encodable
from fastclust.tables.read.vectors import holds_vectors


def _sliced(
    n: int, step: int, columns: Callable[[slice], list[pa.Array]], options: ReadOptions
) -> Callable[[], Iterator[Block]]:
    """Return a reader for rows in memory, which are numbered from 0 as Python does."""

    def blocks() -> Iterator[Block]:
        for start in range(0, n, step):
            stop = min(n, start + step)
            yield Block(columns(slice(start, stop)), np.arange(start, stop), stop / n)

    return lambda: without_footer(blocks(), options.skip_footer or 0)


def open_array(
    array: np.ndarray[Any, Any], title: str, options: ReadOptions, block_cells: int
) -> Table:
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
    return Table(
        title, [""] * width, _sliced(n, block_cells // width + 1, columns, options), is_matrix=True
    )


def open_npy(path: Path, options: ReadOptions, block_cells: int) -> Table:
    try:
        array = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise TableError(f"{path.name} is not a readable .npy file: {error}.") from None
    table = open_array(array, path.name, options, block_cells)
    table.files = [path]
    return table


def _whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _to_arrow(series: nw.Series[Any]) -> pa.Array:
    # Polars would hand over the addresses of its objects.
    if not (series.implementation.is_polars() and series.dtype == nw.Object):
        with contextlib.suppress(pa.ArrowException, OverflowError, UnicodeError, TypeError):
            return _whole(series.to_arrow())
    # Mixed objects, such as numbers and one "n/a".
    cells = zip(series.to_list(), series.is_null().to_list(), strict=True)
    return pa.array([None if null else encodable(str(cell)) for cell, null in cells], pa.string())


def _index_of(frame: Any) -> RowLabels | None:
    """Return a pandas frame's index, unless it has no name and merely counts the rows."""
    index, counting = frame.index, nw.dependencies.get_pandas().RangeIndex(len(frame))
    if index.names == [None] and index.dtype.kind in "iu" and index.equals(counting):
        return None
    levels = index.set_names(list(range(index.nlevels))).to_frame(index=False)
    arrays = [_to_arrow(level) for level in nw.from_native(levels, eager_only=True).iter_columns()]
    names = ["index" if name is None else encodable(str(name)) for name in index.names]
    return RowLabels(names, lambda rows: [cells[rows] for cells in arrays])


def open_frame(native: Any, options: ReadOptions, block_cells: int) -> Table:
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
    in_lists = sum(len(a.values) for a in arrays if holds_vectors(a.type)) // max(len(frame), 1)
    step = block_cells // max(len(arrays) + in_lists, 1) + 1
    read = _sliced(len(frame), step, lambda rows: [a[rows] for a in arrays], options)
    table = Table("the frame", [str(name) for name in frame.columns], read, frame=frame)
    if isinstance(native, pa.Table):
        apply_metadata(table, native.schema, len(frame))
    elif frame.implementation.is_pandas():
        table.pandas_types = types_of(native)
        table.row_labels = _index_of(native)
    return table
