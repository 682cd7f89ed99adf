"""Reading a Parquet file."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.footer import without_footer
from fastclust.tables.read.pandas_metadata import apply_metadata, declared_type
from fastclust.tables.read.table import Block, Table

_NANOSECOND_YEARS = range(1678, 2262)
"""The years that 64 bits of nanoseconds can hold."""


@contextlib.contextmanager
def _opened(path: Path, int96_unit: str) -> Iterator[pyarrow.parquet.ParquetFile]:
    # Given a path, Arrow would take some names for addresses on a network.
    with path.open("rb") as file:
        try:
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=1 << 16, pre_buffer=False, coerce_int96_timestamp_unit=int96_unit
            )
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise TableError(f"{path.name} is not a readable Parquet file: {error}") from None


def _times_in(cells: pa.Array) -> Iterator[pa.Array]:
    """Yield a column's times, also from inside lists, maps and structures."""
    if pa.types.is_timestamp(cells.type):
        yield cells
    elif pa.types.is_nested(cells.type):
        for part in cells.flatten() if pa.types.is_struct(cells.type) else [cells.values]:
            yield from _times_in(part)


def _int96_unit(path: Path) -> str:
    """Return the finest unit that holds the file's INT96 times, as Spark and Hive write them.

    Arrow reads them as nanoseconds by default, and a date such as 9999-12-31 then wraps around.
    """
    with _opened(path, "us") as parquet:
        names = [column.path for column in parquet.schema if column.physical_type == "INT96"]
        for batch in parquet.iter_batches(columns=names, use_threads=False) if names else []:
            for times in _times_in(batch.to_struct_array()):
                ends = pc.min_max(pc.year(times)).as_py().values()
                if any(year is not None and year not in _NANOSECOND_YEARS for year in ends):
                    return "us"
    return "ns"


def count_rows(path: Path) -> int:
    with _opened(path, "us") as parquet:
        return int(parquet.metadata.num_rows)


def open_parquet(path: Path, options: ReadOptions, block_cells: int) -> Table:
    unit = _int96_unit(path)
    with _opened(path, unit) as parquet:
        schema, n = parquet.schema_arrow, parquet.metadata.num_rows
        groups = map(parquet.metadata.row_group, range(min(1, parquet.num_row_groups)))
        # A list counts as the cells in it.
        width = sum(
            g.column(j).num_values // max(g.num_rows, 1)
            for g in groups
            for j in range(g.num_columns)
        )
        names, declared = schema.names, [declared_type(field) for field in schema]

    def blocks() -> Iterator[Block]:
        with _opened(path, unit) as parquet:
            start, step = 0, min(1 << 16, block_cells // max(width, len(names), 1) + 1)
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

    table = Table(path.name, names, lambda: without_footer(blocks(), options.skip_footer or 0))
    table.files = [path]
    apply_metadata(table, schema, n)
    return table
