import tracemalloc

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

from bench.datasets import graph_distances, known, planted
from fastclust import KMedoids
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.solvers.discrete import choice as choice_module
from fastclust.solvers.discrete.choice import Choice
from fastclust.solvers.discrete.swaps import Swaps
from fastclust.solvers.medoids import solver as medoid_solver
from fastclust.solvers.medoids.bounded import BoundedChoice
from fastclust.support import work
from fastclust_kernels.runtime.threads import divided_into
from reference.brute import best_columns, instance, trimmed


@pytest.mark.parametrize("among", [Choice.of, BoundedChoice.among])
@pytest.mark.parametrize("seed", range(9))
def test_standing_and_neighbour_lists_match_numpy_across_chunks(monkeypatch, seed, among):
    monkeypatch.setattr(choice_module, "KEPT_COSTS", 100)
    monkeypatch.setattr(work, "_TABLE_VALUES", 100)
    (X, weights), chosen = instance(seed, 30), np.array([7, 2, 20, 11, 5])
    choice, table = among(Problem(as_data(X, weights), 5, 2.5, 1)), cdist(X, X)
    near = choice.standing(chosen)
    assert near.least == pytest.approx(np.sort(table[:, chosen])[:, :4])
    assert near.farthest == pytest.approx(table[:, chosen].max(axis=1))
    assert near.cost == pytest.approx(trimmed(table[:, chosen].min(axis=1), weights, 2.5))
    radii = 1.001 * near.least[:, 2]
    lists, (columns, rows) = choice.within(np.arange(30), radii), np.nonzero(radii > table.T)
    assert np.array_equal(lists.rows, rows)
    assert np.array_equal(np.repeat(np.arange(30), np.diff(lists.starts)), columns)
    assert lists.costs == pytest.approx(table[rows, columns])


def swapped_costs(table, chosen, weights, m):
    """The cost after each swap, as slots by candidates."""
    rests = [np.delete(table[:, chosen], s, 1).min(1, initial=np.inf) for s in range(len(chosen))]
    return np.array([trimmed(np.minimum(rest, table.T), weights, m) for rest in rests])


@pytest.mark.parametrize("k", [1, 3, 25])
def test_swaps_are_priced_exactly(k):
    X, weights = instance(6, 60)
    table, rng = cdist(X, X), np.random.default_rng(0)
    chosen = KMedoids(k, random_state=0).fit(X, sample_weight=weights).medoid_indices_
    choice = Choice.of(Problem(as_data(X, weights), k, 0.0, 1))
    near = choice.standing(chosen)
    swaps = Swaps(choice, near, np.arange(60), rng)
    swaps.descend()
    expected = swapped_costs(table, chosen, weights, 0).min(axis=0) - near.cost
    modest = (expected < near.cost) & ~np.isin(np.arange(60), chosen)
    assert swaps.changes[modest] == pytest.approx(expected[modest])


@pytest.mark.parametrize("seed", range(36))
def test_finds_the_optimum_of_small_problems(seed):
    (X, weights), k, m, power = instance(seed, 16), 1 + seed % 4, seed % 5, 1 + seed // 18
    model = KMedoids(k, n_outliers=m, power=power, random_state=seed).fit(X, sample_weight=weights)
    best = best_columns(cdist(X, X[weights > 0]) ** power, k, weights, m)
    assert model.inertia_ == pytest.approx(best)
    assert weights[model.medoid_indices_].all()


@pytest.mark.parametrize("seed", range(9))
def test_no_swap_improves_the_result_even_at_the_least_effort(seed):
    (X, weights), k, m = instance(seed, 250), 3 + 2 * seed, 7 * (seed % 4)
    model = KMedoids(k, n_outliers=m, power=2, effort=1e-6, random_state=seed)
    model.fit(X, sample_weight=weights)
    costs = swapped_costs(cdist(X, X, "sqeuclidean"), model.medoid_indices_, weights, m)
    assert costs[:, weights > 0].min() == pytest.approx(model.inertia_)


def test_a_cluster_barely_larger_than_the_outliers_keeps_its_medoid(three_groups):
    X = np.vstack([three_groups, 1e4 + three_groups[:6]])
    for seed in range(5):
        assert (KMedoids(8, n_outliers=5, random_state=seed).fit(X).medoid_indices_ >= 300).any()


def test_large_data_takes_little_memory_and_gets_central_medoids():
    X, centers, _ = planted(60_000, 6, 5, 600, imbalance=10)
    model = KMedoids(5, n_outliers=600, metric="manhattan", effort=0.1, random_state=0)
    model.fit(X[:900])  # compiling would count as memory
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6
    central = X[cdist(X, centers).argmin(axis=0)]
    reference = trimmed(cdist(X, central, "cityblock").min(axis=1), np.ones(len(X)), 600)
    assert model.inertia_ <= 1.001 * reference
    assert np.array_equal(model.cluster_centers_, X[model.medoid_indices_])


def test_published_optima(shared_data):
    for file, k, _, value in known("kmedian_graph")[:8]:
        D, model = graph_distances(file), KMedoids(k, metric="precomputed", random_state=0)
        assert model.fit(D).inertia_ <= 1.005 * value
        assert model.set_params(effort=5).fit(D).inertia_ == value


def test_high_effort_crosses_a_plateau_of_near_ties(shared_data):
    file, k, _, value = next(row for row in known("kmedian_graph") if "pmed29" in row.file)
    for seed in (3, 4, 6):
        model = KMedoids(k, metric="precomputed", effort=20, random_state=seed)
        assert model.fit(graph_distances(file)).inertia_ == value


def test_costs_too_large_to_compare_are_refused(three_groups):
    with pytest.raises(ValueError, match="overflows"):
        KMedoids(3, power=2).fit(three_groups * 1e145)


@pytest.mark.parametrize(("name", "value"), [("power", 3), ("power", 1.5), ("effort", 0)])
def test_bad_parameters_are_named(three_groups, name, value):
    with pytest.raises((ValueError, TypeError), match=name):
        KMedoids(3, **{name: value}).fit(three_groups)


@pytest.mark.parametrize("m", [0, 20])
def test_chains_of_annealing_beat_a_descent_on_any_number_of_threads(m, monkeypatch):
    monkeypatch.setattr(medoid_solver, "_CHAIN_WORK", 5e6)
    X, fits = np.random.default_rng(0).random((2500, 2)), []
    for threads in (1, 5):
        with divided_into(threads):
            fits.append(KMedoids(40, n_outliers=m, random_state=0).fit(X))
    np.testing.assert_array_equal(fits[0].medoid_indices_, fits[1].medoid_indices_)
    monkeypatch.setattr(medoid_solver._Search, "anneal", lambda *_: None)
    assert fits[0].inertia_ < KMedoids(40, n_outliers=m, random_state=0).fit(X).inertia_


@pytest.mark.parametrize("k", [1, 3, 25])
@pytest.mark.parametrize("m", [0.0, 4.5])
@pytest.mark.parametrize("among", [Choice.of, BoundedChoice.among])
def test_one_pass_prices_every_swap_that_gains(monkeypatch, k, m, among):
    monkeypatch.setattr(choice_module, "KEPT_COSTS", 100)
    monkeypatch.setattr(work, "_TABLE_VALUES", 200)
    (X, weights), chosen = instance(6, 60), np.arange(k)
    choice = among(Problem(as_data(X, weights), k, m, 1))
    near = choice.standing(chosen)
    exact = swapped_costs(cdist(X, X), chosen, weights, m).min(axis=0) - near.cost
    prices = choice.prices(near, np.arange(60))
    assert (exact < 0).any() and (prices <= exact + 1e-9).all()
    if not m:
        assert prices[exact < 0] == pytest.approx(exact[exact < 0])


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_bounds_lose_nothing_where_tight_wide_clusters_lie_far_apart(dtype, power):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(700, 70)) + 1e4 * rng.integers(3, size=(700, 1))).astype(dtype)
    choice, table = BoundedChoice.among(Problem(as_data(X), 9, 0.0, power)), cdist(X, X) ** power
    near, pool = choice.standing(np.arange(9)), np.arange(40)
    lists = choice.within(pool, np.nextafter(near.least[:, 1], np.inf))
    listed = np.full((40, 700), np.inf)
    listed[pool.repeat(np.diff(lists.starts)), lists.rows] = lists.costs
    needed = table[:40] <= near.least[:, 1] * (1 + 1e-12)
    np.testing.assert_allclose(listed[needed], table[:40][needed], rtol=1e-6)
    exact = swapped_costs(table[:, :40], near.chosen, np.ones(700), 0).min(axis=0) - near.cost
    gains = exact < -1e-9 * near.cost
    assert gains.any() and choice.prices(near, pool)[gains] == pytest.approx(exact[gains])


def test_no_single_swap_helps_wide_rows():
    X = np.random.default_rng(0).normal(size=(2100, 500))
    model = KMedoids(3, effort=0.5, random_state=0).fit(X)
    table = pairwise_distances(X)
    for slot in range(3):
        rest = table[np.delete(model.medoid_indices_, slot)].min(axis=0)
        assert np.minimum(table, rest).sum(axis=1).min() >= model.inertia_ * (1 - 1e-9)
