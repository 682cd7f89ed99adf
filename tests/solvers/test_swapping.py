"""The search by swaps on neighbourhoods, and its parts against their NumPy twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets import planted
from fastclust import KMeans, KMedian
from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.problem import Problem
from fastclust.solvers.search import compiled, population
from fastclust.solvers.search.plan import Shape, Swaps, plan_swaps
from fastclust.support import work
from fastclust_kernels.runtime.by_address import address
from fastclust_kernels.runtime.threads import divided_into
from fastclust_kernels.search import descent, removal
from fastclust_kernels.search.trials import try_swaps
from reference import naive

seeds = st.integers(0, 2**32 - 1)


def settled(problem, centers):
    return compiled.descend_each(problem, np.array(centers)[None], 50, 1e-6)[0]


def tried(problem, best, movers, places, size=10, steps=20, single_moves=False):
    """Each swap's neighbourhood, where its centres end, and what it gains."""
    block, count, size = problem.data.whole(), len(movers), min(size, problem.k)
    order = best.labels.argsort(kind="stable").astype(np.int32)
    starts = np.searchsorted(best.labels[order], np.arange(problem.k + 1)).astype(np.int32)
    members, ends = np.empty((count, size), np.int32), np.empty((count, size, block.X.shape[1]))
    try_swaps(
        address(descent.descend, ("float64",)), descent.passes("float64"), block.X, block.weights,
        problem.power, (steps, 1e-6, single_moves, True), best.centers,
        np.array([best.sizes, best.costs]), best.threshold, order, starts, np.array(movers),
        np.array(places, float), members, ends, gains := np.empty(count), np.empty(count),
    )  # fmt: skip
    return members, ends, gains


def searched(problem, centers, rounds=1000, width=6, seed=0):
    budget = Swaps(10, width, 3, 99, rounds, 1e-4)
    return compiled.swap(problem, np.array(centers, float), np.random.default_rng(seed), budget)


@given(seeds, st.integers(1, 12))
def test_a_neighbourhood_takes_turns_between_the_two_places(seed, size):
    rng = np.random.default_rng(seed)
    X, places, movers = rng.normal(size=(60, 3)), rng.normal(size=(5, 3)), rng.integers(12, size=5)
    problem = Problem(InMemory(X), 12)
    best = settled(problem, X[:12])
    members = tried(problem, best, movers, places, size)[0]
    for mover, place, found in zip(movers, places, members, strict=True):
        ranked = naive.distances(np.array([best.centers[mover], place]), best.centers).argsort(1)
        expected = []
        for turn in range(size):
            expected.append(next(j for j in ranked[turn % 2] if j not in expected))
        assert found.tolist() == expected


@pytest.mark.parametrize("power", [1, 2])
def test_a_loss_is_the_step_to_the_second_centres_by_wards_share(power):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 3)), rng.uniform(0, 2, 400)
    problem = Problem(InMemory(X, weights), 7, 20.0, power)
    best = settled(problem, X[:7])
    losses = compiled.joining_losses(problem, best)
    steps = weights * (best.second**power - best.first**power) * (best.first <= best.threshold)
    others = best.sizes[naive.distances(best.centers, best.centers).argsort(axis=1)[:, 1]]
    shares = np.maximum(0.25, others / (others + best.sizes))
    np.testing.assert_allclose(losses, np.bincount(best.labels, steps) * shares)


@given(seeds)
def test_the_cost_to_keep_outliers_is_that_of_dropping_less(seed):
    rng = np.random.default_rng(seed)
    costs, weights = rng.exponential(size=200), rng.integers(3, size=200) / 2
    sizes = np.append(rng.uniform(0, 30, 5), [0.0, 30.0])
    now, *then = (naive.kept_weights(costs, 30 - more, weights) @ costs for more in [0, *sizes])
    removal.keeping_costs(np.append(sizes, 33.0), costs, weights, 30.0, found := np.empty(8))
    np.testing.assert_allclose(found, [*(then - now), np.inf], atol=1e-6)


@pytest.mark.parametrize(("power", "single_moves"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("m", [0.0, 25.0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("momentum", [False, True])
def test_the_compiled_descent_follows_the_engines(power, single_moves, m, weighted, momentum):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 6)), rng.uniform(0, 3, 500) if weighted else UNIT_WEIGHTS
    problem, start = Problem(InMemory(X, weights), 5, m, power), X[:5].copy()
    block, trials = problem.data.whole(), compiled._Trials.starting_at(start[None], 500)
    limits = 8, 1e-4, single_moves, momentum
    descent.descend(
        0, descent.passes("float64"), block.X, block.weights, m, np.inf, power, limits, np.inf,
        True, *trials,
    )  # fmt: skip
    trial, how = trials.at(0), compiled.Descent(8, 0.0, 1e-4, single_moves, momentum)
    expected = compiled._descend_pass_by_pass(problem, start, how)
    np.testing.assert_allclose(trial.centers, expected.centers, atol=1e-10)
    assert trial.cost == pytest.approx(expected.cost)
    ranked = np.sort(naive.distances(X, trial.centers), axis=1)
    np.testing.assert_allclose([trial.first, trial.second], ranked.T[:2], atol=1e-3)


@pytest.mark.parametrize("m", [0.0, 25.0])
def test_the_compiled_descent_refills_empty_clusters(m):
    X = np.random.default_rng(0).normal(size=(500, 3))
    trial = settled(Problem(InMemory(X), 6, m), np.vstack([X[:3], np.full((3, 3), 1e6)]))
    assert (trial.sizes > 0).all()
    assert trial.cost == pytest.approx(naive.evaluate(X, trial.centers, m, 2)[1])


@pytest.mark.parametrize("m", [0.0, 25.0])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("power", "single_moves"), [(1, False), (2, False), (2, True)])
def test_a_trial_reports_what_its_rows_save(power, single_moves, m, weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)), rng.uniform(0, 3, 900) if weighted else UNIT_WEIGHTS
    problem = Problem(InMemory(X, weights), 12, m, power)
    whole = compiled.descend_each(problem, X[None, :12].copy(), 1, 0.0)[0]
    found = tried(problem, whole, np.arange(6), X[20:26], 5, 300, single_moves)
    assert (found[2] > 0).any()
    for group, centers, gain in zip(*found, strict=True):
        before, after = (
            naive.distances(X, these).min(axis=1).clip(max=whole.threshold) ** power
            for these in (whole.centers, centers)
        )
        inside = problem.data.row_weights * np.isin(whole.labels, group)
        assert gain == pytest.approx(inside @ (before - after), abs=1e-5 * whole.cost)


@pytest.mark.parametrize("power", [1, 2])
def test_a_swap_may_take_kept_rows_beyond_the_threshold_where_all_outliers_are_far(power):
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(at, 0.01, 100) for at in (0, 1, 10, 11)] + [[20, 23], [1e6] * 5])
    problem = Problem(InMemory(X[:, None]), 5, 5.0, power)
    best = settled(problem, [[0.5], [10], [11], [20], [23]])
    _, ends, gains = tried(problem, best, [3], [[0.0]])
    # The trial lets the row at 20 go, but it must be kept, at its distance from 23.
    exact = best.cost - problem.evaluate(ends[0]).cost
    assert 0 < exact < gains[0]
    assert searched(problem, best.centers).cost <= best.cost - exact


def test_a_swap_that_strands_absurdly_far_rows_only_fails():
    X = np.append(np.random.default_rng(0).normal(size=100), 1e200)[:, None]
    problem = Problem(InMemory(X), 2)
    assert tried(problem, settled(problem, X[-2:]), [1], X[:1])[2].tolist() == [-np.inf]


@pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning")
@pytest.mark.parametrize("estimator", [KMeans, KMedian])
@pytest.mark.parametrize(("k", "groups"), [(1, 6), (2, 6), (4, 5), (9, 10)])
def test_with_more_groups_than_centres_the_widest_are_dropped(estimator, k, groups):
    grid = 40.0 * np.column_stack([np.arange(groups) // 3, np.arange(groups) % 3])
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(size=(groups, 200, 2))
        X = (grid[:, None] + np.geomspace(0.2, 2, groups)[:, None, None] * noise).reshape(-1, 2)
        m = 200 * (groups - k)
        tightest = estimator(k, n_outliers=m, init=grid[:k]).fit(X)
        found = estimator(k, n_outliers=m, random_state=seed).fit(X)
        assert found.inertia_ <= 1.001 * tightest.inertia_


def test_a_trials_distances_are_exact_among_very_far_centres():
    X = np.random.default_rng(0).standard_cauchy((3000, 3)) ** 3
    best = settled(Problem(InMemory(X), 40), X[np.abs(X).max(axis=1).argsort()[-40:]])
    np.testing.assert_allclose(best.first, naive.distances(X, best.centers).min(axis=1), 1e-12)


def test_swaps_that_only_nudge_a_common_centre_are_both_made():
    places = [0, 10, 100, 1000, 2000, 2010, 2100]
    X = (np.array(places)[:, None] + np.linspace(-1, 1, 50)).reshape(-1, 1)
    problem = Problem(InMemory(X), 7)
    best = settled(problem, [[5], [99.5], [100.5], [1000], [2005], [2099.5], [2100.5]])
    found = searched(problem, best.centers, rounds=1, width=40).centers
    np.testing.assert_allclose(np.sort(found.ravel()), places, atol=1e-6)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_an_absurdly_far_row_without_weight_changes_nothing(estimator):
    X = planted(300, 2, 3, 4).X
    weights = np.arange(len(X)).clip(max=1.0)
    model = estimator(3, n_outliers=4, random_state=0)
    expected = model.fit(X, sample_weight=weights).inertia_
    X[0] = 1e200
    assert model.fit(X, sample_weight=weights).inertia_ == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("m", [0, 100])
def test_a_few_rounds_mend_many_separate_faults_on_any_number_of_threads(power, m, monkeypatch):
    monkeypatch.setattr(work, "_ALWAYS_SHARED", 0)
    monkeypatch.setattr(work, "_NEVER_SHARED", 0)
    data = planted(12_000, 2, 120, m)
    start = data.centers.copy()
    start[:20] = start[20:40] + 0.1
    problem = Problem(InMemory(data.X), 120, m, power)
    with divided_into(1):
        best = searched(problem, start, rounds=4, width=30)
    assert best.cost <= 1.001 * settled(problem, data.centers).cost
    with divided_into(7):
        again = searched(problem, start, rounds=4, width=30)
    np.testing.assert_array_equal(again.centers, best.centers)


def test_clusters_that_stand_far_apart_get_no_trials(monkeypatch):
    data, made, room = planted(900, 2, 3), [], compiled._Trials.starting_at
    monkeypatch.setattr(
        compiled._Trials, "starting_at", lambda *a: made.append(room(*a)) or made[-1]
    )
    problem = Problem(InMemory(data.X), 3)
    assert plan_swaps(Shape.of(problem), 900).rounds > 10
    right = population.improve(problem, data.centers, np.random.default_rng(0))
    assert made[0].outcomes[0, descent.WORK] <= 3 * 900 * 3  # the scans of one descent
    mended = population.improve(problem, data.X[data.labels == 0][:3], np.random.default_rng(0))
    assert mended.cost == pytest.approx(right.cost)


@pytest.mark.parametrize("power", [1, 2])
def test_the_swaps_of_a_round_leave_a_cluster_one_of_its_surplus_centres(power):
    rng = np.random.default_rng(0)
    truth = np.vstack([np.zeros(200), 100 + 5 * rng.normal(size=(5, 200))])
    X = truth.repeat([600] + [40] * 5, axis=0) + rng.normal(size=(800, 200))
    problem, start = Problem(InMemory(X), 6, 0.0, power), [*X[:5], X[600:].mean(axis=0)]
    for seed in range(10):
        assert searched(problem, start, seed=seed).cost <= 1.001 * settled(problem, truth).cost


def test_swaps_that_all_come_back_end_the_search(monkeypatch):
    X, made, room = (
        np.random.default_rng(0).normal(size=(2000, 1)),
        [],
        compiled._Trials.starting_at,
    )
    monkeypatch.setattr(
        compiled._Trials, "starting_at", lambda *a: made.append(room(*a)) or made[-1]
    )
    problem, rng = Problem(InMemory(X), 2), np.random.default_rng(0)
    soon, late = (
        compiled.swap(problem, X[:2], rng, Swaps(10, 6, 9, ties, 99, 1e-3)) for ties in (4, 99)
    )
    assert soon.cost == pytest.approx(late.cost, rel=1e-3)
    assert 3 * made[0].outcomes[0, descent.WORK] < made[1].outcomes[0, descent.WORK]
