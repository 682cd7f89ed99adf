"""What an .xlsx file says about its cells that the workbook reader does not pass on."""

import io
import posixpath
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from fastclust.tables.options import counted
from fastclust.tables.read.formats import Place, Shown, padding_pattern

_BUILT_IN_DATES = {*range(14, 23), *range(45, 48)}
_UNSAVED_RESULT = re.compile(rb"</f>(<v ?/>|<v></v>)?</c>")
_HUGE = re.compile(rb"v>-([0-9]{10}|[0-9.]+[eE]\+?[0-9])")
_MOST_DAYS = 1e9


class StoredCell(NamedTuple):
    reference: str
    row: int
    column: int
    """Both count from 0."""
    number: float | None
    format: str
    is_unsaved_formula: bool


def _is_date(format: str) -> bool:
    return bool(re.search("[dmyhs]", re.sub(r'"[^"]*"|\\.|\[[^]hms]*\]', "", format.lower())))


class Details:
    """One sheet's XML. It is parsed only if a quick search shows that it has something to tell."""

    def __init__(self, path: Path, sheet: str) -> None:
        with zipfile.ZipFile(path) as book:

            def elements(member: str, pattern: str) -> list[ElementTree.Element]:
                if member not in book.namelist():
                    return []
                return ElementTree.fromstring(book.read(member)).findall(pattern)

            entry = next(
                e for e in elements("xl/workbook.xml", "*/{*}sheet") if e.get("name") == sheet
            )
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            links = elements("xl/_rels/workbook.xml.rels", "*")
            target = next(e.attrib["Target"] for e in links if e.get("Id") == link)
            self._xml = book.read(posixpath.normpath(posixpath.join("/xl", target))[1:])
            codes = {str(number): "d" for number in _BUILT_IN_DATES} | {
                e.attrib["numFmtId"]: e.attrib["formatCode"]
                for e in elements("xl/styles.xml", "{*}numFmts/*")
            }
            styles = elements("xl/styles.xml", "{*}cellXfs/*")
        self._formats = {str(s): codes.get(e.get("numFmtId", ""), "") for s, e in enumerate(styles)}

    def _cells(self) -> Iterator[StoredCell]:
        for _, element in ElementTree.iterparse(io.BytesIO(self._xml)):
            if element.tag.rpartition("}")[2] != "row":
                continue
            for cell in element:
                if place := re.fullmatch("([A-Z]+)([0-9]+)", cell.get("r", "")):
                    column = sum((ord(c) - 64) * 26**i for i, c in enumerate(place[1][::-1]))
                    value, is_number = cell.findtext("{*}v"), cell.get("t", "n") == "n"
                    yield StoredCell(
                        place[0],
                        int(place[2]) - 1,
                        column - 1,
                        float(value) if value and is_number else None,
                        self._formats.get(cell.get("s", "0"), ""),
                        is_number and not value and cell.find("{*}f") is not None,
                    )
            element.clear()

    def shown(self) -> Shown:
        notes = []
        if unsaved := self._unsaved_formulas():
            notes.append(
                f"Found {counted(len(unsaved), 'formula')} with no saved result, first in "
                f"{unsaved[0].reference}, read as missing. Saving from a spreadsheet stores "
                "results."
            )
        return Shown(self._padded_codes(), notes=notes)

    def _padded_codes(self) -> Iterator[tuple[Place, str]]:
        """Yield the whole numbers with a format such as 00000, and how a spreadsheet shows them."""
        patterns = {code: padding_pattern(code) for code in self._formats.values()}
        for cell in self._cells() if any(patterns.values()) else []:
            number, pattern = cell.number, patterns.get(cell.format)
            if pattern and number is not None and number >= 0 and number.is_integer():
                digits = f"{number:.0f}".zfill(pattern.count("0"))
                extra = len(digits) - pattern.count("0")
                text = digits[:extra] + pattern.replace("0", "{}").format(*digits[extra:])
                yield (cell.row, cell.column), text

    def _unsaved_formulas(self) -> list[StoredCell]:
        """Return the formulas that have no result, as libraries write them."""
        if not _UNSAVED_RESULT.search(self._xml):
            return []
        return [cell for cell in self._cells() if cell.is_unsaved_formula]

    def impossible_date(self, *, quickly: bool) -> StoredCell | None:
        """Find a number that is formatted as a date or duration, and is far too large for one."""
        if quickly and not _HUGE.search(self._xml):
            return None
        huge = (cell for cell in self._cells() if abs(cell.number or 0) >= _MOST_DAYS)
        return next((cell for cell in huge if _is_date(cell.format)), None)
