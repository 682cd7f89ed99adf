import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from bench import datasets
from bench.sections.ptas import optimum, tiny
from fastclust import KMedianPTAS, trimmed_cost
from fastclust.data import UNIT_WEIGHTS
from fastclust_kernels.arrays import frozen
from fastclust_kernels.ptas import halving
from fastclust_kernels.ptas.candidates import costs_with, nearby_subsets, subset_medians
from fastclust_kernels.ptas.halving import draw_levels
from sources import Sliceable


def unpolished(X, k, m, seed=0, weights=None, **settings):
    model = KMedianPTAS(k, n_outliers=m, polish=False, random_state=seed, **settings)
    return model.fit(X, sample_weight=weights)


@pytest.mark.parametrize("seed", range(40))
def test_each_rung_is_the_far_half_of_the_last_by_rank(seed):
    rng = np.random.default_rng(seed)
    n, levels = int(rng.integers(1, 40)), 7
    distances = rng.integers(0, [1, 4, 1000][seed % 3], n).astype(float)
    distances[distances > 900] = np.inf
    repeats = np.append(1, rng.integers(0, 6, n - 1)) if seed % 2 else np.ones(n, int)
    weights = frozen(repeats.astype(float)) if seed % 2 else UNIT_WEIGHTS
    order = np.argsort(distances, kind="stable")[::-1]
    ranked = order.repeat(repeats[order] * 2 ** (levels - 1))
    # One draw from the middle of each equal slice of a level gives its rows in exact proportion.
    uniforms = np.tile((np.arange(len(ranked)) + 0.5) / len(ranked), (levels, 1))
    draws = np.empty(uniforms.shape, np.int64)
    draw_levels(distances, weights, uniforms, draws)
    for r in range(levels):
        expected = np.sort(ranked[: len(ranked) >> r]).repeat(2**r)
        np.testing.assert_array_equal(np.sort(draws[r]), expected)


def test_subsets_come_from_near_one_draw_and_at_full_reach_all_are_equally_likely():
    rng = np.random.default_rng(0)
    X, samples = frozen(rng.normal(size=(20, 3))), rng.permutation(20)[:12].reshape(2, 6)
    sources, reaches = rng.integers(2, size=8000), rng.integers(3, 7, 8000)
    uniforms, subsets = rng.random((8000, 4)), np.empty((8000, 3), np.int64)
    nearby_subsets(X, samples, sources, reaches, uniforms, subsets)
    for t in range(200):
        sample = samples[sources[t]]
        near = sample[cdist(X[sample], X[sample])[int(uniforms[t, 3] * 6)].argsort()[: reaches[t]]]
        assert len(set(subsets[t]) & set(near)) == 3
    _, counts = np.unique(np.sort(subsets[reaches == 6]), axis=0, return_counts=True)
    assert len(counts) == 2 * 20
    assert 0.5 * counts.mean() < counts.min() <= counts.max() < 1.5 * counts.mean()


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_repeated_draws_of_wide_rows_each_count_towards_the_reach(scale):
    X = frozen((np.arange(4.0)[:, None] ** 2 * np.full(40, scale)).astype(np.float32))
    sample, uniforms = np.array([[0, 0, 1, 3, 3, 3, 2, 2]]), np.zeros((1, 5))
    subset = np.empty((1, 4), np.int64)
    nearby_subsets(X, sample, np.array([0]), np.array([4]), uniforms, subset)
    assert subset.tolist() == [[0, 0, 1, 2]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_subset_medians_cost_what_a_general_minimiser_reaches(dtype):
    rng = np.random.default_rng(0)
    X, subsets = (
        frozen(rng.normal(1000, size=(12, 5)).astype(dtype)),
        rng.integers(12, size=(20, 9)),
    )
    subsets[0, 3:] = subsets[0, 3]
    medians = np.empty((20, 5))
    subset_medians(X, subsets, medians)
    for rows, median in zip(X[subsets].astype(float), medians, strict=True):
        least = minimize(lambda c, rows=rows: cdist(rows, [c]).sum(), rows.mean(axis=0)).fun
        assert cdist(rows, [median]).sum() <= least * (1 + 2e-3)


@pytest.mark.parametrize(
    ("count", "m", "cap"), [(0, 7, np.inf), (2, 0, 3.0), (3, 7, 2.5), (2, 9, np.inf)]
)
def test_costs_with_a_candidate_are_exact_or_above_the_bar(count, m, cap):
    rng = np.random.default_rng(count)
    X, repeats = frozen(rng.normal(size=(60, 3)) * 2), rng.integers(3, size=60)
    centers, candidates = rng.normal(size=(count, 3)), rng.normal(size=(30, 3)) * 2
    distances = cdist(X, centers).min(axis=1, initial=np.inf)
    table = np.minimum(cdist(X, candidates), np.minimum(distances, cap)[:, None])
    kept = np.sort(table.repeat(repeats, axis=0), axis=0)[: repeats.sum() - m]
    expected, outcomes = kept.sum(axis=0), np.empty((30, 2))
    bar, weights = np.median(expected), frozen(repeats.astype(float))
    guess = np.median(kept[-1])
    bounds = (cdist(candidates, X) * rng.uniform(0.99, 0.999, (30, 60)) / 4).astype(np.float32)
    bounds[::3, ::20] = 0.0
    limits = cap, guess, bar
    costs_with.for_each(
        30, X, weights, float(m), distances, *limits, candidates, bounds, 4.0, outcomes
    )
    given = np.isfinite(outcomes[:, 0])
    assert given[expected < bar].all()
    np.testing.assert_allclose(outcomes[given, 0], expected[given])
    if m:
        assert not given.all()
        np.testing.assert_allclose(outcomes[given, 1], kept[-1, given])


def test_it_stays_within_one_plus_epsilon_of_brute_force():
    for seed in range(40):
        X, k, m = tiny(seed)
        least = optimum(X, k, m)
        for epsilon in (1.0, 0.1):
            cost = unpolished(X, k, m, seed, epsilon=epsilon, budget=1000).inertia_
            assert least * (1 - 1e-3) <= cost <= least * (1 + epsilon)


def test_small_far_clusters_are_found_only_by_keeping_the_far_half(monkeypatch):
    """A sample of all rows seldom holds a cluster of 4 in 4,000, and no nearer half has one."""
    X = np.random.default_rng(0).normal(size=(4000, 2))
    centers = 1e4 * np.array([[0.0, 0], [1, 0], [0, 1], [-1, -1]])
    X[:12] += centers[1:].repeat(4, axis=0)
    X[12:14] *= 1e7
    planted = trimmed_cost(X, centers, 2, power=1)

    def ratios():
        return [unpolished(X, 4, 2, seed, budget=400).inertia_ / planted for seed in range(5)]

    assert max(ratios()) < 1.5
    monkeypatch.setattr(
        halving, "draw_levels", lambda far, *rest: draw_levels(1 / (1 + far), *rest)
    )
    assert min(ratios()) > 5


def test_a_larger_budget_never_costs_more_and_is_never_exceeded():
    X, centers, _ = datasets.planted(1500, 4, 6, 30, "clumped", 5)
    budgets = [6, 40, 100, 700, 8000]
    models = [unpolished(X, 6, 30, budget=budget) for budget in budgets]
    costs = [model.inertia_ for model in models]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < 1.05 * trimmed_cost(X, centers, 30, power=1) < costs[0]
    assert all(b / 4 < model.n_iter_ <= b for b, model in zip(budgets, models, strict=True))
    assert unpolished(X, 6, 30, budget=1).n_iter_ == 6


def test_a_smaller_epsilon_or_a_larger_budget_moves_every_size_towards_the_theorem(three_groups):
    def used(**settings):
        return np.array(
            list(unpolished(three_groups, 3, 2, **settings).guarantee_["used"].values())
        )

    assert (used(epsilon=0.2) > used(epsilon=1.0)).all()
    assert (used(budget=5000) > used(budget=200)).all()


def test_the_guarantee_claims_nothing_that_was_not_run(three_groups):
    guarantee = unpolished(three_groups, 2, 10, epsilon=1.0).guarantee_
    assert guarantee["factor"] == 2.0
    assert guarantee["needed"] == {
        "sample_size": 30_720 * 3**5,
        "subset_size": 256 * 3**4,
        "repeats": 4,
    }
    assert not guarantee["complete"]
    assert not guarantee["applies"]
    assert "sample_size" in guarantee["reasons"][0]


def test_with_budget_to_spare_the_enumeration_ends():
    X = np.array([[0.0, 0], [2, 0], [1, 2], [9, 9], [40, 0]])
    model = unpolished(X, 2, 1, epsilon=1.0, budget=10**8)
    assert model.guarantee_["complete"]
    assert not model.guarantee_["applies"]
    assert model.n_iter_ < 10**5
    assert model.inertia_ <= 1.1 * optimum(X, 2, 1)


@pytest.mark.parametrize(
    ("k", "d", "junk", "imbalance"),
    [(10, 2, "far", 100), (20, 8, "clumped", 30), (50, 3, "near", 1)],
)
def test_defaults_reach_the_planted_cost(k, d, junk, imbalance):
    X, centers, _ = datasets.planted(4000, d, k, 80, junk, imbalance)
    model = KMedianPTAS(k, n_outliers=80, random_state=0).fit(X)
    assert model.inertia_ <= 1.01 * trimmed_cost(X, centers, 80, power=1)


def test_polishing_never_raises_the_cost():
    for seed in range(10):
        X, k, m = tiny(seed)
        polished = KMedianPTAS(k, n_outliers=m, budget=50, random_state=seed).fit(X)
        assert polished.inertia_ <= unpolished(X, k, m, seed, budget=50).inertia_


@pytest.mark.parametrize("far", [1e15, 1e300])
def test_extreme_junk_does_not_hurt(far, three_groups):
    X = np.vstack([three_groups, far * np.random.default_rng(0).normal(size=(30, 2))])
    assert unpolished(X, 3, 30).inertia_ < 1.05 * unpolished(three_groups, 3, 0).inertia_


def test_weights_of_any_scale_steer_the_draws(three_groups):
    for light in (0.0, 1e-200):
        weights = np.repeat([1e-3, light, 1e-3], 100)
        centers = unpolished(three_groups, 2, 0, weights=weights).cluster_centers_
        assert cdist([[0, 0], [0, 10]], centers).min(axis=1).max() < 0.5


def test_large_data_in_blocks_is_searched_on_a_sample_and_costed_in_full():
    X, centers, _ = datasets.planted(30_000, 3, 4, 300)
    model = unpolished(Sliceable(X), 4, 300)
    assert model.inertia_ == pytest.approx(trimmed_cost(X, model.cluster_centers_, 300, power=1))
    assert model.inertia_ < 1.1 * trimmed_cost(X, centers, 300, power=1)
    assert "sample of the rows" in model.guarantee_["reasons"][-1]


@pytest.mark.parametrize(
    ("name", "value"),
    [("epsilon", 0), ("epsilon", 1.5), ("epsilon", np.nan), ("budget", 0), ("budget", 2.5),
     ("budget", 10**15), ("polish", "no")],
)  # fmt: skip
def test_a_bad_parameter_is_named(name, value, three_groups):
    with pytest.raises((TypeError, ValueError), match=name):
        KMedianPTAS(3, **{name: value}).fit(three_groups)
