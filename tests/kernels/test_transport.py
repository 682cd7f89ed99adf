"""The size-limited assignment against a linear programme."""

import numpy as np
import pytest

from fastclust.solvers.constrained import transport as module
from fastclust.solvers.constrained.transport import transport
from reference.transport import least_transport_cost, squared_distances


def check(X, weights, centers, lower, upper, prices, labels):
    found = transport(X, weights, centers, lower, upper, prices, labels.astype(np.int32))
    table = squared_distances(X, centers, len(lower))
    loads, slack = np.bincount(found.bins, found.weights, len(lower)), 1e-9 * weights.sum()
    assert (found.weights >= 0).all() and (loads >= lower - slack).all()
    assert (loads <= upper + slack).all()
    np.testing.assert_allclose(np.bincount(found.rows, found.weights), weights, atol=1e-12)
    np.testing.assert_allclose(found.costs, table[found.rows, found.bins], rtol=1e-12)
    best = least_transport_cost(table, weights, lower, upper)
    assert found.weights @ found.costs == pytest.approx(best, rel=1e-8)
    return found


def random_case(rng, n, d, k, weights):
    X = rng.standard_t(3, (n, d)).round(rng.integers(3))  # rounding makes ties and duplicates
    m = int(rng.integers(2) * rng.integers(weights.sum() // 4))
    mean = (weights.sum() - m) / k
    lower = np.full(k, np.floor(mean * rng.choice([0, 0.8, 1])))
    upper = np.full(k, np.ceil(mean * rng.choice([1, 1.2, np.inf])))
    if m:
        lower, upper = np.append(lower, m), np.append(upper, m)
    prices = rng.normal(size=len(lower)) * rng.choice([0, 1, 100])
    return X, weights, rng.normal(size=(k, d)), lower, upper, prices, rng.integers(k, size=n)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_unit_weights_are_optimal_and_never_split(dtype):
    rng = np.random.default_rng(0)
    for _ in range(60):
        n, d, k = rng.integers(12, 150), rng.choice([1, 2, 5, 19]), rng.integers(1, 12)
        X, *rest = random_case(rng, n, d, k, np.ones(n))
        found = check(X.astype(dtype), *rest)
        held = found.weights > 0
        assert (found.weights[held] == 1).all()
        np.testing.assert_array_equal(found.labels[found.rows[held]], found.bins[held])


def test_any_weights_are_optimal_when_calls_are_cut_short(monkeypatch):
    monkeypatch.setattr(module.work, "rows_per_call", lambda work: 3)
    monkeypatch.setattr(module, "_LISTED", 1)
    rng = np.random.default_rng(1)
    for _ in range(60):
        n = rng.integers(20, 120)
        weights = rng.lognormal(size=n) * (rng.random(n) > 0.1)
        check(*random_case(rng, n, 3, rng.integers(2, 9), weights))


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e6, 1), (0, 1e-60), (0, 1e60)])
def test_prices_prove_a_large_assignment_optimal(offset, unit):
    """Large enough for the screen's integer products, at scales beyond float32."""
    rng, n, k = np.random.default_rng(2), 3000, 40
    X = (offset + rng.normal(size=(n, 16)) * rng.uniform(0.3, 2, (n, 1))) * unit
    lower, upper = np.append(np.full(k, 65.0), 50), np.append(np.full(k, 80.0), 50)
    found = transport(X, np.ones(n), X[:k], lower, upper, np.zeros(k + 1), np.zeros(n, np.int32))
    priced = (squared_distances(X, X[:k], k + 1) + found.prices) / unit**2
    assert (priced[np.arange(n), found.labels] <= priced.min(axis=1) + 1e-9).all()
    sizes = np.bincount(found.labels)
    assert (sizes >= np.where(found.prices > 0, upper, lower)).all()
    assert (sizes <= np.where(found.prices < 0, lower, upper)).all()


def test_the_result_does_not_depend_on_how_bins_are_shared_among_threads(monkeypatch):
    case, results = random_case(np.random.default_rng(3), 500, 4, 9, np.ones(500)), []
    for count in (1, 2, 16):
        monkeypatch.setattr(module, "shares", lambda count=count: count)
        results.append(check(*case))
    for other in results[1:]:
        np.testing.assert_array_equal(other.labels, results[0].labels)
        np.testing.assert_array_equal(other.prices, results[0].prices)
