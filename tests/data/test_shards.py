"""``open_rows``: many files give what their rows in one array give."""

import pickle
import shutil
import tracemalloc
import weakref
from types import SimpleNamespace

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fastclust import KMeans, MiniBatchKMeans, open_rows
from fastclust.data import as_data, shard_readers
from fastclust.support import temporary
from sources import assert_same_fit

X = np.random.default_rng(0).normal(np.arange(9000)[:, None] // 3000 * 9, size=(9000, 5))
X = X.astype(np.float16)
EDGES = [0, 0, 700, 701, 701, 5000, 5100, 5200, 5300, 5400, 8000, 9000, 9000]


def vectors(rows, kind=None):
    cells = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    return cells.cast(kind(cells.type.value_type)) if kind else cells


def parquet(columns):
    def write(path, rows):
        table = pa.table({"id": np.arange(len(rows)), **columns(rows)})
        pq.write_table(table, path.with_suffix(".parquet"), row_group_size=1500)

    return write


WRITERS = {
    "npy": np.save,
    "npy by columns": lambda path, rows: np.save(path, np.asfortranarray(rows)),
    "npy big-endian": lambda path, rows: np.save(path, rows.astype(">f2")),
    "npy of mixed types": lambda path, rows: np.save(path, rows.astype("ef"[len(rows) % 2])),
    "fixed lists": parquet(lambda rows: {"v": vectors(rows)}),
    "lists": parquet(lambda rows: {"v": vectors(rows.astype("f"), pa.list_)}),
    "large lists": parquet(lambda rows: {"v": vectors(rows, pa.large_list)}),
    "columns": parquet(lambda rows: dict(zip("abcde", rows.T.astype("f"), strict=True))),
}


@pytest.fixture(autouse=True)
def in_small_blocks(monkeypatch):
    monkeypatch.setattr(shard_readers, "_BATCH_VALUES", 2000)
    monkeypatch.setattr("fastclust.engine.condensing._SMALL_COPY", 0)


def write(folder, form, rows=X):
    for number, part in enumerate(np.split(rows, EDGES[1:-1])):
        WRITERS[form](folder / f"part-{number}", part)
    return folder


@pytest.mark.parametrize("form", WRITERS)
def test_shards_fit_as_their_rows_do(tmp_path, form):
    shards = open_rows(write(tmp_path, form))
    assert shards.shape == X.shape and shards.offsets.tolist() == EDGES
    settings = {"n_outliers": 50, "init": X[::3000], "tol": 0}
    model = KMeans(3, **settings).fit(shards)
    assert_same_fit(model, KMeans(3, **settings).fit(X))
    assert model.cluster_centers_.dtype == np.float32
    np.testing.assert_array_equal(model.predict(pickle.loads(pickle.dumps(shards))), model.labels_)
    for kind in KMeans, MiniBatchKMeans:
        assert np.bincount(kind(3, random_state=0).fit_predict(shards)).tolist() == [3000] * 3


@pytest.mark.parametrize("form", ["npy", "fixed lists"])
def test_rows_are_read_in_any_order(tmp_path, form):
    shards, rng = open_rows(write(tmp_path, form)), np.random.default_rng(0)
    runs = [slice(*ends) for ends in rng.integers(-9500, 9500, (40, 2))]
    runs += [slice(start, start + 333) for start in range(0, 9000, 333)]
    for rows in [*runs, 701, -1, slice(None, None, -7), [5, 8999, 5], [], X[:, 0] > 19, (3, 1)]:
        np.testing.assert_array_equal(shards[rows], X[rows], strict=True)
    np.testing.assert_array_equal(np.array(shards), X, strict=True)
    with pytest.raises(IndexError, match="has 9000 rows"):
        shards[9000]


@pytest.fixture
def decoded(monkeypatch):
    """The lengths of the batches of Parquet that have been decoded."""
    decoded, matrix = [], shard_readers.ParquetShard._matrix
    monkeypatch.setattr(
        shard_readers.ParquetShard,
        "_matrix",
        lambda self, batch, start: decoded.append(len(batch)) or matrix(self, batch, start),
    )
    return decoded


def test_a_pass_decodes_each_row_group_once(tmp_path, decoded):
    data = as_data(open_rows(write(tmp_path, "lists")))
    assert sum(data.map(lambda block: len(block.X))) == sum(decoded) == 9000
    assert not [file for file in psutil.Process().open_files() if "part-" in file.path]


def test_a_fit_decodes_once_if_there_is_room_and_keeps_nothing(tmp_path, monkeypatch, decoded):
    shards, copies = open_rows(write(tmp_path, "fixed lists")), []
    allocate = temporary.array_on_disk

    def noted(*arguments):
        copies.append(weakref.ref(array := allocate(*arguments)))
        return array

    monkeypatch.setattr(temporary, "array_on_disk", noted)
    model = KMeans(3, n_outliers=50, random_state=0).fit(shards)
    assert sum(decoded) == 9000 and [copy() for copy in copies] == [None]
    model.predict(shards), shards[::7]
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=X.nbytes))
    assert_same_fit(KMeans(3, n_outliers=50, random_state=0).fit(shards), model)
    assert len(copies) == 1


def test_a_gap_among_whole_numbers_is_not_lost_in_unpacking(tmp_path):
    pq.write_table(
        pa.table({"a": [*range(8000), None, 1], "b": range(8002)}), tmp_path / "1.parquet"
    )
    with pytest.raises(ValueError, match=r"NaN at row 8000 of 1\.parquet, column 0"):
        as_data(open_rows(tmp_path)).take(np.arange(0, 8000, 99))


def test_a_large_row_group_is_not_held_whole(tmp_path):
    rows = np.random.default_rng(0).random((20_000, 50), np.float32)
    pq.write_table(pa.table({"v": vectors(rows)}), tmp_path / "a.parquet", use_dictionary=False)
    shards, before = open_rows(tmp_path), pa.total_allocated_bytes()
    tracemalloc.start()
    np.testing.assert_array_equal(shards[10_000:10_010], rows[10_000:10_010])
    held = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - before
    tracemalloc.stop()
    assert held < 0.8 * rows.nbytes


def test_each_label_has_its_file_and_row(tmp_path):
    shards = open_rows(write(tmp_path, "npy"))
    files, rows = shards.locate([0, 699, 700, 701, -1])
    assert [file.stem for file in files] == [f"part-{n}" for n in (1, 1, 2, 4, 10)]
    assert rows.tolist() == [0, 699, 0, 0, 999]
    assert shards.locate(5001) == (tmp_path / "part-5.npy", 1)


def test_folders_patterns_and_lists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [
        "d/day=2/9.npy",
        "d/day=2/10.npy",
        "d/day=10/1.npy",
        "d/_tmp/1.npy",
        "d/.1.npy",
        "[1].npy",
    ]
    for value, name in enumerate(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        np.save(name, [[value]])
    (tmp_path / "d/_SUCCESS").touch(), (tmp_path / "d/README.md").touch()
    for source, expected in [
        ("d", [0, 1, 2]),
        ("d/day=*", [0, 1, 2]),
        ("d/day*/1*.npy", [1, 2]),
        ("[1].npy", [5]),
        ([names[2], "d/day=2"], [2, 0, 1]),
        ({*names[:3]}, [0, 1, 2]),
    ]:
        assert open_rows(source)[:].ravel().tolist() == expected


def test_columns_are_chosen_and_matched_by_name(tmp_path):
    frame = pd.DataFrame({"doc_id": [7, 8], "x": [1.5, 2.5], "n": [3, 4], "s": "a"}, index=[5, 3])
    frame.to_parquet(tmp_path / "1.parquet")
    frame.iloc[:, ::-1].to_parquet(tmp_path / "2.parquet")
    pq.write_table(pa.table({}), tmp_path / "0.parquet")
    assert open_rows(tmp_path)[:].tolist() == [[1.5, 3], [2.5, 4]] * 2
    assert open_rows(tmp_path, ["n", "doc_id"])[:].tolist() == [[3, 7], [4, 8]] * 2
    model = KMeans(1).fit(open_rows(tmp_path))
    assert model.feature_names_in_.tolist() == ["x", "n"]
    with pytest.raises(ValueError, match="same order"):
        model.predict(open_rows(tmp_path, ["n", "x"]))
    for column, message in ("s", "'s' of 1.parquet holds"), ("y", "no columns named 'y'"):
        with pytest.raises(ValueError, match=message):
            open_rows(tmp_path, column)


def test_two_columns_of_vectors_need_a_choice(tmp_path):
    pq.write_table(pa.table({"a": [[1.0]], "b": [[2.0, 3.0]]}), tmp_path / "1.parquet")
    assert open_rows(tmp_path, "b")[0].tolist() == [2, 3]
    with pytest.raises(ValueError, match="Choose one with column="):
        open_rows(tmp_path)


@pytest.mark.parametrize(
    ("row", "cell", "message"),
    [
        (2000, None, "part-10.parquet has no vector at row 2000"),
        (0, None, "part-10.parquet has no vector at row 0"),
        (1700, [1.0] * 6, "row 1700 of part-10.parquet has 6 values, not 5"),
        (0, [1.0], "Row 0 of part-10.parquet has 1 values, but that of part-1.parquet has 5"),
        (9, [0, 0, None, 0, 0], "NaN at row 9 of part-10.parquet, column 2"),
    ],
)
def test_a_bad_vector_is_named(tmp_path, row, cell, message):
    cells = X[:2500].tolist()
    cells[row] = cell
    pq.write_table(pa.table({"v": cells}), write(tmp_path, "lists") / "part-10.parquet")
    with pytest.raises(ValueError, match=message):
        KMeans(3).fit(open_rows(tmp_path))


def test_a_gap_among_whole_numbers_is_named(tmp_path):
    pq.write_table(pa.table({"a": [1, 2], "b": [3, None]}), tmp_path / "1.parquet")
    with pytest.raises(ValueError, match=r"NaN at row 1 of 1.parquet, column 1 \('b'\)"):
        KMeans(1).fit(open_rows(tmp_path))


@pytest.mark.parametrize(
    ("form", "keep", "message"),
    [
        ("npy", -25, "part-10.npy is truncated at row 997 of 1000"),
        ("npy by columns", -6, "part-10.npy is truncated at row 997 of 1000"),
        ("npy", 0, "part-10.npy is truncated before row 0"),
        ("lists", -25, "part-10.parquet is truncated or damaged, and cannot be read from row 0"),
    ],
)
def test_a_truncated_file_is_named(tmp_path, form, keep, message):
    opened_before = open_rows(write(tmp_path, form))
    (path,) = tmp_path.glob("part-10.*")
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(ValueError, match=message):
        open_rows(tmp_path)
    with pytest.raises(ValueError, match=r"part-10.\w+ has changed"):
        KMeans(3).fit(opened_before)


def test_other_mistakes(tmp_path):
    with pytest.raises(FileNotFoundError, match="or Parquet files"):
        open_rows(tmp_path)
    np.save(tmp_path / "0.npy", [])
    with pytest.raises(ValueError, match="no rows"):
        open_rows(tmp_path)
    for rows, message in [
        ([[1.0, np.inf]], "infinity at row 0 of 1.npy, column 1"),
        ([1.0], r"1.npy must hold rows and columns"),
        ([[None]], r"1.npy must hold rows and columns"),
    ]:
        np.save(tmp_path / "1.npy", rows)
        with pytest.raises(ValueError, match=message):
            KMeans(1).fit(open_rows(tmp_path))
    with pytest.raises(ValueError, match="column is for Parquet"):
        open_rows(tmp_path, "v")
    with pytest.raises(TypeError, match="source must be"):
        open_rows([X, X])
    for source in tmp_path, [tmp_path / "1.npy"]:
        with pytest.raises(TypeError, match="open_rows"):
            KMeans(1).fit(source)
    (tmp_path / "2.parquet").touch()
    with pytest.raises(ValueError, match="Choose one kind"):
        open_rows(tmp_path)


@pytest.mark.parametrize("first, later", [({}, [3.0]), ({"y": [None]}, [[3.0, 4.0]])])
def test_a_later_file_with_more_columns_is_not_cut_to_fit(first, later, tmp_path):
    pq.write_table(pa.table({"x": [1.0], **first}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"x": [2.0], "y": later}), tmp_path / "2.parquet")
    with pytest.raises(ValueError, match=r"Row 0 of 2\.parquet has values in the column 'y'"):
        open_rows(tmp_path)
    assert open_rows(tmp_path, ["x"])[:].tolist() == [[1.0], [2.0]]


def test_lists_of_both_rows_and_columns_are_refused(tmp_path):
    np.save(tmp_path / "1.npy", np.eye(3))
    with pytest.raises(IndexError, match="rows first"):
        open_rows(tmp_path)[[0, 1], [0, 1]]
