"""What the first pass learns about one column."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.read.dates import Dates
from fastclust.tables.read.notation import PADDING, Parsed, is_text, plain, sample_of
from fastclust.tables.read.spelling import as_text
from fastclust.tables.read.vectors import Vectors
from fastclust_kernels.arrays import I64


class Cell(NamedTuple):
    row: int
    text: str


@dataclass
class Profile:
    name: str
    kind: pa.DataType
    reader: Dates | Vectors | None = None
    """What turns the cells into values, if they are not plain numbers."""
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

    @property
    def width(self) -> int:
        """How many values each cell gives."""
        return max(self.reader.length, 1) if isinstance(self.reader, Vectors) else 1

    def add(self, cells: pa.Array, rows: I64, parsed: Parsed) -> bool:
        """Take in a block's cells, and tell whether any is a number."""
        values, bad, near_misses = parsed
        gaps = np.isnan(values)
        numbers = values[~gaps] if gaps.any() else values.ravel()
        absent = gaps if values.ndim == 1 else np.asarray(gaps.all(axis=1))
        self.numbers += len(absent) - int(np.count_nonzero(absent))
        self.bad += int(np.count_nonzero(bad))
        self.near_misses += near_misses
        if self.bad and not self.texts and is_text(cells.type):
            self.texts = sample_of(cells)

        def cell(index: np.intp) -> Cell:
            return Cell(int(rows[index]), as_text(cells[index : index + 1])[0].as_py())

        if self.first_bad is None and self.bad:
            self.first_bad = cell(bad.argmax())
        if (
            self.first_hole is None
            and len(numbers) < values.size
            and (holes := absent & ~bad).any()
        ):
            self.first_hole = cell(holes.argmax())
        if not len(numbers):
            return False
        self.least = min(self.least, float(numbers.min()))
        self.greatest = max(self.greatest, float(numbers.max()))
        with np.errstate(over="ignore", invalid="ignore"):
            self.total += float(numbers.sum())
        self.whole = self.whole and bool((numbers == np.rint(numbers)).all())
        if self.whole and len(self.widths) < 2 and is_text(cells.type):
            written = pc.utf8_trim(plain(cells).filter(~absent), PADDING)
            self.widths |= set(pc.unique(pc.utf8_length(written)).to_pylist())
            if len(self.widths) == 1 and self.widths != {1}:
                self.padded += pc.match_substring_regex(written, "^0[0-9]+$").true_count
        return True
