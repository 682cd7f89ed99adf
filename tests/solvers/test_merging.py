"""The search for wide sparse rows, against plain NumPy and on inputs that strain float32."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import normalize

from bench.sections.text import documents
from fastclust import KMeans, trimmed_cost
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.engine.sphere import OnSphere
from fastclust.metrics import euclidean_for
from fastclust.solvers.search.sparse_partition import SparsePartition
from fastclust_kernels.runtime.threads import divided_into

WIDE = documents(1500, 4000, 6, 40, topical=0.5)


def partition_of(X, weights, k, on_sphere, m=0.0):
    data, rng = as_data(sparse.csr_array(X), weights, sparse=True), np.random.default_rng(0)
    problem = OnSphere(data, k, False) if on_sphere else Problem(data, k, m, 2, euclidean_for(data))
    partition = SparsePartition(problem, k, rng)
    partition.relabel(np.arange(len(X), dtype=np.int32) % k, k)
    return partition


def cost_of(X, weights, labels, on_sphere):
    total = 0.0
    for own in (labels == j for j in np.unique(labels[labels >= 0])):
        center = np.average(X[own], axis=0, weights=weights[own])
        center /= np.linalg.norm(center) if on_sphere else 1
        total += weights[own] @ np.square(X[own] - center).sum(axis=1)
    return total


def small_rows(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 40)) * (rng.random((n, 40)) < 0.3)
    return X / np.linalg.norm(X, axis=1, keepdims=True), rng.uniform(0.2, 3, n)


@pytest.mark.parametrize("on_sphere", [False, True])
@pytest.mark.parametrize("k", [3, 70])
def test_sweeps_lower_the_cost_until_no_single_move_gains(k, on_sphere):
    X, weights = small_rows(100)
    partition = partition_of(X, weights, k, on_sphere)
    X, weights, labels = X[partition.rows], weights[partition.rows], partition.labels
    cost, unit = cost_of(X, weights, labels, on_sphere), partition.cost()
    unit /= cost
    while partition.sweep(100):
        before, cost = cost, cost_of(X, weights, labels, on_sphere)
        assert cost < before
        assert partition.cost() == pytest.approx(unit * cost, rel=1e-4)
    for i, j in itertools.product(range(0, 100, 20), range(k)):
        moved = np.where(np.arange(100) == i, j, labels)
        assert cost_of(X, weights, moved, on_sphere) > cost * (1 - 1e-5)


@pytest.mark.parametrize("on_sphere", [False, True])
def test_the_cheapest_pair_is_merged_first(on_sphere):
    X, weights = small_rows(60)
    partition = partition_of(X, weights, 18, on_sphere)
    X, weights, labels = X[partition.rows], weights[partition.rows], partition.labels.copy()
    for _ in range(5):
        pairs = itertools.combinations(np.unique(labels), 2)
        merged = (np.where(labels == b, a, labels) for a, b in pairs)
        labels = min(merged, key=lambda trial: cost_of(X, weights, trial, on_sphere))
    with divided_into(3):
        partition.merge(partition.crowd(), 13)
    assert len(set(zip(labels, partition.labels, strict=True))) == partition.k == 13


def with_column(X, values):
    return sparse.hstack([X, sparse.csr_array(np.c_[values])], format="csr")


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
@pytest.mark.parametrize("offset", [0.0, 1.7e9])
def test_neither_units_nor_a_columns_offset_matter(scale, offset):
    best = KMeans(6, random_state=0).fit(WIDE).inertia_
    found = KMeans(6, random_state=1).fit(scale * with_column(WIDE, np.full(1500, offset)))
    assert found.inertia_ / scale**2 == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("far", [30.0, 1e9, 1e100])
def test_junk_takes_no_centre_and_leaves_no_trace(far):
    junk = far * sparse.random_array((30, 4000), density=0.01, rng=0)
    X, best = sparse.vstack([junk, WIDE], format="csr"), KMeans(6, random_state=0).fit(WIDE)
    for seed in range(5):
        model = KMeans(6, n_outliers=30, random_state=seed).fit(X)
        assert (model.labels_[:30] == -1).all()
        assert model.inertia_ == pytest.approx(best.inertia_, rel=1e-4)


def test_groups_too_far_apart_for_float32_each_get_a_centre():
    groups = np.arange(1500) // 250
    X = with_column(WIDE, np.array([0, 1e8, 1e8 + 100, 1e8 + 200, 1e20, 1e30])[groups])
    assert len(set(zip(KMeans(6, random_state=0).fit(X).labels_, groups, strict=True))) == 6


def test_a_few_far_rows_among_many_get_their_centres():
    X = sparse.vstack([documents(20_000, 4000, 2, 10), 300 * sparse.eye_array(3, 4000, k=99)])
    labels = KMeans(5, random_state=0).fit(X.tocsr()).labels_
    assert (np.bincount(labels)[labels[-3:]] == 1).all()


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_result_is_exact_and_the_same_however_the_work_is_shared(metric):
    weights, fits = np.random.default_rng(0).integers(4, size=1500), []
    for count in (1, 5):
        with divided_into(count):
            model = KMeans(20, n_outliers=15, metric=metric, effort=2, random_state=0)
            fits.append(model.fit(WIDE, sample_weight=weights))
    np.testing.assert_array_equal(fits[0].cluster_centers_, fits[1].cluster_centers_)
    cost = trimmed_cost(WIDE, model.cluster_centers_, 15, sample_weight=weights)
    assert model.inertia_ == pytest.approx(cost / 2 if metric == "cosine" else cost)


@pytest.mark.parametrize("init", ["random", "k-means++"])
def test_a_given_start_is_searched_on_from(init):
    costs = [
        KMeans(6, n_outliers=9, init=init, random_state=s).fit(WIDE).inertia_ for s in range(3)
    ]
    assert costs == pytest.approx([min(costs)] * 3, rel=1e-4)


@pytest.mark.parametrize("distinct", [1, 3, 8])
@pytest.mark.parametrize("m", [0, 5])
@pytest.mark.filterwarnings("ignore:.*distinct rows")
def test_no_more_distinct_rows_than_centres_cost_nothing(distinct, m):
    rows = sparse.random_array((distinct, 50_000), density=0.02, rng=0, format="csr")
    model = KMeans(8, n_outliers=m, random_state=0).fit(rows[np.arange(400) % distinct])
    assert model.inertia_ < 1e-20


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("noise", [0.0, 0.05])
@pytest.mark.parametrize(("k", "share"), [(40, 0.1), (20, 0.15), (60, 0.05)])
@pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning", "ignore:.*distinct rows")
def test_log_lines_cost_no_more_than_under_their_commonest_templates(k, share, noise, metric):
    rng, chances = np.random.default_rng(0), np.arange(1, 61) ** -1.3
    picks = np.append(rng.choice(60, 4750, p=chances / chances.sum()), np.arange(100, 350))
    X = normalize(WIDE[picks] + noise * documents(5000, 4000, 1, 3))
    common = WIDE[np.argsort(-np.bincount(picks))[:k]].toarray()
    plain = KMeans(k, n_outliers=share, init=common, metric=metric).fit(X).inertia_
    for seed in range(3):
        model = KMeans(k, n_outliers=share, metric=metric, random_state=seed).fit(X)
        assert model.inertia_ <= 1.1 * plain + 1e-9


@pytest.mark.parametrize("m", [0, 5])
def test_rows_without_any_entry_cost_nothing(m):
    with pytest.warns(ConvergenceWarning):
        assert KMeans(3, n_outliers=m).fit(sparse.csr_array((1500, 3000))).inertia_ == 0
