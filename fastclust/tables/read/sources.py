"""Opening whatever holds a table: a file, a folder or a pattern, a data frame or an array."""

import contextlib
import mmap
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from fastclust.support.shard_files import names_many
from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.delimited import Source, open_delimited
from fastclust.tables.read.in_memory import open_array, open_frame, open_npy
from fastclust.tables.read.parquet import open_parquet
from fastclust.tables.read.shards import open_shards
from fastclust.tables.read.table import Table
from fastclust.tables.read.workbook import open_workbook

BLOCK_CELLS = 1 << 20
"""About how many cells are handled at a time, in all formats but text."""
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def open_table(source: Any, options: ReadOptions) -> Table:
    """Open a table. A file's format follows from its extension, and text is the default."""
    if not isinstance(source, str | os.PathLike):
        if isinstance(source, np.ndarray):
            return open_array(source, "the array", options, BLOCK_CELLS)
        return open_frame(source, options, BLOCK_CELLS)
    path = Path(source).absolute()  # the working directory may change before the second pass
    suffix = path.suffix.lower()
    if options.sheet is not None and suffix not in _WORKBOOKS:
        raise TableError(f"--sheet is for workbooks, and {path.name} is not one.")
    if source == "-" or path.is_fifo() or path.is_char_device():
        return _open_stream(Path(source), options)
    if names_many(source):
        return open_shards(source, options, BLOCK_CELLS)
    if suffix in _WORKBOOKS:
        return open_workbook(path, options, BLOCK_CELLS)
    if suffix in (".parquet", ".pq"):
        return open_parquet(path, options, BLOCK_CELLS)
    if suffix == ".npy":
        return open_npy(path, options, BLOCK_CELLS)
    table = open_delimited(Source(path.name, path.stat().st_size, lambda: path.open("rb")), options)
    table.files = [path]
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
