"""Inputs on which a search that samples or grows can end far above a plain descent."""

import numpy as np
import pytest
from sklearn import cluster

from bench.datasets import hard
from fastclust import KMeans, KMedian, trimmed_cost

pytestmark = pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning")


@pytest.mark.parametrize("n", [20_000, 150_000])
@pytest.mark.parametrize("shape", [0.3, 0.5])
def test_a_few_rows_that_hold_nearly_all_the_cost(n, shape):
    rng = np.random.default_rng(4)
    X, weights = rng.pareto(shape, (n, 2)), 10 ** rng.uniform(-3, 3, n)
    peer = cluster.KMeans(100, max_iter=10, random_state=0).fit(X, sample_weight=weights)
    bar = trimmed_cost(X, peer.cluster_centers_, 0, sample_weight=weights)
    for seed in range(3):
        assert KMeans(100, random_state=seed).fit(X, sample_weight=weights).inertia_ <= bar


@pytest.mark.parametrize("blur", [0.0, 1e-3])
def test_one_hot_rows_give_centres_to_the_commonest_categories(blur):
    rng, chances = np.random.default_rng(0), 1 / np.arange(1, 257)
    categories = rng.choice(256, 3000, p=chances / chances.sum())
    X = np.eye(256)[categories] + blur * rng.normal(size=(3000, 256))
    commonest = np.eye(256)[np.bincount(categories).argsort()[-60:]]
    bar = KMeans(60, n_outliers=150, init=commonest).fit(X).inertia_
    for seed in range(3):
        assert KMeans(60, n_outliers=150, random_state=seed).fit(X).inertia_ <= 1.02 * bar


def test_heavy_far_rows_get_centres_as_their_repeats_do():
    X, weights = np.random.default_rng(0).normal(size=(1000, 768)), np.ones(1000)
    X[:7] *= 3
    weights[:7] = 100
    ideal = np.vstack([X[:7], X[7:].mean(axis=0)])
    bar = KMeans(8, n_outliers=700, init=ideal).fit(X, sample_weight=weights).inertia_
    for seed in range(5):
        model = KMeans(8, n_outliers=700, random_state=seed).fit(X, sample_weight=weights)
        assert model.inertia_ <= 1.01 * bar


@pytest.mark.parametrize(("n", "d"), [(20_000, 200), (200_000, 20)])
def test_tiny_far_clusters_beside_a_giant_one(n, d):
    rng = np.random.default_rng(0)
    centers = np.vstack([np.zeros(d), (n / 40) ** 0.5 * rng.normal(size=(19, d))])
    X = rng.standard_normal((n, d), np.float32)
    X[:57] += centers[1:].repeat(3, axis=0)
    for seed in range(8):
        assert KMeans(20, random_state=seed).fit(X).inertia_ <= 1.01 * trimmed_cost(X, centers, 0)


def test_noise_costs_no_more_than_a_descent_to_the_end():
    X = np.random.default_rng(0).standard_normal((30_000, 128), np.float32)
    plain = KMeans(50, algorithm="lloyd", random_state=0).fit(X)
    assert KMeans(50, random_state=0).fit(X).inertia_ <= plain.inertia_


@pytest.mark.parametrize("seed", range(40))
def test_no_drawn_input_costs_much_more_than_plain_descents_from_good_starts(seed):
    case, kind = hard.drawn(seed), KMedian if seed % 4 == 3 else KMeans
    found = kind(case.k, n_outliers=case.m, random_state=0).fit(case.X, sample_weight=case.weights)
    assert found.inertia_ <= 1.05 * hard.plain_cost(case, kind) + 1e-9, case.name
