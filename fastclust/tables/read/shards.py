"""Reading a folder or a pattern of .npy or Parquet files as one table."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.data.shard_readers import NpyShard
from fastclust.support.atomic import PathLike
from fastclust.support.shard_files import find_shards, is_npy, short_names
from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.read.footer import without_footer
from fastclust.tables.read.in_memory import open_array
from fastclust.tables.read.parquet import count_rows, open_parquet
from fastclust.tables.read.table import Block, Origins, RowLabels, Table, encodable


class _Part(NamedTuple):
    """One file. It is open only while it is read, since there may be thousands."""

    name: str
    n: int
    open: Callable[[], Table]


def _part(file: Path, name: str, block_cells: int) -> _Part:
    name, options = encodable(name), ReadOptions()
    if not is_npy(file):
        return _Part(
            name, count_rows(file), functools.partial(open_parquet, file, options, block_cells)
        )
    try:
        shard = NpyShard(file, name)
    except ValueError as error:
        raise TableError(str(error)) from None
    return _Part(name, shard.n, lambda: open_array(shard.mapped(), name, options, block_cells))


def _check_names(table: Table, first: Table, name: str, first_name: str) -> None:
    if first.is_matrix and len(table.names) != len(first.names):
        raise TableError(
            f"Row 0 of {name} has {len(table.names)} values, but that of {first_name} has "
            f"{len(first.names)}."
        )
    if differing := sorted(set(table.names) ^ set(first.names)):
        raise TableError(
            f"Only one of {first_name} and {name} has the column {shown(differing[0])}."
        )


def _common_schema(parts: list[_Part], first: Table) -> pa.Schema:
    """Writers infer each file's types from its cells, so a column may be wider in some."""
    common = pa.schema([])
    for part in parts:
        _check_names(table := part.open(), first, part.name, parts[0].name)
        types = [cells.type for cells in next(table.read()).columns]
        own = pa.schema(zip(table.names, types, strict=True))
        try:
            common = pa.unify_schemas([common, own], promote_options="permissive")
        except pa.ArrowException as error:
            raise TableError(f"{part.name} does not match the files before it: {error}") from None
    return common


def _blocks(parts: list[_Part], schema: pa.Schema, origins: Origins) -> Iterator[Block]:
    for part, offset in zip(parts, origins.offsets[:-1], strict=True):
        table = part.open()
        order = [table.names.index(name) for name in schema.names]
        for block in table.read():
            pairs = zip((block.columns[j] for j in order), schema.types, strict=True)
            try:
                columns = [
                    cells if cells.type == kind else cells.cast(kind) for cells, kind in pairs
                ]
            except pa.ArrowException as error:
                raise TableError(f"{part.name} does not match the other files: {error}") from None
            done = (offset + block.done * part.n) / origins.offsets[-1]
            yield Block(columns, block.rows + offset, float(done))


def open_shards(source: PathLike, options: ReadOptions, block_cells: int) -> Table:
    """Join the files' rows, numbered through all of them, and match their columns by name."""
    files = [file.absolute() for file in find_shards(source)]
    named = zip(files, short_names(files), strict=True)
    parts = [part for file, name in named if (part := _part(file, name, block_cells)).n]
    title = Path(source).absolute().name
    if not parts:
        raise TableError(f"There are no rows in {title}.")
    first = parts[0].open()
    schema = _common_schema(parts, first)
    offsets = np.cumsum([0, *(part.n for part in parts)])
    origins = Origins([part.name for part in parts], offsets, 0 if first.is_matrix else 1)
    own_types = [cells.type for cells in next(first.read()).columns]
    return Table(
        title,
        [""] * len(first.names) if first.is_matrix else first.header,
        lambda: without_footer(_blocks(parts, schema, origins), options.skip_footer or 0),
        notes=[f"Read {counted(len(files), 'file')}. Row numbers here run through all of them."],
        files=files,
        origins=origins,
        is_matrix=first.is_matrix,
        index=first.index,
        categorical=first.categorical,
        row_labels=RowLabels(["file", "row"], origins.cells),
        pandas_types={
            j: t for j, t in first.pandas_types.items() if own_types[j] == schema.types[j]
        },
    )
