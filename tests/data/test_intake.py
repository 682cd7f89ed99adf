"""Containers, types and weights as users pass them."""

import pickle
import tracemalloc

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastclust
from fastclust import BisectingKMeans, KMeans, trimmed_cost

GROUPS = np.arange(300) % 3
X = np.random.default_rng(0).normal(size=(300, 2)) + np.array([[0, 0], [30, 0], [0, 60]])[GROUPS]
COLUMNS = {"age": X[:, 0], "income": X[:, 1]}
NEED_ALL_ROWS = ["BisectingKMeans", "ConstrainedKMeans", "KernelKMeans", "SpectralClustering"]


def wide_bytes(n, d, dtype):
    """Three groups of rows, taking turns, that every narrow type holds exactly."""
    noise = np.random.default_rng(0).integers(0, 5, (n, d), np.uint8)
    return (noise + (50 * (np.arange(n) % 3)).astype(np.uint8)[:, None]).astype(dtype)


def assert_three_groups(labels):
    assert sorted(labels[:3]) == [0, 1, 2]
    assert_array_equal(labels, np.resize(labels[:3], len(labels)))


@pytest.mark.parametrize("wrap", [np.ma.array, lambda weights: da.from_array(weights, 100)])
def test_masked_weights_are_refused(wrap):
    weights = wrap(np.ma.array(np.ones(300), mask=np.arange(300) == 7))
    model = KMeans(3, random_state=0).fit(X)
    for call in (model.fit, model.score):
        with pytest.raises(ValueError, match="sample_weight is masked at row 7"):
            call(X, sample_weight=weights)
    with pytest.raises(ValueError, match="sample_weight is masked at row 7"):
        trimmed_cost(X, X[:3], 0, sample_weight=weights)


def test_weights_with_an_empty_mask_are_used():
    weights = np.ma.array(np.full(300, 2.0), mask=False)
    doubled = trimmed_cost(X, X[:3], 0, sample_weight=weights)
    assert doubled == pytest.approx(2 * trimmed_cost(X, X[:3], 0))


@pytest.mark.parametrize("fitted", [pa.record_batch, pa.table, pd.DataFrame])
@pytest.mark.parametrize("given", [pa.record_batch, pa.table, pl.DataFrame])
def test_swapped_columns_are_refused(fitted, given):
    model = KMeans(3, random_state=0).fit(fitted(COLUMNS))
    assert list(model.feature_names_in_) == ["age", "income"]
    assert_array_equal(model.predict(given(COLUMNS)), model.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(given(dict(reversed(COLUMNS.items()))))


def test_a_batch_with_text_or_a_missing_value_names_the_column():
    with pytest.raises(ValueError, match="Column 'note' of X holds"):
        KMeans(1).fit(pa.record_batch({"age": [1.0, 2.0], "note": ["1", "2"]}))
    with pytest.raises(ValueError, match=r"NaN at row 1, column 0 \('age'\)"):
        KMeans(1).fit(pa.record_batch({"age": [1.0, None]}))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("query", "method"),
    [(pl.LazyFrame(COLUMNS), "collect"), (pa.table(COLUMNS).to_reader(), "read_all")],
)
def test_a_query_is_refused_with_the_way_out(query, method):
    model = KMeans(3, random_state=0).fit(pl.DataFrame(COLUMNS))
    for call in (KMeans(3).fit, model.predict, lambda rows: trimmed_cost(rows, X[:3], 0)):
        with pytest.raises(TypeError, match=rf"Pass X\.{method}\(\)"):
            call(query)
    assert_array_equal(model.predict(getattr(query, method)()), model.labels_)


@pytest.mark.filterwarnings("error")
def test_a_frame_without_names_and_its_array_stand_for_each_other():
    for fitted, given in [(pd.DataFrame(X), X), (X, pd.DataFrame(X))]:
        model = KMeans(3, random_state=0).fit(fitted)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(given), model.labels_)


def test_an_array_that_joblib_turns_into_a_map_gives_the_same_fit():
    def fit(rows):
        return type(rows), BisectingKMeans(3, random_state=0).fit(rows).labels_

    rows = wide_bytes(70_000, 32, np.float64)
    expected = fit(rows)[1]
    [(kind, labels)] = joblib.Parallel(n_jobs=2)([joblib.delayed(fit)(rows)])
    assert kind is np.memmap
    assert_array_equal(labels, expected)


@pytest.mark.parametrize("name", NEED_ALL_ROWS)
@pytest.mark.parametrize("form", ["map", "bytes"])
def test_methods_that_need_all_rows_take_large_maps_and_narrow_arrays(name, form, tmp_path):
    rows = wide_bytes(90, 48_000, np.uint8)
    if form == "map":
        np.save(tmp_path / "X.npy", rows.astype(np.float32))
        rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = getattr(fastclust, name)(3, random_state=0)
    assert_three_groups(model.fit(rows, sample_weight=np.full(90, 2.0)).labels_)
    assert_array_equal(model.predict(rows), model.labels_)


@pytest.mark.parametrize("dtype", [np.float16, np.int8, np.uint8])
def test_a_large_narrow_array_is_never_widened_whole(dtype):
    rows = wide_bytes(120_000, 128, dtype)
    model = KMeans(3, n_outliers=10, init=rows[:3])
    reference = pickle.loads(pickle.dumps(model.fit(rows.astype(np.float32))))
    tracemalloc.start()
    model.fit(rows).predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.size * 4 / 2
    assert_array_equal(model.labels_, reference.labels_)
    assert_allclose(model.cluster_centers_, reference.cluster_centers_, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, da.from_array])
@pytest.mark.parametrize(
    ("stored", "published"), [("f2", "f4"), ("i1", "f4"), ("u1", "f4"), ("i2", "f8")]
)
def test_the_type_of_the_centres(container, stored, published):
    rows = container(wide_bytes(30, 2, stored))
    model = KMeans(3, random_state=0).fit(rows)
    assert model.cluster_centers_.dtype == model.transform(rows).dtype == published


def test_a_nan_in_a_narrow_array_is_located():
    rows = np.zeros((40_000, 128), np.float16)
    rows[39_000, 5] = np.nan
    for model in (KMeans(1), BisectingKMeans(2)):
        with pytest.raises(ValueError, match="NaN at row 39000, column 5"):
            model.fit(rows)
