"""Reading one sheet of a workbook."""

import contextlib
import datetime
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastclust.support.extras import require
from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.read.layout import HEAD_ROWS, Record, find_layout
from fastclust.tables.read.notation import looks_numeric
from fastclust.tables.read.spelling import clock
from fastclust.tables.read.table import BLOCK_CELLS, Block, Table, text_block, without_last
from fastclust.tables.read.xlsx import Details


class _Sheet(NamedTuple):
    name: str
    grid: list[list[Any]]
    corner: tuple[int, int]
    """The row and column of the grid's first cell, from 0."""
    merged: list[tuple[tuple[int, int], tuple[int, int]]] | None
    details: Details | None


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 1e16
        return str(int(cell)) if whole else repr(cell).replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.timedelta):
        return clock(cell // datetime.timedelta(microseconds=1), 10**6)
    return str(getattr(cell, "value", cell))  # an error cell's value is a text like #DIV/0!


def _has_numbers(sheet: _Sheet) -> bool:
    return sum(any(looks_numeric(str(cell)) for cell in row) for row in sheet.grid[:HEAD_ROWS]) > 2


def _load(book: Any, path: Path, name: str) -> _Sheet:
    details = None
    # Any other format has none, and damage is for the reader to report.
    with contextlib.suppress(
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        NotImplementedError,
        StopIteration,
        KeyError,
        SyntaxError,
    ):
        details = Details(path, name)
    shows_merges = path.suffix.lower() != ".ods"
    sheet = book.get_sheet_by_name(name, load_merged_cells=shows_merges)
    cell = details and details.impossible_date(quickly=True)
    if not cell:
        try:
            grid = sheet.to_python(preserve_errors=True)
        except BaseException as error:  # a panic in Rust is no Exception, and cannot be imported
            if type(error).__name__ not in ("PanicException", "OverflowError"):
                raise
            cell = details and details.impossible_date(quickly=False)
        else:
            merged = sheet.merged_cell_ranges if shows_merges else None
            return _Sheet(name, grid, sheet.start or (0, 0), merged, details)
    where = (
        f"Cell {cell.reference} of the sheet {shown(name)} holds {cell.number:g}, which"
        if cell
        else f"A cell of the sheet {shown(name)}"
    )
    raise TableError(f"{where} is formatted as a date or time but cannot be one: correct it.")


def _read_sheet(path: Path, wanted: str | None) -> tuple[_Sheet, list[str]]:
    """Return the sheet, and the names of all sheets."""
    calamine = require("python_calamine", "cli")
    try:
        with path.open("rb") as file:
            book = calamine.CalamineWorkbook.from_filelike(file)
            names = list(book.sheet_names)
            if wanted is None:
                visible = calamine.SheetVisibleEnum.Visible
                choices = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            else:
                choices = [name for name in names if name.casefold() == wanted.casefold()]
            filled = []
            for name in choices:
                sheet = _load(book, path, name)
                if _has_numbers(sheet):  # unlike a cover page or a "Read me"
                    return sheet, names
                filled += [sheet] if sheet.grid else []
            if filled:
                return filled[0], names
    except (calamine.CalamineError, SyntaxError) as error:
        raise TableError(f"{path.name} is not a readable workbook: {error}.") from None
    which = "no sheet" if wanted is None else f"no sheet {shown(wanted)}"
    listed = ", ".join(map(shown, names))
    raise TableError(f"{path.name} has {which} with cells in it. Its sheets are {listed}.")


def _show_as_formatted(sheet: _Sheet) -> list[str]:
    """Give codes their leading zeros. Return notes on what cannot be seen."""
    if sheet.details is None:
        unseen = "Number formats" if sheet.merged is not None else "Number formats and merged cells"
        return [f"{unseen} are read only from .xlsx files: a code shown as 00838 is 838 here."]
    (top, left), grid = sheet.corner, sheet.grid
    for cell, text in sheet.details.padded_codes():
        grid[cell.row - top][cell.column - left] = text
    if unsaved := sheet.details.unsaved_formulas():
        return [
            f"Found {counted(len(unsaved), 'formula')} with no saved result, first in "
            f"{unsaved[0].reference}, read as missing. Saving from a spreadsheet stores results."
        ]
    return []


def _fill_merged(sheet: _Sheet, first_row: int) -> list[str]:
    """Copy each merged cell of the data into the cells that it covers. Return a note if any."""
    (top, left), grid, count = sheet.corner, sheet.grid, 0
    for (row, column), (last_row, last_column) in sheet.merged or []:
        if first_row - 1 <= row < top + len(grid) and 0 <= column - left < len(grid[0]):
            value = grid[row - top][column - left]
            # A text across columns is a remark, and no value of each.
            stop = min(len(grid[0]), (column if isinstance(value, str) else last_column) - left + 1)
            for cells in grid[row - top : last_row - top + 1]:
                cells[column - left : stop] = [value] * (stop - column + left)
            count += 1
    return [f"Repeated {counted(count, 'merged cell')} in the rows covered."] * bool(count)


def open_workbook(path: Path, options: ReadOptions) -> Table:
    """Open the sheet asked for, or else the first visible one that has numbers."""
    sheet, names = _read_sheet(path, options.sheet)
    decimal = options.decimal or ("," if options.thousands == "." else ".")
    top, grid, unseen = sheet.corner[0] + 1, sheet.grid, _show_as_formatted(sheet)

    def records(row: int) -> Iterator[Record]:
        for index in range(max(row - top, 0), len(grid)):
            yield Record(top + index, [_as_text(cell, decimal) for cell in grid[index]])

    head = itertools.islice(records(top), HEAD_ROWS + (options.header_row or 0))
    header, first_row, notes = find_layout(list(head), options.header_row)
    notes += [*_fill_merged(sheet, first_row), *unseen]

    def blocks() -> Iterator[Block]:
        rest = records(first_row)
        while some := list(itertools.islice(rest, BLOCK_CELLS // len(header) + 1)):
            block = text_block([r.row for r in some], [r.cells for r in some], len(header))
            yield block.without_empty_rows()._replace(done=(some[-1].row - top + 1) / len(grid))

    others = ", ".join(shown(name) for name in names if name != sheet.name)
    hint = f"; --sheet picks another of {others}" if others else ""
    return Table(
        path.name,
        header,
        lambda: without_last(blocks(), options.skip_footer or 0),
        [f"Read the sheet {shown(sheet.name)}{hint}.", *notes],
        path,
        sheet=sheet.name,
        typed_by_hand=True,
    )
