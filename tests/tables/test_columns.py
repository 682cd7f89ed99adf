"""Which cells count as numbers, and which columns as measurements."""

import decimal
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fastclust.tables import fit_table


@pytest.mark.parametrize("kind", [pa.float32(), pa.float16(), pa.decimal128(9, 4)])
def test_a_missing_code_matches_in_any_precision(kind):
    cells = ["1.5", "2", "-999.9", "9", "9.5"]
    column = pa.array(map(decimal.Decimal, cells)).cast(pa.string()).cast(pa.float64()).cast(kind)
    result = fit_table(pa.table({"x": column}), 2, missing=["-999.9"])
    assert sorted(result.model.centers.ravel()) == pytest.approx([1.75, 9.25])


def test_masked_cells_are_missing(three_groups):
    mask = np.random.default_rng(0).random((300, 2)) < 0.03
    masked = np.ma.array(np.where(mask, 1e6, three_groups), mask=mask)
    expected = fit_table(masked.filled(np.nan), 3).distances
    assert np.array_equal(fit_table(masked, 3).distances, expected, equal_nan=True)


def test_a_stored_frame_keeps_its_index_and_categories(three_groups, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(three_groups, pd.Index(rng.normal(size=300), name="at"), ["x", "y"])
    frame["region"] = pd.Categorical(rng.choice([1, 20, 300], 300))
    frame.to_parquet(tmp_path / "t.parquet")
    expected = fit_table(frame, 3)
    for source in (tmp_path / "t.parquet", pa.Table.from_pandas(frame)):
        result = fit_table(source, 3)
        assert result.model.columns == expected.model.columns
        assert np.array_equal(result.distances, expected.distances)


@pytest.mark.parametrize(
    "name", ["amount_paid", "price_index", "phone_minutes", "zip_population", "Lipid", "income"]
)
@pytest.mark.parametrize("least", [1000, 2_000_000])
def test_a_measurement_is_no_id_or_code(name, least):
    rng = np.random.default_rng(0)
    values = least + np.sort(rng.choice(90_000, 60, replace=False))
    frame = pd.DataFrame({name: values, "x": rng.normal(size=60)})
    frame = frame.iloc[:, ::-1] if least > 1000 and name != "income" else frame
    assert name in fit_table(frame, 2).model.columns


def test_counts_written_with_a_point_are_no_codes(file):
    assert fit_table(file("n\n0.0\n3.0\n0.0\n1.0\n"), 2).model.columns == ["n"]


def test_sorting_never_changes_the_columns(file):
    rng, n = np.random.default_rng(0), 120
    frame = pd.DataFrame(
        {
            "entry": rng.permutation(np.delete(np.arange(2 * n), rng.permutation(2 * n)[:n])),
            "customerid": rng.integers(40, size=n),
            "Phone Number": rng.integers(10**9, 10**10, n),
            "area": [f"{code:05d}" for code in rng.integers(30_000, size=n)],
            "height": rng.choice(10**5, n, replace=False),
            "x": rng.normal(size=n),
        }
    )
    for by in frame:
        path = file(frame.sort_values(by).to_csv(index=False))
        assert fit_table(path, 2, scale="standard").model.columns == ["height", "x"]


@pytest.mark.parametrize(
    "header",
    [
        "sample,400,410,420",
        "sample,420.5,401.25,399",
        "sample,1,2,3",
        ",400,410,420",
        "400,410,420",
    ],
)
def test_a_header_of_numbers_is_a_header(file, header):
    X = np.random.default_rng(0).uniform(0.5, 3.5, (40, 3)).round(3)
    frame = pd.DataFrame(X, [f"s{i}" for i in range(40)])
    text = frame.to_csv(header=False, index=header.count(",") == 3)
    result = fit_table(file(f"{header}\n{text}"), 2)
    assert len(result.labels) == 40 and result.model.columns == header.split(",")[-3:]


@pytest.mark.parametrize("first", ["s99,1.5,2.25,3.125", "s99,1,2,3", "s99,900,999,99999"])
def test_a_first_row_that_happens_to_rise_is_data(file, first):
    X = np.random.default_rng(0).integers(1, 6, (40, 3))
    text = pd.DataFrame(X, [f"s{i}" for i in range(40)]).to_csv(header=False)
    assert len(fit_table(file(f"{first}\n{text}"), 2).labels) == 41


def test_a_wide_file_is_not_parsed_a_column_at_a_time(file, monkeypatch):
    X = np.random.default_rng(0).normal(size=(12, 3000)).round(2)
    path = file(pd.DataFrame(X).add_prefix("c").to_csv(index=False))
    calls, cast = [], pc.cast
    monkeypatch.setattr(pc, "cast", lambda *a, **k: calls.append(1) or cast(*a, **k))
    result = fit_table(path, 1, scale="none")
    assert len(calls) < 300
    np.testing.assert_allclose(result.model.centers[0], X.mean(axis=0), atol=1e-12)


def test_each_thread_gets_its_own_notes(three_groups):
    tables = [three_groups, np.r_[three_groups, three_groups[:12] / 5 + 30]] * 2
    together = threading.Barrier(4)

    def notes(X):
        return fit_table(pd.DataFrame(X), 3, n_outliers=12).summary["notes"]

    def repeated(X):
        together.wait()
        return [notes(X) for _ in range(6)]

    alone, filters = list(map(notes, tables)), list(warnings.filters)
    assert "tight group" in str(alone[1]) and "tight group" not in str(alone[0])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(repeated, tables)) == [[expected] * 6 for expected in alone]
    assert warnings.filters == filters
