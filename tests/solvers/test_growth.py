"""The search by growth, for wide rows and many centres, and its kernels."""

import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.datasets import overlapping, planted
from fastclust import KMeans, trimmed_cost
from fastclust.data import UNIT_WEIGHTS, InMemory
from fastclust.engine.problem import Problem
from fastclust.engine.removal import nearest_others
from fastclust.solvers.grouping import by_label
from fastclust.solvers.search import plan
from fastclust.solvers.search.exchange import exchange
from fastclust.solvers.search.partition import Partition
from fastclust_kernels.local.propose import propose
from fastclust_kernels.runtime.threads import divided_into
from reference import naive
from sources import Sliceable, assert_same_fit

seeds = st.integers(0, 2**32 - 1)


@pytest.fixture
def always_growth(monkeypatch):
    monkeypatch.setattr(plan, "_DEAREST_SWAPS", 1e-3)


def partition_of(X, centers, weights=UNIT_WEIGHTS, m=0.0):
    problem = Problem(InMemory(X, weights), len(centers), m)
    return Partition(problem, problem.evaluate(np.array(centers, np.float64)))


def true_cost(partition):
    """Also checks that the sizes and means are those of the labels and masses."""
    X, cost = partition.X.astype(np.float64), 0.0
    for j in range(partition.k):
        masses = partition.masses * (partition.labels == j)
        assert partition.sizes[j] == pytest.approx(masses.sum(), abs=1e-7)
        if masses.any():
            mean = np.average(X, axis=0, weights=masses)
            np.testing.assert_allclose(partition.means[j], mean, rtol=1e-9, atol=1e-6)
            cost += masses @ ((X - mean) ** 2).sum(axis=1)
    return cost


@given(seeds, st.sampled_from([1, 3, 17, 70]), st.sampled_from(["f4", "f8"]), st.booleans())
def test_proposals_are_the_best_by_hartigans_criterion(seed, d, dtype, far_away):
    rng = np.random.default_rng(seed)
    X = (rng.normal(size=(301, d)) * 10.0 ** rng.integers(-9, 9)).astype(dtype)
    X += 100 * far_away * X.std()
    p = partition_of(X, X[:11])
    neighbours = nearest_others(p.means, 6)[1]
    squares, targets = np.empty(301), np.empty(301, np.int32)
    starts, order = by_label(p.labels, p.k)
    propose.for_each(
        3, 3, X, np.ones(1, dtype), p.masses, order, starts, p.means, p.sizes, neighbours, 1.0, 0,
        301, squares, targets,
    )  # fmt: skip
    table, rows, sizes = naive.distances(X, p.means) ** 2, np.arange(301), p.sizes[p.labels]
    own, prices = table[rows, p.labels], table * p.sizes / (p.sizes + 1)
    np.testing.assert_allclose(squares, own, rtol=1e-4, atol=1e-4 * own.mean())
    staying = own * sizes / np.maximum(sizes - 1, 1e-300)
    best = np.minimum(staying, np.take_along_axis(prices, neighbours[p.labels], 1).min(axis=1))
    chosen = np.where(targets == p.labels, staying, prices[rows, targets])
    assert (chosen <= best + 2e-3 * own.mean())[sizes > 1].all()


@given(seeds, st.sampled_from([2, 40]), st.sampled_from([0.0, 17.5]), st.booleans())
def test_steps_splits_and_exchanges_keep_true_means_and_lower_the_cost(seed, d, m, weighted):
    rng = np.random.default_rng(seed)
    X = rng.standard_t(3, (600, d))
    p = partition_of(X, X[:9], rng.integers(4, size=600) / 2 if weighted else UNIT_WEIGHTS, m)
    before, splits = true_cost(p), p.try_splits(rng)
    p.split(splits, np.arange(5), 9 + np.arange(5))
    costs = [true_cost(p)]
    assert costs[0] == pytest.approx(before - splits.gains[:5].sum())
    for _ in range(3):
        p.step(nearest_others(p.means, 5)[1])
        costs.append(true_cost(p))
        assert p.masses.sum() == pytest.approx(p.weights.sum() - m)
    assert (np.diff(costs) <= 1e-9 * before).all()
    saved = exchange(p, 1.0, rng) * p.cost
    # A light cluster is priced at the worse of its mate and that one's better half.
    assert m or true_cost(p) <= (costs[-1] - saved) * (1 + 1e-3)  # screened prices


def test_a_split_finds_a_small_far_group():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 50))
    X[:6] += 8
    splits = partition_of(X, X[-1:]).try_splits(rng)
    assert naive.same_partition(splits.sides, np.arange(3000) < 6)


@pytest.mark.parametrize("kind", ["far", "clumped", "near"])
@pytest.mark.parametrize("d", [3, 40])
def test_it_finds_many_uneven_planted_clusters_among_outliers(kind, d, always_growth):
    data = planted(20_000, d, 150, 200, kind, imbalance=20)
    model = KMeans(150, n_outliers=200, random_state=0).fit(data.X)
    assert model.inertia_ <= 1.02 * trimmed_cost(data.X, data.centers, 200)


@pytest.mark.parametrize("far", [1e6, 1e30])
@pytest.mark.parametrize("m", [0, 5])
def test_absurd_rows_spoil_nothing(far, m, always_growth):
    data = planted(4000, 20, 30)
    X = np.vstack([data.X, far * np.random.default_rng(0).normal(size=(5, 20))]).astype("f4")
    model = KMeans(35 - m, n_outliers=m, random_state=0).fit(X)
    assert model.inertia_ <= 1.001 * trimmed_cost(data.X, data.centers, 0)


@pytest.mark.filterwarnings("ignore")
@given(seeds, st.integers(1, 60), st.sampled_from([1, 2, 30]), st.booleans(), st.booleans())
def test_any_small_input_gives_an_exact_result(seed, n, d, weighted, lattice):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n, d)) * 1.0 if lattice else rng.standard_cauchy((n, d))
    weights = np.append(rng.integers(3, size=n - 1), n) if weighted else None
    k = int(rng.integers(1, n + 1))
    m = int(rng.integers(n - k + 1))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_DEAREST_SWAPS", 1e-3)
        model = KMeans(k, n_outliers=m, random_state=seed).fit(X, sample_weight=weights)
    labels, cost, _ = naive.evaluate(X, model.cluster_centers_, m, 2, weights)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-9, abs=1e-20)
    assert cost < 1e-20 or len(set(labels) - {-1}) == k


@pytest.mark.parametrize("n", [3000, 20_000])
def test_storage_and_shares_change_nothing(n, nothing_is_held):
    X = overlapping(n, 130, 10).astype(np.float32)
    model = KMeans(64, n_outliers=0.01, random_state=0)
    assert plan.make_plan(plan.Shape(*X.shape, model.n_clusters)).method is plan.Method.GROWTH
    reference = KMeans(**model.get_params()).fit(X)
    for count in (1, 3, 16):
        with divided_into(count):
            assert model.fit(X).cluster_centers_.tobytes() == reference.cluster_centers_.tobytes()
    assert_same_fit(model.fit(Sliceable(X)), reference)
    assert_same_fit(model.fit(da.from_array(X, chunks=(n // 3, -1))), reference)


def test_without_a_tolerance_it_runs_until_no_row_moves(always_growth):
    X = overlapping(3000, 8, 10)
    model = KMeans(40, tol=0, random_state=0).fit(X)
    np.testing.assert_allclose(naive.lloyd(X, model.cluster_centers_, 0, 1), model.cluster_centers_)


@pytest.mark.parametrize("seed", range(3))
def test_tiny_far_clusters_stay_apart_among_many_outliers(seed):
    rng = np.random.default_rng(0)
    groups, centers = np.arange(8).repeat([6000] * 5 + [20] * 3), rng.normal(size=(8, 384))
    centers[5:] *= 10
    X = rng.standard_normal((len(groups) + 2000, 384), dtype=np.float32)
    X[: len(groups)] += centers[groups]
    X[len(groups) :] *= 30
    labels = KMeans(8, n_outliers=2000, random_state=seed).fit(X).labels_
    assert naive.same_partition(labels, np.append(groups, [-1] * 2000))


@pytest.mark.parametrize(("k", "n"), [(1, 9000), (10, 9000), (40, 22_000)])
def test_the_centres_of_clear_clusters_are_their_means(k, n, always_growth):
    X = planted(n, 40, k).X
    centers = KMeans(k, random_state=0).fit(X).cluster_centers_
    np.testing.assert_allclose(centers, naive.lloyd(X, centers, 0, 1), atol=1e-9)


@pytest.mark.parametrize(("scale", "dtype"), [(1e36, "f4"), (1e140, "f8")])
def test_scales_too_large_for_growth_are_left_to_swaps(scale, dtype, always_growth):
    data = planted(2000, 20, 12)
    model = KMeans(12, random_state=0).fit((data.X * scale).astype(dtype))
    assert naive.same_partition(model.labels_, data.labels)
