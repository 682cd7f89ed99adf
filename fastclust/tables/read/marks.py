"""Deciding whether the point or the comma is a table's decimal mark."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.read.notation import (
    ANY_NUMBER,
    ONLY,
    PADDING,
    Notation,
    flags,
    is_text,
    matches,
    plain,
    without_units,
)

_SAMPLE_ROWS, _SAMPLE_CELLS = (20, 500), 200_000
_OTHER = {".": ",", ",": "."}


class Precedent(NamedTuple):
    """What a model knows of its training table, to read numbers such as 20.100 in a later one."""

    decimal: str | None
    """None if that table did not show one, as a data frame does not."""
    grouped: bool
    """Whether the other mark was declared to stand between thousands."""
    sizes: Mapping[str, tuple[float, float]]
    """For each column, the usual range of the absolute values."""


class _Doubt(NamedTuple):
    """A column of numbers such as 1.250 and 214, which reads both ways."""

    name: str
    mark: str
    marked: list[str]
    short: list[str]

    def decimal_by_size(self, low: float, high: float) -> str | None:
        """Return the decimal mark that brings the column ten times nearer to a range, if any."""
        grouped = np.array([abs(int(cell.replace(self.mark, ""))) for cell in self.marked])
        short = [abs(int(cell)) for cell in self.short if int(cell)]
        middles = np.array([np.median([*short, *values]) for values in (grouped / 1000, grouped)])
        as_decimal, as_thousands = np.maximum(1, np.maximum(low / middles, middles / high))
        if as_decimal >= 10 * as_thousands:
            return _OTHER[self.mark]
        return self.mark if as_thousands >= 10 * as_decimal else None

    def error(self) -> TableError:
        beside = f" beside {shown(max(self.short, key=len))}" if self.short else ""
        return TableError(
            f"Column {shown(self.name)} holds {shown(self.marked[0])}{beside}, so '{self.mark}' "
            "may be a thousands separator or a decimal mark: "
            f'pass --thousands "{self.mark}" or --decimal "{self.mark}".'
        )


def _evidence(
    columns: dict[str, pa.Array], options: ReadOptions
) -> tuple[str | None, list[_Doubt]]:
    """Return the mark that most cells of a sample prove, and the columns that prove neither."""
    names, n = list(columns), len(next(iter(columns.values())))
    rows = np.arange(0, n, max(1, n // int(np.clip(_SAMPLE_CELLS // len(names), *_SAMPLE_ROWS))))
    parts = [plain(columns[name]).take(rows) for name in names]
    cells = pa.concat_arrays([p if p.type == pa.string() else p.cast(pa.string()) for p in parts])
    cells = Notation(options=options).present(pc.utf8_trim(cells, PADDING))

    def having(pattern: str) -> np.ndarray:
        return matches(cells, pattern).reshape(len(names), len(rows))

    filled = flags(cells.is_valid()).reshape(len(names), len(rows)).sum(axis=1)
    if ((numbers := having(ANY_NUMBER).sum(axis=1)) < filled).any():
        cells = without_units(cells)
        numbers = having(ANY_NUMBER).sum(axis=1)
    numeric = 2 * numbers >= filled
    points, commas = (having(ONLY[mark].pattern)[numeric].sum() for mark in ".,")
    short, doubts = having("-?[0-9]{1,3}"), []
    for mark in ".,":
        marked = having(f"-?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}")
        for c in np.flatnonzero(numeric & marked.any(1) & ((marked | short).sum(1) == numbers)):
            own = cells[c * len(rows) : (c + 1) * len(rows)]
            found = (own.filter(which[c]).to_pylist() for which in (marked, short))
            doubts.append(_Doubt(names[c], mark, *found))
    return "," if commas > points else "." if points else None, doubts


def find_notation(
    columns: dict[str, pa.Array], options: ReadOptions, precedent: Precedent | None
) -> Notation:
    """Work out a table's notation from its first rows. It is never a guess."""
    if options.decimal or options.thousands:
        return Notation(options.decimal or _OTHER[str(options.thousands)], options, True)
    texts = {name: cells for name, cells in columns.items() if is_text(cells.type)}
    proven, doubts = _evidence(texts, options) if texts else (None, [])
    if precedent is not None:
        return _following(precedent, proven, doubts, options)
    for doubt in [] if proven else doubts:
        # No way of writing decimals gives 214 beside 1.250. A doubtful comma fails to parse.
        if doubt.mark == "." and any(len(cell) > 2 for cell in doubt.short):
            raise doubt.error()
    return Notation(proven or ".", options, bool(proven or doubts))


def _following(
    precedent: Precedent, proven: str | None, doubts: list[_Doubt], options: ReadOptions
) -> Notation:
    """Go by the table's own cells, then by the size of the training values, then by their mark."""
    decimal, by_size = proven, False
    for doubt in doubts:
        if doubt.name in precedent.sizes and (
            fitting := doubt.decimal_by_size(*precedent.sizes[doubt.name])
        ):
            if decimal not in (None, fitting):
                raise doubt.error()
            decimal, by_size = fitting, by_size or fitting != doubt.mark
    decimal = decimal or precedent.decimal
    if decimal is None and doubts:
        raise doubts[0].error()
    decimal = decimal or "."
    if by_size or (precedent.grouped and decimal == precedent.decimal):
        options = replace(options, thousands=_OTHER[decimal])
    return Notation(decimal, options, True)
