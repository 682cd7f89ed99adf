"""What a fitted model answers, for any method, metric, storage and number of rows."""

import datetime

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fastclust import KMeans, KMedian, KMedoids
from fastclust_kernels.runtime.threads import divided_into
from reference import naive


def model_with(centers, threshold=np.inf):
    model = KMeans(len(centers))
    model.cluster_centers_, model.threshold_ = centers, threshold
    model.n_features_in_ = centers.shape[1]
    return model


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([1, 7, 8, 130, 600]),
    st.sampled_from([1, 5, 33]),
    st.sampled_from([1, 17, 70, 250]),
    st.sampled_from(["plain", "ties", "offset", "absurd"]),
    st.sampled_from([np.float32, np.float64]),
)
def test_answers_match_the_table_of_distances(seed, n, d, k, kind, dtype):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n + k, d))
    absurd = rows * np.where(rng.random((n + k, 1)) < 0.1, 1e18, 1)
    rows = {"plain": rows, "ties": rows.round(), "offset": rows + 1e5, "absurd": absurd}[kind]
    X, centers = rows[k - 1 : -1].astype(dtype), rows[:k].astype(dtype)
    table, model, count = naive.distances(X, centers), model_with(centers), min(k, 9)
    tolerance = 1e-6 if dtype is np.float32 else 1e-11
    np.testing.assert_allclose(model.transform(X), table, rtol=tolerance)
    distances, nearest = model.nearest_centers(X, count)
    np.testing.assert_allclose(distances, np.sort(table)[:, :count], rtol=tolerance)
    np.testing.assert_array_equal(model.predict(X), nearest[:, 0])
    if kind != "absurd":  # there all centres tie but for rounding
        np.testing.assert_array_equal(nearest, np.argsort(table, kind="stable")[:, :count])


def test_one_row_at_a_time_gives_the_fits_labels(three_groups):
    model = KMeans(3, n_outliers=9, random_state=0).fit(three_groups)
    assert [model.predict(row[None])[0] for row in three_groups] == model.labels_.tolist()
    for bad, message in ([[np.nan, 0.0]], "NaN at row 0"), ([[0.0, 0.0, 0.0]], "3 features"):
        with pytest.raises(ValueError, match=message):
            model.predict(np.array(bad))


@pytest.mark.parametrize(
    ("model", "storage"),
    [
        (KMeans(3), csr_array),
        (KMeans(3), lambda X: da.from_array(X, chunks=100)),
        (KMeans(3, metric="cosine"), np.asarray),
        (KMedoids(3, metric="manhattan"), np.asarray),
    ],
)
def test_nearest_centers_for_other_storage_and_metrics(model, storage, three_groups):
    table = model.set_params(random_state=0).fit(three_groups).transform(three_groups)
    distances, nearest = model.nearest_centers(storage(three_groups), 2)
    np.testing.assert_allclose(distances, np.sort(table)[:, :2])
    np.testing.assert_array_equal(nearest, np.argsort(table)[:, :2])
    with pytest.raises(ValueError, match="n must be"):
        model.nearest_centers(three_groups, 4)


@pytest.mark.parametrize("n", [1, 2, 3, 34, 700])
@pytest.mark.parametrize(
    ("dtype", "size"), [("f", 1e-30), ("f", 1.0), ("f", 1e30), ("d", 1e-120), ("d", 1e120)]
)
def test_near_ties_are_decided_exactly_at_any_size(n, dtype, size):
    rng = np.random.default_rng(n)
    spread = 3e-7 if dtype == "f" else 1e-9
    centers = np.repeat(rng.normal(size=(3, 140)), 50, axis=0) + spread * rng.normal(
        size=(150, 140)
    )
    X, centers = (size * rng.normal(size=(n, 140))).astype(dtype), (size * centers).astype(dtype)
    table, model = naive.distances(X, centers), model_with(centers)
    np.testing.assert_array_equal(model.predict(X), table.argmin(axis=1))
    for count in (5, 80):
        found = np.take_along_axis(table, model.nearest_centers(X, count)[1], axis=1)
        np.testing.assert_allclose(found, np.sort(table)[:, :count], rtol=1e-14)
    np.testing.assert_allclose(model.transform(X), table, rtol=1e-6 if dtype == "f" else 1e-11)


@pytest.mark.parametrize("n", [1, 5, 40])
@pytest.mark.parametrize(("dtype", "size"), [("f", 1e-25), ("f", 1.0), ("d", 1.0), ("d", 1e100)])
@pytest.mark.parametrize("far", [1.0, 1e11, 1e13])
def test_16_bit_bounds_lose_no_near_tie_and_no_far_row_or_centre(n, dtype, size, far):
    rng = np.random.default_rng(n)
    centers = rng.normal(30, size=(50, 141)).repeat(3, axis=0) + 1e-5 * rng.normal(size=(150, 141))
    X = centers[rng.integers(150, size=n)] + rng.normal(size=(n, 141)) * (np.arange(n) % 3)[:, None]
    X[-1] *= min(far, 1e6) if n > 1 else 1
    centers[7] *= far
    X, centers = (size * X).astype(dtype), (size * centers).astype(dtype)
    table, model = naive.distances(X, centers), model_with(centers)
    for count in (1, 4, 100):
        found = np.take_along_axis(table, model.nearest_centers(X, count)[1], axis=1)
        np.testing.assert_allclose(found, np.sort(table)[:, :count], rtol=1e-14)


def answers(model, X):
    return [
        model.predict(X),
        model.score_samples(X),
        model.transform(X),
        *model.nearest_centers(X, 2),
    ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("storage", [np.asarray, csr_array])
def test_no_answer_depends_on_the_batch_or_the_threads(storage, metric, dtype):
    X = np.random.default_rng(0).normal(size=(2000, 240)).astype(dtype)
    X[1] = 0.0
    model = KMeans(70, n_outliers=0.2, metric=metric, effort=0.1, random_state=0).fit(X)
    with divided_into(3):
        whole = answers(model, storage(X))
    kept = model.labels_ >= 0  # the threshold for new rows may lie beyond the fit's
    np.testing.assert_array_equal(whole[0][kept], model.labels_[kept])
    np.testing.assert_array_equal(whole[0] < 0, -whole[1] > model.threshold_ * (1 + 1e-6))
    assert model.score(storage(X)) == pytest.approx(-model.inertia_, rel=1e-9)
    for rows in (slice(0, 1), slice(1, 3), slice(3, 40)):
        for part, expected in zip(answers(model, storage(X[rows])), whole, strict=True):
            np.testing.assert_array_equal(part, expected[rows], strict=True)


@pytest.mark.parametrize("kind", [KMeans, KMedian])
@pytest.mark.parametrize("n", [1, 30])
def test_score_drops_the_fits_share_of_the_weight(kind, n, three_groups):
    model = kind(3, n_outliers=0.1, random_state=0).fit(three_groups)
    X, weights = three_groups[-n:], np.random.default_rng(0).uniform(0.5, 2, n)
    distances = naive.distances(X, model.cluster_centers_).min(axis=1)
    order, share = np.argsort(distances), model.n_outliers_ / len(three_groups)
    kept = np.diff(np.minimum(weights[order].cumsum(), (1 - share) * weights.sum()), prepend=0)
    expected = kept @ distances[order] ** (2 if kind is KMeans else 1)
    assert model.score(X, sample_weight=weights) == pytest.approx(-expected, rel=1e-12)


def test_medoids_by_cosine_keep_a_row_of_zeros_at_right_angles():
    model = KMedoids.from_centers([[2.0, 0.0], [0.0, 0.0], [-1.0, 1.0]], metric="cosine")
    X, near = np.array([[0.0, 0.0], [0.0, 3.0]]), 1 - 0.5**0.5
    np.testing.assert_allclose(model.transform(X), [[1, 0, 1], [1, 1, near]])
    np.testing.assert_allclose(model.score_samples(X), [0, -near])
    assert model.predict(X).tolist() == [1, 2]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n", [1, 40, 70_000])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
def test_every_method_names_a_value_that_is_not_finite(metric, n, bad):
    rng = np.random.default_rng(0)
    model = KMeans.from_centers(rng.normal(size=(40, 13)).astype(np.float32), metric=metric)
    X = rng.normal(size=(n, 13)).astype(np.float32)
    X[-1, 12] = bad
    for method in ("predict", "score", "score_samples", "transform", "nearest_centers"):
        with pytest.raises(ValueError, match=f"at row {n - 1}, column 12"):
            getattr(model, method)(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_of_one_row_is_checked_like_any(frame):
    model = KMeans.from_centers(frame({"a": [0.0, 9.0], "b": [0.0, 1.0]}))
    assert model.predict(frame({"a": [8], "b": [0.5]})).tolist() == [1]
    for columns, message in [
        ({"b": [0.5], "a": [8.0]}, "same order"),
        ({"a": [np.nan], "b": [0.5]}, r"NaN at row 0, column 0 \('a'\)"),
        ({"a": [datetime.date(2020, 1, 1)], "b": [0.5]}, "not numbers|datetime.date"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            model.predict(frame(columns))
