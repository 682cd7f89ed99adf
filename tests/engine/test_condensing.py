"""Merging repeated rows, holding stored ones, and leaving out empty columns change no answer."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bench.datasets import overlapping
from fastclust import KMeans, KMedian
from fastclust.data import UNIT_WEIGHTS, InMemory, as_data
from fastclust.data.distinct import distinct_rows, seems_repetitive
from fastclust.engine import condensing
from fastclust.engine.coreset import coreset_around
from fastclust.engine.problem import Problem
from fastclust_kernels.runtime.threads import divided_into
from reference import naive
from sources import Sliceable

seeds = st.integers(0, 2**32 - 1)


@given(
    seeds, st.integers(1, 400), st.integers(1, 5), st.sampled_from(["f4", "f8"]), st.integers(1, 5)
)
def test_distinct_rows_are_numpys_in_order_of_appearance(seed, n, d, dtype, shares):
    rng = np.random.default_rng(seed)
    X, weights = rng.integers(3, size=(n, d)).astype(dtype), rng.random(n)
    with divided_into(shares):
        found = distinct_rows(X, weights)
    np.testing.assert_array_equal(found.rows, np.sort(np.unique(X, axis=0, return_index=True)[1]))
    np.testing.assert_array_equal(X[found.rows][found.numbers], X)
    np.testing.assert_allclose(found.weights, np.bincount(found.numbers, weights))


@pytest.mark.parametrize(("repeats", "expected"), [(1, False), (4, True), (1000, True)])
def test_a_sample_tells_whether_rows_repeat(repeats, expected):
    X = np.tile(np.random.default_rng(0).random((200_000 // repeats, 2)), (repeats, 1))
    assert seems_repetitive(InMemory(X), 0.6) is expected


@pytest.mark.parametrize("kind", [KMeans, KMedian])
@pytest.mark.parametrize("m", [0, 777])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_fit_of_merged_rows_is_exact_on_all_of_them(kind, m, weighted):
    X = overlapping(20_000, 2, 8).round().astype(np.float32)
    weights = np.random.default_rng(0).integers(3, size=len(X)) if weighted else None
    assert condensing.merge_repeats(Problem(InMemory(X), 9)).distinct.data.shape[0] < 1000
    model = kind(9, n_outliers=m, random_state=0).fit(X, sample_weight=weights)
    labels, cost, _ = naive.evaluate(X, model.cluster_centers_, m, 1 + (kind is KMeans), weights)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-9)


@pytest.mark.parametrize("form", [Sliceable, sparse.csr_array, lambda X: da.from_array(X, 7000)])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_small_stored_rows_give_the_fit_of_the_array(form, metric):
    X = overlapping(30_000, 4, 8)
    found, expected = (
        KMeans(5, n_outliers=50, metric=metric, random_state=0).fit(rows) for rows in (form(X), X)
    )
    np.testing.assert_array_equal(np.asarray(found.labels_), expected.labels_)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-9)


def test_only_small_copies_of_rows_that_are_not_mostly_zeros_are_held():
    assert condensing.held_rows(as_data(Sliceable(np.ones((100, 3))))).resident
    large = np.broadcast_to(np.float16(1), (2**21, 9))
    assert not condensing.held_rows(as_data(large)).resident
    assert condensing.held_rows(as_data(sparse.eye_array(100).tocsr(), sparse=True)).sparse


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_empty_columns_change_nothing(metric):
    topics = [
        sparse.random_array((75, 40), density=0.5, rng=np.random.default_rng(t)) for t in range(4)
    ]
    rare = 0.01 * sparse.random_array((300, 3000), density=0.005, rng=np.random.default_rng(0))
    X = sparse.hstack([sparse.block_diag(topics), rare], format="csr")
    X = X[:, np.unique(X.indices)]
    spread = sparse.csr_array((X.data, 3 * X.indices, X.indptr), (300, 3 * X.shape[1]))
    found, expected = (
        KMeans(4, n_outliers=5, metric=metric, random_state=0).fit(rows) for rows in (spread, X)
    )
    np.testing.assert_array_equal(found.labels_, expected.labels_)
    np.testing.assert_allclose(found.cluster_centers_[:, ::3], expected.cluster_centers_)
    assert found.inertia_ == pytest.approx(expected.inertia_)


@given(seeds, st.booleans())
def test_spread_rows_follow_the_weights_to_within_two_draws(seed, weighted):
    rng = np.random.default_rng(seed)
    data = InMemory(np.zeros((50, 1)), rng.integers(4, size=50) + 0.0 if weighted else UNIT_WEIGHTS)
    counts = np.bincount(data.spread_rows(400, rng), minlength=50)
    assert np.abs(counts - 400 * data.row_weights / data.total_weight).max() < 2
    assert not counts[data.row_weights == 0].any()


def test_a_coreset_keeps_its_size_where_a_few_rows_hold_all_the_cost():
    rng = np.random.default_rng(0)
    problem = Problem(InMemory(X := rng.pareto(0.3, (50_000, 2))), 5)
    coreset = coreset_around(problem, problem.evaluate(X[:5].copy()), 4000, rng)
    assert coreset.data.shape[0] > 2800
    assert np.isin(np.linalg.norm(X, axis=1).argsort()[-500:], coreset.source_rows).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_count_of_outliers_holds_where_few_sparse_columns_are_left(seed):
    rng, X = np.random.default_rng(seed), np.zeros((2000, 2000))
    X[:, ::200] = rng.random((30, 10))[rng.integers(30, size=2000)]
    assert (
        KMeans(4, n_outliers=100, random_state=0).fit_predict(sparse.csr_array(X)) < 0
    ).sum() == 100


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_callable_init_gets_the_rows_as_they_are(form):
    X, seen = form(np.random.default_rng(0).integers(5, size=(1000, 2)) * 1.0), []
    KMeans(2, init=lambda rows, k, random_state: seen.append(rows) or np.eye(2)).fit(X)
    assert (type(seen[0]), seen[0].shape) == (type(X), X.shape)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("init", ["random", lambda rows, k, random_state: rows[:k]])
def test_a_coreset_of_fewer_rows_than_centres_can_start_a_search(init):
    X, weights = np.random.default_rng(0).normal(size=(10_000, 2)), np.arange(10_000) < 5
    assert KMeans(8, init=init, random_state=0).fit(X, sample_weight=weights).inertia_ == 0
