"""Which columns to cluster on, and why the others are left out."""

import re

import numpy as np
import pyarrow as pa

from fastclust.tables.options import TableError, counted, shown
from fastclust.tables.read.notation import Notation, is_number, is_text
from fastclust.tables.read.scan import Profile

_ID_WORDS = {"id", "ids", "uuid", "guid", "sku"}
_CODE_WORDS = {"zip", "zipcode", "postcode", "postalcode", "phone", "telephone"}
# These also end the names of measurements, such as NO and "atomic number".
_SERIAL_WORDS = {"no", "nr", "num", "number", "key", "index", "idx", "row", "code"}
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d(:\d\d.*)?|\d{4}-\d\d"
    r"|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)
# Days as spreadsheets count them, 20240131, and seconds or milliseconds since 1970.
_DATE_NUMBERS = ((10_000, 60_000), (19_000_101, 21_001_231), (1e8, 4e9), (1e11, 4e12))
_TRUTH = {"true", "false", "yes", "no"}


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()) or [""]


def _is_row_id(column: Profile, first: bool) -> bool:
    words, values = _words(column.name), column.head
    if not column.whole or not len(values) or np.abs(values).max() > 1e30:
        return False
    if _ID_WORDS & {words[0], words[-1]} or column.name.startswith("__index_level_"):
        return True
    steps = np.diff(values)
    distinct = len(np.unique(values)) / len(values)
    counting = len(values) >= 5 and np.mean(steps == 1) >= 0.9
    serial = words[-1] in _SERIAL_WORDS or words[-1].endswith("id")
    if serial and (counting or (distinct == 1 and len(values) >= 20)):
        return True
    if distinct < 1:
        return False
    gapless = column.greatest - column.least + 1 == column.numbers
    rising = first and bool((steps > 0).all())
    one_width = (
        first
        and column.least >= 1e6
        and len(f"{column.least:.0f}") == len(f"{column.greatest:.0f}")
    )
    return bool((first and counting) or (len(values) >= 20 and (gapless or rising or one_width)))


def _is_code(column: Profile) -> bool:
    if column.whole and _CODE_WORDS & set(_words(column.name)):
        return True
    padded = sum(cell[0] == "0" for cell in column.texts if len(cell) > 1)
    digits = all(cell.isdigit() for cell in column.texts)
    return padded > 1 and digits and len(set(map(len, column.texts))) == 1


def _kind_of_text(column: Profile) -> str:
    if 2 * sum(bool(_DATE.fullmatch(cell)) for cell in column.texts) > len(column.texts):
        return "dates"
    if column.texts and {cell.lower() for cell in column.texts} <= _TRUTH:
        return "true or false"
    if column.numbers:
        return f"text in {column.bad:,} of {column.bad + column.numbers:,} cells"
    return "text"


def reason_to_leave_out(column: Profile, first: bool) -> str | None:
    """Return what a column holds in place of measurements, or None if it holds those."""
    if column.numbers + column.bad == 0:
        return "empty"
    kind = column.kind
    if pa.types.is_temporal(kind):
        return "dates"
    if pa.types.is_boolean(kind):
        return "true or false"
    if pa.types.is_dictionary(kind):
        return "categories"
    if not (is_number(kind) or is_text(kind) or pa.types.is_string_view(kind)):
        return "not numbers"
    if column.numbers + column.near_misses < column.bad - column.near_misses:
        return _kind_of_text(column)
    # With bad cells, the numbers that could be read may not be typical of the column.
    if not column.bad and column.least == column.greatest:
        return "constant"
    if column.numbers >= column.bad:
        if _is_row_id(column, first):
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
