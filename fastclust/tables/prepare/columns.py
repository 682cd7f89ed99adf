"""Which columns to cluster on, and why the others are left out."""

import pyarrow as pa

from fastclust.support.names import (
    is_named_as_amount,
    is_named_as_code,
    is_named_as_id,
    is_named_as_key,
    is_named_as_serial,
    words_of,
)
from fastclust.tables.options import TableError, counted, shown
from fastclust.tables.read.dates import Dates, mostly_dates
from fastclust.tables.read.notation import is_number, is_text
from fastclust.tables.read.profile import Profile
from fastclust.tables.read.scan import Scan
from fastclust.tables.read.table import Table
from fastclust.tables.read.vectors import Vectors

_MOST_KEYS = 12
"""A column such as QTR_ID is a category if it has at most this many values: one for each month."""
_LEAST_UNTICKED = 0.1
"""A column of ones is a tick box, and no constant with gaps, if this share of it is empty."""
# Days as spreadsheets count them, 20240131, and seconds or milliseconds since 1970.
_DATE_NUMBERS = ((10_000, 60_000), (19_000_101, 21_001_231), (1e8, 4e9), (1e11, 4e12))
_LATITUDE, _LONGITUDE = {"lat", "latitude"}, {"lon", "lng", "long", "longitude"}


def _is_row_id(scan: Scan, position: int) -> bool:
    """Judge by the name and the set of values, so that the order of the rows has no say."""
    column, first = scan.profiles[position], position == 0
    n = column.numbers
    if not column.whole or not n or max(-column.least, column.greatest) > 1e30:
        return False
    if is_named_as_id(column.name):
        return True
    if is_named_as_amount(column.name):
        return False
    density = n / (column.greatest - column.least + 1)
    has_header = len(scan.table.unnamed) < len(scan.table.names)
    is_index = column.name.startswith(("__index_level_", "Unnamed: 0")) or (
        first and has_header and position in scan.table.unnamed
    )
    named = is_named_as_serial(column.name)
    # A measurement that filled this much of its range would repeat some values: n * density / 2
    # pairs of rows are expected to agree.
    crowded = density >= 0.2 and n * density >= 20
    one_width = column.least >= 1e6 and len(f"{column.least:.0f}") == len(f"{column.greatest:.0f}")
    likely = (
        is_index
        or (n >= 5 and density >= 0.9 and (first or named))
        or (n >= 20 and (named or density == 1 or (first and (crowded or one_width))))
    )
    return likely and density <= 1 and scan.is_distinct(position)


def _is_code(column: Profile) -> bool:
    named = is_named_as_code(column.name) and column.greatest >= 1000
    return column.whole and bool(named or (column.padded > 1 and len(column.widths) == 1))


def _is_mostly_text(column: Profile) -> bool:
    # 1st, 2nd and 3rd look like numbers with a unit, but have no one unit.
    has_one_unit = column.numbers or column.near_misses >= 0.8 * column.bad
    return not has_one_unit or column.numbers + column.near_misses < column.bad - column.near_misses


def is_key_to_a_list(name: str, n_values: int, n_filled: int) -> bool:
    """Tell whether a column that is named as an id has a few values, each in several rows."""
    return is_named_as_key(name) and n_values <= min(_MOST_KEYS, n_filled / 3)


def _is_coded_category(scan: Scan, position: int) -> bool:
    """Tell whether a column's numbers are the ticks in a tick box, or keys to a short list."""
    column = scan.profiles[position]
    if not column.numbers or column.bad or not column.whole or position in scan.table.index:
        return False
    if column.least == column.greatest:
        # A survey's export may write an option's own number in place of the 1.
        is_tick = column.least == 1 or bool(scan.table.header_rows)
        return is_tick and column.numbers <= (1 - _LEAST_UNTICKED) * scan.n_filled
    return is_named_as_key(column.name) and is_key_to_a_list(
        column.name, scan.count_values(position, _MOST_KEYS + 1), column.numbers
    )


def may_be_category(scan: Scan, position: int, is_named: bool) -> bool:
    """Tell whether a column holds flags, a frame's categories, or text that is not dates."""
    column = scan.profiles[position]
    if column.reader or position in scan.categories:
        return False
    is_written = is_text(column.kind) and _is_mostly_text(column) and not mostly_dates(column.texts)
    if is_written or scan.is_typed_as_category(position):
        return True
    # Numbers that the user named are used as numbers, unless they are all the same.
    return (not is_named or column.least == column.greatest) and _is_coded_category(scan, position)


def reason_to_leave_out(scan: Scan, position: int) -> str | None:
    """Return what a column that is no category holds, or None if that is measurements."""
    column = scan.profiles[position]
    if position in scan.table.index:
        return "the frame's index"
    if column.numbers + column.bad == 0:
        return "empty"
    kind = column.kind
    if column.reader:  # lists of whole numbers or of several lengths are tags, tokens or histories
        # Among several files, another length is likelier one file's fault, which must be named.
        is_ragged = column.bad > column.numbers / 10 and not scan.table.origins
        return "lists" if column.whole or is_ragged else None
    if pa.types.is_temporal(kind) or getattr(kind, "extension_name", "") == "pandas.period":
        return "dates"
    if not (is_number(kind) or is_text(kind)):
        return "not numbers"
    if _is_mostly_text(column):
        return "dates"
    # With bad cells, the numbers that could be read may not be typical of the column.
    if not column.bad and column.least == column.greatest:
        return "constant"
    if column.numbers >= column.bad:
        if _is_row_id(scan, position):
            return "row ids" if scan.is_distinct(position) else "ids"
        if _is_code(column):
            return "codes"
        if {"date", "timestamp"} & set(words_of(column.name)) and any(
            low <= column.least and column.greatest <= high for low, high in _DATE_NUMBERS
        ):
            return "dates"
    return None


def find_coordinates(table: Table, candidates: list[int]) -> list[int]:
    """Return the latitude and the longitude: by name, or else as the only two, in that order."""
    found = [
        [j for j in candidates if names & set(words_of(table.names[j]))]
        for names in (_LATITUDE, _LONGITUDE)
    ]
    if [len(matching) for matching in found] == [1, 1] and found[0] != found[1]:
        return [*found[0], *found[1]]
    if len(candidates) != 2:
        raise TableError("metric=haversine needs two columns: pass --columns LATITUDE,LONGITUDE.")
    return candidates


def check_degrees(scan: Scan, positions: list[int]) -> None:
    for j, (what, limit) in zip(positions, (("latitude", 90), ("longitude", 360)), strict=True):
        column = scan.profiles[j]
        if column.numbers and abs(worst := max(column.least, column.greatest, key=abs)) > limit:
            raise TableError(
                f"Column {shown(column.name)} holds {worst:g}, which is no {what}. Name the "
                "latitude first in --columns, and any code for a missing value with --missing."
            )


def check_readable(column: Profile, scan: Scan, way_out: str = "") -> None:
    """Stop at the first cell of a column in use that is neither a number nor missing."""
    notation = scan.notation
    if column.first_bad is None:
        return
    # Leniency is for stray cells. It must not empty a column written in another notation.
    if notation.options.lenient and column.numbers >= column.bad:
        return
    row, cell = column.first_bad
    more = ""
    if column.bad > 1:
        more = f" The column has {counted(column.bad - 1, 'more unreadable cell')}."
    advice = notation.advice(cell) if column.numbers + column.near_misses else "which is no number"
    if isinstance(column.reader, Dates):
        advice = "which is no date like the others: correct it, or pass --date-format or --lenient"
    elif isinstance(column.reader, Vectors):
        advice = f"which is no list of {column.width} finite numbers"
    raise TableError(
        f"Row {scan.table.place(row)}, column {shown(column.name)} holds {shown(cell)}, "
        f"{advice}.{more}{way_out}"
    )
