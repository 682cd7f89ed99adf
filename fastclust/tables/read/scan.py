"""The first pass over a table: read the values and take note of everything else."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.support.workers import mapped
from fastclust.tables.options import ReadOptions, TableError
from fastclust.tables.read.dates import Dates
from fastclust.tables.read.footer import ends_in_totals, without_footer
from fastclust.tables.read.levels import Levels
from fastclust.tables.read.marks import Precedent, find_notation
from fastclust.tables.read.notation import PADDING, Parsed, is_text
from fastclust.tables.read.profile import Cell, Profile
from fastclust.tables.read.table import Block, Table
from fastclust.tables.read.vectors import Vectors, holds_vectors
from fastclust.tables.spool import Spool, Ticket, scratch
from fastclust_kernels.arrays import F64, I64

_ABREAST = 16
Readers = dict[int, Dates | Vectors | Levels]
"""For some columns, how to read them in place of as numbers."""


class _Stored(NamedTuple):
    """One block, in the spool. A column with nothing to keep has no ticket."""

    n: int
    numbers: dict[int, Ticket]
    codes: dict[int, Ticket]


class Scan:
    """A table's values, kept so that its text need not be parsed again.

    Attributes
    ----------
    n_rows, n_filled : int
        The number of rows, and of those that are not empty. Shares are taken of the latter.
    n_padding : int
        The number of empty rows below the table, such as a spreadsheet leaves in a CSV file.
        They are not among the ``n_rows``.
    profiles : dict
        What was seen in each of the ``positions``.
    levels : dict
        The values of the columns that may be categories.
    categories : set
        The columns for which ``blocks`` gives places among those values.
    """

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        options: ReadOptions,
        advance: Callable[[float], None],
        readers: Readers,
        precedent: Precedent | None = None,
    ) -> None:
        self.table, self.notes = table, list(table.notes)
        self.n_rows = self.n_filled = self.n_padding = 0
        self._spool, self._stamp = Spool(), self._file_stamp()
        self._row_numbers: list[range | Ticket] = []
        self._blocks: list[_Stored] = []
        self._empty: list[Ticket] = []
        blocks = table.read()
        first = next(blocks, None)
        if first is None:
            raise TableError(f"There are no rows in {table.title}.")
        self.levels = {j: reader for j, reader in readers.items() if isinstance(reader, Levels)}
        self._watched, self.categories = set(self.levels), set[int]()
        self.profiles = {j: Profile(table.names[j], first.columns[j].type) for j in positions}
        for j, profile in self.profiles.items():
            reader = readers.get(j, Vectors() if holds_vectors(profile.kind) else None)
            profile.reader = None if isinstance(reader, Levels) else reader
        self._plain = [j for j, p in self.profiles.items() if not p.reader and j not in self.levels]
        columns = {table.names[j]: first.columns[j] for j in self._plain}
        self.notation = find_notation(columns, options, precedent)
        if not (options.decimal or options.thousands):
            if mark := self.notation.options.thousands:
                self.notes.append(f"Read '{mark}' as a thousands separator, to match the model.")
            elif self.notation.decimal == "," and any(is_text(c.type) for c in columns.values()):
                self.notes.append("Read commas as decimal marks.")
        self._add_all(itertools.chain([first], blocks), advance)
        numeric = (p for p in self.profiles.values() if p.numbers > p.bad)
        self._holes = {p.first_hole.text.strip(PADDING) for p in numeric if p.first_hole}
        for j, levels in list(self.levels.items()):
            if levels.overflowed or all(j in stored.codes for stored in self._blocks):
                levels.settle(self._holes)
            else:
                del self.levels[j]
        self.read_as_categories([j for j in positions if j in self._watched])

    def _add_all(self, blocks: Iterable[Block], advance: Callable[[float], None]) -> None:
        """Take in all rows but the padding, a last row of totals, and the empty rows above that."""
        last = None  # the last block so far that has a filled row, cut off after that row
        before: list[Block] = []  # the empty rows before it
        after: list[Block] = []
        parsed: list[Parsed] = []
        for filled, own, empty in mapped(self._cut_and_parse, blocks):
            if len(filled.rows):
                if last is not None:
                    self._add_each(before)
                    self._add(last, parsed)
                    advance(last.done)
                before, after, last, parsed = after, [], filled, own
            after.append(empty)
        if last is not None:
            if self._ends_in_totals(last, parsed):
                self.notes.append(
                    f"Skipped row {last.rows[-1]}, which holds totals (--skip-footer 0 keeps it)."
                )
                self._add_each(without_footer([*before, last], 1, counts_empty_rows=False))
                return
            self._add_each(before)
            self._add(last, parsed)
        if last is not None and self.table.typed_by_hand:
            self.n_padding = sum(len(block.rows) for block in after)
        else:
            self._add_each(after)

    def _cut_and_parse(self, block: Block) -> tuple[Block, list[Parsed], Block]:
        """Return a block up to its last filled row, the values of that part, and the rest."""
        end = int(block.filled_rows().max(initial=-1)) + 1
        filled = block.part(0, end)
        return filled, self._parse(filled) if end else [], block.part(end)

    def _add_each(self, blocks: Iterable[Block]) -> None:
        for block in blocks:
            if len(block.rows):
                self._add(block, self._parse(block))

    def _ends_in_totals(self, block: Block, parsed: list[Parsed]) -> bool:
        if not self.table.typed_by_hand or self.notation.options.skip_footer is not None:
            return False
        values = np.array([column.values for column in parsed])
        earlier = {j: self.profiles[j] for j in self._plain}
        n_above = self.n_filled + len(block.filled_rows()) - 1
        return ends_in_totals(block, values, earlier, n_above, self.notation)

    def _parse(self, block: Block) -> list[Parsed]:
        return list(self.notation.parse_all([block.columns[j] for j in self._plain]))

    def _add(self, block: Block, parsed: list[Parsed]) -> None:
        stored, columns = (
            _Stored(len(block.rows), {}, {}),
            dict(zip(self._plain, parsed, strict=True)),
        )
        watched = set(self._watched)
        for j, profile in self.profiles.items():
            cells = block.columns[j]
            if profile.reader:
                columns[j] = profile.reader.parse(cells, self.notation)
            elif j in self._watched:
                continue
            if has_numbers := profile.add(cells, block.rows, columns[j]):
                stored.numbers[j] = self._spool.put(columns[j].values.ravel())
            if not profile.reader and (
                self.is_typed_as_category(j) or (not has_numbers and is_text(cells.type))
            ):
                watched.add(j)
        for j in watched:
            self._add_codes(j, block, stored)
        self._blocks.append(stored)
        run = range(block.rows[0], block.rows[-1] + 1)
        self._row_numbers.append(run if len(run) == stored.n else self._spool.put(block.rows))
        empty = block.empty_rows()
        self._empty.append(self._spool.put(empty))
        self.n_rows += stored.n
        self.n_filled += stored.n - len(empty)

    def _add_codes(self, position: int, block: Block, stored: _Stored) -> None:
        if position not in self.levels:
            self.levels[position] = Levels(self.notation.options.missing)
        if (codes := self.levels[position].add(block.columns[position], block.rows)) is not None:
            stored.codes[position] = self._spool.put(codes)

    def is_typed_as_category(self, position: int) -> bool:
        kind, table = self.profiles[position].kind, self.table
        is_flag = pa.types.is_boolean(kind) and not table.is_matrix
        return is_flag or pa.types.is_dictionary(kind) or position in table.categorical

    def follow_levels(self, positions: Sequence[int]) -> None:
        """Make sure of the ``levels`` of some columns. Those with numbers need another pass."""
        if late := [j for j in positions if j not in self.levels]:
            for block, stored in zip(self.read_again(), self._blocks, strict=True):
                for j in late:
                    self._add_codes(j, block, stored)
            for j in late:
                self.levels[j].settle(self._holes)

    def read_as_categories(self, positions: Sequence[int]) -> None:
        for j in positions:
            levels, first = self.levels[j], self.levels[j].first_missing
            self.profiles[j] = Profile(
                self.table.names[j],
                pa.string(),
                numbers=int(levels.counts.sum()),
                first_hole=first and Cell(*first),
            )
            self.categories.add(j)

    def is_distinct(self, position: int) -> bool:
        """Tell whether no number occurs twice in a column."""
        numbers = scratch(self.n_rows, np.float64)
        for rows, values in self.blocks([position]):
            numbers[rows] = values[:, 0]
            if rows.start == 0 and not np.diff(np.sort(values[:, 0])).all():
                return False
        numbers.sort()
        return all(np.diff(numbers[rows.start : rows.stop + 1]).all() for rows in self.slices())

    def count_values(self, position: int, most: int) -> int:
        """Count the distinct numbers in a column, but no further than ``most``."""
        seen = np.empty(0)
        for _, values in self.blocks([position]):
            if len(seen := np.union1d(seen, values[~np.isnan(values)])) >= most:
                return most
        return len(seen)

    def _file_stamp(self) -> list[tuple[int, int]]:
        statuses = (file.stat() for file in self.table.files)
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def read_again(self, read: Callable[[], Iterator[Block]] | None = None) -> Iterator[Block]:
        """Yield the cells of all columns, in the same runs of rows as ``blocks``."""
        changed = TableError(f"{self.table.title} has changed since it was read.")
        if self._file_stamp() != self._stamp:
            raise changed
        source, rest = (read or self.table.read)(), None
        for n, _, _ in self._blocks:
            block = rest if rest is not None and len(rest.rows) else next(source, None)
            if block is None or len(block.rows) < n:
                raise changed
            yield block.part(0, n)
            rest = block.part(n)

    def row_number(self, index: int) -> int:
        """Return the number by which the user would look up a row."""
        for rows, numbers in zip(self.slices(), self._row_numbers, strict=True):
            if index < rows.stop:
                run = numbers if isinstance(numbers, range) else self._spool.get(numbers)
                return int(run[index - rows.start])
        raise IndexError(index)

    def empty_rows(self) -> Iterator[I64]:
        """Yield the places of the empty rows within each of the ``slices``."""
        return map(self._spool.get, self._empty)

    @functools.cached_property
    def _edges(self) -> I64:
        return np.cumsum([0, *(stored.n for stored in self._blocks)])

    def slices(self) -> Iterator[slice]:
        """Split the rows into runs, for work that must not take memory for all rows."""
        return itertools.starmap(slice, itertools.pairwise(self._edges.tolist()))

    def width(self, positions: Sequence[int]) -> int:
        return sum(self.profiles[j].width for j in positions)

    def _column(self, stored: _Stored, position: int, width: int) -> F64:
        if position in self.categories:
            return self.levels[position].values(self._spool.get(stored.codes[position]))
        if position in stored.numbers:
            return self._spool.get(stored.numbers[position])
        return np.full(stored.n * width, np.nan)

    def _fill(self, values: F64, stored: _Stored, positions: Sequence[int], rows: I64) -> F64:
        """Copy some of a block's rows. Neighbouring columns go together, to spare the cache."""
        start, chosen = 0, slice(None) if len(rows) == stored.n else rows
        for width, alike in itertools.groupby(positions, lambda j: self.profiles[j].width):
            while some := list(itertools.islice(alike, _ABREAST if width == 1 else 1)):
                columns = [self._column(stored, j, width) for j in some]
                own = slice(start, start := start + width * len(some))
                if width == 1:
                    values[:, own] = np.array([column[chosen] for column in columns]).T
                else:
                    values[:, own] = columns[0].reshape(-1, width)[chosen]
        return values

    def blocks(self, positions: Sequence[int]) -> Iterator[tuple[slice, F64]]:
        """Yield the values of some columns, with NaN for missing ones, and which rows they are."""
        width = self.width(positions)
        for rows, stored in zip(self.slices(), self._blocks, strict=True):
            values = np.empty((stored.n, width))
            yield rows, self._fill(values, stored, positions, np.arange(stored.n))

    def take(self, indices: I64, positions: Sequence[int]) -> F64:
        """Return the values of the rows at ``indices``, which must rise."""
        taken = np.empty((len(indices), self.width(positions)))
        ends = np.searchsorted(indices, self._edges)

        def fill(b: int) -> None:
            own = slice(ends[b], ends[b + 1])
            self._fill(taken[own], self._blocks[b], positions, indices[own] - self._edges[b])

        list(mapped(fill, np.flatnonzero(np.diff(ends)).tolist()))
        return taken
