"""What an .ods file says about its cells that the workbook reader does not pass on."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

from fastclust.tables.read.formats import Place, Shown

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CODE = "0[-0-9 ]*[0-9]|[0-9]+(?:-[0-9]+)+"
_WORTH_PARSING = re.compile(f"-spanned=|p>(?:{_CODE})<".encode())


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _cells(xml: bytes, sheet: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield a sheet's cells that have a value. Each stands for a run of equal rows and columns."""
    is_wanted, row = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_wanted = element.get(f"{_TABLE}name") == sheet
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_wanted:
                rows, column = range(row, row := row + _count(element, "rows-repeated")), 0
                for cell in element:
                    columns = range(column, column := column + _count(cell, "columns-repeated"))
                    if cell.get(f"{_OFFICE}value-type"):
                        yield rows, columns, cell
            element.clear()


def shown_in_ods(path: Path, sheet: str) -> Shown:
    """Find the merged cells and the codes. The file holds each number's text beside its value."""
    with zipfile.ZipFile(path) as book:
        xml = book.read("content.xml")
    codes: list[tuple[Place, str]] = []
    merged: list[tuple[Place, Place]] = []
    for rows, columns, cell in _cells(xml, sheet) if _WORTH_PARSING.search(xml) else []:
        places = ((row, column) for row in rows for column in columns)
        down, across = _count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1
        text, value = cell.findtext("{*}p", ""), cell.get(f"{_OFFICE}value", "nan")
        if re.fullmatch(_CODE, text) and float(re.sub("[- ]", "", text)) == float(value):
            codes += [((row, column), text) for row in rows for column in columns]
        if down or across:
            merged += [((row, column), (row + down, column + across)) for row, column in places]
    return Shown(codes, merged)
