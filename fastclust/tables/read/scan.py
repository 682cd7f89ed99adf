"""The first pass over a table: read the numbers and take note of everything else."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.read.marks import Precedent, find_notation
from fastclust.tables.read.notation import PADDING, Parsed, is_text, plain, sample_of
from fastclust.tables.read.table import Block, Table
from fastclust.tables.spool import Spool, Ticket, scratch
from fastclust_kernels.arrays import F64, I64

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|somme|mean|average):?", re.I
)


class Cell(NamedTuple):
    row: int
    text: str


@dataclass
class Profile:
    """What was seen in one column."""

    name: str
    kind: pa.DataType
    numbers: int = 0
    bad: int = 0
    near_misses: int = 0
    least: float = np.inf
    greatest: float = -np.inf
    total: float = 0.0
    whole: bool = True
    texts: list[str] = field(default_factory=list)
    """A sample of the cells as written, if some are no numbers."""
    widths: set[int] = field(default_factory=set)
    """The lengths of whole numbers as written. Only up to two are looked for."""
    padded: int = 0
    """How many of them start with a needless zero, while all have one length."""
    first_bad: Cell | None = None
    first_hole: Cell | None = None
    first_negative: Cell | None = None

    def add(self, cells: pa.Array, rows: I64, parsed: Parsed) -> bool:
        """Take in a block's cells, and tell whether any is a number."""
        values, bad, near_misses = parsed
        absent = np.isnan(values)
        numbers = values[~absent]
        self.numbers += len(numbers)
        self.bad += int(bad.sum())
        self.near_misses += near_misses
        if self.bad and not self.texts and is_text(cells.type):
            self.texts = sample_of(cells)

        def cell(index: np.intp) -> Cell:
            content = plain(cells[index : index + 1])[0]
            return Cell(int(rows[index]), str(content) if content.is_valid else "")

        if self.first_bad is None and bad.any():
            self.first_bad = cell(bad.argmax())
        if self.first_hole is None and (holes := absent & ~bad).any():
            self.first_hole = cell(holes.argmax())
        if self.first_negative is None and (negative := values < 0).any():
            self.first_negative = cell(negative.argmax())
        if not len(numbers):
            return False
        self.least = min(self.least, float(numbers.min()))
        self.greatest = max(self.greatest, float(numbers.max()))
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(numbers.sum())
        self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
        if self.whole and len(self.widths) < 2 and is_text(cells.type):
            written = pc.utf8_trim(cells.filter(~absent), PADDING)
            self.widths |= set(pc.unique(pc.utf8_length(written)).to_pylist())
            if len(self.widths) == 1 and self.widths != {1}:
                self.padded += pc.starts_with(written, "0").true_count
        return True


class Scan:
    """A table's numbers, kept so that its text need not be parsed again."""

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        options: ReadOptions,
        advance: Callable[[float], None],
        precedent: Precedent | None = None,
    ) -> None:
        self.table, self.notes, self.n_rows = table, list(table.notes), 0
        self._spool, self._stamp = Spool(), self._file_stamp()
        self._row_numbers: list[range | Ticket] = []
        self._blocks: list[tuple[int, dict[int, Ticket]]] = []
        blocks = table.read()
        first = next(blocks, None)
        if first is None:
            raise TableError(f"There are no rows in {table.title}.")
        columns = {table.names[j]: first.columns[j] for j in positions}
        self.notation = find_notation(columns, options, precedent)
        if not (options.decimal or options.thousands):
            if mark := self.notation.options.thousands:
                self.notes.append(f"Read '{mark}' as a thousands separator, to match the model.")
            elif self.notation.decimal == "," and any(is_text(c.type) for c in columns.values()):
                self.notes.append("Read commas as decimal marks.")
        self.profiles = {j: Profile(table.names[j], first.columns[j].type) for j in positions}
        last = first
        for block in blocks:
            self._add(last)
            advance(last.done)
            last = block
        parsed = self._parse(last)
        if (
            table.typed_by_hand
            and options.skip_footer is None
            and self._ends_in_totals(last, parsed)
        ):
            self.notes.append(
                f"Skipped row {last.rows[-1]}, which holds totals (--skip-footer 0 keeps it)."
            )
            parsed = self._parse(last := last.part(0, -1))
        self._add(last, parsed)

    def _parse(self, block: Block) -> list[Parsed]:
        return list(self.notation.parse_all([block.columns[j] for j in self.profiles]))

    def _add(self, block: Block, parsed: list[Parsed] | None = None) -> None:
        tickets = {}
        for j, column in zip(self.profiles, parsed or self._parse(block), strict=True):
            if self.profiles[j].add(block.columns[j], block.rows, column):
                tickets[j] = self._spool.put(column.values)
        if len(block.rows):
            self._blocks.append((len(block.rows), tickets))
            run = range(block.rows[0], block.rows[-1] + 1)
            self._row_numbers.append(
                run if len(run) == len(block.rows) else self._spool.put(block.rows)
            )
            self.n_rows += len(block.rows)

    def _ends_in_totals(self, block: Block, parsed: list[Parsed]) -> bool:
        n = self.n_rows + len(block.rows) - 1
        if n < 2 or not parsed:
            return False
        above = np.array([column.values[:-1] for column in parsed])
        seen = np.array([(p.numbers, p.total, p.least, p.greatest) for p in self.profiles.values()])
        last = [column[-1:] for column in block.columns]
        notation = replace(self.notation, options=replace(self.notation.options, missing=()))
        own = notation.parse_all([last[j] for j in self.profiles])
        values = np.array([column.values[0] for column in own])
        counts = (seen[:, 0] + (~np.isnan(above)).sum(axis=1) > 1) & ~np.isnan(values)
        with np.errstate(over="ignore", invalid="ignore"):
            adds_up = np.isclose(values, seen[:, 1] + np.nansum(above, axis=1), 1e-3, 0)
        # A lone 1 among zeros equals their sum without being one.
        least = np.fmin.reduce(np.c_[above, seen[:, 2]], axis=1)
        greatest = np.fmax.reduce(np.c_[above, seen[:, 3]], axis=1)
        lone = (values == least) | (values == greatest) | (values == 0)
        sums, others = (counts & adds_up & ~lone).sum(), (counts & ~adds_up).sum()
        cells = [column[0].as_py().strip(PADDING) for column in last]
        place, label = next((j, cell) for j, cell in enumerate(cells) if cell)
        named = _TOTAL.fullmatch(label)
        if named and sums:
            return True
        earlier = self.profiles[place].texts if place in self.profiles else []
        is_new = named and label not in [*earlier, *sample_of(block.columns[place][:-1])]
        if is_new or (sums > others and n >= 5):
            raise TableError(
                f"The last row, {block.rows[-1]}, may hold totals: {shown(', '.join(cells))}. "
                "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
            )
        return False

    def is_distinct(self, position: int) -> bool:
        """Tell whether no number occurs twice in a column."""
        numbers = scratch(self.n_rows, np.float64)
        for rows, values in self.blocks([position]):
            numbers[rows] = values[:, 0]
            if rows.start == 0 and not np.diff(np.sort(values[:, 0])).all():
                return False
        numbers.sort()
        return all(np.diff(numbers[rows.start : rows.stop + 1]).all() for rows in self.slices())

    def _file_stamp(self) -> tuple[int, int] | None:
        status = self.table.path and self.table.path.stat()
        return (status.st_size, status.st_mtime_ns) if status else None

    def read_again(self) -> Iterator[Block]:
        """Yield the cells of all columns, in the same runs of rows as ``blocks``."""
        changed = TableError(f"{self.table.title} has changed since it was read.")
        if self._file_stamp() != self._stamp:
            raise changed
        source, rest = self.table.read(), None
        for n, _ in self._blocks:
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

    def slices(self) -> Iterator[slice]:
        """Split the rows into runs, for work that must not take memory for all rows."""
        return (rows for rows, _ in self.blocks([]))

    def blocks(self, positions: Sequence[int]) -> Iterator[tuple[slice, F64]]:
        """Yield the numbers of some columns, with NaN for holes, and which rows they are."""
        start = 0
        for n, tickets in self._blocks:
            values = np.empty((n, len(positions)))
            for place, j in enumerate(positions):
                values[:, place] = self._spool.get(tickets[j]) if j in tickets else np.nan
            yield slice(start, start + n), values
            start += n

    def take(self, indices: I64, positions: Sequence[int]) -> F64:
        """Return the numbers of the rows at sorted ``indices``."""
        taken = np.empty((len(indices), len(positions)))
        for rows, values in self.blocks(positions):
            first, last = np.searchsorted(indices, [rows.start, rows.stop])
            taken[first:last] = values[indices[first:last] - rows.start]
        return taken
