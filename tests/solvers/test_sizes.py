"""Limits on the clusters' sizes, alone and with outliers, weights and pairs."""

import itertools

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from bench.datasets import overlapping, planted
from fastclust import ConstrainedKMeans, KMeans
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.links import BudgetExhaustedError, ImpossibleConstraintsError
from fastclust.solvers.constrained import sized
from fastclust.solvers.constrained.balancing import balanced
from fastclust.solvers.constrained.sizes import Sizes
from reference.transport import least_transport_cost, squared_distances

pytestmark = pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning")


UNEVEN = [3] * 48 + [3.5] + [0] * 251


def loads(model, weights=None):
    return np.bincount(model.labels_ + 1, weights, model.n_clusters + 1)[1:]


def row_costs(model, X):
    k = model.n_clusters
    return squared_distances(X, model.cluster_centers_, k + 1)[np.arange(len(X)), model.labels_]


def best_for_centers(model, X, weights=None, whole=False):
    k, m = model.n_clusters, model.n_outliers_
    lower, upper = [model.size_min or 0] * k + [m], [model.size_max or np.inf] * k + [m]
    table = squared_distances(X, model.cluster_centers_, k + 1)
    weights = np.ones(len(X)) if weights is None else weights
    return least_transport_cost(table, weights, lower, upper, whole)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_limits_hold_and_the_assignment_is_optimal_for_its_centres(dtype):
    rng = np.random.default_rng(0)
    for seed in range(30):
        n, k, m = int(rng.integers(40, 150)), int(rng.integers(2, 9)), int(seed % 2 * 7)
        X = (1e3 * (seed % 5 == 0) + rng.standard_t(2, (n, 2)).round(seed % 3)).astype(dtype)
        least, most = (n - m) // k, -(-(n - m) // k)
        lower, upper = [(least, most), (None, most + 2), (least - 2, None)][rng.integers(3)]
        model = ConstrainedKMeans(
            k, size_min=lower, size_max=upper, n_outliers=m, n_init=1, random_state=seed,
            max_iter=[1, 300][seed % 4 > 0],
        ).fit(X)  # fmt: skip
        assert (lower or 1) <= loads(model).min() and loads(model).max() <= (upper or n)
        assert (model.labels_ < 0).sum() == m and model.cluster_centers_.dtype == dtype
        assert model.inertia_ == pytest.approx(row_costs(model, X).sum(), rel=1e-9)
        assert model.inertia_ == pytest.approx(best_for_centers(model, X), rel=1e-9)


@pytest.mark.parametrize("init", ["k-means++", "array"])
def test_samples_lead_to_an_optimal_assignment_of_all_rows(monkeypatch, init):
    monkeypatch.setattr(sized, "_LEAST_ROWS", 50)
    monkeypatch.setattr(sized, "_CLUSTER_ROWS", 1)
    X = overlapping(900, 3, 6)
    init = X[:6] if init == "array" else init
    model = ConstrainedKMeans(6, size_min=140, size_max=155, n_outliers=9, init=init, tol=0).fit(X)
    assert model.inertia_ == pytest.approx(best_for_centers(model, X), rel=1e-9)
    means = [X[model.labels_ == j].mean(axis=0) for j in range(6)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-9)


def test_tiny_problems_against_brute_force():
    rng, table = np.random.default_rng(1), np.array(list(itertools.product(range(3), repeat=9)))
    members = (table[:, :, None] == np.arange(3)).astype(float)
    members, excess = members[(members.sum(axis=1) == 3).all(axis=1)], []
    for seed in range(20):
        X = rng.normal(size=(9, 2))
        best = (X**2).sum() - (np.einsum("lik,ic->lkc", members, X) ** 2).sum(axis=(1, 2)).max() / 3
        excess.append(
            ConstrainedKMeans(3, size_max=3, random_state=seed).fit(X).inertia_ / best - 1
        )
    assert min(excess) > -1e-9 and np.mean(np.array(excess) < 1e-9) >= 0.9


def test_limits_that_do_not_bind_change_nothing(three_groups):
    model = ConstrainedKMeans(3, size_min=1, size_max=200, random_state=0).fit(three_groups)
    np.testing.assert_array_equal(
        model.labels_, KMeans(3, random_state=0).fit_predict(three_groups)
    )


def test_centres_go_where_the_rows_are():
    """Each far-apart group needs one centre for every 50 rows, however tight it is."""
    rng, counts = np.random.default_rng(0), [400, 50, 150, 50, 100]
    truth = np.repeat(np.arange(5), counts)
    X = (
        100 * np.eye(5)[truth]
        + rng.normal(size=(750, 5)) * np.array([0.1, 3, 1, 3, 2])[truth, None]
    )
    for seed in range(3):
        labels = ConstrainedKMeans(15, size_max=50, n_init=1, random_state=seed).fit_predict(X)
        assert all(len(set(truth[labels == j])) == 1 for j in range(15))


def test_a_small_far_group_keeps_its_only_centre():
    """That centre has no price and little cost, but its rows have nowhere else to go."""
    rng, counts = np.random.default_rng(0), [230] * 4 + [8] * 12 + [50] * 4
    truth = np.repeat(np.arange(20), counts)
    spreads = np.repeat([0.1, 0.1, 5.0], [4, 12, 4])[truth, None]
    X = 1000 * np.eye(20)[truth] + spreads * rng.normal(size=(len(truth), 20))
    for seed in range(5):
        labels = ConstrainedKMeans(28, size_max=100, n_init=1, random_state=seed).fit_predict(X)
        assert all(len(set(truth[labels == j])) == 1 for j in range(28))


@pytest.mark.parametrize("sizes", [Sizes(0, 55), Sizes(45, np.inf)])
def test_balancing_brings_the_nearest_rows_close_to_the_limits(sizes):
    X = np.random.default_rng(0).lognormal(size=(5000, 2))
    problem, centers = Problem(as_data(X), 100), KMeans(100, random_state=0).fit(X).cluster_centers_
    before, after = (
        sizes.misfit(problem.evaluate(found).sizes).sum()
        for found in (centers, balanced(problem, centers, sizes, np.random.default_rng(0)))
    )
    assert before > 1500 and after < before / 2


def test_far_rows_are_the_outliers_and_only_nearest_centers_ignores_the_limits():
    data = planted(600, 2, 3, imbalance=2)
    X = np.vstack([data.X, [[1e15, 0], [0, 1e200], [-9e3, 9e3]]])
    model = ConstrainedKMeans(3, size_max=200, n_outliers=3, random_state=0).fit(X)
    assert (model.labels_[600:] == -1).all() and (loads(model) == 200).all()
    nearest = squared_distances(data.X, model.cluster_centers_, 3).argmin(axis=1)
    np.testing.assert_array_equal(model.nearest_centers(data.X)[1][:, 0], nearest)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert (nearest != model.labels_[:600]).any()


@pytest.mark.parametrize("distinct", [1, 2, 7])
def test_equal_rows_are_shared_among_clusters(distinct):
    X = np.random.default_rng(0).integers(distinct, size=(30_000, 1)).astype(float)
    model = ConstrainedKMeans(5, size_max=5990, n_outliers=50, n_init=1, random_state=0).fit(X)
    assert (loads(model) == 5990).all()
    values, counts = np.unique(X, return_counts=True)
    assert model.inertia_ == pytest.approx(row_costs(model, X).sum())
    assert model.inertia_ == pytest.approx(best_for_centers(model, values[:, None], 1.0 * counts))


def test_weighted_limits_hold_at_nearly_the_least_cost():
    rng, excess = np.random.default_rng(2), []
    for seed in range(6):
        X = rng.normal(size=(36, 2)) * rng.uniform(0.3, 2, (36, 1))
        weights = rng.integers(1, 9, 36) * 1.0 if seed % 2 else rng.uniform(0.1, 1, 36) * 1e-3
        mean = weights.sum() / 4
        model = ConstrainedKMeans(4, size_min=0.9 * mean, size_max=1.04 * mean, random_state=seed)
        sizes = loads(model.fit(X, sample_weight=weights), weights)
        assert 0.9 * mean <= sizes.min() and sizes.max() <= 1.04 * mean
        assert model.inertia_ == pytest.approx(weights @ row_costs(model, X), rel=1e-9)
        excess.append(model.inertia_ / best_for_centers(model, X, weights, whole=True) - 1)
    assert min(excess) > -1e-3 and np.mean(excess) < 0.005


@pytest.mark.parametrize("weight", [3.0, 1 / 90])
def test_equal_weights_are_assigned_optimally_with_their_outliers(weight):
    for seed in range(8):
        X = np.random.default_rng(seed).standard_cauchy((90, 2))
        limits = {"size_min": 12.2 * weight, "size_max": 17.8 * weight}
        model = ConstrainedKMeans(5, **limits, n_outliers=0.2, n_init=1, random_state=seed)
        model.fit(X, sample_weight=np.full(90, weight))
        table = squared_distances(X, model.cluster_centers_, 6)
        best = least_transport_cost(table, np.ones(90), [13] * 5 + [18], [17] * 5 + [18])
        assert model.inertia_ == pytest.approx(weight * best, rel=1e-9)


def test_weighted_equal_rows_are_packed_among_equal_centres():
    for seed in range(40, 60):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 2)) * (rng.random((60, 1)) < 0.3) + 0.1
        weights = rng.uniform(0.5, 1, 60)
        lower = weights.sum() / 10 / 1.25
        model = ConstrainedKMeans(10, size_min=lower, n_init=1, budget=10**7, random_state=seed)
        assert loads(model.fit(X, sample_weight=weights), weights).min() >= lower


def test_planted_limits_are_met_with_weights_outliers_and_pairs():
    """The limits and pairs come from a hidden labelling, so they can be met."""
    rng = np.random.default_rng(3)
    for seed in range(48):
        n, k, m = 72, int(rng.choice([2, 3, 4, 6])), 4 * (seed % 2)
        X, hidden = rng.standard_t(3, (n, 2)).round(seed % 5), rng.permutation(n) % k
        weights = [np.ones(n), rng.integers(4, size=n) * 1.0, rng.uniform(0.2, 2, n)][seed % 3]
        pairs = rng.permuted(np.tile(np.arange(n), (rng.choice([0, 8, 30]), 1)), axis=1)[:, :2]
        same = hidden[pairs[:, 0]] == hidden[pairs[:, 1]]
        must, cannot, sizes = pairs[same], pairs[~same], np.bincount(hidden, weights)
        lower, upper = sizes.min() - m, sizes.max()
        model = ConstrainedKMeans(
            k, size_min=lower, size_max=upper, n_outliers=m, n_init=1, random_state=seed
        )
        labels = model.fit_predict(X, sample_weight=weights, must_link=must, cannot_link=cannot)
        assert (labels[must[:, 0]] == labels[must[:, 1]]).all()
        assert (labels[cannot[:, 0]] != labels[cannot[:, 1]]).all()
        sliver = m - weights[labels < 0].sum()  # what one kept row loses
        assert -1e-9 <= sliver < weights.max() and loads(model, weights).min() >= lower - 1e-9
        assert np.maximum(loads(model, weights) - upper, 0).sum() <= sliver + 1e-9
        costs = row_costs(model, X)
        assert -1e-9 <= weights @ costs - model.inertia_ <= sliver * costs.max() + 1e-9


def test_free_rows_are_optimal_beside_the_linked_ones():
    X = overlapping(200, 2, 4)
    must, cannot = np.arange(20).reshape(10, 2), np.arange(20, 40).reshape(10, 2)
    model = ConstrainedKMeans(4, size_max=50, random_state=0)
    labels = model.fit_predict(X, must_link=must, cannot_link=cannot)
    room = 50 - np.bincount(labels[:40], minlength=4)
    table = squared_distances(X[40:], model.cluster_centers_, 4)
    best = least_transport_cost(table, np.ones(160), 0, room)
    assert row_costs(model, X)[40:].sum() == pytest.approx(best, rel=1e-9)


def test_every_row_may_be_linked():
    data = planted(240, 2, 4, imbalance=3)
    must = np.argsort(data.labels, kind="stable").reshape(-1, 2)
    labels = ConstrainedKMeans(4, size_max=60, random_state=0).fit_predict(data.X, must_link=must)
    assert (np.bincount(labels) == 60).all() and (labels[must[:, 0]] == labels[must[:, 1]]).all()
    assert adjusted_rand_score(data.labels, labels) > 0.5


@pytest.mark.parametrize(
    ("limits", "given", "message"),
    [
        ({"size_max": 99}, {}, "Raise size_max to 100 or more"),
        ({"size_max": 99.5, "n_outliers": 2}, {}, "298 rows beside the outliers"),
        ({"size_min": 100, "n_outliers": 1}, {}, "Lower size_min to 99 or less"),
        ({"size_min": 90, "size_max": 80}, {}, "size_min=90 is above size_max=80"),
        ({"size_max": 150}, {"sample_weight": np.full(300, 2)}, "a weight of 600"),
        ({"size_max": 400}, {"sample_weight": [1] * 299 + [401]}, "row 299 weighs 401"),
        ({"size_max": 100}, {"must_link": [(5, i) for i in range(101)]}, "to row 0 weigh 101"),
        ({"size_min": 1}, {"sample_weight": [5, 6] + [0] * 298}, "only 2 rows"),
        ({"size_max": 50}, {"sample_weight": UNEVEN}, "17 or more, .* at least 51"),
        ({"size_min": 49}, {"sample_weight": UNEVEN}, "16 or fewer, .* at most 48.5"),
        ({"size_max": 9.95, "n_outliers": 1 / 150}, {"sample_weight": [0.1] * 300}, "to 10 or"),
    ],
)
def test_impossible_limits_are_refused_with_the_reason(three_groups, limits, given, message):
    with pytest.raises(ImpossibleConstraintsError, match=message):
        ConstrainedKMeans(3, **limits).fit(three_groups, **given)


@pytest.mark.parametrize("name", ["size_min", "size_max"])
@pytest.mark.parametrize("value", [-1, 0.4, np.nan, "100", True, [100, 100, 100]])
def test_bad_limits_are_refused_by_name(three_groups, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        ConstrainedKMeans(3, **{name: value}).fit(three_groups)


def test_rows_that_cannot_be_packed_raise_and_leave_no_model():
    model = ConstrainedKMeans(2, size_max=5, budget=10**4)
    with pytest.raises(BudgetExhaustedError, match="heaviest weighs 3"):
        model.fit([[0.0], [1.0], [2.0], [3.0]], sample_weight=[3, 3, 3, 1])
    assert not hasattr(model, "labels_")


def test_a_wide_group_is_not_dropped_in_place_of_farther_rows(three_groups):
    X = np.vstack([three_groups[:250], [[1e4, 0], [0, -1e4]]])
    model = ConstrainedKMeans(3, size_max=84, n_outliers=2, random_state=0)
    labels = model.fit_predict(X, must_link=[(0, 100), (110, 210)])
    assert np.flatnonzero(labels < 0).tolist() == [250, 251] and loads(model).max() == 84
