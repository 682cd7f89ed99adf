"""The first pass over a table: read the numbers and take note of everything else."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.read.notation import PADDING, Notation, is_text, plain, sample_of
from fastclust.tables.read.table import Block, Table
from fastclust.tables.spool import Spool, Ticket
from fastclust_kernels.arrays import F64, I64

_TOTAL = re.compile(
    r"(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|somme|mean|average):?", re.I
)
_HEAD = 5000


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
    head: F64 = field(default_factory=lambda: np.empty(0))
    """The first few thousand numbers."""
    texts: list[str] = field(default_factory=list)
    """A sample of the cells as written."""
    first_bad: Cell | None = None
    first_hole: Cell | None = None
    first_negative: Cell | None = None

    def add(self, cells: pa.Array, rows: I64, notation: Notation) -> F64 | None:
        """Take in a block's cells, and return its numbers if it has any."""
        values, bad, near_misses = notation.parse(cells)
        absent = np.isnan(values)
        numbers = values[~absent]
        self.numbers += len(numbers)
        self.bad += int(bad.sum())
        self.near_misses += near_misses
        if not self.texts and is_text(cells.type):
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
            return None
        self.least = min(self.least, float(numbers.min()))
        self.greatest = max(self.greatest, float(numbers.max()))
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(numbers.sum())
        self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
        if len(self.head) < _HEAD:
            self.head = np.concatenate([self.head, numbers[: _HEAD - len(self.head)]])
        return values


class Scan:
    """A table's numbers, kept so that its text need not be parsed again."""

    def __init__(
        self,
        table: Table,
        positions: Sequence[int],
        options: ReadOptions,
        advance: Callable[[float], None],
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
        self.notation = Notation.of(columns, options)
        if self.notation.decimal == "," and not (options.decimal or options.thousands):
            self.notes.append("Read commas as decimal marks.")
        self.profiles = {j: Profile(table.names[j], first.columns[j].type) for j in positions}
        last = first
        for block in blocks:
            self._add(last)
            advance(last.done)
            last = block
        if table.typed_by_hand and options.skip_footer is None:
            self._add(last.part(0, -1))
            last = last.part(-1)
            if self._is_totals(last):
                self.notes.append(
                    f"Skipped row {last.rows[0]}, which holds totals (--skip-footer 0 keeps it)."
                )
                return
        self._add(last)

    def _add(self, block: Block) -> None:
        tickets = {}
        for j, profile in self.profiles.items():
            if (values := profile.add(block.columns[j], block.rows, self.notation)) is not None:
                tickets[j] = self._spool.put(values)
        if len(block.rows):
            self._blocks.append((len(block.rows), tickets))
            run = range(block.rows[0], block.rows[-1] + 1)
            self._row_numbers.append(
                run if len(run) == len(block.rows) else self._spool.put(block.rows)
            )
            self.n_rows += len(block.rows)

    def _is_totals(self, last: Block) -> bool:
        if self.n_rows < 2:
            return False
        cells = [column[0].as_py().strip(PADDING) for column in last.columns]
        label = next(cell for cell in cells if cell)
        notation = replace(self.notation, options=replace(self.notation.options, missing=()))
        sums = others = 0
        for j, profile in self.profiles.items():
            value = notation.parse(last.columns[j]).values[0]
            if profile.numbers > 1 and not np.isnan(value):
                if not math.isclose(value, profile.total, rel_tol=1e-3):
                    others += 1
                # A lone 1 among zeros equals their sum without being one.
                elif value not in (profile.least, profile.greatest, 0):
                    sums += 1
        named = _TOTAL.fullmatch(label)
        if named and sums:
            return True
        seen_before = any(label in profile.texts for profile in self.profiles.values())
        if (named and not seen_before) or (sums > others and self.n_rows >= 5):
            raise TableError(
                f"The last row, {last.rows[0]}, may hold totals: {shown(', '.join(cells))}. "
                "Pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it."
            )
        return False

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
