"""``n_outliers="auto"``, ``explore`` and the warning of a tight group."""

import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import fastclust
from bench import datasets
from bench.sections.choosing import TRUE_K, auto, warns, with_junk
from fastclust import KMeans, KMedian, KMedoids, TightGroupWarning, explore, trimmed_cost
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.estimators.catalog import estimator_names
from fastclust.metrics.lookup import as_metric
from fastclust.outliers.count import estimate_outliers
from fastclust.outliers.tight_groups import tight_group
from sources import Sliceable, in_blocks


@pytest.mark.parametrize(
    ("d", "k", "imbalance"), [(2, 5, 1), (2, 10, 100), (16, 10, 30), (80, 4, 1)]
)
def test_auto_counts_far_junk_and_spares_clean_clusters(d, k, imbalance):
    for seed in range(2):
        X = datasets.planted(10_000, d, k, imbalance=imbalance, seed=seed).X
        assert auto(X, k) < 0.002 * len(X)
        for m in (10, 100, 1111):
            assert auto(with_junk(X, m, seed), k) == pytest.approx(m, rel=0.1)


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_auto_is_the_fit_with_the_count_that_it_found(estimator, three_groups):
    X = with_junk(three_groups, 9)
    model = estimator(3, n_outliers="auto", random_state=0).fit(X)
    assert model.n_outliers_ == 9
    assert np.flatnonzero(model.labels_ < 0).tolist() == list(range(300, 309))
    assert model.inertia_ == estimator(3, n_outliers=9, random_state=0).fit(X).inertia_
    cost = trimmed_cost(X, model.cluster_centers_, "auto", 2 if estimator is KMeans else 1)
    assert cost == pytest.approx(model.inertia_)


@pytest.mark.parametrize("name", estimator_names())
def test_every_estimator_takes_auto_and_reports_a_dropped_group(name, three_groups):
    group = 90 + 0.3 * np.random.default_rng(0).normal(size=(8, 2))
    model = getattr(fastclust, name)(3, n_outliers="auto", random_state=0)
    with pytest.warns(TightGroupWarning, match="about 8 rows"):
        model.fit(np.vstack([with_junk(three_groups, 3), group]))
    assert model.n_outliers_ == 11
    assert np.flatnonzero(model.labels_ < 0).tolist() == list(range(300, 311))


def test_auto_counts_weight(three_groups):
    weights = np.append(np.ones(300), [3, 0, 2])
    X = with_junk(three_groups, 3)
    assert KMeans(3, n_outliers="auto").fit(X, sample_weight=weights).n_outliers_ == 5
    model = KMeans(3, n_outliers="auto").fit(X, sample_weight=weights / 305)
    assert model.n_outliers_ == pytest.approx(5 / 305)
    assert model.labels_[[300, 302]].tolist() == [-1, -1]


def test_auto_works_in_any_metric_and_in_blocks():
    X = with_junk(datasets.planted(30_000, 3, 4).X, 150)
    assert estimate_outliers(Problem(as_data(X), 4, metric=as_metric("manhattan"))) == 150
    assert estimate_outliers(Problem(in_blocks(X, 7001, remembers=False), 4)) == 150


def test_auto_keeps_a_cluster_ten_times_as_wide_as_two_others():
    X = np.random.default_rng(0).normal(size=(2200, 10))
    X[:1000] += 100
    X[2000:] = 10 * X[2000:] - 100
    assert auto(X, 3) == 0


def test_auto_keeps_a_small_wide_cluster(three_groups):
    wide = 80 + 8 * np.random.default_rng(1).normal(size=(50, 2))
    X = np.vstack([three_groups, wide])
    assert auto(X, 4) == 0
    assert auto(with_junk(X, 7), 4) == 7


def test_auto_keeps_several_small_wide_clusters_that_are_far_away_together(three_groups):
    rng = np.random.default_rng(1)
    wide = [[300, 0], [350, 0], [325, 45], [300, 90]] + 4 * rng.normal(size=(50, 4, 2))
    X = np.vstack([three_groups, *(three_groups + rng.normal(size=(3, 300, 2)) / 4), *wide])
    assert auto(X, 7) == 0


def test_auto_gives_no_spare_centre_to_a_far_cloud_wider_than_the_data(three_groups):
    cloud = 400 + 30 * np.random.default_rng(1).normal(size=(30, 2))
    assert auto(np.vstack([three_groups, cloud]), 5) == 30


@pytest.mark.parametrize("code", [999.0, 999999999.0, 1e300])
def test_auto_drops_repeats_of_a_code_for_missing_values(code, three_groups):
    assert auto(np.vstack([three_groups, np.full((12, 2), code)]), 3) == 12


def test_auto_gives_no_spare_centre_to_an_absurdly_far_group(three_groups):
    assert auto(np.vstack([three_groups, np.full((12, 2), 999999999.0)]), 6) == 12


def test_auto_drops_nothing_from_lattices_or_a_square():
    rng = np.random.default_rng(0)
    for X in (
        rng.poisson(0.3, (4000, 2)) * 1.0,
        (rng.random((4000, 10)) < 0.1) * 1.0,
        rng.random((4000, 2)),
    ):
        assert auto(X, 3) < 8


@pytest.mark.parametrize(
    ("rows", "k", "junk"),
    [([0], 1, 0), ([0, 1, 70], 3, 0), ([4] * 30, 2, 0), ([0, 1] * 50 + [99], 2, 1),
     ([0, 1, 2, 3, 999], 1, 1)],
)  # fmt: skip
def test_auto_on_few_distinct_rows(rows, k, junk):
    assert auto(np.array(rows, float)[:, None], k) == junk


def test_other_words_for_n_outliers_are_refused(three_groups):
    with pytest.raises(ValueError, match=r"n_outliers.*'auto'"):
        KMeans(3, n_outliers="some").fit(three_groups)


def test_a_trimmed_tight_group_is_reported(three_groups):
    group = 30 + 0.3 * np.random.default_rng(0).normal(size=(6, 2))
    X = np.vstack([with_junk(three_groups, 3), group])
    with pytest.warns(TightGroupWarning, match="about 6 rows, row 303") as caught:
        model = KMeans(3, n_outliers=0.05, random_state=0).fit(X)
    assert caught[0].filename == __file__
    assert (model.labels_ < 0).sum() == 15
    with pytest.warns(TightGroupWarning, match="about 6 rows, row 303"):
        KMedoids(3, n_outliers=0.05, metric="precomputed", random_state=0).fit(cdist(X, X))
    with warnings.catch_warnings():
        warnings.simplefilter("error", TightGroupWarning)
        model.fit(X, sample_weight=np.arange(309) < 303)


def test_a_tight_group_is_found_in_a_sample_of_many_dropped_rows():
    X = datasets.planted(30_000, 8, 5).X
    X = np.vstack([with_junk(X, 300), 60 + np.random.default_rng(0).normal(size=(600, 8))])
    labels = np.append(KMeans(5, random_state=0).fit(X[:30_000]).labels_, np.full(900, -1))
    row, size = tight_group(Problem(as_data(X), 5), labels)
    assert row >= 30_300
    assert size == pytest.approx(600, rel=0.2)


def test_a_tight_group_is_reported_from_rows_that_are_read_in_blocks():
    X = datasets.planted(30_000, 2, 3).X
    X = np.vstack([X, 200 + np.random.default_rng(0).normal(size=(600, 2))])
    with pytest.warns(TightGroupWarning, match=r"about \d{3} rows, row 30[0-5]\d\d "):
        KMeans(3, n_outliers=0.03, random_state=0).fit(Sliceable(X))


@pytest.mark.parametrize("d", [2, 30])
@pytest.mark.parametrize(("size", "spread"), [(8, 0.5), (12, 0.0), (100, 1.0)])
def test_a_tight_group_is_found_whatever_its_share_of_the_dropped_rows(d, size, spread):
    data = datasets.planted(30_000, d, 4, 5000)
    labels = data.labels.copy()
    labels[:1000] = -1  # as if from the clusters' tails
    assert tight_group(Problem(as_data(data.X), 4), labels) is None
    group = 300 + spread * np.random.default_rng(0).normal(size=(size, d))
    X, labels = np.vstack([data.X, group]), np.append(labels, np.full(size, -1))
    row, found = tight_group(Problem(as_data(X), 4), labels)
    assert row >= 30_000
    assert found == pytest.approx(size, rel=0.25)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_many_dropped_rows_raise_no_alarm(d):
    for seed, junk in enumerate(["far", "near", "far", "near"]):
        assert not warns(datasets.planted(20_000, d, 3, 1000, junk, seed=seed).X, 3, 0.1)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_tails_and_scattered_junk_raise_no_alarm(d):
    for seed in range(4):
        X = datasets.planted(1500, d, 3, seed=seed).X
        assert not warns(X, 3, 0.05)
        assert not warns(with_junk(X, 60, seed), 3, 0.05)
        assert not warns(datasets.planted(1500, d, 3, 60, "near", seed=seed).X, 3, 0.05)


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
