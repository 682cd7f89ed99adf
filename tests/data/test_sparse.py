"""Sparse rows give what their dense copy gives."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from fastclust import (
    BisectingKMeans,
    KMeans,
    KMedian,
    MiniBatchKMeans,
    SpectralClustering,
    load,
    save,
    trimmed_cost,
)
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.metrics import euclidean_for
from fastclust_kernels.layout import COST, COUNT, HEAD, PULL, WEIGHT
from sources import assert_same_fit


def topics(n, d, k, m, words=12):
    """Rows that use words of one topic each, then ``m`` rows of huge junk."""
    rng = np.random.default_rng(0)
    truth = np.append(np.arange(n - m) % k, np.full(m, -1))
    columns = truth[:, None] * (d // k) + rng.integers(words, size=(n, 2 * words))
    values = np.ones(columns.shape)
    columns[n - m :], values[n - m :] = rng.integers(d, size=(m, 2 * words)), 1e12
    values += 0.01 * rng.random(values.shape)
    where = np.arange(n).repeat(2 * words), columns.ravel()
    return sparse.csr_array((values.ravel(), where), (n, d)), truth


X, TRUTH = topics(600, 90, 5, 6)


@given(
    seed=st.integers(0, 2**32),
    k=st.sampled_from([1, 3, 4, 16, 21, 37]),
    density=st.sampled_from([0.0, 0.1, 1.0]),
    offset=st.sampled_from([0.0, 1e3, 1.7e9, 1e15]),
    m=st.sampled_from([0.0, 1.0, 7.5]),
)
def test_distances_and_sums_match_the_dense_ones(seed, k, density, offset, m):
    rng = np.random.default_rng(seed)
    dense = rng.normal(size=(50, 11)) * (rng.random((50, 11)) < density)
    dense[:, [2, 7]] += offset
    centers = dense[:k] + rng.normal(size=(k, 11)) * (rng.random((k, 11)) < 0.1)
    weights = rng.integers(0, 4, 50)
    data = as_data(sparse.csr_array(dense), weights, sparse=True)
    metric = euclidean_for(data)
    table = metric.distances(data.whole().X, centers)
    np.testing.assert_allclose(table, cdist(dense, centers), rtol=1e-10)
    found = Problem(data, k, m, 2, metric).evaluate(centers).sums
    expected = Problem(as_data(dense, weights), k, m).evaluate(centers).sums
    columns = [WEIGHT, COST, COUNT, PULL, *range(HEAD, HEAD + 11)]
    np.testing.assert_allclose(found[:, columns], expected[:, columns], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "form", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_array]
)
def test_a_fit_matches_the_dense_one(form):
    dense, rows = X.toarray(), form(X)
    model, reference = (KMeans(5, n_outliers=9, init=dense[:5]).fit(A) for A in (rows, dense))
    assert_same_fit(model, reference)
    for method in ("predict", "score_samples", "transform", "score"):
        np.testing.assert_allclose(getattr(model, method)(rows), getattr(model, method)(dense))
    for power in (1, 2):
        costs = [trimmed_cost(A, model.cluster_centers_, 9, power) for A in (rows, dense)]
        assert costs[0] == pytest.approx(costs[1])


@pytest.mark.parametrize("n_outliers", [6, "auto"])
@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_topics_and_junk_are_found(estimator, n_outliers):
    model = estimator(5, n_outliers=n_outliers, random_state=0).fit(X)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    np.testing.assert_array_equal(model.labels_ < 0, TRUTH < 0)
    assert model.inertia_ == pytest.approx(trimmed_cost(X.toarray(), model.cluster_centers_, 6))


@pytest.mark.parametrize(
    ("n", "d", "effort"), [(8, 9000, 1), (12, 3000, 1), (900, 9000, 1), (900, 9000, 2)]
)
def test_wide_rows_are_clustered_as_well_as_planted(n, d, effort):
    rows, truth = topics(n, d, 6, 2)
    model = KMeans(6, n_outliers=2, effort=effort, random_state=0).fit(rows)
    means = [rows[truth == topic].mean(axis=0) for topic in range(6)]
    assert model.inertia_ <= trimmed_cost(rows, means, 2) + 1e-6


def test_wide_batches_sorted_by_topic_are_regrouped():
    rows, truth = topics(600, 3000, 5, 0)
    model = MiniBatchKMeans(5, random_state=0)
    for topic in range(5):
        model.partial_fit(rows[truth == topic])
    assert adjusted_rand_score(truth, model.predict(rows)) == 1


@pytest.mark.parametrize("estimator", [KMeans, MiniBatchKMeans])
def test_memory_follows_the_entries_and_the_centres(estimator):
    rows, truth = topics(10_000, 100_000, 3, 50)
    estimator(5, n_outliers=6).fit(X)
    tracemalloc.start()
    model = estimator(3, n_outliers=50, random_state=0).fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 * (rows.data.nbytes + model.cluster_centers_.nbytes)  # dense: 8 GB
    assert adjusted_rand_score(truth, model.labels_) == 1


def test_unsorted_repeated_columns_are_summed_in_a_copy():
    values, columns = np.array([1, 2, 3, 4]), np.array([2, 0, 2, 1], np.int32)
    rows = sparse.csr_array((values, columns, [0, 3, 3, 4]), (3, 3))
    model = KMeans(3, init=rows.toarray()).fit(rows)
    np.testing.assert_array_equal(model.cluster_centers_, [[2, 0, 4], [0, 0, 0], [0, 4, 0]])
    assert (rows.indices.tolist(), rows.data.tolist()) == ([2, 0, 2, 1], [1, 2, 3, 4])


@pytest.mark.parametrize("width", [3, 9000])
def test_few_distinct_rows_end_at_once(width):
    rows = sparse.csr_array(np.tile([[0.1, 0.0, 0.7], [0.0, 0.3, 0.0]], (100, 1)))
    rows.resize(200, width)
    with pytest.warns(UserWarning, match="distinct rows"):
        model = KMeans(5, random_state=0).fit(rows)
    assert model.inertia_ < 1e-25
    assert model.n_iter_ <= 2


def test_float32_rows_give_float32_centres():
    model = KMeans(5, n_outliers=6, init=X[:5].toarray()).fit(X.astype(np.float32))
    assert model.cluster_centers_.dtype == np.float32
    np.testing.assert_array_equal(model.labels_, TRUTH)


def test_bad_entries_are_located():
    bad = X.copy()
    bad.data[bad.indptr[599]] = np.nan
    with pytest.raises(ValueError, match=f"NaN at row 599, column {bad.indices[bad.indptr[599]]}"):
        KMeans(5).fit(bad)
    bad.indices[3] = 90
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        KMeans(5).fit(bad)


def test_other_estimators_say_which_take_sparse_rows():
    with pytest.raises(TypeError, match=r"only KMeans, .* take sparse"):
        KMedian(5).fit(X)


@pytest.mark.parametrize("width", [90, 50_000])
@pytest.mark.parametrize("estimator", [BisectingKMeans, SpectralClustering])
def test_hierarchies_and_graphs_of_sparse_rows(estimator, width, tmp_path):
    rows, truth = topics(600, width, 5, 6)
    model = estimator(5, n_outliers=6, random_state=0).fit(rows)
    assert adjusted_rand_score(truth, model.labels_) == 1
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(rows), model.labels_)
    np.testing.assert_array_equal(loaded.predict(rows[-9:].toarray()), model.labels_[-9:])


@pytest.mark.parametrize("affinity", ["auto", "nearest_neighbors", "rbf", "cosine"])
def test_a_graph_of_sparse_rows_with_repeats_is_that_of_the_dense_ones(affinity):
    rows = X[np.r_[:200, :30]]
    fits = [
        SpectralClustering(5, affinity=affinity, random_state=0).fit(A)
        for A in (rows, rows.toarray())
    ]
    np.testing.assert_array_equal(fits[0].labels_, fits[1].labels_)
    np.testing.assert_allclose(
        *(sparse.csr_array(fit.affinity_matrix_).toarray() for fit in fits), atol=1e-12
    )


@pytest.mark.parametrize(("n", "d", "k", "seeds"), [(100, 5, 8, 20), (1500, 200, 30, 1)])
def test_sparse_fits_cost_no_more_than_dense_ones(n, d, k, seeds):
    costs = np.zeros(2)
    for seed in range(seeds):
        rows = sparse.random_array((n, d), density=5 / d, rng=seed, format="csr")
        costs += [KMeans(k, random_state=seed).fit(A).inertia_ for A in (rows, rows.toarray())]
    assert costs[0] <= 1.005 * costs[1]
