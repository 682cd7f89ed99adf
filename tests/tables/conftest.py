import zipfile
from xml.sax.saxutils import escape

import numpy as np
import pytest

from fastclust.cli import main

FORMATS = ["00000", r"000\-0000", "yyyy-mm-dd", "[h]:mm"]


@pytest.fixture(scope="session")
def grid():
    """A header and 40 rows as text: two groups that alternate, and amounts in the thousands."""
    rng = np.random.default_rng(0)
    rows = [
        [
            f"{i + 1:03d}",
            ["Zoë", "Ray, Bob", 'the "Bear"'][i % 3],
            f"2024-01-{i % 28 + 1:02d}",
            f"{rng.normal(10 * (i % 2)):.2f}",
            f"{rng.normal(-5 * (i % 2)):.1f}",
            f"{rng.normal(2500 + 4000 * (i % 2), 300):.1f}",
        ]
        for i in range(40)
    ]
    return [["id", "name", "when", "x", "y", "amount"], *rows]


@pytest.fixture
def file(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    """Write the least that makes an xlsx file, from a list of rows for each sheet."""
    space = "http://schemas.openxmlformats.org"
    links = f"{space}/officeDocument/2006/relationships"

    def cell(reference, value):
        if isinstance(value, tuple):  # a number and its format
            style = 1 + FORMATS.index(value[1])
            return f'<c r="{reference}" s="{style}"><v>{value[0]}</v></c>'
        if isinstance(value, bytes):  # a formula without its result
            return f'<c r="{reference}"><f>{value.decode()}</f><v/></c>'
        if str(value).startswith("#"):
            return f'<c r="{reference}" t="e"><v>{value}</v></c>'
        if isinstance(value, str):
            return f'<c r="{reference}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c r="{reference}"><v>{value}</v></c>'

    def sheet(rows, merged):
        rows = {f"{c}{r + 1}": v for r, row in enumerate(rows) for c, v in zip("ABCDEFG", row)}  # noqa: B905
        cells = "".join(f"<row>{cell(*item)}</row>" for item in rows.items())
        merges = "".join(f'<mergeCell ref="{cover}"/>' for cover in merged)
        parts = f"<sheetData>{cells}</sheetData><mergeCells>{merges}</mergeCells>"
        return f"<worksheet>{parts}</worksheet>"

    def styles():
        numbered = list(enumerate(FORMATS, 164))
        codes = "".join(f'<numFmt numFmtId="{i}" formatCode="{code}"/>' for i, code in numbered)
        uses = "".join(f'<xf numFmtId="{i}"/>' for i in [0, *dict(numbered)])
        return f"<styleSheet><numFmts>{codes}</numFmts><cellXfs>{uses}</cellXfs></styleSheet>"

    def relations(*targets):
        listed = "".join(
            f'<Relationship Id="r{i}" Type="{links}/{kind}" Target="{target}"/>'
            for i, (kind, target) in enumerate(targets)
        )
        return f'<Relationships xmlns="{space}/package/2006/relationships">{listed}</Relationships>'

    def write(merged=(), **sheets):
        path = tmp_path / "book.xlsx"
        listed = "".join(f'<sheet name="{name}" r:id="r{i}"/>' for i, name in enumerate(sheets))
        with zipfile.ZipFile(path, "w") as book:
            book.writestr("_rels/.rels", relations(("officeDocument", "xl/workbook.xml")))
            book.writestr(
                "xl/workbook.xml",
                f'<workbook xmlns:r="{links}"><sheets>{listed}</sheets></workbook>',
            )
            book.writestr("xl/styles.xml", styles())
            targets = [("worksheet", f"worksheets/{name}.xml") for name in sheets]
            book.writestr("xl/_rels/workbook.xml.rels", relations(*targets))
            for name, rows in sheets.items():
                book.writestr(f"xl/worksheets/{name}.xml", sheet(rows, merged))
        return path

    return write


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run the command in the test's folder. Return its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return run
