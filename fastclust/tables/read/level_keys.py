"""Recognising one value of a category in the spellings that different programs give it."""

import contextlib
import datetime
import re
import unicodedata

import numpy as np

from fastclust.tables.read.table import name_key

_INTERVAL = re.compile(r"([(\[]) ?([^,]+?) ?, ?([^,]+?) ?([)\]])")
_WHOLE = re.compile(r"(-?[0-9]+)[.,]0+")
# Other numbers keep their digits, since versions 1.1 and 1.10 differ, and so do seats 1E3 and 1000.
_PRINTED_FLOAT = re.compile(r"-?(?:[0-9](?:\.[0-9]+)?e[-+][0-9]{1,3}|[0-9]+\.[0-9]{10,})")
_MOMENT = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ t][0-9]{2}:[-+:.0-9z]+)?")
_DURATION = re.compile(
    r"(?:(-?[0-9]{1,6}) days? ?)?(?:([-+]?)([0-9]{1,9}):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?))?"
)


def level_key(text: str) -> str:
    """Return what the spellings of one value share.

    Examples are "Male" and "male ", 2 and 2.0, and the bin (0, 30] and (0.0, 30.0].
    """
    key = name_key(unicodedata.normalize("NFKC", text))
    if interval := _INTERVAL.fullmatch(key):
        opening, low, high, closing = interval.groups()
        return f"{opening}{_quantity_key(low)}, {_quantity_key(high)}{closing}"
    return _quantity_key(key)


def _quantity_key(text: str) -> str:
    """Spell a number, a moment or a duration in one way. Any other text stays as it is."""
    if not text.lstrip("-")[:1].isdigit():
        return text
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if _PRINTED_FLOAT.fullmatch(text):
        number = float(text)
        # pandas prints a float32 with the digits of a float64, and Arrow with its own.
        is_single = abs(number) < 1 << 24 and float(np.float32(number)) == number
        return np.format_float_positional(np.float32(number) if is_single else number, trim="-")
    if _MOMENT.fullmatch(text):
        with contextlib.suppress(ValueError):
            return str(datetime.datetime.fromisoformat(text.upper())).removesuffix(" 00:00:00")
    if duration := _DURATION.fullmatch(text):
        days, sign, *clock = duration.groups("0")
        hours, minutes, seconds = map(float, clock)
        time = datetime.timedelta(hours=hours, minutes=minutes, seconds=seconds)
        return str(datetime.timedelta(int(days)) + (-time if sign == "-" else time))
    return text
