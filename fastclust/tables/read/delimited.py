"""Reading CSV and its relatives.

Arrow splits each stretch of text in which every line is one regular row. The ``csv`` module,
several times slower, takes the other stretches: it knows which line it is on.
"""

import codecs
import contextlib
import csv
import functools
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.read.footer import without_footer
from fastclust.tables.read.layout import HEAD_ROWS, find_layout
from fastclust.tables.read.records import Record, usual_width
from fastclust.tables.read.table import Block, Table, text_block

STRETCH = 1 << 22
"""Characters read at a time. Each column of a stretch takes time, so wide tables get more."""
_LONGEST, _HEAD_SIZE = 1 << 24, 1 << 20
_DELIMITERS = "\t;|,"  # the comma loses ties: it also occurs in numbers and in prose


class Source(NamedTuple):
    """Bytes that can be opened any number of times."""

    name: str
    size: int
    open: Callable[[], BinaryIO]


@contextlib.contextmanager
def _opened(source: Source, encoding: str) -> Iterator[tuple[TextIO, BinaryIO]]:
    with source.open() as raw:
        stream = gzip.GzipFile(fileobj=raw) if source.name.lower().endswith(".gz") else raw
        codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
        try:
            with io.TextIOWrapper(stream, codec, newline="") as text:
                yield text, raw
        except UnicodeError:
            raise TableError(
                f"{source.name} is not {encoding} text: name its encoding, as in "
                "--encoding cp1252 or --encoding utf-16."
            ) from None
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TableError(f"{source.name} is not a whole gzip file: {error}.") from None


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_LONGEST):
        if len(line) == _LONGEST:
            raise TableError(f"A line has over {_LONGEST:,} characters, so this is no table.")
        yield line


def _stretch(file: TextIO, lines: Iterator[str], size: int) -> str:
    """Read ``size`` characters, and on to the end of a line. Blank lines at the very end go."""
    parts = [file.read(size)]
    for line in lines:
        parts.append(line)
        if line.strip("\r\n"):
            return "".join(parts)
    last = parts[0].rstrip("\r\n")
    return last and last + "\n"


def _has_padded_quote(text: str, delimiter: str) -> bool:
    """Tell whether a cell may start with spaces and a quote, which splitters take for text."""
    if '"' not in text or ' "' not in text:  # one character is found ten times as fast
        return False
    return bool(re.search(f'[\r\n{re.escape(delimiter)}] +"', "\n" + text))


def _records(lines: Iterable[str], delimiter: str, row: int) -> Iterator[Record]:
    """Yield each record, having read no line beyond its last."""
    source: list[str] = []

    def remembered() -> Iterator[str]:
        for line in lines:
            source.append(line)
            yield line

    def again(strict: bool) -> list[str]:
        return next(csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict))

    try:
        for cells in csv.reader(
            remembered(), delimiter=delimiter, skipinitialspace=delimiter == " "
        ):
            if len(source) > 1:
                again(strict=True)  # a stray quote would swallow the rows after it
            if _has_padded_quote(source[0], delimiter):
                cells = again(strict=False)
            yield Record(row, cells, row + len(source))
            row += len(source)
            source.clear()
    except csv.Error:
        raise TableError(f"Row {row} opens a quote that is not closed.") from None


def _head(lines: list[str], delimiter: str, limit: int) -> list[Record]:
    records: list[Record] = []
    # A fault here is met again, and reported, when all rows are read.
    with contextlib.suppress(TableError):
        records.extend(itertools.islice(_records(lines, delimiter, 1), limit))
    return records


def _find_delimiter(lines: list[str]) -> str:
    if declared := re.fullmatch(r'"?sep=([^"\r\n])"?\s*', lines[0]):
        return declared[1]

    @functools.cache
    def agreeing_rows(delimiter: str) -> int:
        if not any(delimiter in line for line in lines):
            return 0
        records = [record for record in _head(lines, delimiter, HEAD_ROWS) if not record.is_blank]
        width, count = usual_width(records) if records else (1, 0)
        return count if width > 1 else 0

    best = max(_DELIMITERS, key=agreeing_rows)
    return best if agreeing_rows(best) else ","


def _count_lines(data: bytes) -> int:
    lines = data.count(b"\n") + (not data.endswith(b"\n"))
    if b"\r" in data:
        lines += data.count(b"\r") - data.count(b"\r\n") - data.endswith(b"\r")
    return lines


def _split_regular(text: str, delimiter: str, width: int, row: int) -> Block | None:
    """Split a stretch with Arrow, or return None unless each line is one whole row."""
    if delimiter == " " or not delimiter.isascii() or text.startswith("\ufeff"):
        return None
    if _has_padded_quote(text, delimiter):
        return None
    names = [str(j) for j in range(width)]
    data, has_quotes = text.encode(), '"' in text
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(
                column_names=names, block_size=len(data) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char=has_quotes and '"',
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]
    if has_quotes and (
        table.num_rows != _count_lines(data) or columns[-1][-1].as_py().endswith(("\n", "\r"))
    ):
        return None
    return Block(columns, np.arange(row, row + table.num_rows))


def _split_lines(text: str, row: int) -> Block:
    """Return a stretch as one column of whole lines."""
    data = text.encode() if text.endswith("\n") else f"{text}\n".encode()
    ends = np.r_[0, np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n")) + 1]
    lines = pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data))
    return Block([pc.ascii_rtrim(lines, "\r\n")], np.arange(row, row + len(lines)))


class _Reader:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source, self.options = source, options
        self._bare: dict[int, int] = {}
        """The first row and the size of each stretch without quotes, where every line is a row."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST))
        limit = HEAD_ROWS + (options.header_row or 0)
        with _opened(source, options.encoding) as (text, _):
            lines, size = [], 0
            for line in _lines(text):
                lines.append(line)
                size += len(line)
                plenty = size > _HEAD_SIZE and len(lines) > 30 + (options.header_row or 0)
                if len(lines) >= 2 * limit or plenty or size > _LONGEST:
                    break
        if not lines:
            raise TableError(f"{source.name} is empty.")
        if lines[0].count("\0") > len(lines[0]) // 4:
            raise TableError(
                f"{source.name} is not {options.encoding} text: try --encoding utf-16."
            )
        self.delimiter = options.delimiter or _find_delimiter(lines)
        head = _head(lines, self.delimiter, limit)
        if sum(not record.is_blank for record in head) < 2:
            list(_records(lines, self.delimiter, 1))  # raises if a stray quote is the reason
        self.layout = find_layout(head, options.header_row)
        header = self.layout.header
        self.width = len(header)
        self.named = max((j + 1 for j, name in enumerate(header) if name), default=self.width)

    def blocks(self, joined_by: str | None = None) -> Iterator[Block]:
        misfits: dict[int, Record] = {}  # they may yet turn out to be the footer
        count = self.options.skip_footer or 0
        stretches = self._stretches(misfits, joins=joined_by == self.delimiter and not count)
        for block in without_footer(stretches, count, counts_empty_rows=False):
            if misfits and (row := min(misfits)) <= block.rows[-1]:
                raise TableError(self._complaint(misfits[row]))
            yield block

    def _stretches(self, misfits: dict[int, Record], joins: bool) -> Iterator[Block]:
        size, row = max(1, self.source.size), self.layout.first_row
        with _opened(self.source, self.options.encoding) as (file, raw):
            lines = _lines(file)
            for _ in range(row - 1):
                next(lines, "")
            while text := _stretch(file, lines, STRETCH * min(1 + self.width // 1000, 16)):
                first, block = row, None
                if joins and row in self._bare:
                    block = _split_lines(text, row)
                if block is not None and len(block.rows) == self._bare[row]:  # no lone CR ends one
                    row += len(block.rows)
                elif block := _split_regular(text, self.delimiter, self.width, row):
                    row += len(block.rows)
                    block = self._without_blank_lines(block, text, first)
                    if '"' not in text and len(block.rows) == row - first:
                        self._bare[first] = len(block.rows)
                else:
                    block, row = self._split_irregular(text, lines, row, misfits)
                    block = self._without_blank_lines(block, text, first)
                yield block._replace(done=raw.tell() / size)

    def _without_blank_lines(self, block: Block, text: str, first: int) -> Block:
        """A line of empty cells is a row, so that labels stay in line with it. A blank line is not.

        In a table of one column, though, a blank line is how a missing value is written.
        """
        if self.width == 1 or not len(empty := block.empty_rows()):
            return block
        lines = io.StringIO(text, newline="").readlines()
        blank = [i for i in empty if self.delimiter not in lines[block.rows[i] - first]]
        return block.take(np.delete(np.arange(len(block.rows)), blank))

    def _split_irregular(
        self, text: str, further: Iterator[str], row: int, misfits: dict[int, Record]
    ) -> tuple[Block, int]:
        lines = io.StringIO(text, newline="").readlines()
        end, rows, cells = row + len(lines), [], []
        for record in _records(itertools.chain(lines, further), self.delimiter, row):
            fitted = record.cells
            if len(fitted) != self.width:
                short = len(fitted) < self.named and not self.options.lenient
                if record.filled and (short or "".join(fitted[self.width :]).strip()):
                    misfits[record.row] = record
                    fitted = record.filled
                fitted = (fitted + [""] * self.width)[: self.width]
            rows.append(record.row)
            cells.append(fitted)
            if record.next_row >= end:
                break
        return text_block(rows, cells, self.width), record.next_row

    def _complaint(self, record: Record) -> str:
        if len(record.cells) > self.width:
            advice = f"A cell that holds {shown(self.delimiter)} needs quotes."
        else:
            advice = "Pass --skip-footer N for notes below the table, or --lenient to pad it."
        return (
            f"Row {record.row} has {counted(len(record.cells), 'cell')} where the table has "
            f"{self.width}. {advice}"
        )


def _has_byte_order_mark(source: Source) -> bool:
    with _opened(source, "latin-1") as (text, _):
        start = text.read(3).encode("latin-1")
    return start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def open_delimited(source: Source, options: ReadOptions) -> Table:
    """Open a text file, gzipped or not."""
    reader = _Reader(source, options)
    header, _, notes, header_rows = reader.layout
    return Table(
        source.name,
        header,
        reader.blocks,
        notes,
        read_joined=reader.blocks,
        typed_by_hand=True,
        is_typed=False,
        header_rows=header_rows,
        is_marked=_has_byte_order_mark(source),
    )
