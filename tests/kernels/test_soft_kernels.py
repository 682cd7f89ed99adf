import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose, assert_array_equal

from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.solvers.soft import alternation
from fastclust.solvers.soft.gaussians import KINDS, Gaussians, precision_roots
from fastclust_kernels.simd.elementary import LEAST_EXPONENT, exp16, log16
from fastclust_kernels.simd.vector import load16, store
from reference import soft_twins as twins
from sources import in_blocks

# Both sides of a strip, a batch, a stripe and a padded row.
SHAPES = [(1, 1, 1), (15, 2, 3), (17, 3, 2), (129, 15, 5), (300, 16, 1), (127, 17, 4), (700, 35, 9)]


def random_gaussians(kind, k, d, rng):
    if kind in ("full", "tied"):
        roots = rng.normal(size=(k if kind == "full" else 1, d, d)) / d**0.5
        covariances = roots @ roots.mT + np.eye(d)
    else:
        covariances = rng.uniform(1, 2, (k, d if kind == "diag" else 1))
    means = rng.normal(size=(k, d)) / d**0.5
    return Gaussians(
        rng.dirichlet([5] * k), means, covariances, precision_roots(covariances, False)
    )


def assert_moments(found, X, pulls):
    masses, means, scatter = twins.moments(X, pulls)
    assert_allclose(found.masses, masses, rtol=1e-11)
    assert_allclose(found.means, means, atol=1e-11)
    assert_allclose(found.variances, scatter.diagonal(0, 1, 2), atol=1e-11)
    if len(found.scatter) < len(scatter):
        scatter = np.average(scatter, 0, masses)[None]
    scatter = scatter if found.scatter.ndim == 3 else scatter.diagonal(0, 1, 2)
    assert_allclose(found.scatter, scatter, atol=1e-11)


def test_exp_and_log_are_accurate():
    @njit()
    def apply(x, y):
        for at in range(0, len(x), 16):
            store(x, at, exp16(load16(x, at), LEAST_EXPONENT))
            store(y, at, log16(load16(y, at)))

    x = np.append(np.linspace(-700, 699, 4092), [0.0, -1e-20, -701.0, -np.inf])
    y = np.append(np.geomspace(1e-306, 1e306, 2048), np.linspace(0.5, 2.0, 2048))
    exps, logs = x.copy(), y.copy()
    apply(exps, logs)
    assert_allclose(exps, np.where(x < -700, 0.0, np.exp(x)), rtol=1e-15)
    assert_allclose(logs, np.log(y), rtol=1e-15)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_a_mixture_pass_matches_numpy(kind, n, d, k):
    rng = np.random.default_rng(n)
    X, weights, m = rng.normal(size=(n, d)), rng.uniform(0.5, 2, n), n // 10 * 1.1
    gaussians, data = random_gaussians(kind, k, d, rng), as_data(X, weights)
    density, shares = twins.posteriors(X, *gaussians[:3])
    assert_allclose(alternation.shares(data, gaussians.components), shares, rtol=1e-11)
    kept = twins.kept_weights(-density, weights, m)
    sweeper = alternation.Sweeper(Problem(data, k, m), kind in ("full", "tied"))
    found = sweeper.moments(gaussians.components)
    assert_moments(found, X, shares * kept[:, None])
    assert_allclose(gaussians.ceiling * kept.sum() - found.cost, kept @ density, rtol=1e-12)


@pytest.mark.parametrize("fuzziness", [1.1, 2.0, 3.5])
@pytest.mark.parametrize(("n", "d", "k"), SHAPES)
def test_a_fuzzy_pass_matches_numpy(fuzziness, n, d, k):
    rng = np.random.default_rng(n)
    X, centers = rng.normal(size=(n, d)), rng.normal(size=(k, d))
    components, data = alternation.around(centers, fuzziness), as_data(X)
    squared, shares = twins.memberships(X, centers, fuzziness)
    assert_allclose(alternation.shares(data, components), shares, rtol=1e-11)
    found = alternation.Sweeper(Problem(data, k)).moments(components)
    assert_moments(found, X, shares**fuzziness)
    assert_allclose(found.cost, (shares**fuzziness * squared).sum(), rtol=1e-12)


def test_float32_rows_are_computed_in_float64():
    rng = np.random.default_rng(0)
    X, gaussians = rng.normal(size=(200, 5)).astype(np.float32), random_gaussians("full", 3, 5, rng)
    shares = twins.posteriors(X.astype(float), *gaussians[:3])[1]
    found = alternation.Sweeper(Problem(as_data(X), 3), True).moments(gaussians.components)
    assert_moments(found, X.astype(float), shares)
    table = alternation.shares(as_data(X), gaussians.components)
    assert table.dtype == np.float32
    assert_allclose(table, shares, rtol=1e-6)


@pytest.mark.parametrize("form", ["memory", "blocks", "forgetful"])
def test_trimming_is_exact_wherever_the_last_cut_lay(form):
    """The cut stays, rises past the rows summed in advance, and falls below them."""
    rng = np.random.default_rng(0)
    X, weights = np.round(rng.normal(size=(6000, 2)) * 16) / 16, rng.integers(0, 3, 6000) * 1.0
    blocks = in_blocks(X, 1700, weights, remembers=form == "blocks")
    sweeper = alternation.Sweeper(
        Problem(as_data(X, weights) if form == "memory" else blocks, 2, 301)
    )
    for offset in (0.0, 0.0, 3.0, 3.0, 0.0):
        centers = np.array([[-1 / 32, offset], [33 / 32, offset]])
        squared, shares = twins.memberships(X, centers, 2.0)
        kept = twins.kept_weights(squared.min(axis=1), weights, 301)
        assert_moments(
            sweeper.moments(alternation.around(centers, 2.0)), X, shares**2 * kept[:, None]
        )


def test_short_calls_give_the_same_rows_and_sums(monkeypatch):
    rng = np.random.default_rng(0)
    X, components = rng.normal(size=(1000, 3)), random_gaussians("full", 4, 3, rng).components
    whole = alternation.shares(as_data(X), components)
    monkeypatch.setattr("fastclust.support.work._PER_CALL", 400_000)
    assert_array_equal(alternation.shares(as_data(X[7:]), components), whole[7:])
    assert_moments(alternation.Sweeper(Problem(as_data(X), 4), True).moments(components), X, whole)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("d", [1, 7, 50])
def test_a_lone_row_gets_the_very_shares_that_it_has_among_others(kind, d):
    rng = np.random.default_rng(0)
    X, components = rng.normal(size=(20, d)), random_gaussians(kind, 3, d, rng).components
    lone = [alternation.shares(as_data(row[None]), components)[0] for row in X]
    assert_array_equal(lone, alternation.shares(as_data(X), components))
