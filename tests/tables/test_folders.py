"""A folder or a pattern of files as one table."""

import io

import numpy as np
import pandas as pd
import pytest

from fastclust.tables import TableError, fit_table

X = np.random.default_rng(0).normal(np.arange(60)[:, None] % 2 * 9, size=(60, 24))
FRAME = pd.DataFrame({"id": [f"doc{i}" for i in range(60)], "v": list(X)})
PARTS = {1: slice(0, 25), 2: slice(25, 25), 3: slice(25, 40), 10: slice(40, 60)}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "shards").mkdir()
    for number, rows in PARTS.items():
        FRAME[rows].to_parquet(folder / f"part-{number}.parquet", index=False)
    return folder


@pytest.mark.parametrize("source", ["shards", "shards/part-*.parquet"])
def test_labels_are_written_beside_the_ids(command, folder, source):
    status, out, err = command("fit", source, "-k", 2, "--model", "m.npz")
    written = pd.read_csv(io.StringIO(out))
    assert status == 0 and "Read 4 files" in err
    assert list(written)[:4] == ["file", "row", "id", "cluster"]
    assert written["id"].tolist() == FRAME["id"].tolist()
    assert written["cluster"].tolist() == fit_table(FRAME, 2).labels.tolist()
    assert written.loc[41, ["file", "row"]].tolist() == ["part-10.parquet", 2]
    assert command("predict", "m.npz", source, "-q") == (0, out, "")
    command("fit", source, "-k", 2, "--with-cells", "-o", "all.parquet")
    np.testing.assert_array_equal(np.stack(pd.read_parquet("all.parquet")["v"]), X)


def test_npy_files(command, tmp_path):
    for number, rows in PARTS.items():
        np.save(tmp_path / f"{number}.npy", X[rows].astype("fd"[number % 2]))
    written = pd.read_csv(io.StringIO(command("fit", "*.npy", "-k", 2)[1]))
    assert written.iloc[41, :3].tolist() == ["10.npy", 1, 1] and written.shape == (60, 6)
    np.save(tmp_path / "11.npy", X[:, :3])
    assert "Row 0 of 11.npy has 3 values" in command("fit", ".", "-k", 2)[2]


def test_columns_are_matched_by_name_and_widened(tmp_path):
    pd.DataFrame({"x": [1, 2], "y": [None, None]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"y": [5.5, 6.5], "x": [3.5, 4.5]}).to_parquet(tmp_path / "2.parquet")
    fit_table(tmp_path, 2).write(tmp_path.parent / "out.parquet")
    written = pd.read_parquet(tmp_path.parent / "out.parquet")
    assert written["x"].tolist() == [1, 2, 3.5, 4.5] and written["y"].sum() == 12


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (FRAME[:2].assign(v=[X[0], X[1, :5]]), "Row 2 of part-4.parquet, column 'v'"),
        (FRAME[:20].assign(v=list(X[:20, :5])), "Row 1 of part-4.parquet, column 'v'"),
        (FRAME[:2].assign(more=1), "part-4.parquet has the column 'more'"),
        (FRAME[:2].assign(id=1), "part-4.parquet does not match"),
    ],
)
def test_a_misfit_is_named(folder, frame, message):
    frame.to_parquet(folder / "part-4.parquet", index=False)
    with pytest.raises(TableError, match=message):
        fit_table(folder, 2)


def test_no_shard_is_written_over(command, folder):
    before = (path := folder / "part-3.parquet").read_bytes()
    assert "is the input" in command("fit", folder, "-k", 2, "-o", path)[2]
    with pytest.raises(TableError, match="is the input"):
        fit_table(folder, 2).write(path)
    assert path.read_bytes() == before
    assert "No .npy or Parquet files" in command("fit", "none-*", "-k", 2)[2]
