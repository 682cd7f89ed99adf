"""No file is lost, and no cell is altered on its way out."""

import csv
import io
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fastclust.tables import TableError, fit_table

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's files and signals")
TEXT = "x,y\n1.5,2\n2.5,3\n9.5,8\n8.5,9\n"


def written(source):
    fit_table(source, 1, columns="x").write_to(buffer := io.BytesIO())
    return list(csv.DictReader(io.StringIO(buffer.getvalue().decode("utf-8-sig"))))


def run(*arguments, **streams):
    command = [sys.executable, "-m", "fastclust", *map(str, arguments)]
    return subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False, **streams)


@posix
def test_an_open_descriptor_is_appended_to(file, command, tmp_path):
    with file("earlier\n", "all.csv").open("ab") as stream:
        (link := tmp_path / "stdout").symlink_to(f"/dev/fd/{stream.fileno()}")
        assert command("fit", file(TEXT), "-k", 2, "-o", link)[0] == 0
    assert (tmp_path / "all.csv").read_text().startswith("earlier\nx,y,cluster")


@pytest.mark.parametrize("stream", ["stdin", "stdout"])
def test_a_redirected_input_is_not_written_over(file, stream):
    path = file(TEXT)
    arguments = ("-", "-o", path) if stream == "stdin" else (path,)
    with path.open("rb" if stream == "stdin" else "ab") as opened:
        done = run("fit", *arguments, "-k", 2, **{stream: opened})
    assert done.returncode == 1 and "input" in done.stderr and path.read_text() == TEXT


@posix
@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP"])
def test_a_terminated_run_leaves_nothing(tmp_path, ending):
    command = [sys.executable, "-m", "fastclust", "fit", "-", "-k", "2", "-o", "out.csv"]
    settings = {"cwd": tmp_path, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen(command, stdin=subprocess.PIPE, **settings) as process:
        process.stdin.write(b"1,2\n" * 100_000)  # more than a pipe holds, so it is being read
        assert any(tmp_path.glob(".*.part"))
        process.send_signal(getattr(signal, ending))
        process.stdin.close()  # a signal that comes just before a read is handled only after it
        assert process.wait(60) == -getattr(signal, ending)
    assert not any(tmp_path.iterdir())


@posix
def test_a_file_name_need_not_be_utf8(file, command, tmp_path):
    path = file(TEXT, os.fsdecode(b"caf\xe9.csv"))
    assert command("fit", path, "-k", 2, "--report", "r.html", "-o", "out.csv")[0] == 0
    assert "Clusters in caf" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.to_timedelta([60, 93_601.5], "s"), ["0:01:00", "26:00:01.5"]),
        (pd.to_timedelta([-60, None], "s"), ["-0:01:00", ""]),
        ([12345678901234.0, 1e10 + 0.25], ["12345678901234", "10000000000.25"]),
        (pd.to_datetime(["2024-01-31", "2024-02-01"]), ["2024-01-31", "2024-02-01"]),
        (pd.cut([1, 7], [0, 5, 10]), ["(0, 5]", "(5, 10]"]),
        (["=1+1", "-2.5"], ["'=1+1", "-2.5"]),
    ],
)
def test_typed_cells_are_written_as_people_write_them(cells, expected):
    assert [row["c"] for row in written(pd.DataFrame({"x": [1.5, 2], "c": cells}))] == expected


@pytest.mark.parametrize("frequency", ["M", "Q-MAR", "Y", "W", "W-TUE", "D", "h", "min", "s"])
def test_periods_are_written_as_pandas_shows_them(frequency):
    periods = pd.period_range("1969-12-20", periods=40, freq=frequency)
    rows = written(pd.DataFrame({"x": np.arange(40) / 3, "c": periods}))
    assert [row["c"] for row in rows] == list(map(str, periods))


def test_the_command_knows_periods_in_parquet(tmp_path):
    months = pd.period_range("2020-01", periods=2, freq="M")
    pd.DataFrame({"x": [1.5, 2], "month": months}).to_parquet(path := tmp_path / "t.parquet")
    done = run("fit", path, "-k", 1, stdout=subprocess.PIPE)
    assert "month (dates)" in done.stderr and "\n1.5,2020-01," in done.stdout


def test_polars_objects_are_written_as_they_print():
    frame = pl.DataFrame({"x": [1.5, 2], "c": pl.Series([range(3), None], dtype=pl.Object)})
    assert [row["c"] for row in written(frame)] == ["range(0, 3)", ""]


def test_a_workbooks_codes_keep_their_zeros(workbook):
    codes = [(838, "00000"), (7, "00000"), (123456, "00000"), (12345, r"000\-0000")]
    path = workbook(data=[["x", "c"], *([i / 4, code] for i, code in enumerate(codes))])
    assert [row["c"] for row in written(path)] == ["00838", "00007", "123456", "001-2345"]


def test_a_workbooks_text_stays_text(workbook):
    texts = ["=1+1", "@SUM(A1)", "+A1", "a;=1+1", "-", "a - b"]
    rows = written(workbook(data=[["x", "=c"], *([-i / 4, t] for i, t in enumerate(texts))]))
    assert [row["'=c"] for row in rows] == ["'=1+1", "'@SUM(A1)", "'+A1", "a;'=1+1", "-", "a - b"]
    assert rows[1]["x"] == "-0.25"


def test_a_merged_cell_holds_for_each_row_that_it_covers(workbook):
    rows = [["Title"], ["x", "y"], [1.5, 7], [2.5], [3.5], [4.5, 9]]
    path = workbook(["A1:B1", "B3:B5"], data=rows)
    assert [row["y"] for row in written(path)] == ["7", "7", "7", "9"]
    assert "1 merged cell" in str(fit_table(path, 1))


def test_a_formula_without_its_result_is_named(workbook):
    path = workbook(data=[["x", "y"], [1.5, 7], [2.5, b"A3*2"], [3.5, 8], [4.5, 9]])
    assert "1 formula with no saved result, first in B3" in str(fit_table(path, 1))


@pytest.mark.parametrize("cell", [(-1e20, "yyyy-mm-dd"), (-1e20, "[h]:mm"), (1e20, "[h]:mm")])
def test_an_impossible_date_is_an_error_with_its_cell(workbook, capfd, cell):
    with pytest.raises(TableError, match=r"Cell B3 .* formatted as a date"):
        fit_table(workbook(data=[["x", "y"], [1.5, 7], [2.5, cell], [3.5, 8]]), 1)
    assert "panic" not in capfd.readouterr().err
