"""Simulated annealing and the genetic algorithm."""

import itertools

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from bench import datasets
from fastclust import AnnealedKMeans, GeneticKMeans, KMeans
from fastclust.data import UNIT_WEIGHTS
from fastclust.solvers.genetic import select
from fastclust_kernels.arrays import frozen
from fastclust_kernels.search.anneal import jump, wander
from fastclust_kernels.search.mutate import mutate

both = pytest.mark.parametrize("Method", [AnnealedKMeans, GeneticKMeans])


def summarised(X, weights, labels, k):
    sizes = np.bincount(labels, weights, k)
    means = np.array([(weights * (labels == j)) @ X for j in range(k)]) / sizes[:, None]
    return sizes, means, weights @ ((X - means[labels]) ** 2).sum(axis=1)


def table(X, centers):
    return np.linalg.norm(X[:, None] - centers, axis=2)


@pytest.fixture
def state():
    """Weighted rows, and a fixed point of Lloyd's iteration on them."""
    rng = np.random.default_rng(0)
    X, weights = frozen(rng.normal(size=(200, 5))), frozen(rng.uniform(0.5, 2, 200))
    model = KMeans(6, algorithm="lloyd", tol=0, random_state=0).fit(X, sample_weight=weights)
    return rng, X, weights, model.labels_


def test_a_jump_is_priced_like_a_full_lloyd_step(state):
    rng, X, weights, labels = state
    sizes, centers, cost = summarised(X, weights, labels, 6)
    first = table(X, centers).min(axis=1)
    movers, targets = rng.integers(6, size=10), 0.7 * X[:10]
    for offer in range(10):
        moved = centers.copy()
        moved[movers[offer]] = targets[offer]
        _, means, after = summarised(X, weights, table(X, moved).argmin(axis=1), 6)
        allowances = np.full(10, -np.inf)
        for slack, expected in ((-1e-6, -1), (1e-6, offer)):
            allowances[offer], out = after - cost + slack, centers.copy()
            position, price = jump(
                X, weights, labels, first, np.inf, sizes, movers, targets, allowances, out
            )
            assert position == expected
            np.testing.assert_allclose(out, centers if expected < 0 else means, atol=1e-12)
        assert price == pytest.approx(after - cost)


def test_a_jump_leaves_far_rows_out_of_its_means():
    X = frozen(np.array([[0.0], [1.0], [10.0], [11.0], [1e200]]))
    labels, first = np.array([0, 0, 1, 1, 1], np.int32), np.array([0.5] * 4 + [np.inf])
    centers = np.array([[0.5], [10.5]])
    offer = np.array([1]), np.array([[10.0]]), np.array([1.0])
    _, price = jump(X, UNIT_WEIGHTS, labels, first, 3.0, np.array([2.0, 2.0]), *offer, centers)
    assert centers.ravel().tolist() == [0.5, 10.5] and price == 0


def test_wandering_rows_keep_means_and_cost_exact(state):
    rng, X, weights, labels = state
    sizes, means, cost = summarised(X, weights, labels, 6)
    rows, offers = rng.integers(200, size=5000), rng.integers(6, size=5000, dtype=np.int32)
    moves, change = wander(X, weights, rows, offers, rng.exponential(3, 5000), labels, sizes, means)
    expected = summarised(X, weights, labels, 6)
    np.testing.assert_allclose(sizes, expected[0])
    np.testing.assert_allclose(means, expected[1], atol=1e-12)
    assert 100 < moves < 4000 and cost + change == pytest.approx(expected[2])


def test_wandering_rows_follow_the_boltzmann_distribution():
    rng, X, ones = np.random.default_rng(0), frozen(np.array([[0.0], [1], [2], [4]])), np.ones(4)
    states = list(itertools.product((0, 1), repeat=4))[1:-1]
    chances = np.exp([-summarised(X, ones, np.array(s), 2)[2] / 3.0 for s in states])
    labels, visits = np.array(states[0], np.int32), np.zeros(len(states))
    sizes, means, _ = summarised(X, ones, labels, 2)
    draws = rng.integers(4, size=(6000, 30)), rng.integers(2, size=(6000, 30), dtype=np.int32)
    for draw in zip(*draws, rng.exponential(3.0, (6000, 30)), strict=True):
        wander(X, UNIT_WEIGHTS, *draw, labels, sizes, means)
        visits[states.index(tuple(labels))] += 1
    np.testing.assert_allclose(visits / 6000, chances / chances.sum(), atol=0.02)


def test_mutation_against_numpy(state):
    rng, X, weights, labels = state
    sizes, means, _ = summarised(X, weights, labels, 6)
    rows, uniforms, expected = rng.permutation(200)[:40], rng.random(40), labels.copy()
    for i, uniform in zip(rows, uniforms, strict=True):
        distances = table(X[[i]], summarised(X, weights, expected, 6)[1])[0]
        ends = np.cumsum(distances.max() - distances)
        expected[i] = np.searchsorted(ends, uniform * ends[-1], "right")
    mutate(X, weights, rows, uniforms, labels, sizes, means)
    assert (expected != labels).any()
    np.testing.assert_allclose(means, summarised(X, weights, expected, 6)[1], atol=1e-12)


def test_selection_favours_low_costs_at_any_scale():
    for scale in (1e-200, 1.0, 1e200):
        chosen = select(scale * np.array([3.0, 1, 2, 9]), 4000, np.random.default_rng(0))
        counts = np.bincount(chosen, minlength=4)
        assert counts[1] > counts[2] > counts[0] > counts[3] == 0
    assert set(select(np.ones(3), 100, np.random.default_rng(0))) == {0, 1, 2}


@both
def test_tiny_problems_reach_the_optimum(Method):
    rng = np.random.default_rng(0)
    options = np.array(list(itertools.product(range(-1, 3), repeat=7)))
    members = (options[(options < 0).sum(axis=1) == 1][:, :, None] == np.arange(3)).astype(float)
    for seed in range(6):
        X = rng.normal(size=(7, 2))
        sums = np.einsum("lik,ic->lkc", members, X)
        explained = ((sums**2).sum(axis=2) / np.maximum(members.sum(axis=1), 1)).sum(axis=1)
        best = (members.sum(axis=2) @ (X**2).sum(axis=1) - explained).min()
        assert Method(3, n_outliers=1, random_state=seed).fit(X).inertia_ == pytest.approx(best)


@both
def test_a_bad_start_is_escaped_among_junk(Method):
    data = datasets.planted(2000, 4, 12, 40)
    init = data.X[data.labels == 0][:12]
    model = Method(12, n_outliers=0.02, init=init, random_state=0).fit(data.X)
    assert adjusted_rand_score(data.labels, model.labels_) == 1


@both
def test_the_unit_of_length_changes_nothing(Method):
    X = np.random.default_rng(0).normal(size=(150, 3))
    plain, scaled = (Method(7, random_state=0).fit(X * unit) for unit in (1, 2.0**-30))
    np.testing.assert_array_equal(plain.labels_, scaled.labels_)
    assert len(plain.history_) == len(scaled.history_)


@both
def test_published_sets_cost_less_than_from_plus_plus(Method, shared_data):
    for row in datasets.known("kmeans"):
        if row.k == 30:
            X = datasets.features(row.file)
            plain = [
                KMeans(30, algorithm="lloyd", random_state=s).fit(X).inertia_ for s in range(5)
            ]
            assert Method(30, random_state=0).fit(X).inertia_ < min(*plain, 1.02 * row.value)


def test_annealing_goes_uphill_while_hot_and_never_when_frozen():
    X = np.random.default_rng(0).uniform(size=(400, 2))
    hot, frozen_ = (AnnealedKMeans(12, temperature=t, random_state=0).fit(X) for t in (1.0, 0.0))
    for move in ("jump", "row"):
        _, temperatures, acceptance, costs = zip(
            *(stage for stage in hot.history_ if stage.move == move), strict=True
        )
        assert (np.diff(temperatures) < 0).all() and max(costs) > 1.01 * hot.inertia_
        assert sum(acceptance[:5]) > 5 * sum(acceptance[-5:])
    assert hot.inertia_ <= min(stage.cost for stage in hot.history_) * (1 + 1e-6)
    assert (np.diff([stage.cost for stage in frozen_.history_]) < 1e-6).all()


@pytest.mark.parametrize("jump_rate", [0.0, 1.0])
def test_each_mutation_improves_the_population_and_the_best_survives(jump_rate):
    X = np.random.default_rng(0).uniform(size=(400, 2))
    options = {"n_generations": 15, "max_no_improvement": None, "jump_rate": jump_rate}
    model = GeneticKMeans(20, init=X[:20], **options, random_state=0).fit(X)
    best = [generation.best for generation in model.history_]
    unmutated = clone(model).set_params(jump_rate=0.0, mutation_rate=0.0).fit(X)
    assert len(best) == 16 and (np.diff(best) <= 0).all()
    assert model.inertia_ < unmutated.inertia_ * (1 - 1e-3)


@pytest.mark.parametrize(
    ("Method", "name", "value"),
    [
        (AnnealedKMeans, "cooling", 1.0),
        (AnnealedKMeans, "temperature", -1.0),
        (GeneticKMeans, "population_size", 1),
        (GeneticKMeans, "population_size", 10**12),
        (GeneticKMeans, "mutation_rate", 2.0),
    ],
)
def test_bad_parameters_are_named(three_groups, Method, name, value):
    with pytest.raises(ValueError, match=name):
        Method(3, **{name: value}).fit(three_groups)


def test_a_schedule_that_would_take_days_is_refused(three_groups):
    with pytest.raises(ValueError, match="Lower effort or cooling"):
        AnnealedKMeans(3, effort=1e6, cooling=0.9999).fit(three_groups)


@both
def test_many_rows_of_many_columns_cost_less_than_the_default_fit(Method):
    X = datasets.overlapping(9000, 200, 40)
    assert Method(32, random_state=0).fit(X).inertia_ < KMeans(32, random_state=0).fit(X).inertia_
