"""Reading one sheet of a workbook."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fastclust.support.extras import require
from fastclust.tables.options import ReadOptions, TableError, shown
from fastclust.tables.read.layout import HEAD_ROWS, Record, find_layout
from fastclust.tables.read.notation import looks_numeric
from fastclust.tables.read.table import BLOCK_CELLS, Block, Table, text_block, without_last


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        whole = cell.is_integer() and abs(cell) < 1e16
        return str(int(cell)) if whole else repr(cell).replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).upper()
    return str(getattr(cell, "value", cell))  # an error cell's value is a text like #DIV/0!


def _has_numbers(sheet: Any) -> bool:
    rows = sheet.to_python(nrows=HEAD_ROWS)
    return sum(any(looks_numeric(str(cell)) for cell in row) for row in rows) > 2


def _read_sheet(path: Path, wanted: str | None) -> tuple[Any, list[str]]:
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
                sheet = book.get_sheet_by_name(name, load_merged_cells=False)
                if _has_numbers(sheet):  # unlike a cover page or a "Read me"
                    return sheet, names
                filled += [sheet] if sheet.height else []
            if filled:
                return filled[0], names
    except calamine.CalamineError as error:
        raise TableError(f"{path.name} is not a readable workbook: {error}.") from None
    which = "no sheet" if wanted is None else f"no sheet {shown(wanted)}"
    listed = ", ".join(map(shown, names))
    raise TableError(f"{path.name} has {which} with cells in it. Its sheets are {listed}.")


def open_workbook(path: Path, options: ReadOptions) -> Table:
    """Open the sheet asked for, or else the first visible one that has numbers."""
    sheet, names = _read_sheet(path, options.sheet)
    decimal = options.decimal or ("," if options.thousands == "." else ".")
    top = sheet.start[0] + 1
    grid = sheet.to_python(preserve_errors=True)

    def records(row: int) -> Iterator[Record]:
        for index in range(max(row - top, 0), len(grid)):
            yield Record(top + index, [_as_text(cell, decimal) for cell in grid[index]])

    head = itertools.islice(records(top), HEAD_ROWS + (options.header_row or 0))
    header, first_row, notes = find_layout(list(head), options.header_row)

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
