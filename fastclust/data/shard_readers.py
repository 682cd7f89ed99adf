"""One shard of a data set: a .npy file through a memory map, or a Parquet file in batches."""

import contextlib
import os
import tokenize
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastclust.support.extras import require
from fastclust.support.names import is_named_as_id
from fastclust_kernels.arrays import I64

_BATCH_VALUES = 2**19  # so many are decoded within the processor's cache

Columns = str | Sequence[str] | None
"""The name of a column of vectors, or the names of numeric columns."""


class Shard(ABC):
    """What a file's header says. No file stays open, since a data set may have thousands."""

    n: int
    width: int
    dtype: np.dtype[Any]
    """A shard without rows need have neither."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self._stamp = self._file_stamp()

    def _file_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if self._file_stamp() != self._stamp:
            raise ValueError(f"{self.name} has changed since it was opened.")

    @abstractmethod
    def runs(self, start: int) -> Iterator[Any]:
        """Give the rows from ``start`` to the end of the file, as consecutive arrays."""

    def entry_before(self, row: int) -> int:
        """The last row up to ``row`` that can be read without decoding those before it."""
        return row


class NpyShard(Shard):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        formats = np.lib.format
        with path.open("rb") as file:
            try:
                if formats.read_magic(file) == (1, 0):
                    shape, self._by_columns, self.dtype = formats.read_array_header_1_0(file)
                else:
                    shape, self._by_columns, self.dtype = formats.read_array_header_2_0(file)
            except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
                raise ValueError(
                    f"{name} is truncated before row 0, or is no .npy file: {error}"
                ) from None
            self._offset = file.tell()
        if shape[:1] == (0,):
            self.n = 0
            return
        if len(shape) != 2 or min(shape) < 1 or self.dtype.kind not in "biuf":
            raise ValueError(
                f"{name} must hold rows and columns of real numbers, but has the shape {shape} "
                f"and the type {self.dtype}."
            )
        self.n, self.width = shape
        missing = self.n * self.width - (self._stamp[0] - self._offset) // self.dtype.itemsize
        if missing > 0:
            lost = missing if self._by_columns else -(-missing // self.width)
            raise ValueError(f"{name} is truncated at row {max(0, self.n - lost)} of {self.n}.")

    def mapped(self) -> Any:
        self.check_unchanged()  # touching a map beyond the end of its file ends the process
        shape, order = (self.n, self.width), "F" if self._by_columns else "C"
        return np.asarray(np.memmap(self.path, self.dtype, "r", self._offset, shape, order))  # type: ignore[call-overload]

    def runs(self, start: int) -> Iterator[Any]:
        yield self.mapped()[start:]


def _arrow(module: str = "pyarrow") -> Any:
    return require(module, "cli")


def _number_type(kind: Any) -> np.dtype[Any] | None:
    """NumPy's type for an Arrow type of numbers."""
    pa = _arrow()
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind):
        dtype: np.dtype[Any] = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
        return dtype
    return np.dtype(np.float64) if pa.types.is_decimal(kind) else None


def _vector_type(kind: Any) -> np.dtype[Any] | None:
    """NumPy's type for the numbers in an Arrow type of lists."""
    kind = getattr(kind, "storage_type", kind)
    return _number_type(kind.value_type) if hasattr(kind, "value_field") else None


def _usual_columns(schema: Any, name: str) -> str | list[str]:
    """The one column of vectors, or else the numbers that are neither ids nor pandas' index."""
    vectors = [field.name for field in schema if _vector_type(field.type) is not None]
    if len(vectors) > 1:
        raise ValueError(f"{name} has the columns of vectors {vectors}. Choose one with column=.")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    numbers = [field.name for field in schema if _number_type(field.type) is not None]
    numbers = [column for column in numbers if not (column in index or is_named_as_id(column))]
    if not (vectors or numbers):
        raise ValueError(f"{name} has no vectors, and no numbers but ids, in {schema.names}.")
    return vectors[0] if vectors else numbers


class ParquetShard(Shard):
    """A file is decoded a batch at a time, since one row group may be larger than memory."""

    column: str | list[str]

    def __init__(self, path: Path, name: str, column: Columns, named: bool) -> None:
        """Unless the user ``named`` the columns, they are all that an earlier file has."""
        super().__init__(path, name)
        with self._opened() as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self._entries: I64 = np.cumsum([0, *(group.num_rows for group in groups)])
            self.n = int(self._entries[-1])
            if self.n:
                self._choose(file.schema_arrow, column)
                if isinstance(column, list) and not named:
                    self._check_no_others(file.schema_arrow)
                self.width = self._first_width(file)

    @contextlib.contextmanager
    def _opened(self, reached: Callable[[], int] = lambda: 0) -> Iterator[Any]:
        self.check_unchanged()
        pa = _arrow()
        # Given a path, Arrow would take some names for addresses on a network.
        with pa.OSFile(os.fspath(self.path)) as file:
            try:
                yield _arrow("pyarrow.parquet").ParquetFile(
                    file, buffer_size=2**20, pre_buffer=False
                )
            except (pa.ArrowException, OSError) as error:
                raise ValueError(
                    f"{self.name} is truncated or damaged, and cannot be read from row "
                    f"{reached()} on: {error}"
                ) from None

    def _choose(self, schema: Any, column: Columns) -> None:
        column = _usual_columns(schema, self.name) if column is None else column
        self._names = [column] if isinstance(column, str) else list(column)
        for name in self._names:
            if (count := schema.names.count(name)) != 1:
                raise ValueError(
                    f"{self.name} has {count or 'no'} columns named {name!r}, among {schema.names}."
                )
        kinds = [schema.field(name).type for name in self._names]
        if len(kinds) == 1 and (dtype := _vector_type(kinds[0])) is not None:
            self.column, self.dtype = self._names[0], dtype
            return
        for name, kind in zip(self._names, kinds, strict=True):
            if _number_type(kind) is None:
                raise ValueError(
                    f"Column {name!r} of {self.name} holds {kind}. Name one column of vectors, or "
                    "columns of numbers."
                )
        self.column, self.dtype = self._names, np.result_type(*map(_number_type, kinds))

    def _check_no_others(self, schema: Any) -> None:
        usual = _usual_columns(schema, self.name)
        for name in [usual] if isinstance(usual, str) else usual:
            if name not in self._names:
                raise ValueError(
                    f"Row 0 of {self.name} has values in the column {name!r}, but the files before "
                    f"it only in {self._names}. Choose with column=."
                )

    def _batches(self, file: Any, group: int, rows: int) -> Iterator[Any]:
        groups = range(group, file.num_row_groups)
        batches: Iterator[Any] = file.iter_batches(rows, groups, self._names, use_threads=False)
        return batches

    def _first_width(self, file: Any) -> int:
        if not isinstance(self.column, str):
            return len(self.column)
        cells = next(self._batches(file, 0, 1))[self.column]
        if not (width := getattr(cells, "storage", cells).value_lengths()[0].as_py()):
            raise ValueError(f"{self.name} has no vector at row 0.")
        return int(width)

    def _matrix(self, batch: Any, start: int) -> Any:
        """A missing number becomes NaN, which is reported with its place when it is used."""
        if not isinstance(self.column, str):
            return np.column_stack([self._numbers(batch[name]) for name in self.column])
        cells = getattr(batch[self.column], "storage", batch[self.column])
        lengths = cells.value_lengths().fill_null(0).to_numpy()
        if (misfits := lengths != self.width).any():
            row, length = start + int(misfits.argmax()), lengths[misfits.argmax()]
            raise ValueError(
                f"The vector at row {row} of {self.name} has {length} values, not {self.width}."
                if length
                else f"{self.name} has no vector at row {row}."
            )
        return self._numbers(cells.flatten()).reshape(len(cells), self.width)

    @staticmethod
    def _numbers(cells: Any) -> Any:
        values = cells.to_numpy(zero_copy_only=False)
        return values.astype(np.float64) if values.dtype == object else values

    def _group_of(self, row: int) -> int:
        return int(np.searchsorted(self._entries, row, "right")) - 1

    def entry_before(self, row: int) -> int:
        return int(self._entries[self._group_of(row)])

    def runs(self, start: int) -> Iterator[Any]:
        at = self.entry_before(start)
        with self._opened(lambda: at) as file:
            size = 1 + _BATCH_VALUES // self.width
            for batch in self._batches(file, self._group_of(start), size):
                if at + len(batch) > start:
                    yield self._matrix(batch, at)[max(0, start - at) :]
                at += len(batch)
            if at != self.n:
                raise ValueError(f"{self.name} is truncated at row {at} of {self.n}.")
