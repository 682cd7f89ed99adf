"""Memory maps, Zarr, HDF5 and other sliceable arrays."""

import os
import sys
import tracemalloc

import h5py
import numpy as np
import pytest
import zarr

from bench.datasets import planted
from fastclust import KMeans, KMedian, trimmed_cost
from fastclust.data import as_data, intake
from sources import Sliceable, assert_same_fit, mapped

X, CENTERS, TRUTH = planted(30_000, 4, 5, 300)


@pytest.fixture(autouse=True)
def small_maps_stream(monkeypatch):
    monkeypatch.setattr(intake, "BLOCK_BYTES", 1000)


@pytest.fixture(params=["map", "fortran", "big-endian", "strided", "zarr", "hdf5", "sliceable"])
def stored(request, tmp_path):
    path = tmp_path / "X.npy"
    if request.param == "hdf5":
        with h5py.File(tmp_path / "X.h5", "w") as file:
            yield file.create_dataset("X", data=X, chunks=(7001, 2), compression="lzf")
    elif request.param == "zarr":
        yield zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(11_000, 4))
    else:
        yield {
            "map": lambda: np.asarray(mapped(path, X)),
            "fortran": lambda: mapped(path, np.asfortranarray(X)),
            "big-endian": lambda: mapped(path, X.astype(">f8")),
            "strided": lambda: mapped(path, X[::-1].repeat(2, axis=1))[::-1, ::2],
            "sliceable": lambda: Sliceable(X),
        }[request.param]()


def test_every_storage_gives_the_result_of_memory(stored):
    assert not as_data(stored).resident
    model, reference = (KMeans(5, n_outliers=400, init=CENTERS + 1).fit(A) for A in (stored, X))
    assert_same_fit(model, reference)
    for method in ("predict", "score_samples", "transform", "score"):
        np.testing.assert_allclose(getattr(model, method)(stored), getattr(model, method)(X))
    assert trimmed_cost(stored, CENTERS, 7) == pytest.approx(trimmed_cost(X, CENTERS, 7))


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_weights_stream(estimator):
    weights = np.random.default_rng(0).integers(0, 4, len(X)) / 3
    model, reference = (
        estimator(5, n_outliers=0.02, init=CENTERS + 1).fit(A, sample_weight=weights)
        for A in (Sliceable(X), X)
    )
    assert_same_fit(model, reference)


@pytest.mark.parametrize("options", [{}, {"algorithm": "lloyd", "n_init": 3}])
def test_rows_sorted_by_group_are_as_good_as_shuffled(options):
    rows, centers, truth = planted(50_000, 4, 10, 500, imbalance=20)
    order = np.argsort(truth, kind="stable")
    model = KMeans(10, n_outliers=500, random_state=0, **options).fit(Sliceable(rows[order]))
    assert model.inertia_ <= trimmed_cost(rows, centers, 500)
    np.testing.assert_array_equal(model.labels_ < 0, truth[order] < 0)


def test_a_fit_makes_few_passes_in_whole_chunks():
    source = Sliceable(X, chunk_rows=1500)
    KMeans(5, n_outliers=300, random_state=0).fit(source)
    assert source.passes <= 8
    assert all(start // 3000 == (stop - 1) // 3000 for start, stop in source.reads)


def test_integers_are_converted_a_block_at_a_time(tmp_path):
    rows = mapped(tmp_path / "X.npy", np.tile(X.astype(np.int16), (40, 4)))
    model = KMeans(5, n_outliers=0.01, init=np.tile(CENTERS, 4)).fit(rows[:10_000])
    tracemalloc.start()
    model.fit(rows).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 8 / 3
    np.testing.assert_array_equal(model.labels_[: len(X)], TRUTH)


def test_a_small_map_is_an_ordinary_array(tmp_path, monkeypatch):
    monkeypatch.undo()
    rows = mapped(tmp_path / "X.npy", X)
    assert np.shares_memory(as_data(rows).whole().X, rows)


def test_take_keeps_order_and_repeats(stored):
    rows = np.array([29_999, 0, 4096, 4095, 0, 17_000])
    np.testing.assert_array_equal(as_data(stored).take(rows), X[rows])
    assert as_data(stored).take(rows[:0]).shape == (0, 4)


@pytest.mark.parametrize(("value", "kind"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_in_the_last_block_is_located(tmp_path, value, kind):
    bad = X.copy()
    bad[29_990, 2] = value
    model = KMeans(5, init=CENTERS).fit(X)
    for source in (mapped(tmp_path / "X.npy", bad), Sliceable(bad)):
        for call in (KMeans(5).fit, model.predict, lambda A: as_data(A).take(np.array([29_990]))):
            with pytest.raises(ValueError, match=f"{kind} at row 29990, column 2"):
                call(source)


def test_masked_entries_are_not_taken_for_numbers():
    masked = np.ma.array(X.astype(int))
    masked[20_000, 1] = np.ma.masked
    with pytest.raises(ValueError, match="NaN at row 20000, column 1"):
        KMeans(5).fit(Sliceable(masked))


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be truncated")
@pytest.mark.parametrize("first", [0, 19_990])
def test_a_truncated_map_is_an_error_and_no_crash(tmp_path, first):
    rows = mapped(tmp_path / "X.npy", X)
    data = as_data(rows)
    os.truncate(tmp_path / "X.npy", rows.offset + 20_000 * 32 + 5)
    with pytest.raises(ValueError, match=rf"truncated at row {20_000 - first} .*X\.npy"):
        KMeans(5).fit(rows[first : first + (20 if first else len(X))])
    with pytest.raises(ValueError, match="truncated at row 20000"):
        list(data.map(lambda block: block.X))


def test_a_truncated_chunk_is_located(tmp_path):
    rows = zarr.create_array(tmp_path / "X.zarr", data=X, chunks=(10_000, 4))
    os.truncate(tmp_path / "X.zarr/c/2/0", 100)
    with pytest.raises(ValueError, match="Rows 20000 to 29999 of X cannot be read"):
        KMeans(5, init=CENTERS).fit(rows)


def test_a_source_shorter_than_its_shape_is_located():
    source = Sliceable(X[:29_000])
    source.shape = X.shape
    with pytest.raises(ValueError, match="truncated at row 29000"):
        KMeans(5, init=CENTERS).fit(source)


def test_a_change_in_columns_is_located():
    class Narrowing(Sliceable):
        def __getitem__(self, rows):
            return X[rows, :3] if rows.start >= 8192 else X[rows]

    with pytest.raises(ValueError, match="4 columns, but the block at row 8192 has 3"):
        KMeans(5, init=CENTERS).fit(Narrowing(X))


@pytest.mark.parametrize(
    ("rows", "message"),
    [(X[:, 0], "rows and columns"), (X[:0], "at least one row"), (X * 1j, "not real numbers")],
)
def test_unusable_arrays_are_refused_unread(rows, message):
    source = Sliceable(rows)
    with pytest.raises(ValueError, match=message):
        KMeans(5).fit(source)
    assert not source.reads
