"""A table as the rest of the package sees it: named columns, read in blocks."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.options import TableError, shown
from fastclust.tables.read.notation import PADDING, flags, is_text, plain
from fastclust_kernels.arrays import I64


class Block(NamedTuple):
    """Consecutive rows, with their cells as the source holds them."""

    columns: list[pa.Array]
    rows: I64
    """Each row's number, as the user would look it up."""
    done: float = 1.0
    """The share of the source that has been read."""

    def take(self, which: I64) -> "Block":
        return Block([cells.take(which) for cells in self.columns], self.rows[which], self.done)

    def part(self, start: int, stop: int | None = None) -> "Block":
        cut = slice(start, stop)
        return Block([cells[cut] for cells in self.columns], self.rows[cut], self.done)

    def empty_rows(self) -> I64:
        """Return the places of the rows in which no cell holds anything."""
        empty = np.arange(len(self.rows))
        for cells in self.columns:
            if not len(empty):
                break
            some = plain(cells)
            some = some if len(empty) == len(some) else some.take(empty)
            if is_text(some.type):
                empty = empty[~flags(pc.not_equal(pc.utf8_trim(some, PADDING), ""))]
            else:
                empty = empty[flags(some.is_null(nan_is_null=True))]
        return empty

    def filled_rows(self) -> I64:
        """Return the places of all other rows."""
        return np.delete(np.arange(len(self.rows)), self.empty_rows())


class RowLabels(NamedTuple):
    """A frame's index, where it is none of the columns. It is written with the rows."""

    names: list[str]
    cells: Callable[[slice], list[pa.Array]]


class Origins(NamedTuple):
    """The files of a table that has several, each with the index of its first row."""

    names: list[str]
    offsets: I64
    first_number: int
    """The number by which a file's first row is known."""

    def _find(self, indices: Any) -> tuple[Any, Any]:
        files = np.searchsorted(self.offsets, indices, "right") - 1
        return files, indices - self.offsets[files] + self.first_number

    def cells(self, rows: slice) -> list[pa.Array]:
        """Return the file of each of some rows, and its number there."""
        files, numbers = self._find(np.arange(rows.start, rows.stop))
        return [pa.array(self.names).take(files), pa.array(numbers)]

    def place(self, number: int) -> str:
        file, own = self._find(number - self.first_number)
        return f"{own} of {self.names[file]}"


PandasType = dict[str, Any]
"""A column's dtype, as pandas describes it in the metadata of an Arrow schema."""


def text_block(rows: Sequence[int], cells: Sequence[Sequence[str]], width: int) -> Block:
    """Turn rows of equal length into a block."""
    columns = list(zip(*cells, strict=True)) or [()] * width
    return Block([pa.array(column, pa.string()) for column in columns], np.array(rows, np.int64))


def encodable(text: str) -> str:
    """Spell out what UTF-8 cannot hold, such as the stray bytes in a file's name."""
    return text.encode(errors="backslashreplace").decode()


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def name_key(name: str) -> str:
    """Return what two spellings of one column name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def distinct(
    wanted: Iterable[str], taken: Iterable[str] = (), key: Callable[[str], str] = name_key
) -> list[str]:
    """Add _2, _3 and so on to the names that are in use already, by default in any case."""
    names, used = [], set(map(key, taken))
    wanted = list(wanted)
    spoken_for = set(map(key, wanted))
    for name in wanted:
        free, copy = name, 1
        while key(free) in used or (copy > 1 and key(free) in spoken_for):
            copy += 1
            free = f"{name}_{copy}"
        used.add(key(free))
        names.append(free)
    return names


def _written(header: Iterable[str]) -> list[str]:
    return [encodable(name).strip(PADDING) or default_name(j) for j, name in enumerate(header)]


@dataclass
class Table:
    """A source of rows that can be read more than once."""

    title: str
    header: list[str]
    """The column names as written, which may be blank or repeat."""
    read: Callable[[], Iterator[Block]]
    notes: list[str] = field(default_factory=list)
    files: Sequence[Path] = ()
    origins: Origins | None = None
    """Where each row is, if the table is a folder or a pattern of files."""
    frame: Any = None
    sheet: str | None = None
    typed_by_hand: bool = False
    """Whether people edit this format, so that it may end in totals."""
    is_matrix: bool = False
    """Whether this is a bare array, all of whose columns are meant as they are."""
    is_typed: bool = True
    """Whether the source tells text from formulas, which delimited text cannot."""
    descriptor: int | None = None
    """That of standard input, if the rows came from there."""
    index: frozenset[int] = frozenset()
    categorical: frozenset[int] = frozenset()
    """The columns that pandas stored as a frame's index, and as categories."""
    read_joined: Callable[[str], Iterator[Block]] | None = None
    """As ``read``, but a block may have its cells in one column, joined by the given delimiter.

    That spares splitting the lines of a text file which are only to be written again.
    """
    row_labels: RowLabels | None = None
    pandas_types: dict[int, PandasType] = field(default_factory=dict)
    header_rows: Sequence[list[str]] = ()
    """The two rows of a header that has two. A column is also found by its name in either."""
    is_marked: bool = False
    """Whether this is a workbook, or text with a byte-order mark as spreadsheets write it."""

    def __post_init__(self) -> None:
        self.title = encodable(self.title)
        self.unnamed = {j for j, name in enumerate(self.header) if not name.strip(PADDING)}
        written = _written(self.header)
        self.header = [encodable(name) or default_name(j) for j, name in enumerate(self.header)]
        self.names = distinct(written, key=str)
        self._exact = {name: j for j, name in enumerate(self.names)}
        self._alike: dict[str, list[int]] = {}
        for j, (name, numbered) in enumerate(zip(written, distinct(written), strict=True)):
            for key in {name_key(name), name_key(numbered)}:
                self._alike.setdefault(key, []).append(j)
        for row in self.header_rows:
            for j, name in enumerate(distinct(_written(row), key=str)):
                self._exact.setdefault(name, j)

    def place(self, number: int) -> str:
        """Spell a row's number for an error, with its file if there are several."""
        return self.origins.place(number) if self.origins else str(number)

    def has(self, name: str) -> bool:
        return name in self._exact or name_key(name) in self._alike

    def positions(self, names: Sequence[str], asker: str) -> list[int]:
        """Find columns by their exact names, or failing that, whatever their case and spacing."""
        if absent := [name for name in names if not self.has(name)]:
            more = ", ..." if len(self.names) > 20 else ""
            raise TableError(
                f"{asker} {', '.join(map(shown, absent[:20]))}, which {self.title} lacks. "
                f"Its columns are {', '.join(map(shown, self.names[:20]))}{more}."
            )
        found = [[self._exact[n]] if n in self._exact else self._alike[name_key(n)] for n in names]
        for name, matching in zip(names, found, strict=True):
            if len(matching) > 1:
                either = " or ".join(shown(self.names[j]) for j in matching)
                raise TableError(f"{asker} {shown(name)}, which in {self.title} may be {either}.")
        return [matching[0] for matching in found]

    def twins(self, position: int) -> list[int]:
        """Return the other columns whose name is written exactly as this one's."""
        name = self.header[position].strip(PADDING)
        alike = self._alike.get(name_key(name), [])
        return [j for j in alike if j != position and self.header[j].strip(PADDING) == name]
