import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bench.datasets import features, planted
from fastclust import SubsetKMeans, trimmed_cost
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete import enumeration
from fastclust.solvers.subset.algorithm import draw_candidates
from reference.brute import best_columns, best_free, instance


def unpolished(k, **parameters):
    return SubsetKMeans(k, **{"polish": False, "random_state": 0, **parameters})


@pytest.mark.parametrize("seed", range(36))
def test_returns_the_best_subset_of_its_candidates(seed):
    (X, weights), k, m = instance(seed, 40), 1 + seed % 4, seed % 5
    model = unpolished(k, n_outliers=m, n_candidates=13, random_state=seed)
    model.fit(X, sample_weight=weights)
    table = cdist(X, X[model.candidate_indices_], "sqeuclidean")
    assert model.inertia_ == pytest.approx(best_columns(table, k, weights, m), rel=1e-10)
    assert set(model.medoid_indices_) <= set(model.candidate_indices_)
    assert weights[model.candidate_indices_].all()
    assert np.array_equal(model.cluster_centers_, X[model.medoid_indices_])
    assert model.guarantee_["complete"] and model.guarantee_["gap"] == 0


@pytest.mark.parametrize("seed", range(36))
def test_enumeration_needs_no_good_start_and_its_bound_holds_at_any_budget(seed):
    """Random tables have wide Lagrangian gaps, so these runs branch, pause and resume."""
    rng, k, m = np.random.default_rng(seed), 2 + seed % 4, seed % 5
    table = rng.random((40, 14)) if seed % 2 else 1.0 * rng.integers(0, 9, (40, 14))
    weights = instance(seed, 40)[1]
    problem, best = Problem(as_data(table, weights), k, m), best_columns(table, k, weights, m)
    for budget in (1, 30, 350, 10**9):
        found = enumeration.best_columns(problem, table, np.arange(k), budget)
        assert found.bound <= best * (1 + 1e-10)
        assert found.cost == pytest.approx(best_columns(table[:, found.columns], k, weights, m))
    assert found.bound == found.cost == pytest.approx(best, rel=1e-10)


def test_stays_within_six_plus_epsilon_of_the_optimum():
    for case in range(6):
        X = instance(case, 9)[0]
        X[0] += 100
        best = best_free(X, 2, 1, power=2)
        for seed in range(10):
            model = unpolished(2, n_outliers=1, n_candidates=6, random_state=seed).fit(X)
            assert best * (1 - 1e-9) <= model.inertia_ <= 7 * best


def test_draws_are_uniform_and_then_by_squared_distance():
    X, rng = np.array([[0.0], [1.0], [3.0]]), np.random.default_rng(0)
    problem, counts = Problem(as_data(X), 1, 1.0), np.zeros((3, 3))
    for _ in range(1500):
        counts[tuple(draw_candidates(problem, 2, False, rng)[0])] += 1
    squares = (X - X.T) ** 2
    assert counts / 1500 == pytest.approx(squares / squares.sum(axis=1)[:, None] / 3, abs=0.03)


def test_a_larger_budget_narrows_the_gap_repeatably():
    X = np.random.default_rng(0).random((400, 5))
    models = [unpolished(8, n_outliers=10, n_candidates=90, budget=b) for b in (1, 900, 10**9)]
    first, middle, last = (model.fit(X).guarantee_ for model in models)
    assert first["gap"] > middle["gap"] > last["gap"] == 0
    assert [g["complete"] for g in (first, middle, last)] == [False, False, True]
    assert models[0].inertia_ * (1 - first["gap"]) <= models[2].inertia_ <= models[0].inertia_
    assert 900 <= models[1].n_iter_ < 950
    assert models[1].fit(X).guarantee_ == middle


def test_the_theorem_applies_only_when_all_its_premises_hold(three_groups):
    X = three_groups[::10]
    few = unpolished(3, n_outliers=2, epsilon=0.5).fit(three_groups).guarantee_
    assert (few["factor"], few["complete"], few["applies"]) == (6.5, True, False)
    assert (few["used"]["n_candidates"], few["needed"]["n_candidates"]) == (30, 300)
    assert unpolished(3, n_candidates=30).fit(X).guarantee_["applies"]
    assert unpolished(3, n_candidates=99).fit(X.repeat(3, axis=0)).guarantee_["applies"]

    many = unpolished(1).fit(np.random.default_rng(0).random((20_000, 1))).guarantee_
    assert many["needed"]["n_candidates"] == math.ceil(53_000 / 3)


def test_guarantee_says_when_the_distance_is_no_metric(three_groups):
    X = np.vstack([three_groups[::10], [[999.0, 999.0]]])
    D, far = cdist(X, X), np.vstack([X, [[1e15, 0.0]]])

    def reasons(data, metric, count=32):
        return unpolished(3, metric=metric, n_candidates=count).fit(data).guarantee_["reasons"]

    assert reasons(D, "precomputed") == reasons(X, lambda a, b: abs(a - b).sum()) == []
    for data, metric in [
        (X, "cosine"),
        (D**2, "precomputed"),
        (D + np.triu(D), "precomputed"),
        (D + 1, "precomputed"),
        (far, lambda a, b: ((a - b) ** 2).sum()),
    ]:
        assert reasons(data, metric) == ["the distance is not a metric"]
    assert "the distance is not known to be a metric" in reasons(D, "precomputed", 10)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_polishing_lowers_the_cost(three_groups, metric):
    raw = unpolished(3, n_outliers=4, metric=metric).fit(three_groups)
    model = unpolished(3, n_outliers=4, metric=metric, polish=True).fit(three_groups)
    assert model.inertia_ < raw.inertia_
    on_rows = np.array_equal(model.cluster_centers_, three_groups[model.medoid_indices_])
    assert on_rows == (metric != "euclidean")


def test_precomputed_matches_coordinates(three_groups):
    D = cdist(three_groups, three_groups)
    plain = unpolished(3, n_outliers=5).fit(three_groups)
    model = unpolished(3, n_outliers=5, metric="precomputed").fit(D)
    assert set(model.medoid_indices_) == set(plain.medoid_indices_)
    assert np.array_equal(model.predict(D[:50]), model.labels_[:50])


@pytest.mark.parametrize("junk", ["far", "clumped", "near"])
def test_finds_planted_clusters(junk):
    X, centers, _ = planted(3000, 4, 12, 40, junk, imbalance=20)
    model = SubsetKMeans(12, n_outliers=40, random_state=0).fit(X)
    assert model.inertia_ <= 1.01 * trimmed_cost(X, centers, 40)


def test_much_junk_does_not_take_all_candidates_and_the_departures_are_reported():
    X, centers, _ = planted(40_000, 3, 5, 2000)
    model = unpolished(5, n_outliers=2000).fit(X)
    assert model.inertia_ == pytest.approx(trimmed_cost(X, X[model.medoid_indices_], 2000))
    assert model.inertia_ < 1.5 * trimmed_cost(X, centers, 2000)
    assert model.guarantee_["used"]["n_rows"] < model.guarantee_["needed"]["n_rows"] == 40_000
    assert any("capped" in reason for reason in model.guarantee_["reasons"])


def test_shuttle(shared_data):
    X = features("outliers/shuttle")[:43_500]
    assert SubsetKMeans(5, n_outliers=21, random_state=0).fit(X).inertia_ <= 1.46e8


@pytest.mark.parametrize(
    ("name", "value"),
    [("epsilon", 0), ("epsilon", 2), ("n_candidates", 2), ("budget", 0), ("polish", "no")],
)
def test_bad_parameters_are_named(three_groups, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        SubsetKMeans(3, **{name: value}).fit(three_groups)


def test_open_branches_take_bounded_memory_and_the_best_subset_is_still_found(monkeypatch):
    table = np.random.default_rng(0).random((100, 42))
    problem, add, sizes = Problem(as_data(table), 7), enumeration._Frontier.add, []

    def counting(frontier, *branch):
        add(frontier, *branch)
        sizes.append(len(frontier._heap) + len(frontier._stack))

    monkeypatch.setattr(enumeration._Frontier, "add", counting)
    monkeypatch.setattr(enumeration, "_BRANCH_PASSES", 10)  # many short visits, so many branches
    roomy, peak = enumeration.best_columns(problem, table, np.arange(7), 10**9), max(sizes)
    sizes.clear()
    monkeypatch.setattr(enumeration, "rows_per_table", lambda values: 1)
    tight = enumeration.best_columns(problem, table, np.arange(7), 10**9)
    assert tight.bound == tight.cost == roomy.cost
    assert max(sizes) < 300 < peak / 3
    assert enumeration.best_columns(problem, table, np.arange(7), 3000).bound <= roomy.cost
