"""No method, no division into groups and no poor fit may lift a bound above the optimum."""

import functools
import itertools
import math
import threading

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import fastclust
from bench.datasets import features, known, planted
from fastclust import KMeans, KMedian, KMedoids, lower_bound
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.metrics.lookup import as_metric
from fastclust.solvers.bounds import methods, proof, through_rows
from fastclust.solvers.bounds.boxes import box_bound
from fastclust.solvers.bounds.dealing import deal, sum_of_groups
from fastclust.solvers.bounds.group import Group
from fastclust.solvers.bounds.methods import Method
from fastclust.solvers.bounds.pilot import Plan
from fastclust.solvers.bounds.semidefinite import Certificate, certified, semidefinite_bound
from fastclust_kernels.discrete.semidefinite import advance, enforce_triangles, reflect
from fastclust_kernels.runtime.threads import at_most
from reference.brute import best_columns, best_free, instance

FREE = {
    "semidefinite": (2, functools.partial(semidefinite_bound, budget=300)),
    "tilted": (2, functools.partial(through_rows.with_tilted_costs, passes=100)),
    "medians": (1, functools.partial(through_rows.with_own_candidates, math.sqrt(2), passes=100)),
    "boxes for means": (2, functools.partial(box_bound, budget=12)),
    "boxes for medians": (1, functools.partial(box_bound, budget=12)),
}


def hard_case(seed):
    """Seven rows that stand for nine: smooth, tied or heavy-tailed; huge, repeated or far off."""
    X, k, m = instance(seed, 7)[0], 1 + seed % 2, seed % 4
    if seed % 5 == 1 and m:
        X[0] = 1e100
    X[2] = X[3] if seed % 5 == 2 else X[2]
    repeats = np.array([1, 2, 1, 1, 1, 1, 2] if seed % 8 > 3 else [1] * 7)
    return X + 1e6 * (seed % 5 == 3), repeats, k, m


@functools.cache
def optimum(seed, power):
    X, repeats, k, m = hard_case(seed)
    return best_free((X - X[1]).repeat(repeats, axis=0), k, m, power)


@pytest.mark.parametrize("name", FREE)
def test_free_centres_whole_and_in_groups(name):
    (power, bound), shares = FREE[name], []
    for seed in range(8 if "boxes" in name else 24):
        X, repeats, k, m = hard_case(seed)
        # A power of two scales exactly, so that the weights are fractions with a known optimum.
        problem, best = Problem(InMemory(X, repeats / 8), k, m / 8, power), optimum(seed, power) / 8
        poor = problem.evaluate(X[1 : 1 + k] + 0.1)
        shares.append(Group.uncapped(problem, poor.centers).bounded_by(bound) / best)
        price = poor.cut.threshold**power * (0.3, 1, 3)[seed % 3]
        plan = Plan(Method(bound, 4, 0, 0.0), 1.0, price)
        assert 0 <= proof._in_groups(problem, poor, plan) <= best
    assert max(shares) <= 1
    assert np.median(shares) > 0.6


@pytest.mark.parametrize(("estimator", "power"), [(KMeans, 2), (KMedian, 1)])
def test_poor_fits_with_rows_of_no_weight(estimator, power):
    for seed in range(4):
        X, k, m = instance(seed, 7)[0], 1 + seed % 2, seed % 4
        repeats = np.array([2, 0, 1, 1, 1, 1, 2])
        poor = estimator(k, n_outliers=m, init=X[2 : 2 + k], max_iter=1)
        bound = lower_bound(poor.fit(X, sample_weight=repeats), X, repeats, budget=100)
        assert 0.8 <= bound / best_free(X.repeat(repeats, axis=0), k, m, power) <= 1


@pytest.mark.parametrize("seed", range(6))
def test_any_certificate_bounds_the_gain_of_every_clustering(seed):
    rng, n, k = np.random.default_rng(seed), 6, 2
    X, weights = rng.normal(size=(n, 2)), rng.uniform(0.2, 3, n)
    roots = np.sqrt(weights)
    costs = np.outer(roots, roots) * cdist(X, X, "sqeuclidean") / 2
    prices, state = rng.uniform(-1, 3, n).astype("f4"), -rng.exponential(seed, (n, n)).astype("f4")
    multipliers = rng.exponential(0.1 * seed, (n, 3)) * rng.integers(2, size=(n, 3))
    certificate = Certificate(prices, state, rng.integers(n, size=(n, 3, 2)), multipliers)

    def gain(rows):
        w = weights[rows]
        return w @ (prices[rows] - np.square(X[rows] - w @ X[rows] / w.sum()).sum(axis=1))

    labellings = map(np.array, itertools.product(range(-1, k), repeat=n))
    best = max(sum(gain(each == c) for c in range(k) if c in each) for each in labellings)
    assert best <= certified(costs, roots, k, certificate)


def test_the_kernels_of_a_step_match_numpy():
    rng, n = np.random.default_rng(0), 37
    roots, prices = rng.uniform(0.5, 2, (2, n)).astype("f4")
    state, target, costs = ((a + a.T).astype("f4") for a in rng.normal(-0.5, 1, (3, n, n)))

    def primal():
        return np.maximum(state + np.outer(roots, roots) * (prices[:, None] + prices) / 2, 0)

    expected = state + 1.7 * (target - primal())
    advance(roots, prices, target, state)
    assert state == pytest.approx(expected, abs=1e-5)
    slopes = np.maximum((primal() > 0) @ roots**2, roots**2)
    expected = np.minimum(prices + (roots - primal() @ roots) / roots / slopes, -0.2)
    reflect(costs, roots, np.full(n, -0.2, "f4"), state, prices, target)
    assert prices == pytest.approx(expected, abs=1e-5)
    assert target == pytest.approx(2 * primal() - state - costs, abs=1e-5)

    corners, multipliers = np.zeros((n, 2, 2), np.int32), np.zeros((n, 2))
    total, expected = state + costs, costs.astype(float)
    enforce_triangles(roots, prices, 1, corners, multipliers, state, costs)
    for (i, place), multiplier in np.ndenumerate(multipliers):
        j, h = corners[i, place]
        for a, b, sign in ((i, j, 1), (i, h, 1), (j, h, -1), (i, i, -1)):
            np.add.at(expected, ([a, b], [b, a]), sign * multiplier / 2 / roots[a] / roots[b])
    assert multipliers.min() >= 0 < multipliers.max()
    assert costs == pytest.approx(expected, abs=1e-4)
    assert state + costs == pytest.approx(total, abs=1e-4)


@pytest.fixture
def small_groups(monkeypatch):
    """Treat a hundred rows as large data, in several batches."""
    monkeypatch.setattr(methods, "_LISTED_ROWS", 20)
    monkeypatch.setattr(methods, "_SEMIDEFINITE_ROWS", (20, 40))
    monkeypatch.setattr(proof, "_BATCH_ROWS", 50)


@pytest.mark.parametrize(
    ("metric", "share"),
    [("euclidean", 0.8), ("manhattan", 0.55), ("cosine", 0.2), ("precomputed", 0.9)],
)
def test_a_medoid_outside_a_group_still_counts(small_groups, metric, share):
    """In many columns, the one row at the middle serves far better than any other."""
    X = np.random.default_rng(0).normal(size=(120, 200)) + 0.5
    X[7] = 0.5
    D = cdist(X, X, {"manhattan": "cityblock", "precomputed": "euclidean"}.get(metric, metric))
    X = D if metric == "precomputed" else X
    model = KMedoids(1, n_outliers=2, metric=metric, random_state=0).fit(X)
    best = best_columns(D, 1, np.ones(120), 2)
    assert share * best <= lower_bound(model, X, budget=100) <= best


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
@pytest.mark.parametrize("power", [1, 2])
def test_stretched_costs_hold_for_medoids_of_all_rows(small_groups, metric, power):
    for seed in range(6):
        (X, weights), k, m = instance(seed * 4, 50), 1 + seed % 2, seed % 4
        problem = Problem(InMemory(X + 0.5, weights), k, m, power, as_metric(metric))
        D = problem.metric.distances(X + 0.5, X + 0.5)[:, weights > 0] ** power
        ways = methods.methods_for(problem, True, 50)
        bound = proof.proved_bound(problem, problem.evaluate(X[:k] + 0.5), ways)
        assert 0 <= bound <= best_columns(D, k, weights, m)


def test_outliers_that_all_fall_in_one_group(monkeypatch):
    X = np.vstack([np.random.default_rng(0).normal(size=(6, 3)), 1e9 * np.eye(3)])
    hands = [(np.array([0, 6, 7, 8]), np.ones(4)), (np.arange(1, 6), np.ones(5))]
    monkeypatch.setattr("fastclust.solvers.bounds.dealing.deal", lambda *_: hands)
    for power, bound in FREE.values():
        problem, best = Problem(InMemory(X), 1, 3.0, power), best_free(X, 1, 3, power)
        for price in (0.5, 3, 1e3, 1e30):
            plan = Plan(Method(bound, 4, 0, 0.0), 1.0, price)
            assert proof._in_groups(problem, problem.evaluate(X[:1]), plan) <= best


def test_batches_and_groups_use_each_weight_exactly_once(small_groups):
    X, centers, _ = planted(503, 3, 4, imbalance=80)
    weights = np.random.default_rng(0).lognormal(0, 2, 503) * (np.arange(503) % 7 > 0)
    used, shared = np.zeros(503), 0
    for batch in proof._batches(Problem(InMemory(X, weights), 4), 30):
        hands = deal(Group.uncapped(batch, centers), 30)
        shared += sum(len(rows) for rows, _ in hands) - batch.data.shape[0]
        for rows, parts in hands:
            np.add.at(used, batch.sources(rows), parts)
    assert shared > 0
    assert used == pytest.approx(weights, rel=1e-14)


@pytest.mark.parametrize(("estimator", "share"), [(KMeans, 0.95), (KMedian, 0.75)])
def test_groups_are_close_and_do_not_depend_on_threads(monkeypatch, estimator, share):
    monkeypatch.setattr(methods, "_LISTED_ROWS", 500)
    X = planted(1500, 12, 3, 15, imbalance=40).X
    model = estimator(3, n_outliers=15, random_state=0).fit(X)
    bound = lower_bound(model, X, budget=100)
    assert share * model.inertia_ <= bound <= model.inertia_
    with at_most(1):
        assert lower_bound(model, X, budget=100) == bound


@pytest.mark.parametrize(("estimator", "d"), [(KMeans, 2), (KMedian, 2), (KMeans, 12)])
def test_a_huge_outlier_does_not_spoil_its_group(monkeypatch, estimator, d):
    monkeypatch.setattr(methods, "_LISTED_ROWS", 300)
    X = planted(600, d, 2, 6).X
    X[0] = 1e300
    model = estimator(2, n_outliers=7, random_state=0).fit(X)
    assert 0.85 * model.inertia_ <= lower_bound(model, X, budget=100) <= model.inertia_


def test_an_interrupt_stops_every_group():
    X, centers, _ = planted(400, 2, 2)
    started = []

    def endless_after_the_first(group):
        started.append(group)
        while group.problem.source_rows[0] != first:
            group.check_in()
        return 1.0

    def interrupt(*_):
        raise KeyboardInterrupt

    whole = Group.uncapped(Problem(InMemory(X), 2, report=interrupt), centers)
    first = deal(whole, 4)[0][0][0]
    with pytest.raises(KeyboardInterrupt):
        sum_of_groups(whole, Method(endless_after_the_first, 4, 0, 0.0))
    assert len(started) < 100
    assert not any(thread.name.startswith("fastclust-bound") for thread in threading.enumerate())


def test_published_optima_of_small_sets(shared_data):
    """The benchmark ``certificates`` checks all of them."""
    for file, k, m, value in known("kmeans"):
        if "iris" in file or "ruspini" in file:
            problem = Problem(InMemory(X := features(file)), k, m)
            centers = KMeans(k, random_state=0).fit(X).cluster_centers_
            assert (
                0.95 * value <= semidefinite_bound(Group.uncapped(problem, centers), 1000) <= value
            )


def test_distances_whose_squares_underflow_prove_nothing_false():
    tiny = [-1.9129307162715285e-159, 1.6500256431269192e-159, 4.220795384997075e-160]
    X, weights = np.array([*tiny, 1, 2, 3, 4, 5])[:, None], np.ones(8)
    model = fastclust.KMedoids(1, n_outliers=5, random_state=0).fit(X, sample_weight=weights)
    assert fastclust.lower_bound(model, X, weights, budget=300) <= tiny[1] - tiny[0]


def test_the_bound_allows_for_the_hair_that_a_fit_drops_beyond_a_huge_m():
    X, weights = np.arange(4.0)[:, None], np.array([3e11, 0.1, 56343485397.0, 43656514603.1])
    model = fastclust.KMedoids(1, n_outliers=10**11, random_state=0).fit(X, sample_weight=weights)
    assert fastclust.lower_bound(model, X, weights, budget=300) <= model.inertia_
