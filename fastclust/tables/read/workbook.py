"""Reading one sheet of a workbook."""

import contextlib
import datetime
import itertools
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastclust.support.extras import require
from fastclust.tables.options import ReadOptions, TableError, counted, shown
from fastclust.tables.read.binary_formats import padding_format
from fastclust.tables.read.footer import without_footer
from fastclust.tables.read.formats import Place, Shown
from fastclust.tables.read.layout import HEAD_ROWS, find_layout
from fastclust.tables.read.notation import looks_numeric
from fastclust.tables.read.ods import shown_in_ods
from fastclust.tables.read.records import Record
from fastclust.tables.read.spelling import clock
from fastclust.tables.read.table import Block, Table, text_block
from fastclust.tables.read.xlsx import Details

_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, KeyError, SyntaxError


class _Sheet(NamedTuple):
    name: str
    grid: list[list[Any]]
    corner: Place
    """The row and column of the grid's first cell, from 0."""
    merged: list[tuple[Place, Place]] | None
    """None for an .ods file, where the reader does not find them."""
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
    with contextlib.suppress(*_DAMAGE, StopIteration):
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


def _as_shown(path: Path, sheet: _Sheet) -> Shown:
    """Find what the sheet shows beyond its values, or refuse a file whose codes would be lost."""
    try:
        if sheet.details is not None:
            return sheet.details.shown()
        if sheet.merged is None:
            return shown_in_ods(path, sheet.name)
        pattern = padding_format(path)
    except (*_DAMAGE, ValueError) as error:
        raise TableError(f"{path.name} is not a readable workbook: {error}.") from None
    numbers = (cell for row in sheet.grid for cell in row if type(cell) in (int, float))
    if pattern and any(number >= 0 and number % 1 == 0 for number in numbers):
        raise TableError(
            f"{path.name} has codes in the format {shown(pattern)}, whose leading zeros cannot be "
            "read from this kind of file: save it as .xlsx."
        )
    return Shown()


def _fill_merged(sheet: _Sheet, merged: Iterable[tuple[Place, Place]], first_row: int) -> list[str]:
    """Copy each merged cell of the data into the cells that it covers. Return a note if any."""
    (top, left), grid, count = sheet.corner, sheet.grid, 0
    for (row, column), (last_row, last_column) in merged:
        if first_row - 1 <= row < top + len(grid) and 0 <= column - left < len(grid[0]):
            value = grid[row - top][column - left]
            # A text across columns is a remark, and no value of each.
            stop = min(len(grid[0]), (column if isinstance(value, str) else last_column) - left + 1)
            for cells in grid[row - top : last_row - top + 1]:
                cells[column - left : stop] = [value] * (stop - column + left)
            count += 1
    return [f"Repeated {counted(count, 'merged cell')} in the rows covered."] * bool(count)


def open_workbook(path: Path, options: ReadOptions, block_cells: int) -> Table:
    """Open the sheet asked for, or else the first visible one that has numbers."""
    sheet, names = _read_sheet(path, options.sheet)
    decimal = options.decimal or ("," if options.thousands == "." else ".")
    top, grid, as_shown = sheet.corner[0] + 1, sheet.grid, _as_shown(path, sheet)
    for (row, column), text in as_shown.codes:
        grid[row - sheet.corner[0]][column - sheet.corner[1]] = text

    def records(row: int) -> Iterator[Record]:
        for index in range(max(row - top, 0), len(grid)):
            cells = [_as_text(cell, decimal) for cell in grid[index]]
            yield Record(top + index, cells, top + index + 1)

    head = itertools.islice(records(top), HEAD_ROWS + (options.header_row or 0))
    header, first_row, notes, header_rows = find_layout(list(head), options.header_row)
    notes += [*_fill_merged(sheet, sheet.merged or as_shown.merged, first_row), *as_shown.notes]

    def blocks() -> Iterator[Block]:
        rest = records(first_row)
        while some := list(itertools.islice(rest, block_cells // len(header) + 1)):
            block = text_block([r.row for r in some], [r.cells for r in some], len(header))
            yield block._replace(done=(some[-1].row - top + 1) / len(grid))

    others = ", ".join(shown(name) for name in names if name != sheet.name)
    hint = f"; --sheet picks another of {others}" if others else ""
    return Table(
        path.name,
        header,
        lambda: without_footer(blocks(), options.skip_footer or 0, counts_empty_rows=False),
        [f"Read the sheet {shown(sheet.name)}{hint}.", *notes],
        [path],
        sheet=sheet.name,
        typed_by_hand=True,
        header_rows=header_rows,
        is_marked=True,
    )
