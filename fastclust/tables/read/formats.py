"""What a workbook shows in its cells, beyond the values that the workbook reader passes on."""

import re
from collections.abc import Iterable
from typing import NamedTuple

Place = tuple[int, int]
"""A row and a column, both from 0."""


class Shown(NamedTuple):
    codes: Iterable[tuple[Place, str]] = ()
    """The numbers that are formatted as codes, such as 00838, each with its text."""
    merged: Iterable[tuple[Place, Place]] = ()
    """The first and the last cell of each merged range."""
    notes: Iterable[str] = ()


def padding_pattern(number_format: str) -> str | None:
    """Return a number format such as 00000 or 000-0000 without its escapes, and others as None."""
    plain = re.sub(r'[\\"]', "", number_format)
    return plain if re.fullmatch("0[-0 ]*0", plain) else None
