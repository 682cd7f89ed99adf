"""The rows of many files as one matrix, which is read in blocks."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from fastclust.data.base import R, by_block
from fastclust.data.checks import as_rows, is_finite, not_finite
from fastclust.data.narrow import widened
from fastclust.data.shard_readers import Columns, NpyShard, ParquetShard, Shard
from fastclust.data.streamed import Streamed
from fastclust.support.atomic import PathLike
from fastclust.support.extras import require
from fastclust.support.limits import check_memory
from fastclust.support.shard_files import find_shards, is_npy, short_names
from fastclust.support.temporary import spare_array_on_disk
from fastclust.support.workers import mapped
from fastclust_kernels.arrays import I64, Floats


class _Cursor:
    """Where the last read ended. The next one mostly starts there, in the middle of a row group."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._shard: Shard | None = None
        self._start = 0
        """The first row of the run that was decoded last."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _Cursor, ()

    def read(self, shard: Shard, start: int, stop: int) -> list[Any]:
        """Return some rows of one shard, in pieces."""
        shard.check_unchanged()
        with self._lock:
            if not (shard is self._shard and shard.entry_before(start) <= self._start <= start):
                self._runs: Iterator[Any] = shard.runs(start)
                self._start, self._run = start, np.empty(0)
            self._shard, pieces = None, []  # after an error, the next read starts afresh
            while True:
                if len(piece := self._run[max(0, start - self._start) : stop - self._start]):
                    pieces.append(piece)
                if self._start + len(self._run) >= stop:
                    break
                self._start, self._run = self._start + len(self._run), next(self._runs)
            if stop < shard.n:
                self._shard = shard
            else:  # which closes the file
                del self._runs, self._run
            return pieces


class Shards:
    """The result of ``open_rows``, which explains it."""

    ndim = 2

    def __init__(self, shards: list[Shard]) -> None:
        self._shards, self._cursor = shards, _Cursor()
        if not (filled := [shard for shard in shards if shard.n]):
            raise ValueError(f"There are no rows in {shards[0].name} or any other of the files.")
        for shard in filled:
            if shard.width != filled[0].width:
                raise ValueError(
                    f"Row 0 of {shard.name} has {shard.width} values, but that of "
                    f"{filled[0].name} has {filled[0].width}."
                )
        self.files = [shard.path for shard in shards]
        self.offsets: I64 = np.cumsum([0, *(shard.n for shard in shards)])
        self.shape = int(self.offsets[-1]), filled[0].width
        self.dtype = np.result_type(*{shard.dtype.newbyteorder("=") for shard in filled})
        self.column: Columns = getattr(filled[0], "column", None)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        (n, d), count = self.shape, len(self.files)
        return f"<{n:,} rows of {d:,} {self.dtype} in {count:,} file{'s' * (count > 1)}>"

    def header(self) -> Any:
        """Something that shows scikit-learn the columns, with their names if they have any."""
        if not isinstance(self.column, list):
            return self
        return require("pyarrow", "cli").table({name: [0] for name in self.column})

    def _numbers(self, rows: Any) -> I64:
        """Row numbers or a mask, as numbers from 0."""
        numbers, n = np.asarray(rows), len(self)
        if numbers.dtype == bool and numbers.shape == (n,):
            return np.flatnonzero(numbers)
        if numbers.size and numbers.dtype.kind not in "iu":
            raise TypeError(f"Rows are chosen by whole numbers, or by a mask of length {n}.")
        if numbers.size and not -n <= int(numbers.min()) <= int(numbers.max()) < n:
            raise IndexError(f"X has {n} rows, not rows {numbers.min()} to {numbers.max()}.")
        return numbers.astype(np.int64) % n

    def locate(self, rows: Any) -> tuple[Any, Any]:
        """Return the file of each of ``rows``, and its row in that file, counted from 0."""
        numbers = self._numbers(rows)
        files = np.searchsorted(self.offsets, numbers, "right") - 1
        return np.array(self.files, object)[files], numbers - self.offsets[files]

    def place(self, row: int) -> str:
        """Name a row's file and its number there, for a message."""
        file, number = self.locate(row)
        return f"{number} of {self._shards[self.files.index(file)].name}"

    def _run(self, start: int, stop: int) -> Any:
        size = (stop - start) * self.shape[1] * self.dtype.itemsize
        check_memory(size, f"A copy of {stop - start:,} rows", "Take fewer at a time.")
        pieces = []
        while start < stop:
            index = int(np.searchsorted(self.offsets, start, "right")) - 1
            first, end = int(self.offsets[index]), min(stop, int(self.offsets[index + 1]))
            pieces += self._cursor.read(self._shards[index], start - first, end - first)
            start = end
        # Whole numbers with a gap were read as floats, and must keep their NaN.
        pieces = pieces or [np.empty((0, self.shape[1]), self.dtype)]
        dtype = np.result_type(self.dtype, *{piece.dtype for piece in pieces})
        is_ready = len(pieces) == 1 and pieces[0].dtype == dtype
        return pieces[0] if is_ready else np.concatenate(pieces, dtype=dtype)

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, tuple):
            if sum(np.ndim(index) > 0 for index in rows) > 1:  # NumPy would pair them off
                raise IndexError("Choose the rows first and then the columns: X[rows][:, columns].")
            chosen = self[rows[0]]
            return chosen[(*[slice(None)] * (chosen.ndim - 1), *rows[1:])]
        if isinstance(rows, slice):
            start, stop, step = rows.indices(len(self))
            if step == 1:
                return self._run(start, stop)
            rows = np.arange(start, stop, step)
        numbers = self._numbers(rows)
        taken = Sharded(self, may_unpack=False).take(numbers.ravel())
        return taken.astype(self.dtype, copy=False).reshape(*numbers.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("Rows in files cannot become an array without a copy.")
        return np.require(self[:], dtype, ["W"])


class Sharded(Streamed):
    """``Streamed``, with errors that name the file.

    Decoding Parquet takes longer than a pass of a fit. So when it shows that the rows are wanted
    more than once, they are decoded into a temporary file, which lasts as long as this object.
    """

    _source: Shards

    def __init__(self, source: Shards, may_unpack: bool = True) -> None:
        super().__init__(source)
        self._unpacked: Any = None
        self._may_unpack = may_unpack and any(
            shard.n and isinstance(shard, ParquetShard) for shard in source._shards
        )

    def _unpack(self) -> None:
        with self._one_reader:
            source, wanted, self._may_unpack = self._source, self._may_unpack, False
            if wanted and (rows := spare_array_on_disk(source.shape, source.dtype)) is not None:
                self._decode_into(rows)
                self._unpacked = rows

    def _decode_into(self, rows: Any) -> None:
        shards, offsets, is_over = self._source._shards, self._source.offsets, threading.Event()

        def decode(index: int) -> int:
            at = int(offsets[index])
            for run in shards[index].runs(0) if shards[index].n else ():
                if is_over.is_set():
                    break
                if run.dtype.kind == "f" != rows.dtype.kind:  # whole numbers with a gap
                    self._check_finite(as_rows(run, self.dtype), at)
                rows[at : (at := at + len(run))] = run
            return at

        for done in mapped(decode, range(len(shards)), is_over.set):
            self.watch(done, len(rows))

    def _fetch(self, start: int, stop: int) -> Floats:
        if self._unpacked is None:
            return super()._fetch(start, stop)
        return as_rows(self._unpacked[start:stop], self.dtype)

    def map(self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        if self.rows_read >= self.shape[0]:
            self._unpack()
        return super().map(function, *args)

    def take(self, rows: I64) -> Floats:
        if 2 * sum(1 for _ in by_block(rows, self.edges)) > len(self.edges):  # a pass will follow
            self._unpack()
        return super().take(rows)

    def _check_finite(self, rows: Floats, start: int) -> None:
        if not is_finite(rows):
            row, column = divmod(int(np.isfinite(rows).argmin()), self.width)
            names = self._source.column if isinstance(self._source.column, list) else ()
            place = self._source.place(start + row)
            raise ValueError(not_finite("X", rows[row, column], place, column, names))

    def _rows_among(self, wanted: I64) -> Floats:
        """Few rows of a .npy file, or unpacked ones, are fetched without the rows between them."""
        shards, offsets = self._source._shards, self._source.offsets
        if self._unpacked is not None:
            taken = as_rows(self._unpacked[wanted], self.dtype)
        else:
            taken = np.empty((len(wanted), self.width), self.dtype)
            for index, places in by_block(wanted, offsets):
                if not isinstance(shard := shards[index], NpyShard):
                    return super()._rows_among(wanted)
                taken[places] = widened(shard.mapped()[wanted[places] - offsets[index]])
        return taken if is_finite(taken) else super()._rows_among(wanted)  # which says where


def open_rows(source: PathLike | Iterable[PathLike], column: Columns = None) -> Shards:
    """Open many ``.npy`` or Parquet files as one ``X``, whose rows are read in blocks.

    Parameters
    ----------
    source : path, pattern or list of those
        A folder with its subfolders, a pattern such as ``"vectors/part-*.parquet"``, or a file.
        Files come in natural order, 2 before 10, but a list keeps its own. They may be empty.
        Parquet needs pyarrow.
    column : str or list of str, optional
        In Parquet files, the column of vectors, or the numeric columns. By default the only column
        of vectors, or if there is none, all numeric columns but ids and a pandas index.

    Returns
    -------
    X
        For any estimator. It has ``shape``, ``dtype`` and the ``column`` in use. ``X[a:b]`` and
        ``X[rows]`` read rows. ``files[i]`` holds the rows ``offsets[i]:offsets[i + 1]``, and
        ``X.locate(rows)`` gives the file of each of some rows, and its row in that file.

    Examples
    --------
    >>> np.save("part-2.npy", [[0.0], [1.0]])
    >>> np.save("part-10.npy", [[2.0], [99.0]])
    >>> X = open_rows("part-*.npy")
    >>> labels = KMeans(1, n_outliers=1).fit_predict(X)
    >>> [(file.name, int(row)) for file, row in zip(*X.locate(labels == -1))]
    [('part-10.npy', 1)]
    """
    files = [file.absolute() for file in find_shards(source)]
    if column is not None and not isinstance(column, str):
        column = list(column) if isinstance(column, Iterable) else []
        if not column or not all(isinstance(name, str) for name in column):
            raise TypeError("column must be a name, or a list of names.")
    if column is not None and all(map(is_npy, files)):
        raise ValueError("column is for Parquet files. All columns of a .npy file are used.")
    shards: list[Shard] = []
    named = column is not None
    for file, name in zip(files, short_names(files), strict=True):
        shards.append(
            NpyShard(file, name) if is_npy(file) else ParquetShard(file, name, column, named)
        )
        column = getattr(shards[-1], "column", column)  # the first file with rows decides
    return Shards(shards)
