"""Workbooks in .ods, .xls and .xlsb are read as they are shown, or refused."""

import struct
import zipfile

import pytest

from fastclust.tables import TableError, fit_table

SPACES = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text")
)
COVERED = "<table:covered-table-cell/>"


def cell(value, text=None, **counts):
    marks = "".join(f' table:number-{k.replace("_", "-")}="{n}"' for k, n in counts.items())
    kind = '"string"' if isinstance(value, str) else f'"float" office:value="{value}"'
    inside = f"<text:p>{text or value}</text:p>"
    return f"<table:table-cell office:value-type={kind}{marks}>{inside}</table:table-cell>"


def write_ods(path, rows):
    """Write a cover sheet, and one whose table starts below two empty rows."""
    gap = '<table:table-row table:number-rows-repeated="2"><table:table-cell/></table:table-row>'
    cover = f"<table:table-row>{cell('Read me', rows_spanned=9)}</table:table-row>"
    data = gap + "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    sheets = "".join(
        f'<table:table table:name="{name}">{sheet}</table:table>'
        for name, sheet in (("cover", cover), ("data", data))
    )
    body = f"<office:body><office:spreadsheet>{sheets}</office:spreadsheet></office:body>"
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml", f"<office:document-content {SPACES}>{body}</office:document-content>"
        )
    return path


def test_merged_cells_and_codes_in_ods(tmp_path):
    rows = [
        [cell("x"), cell("y"), cell("region"), cell("area")],
        [cell(1.5, columns_repeated=2), cell("north", rows_spanned=3), cell(838, "00838")],
        [cell(2.5), cell(7, rows_spanned=2), COVERED, cell(7, "00007")],
        [cell(8.5), COVERED, COVERED, cell(12345)],
        [cell(9.5, columns_spanned=2), COVERED, cell("south"), cell(838, "00838")],
    ]
    result = fit_table(write_ods(tmp_path / "book.ods", rows), 2)
    frame = result.to_frame()
    assert frame["y"].tolist() == ["1.5", "7", "7", "9.5"]
    assert frame["region"].tolist() == ["north", "north", "north", "south"]
    assert frame["area"].tolist() == ["00838", "00007", "12345", "00838"]
    assert result.summary["left_out"]["area"] == "codes"


def test_a_span_in_ods_never_hides_a_value_below_it(tmp_path):
    groups = [cell(5, rows_spanned=4, columns_spanned=0), "<table:table-cell/>", cell(7), cell(8)]
    rows = [[cell("group"), cell("x")], *([g, cell(i + 0.5)] for i, g in enumerate(groups))]
    frame = fit_table(write_ods(tmp_path / "book.ods", rows), 2).to_frame()
    assert frame["group"].tolist() == ["5", "5", "7", "8"]


def record(kind, layout="", *values, text=b""):
    body = struct.pack(f"<{layout}", *values) + text
    return struct.pack("<HH", kind, len(body)) + body


def write_xls(path, number_format, numbers):
    """Write the least that makes an Excel 97 file: one column of numbers in one format."""
    start, end = (record(0x809, "HH12x", 0x600, part) for part in (5, 16)), record(0xA)
    head = next(start) + record(0x41E, "HHB", 164, len(number_format), 0, text=number_format)
    head += record(0xE0, "HH16x", 0, 164)
    head += record(0x85, "IHBB", len(head) + 17, 0, 1, 0, text=b"s") + end
    cells = b"".join(record(0x203, "HHHd", row, 0, 0, n) for row, n in enumerate(numbers))
    stream = (head + next(start) + cells + end).ljust(4096, b"\0")

    # The container has sectors of 512 bytes: its header, their chains, a directory, the stream.
    def entry(name, kind, child, sector, size):
        title = name.encode("utf-16-le")
        fields = title, len(title) + 2, kind, 1, -1, -1, child, sector, size
        return struct.pack("<64sHBBiii36xiQ", *fields)

    signature = bytes.fromhex("d0cf11e0a1b11ae1")
    fields = signature, 0x3E, 3, 0xFFFE, 9, 6, 1, 1, 4096, -2, 0, -2, 0, 0
    header = struct.pack("<8s16x5H10x2i4x6i", *fields)
    chains = struct.pack("<10i", -3, -2, *range(3, 10), -2)
    directory = entry("Root Entry", 5, 1, -2, 0) + entry("Workbook", 2, -1, 2, 4096)
    sectors = header.ljust(512, b"\xff"), chains.ljust(512, b"\xff"), directory.ljust(512, b"\0")
    path.write_bytes(b"".join(sectors) + stream)
    return path


@pytest.mark.parametrize("number_format", [b"00000", rb"000\-00\-0000"])
def test_codes_in_xls_are_refused_and_other_formats_read(tmp_path, number_format):
    numbers = [838, 7, 12345, 90]
    with pytest.raises(TableError, match=r"codes in the format '000.*save it as \.xlsx"):
        fit_table(write_xls(tmp_path / "codes.xls", number_format, numbers), 2)
    result = fit_table(write_xls(tmp_path / "amounts.xls", b"0.00", numbers), 2)
    assert result.to_frame()["column_1"].tolist() == list(map(str, numbers))


@pytest.mark.parametrize(("number_format", "expected"), [("00000", "00000"), ("0.00", None)])
def test_a_format_for_codes_is_found_in_xlsb(tmp_path, number_format, expected):
    from fastclust.tables.read.binary_formats import padding_format

    body = struct.pack("<HI", 164, len(number_format)) + number_format.encode("utf-16-le")
    with zipfile.ZipFile(tmp_path / "book.xlsb", "w") as book:
        book.writestr("xl/styles.bin", bytes([44, len(body)]) + body + b"\xe8\x04\x00")
    assert padding_format(tmp_path / "book.xlsb") == expected
