"""Which columns to cluster on, and why the others are left out."""

import re

import pyarrow as pa

from fastclust.tables.options import TableError, counted, shown
from fastclust.tables.read.notation import Notation, is_number, is_text
from fastclust.tables.read.scan import Profile, Scan

_ID_WORDS = {"id", "ids", "uuid", "guid", "sku"}
_CODE_NAME = re.compile(
    r"(.* )?(zip|post(al)? ?code|(tele)?phone|fax)( ?(code|number|num|no|nr))?( ?[0-9])?"
)
_THINGS = (
    "account|acct|case|client|cust|customer|emp|employee|invoice|item|member|order|patient|"
    "product|record|respondent|row|sample|serial|session|store|student|subject|ticket|"
    "transaction|user"
)
_NUMBERED_THING = re.compile(f"(.* )?({_THINGS}) ?(id|no|nr|num|number|key|code)")
# These also end the names of measurements, such as NO and "atomic number".
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "code", "idx", *_THINGS.split("|")}
_AMOUNT_WORDS = {
    *("amount", "area", "assets", "balance", "budget", "bytes", "cost", "count", "gdp", "income"),
    *("paid", "per", "pop", "population", "price", "profit", "revenue", "salary", "sales", "size"),
    *("spend", "total", "turnover", "value", "views", "volume"),
}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d(:\d\d.*)?|\d{4}-\d\d"
    r"|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)
# Days as spreadsheets count them, 20240131, and seconds or milliseconds since 1970.
_DATE_NUMBERS = ((10_000, 60_000), (19_000_101, 21_001_231), (1e8, 4e9), (1e11, 4e12))
_TRUTH = {"true", "false", "yes", "no"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _is_row_id(scan: Scan, position: int) -> bool:
    """Judge by the name and the set of values, so that the order of the rows has no say."""
    column, first = scan.profiles[position], position == 0
    words, n = _words(column.name), column.numbers
    if not column.whole or not n or max(-column.least, column.greatest) > 1e30:
        return False
    if _ID_WORDS & {words[0], words[-1]} or _NUMBERED_THING.fullmatch(" ".join(words)):
        return True
    if _AMOUNT_WORDS & set(words):
        return False
    density = n / (column.greatest - column.least + 1)
    has_header = len(scan.table.unnamed) < len(scan.table.names)
    is_index = column.name.startswith(("__index_level_", "Unnamed: 0")) or (
        first and has_header and position in scan.table.unnamed
    )
    named = words[-1] in _SERIAL_WORDS or words == ["index"]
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
    named = _CODE_NAME.fullmatch(" ".join(_words(column.name))) and column.greatest >= 1000
    return column.whole and bool(named or (column.padded > 1 and len(column.widths) == 1))


def _kind_of_text(column: Profile) -> str:
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in column.texts) > len(column.texts):
        return "dates"
    if column.texts and {cell.lower() for cell in column.texts} <= _TRUTH:
        return "true or false"
    if column.numbers:
        return f"text in {column.bad:,} of {column.bad + column.numbers:,} cells"
    return "text"


def reason_to_leave_out(scan: Scan, position: int) -> str | None:
    """Return what a column holds in place of measurements, or None if it holds those."""
    column = scan.profiles[position]
    if position in scan.table.index:
        return "the frame's index"
    if column.numbers + column.bad == 0:
        return "empty"
    kind = column.kind
    if pa.types.is_temporal(kind) or getattr(kind, "extension_name", "") == "pandas.period":
        return "dates"
    if pa.types.is_boolean(kind):
        return "true or false"
    if pa.types.is_dictionary(kind) or position in scan.table.categorical:
        return "categories"
    if not (is_number(kind) or is_text(kind) or pa.types.is_string_view(kind)):
        return "not numbers"
    if column.numbers + column.near_misses < column.bad - column.near_misses:
        return _kind_of_text(column)
    # With bad cells, the numbers that could be read may not be typical of the column.
    if not column.bad and column.least == column.greatest:
        return "constant"
    if column.numbers >= column.bad:
        if _is_row_id(scan, position):
            return "row ids"
        if _is_code(column):
            return "codes"
        if {"date", "timestamp"} & set(_words(column.name)) and any(
            low <= column.least and column.greatest <= high for low, high in _DATE_NUMBERS
        ):
            return "dates"
    return None


def check_readable(column: Profile, notation: Notation, way_out: str = "") -> None:
    """Stop at the first cell of a column in use that is neither a number nor a hole."""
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
    raise TableError(
        f"Row {row}, column {shown(column.name)} holds {shown(cell)}, {advice}.{more}{way_out}"
    )
