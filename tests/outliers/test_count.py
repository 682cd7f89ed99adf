"""``n_outliers="auto"`` in the estimators, and on far junk."""

import numpy as np
import pytest

import fastclust
from bench import datasets
from bench.sections.choosing import auto, with_junk
from fastclust import KMeans, KMedian, TightGroupWarning, trimmed_cost
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.estimators.catalog import estimator_names
from fastclust.metrics.lookup import as_metric
from fastclust.outliers.count import estimate_outliers
from sources import in_blocks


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
