"""Finding the header and the first row of data among the top rows of a file or sheet."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from fastclust.tables.options import TableError, counted
from fastclust.tables.read.notation import PADDING
from fastclust.tables.read.records import Body, Record
from fastclust.tables.read.two_rows import find_two_row_header, names_from

HEAD_ROWS = 200


class Layout(NamedTuple):
    header: list[str]
    """One name for each column, as written; empty where there is none."""
    first_row: int
    notes: list[str]
    header_rows: Sequence[list[str]] = ()
    """The rows that the names come from, if there are two."""


def find_layout(head: Sequence[Record], header_row: int | None) -> Layout:
    """Tell the header, a title above it and a row of units below it from the data."""
    records = [record for record in head if not record.is_blank and record.row >= (header_row or 0)]
    if not records:
        raise TableError(f"There is no row {header_row}." if header_row else "The table is empty.")
    body = Body(records)
    if header_row != 0 and (pair := find_two_row_header(records, body, bool(header_row))):
        return _below_two_rows(*pair, records, body)
    header = records[0] if header_row else None if header_row == 0 else _header(records, body)
    if header is None:
        first = next(filter(body.could_hold, records), records[0])
        if header_row is None:
            _refuse_misfit_header(records, first, body)
        notes = ["No header found: columns are named by position (--header-row sets one)."]
        above = records[: records.index(first)]
        notes = _skipped(above) + notes * (header_row is None)
        # With no title to set off, empty cells in the top row are a row of data.
        is_top = not above and body.width > 1 and len(head[0].cells) == body.width
        return Layout([""] * body.width, head[0].row if is_top else first.row, notes)

    position = records.index(header)
    notes, below = _skipped(records[:position]), records[position + 1 :]
    if header_row is None and body.could_hold(header):
        notes.append(f"Took the numbers in row {header.row} for names (--header-row 0 keeps them).")
    first_row, skipped = _start_of_data(header, below, body)
    return Layout(_names(header, body), first_row, notes + skipped)


def _below_two_rows(upper: Record, lower: Record, records: list[Record], body: Body) -> Layout:
    position = records.index(upper)
    first_row, skipped = _start_of_data(lower, records[position + 2 :], body)
    note = f"Took the names of the columns from rows {upper.row} and {lower.row}."
    notes = [*_skipped(records[:position]), note, *skipped]
    return Layout(names_from(upper, lower), first_row, notes, [upper.cells, lower.cells])


def _start_of_data(header: Record, below: list[Record], body: Body) -> tuple[int, list[str]]:
    """Return the row after the header and its units or labels, with a note on each of those."""
    if not below:
        raise TableError("The table has a header but no rows.")
    # Some survey exports have a row of questions below the names, and then one of internal ids.
    labels = list(itertools.takewhile(body.is_units, below[:-1][:2]))
    notes = [f"Skipped row {record.row}, which holds units or labels." for record in labels]
    return [header, *labels][-1].next_row, notes


def _header(records: list[Record], body: Body) -> Record | None:
    if not body.numeric:
        return _header_above_text(records, body)
    data = (r for r in records if body.could_hold(r) and len(r.filled) > 0.6 * body.fill)
    first = next(data, records[-1])
    above = [
        record
        for record in records[: records.index(first)]
        if len(record.filled) > body.fill / 2 - (len(record.filled) > 1)
        and (len(record.cells) >= body.width or len(record.cells) == body.width - 1 > 1)
        and not body.could_hold(record)
    ]
    wordy = [record for record in above if body.count(record)[0] == 0] or above
    if body.could_hold(first) and (body.is_numbered_header(first) or body.is_scale(first)):
        wordy = [record for record in wordy if len(record.filled) >= len(first.filled)]
        if not wordy:
            return first
    # A title has fewer names than the header, and so has a row of group names. Between equals,
    # the header comes after the last gap and before its units.
    rows = {record.row for record in records}
    return max(
        wordy,
        key=lambda r: (len(set(r.filled)), rows.issuperset(range(r.row, first.row)), -r.row),
        default=None,
    )


def _header_above_text(records: list[Record], body: Body) -> Record | None:
    """Return the first full row, unless most of its cells occur again, as categories do."""
    full = [record for record in records if len(record.cells) == body.width]
    first = next((record for record in full if len(record.filled) > body.fill / 2), full[0])
    below = full[full.index(first) + 1 :]
    again = sum(any(row.cells[j] == cell for row in below) for j, cell in enumerate(first.cells))
    return None if 2 * again > body.width else first


def _names(header: Record, body: Body) -> list[str]:
    names = list(header.cells)
    if len(names) == body.width - 1:
        if all(not record.cells[-1].strip(PADDING) for record in body.rows):
            return [*names, ""]
        if len({record.cells[0] for record in body.rows}) == len(body.rows) > 1 and (
            0 not in body.numeric or _counts_up([record.cells[0] for record in body.rows])
        ):
            return ["", *names]  # R writes no name above its row names
    while len(names) > body.width and not names[-1].strip(PADDING):
        names.pop()
    return names


def _counts_up(cells: list[str]) -> bool:
    if not all(re.fullmatch("[0-9]{1,18}", cell) for cell in cells):
        return False
    return all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells))


def _refuse_misfit_header(records: list[Record], first: Record, body: Body) -> None:
    """Stop where the line above the data is a header that the rows do not match."""
    for record in records[: records.index(first)][-1:]:
        if record.row == first.row - 1 and not record.cells[0].startswith(("#", "`")):
            raise TableError(
                f"Row {record.row} has {counted(len(record.filled), 'name')}, but the rows below "
                f"have {body.width} cells. If numbers hold commas, they need quotes or another "
                f"--delimiter; if there is no header, pass --header-row 0."
            )


def _skipped(above: list[Record]) -> list[str]:
    if not above:
        return []
    return [f"Skipped {counted(len(above), 'row')} above the table."]
