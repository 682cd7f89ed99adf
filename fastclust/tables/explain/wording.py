"""Values as a reader wants to see them."""

import math

import numpy as np

from fastclust.tables.prepare.encoding import DATE, LONGITUDE, Column
from fastclust.tables.read.dates import spelled_date

Value = float | str | None
"""A number, a date or level as text, or None for a missing one: all of them JSON's types."""


def as_value(number: float, column: Column) -> Value:
    if not math.isfinite(number):
        return None
    if column.kind == LONGITUDE and abs(number) <= 540:  # beyond that it is some code
        return float(column.written(np.array(number)))
    return spelled_date(number) if column.kind == DATE else float(number)


def figure(value: Value, low: Value = None, high: Value = None) -> str:
    """Write a value with three digits, or with more if its usual range is narrower than that."""
    if value is None or isinstance(value, str):
        return "–" if value is None else value
    width = high - low if isinstance(low, float) and isinstance(high, float) else 0.0
    if width < 0:  # longitudes, across the date line
        width += 360
    size = min(abs(value) or 1.0, 10 * width or math.inf)
    decimals = max(0, 2 - math.floor(math.log10(size)))
    if abs(value) >= 1e12 or decimals > 8:
        return f"{value:.{3 if decimals > 8 and size == abs(value) else 9}g}"
    text = f"{value:z{',' * (abs(value) >= 10_000)}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def span(low: Value, high: Value) -> str:
    ends = [figure(end, low, high) for end in (low, high)]
    return ends[0] if ends[0] == ends[1] else " to ".join(ends)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
