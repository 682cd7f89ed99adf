"""Finding formats for codes in .xls and .xlsb files, of which the reader gives only the values."""

import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

from fastclust.tables.read.formats import padding_pattern

# A record of .xls starts with its type and its length, two bytes each. A number format goes on
# with its id and its text. A cell style goes on with the ids of its font and its number format.
_XLS_FORMAT = re.compile(rb"\x1e\x04(.)\x00(..)", re.DOTALL)
_XLS_STYLE = re.compile(rb"\xe0\x00[\x10\x14]\x00..(..)", re.DOTALL)
# In .xlsb the type and the length take one byte each here, and the text's length four.
_XLSB_FORMAT = re.compile(rb"\x2c([\x00-\x7f])..[\x02-\x1f]\x00\x00\x00", re.DOTALL)


def _formats(path: Path) -> Iterator[bytes]:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as book:
            data = book.read("xl/styles.bin") if "xl/styles.bin" in book.namelist() else b""
        for record in _XLSB_FORMAT.finditer(data):
            yield data[record.end() : record.end() + record[1][0] - 6]
    else:
        data = path.read_bytes()
        in_use = set(_XLS_STYLE.findall(data))
        for record in _XLS_FORMAT.finditer(data):
            if record[2] in in_use:
                yield data[record.end() : record.end() + record[1][0] - 2]


def padding_format(path: Path) -> str | None:
    """Return a format such as 00000 that the workbook uses, if there is one."""
    # Without its control characters, a text has lost its length and the upper bytes of UTF-16.
    texts = (re.sub(rb"[\x00-\x1f]", b"", text).decode("latin-1") for text in _formats(path))
    return next(filter(None, map(padding_pattern, texts)), None)
