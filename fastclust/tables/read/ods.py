"""What an .ods file says about its cells that the workbook reader does not pass on."""

import io
import itertools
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
    return max(1, int(element.get(f"{_TABLE}number-{what}", 1)))


def _cells(xml: bytes, sheet: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield a sheet's visible values. Each stands for a run of equal rows and columns."""
    is_wanted, row = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_wanted = element.get(f"{_TABLE}name") == sheet
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_wanted:
                rows, column = range(row, row := row + _count(element, "rows-repeated")), 0
                for cell in element:
                    columns = range(column, column := column + _count(cell, "columns-repeated"))
                    if cell.tag == f"{_TABLE}table-cell" and cell.get(f"{_OFFICE}value-type"):
                        yield rows, columns, cell
            element.clear()


def shown_in_ods(path: Path, sheet: str) -> Shown:
    """Find the merged cells and the codes. The file holds each number's text beside its value."""
    with zipfile.ZipFile(path) as book:
        xml = book.read("content.xml")
    codes: list[tuple[Place, str]] = []
    merged: dict[Place, Place] = {}
    last_merge: dict[int, Place] = {}  # where the latest one in each column starts
    for rows, columns, cell in _cells(xml, sheet) if _WORTH_PARSING.search(xml) else []:
        down, across = _count(cell, "rows-spanned") - 1, _count(cell, "columns-spanned") - 1
        text, value = cell.findtext("{*}p", ""), cell.get(f"{_OFFICE}value", "nan")
        is_code = re.fullmatch(_CODE, text) and float(re.sub("[- ]", "", text)) == float(value)
        for row, column in itertools.product(rows, columns):
            if is_code:
                codes.append(((row, column), text))
            if start := last_merge.pop(column, None):  # pandas writes spans that reach too far
                merged[start] = min(merged[start][0], row - 1), merged[start][1]
            if down or across:
                merged[row, column], last_merge[column] = (
                    (row + down, column + across),
                    (row, column),
                )
    return Shown(codes, merged.items())
