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
from fastclust.tables.read.notation import PADDING, flags
from fastclust_kernels.arrays import I64

BLOCK_CELLS = 1 << 20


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

    def without_empty_rows(self) -> "Block":
        empty = np.arange(len(self.rows))
        for cells in self.columns:
            some = cells if len(empty) == len(cells) else cells.take(empty)
            empty = empty[flags(pc.equal(pc.utf8_trim(some, PADDING), ""))]
            if not len(empty):
                return self
        return self.take(np.delete(np.arange(len(self.rows)), empty))


def text_block(rows: Sequence[int], cells: Sequence[Sequence[str]], width: int) -> Block:
    """Turn rows of equal length into a block."""
    columns = list(zip(*cells, strict=True)) or [()] * width
    return Block([pa.array(column, pa.string()) for column in columns], np.array(rows, np.int64))


def default_name(position: int) -> str:
    return f"column_{position + 1}"


def name_key(name: str) -> str:
    """Return what two spellings of one column name have in common."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def distinct(wanted: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Add _2, _3 and so on to the names that are in use already, whatever their case."""
    names, used = [], set(map(name_key, taken))
    wanted = list(wanted)
    spoken_for = set(map(name_key, wanted))
    for name in wanted:
        free, copy = name, 1
        while name_key(free) in used or (copy > 1 and name_key(free) in spoken_for):
            copy += 1
            free = f"{name}_{copy}"
        used.add(name_key(free))
        names.append(free)
    return names


@dataclass
class Table:
    """A source of rows that can be read more than once."""

    title: str
    header: list[str]
    """The column names as written, which may be blank or repeat."""
    read: Callable[[], Iterator[Block]]
    notes: list[str] = field(default_factory=list)
    path: Path | None = None
    frame: Any = None
    sheet: str | None = None
    typed_by_hand: bool = False
    """Whether people edit this format, so that it may end in totals."""
    is_matrix: bool = False
    """Whether this is a bare array, all of whose columns are meant as they are."""

    def __post_init__(self) -> None:
        self.header = [name or default_name(j) for j, name in enumerate(self.header)]
        self.names = distinct(
            name.strip(PADDING) or default_name(j) for j, name in enumerate(self.header)
        )
        self._positions = {name_key(name): j for j, name in enumerate(self.names)}

    def has(self, name: str) -> bool:
        return name_key(name) in self._positions

    def positions(self, names: Sequence[str], asker: str) -> list[int]:
        """Find columns by name, whatever their case and spacing."""
        if absent := [name for name in names if not self.has(name)]:
            more = ", ..." if len(self.names) > 20 else ""
            raise TableError(
                f"{asker} {', '.join(map(shown, absent[:20]))}, which {self.title} lacks. "
                f"Its columns are {', '.join(map(shown, self.names[:20]))}{more}."
            )
        return [self._positions[name_key(name)] for name in names]


def without_last(blocks: Iterable[Block], count: int) -> Iterator[Block]:
    """Pass on all rows but the last ``count``, in blocks none of which is empty."""
    held: list[Block] = []
    for block in blocks:
        held.append(block)
        spare = sum(len(waiting.rows) for waiting in held) - count
        while held and len(held[0].rows) <= spare:
            spare -= len(held[0].rows)
            if len((ready := held.pop(0)).rows):
                yield ready
    if (spare := sum(len(waiting.rows) for waiting in held) - count) > 0:
        yield held[0].part(0, spare)
