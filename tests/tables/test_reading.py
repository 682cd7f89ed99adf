import csv
import datetime
import decimal
import gzip
import io
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastclust.tables import TableError
from fastclust.tables.prepare.intake import Choice, take_in
from fastclust.tables.read import delimited


def read(source, columns=None, exclude=None, weights=None, **reading):
    intake = take_in(source, Choice(columns, exclude, weights, "none"), False, reading)
    return intake.scan.take(np.arange(intake.scan.n_rows), intake.positions), intake


def text(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def numbers(grid):
    return np.array([row[3:] for row in grid[1:]], float)


def respelled(grid, spell, columns=(3, 4, 5)):
    return [grid[0]] + [
        [spell(c) if j in columns else c for j, c in enumerate(r)] for r in grid[1:]
    ]


def with_cell(grid, cell, row=17, column=3):
    changed = [list(cells) for cells in grid]
    changed[row - 1][column] = cell
    return changed


def european(cell):
    return f"{float(cell):,}".translate(str.maketrans(",.", ".,"))


def totals(grid, label):
    return [*grid, [label, "", "", *(f"{total:.2f}" for total in numbers(grid).sum(axis=0))]]


SAME = {
    "clean": text,
    "byte-order mark": lambda g: "\ufeff" + text(g),
    "CRLF": lambda g: text(g, lineterminator="\r\n"),
    "CR": lambda g: text(g, lineterminator="\r"),
    "mixed line ends": lambda g: text(g[:9], lineterminator="\r\n") + text(g[9:]).rstrip(),
    "semicolons": lambda g: text(g, delimiter=";"),
    "tabs": lambda g: text(g, delimiter="\t"),
    "bars": lambda g: text(g, delimiter="|"),
    "all quoted": lambda g: text(g, quoting=csv.QUOTE_ALL),
    "spaces around cells": lambda g: text([[f" {cell} " for cell in row] for row in g]),
    "spaces before quotes": lambda g: text(g, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "line break in a cell": lambda g: text(with_cell(g, "two\nlines, 1,2", column=1)),
    "blank lines": lambda g: "\n" + text(g[:5]) + "\n  \n" + text(g[5:]) + "\n\n",
    "empty rows around totals": lambda g: (
        text(g) + ",,,,,\n" * 40 + text(totals(g, "Total")[-1:]) + ",,,,,\n" * 40
    ),
    "empty rows below": lambda g: text(g) + ",,,,,\n" * 40 + ",,\n",
    "two rows of labels": lambda g: text([g[0], ["How many?"] * 6, ['{"Id":1}'] * 6, *g[1:]]),
    "no header": lambda g: text(g[1:]),
    "title": lambda g: "Sales, by person\n\n" + text(g),
    "padded title": lambda g: "Sales 2024,,,,,\nRows,,,40,,\n,,,,,\n" + text(g),
    "title, no header": lambda g: "Sales\n\n" + text(g[1:]),
    "sep line": lambda g: "sep=;\n" + text(g, delimiter=";"),
    "group names": lambda g: text([["who", "", "", "what", "", ""], *g]),
    "units row": lambda g: text([g[0], ["", "", "", "-", "kg", "$"], *g[1:]]),
    "units row of dashes": lambda g: text([g[0], ["", "", "", "-", "-", "-"], *g[1:]]),
    "totals row": lambda g: text(totals(g, "Total")),
    "trailing separator": lambda g: text(g[:1]) + text([[*row, ""] for row in g[1:]]),
    "row names as R writes them": lambda g: text([g[0][1:], *g[1:]]),
    "years as names": lambda g: text([["name", "when", 2021, 2022, 2023]] + [r[1:] for r in g[1:]]),
    "depths as names": lambda g: text([["who", "5m", "10m", "20m"]] + [r[2:] for r in g[1:]]),
    "positions as names": lambda g: text([[0, 1, 2]] + [row[3:] for row in g[1:]]),
    "exponents": lambda g: text(respelled(g, lambda c: f"{float(c):E}")),
    "decimal commas": lambda g: text(respelled(g, lambda c: c.replace(".", ",")), delimiter=";"),
    "quoted decimal commas": lambda g: text(respelled(g, lambda c: c.replace(".", ","))),
    "thousands commas": lambda g: text(respelled(g, lambda c: f"{float(c):,}")),
    "thousands points": lambda g: text(respelled(g, european), delimiter=";"),
    "thousands spaces": lambda g: text(
        respelled(g, lambda c: f"{float(c):_}".replace("_", "\xa0"))
    ),
    "minus signs": lambda g: text(respelled(g, lambda c: c.replace("-", "−"))),
    "brackets": lambda g: text(respelled(g, lambda c: f"({c[1:]})" if c[0] == "-" else c)),
}


@pytest.mark.parametrize("stretch", [150, delimited.STRETCH])
@pytest.mark.parametrize("variant", SAME)
def test_a_variant_gives_the_clean_numbers(grid, file, monkeypatch, variant, stretch):
    monkeypatch.setattr(delimited, "STRETCH", stretch)
    assert np.array_equal(read(file(SAME[variant](grid)))[0], numbers(grid))


SETTLED = {
    "cp1252": (lambda g: text(g).encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
    "utf-16": (lambda g: text(g).encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    "footnote": (
        lambda g: text(g) + "\nSource: us\n",
        "Row 43 .*--skip-footer",
        {"skip_footer": 1},
    ),
    "footnote among empty rows": (
        lambda g: text(g) + ",,,,,\nSource: us\n,,,,,\n",
        "Row 43 .*--skip-footer",
        {"skip_footer": 1},
    ),
    "bare totals": (lambda g: text(totals(g, "")), "totals.*--skip-footer 1", {"skip_footer": 1}),
    "units": (
        lambda g: text(respelled(g, "{} kg".format, [5])),
        "Row 2, column 'amount'.*--unit \"kg\"",
        {"units": "kg"},
    ),
    "currency": (lambda g: text(respelled(g, "${}".format, [5])), r'--unit "\$"', {"units": ["$"]}),
}


@pytest.mark.parametrize("variant", SETTLED)
def test_a_message_names_the_option_that_settles_it(grid, file, variant):
    make, message, options = SETTLED[variant]
    path = file(make(grid))
    with pytest.raises(TableError, match=message):
        read(path)
    assert np.array_equal(read(path, **options)[0], numbers(grid))


@pytest.mark.parametrize("mark", ",.")
def test_one_mark_before_three_digits_is_never_guessed(file, mark):
    path = file("a;b\n" + "".join(f"{c};7\n" for c in ["214", f"1{mark}250", f"12{mark}669"]))
    with pytest.raises(TableError, match=f'--thousands "{mark}" or --decimal "{mark}"'):
        read(path)
    assert read(path, thousands=mark)[0].ravel().tolist() == [214, 1250, 12669]
    assert read(path, decimal=mark)[0].ravel().tolist() == [214, 1.25, 12.669]


@pytest.mark.parametrize("cell", ["", " ", "NA", "n/a", "NaN", "null", "None", "?", "-", "#DIV/0!"])
def test_a_spelling_of_missing_is_a_hole(grid, file, cell):
    values, intake = read(file(text(with_cell(grid, cell))))
    assert np.argwhere(np.isnan(values)).tolist() == [[15, 0]]
    assert intake.scan.profiles[3].first_hole == (17, cell)


@pytest.mark.parametrize("row", [2, 17, 41])
@pytest.mark.parametrize(
    "cell", ["about 3", "1,234", "3,5", "inf", "1e999", "0x10", "5 kg", "１２"]
)
def test_a_stray_cell_never_drops_its_column(grid, file, monkeypatch, cell, row):
    monkeypatch.setattr(delimited, "STRETCH", 400)
    path = file(text(with_cell(grid, cell, row)))
    with pytest.raises(TableError, match=f"Row {row}, column 'x' holds '{cell}'"):
        read(path)
    assert np.argwhere(np.isnan(read(path, lenient=True)[0])).tolist() == [[row - 2, 0]]


def test_one_grouped_number_is_read(grid, file):
    assert read(file(text(with_cell(grid, "1,234.5"))))[0][15, 0] == 1234.5


def test_leniency_does_not_empty_a_column(grid, file):
    with pytest.raises(TableError, match="--unit"):
        read(file(text(respelled(grid, "{}%".format, [4]))), lenient=True)


def test_declared_placeholders_are_holes_in_any_spelling(grid, file):
    path = file(text(with_cell(with_cell(grid, "-999.0"), "tbd", 5)))
    assert np.isnan(read(path, missing=["-999", "tbd"])[0]).sum() == 2


def test_a_column_that_starts_late_is_kept(file, monkeypatch):
    monkeypatch.setattr(delimited, "STRETCH", 500)
    rows = [[i * 0.37, i * 0.5 if i > 600 else ""] for i in range(700)]
    assert read(file(text([["a", "b"], *rows])))[1].columns == ["a", "b"]


def test_a_last_row_called_total_can_be_kept(grid, file):
    path = file(text([*grid, ["Total", "", "", "1", "2", "3"]]))
    with pytest.raises(TableError, match="--skip-footer 0"):
        read(path)
    assert read(path, skip_footer=0)[0][-1].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows"),
        ("a,b\n1.5,2\n2.5,3\n3.5\n4.5,6\n", "Row 4 has 1 cell where the table has 2"),
        ("a,b\n1.5,2\n2.5,3\n3.5,1,7\n4.5,6\n", "Row 4 has 3 cells"),
        ('a,b\n1.5,x\n2.5,y\n3.5,"z\n4.5,w\n5.5,v\n', "Row 4 opens a quote"),
        ('a,b\n1.5,"x\n2.5,"y\n3.5,z\n', "Row 2 opens a quote"),
        ("a,b\n1,5,2,5\n3,5,4,5\n7,1,8,2\n", "Row 1 has 2 names, but the rows below have 4"),
        ("a\n1,5\n3,5\n7,1\n", "Row 1 has 1 name, but the rows below have 2"),
        ("a,b\nx,y\nz,w\n", r"no column to cluster on.*'a' \(text with 2 values\)"),
    ],
)
def test_a_broken_file_is_refused(file, content, message):
    with pytest.raises(TableError, match=message):
        read(file(content))


def test_rows_are_numbered_as_in_an_editor(file):
    with pytest.raises(TableError, match="Row 8, column 'a'"):
        read(file('title\n\na,b\n1.5,"two\nlines"\n\n2.5,x\noops,y\n3.5,z\n4.5,z\n'))


@given(
    st.lists(st.lists(st.text('a1 ,;"\n\ré', max_size=4), min_size=2, max_size=2), max_size=12),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(1, 200),
)
def test_cells_survive_either_splitter(tmp_path_factory, texts, ending, stretch):
    rows = [[f"{i}.5", *cells] for i, cells in enumerate([["x", "y"]] * 3 + texts)]
    content = "".join(text([row], lineterminator="\r\n")[:-2] + ending for row in rows)
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(f"n,a,b{ending}{content}".encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "STRETCH", stretch)
        blocks = list(read(path, delimiter=",", header_row=1)[1].scan.read_again())
    found = [row for b in blocks for row in zip(*(c.to_pylist() for c in b.columns), strict=True)]
    assert found == list(map(tuple, rows))


def test_columns_left_out_have_their_reasons(file):
    rng, n = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {
            "Unnamed: 0": np.arange(n),
            "storeId": rng.integers(5, size=n),
            "shuffled": rng.permutation(n) + 1000,
            "area": [f"{code:05d}" for code in rng.integers(30_000, size=n)],
            "seat": [f"{i % 9 + 1}{'ABCDEF'[i % 6]}" for i in range(n)],
            "day": pd.date_range("2024-01-01", periods=n).strftime("%d.%m.%Y"),
            "order date": rng.integers(45_000, 45_400, n),
            "member": rng.random(n) < 0.5,
            "version": 3,
            "remark": None,
            "year": 1990 + np.arange(n) % 30,
            "paid": rng.integers(50, size=n),
            "income": rng.integers(10**6, size=n),
        }
    )
    intake = read(file(frame.to_csv(index=False)))[1]
    assert intake.columns == ["year", "paid", "income"]
    assert list(intake.left_out.values()) == [
        *["row ids", "ids", "row ids"],
        *["codes", "categories", "dates", "dates", "categories", "constant", "empty"],
    ]


def test_columns_can_be_named(grid, file):
    path = file(text(grid))
    assert read(path, ["AMOUNT,id"])[1].columns == ["amount", "id"]
    assert read(path, exclude="x", weights="amount")[1].columns == ["y"]
    with pytest.raises(TableError, match=r"--columns names 'z'.*Its columns are 'id', 'name'"):
        read(path, "x,z")
    with pytest.raises(TableError, match="Row 2, column 'name' holds 'Zoë', which is no number"):
        read(path, "name")
    with pytest.raises(TableError, match=r"Row 2, column 'y' holds '-0.1'.*weight"):
        read(path, weights="y")


def test_every_format_gives_the_same_numbers(grid, file, workbook, tmp_path):
    typed = [[*row[:3], *map(float, row[3:])] for row in grid[1:]]
    frame = pd.DataFrame(typed, columns=grid[0])
    frame.to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", np.asfortranarray(numbers(grid)).astype(">f8"))
    star = "" if sys.platform == "win32" else "*"  # Windows allows none in a name
    for source in (
        file(gzip.compress(text(grid, delimiter="\t").encode()), f"a [1]{star}.TSV.GZ"),
        tmp_path / "t.parquet",
        tmp_path / "t.npy",
        workbook(data=[["Title"], [], grid[0], *typed]),
        frame,
        frame.astype({"x": "Float64", "y": str, "name": "category"}),
        pl.from_pandas(frame),
        pa.table(frame),
        numbers(grid),
    ):
        assert np.array_equal(read(source)[0], numbers(grid))


def test_typed_columns(tmp_path):
    table = pa.table(
        {
            "price": [decimal.Decimal("1.25"), None, decimal.Decimal("7.50")],
            "day": [datetime.date(2024, 1, d) for d in (1, 2, 3)],
            "tags": [[1], [], None],
            "size": pa.array(["1.5", "n/a", "4"], pa.string_view()),
        }
    )
    pyarrow.parquet.write_table(table, tmp_path / "t.parquet")
    values, intake = read(tmp_path / "t.parquet")
    np.testing.assert_array_equal(values, [[1.25, 1.5], [np.nan, np.nan], [7.5, 4]])
    assert intake.left_out == {"day": "dates", "tags": "lists"}


def test_a_pandas_column_of_mixed_objects_is_kept():
    values = read(pd.DataFrame({0: [1.5, "n/a", 3, None]}))[0]
    np.testing.assert_array_equal(values.ravel(), [1.5, np.nan, 3, np.nan])


def test_a_workbooks_error_cell_is_a_named_hole(workbook):
    intake = read(workbook(data=[["a"], [1.5], ["#DIV/0!"], [4], [2]]))[1]
    assert intake.scan.profiles[0].first_hole == (3, "#DIV/0!")


def test_ids_that_do_not_count_up(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"account": rng.integers(10**7, 10**8, 90), "x": rng.normal(size=90)})
    frame[frame["x"] > 0].to_parquet(tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet")[1].columns == ["x"]


def test_sheets(workbook):
    rows = [["a", "b"], [1.5, 2], [2.5, 7], [4, 3]]
    path = workbook(
        cover=[["Read me"]], first=[list(map(str, r)) for r in rows], second=[["c"], [8], [5], [1]]
    )
    values, intake = read(path)
    assert values.tolist() == rows[1:]
    assert "sheet 'first'; --sheet picks another of 'cover', 'second'" in intake.scan.notes[0]
    assert read(path, sheet="Second")[1].columns == ["c"]
    with pytest.raises(TableError, match=r"no sheet 'third'.*'cover', 'first', 'second'"):
        read(path, sheet="third")


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.npy", "book.xlsx"])
def test_damage_gives_only_clear_errors(grid, file, workbook, tmp_path, name):
    file(text(grid), "t.csv"), file(gzip.compress(text(grid).encode(), mtime=0), "t.csv.gz")
    pd.read_csv(tmp_path / "t.csv").to_parquet(tmp_path / "t.parquet")
    np.save(tmp_path / "t.npy", numbers(grid)[:5])
    workbook(data=[["a", "b"], *numbers(grid)[:5, :2]])
    whole, rng, refused = (tmp_path / name).read_bytes(), np.random.default_rng(0), 0
    for attempt in range(40):
        damaged = bytearray(whole[: rng.integers(len(whole))] if attempt % 4 == 0 else whole)
        for place in rng.integers(len(damaged) or 1, size=2 * bool(damaged)):
            damaged[place] = rng.choice([*b'",\n\0-.e', rng.integers(256)])
        try:
            read(file(bytes(damaged), name))
        except TableError:
            refused += 1
    assert refused >= 10
