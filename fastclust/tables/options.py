"""What a user can say about a table, and the error for a table that cannot be read."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fastclust.support.atomic import PathLike

_UNWRITTEN = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".npy", ".npz", ".json")


class TableError(ValueError):
    """A table cannot be used as it is. The message says where, and which option helps."""


def shown(cell: object) -> str:
    """Quote a user's text for a message: short, on one line, free of terminal codes."""
    text = str(cell)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def as_argument(text: str) -> str:
    """Quote a text for the command line. cmd.exe takes only double quotes.

    A text in which other shells would expand something between those gets single ones.
    """
    return shown(text) if re.search(r'["`!\\]|\$.', shown(text)[1:-1]) else f'"{shown(text)[1:-1]}"'


def counted(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def check_format(path: PathLike) -> None:
    """Refuse a name that promises a format which the file would not have."""
    if (suffix := Path(path).suffix.lower()) in _UNWRITTEN:
        raise TableError(
            f"Rows are written as .csv, .tsv (both also .gz) or .parquet: not {suffix}."
        )


@dataclass(frozen=True)
class ReadOptions:
    """How to read a table. Whatever is ``None`` is worked out from the table.

    Parameters
    ----------
    sheet : str, optional
        The workbook's sheet. By default, the first visible one that has numbers.
    delimiter : str, optional
        The character between cells.
    encoding : str, default="utf-8"
        Any of Python's text encodings.
    header_row : int, optional
        The row that holds the column names, counted from 1; 0 if there is none.
    skip_footer : int, optional
        How many rows at the end are not data. By default, a row of totals is.
    decimal : {".", ","}, optional
        The decimal mark.
    thousands : {".", ","}, optional
        The mark between thousands, where it could be a decimal mark.
    missing : sequence of str
        More spellings of "missing", such as ``"-999"``.
    units : sequence of str
        Text to ignore beside numbers, such as ``"kg"`` or ``"$"``.
    date_format : str, optional
        As for ``strptime``, such as ``"%d/%m/%Y"``, for dates that read two ways.
    lenient : bool, default=False
        Count unreadable cells, and those that a short row lacks, as missing.
    """

    sheet: str | None = None
    delimiter: str | None = None
    encoding: str = "utf-8"
    header_row: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    missing: Sequence[str] = ()
    units: Sequence[str] = ()
    lenient: bool = False
    date_format: str | None = None

    def __post_init__(self) -> None:
        for name in ("missing", "units"):
            given = getattr(self, name)
            texts = [given] if isinstance(given, str) else given
            object.__setattr__(self, name, tuple(str(text) for text in texts))
        for name in ("decimal", "thousands"):
            if getattr(self, name) not in (None, ".", ","):
                raise TableError(f"--{name} must be '.' or ',', not {shown(getattr(self, name))}.")
        if self.decimal is not None and self.decimal == self.thousands:
            raise TableError("--decimal and --thousands must differ.")
        for name in ("header_row", "skip_footer"):
            if (getattr(self, name) or 0) < 0:
                raise TableError(f"--{name.replace('_', '-')} must not be negative.")
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise TableError(
                f"--delimiter must be one character, or 'tab', not {shown(self.delimiter)}."
            )
        try:
            codecs.lookup(self.encoding)
            "".encode(self.encoding)
        except LookupError:
            raise TableError(f"--encoding {shown(self.encoding)} is no text encoding.") from None
