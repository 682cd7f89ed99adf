"""``explore``."""

import importlib

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.metrics import silhouette_samples

from bench import datasets
from bench.sections.choosing import TRUE_K, with_junk
from fastclust import KMeans, KMedian, KMedoids, explore
from sources import Sliceable


@pytest.mark.parametrize("name", TRUE_K)
def test_explore_suggests_the_true_k_of_public_sets(name, shared_data):
    X = datasets.features(f"centroids/{name}")
    for m in (0, len(X) // 50):
        found = explore(with_junk(X, m), n_outliers="auto", random_state=0)
        assert (found.n_clusters, found.clear) == (TRUE_K[name], True)
        assert found.n_outliers == pytest.approx(m, rel=0.1)


@pytest.mark.parametrize(("power", "estimator"), [(2, KMeans), (1, KMedian)])
def test_explore_gives_the_costs_of_separate_fits(power, estimator, three_groups):
    X = with_junk(three_groups, 6)
    found = explore(X, [5, 2, 3, 1], [0, 0.05], power=power, random_state=0)
    assert (found.n_clusters, found.n_outliers, found.exact) == (3, 6, True)
    assert (found.k_values, found.m_values) == ([1, 2, 3, 5], [0, 6, 15])
    assert (np.diff(found.costs, axis=0) < 0).all()
    assert (np.diff(found.costs, axis=1) < 0).all()
    (record,) = (record for record in found.table if record["suggested"])
    model = estimator(3, n_outliers=6, random_state=0).fit(X)
    assert record["cost"] == pytest.approx(model.inertia_, rel=2e-3)
    assert "n_clusters=3, n_outliers=6" in str(found)
    again = explore(X, [5, 2, 3, 1], [0, 0.05], power=power, random_state=0)
    assert again.table == found.table


@pytest.mark.parametrize("metric", ["manhattan", "precomputed"])
def test_explore_in_another_metric_gives_the_costs_of_medoids(metric, three_groups):
    X = with_junk(three_groups, 6)
    X = cdist(X, X, "chebyshev") if metric == "precomputed" else X
    found = explore(X, range(2, 6), 0, power=1, metric=metric, random_state=0)
    assert (found.n_clusters, found.m_values) == (3, [0, 6])
    model = KMedoids(3, n_outliers="auto", metric=metric, random_state=0).fit(X)
    assert found.costs[1, 1] == pytest.approx(model.inertia_)


def test_explore_sees_through_noise_that_leaves_no_gap():
    rng = np.random.default_rng(0)
    X = 12.0 * np.indices((2, 3)).reshape(2, -1).T.repeat(150, axis=0) + rng.normal(size=(900, 2))
    found = explore(np.vstack([X, rng.uniform(-12, 36, (90, 2))]), range(1, 11), 0, random_state=0)
    assert (found.n_clusters, found.clear) == (6, True)


@pytest.mark.parametrize("form", [csr_array, Sliceable])
def test_explore_takes_sparse_rows_and_rows_in_blocks(form, three_groups):
    found = explore(form(with_junk(three_groups, 6)), range(2, 5), "auto", random_state=0)
    assert (found.n_clusters, found.n_outliers) == (3, 6)


def test_explore_admits_that_noise_has_no_clear_k():
    found = explore(datasets.gaussian(2000, 4, np.float64), range(1, 9), 0, random_state=0)
    assert not found.clear
    assert found.n_clusters == 1
    assert "no k" in str(found)


def test_explore_on_few_distinct_rows():
    found = explore(np.arange(4.0).repeat(10)[:, None], range(1, 8), [0, 35], random_state=0)
    assert found.n_clusters == 4
    assert np.isnan(found.costs[5:, -1]).all()
    assert len(found.table) == 12
    assert explore([[1.0]]).n_clusters == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_clusters", []), ("n_clusters", [0]), ("n_clusters", 301), ("n_clusters", [2.5]),
     ("n_clusters", range(1, 10**12)), ("n_outliers", [300]), ("n_outliers", "all"), ("power", 3)],
)  # fmt: skip
def test_explore_names_a_bad_parameter(name, value, three_groups):
    with pytest.raises((ValueError, TypeError), match=name):
        explore(three_groups, **{name: value})


def test_the_plot_has_a_curve_for_each_k_and_each_m(three_groups):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    found = explore(three_groups, range(2, 6), [0, 3], random_state=0)
    by_share, by_k = found.plot(figure).axes
    np.testing.assert_array_equal([line.get_ydata() for line in by_share.lines[:4]], found.costs)
    np.testing.assert_array_equal([line.get_ydata() for line in by_k.lines[:2]], found.costs.T)


def topics(k, each=60, d=96, seed=0):
    """Unit vectors around k directions, each spread along a few axes of its own, and 5% strays."""
    rng = np.random.default_rng(seed)
    axes = rng.normal(size=(k, 6, d))
    X = np.einsum("kra,kad->krd", rng.normal(0, 0.45, (k, each, 6)), axes)
    X = (X + rng.normal(size=(k, 1, d)) + rng.normal(0, 0.7, X.shape)).reshape(-1, d)
    X = np.vstack([X, rng.normal(size=(len(X) // 20, d))])
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@pytest.mark.parametrize(("k", "metric"), [(10, "cosine"), (50, "euclidean")])
def test_explore_counts_the_topics_of_embeddings(k, metric):
    found = explore(topics(k), metric=metric, random_state=0)
    assert found.n_clusters == pytest.approx(k, rel=0.2)
    assert found.clear
    assert found.k_values[np.nanargmax(found.silhouettes)] == pytest.approx(k, rel=0.2)


def test_explore_finds_no_topics_in_wide_noise():
    found = explore(datasets.gaussian(1000, 96), random_state=0)
    assert (found.n_clusters, found.criterion) == (1, None)
    assert "SpectralClustering" in str(found)


def test_the_default_grid_is_refined_to_the_very_k_of_many_clusters():
    middles = 9.0 * np.indices((7, 8)).reshape(2, -1).T
    X = middles.repeat(40, axis=0) + np.random.default_rng(0).normal(size=(56 * 40, 2))
    found = explore(X, n_outliers=0, random_state=0)
    assert (found.n_clusters, found.criterion) == (56, "bend")
    assert len(found.k_values) < 56


def test_the_silhouette_is_that_of_squared_distances_without_the_farthest_tenth(three_groups):
    found = explore(three_groups, [3], 0, random_state=0)
    model = KMeans(3, random_state=0).fit(three_groups)
    scores = silhouette_samples(three_groups, model.labels_, metric="sqeuclidean")
    nearer = np.argsort(-model.score_samples(three_groups))[:270]
    assert found.silhouettes[0] == pytest.approx(scores[nearer].mean(), rel=1e-3)


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_cosine_gives_the_costs_of_spherical_kmeans_and_counts_rows_of_zeros(form):
    rng = np.random.default_rng(0)
    X = (9 * np.eye(3, 5).repeat(80, axis=0) + rng.random((240, 5))) * rng.uniform(1, 99, (240, 1))
    X = form(np.vstack([X, np.zeros((2, 5))]))
    found = explore(X, range(1, 6), 0, metric="cosine", random_state=0)
    assert (found.n_clusters, found.m_values) == (3, [2])
    model = KMeans(3, n_outliers=2, metric="cosine", random_state=0).fit(X)
    assert found.costs[2, 0] == pytest.approx(model.inertia_, rel=1e-6)


def test_far_junk_among_wide_rows_gets_fits_of_its_own():
    X = with_junk(datasets.planted(600, 40, 3).X, 2)
    found = explore(X, range(1, 6), 0, random_state=0)
    assert (found.n_clusters, found.m_values) == (3, [0, 2])
    assert found.costs[4, 0] == pytest.approx(KMeans(5, random_state=0).fit(X).inertia_, rel=0.01)


@pytest.mark.parametrize("seed", [7, 9, 11])
def test_five_plain_groups_of_shoppers_are_five(seed):
    pytest.importorskip("pyarrow")
    rng, pandas = np.random.default_rng(seed), pytest.importorskip("pandas")
    groups = [(81, 55, 49.5, 9, 6.5), (23, 26, 21, 8, 13), (22, 26, 79, 7.5, 10.5),
              (39, 86.5, 82, 16, 9.4), (35, 88, 17, 16, 10)]  # fmt: skip
    parts = [np.c_[rng.normal(x, a, n), rng.normal(y, b, n)] for n, x, y, a, b in groups]
    table = pandas.DataFrame(np.vstack(parts).round(), columns=["income", "score"])
    assert importlib.import_module("fastclust.tables").explore_table(table).n_clusters == 5
