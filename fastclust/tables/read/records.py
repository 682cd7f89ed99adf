"""The top rows of a file or sheet, and which of them look like data."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from fastclust.tables.read.notation import PADDING, is_missing, looks_numeric
from fastclust_kernels.arrays import F64

_JUDGED_CELLS = 30_000
_PLAIN_NUMBER = re.compile(r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?")


class Record(NamedTuple):
    row: int
    """Where it starts, counted from 1 as an editor or a spreadsheet shows it."""
    cells: list[str]
    next_row: int
    """Where the next one starts. In a text file, a cell with line breaks takes several rows."""

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip(PADDING)]

    @property
    def is_blank(self) -> bool:
        return not any(cell.strip(PADDING) for cell in self.cells)


def usual_width(records: Sequence[Record]) -> tuple[int, int]:
    """Return the number of cells that rows have as a rule, and how many have it."""
    counts = Counter(len(record.cells) for record in records)
    return max(counts.items(), key=lambda item: (item[1] * min(item[0], 2), item[0]))


class Body:
    """What the rows of data look like, judged from the lower half of the top rows."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.width = usual_width(records)[0]
        full = [record for record in records if len(record.cells) == self.width]
        self.rows = full[len(full) // 2 :][-max(3, min(30, _JUDGED_CELLS // self.width)) :]
        self.fill = median(len(record.filled) for record in self.rows)
        self.numeric, self.has_units = [], {}
        for j in range(self.width):
            cells = [record.cells[j] for record in self.rows if not is_missing(record.cells[j])]
            if cells and 2 * sum(map(looks_numeric, cells)) >= len(cells):
                self.numeric.append(j)
                # Above plain numbers, "5m" is a name.
                self.has_units[j] = not any(looks_numeric(cell, units=False) for cell in cells)

    def count(self, record: Record) -> tuple[int, int]:
        """Count the numbers and the words that a row has in the numeric columns."""
        cells = {j: record.cells[j] for j in self.numeric if j < len(record.cells)}
        numbers = sum(looks_numeric(cell, self.has_units[j]) for j, cell in cells.items())
        return numbers, len(cells) - numbers - sum(map(is_missing, cells.values()))

    def could_hold(self, record: Record) -> bool:
        numbers, words = self.count(record)
        return len(record.cells) == self.width and numbers > 0 and words == 0

    def is_units(self, record: Record) -> bool:
        """Tell whether a row has words or dashes, and no numbers, where numbers belong."""
        numbers, words = self.count(record)
        if numbers or not self.numeric:
            return False
        if words:
            return len(self.numeric) > 1 or len(record.filled) == 1
        return all(not cell.strip("-–—" + PADDING) for cell in record.cells)

    def is_numbered_header(self, record: Record) -> bool:
        """Tell whether a row of numbers names the columns: 0, 1, 2, or a run of years."""

        def is_run(row: Record) -> bool:
            cells = [row.cells[j].strip(PADDING) for j in self.numeric]
            cells = cells[1:] if cells[0] == "" else cells
            if cells == [str(j) for j in range(len(cells))]:
                # In a table of small whole numbers, 0, 1, 2 is a likely row of data.
                return len(cells) > 3 or not all(
                    re.fullmatch("[0-9]?", other.cells[j].strip(PADDING))
                    for other in self.rows
                    for j in self.numeric
                )
            years = all(re.fullmatch("(19|20)[0-9]{2}", cell) for cell in cells)
            return years and all(a < b for a, b in itertools.pairwise(cells))

        others = [row for row in self.rows if row is not record]
        return len(self.numeric) > 1 and is_run(record) and not any(map(is_run, others))

    def is_scale(self, record: Record) -> bool:
        """Tell whether a row of numbers names the columns by wavelengths, depths or the like.

        Such names rise or fall, unlike the rows below, and differ from them in some other way.
        """

        def numbers(row: Record) -> F64:
            cells = (row.cells[j].strip(PADDING).replace(",", ".") for j in columns)
            return np.array([float(c) if _PLAIN_NUMBER.fullmatch(c) else np.nan for c in cells])

        def is_monotonic(steps: F64) -> bool:
            return bool((steps > 0).all() or (steps < 0).all())

        def is_whole(row: Record) -> bool:
            return not any(mark in row.cells[j] for j in columns for mark in ".,")

        columns = [j for j in self.numeric if j or record.cells[0].strip(PADDING)]
        others = [row for row in self.rows if row is not record]
        names = numbers(record)
        if len(names) < 2 or not others or not is_monotonic(steps := np.diff(names)):
            return False
        below = np.array([numbers(row) for row in others])
        low, high = np.fmin.reduce(below), np.fmax.reduce(below)
        signs = [
            len(names) > 2
            and np.allclose(steps, steps[0])
            and not any(np.allclose(row, row[0]) for row in np.diff(below)),
            len(others) > 2 and is_whole(record) and not any(map(is_whole, others)),
            len(others) > 2 and ((names < 2 * low - high) | (names > 2 * high - low)).all(),
            len(names) > 7 and not any(map(is_monotonic, np.diff(below))),
        ]
        # A name above a column of text, as in "sample,400,410,420", makes one sign enough, unless
        # the cells below repeat it or are made like it.
        titled = any(
            cell.strip(PADDING) and not any(_shape(cell) == _shape(r.cells[j]) for r in others)
            for j, cell in enumerate(record.cells)
            if j not in self.has_units
        )
        return sum(signs) + titled >= 2


def _shape(cell: str) -> str:
    return re.sub("[0-9]+", "0", cell)
