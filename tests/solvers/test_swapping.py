"""The search by swaps on neighbourhoods, and its parts against their NumPy twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from bench.datasets import planted
from fastclust import KMeans, KMedian
from fastclust.backends.cpu import dense
from fastclust.backends.protocol import Descent
from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.descent import descend_each
from fastclust.engine.neighbourhoods import descend_locally
from fastclust.engine.problem import Problem
from fastclust.solvers.search import combining, swapping
from fastclust.solvers.search.dropping import cost_to_keep
from fastclust_kernels.runtime.threads import divided_into
from fastclust_kernels.search.neighbourhoods import neighbourhoods, removal_losses
from reference import naive

seeds = st.integers(0, 2**32 - 1)


def settled(problem, centers):
    return descend_each(problem, np.array(centers)[None], 50, 1e-6)[0]


@given(seeds, st.integers(1, 12))
def test_a_neighbourhood_takes_turns_between_the_two_places(seed, size):
    rng = np.random.default_rng(seed)
    centers, places = rng.normal(size=(12, 3)), rng.normal(size=(5, 3))
    movers, members = rng.integers(12, size=5), np.empty((5, size), np.int32)
    neighbourhoods(centers, movers, places, members)
    for mover, place, found in zip(movers, places, members, strict=True):
        ranked = naive.distances(np.array([centers[mover], place]), centers).argsort(axis=1)
        expected = []
        for turn in range(size):
            expected.append(next(j for j in ranked[turn % 2] if j not in expected))
        assert found.tolist() == expected


@pytest.mark.parametrize("power", [1, 2])
def test_a_loss_is_the_step_to_the_second_centres_by_wards_share(power):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(400, 3)), rng.uniform(0, 2, 400)
    best, losses = settled(Problem(InMemory(X, weights), 7, 20.0, power), X[:7]), np.empty(7)
    removal_losses(
        weights, power, best.centers, best.sizes, best.labels, best.first, best.second,
        best.threshold, losses,
    )  # fmt: skip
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
    found = cost_to_keep(np.append(sizes, 33.0), costs, weights, 30.0)
    np.testing.assert_allclose(found, [*(then - now), np.inf], atol=1e-6)


@pytest.mark.parametrize(("power", "single_moves"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("m", [0.0, 25.0])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_two_local_descents_agree_and_report_their_rows(
    power, single_moves, m, weighted, monkeypatch
):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(900, 3)), rng.uniform(0, 3, 900) if weighted else UNIT_WEIGHTS
    problem = Problem(InMemory(X, weights), 12, m, power)
    whole = descend_each(problem, X[None, :12].copy(), 1, 0.0)[0]
    members = np.array([rng.permutation(12)[:5] for _ in range(6)], np.int32)
    starts, how = whole.centers[members], Descent(8, 0.0, 1e-4, single_moves)
    starts[:3, 0] = whole.centers[members[:3, 1]] + 0.1
    block = problem.data.whole()
    compiled = problem.backend.descend_locally(block, power, whole, members, starts, how)
    monkeypatch.setattr(dense, "_SMALL_SCAN", 0)
    for ours, engines in zip(
        compiled, descend_locally(problem, whole, members, starts, how), strict=True
    ):
        np.testing.assert_allclose(ours, engines, atol=1e-9)
    for group, centers, gain in zip(members, *compiled, strict=True):
        before, after = (
            naive.distances(X, these).min(axis=1).clip(max=whole.threshold) ** power
            for these in (whole.centers, centers)
        )
        inside = block.row_weights * np.isin(whole.labels, group)
        assert gain == pytest.approx(inside @ (before - after), abs=1e-8)


@pytest.mark.parametrize("power", [1, 2])
def test_a_swap_may_take_kept_rows_beyond_the_threshold_where_all_outliers_are_far(power):
    rng = np.random.default_rng(0)
    X = np.concatenate([rng.normal(at, 0.01, 100) for at in (0, 1, 10, 11)] + [[20, 23], [1e6] * 5])
    problem = Problem(InMemory(X[:, None]), 5, 5.0, power)
    best = settled(problem, [[0.5], [10], [11], [20], [23]])
    movers, places = np.array([3]), np.array([[0.0]])
    members, tried = swapping._try_swaps(problem, best, movers, places)
    # The trial lets the row at 20 go, but it must be kept, at its distance from 23.
    exact = best.cost - problem.evaluate(tried.centers[0]).cost
    assert 0 < exact < tried.gains[0]
    swap = members[0], np.ones(5, bool), tried.centers[0]
    assert combining._Ledger(problem, best).accepts(*swap, 0.99 * exact)
    assert not combining._Ledger(problem, best).accepts(*swap, 1.01 * exact)


def test_a_swap_that_strands_absurdly_far_rows_only_fails():
    X = np.append(np.random.default_rng(0).normal(size=100), 1e200)[:, None]
    problem = Problem(InMemory(X), 2)
    _, tried = swapping._try_swaps(problem, settled(problem, X[-2:]), np.array([1]), X[:1])
    assert tried.gains.tolist() == [-np.inf]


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
    members, tried = swapping._try_swaps(problem, best, np.array([1, 5]), np.array([[0], [2e3]]))
    found = combining.combined(problem, best, members, tried, 1e-3)
    np.testing.assert_allclose(np.sort(found.ravel()), places, atol=1e-6)


def test_trials_on_the_sphere_promise_no_more_than_they_save(monkeypatch):
    X, promises, combined = sparse.random(400, 30, 0.3, random_state=0), [], combining.combined

    def checked(problem, best, members, tried, least):
        centers = best.centers.copy()
        centers[members[0]] = tried.centers[0]
        promises.append(problem.evaluate(centers).cost <= best.cost - tried.gains[0] + 1e-9)
        return combined(problem, best, members, tried, least)

    monkeypatch.setattr(swapping, "combined", checked)
    KMeans(12, metric="cosine", random_state=0).fit(X)
    assert promises and all(promises)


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
def test_one_round_mends_many_separate_faults_on_any_number_of_threads(power, m):
    data = planted(12_000, 2, 120, m)
    start, steps = data.centers.copy(), []
    start[:20] = start[20:40] + 0.1
    problem = Problem(InMemory(data.X), 120, m, power, report=lambda *step: steps.append(step))
    with divided_into(1):
        best = swapping.improve(problem, start, np.random.default_rng(0))
    assert best.cost <= 1.001 * settled(problem, data.centers).cost
    assert len(steps) < 15  # for twenty swaps, and for the rounds that fail at the end
    with divided_into(7):
        again = swapping.improve(problem, start, np.random.default_rng(0))
    np.testing.assert_array_equal(again.centers, best.centers)


def test_clusters_that_stand_far_apart_get_no_trials():
    data, steps = planted(900, 2, 3), []
    problem = Problem(InMemory(data.X), 3, report=lambda *step: steps.append(step))
    right = swapping.improve(problem, data.centers, np.random.default_rng(0))
    assert not steps
    mended = swapping.improve(problem, data.X[data.labels == 0][:3], np.random.default_rng(0))
    assert mended.cost == pytest.approx(right.cost)
