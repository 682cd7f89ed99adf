"""Every row comes back in its place, with its id, its values and their types."""

import csv
import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from fastclust.tables import TableError, fit_table
from fastclust.tables.read import delimited

X = [1.5, 2.5, 9.5, 8.5]
LONG = 2**60 + 1


def written(result, **options):
    result.write_to(buffer := io.BytesIO(), **options)
    return list(csv.DictReader(io.StringIO(buffer.getvalue().decode(), newline="")))


def stored(frame, path, **options):
    frame.to_parquet(path, **options)
    return path


INDEXES = {
    "a range": pd.RangeIndex(1000, 1004, name="id"),
    "a falling range": pd.RangeIndex(9, 1, -2, name="id"),
    "a named count": pd.RangeIndex(4, name="id"),
    "text": pd.Index(list("dbca"), name="id"),
    "two levels": pd.MultiIndex.from_product([["a", "b"], [7, 8]], names=["shop", "id"]),
}


@pytest.mark.parametrize("through_parquet", [False, True])
@pytest.mark.parametrize("index", INDEXES)
def test_a_frames_index_is_written_with_its_rows(tmp_path, index, through_parquet):
    frame = pd.DataFrame({"x": X}, INDEXES[index])
    result = fit_table(stored(frame, tmp_path / "in.parquet") if through_parquet else frame, 2)
    assert result.model.columns == ["x"]
    result.write(tmp_path / "out.csv"), result.write(tmp_path / "out.parquet")
    expected = frame.reset_index().to_dict("list")
    for found in (
        pd.read_csv(tmp_path / "out.csv"),
        pd.read_parquet(tmp_path / "out.parquet"),
        result.to_frame("polars"),
    ):
        assert {name: list(found[name]) for name in expected} == expected


def test_an_index_without_a_name_is_written_unless_it_counts_the_rows():
    assert next(iter(written(fit_table(pd.DataFrame({"x": X}), 2))[0])) == "x"
    rows = written(fit_table(pd.DataFrame({"x": X, "index": X}, list("dbca")), 2))
    assert [row["index_2"] for row in rows] == list("dbca") and rows[0]["index"] == "1.5"


def test_a_stored_range_that_no_longer_fits_the_rows_is_not_used():
    table = pa.Table.from_pandas(pd.DataFrame({"x": X}, INDEXES["a range"]))
    assert "id" in written(fit_table(table, 2))[0]
    assert "id" not in written(fit_table(table[1:], 2))[0]


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(9999, 12, 31), None, *[datetime.datetime(1, 1, 2)] * 2]),
        pa.array([[datetime.datetime(9999, 12, 31, 23, 59, 59, 999999)], [], None, []]),
        pa.array([{"end": datetime.datetime(2300, 1, 1)}] * 4),
        pa.array([1_700_000_000_123_456_789, None, 0, 1], pa.timestamp("ns")),
    ],
)
def test_int96_times_keep_their_date_and_their_digits(tmp_path, times):
    path, table = tmp_path / "spark.parquet", pa.table({"x": X, "t": times})
    pyarrow.parquet.write_table(
        table, path, use_deprecated_int96_timestamps=True, store_schema=False
    )
    fit_table(path, 2).write(tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet")["t"].equals(table["t"])


@pytest.fixture
def typed():
    return pd.DataFrame(
        {
            "x": X,
            "long": pd.array([LONG, None, 3, 4], "Int64"),
            "small": pd.array([1, 2, 3, 4], "UInt8"),
            "flag": pd.array([True, None, False, True], "boolean"),
            "size": pd.Categorical(list("SLSL"), list("SML"), ordered=True),
            "grade": pd.Categorical([30, 1, None, 30], ordered=True),
        }
    )


@pytest.mark.parametrize("through_parquet", [False, True])
def test_pandas_types_come_back(typed, tmp_path, through_parquet):
    source = stored(typed, tmp_path / "in.parquet") if through_parquet else typed
    result = fit_table(source, 2, columns="x")
    pd.testing.assert_frame_equal(result.to_frame("pandas")[typed.columns], typed, check_exact=True)
    result.write(out := tmp_path / "out.parquet")
    again = fit_table(out, 2, columns="x").to_frame()
    pd.testing.assert_frame_equal(again[typed.columns], typed, check_exact=True)
    # pandas reads a category of numbers as plain numbers, also from a file of its own.
    expected = pd.read_parquet(stored(typed, tmp_path / "own.parquet"))
    pd.testing.assert_frame_equal(pd.read_parquet(out)[typed.columns], expected, check_exact=True)


def test_long_integers_with_gaps_keep_their_digits_in_pandas():
    result = fit_table(pl.DataFrame({"x": X, "id": [LONG, None, 3, 4]}), 2)
    assert result.to_frame("pandas")["id"].tolist() == [LONG, pd.NA, 3, 4]


def test_bins_can_be_written_to_parquet(tmp_path):
    frame = pd.DataFrame({"x": X, "bin": pd.cut(X, [0, 2.5, 10])})
    fit_table(frame, 2).write(tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet")["bin"].tolist() == frame["bin"].tolist()


@pytest.mark.parametrize(
    "text", ["-1,-2", "- milk, - eggs", "- milk\n- eggs", "+31 6|+31 7", "@ann; @bob", "-1\t-2"]
)
def test_text_gets_at_most_a_leading_quote(text):
    rows = written(fit_table(pd.DataFrame({"x": X, "c": [text, f"a {text}"] * 2}), 2))
    assert [row["c"] for row in rows[:2]] == [f"'{text}", f"a {text}"]


@pytest.mark.parametrize("stretch", [8, delimited.STRETCH])
@pytest.mark.parametrize("place", [0, 2, 5])
@pytest.mark.parametrize(
    ("header", "empty"), [("x,y", ","), ("x;y", '"";""'), ("x\ty", "\t"), ("x", '""')]
)
def test_a_row_of_empty_cells_keeps_its_place(file, monkeypatch, header, empty, place, stretch):
    monkeypatch.setattr(delimited, "STRETCH", stretch)
    lines = [header.replace("x", str(x)).replace("y", str(x + 1)) for x in [*X, 0.5]]
    expected = ["0", "0", "1", "1", "0"]
    lines.insert(place, empty), expected.insert(place, "-1")
    result = fit_table(file("\n".join([header, *lines, "", ""])), 2)
    assert [row["cluster"] for row in written(result, labels_only=True)] == expected
    beside_cells = expected[:-1] if place == 5 else expected  # the table ends at its last value
    assert [row["cluster"] for row in written(result)] == beside_cells


def test_so_does_a_gap_in_a_single_column_or_a_sheet(file, workbook):
    sheet = workbook(data=[["x", "y"], [1.5, 1], [], [2.5, 2], [0.5, 1], [9.5, 8]])
    for path in (file("x\n1.5\n\n2.5\n0.5\n9.5\n\n"), sheet):
        assert fit_table(path, 2).labels.tolist() == [0, -1, 0, 0, 1]


@pytest.mark.parametrize("weights", [None, "w"])
def test_empty_rows_do_not_change_the_fit(three_groups, file, weights):
    text = pd.DataFrame(three_groups, columns=["x", "y"]).assign(w=2, c="same").to_csv(index=False)
    clean, padded = (
        fit_table(
            file(text.replace("\n", "\n" + ",,,\n" * n, 1)), 3, n_outliers=0.02, weights=weights
        )
        for n in (0, 100)
    )
    assert padded.labels.tolist() == [-1] * 100 + clean.labels.tolist()
    assert padded.model.columns == clean.model.columns
    assert padded.summary["outliers"] == 6


def test_a_filled_row_still_needs_its_weight(file):
    with pytest.raises(TableError, match="Row 4, column 'w' holds ''"):
        fit_table(file("x,w\n1.5,1\n,\n2.5,\n9.5,1\n"), 2, weights="w")


def test_an_empty_row_of_a_frame_is_no_part_of_a_share_of_outliers(three_groups):
    frame = pd.DataFrame(np.r_[three_groups, np.full((300, 2), np.nan)])
    assert fit_table(frame, 3, n_outliers=0.02).summary["outliers"] == 6
