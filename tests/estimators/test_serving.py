"""transform, nearest_centers, and predict for a few rows."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from fastclust import KMeans, KMedoids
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
    st.sampled_from([1, 17, 70]),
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
