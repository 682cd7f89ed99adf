"""Reading dates as days since 1970."""

import datetime
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastclust.tables.options import TableError, shown
from fastclust.tables.read.notation import (
    PADDING,
    Notation,
    Parsed,
    flags,
    is_text,
    plain,
    sample_of,
)
from fastclust.tables.read.spelling import as_text

ISO = "ISO 8601"
_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}([ T]\d.*)?|\d{1,2}:\d\d(:\d\d.*)?|\d{4}-\d\d"
    r"|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d{1,2}, \d{4}"
)
_NUMERIC = ("%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d/%m/%y", "%m/%d/%y")
_DAYS = (
    *(form.replace("/", mark) for form in _NUMERIC for mark in "/-"),
    *("%d.%m.%Y", "%d.%m.%y", "%Y.%m.%d", "%Y-%m", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%b %d, %Y", "%B %d, %Y"),
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_SECONDS_PER_DAY = 86_400


class _Count(NamedTuple):
    """A way to write a moment as one number. The ranges do not overlap, and leave out years."""

    least: float
    greatest: float
    per_day: float
    at_1970: float = 0


_DAY_NUMBERS = "day numbers"
_COUNTS = {
    _DAY_NUMBERS: _Count(2_200, 73_050, 1, 25_569),  # as spreadsheets count, from 1906 to 2099
    "seconds since 1970": _Count(1e8, 4e9, _SECONDS_PER_DAY),
    "milliseconds since 1970": _Count(1e11, 4e12, _SECONDS_PER_DAY * 1e3),
    "microseconds since 1970": _Count(1e14, 4e15, _SECONDS_PER_DAY * 1e6),
    "nanoseconds since 1970": _Count(1e17, 4e18, _SECONDS_PER_DAY * 1e9),
}
_NUMBER = re.compile("[0-9]+(?:[.,][0-9]+)?")


def mostly_dates(texts: list[str]) -> bool:
    return 2 * sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts)


def holds_dates(cells: pa.Array) -> bool:
    """Tell whether a column has a type for dates, or text that looks like them."""
    kind = (cells := plain(cells)).type
    if is_text(kind):
        return mostly_dates(sample_of(cells))
    return pa.types.is_temporal(kind) or getattr(kind, "extension_name", "") == "pandas.period"


def spelled_date(days: float) -> str:
    return str(np.datetime64(int(np.clip(np.floor(days), -1e9, 1e9)), "D"))


def _days(text: str, form: str) -> float:
    """Return NaN if the text is not in this form. A time without a zone counts as UTC."""
    number = float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else np.nan
    if count := _COUNTS.get(form):
        is_in_range = count.least <= number <= count.greatest
        return (number - count.at_1970) / count.per_day if is_in_range else np.nan
    if form == ISO and number >= 1e8:  # Python would read some as a date, a separator and a time
        return np.nan
    for time in _TIMES if form != ISO and ":" in text else [""]:
        try:
            parse: Callable[[str], datetime.datetime] = datetime.datetime.fromisoformat
            moment = parse(text) if form == ISO else datetime.datetime.strptime(text, form + time)
        except ValueError:
            continue
        return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / _SECONDS_PER_DAY
    return np.nan


class Dates:
    """Reads one column. The first text that it meets settles the form, such as day first."""

    def __init__(self, name: str, earlier_form: str | None = None) -> None:
        self.name, self.earlier_form = name, earlier_form
        self.form: str | None = None

    def _find_form(self, texts: list[str]) -> str:
        forms = dict.fromkeys([*filter(None, [self.earlier_form]), ISO, *_DAYS, *_COUNTS])
        texts = texts[:: len(texts) // 400 + 1]
        possible = [f for f in forms if not np.isnan([_days(t, f) for t in texts[:9]]).all()]
        readings = {form: np.array([_days(text, form) for text in texts]) for form in possible}
        best = min(readings, key=lambda form: np.isnan(readings[form]).sum(), default=ISO)
        for form, days in readings.items() if best != self.earlier_form else []:
            differs = np.abs(days - readings[best]) > 0
            if differs.any() and np.isnan(days).sum() == np.isnan(readings[best]).sum():
                raise TableError(
                    f"Column {shown(self.name)} holds {shown(texts[differs.argmax()])}, which "
                    f'reads two ways: pass --date-format "{best}" or --date-format "{form}".'
                )
        return best

    def parse(self, cells: pa.Array, notation: Notation) -> Parsed:
        cells = plain(cells)
        if pa.types.is_date(cells.type):
            cells = cells.cast(pa.timestamp("ms"))
        if pa.types.is_timestamp(cells.type) or pa.types.is_duration(cells.type):
            ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
            per_day = np.timedelta64(1, "D") / np.timedelta64(1, cells.type.unit)
            values = ticks.to_numpy(zero_copy_only=False) / per_day
            return Parsed(values, np.zeros(len(cells), np.bool_), 0)
        encoded = pc.dictionary_encode(notation.present(pc.utf8_trim(as_text(cells), PADDING)))
        texts = encoded.dictionary.to_pylist()
        if texts and self.form is None:
            self.form = notation.options.date_format or self._find_form(texts)
        days = np.array([*(_days(text, self.form or ISO) for text in texts), np.nan])
        # Among dates typed as text, a workbook's true dates arrive in ISO form, or as day numbers
        # if they have lost their format. Four digits are more likely a year or a placeholder.
        for i in np.flatnonzero(np.isnan(days[:-1])):
            days[i] = _days(texts[i], ISO)
            if np.isnan(days[i]) and len(texts[i]) > 4:
                days[i] = _days(texts[i], _DAY_NUMBERS)
        values = days[encoded.indices.fill_null(len(texts)).to_numpy()]
        return Parsed(values, np.isnan(values) & flags(encoded.is_valid()), 0)
