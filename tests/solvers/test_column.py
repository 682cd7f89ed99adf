"""One column is solved exactly. The references work in fractions, so they lose no digit."""

import functools
import itertools
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.exceptions import ConvergenceWarning

from fastclust import KMeans, KMedian
from fastclust.engine import condensing
from fastclust.estimators import kmeans, kmedian
from fastclust.solvers import column
from fastclust_kernels.column.optimum import solve
from reference.brute import best_free, trimmed

pytestmark = pytest.mark.filterwarnings("ignore::fastclust.TightGroupWarning")
KINDS = {2: KMeans, 1: KMedian}


def cost_of(pairs, power):
    """The least cost of values with weights, as one cluster."""
    mean = sum(x * w for x, w in pairs) / sum(w for _, w in pairs)
    centers = [mean] if power == 2 else [x for x, _ in pairs]
    return min(sum(w * abs(x - center) ** power for x, w in pairs) for center in centers)


def best_runs(x, w, k, power):
    pairs = sorted((Fraction(a), Fraction(b)) for a, b in zip(x, w, strict=True) if b)
    run = functools.cache(lambda i, j: cost_of(pairs[i:j], power))
    least = [0] + [run(0, j) for j in range(1, len(pairs) + 1)]
    for _ in range(k - 1):
        least = [
            min([least[j]] + [least[i] + run(i, j) for i in range(j)]) for j in range(len(least))
        ]
    return float(min(least[-1], 1e308))


def best_trimmed(x, w, k, m, power):
    drops = itertools.combinations_with_replacement(range(len(x)), m)
    kept = (w - np.bincount(rows, minlength=len(x)) for rows in drops)
    return min(best_runs(x, left, k, power) for left in kept if left.min() >= 0)


def values(kind, n, rng):
    x = rng.normal(size=n)
    return [
        x,
        1.0 * rng.integers(0, 12, n),
        1.0 * rng.permutation(n),  # evenly spaced, so that many counts of runs tie at one price
        x + 1e9,
        x + 1e9 * rng.integers(-1, 2, n),
        x * 10.0 ** rng.integers(-8, 30, n),
        np.append(x[1:], -1e200),
    ][kind]


@pytest.mark.parametrize("power", KINDS)
@pytest.mark.parametrize("kind", range(7))
def test_no_runs_cost_less(kind, power):
    rng = np.random.default_rng(kind)
    x = values(kind, 16, rng)
    for w in np.ones(16), 1.0 * rng.integers(0, 5, 16), 10.0 ** rng.uniform(-6, 6, 16):
        for k in (2, 5) if kind != 2 else (3, 6, 7, 11):
            model = KINDS[power](k).fit(x[:, None], sample_weight=w)
            rounding = w.sum() * 1e-14 if kind in (3, 4) else 0  # of a centre near 1e9, squared
            assert model.inertia_ == pytest.approx(best_runs(x, w, k, power), 1e-9, rounding)
            assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("power", KINDS)
@pytest.mark.parametrize("kind", range(7))
def test_no_outliers_cost_less(kind, power):
    rng = np.random.default_rng(kind)
    for (k, m), most in itertools.product([(1, 3), (2, 2), (3, 1)], [1, 8]):
        x, w = values(kind, 7, rng), 1.0 * rng.integers(1, most + 1, 7)
        w[-1] = 1
        if kind == 4 and k == 1:
            continue
        model = KINDS[power](k, n_outliers=m).fit(x[:, None], sample_weight=w)
        assert model.inertia_ == pytest.approx(best_trimmed(x, w, k, m, power), 1e-9, 1e-12)


@pytest.mark.parametrize("power", KINDS)
@pytest.mark.parametrize("m", [0, 2])
def test_no_partition_at_all_costs_less(m, power):
    X = np.random.default_rng(m).standard_t(2, (8, 1))
    model = KINDS[power](3, n_outliers=m).fit(X)
    assert model.inertia_ == pytest.approx(best_free(X, 3, m, power))


def test_the_cost_need_not_be_convex_in_the_outliers():
    X = np.array([[0.0], [0], [0], [10], [10]])
    assert [KMeans(1, n_outliers=m).fit(X).inertia_ for m in range(3)] == [120, 75, 0]


@pytest.mark.parametrize("power", KINDS)
@pytest.mark.parametrize("kind", range(7))
def test_prices_agree_with_the_table_on_many_values(kind, power):
    """One far value is the one outlier, so both programmes meet the same problem."""
    rng = np.random.default_rng(kind)
    for n, k in (9000, 4), (1000, 9), (400, 100):
        x, w = values(kind, n, rng), np.rint(10.0 ** rng.uniform(0, 12 * (kind % 2), n))
        costs = []
        for rows, weights, m in (x, w, 0.0), (np.append(x, 1e250), np.append(w, 1), 1.0):
            solve(rows, weights, m, power, 1e9, centers := np.empty(k), found := np.zeros(1, int))
            distances = np.abs(rows[:, None] - centers[: found[0]]).min(axis=1)
            costs.append(trimmed(distances.clip(max=1e140) ** power, weights, m))
        assert costs[0] == pytest.approx(costs[1], 1e-8)


@pytest.mark.parametrize("power", KINDS)
@pytest.mark.parametrize("whole", [True, False])
def test_beyond_reach_it_is_no_worse_than_the_search(whole, power, monkeypatch):
    rng = np.random.default_rng(0)
    X, w = rng.lognormal(size=(9000, 1)), None if whole else rng.random(9000)
    model = KINDS[power](24, n_outliers=0.02, random_state=0)
    cost = model.fit(X, sample_weight=w).inertia_
    assert (np.diff(model.cluster_centers_[:, 0]) > 0).all()
    monkeypatch.setattr(kmeans if power == 2 else kmedian, "is_one_column", lambda _: False)
    assert cost < model.fit(X, sample_weight=w).inertia_


def test_every_storage_gives_the_same(tmp_path, monkeypatch):
    X = np.random.default_rng(0).exponential(size=(5000, 1)).round(2)
    np.save(tmp_path / "x.npy", X)
    expected = KMeans(9, n_outliers=3).fit(X)
    monkeypatch.setattr(condensing, "_SMALL_COPY", 0)
    monkeypatch.setattr(column, "LONG_COLUMN", 0)
    for rows in csr_array(X), da.from_array(X, 700), np.load(tmp_path / "x.npy", mmap_mode="r"):
        model = KMeans(9, n_outliers=3).fit(rows)
        np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_)
        np.testing.assert_array_equal(model.labels_, expected.labels_)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("distinct", [5, 3000, 20_000])
def test_a_table_of_few_values_changes_nothing(distinct, dtype, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.choice(np.append(rng.normal(size=distinct), [0.0, -0.0]), (270_001, 1)).astype(dtype)
    for weights in None, rng.random(len(X)) * (X[:, 0] < 1):
        model = KMeans(4).fit(X, sample_weight=weights)
        with monkeypatch.context() as patch:
            patch.setattr(column, "_solve_levels", lambda *_: None)
            plain = KMeans(4).fit(X, sample_weight=weights)
        np.testing.assert_array_equal(model.labels_, plain.labels_)
        assert model.inertia_ == pytest.approx(plain.inertia_, 1e-10)


def test_a_given_start_still_iterates():
    X = np.array([[0.0], [1], [10], [11], [20], [21]])
    start = np.array([[15.0], [1], [0]])
    assert KMeans(3).fit(X).inertia_ == 1.5
    assert KMeans(3, init=start).fit(X).cluster_centers_[:, 0].tolist() == [15.5, 1, 0]
    fits = (KMeans(3, algorithm="lloyd", random_state=seed).fit(X) for seed in range(5))
    assert len({model.labels_[0] for model in fits}) > 1


def test_spare_centres_repeat_the_last():
    with pytest.warns(ConvergenceWarning, match="Only 2"):
        model = KMeans(3).fit([[5.0], [-0.0], [0.0], [5.0]])
    assert model.cluster_centers_[:, 0].tolist() == [0, 5, 5]


def test_an_overflow_is_an_error():
    with pytest.raises(ValueError, match="overflows"):
        KMeans(2).fit([[-1.7e308], [0], [1e200], [1.7e308]])
