"""KMeans, KMedian and trimmed_cost: answers, and the parameters that are theirs alone."""

import numpy as np
import pytest
from sklearn import cluster

import fastclust
from bench import datasets
from fastclust import KMeans, KMedian, trimmed_cost
from reference import naive


@pytest.mark.parametrize("seed", range(12))
def test_finds_the_brute_force_optimum(seed):
    X, m = np.random.default_rng(seed).standard_t(3, size=(8, 2)), seed % 3
    model = KMeans(3, n_outliers=m, effort=5, random_state=seed).fit(X)
    assert model.inertia_ == pytest.approx(naive.best_kmeans_cost(X, 3, m))


@pytest.mark.parametrize("junk", ["far", "clumped", "near"])
@pytest.mark.parametrize(("n", "d", "k", "imbalance"), [(4000, 2, 10, 1), (20_000, 10, 50, 100)])
@pytest.mark.parametrize(("estimator", "power"), [(KMeans, 2), (KMedian, 1)])
def test_reaches_the_cost_of_planted_centres(estimator, power, n, d, k, imbalance, junk):
    m = n // 50
    data = datasets.planted(n, d, k, m, junk, imbalance)
    model = estimator(k, n_outliers=m, random_state=0).fit(data.X)
    assert model.inertia_ <= 1.01 * trimmed_cost(data.X, data.centers, m, power)


def test_no_centre_stays_on_junk_that_a_summary_could_drop():
    data = datasets.planted(60_000, 2, 40, 3000, imbalance=100)
    costs = [KMeans(40, n_outliers=3000, random_state=s).fit(data.X).inertia_ for s in range(6)]
    assert max(costs) <= 1.01 * trimmed_cost(data.X, data.centers, 3000)


@pytest.mark.parametrize("name", ["KMeans", "SubsetKMeans"])
@pytest.mark.parametrize(("k", "m", "target"), [(5, 21, 1.46e8), (10, 34, 5.2e7), (15, 51, 2.56e7)])
def test_shuttle(shared_data, name, k, m, target):
    X = datasets.features("outliers/shuttle")[:43_500]
    models = [getattr(fastclust, name)(k, n_outliers=m, random_state=seed) for seed in range(10)]
    assert np.mean([model.fit(X).inertia_ for model in models]) <= target


def test_m5data(shared_data):
    X = datasets.features("outliers/m5data")
    for seed in range(10):
        assert 51550 < KMeans(3, n_outliers=200, random_state=seed).fit(X).inertia_ <= 51550.87


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "elkan"])
def test_from_the_same_centres_agrees_with_scikit_learn(algorithm):
    X = datasets.gaussian(3000, 5, np.float64)
    ours = KMeans(12, init=X[:12], tol=0, algorithm=algorithm).fit(X)
    theirs = cluster.KMeans(12, init=X[:12], tol=0).fit(X)
    np.testing.assert_array_equal(ours.labels_, theirs.labels_)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
    assert ours.score(X) == pytest.approx(theirs.score(X))


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_whole_weights_equal_repeated_rows(estimator):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(300, 3)), rng.integers(4, size=300)
    model = estimator(4, n_outliers=31, init=X[:4], tol=0, max_iter=2000)
    weighted = model.fit(X, sample_weight=weights).cluster_centers_
    np.testing.assert_allclose(
        model.fit(X.repeat(weights, 0)).cluster_centers_, weighted, atol=1e-7
    )


def test_a_row_dropped_in_part_keeps_its_label():
    model = KMeans(1, n_outliers=2, init=[[0.0]]).fit(
        [[0.0], [4.0], [9.0]], sample_weight=[6, 3, 1]
    )
    assert model.labels_.tolist() == [0, 0, -1]
    assert (model.cluster_centers_[0, 0], model.inertia_, model.threshold_) == (1, 24, 3)


def test_a_share_of_fractional_weights_is_not_rounded_away(three_groups):
    X = np.vstack([three_groups[:99], [999, 999]])
    model = KMeans(1, n_outliers=0.01, random_state=0).fit(X, sample_weight=np.full(100, 0.01))
    assert np.flatnonzero(model.labels_ < 0).tolist() == [99]


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_a_far_row_with_its_own_centre_does_not_stop_the_others_early(estimator):
    X = np.random.default_rng(0).normal(size=(5000, 2)) + 2.5 * (np.arange(5000) % 8)[:, None]
    start, far = X[:64:8], [[1e6, 1e6]]
    alone = estimator(8, init=start).fit(X)
    joined = estimator(9, init=np.vstack([start, far])).fit(np.vstack([X, far]))
    assert joined.n_iter_ == alone.n_iter_ > 5
    assert joined.inertia_ == pytest.approx(alone.inertia_)


def test_long_sums():
    model = KMeans(1, init=[[0.3]]).fit(np.ones((20_000_000, 1), np.float32))
    assert (model.cluster_centers_[0, 0], model.inertia_) == (1, 0)


def test_centres_that_serve_nobody_are_moved(three_groups):
    model = KMeans(3, init=[[0, 0], [1e6, 0], [1e6, 0]]).fit(three_groups)
    assert len(set(model.labels_)) == 3


def test_junk_too_large_to_square(three_groups):
    X = np.vstack([three_groups, [[1.7e308, -1.7e308], [1e200, 0]]])
    labels = KMeans(3, n_outliers=2, random_state=0).fit_predict(X)
    assert naive.same_partition(labels, np.append(np.arange(300) // 100, [-1, -1]))
    with pytest.raises(ValueError, match="overflows"):
        KMeans(1).fit(X)


def test_restarts_keep_the_best_and_a_callable_gives_the_start():
    X = datasets.planted(1000, 2, 12).X
    costs = [
        KMeans(12, algorithm="lloyd", init="random", n_init=runs, random_state=0).fit(X).inertia_
        for runs in (1, "auto")
    ]
    assert costs[1] < costs[0]
    called = KMeans(12, algorithm="lloyd", init=lambda X, k, random_state: X[:k], n_init=1).fit(X)
    assert called.inertia_ == KMeans(12, init=X[:12]).fit(X).inertia_


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("effort", 0),
        ("effort", np.nan),
        ("tol", -1),
        ("max_iter", 0),
        ("n_init", "many"),
        ("algorithm", "full"),
        ("init", "forgy"),
        ("init", [[0.0, 0.0]]),
        ("init", np.full((3, 2), np.nan)),
    ],
)
def test_a_bad_parameter_is_named(three_groups, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        KMeans(3, **{name: value}).fit(three_groups)


def test_trimmed_cost():
    X, centers = [[0.0, 0], [3, 4], [6, 8], [99, 99]], [[0.0, 0]]
    assert trimmed_cost(X, centers, 1) == 125
    assert trimmed_cost(X, centers, 0.25, power=1) == 15
    assert trimmed_cost(X, centers, 2, 1, sample_weight=[1, 2, 3, 1]) == 30
    with pytest.raises(ValueError, match="power"):
        trimmed_cost(X, centers, 1, power=3)
    with pytest.raises(ValueError, match="columns"):
        trimmed_cost(X, [[0.0]], 1)


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_a_start_on_junk_whose_distances_overflow(estimator):
    far = np.finfo(float).max
    model = estimator(1, n_outliers=2, init=[[far]]).fit([[far], [far], [0.0], [1.0], [2.0]])
    assert model.labels_.tolist() == [-1, -1, 0, 0, 0]
    assert model.inertia_ == pytest.approx(2.0, rel=1e-4)


@pytest.mark.parametrize("scale", [1.1e-100, 0.1, 1.1e15, 1.1e100])
def test_the_scale_of_the_weights_keeps_no_sliver_of_junk(scale):
    for m in range(10, 100, 10):
        data = datasets.planted(1000, 2, 3, m)
        X = np.where(data.labels[:, None] < 0, 1e30 * data.X, data.X)
        model = KMeans(3, n_outliers=m / 1000, random_state=0)
        model.fit(X, sample_weight=np.full(1000, scale))
        assert naive.same_partition(model.labels_, data.labels)


def test_weights_whose_sum_overflows():
    with pytest.raises(ValueError, match="sum of sample_weight"):
        KMeans(1).fit([[0.0], [1.0]], sample_weight=[1e308, 1e308])


@pytest.mark.filterwarnings("ignore:.*tight group")
@pytest.mark.parametrize(("name", "power"), [("KMeans", 2), ("KMedian", 1), ("MiniBatchKMeans", 2)])
def test_a_clump_of_junk_nearly_as_heavy_as_a_cluster(name, power):
    """Judged by cost: where two clusters are close, a centre on the clump is the better answer."""
    for seed in range(30):
        data = datasets.planted(600, 2, 3, seed=seed)
        X = np.vstack([data.X, np.full((150, 2), 999999999.0)])
        model = getattr(fastclust, name)(3, n_outliers=150, random_state=seed).fit(X)
        assert model.inertia_ <= 1.01 * trimmed_cost(X, data.centers, 150, power)


def test_small_far_clusters_are_told_from_scattered_outliers():
    rng = np.random.default_rng(0)
    large, small = np.outer(20.0 * np.arange(5), [1, 0]), [[0, 300], [0, -300], [-300, 0]]
    centers = np.vstack([large, small])
    clean = centers.repeat([197_940] * 5 + [100] * 3, axis=0) + rng.normal(size=(990_000, 2))
    X = np.vstack([clean, rng.uniform(-1500, 1500, (10_000, 2))])
    costs = [KMeans(8, n_outliers=10_000, random_state=seed).fit(X).inertia_ for seed in range(20)]
    assert (np.array(costs) <= 1.01 * trimmed_cost(X, centers, 10_000)).sum() >= 19
