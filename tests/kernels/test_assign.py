"""The screen and the bounds must never change a label. Other widths run these too."""

import numpy as np
import pytest

from fastclust.backends.cpu.dense import Dense
from fastclust.data import InMemory
from fastclust.metrics import EUCLIDEAN
from fastclust_kernels.simd.vector import TILE
from reference import naive


def check(block, centers):
    Dense(EUCLIDEAN).assign(block, centers, 2)
    tracker = block.memo["tracker"]
    table = naive.distances(block.X, centers)
    np.testing.assert_array_equal(tracker.labels, table.argmin(axis=1))
    ranked = np.sort(table, axis=1)
    assert (tracker.distances >= ranked[:, 0] * (1 - 1e-12)).all()
    if len(centers) > 1:
        assert (tracker.second <= ranked[:, 1] * (1 + 1e-12)).all()
    return tracker, ranked


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return np.dtype(request.param)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 15, 16, 17, 35, 200])
def test_sizes_on_both_sides_of_each_edge(dtype, d):
    rng = np.random.default_rng(d)
    for n in (1, 3, TILE - 1, TILE, TILE + 1, 511, 1024 + TILE + 1, 4099):
        for k in (1, 3, 4, 5, 33, 34)[: 6 if n < 2000 else 2]:
            X, centers = rng.normal(size=(n, d)).astype(dtype), rng.normal(size=(k, d))
            tracker, ranked = check(InMemory(X).whole(), centers)
            np.testing.assert_allclose(tracker.distances**2, ranked[:, 0] ** 2, atol=0.01 * d)
            if k > 1:
                np.testing.assert_allclose(tracker.second**2, ranked[:, 1] ** 2, atol=0.01 * d)


@pytest.mark.parametrize("d", [2, 13])
@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e5), (1e-3, 1e3)])
def test_any_magnitude(dtype, d, scale, offset):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(1100, d)) * scale + offset).astype(dtype)
    check(InMemory(X).whole(), rng.normal(size=(40, d)) * scale + offset)


@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize("far", [1e4, 1e8, 1e15, 1e22, 3e38])
def test_extreme_rows_and_centres_blur_no_others(dtype, d, far):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(1100, d))
    X[::100] = far * rng.uniform(-1, 1, (11, d))
    X = X.astype(dtype)
    check(InMemory(X).whole(), X[np.r_[0:1100:100, 1:30]].astype(float))


@pytest.mark.parametrize("d", [2, 12])
def test_ties_go_to_the_lower_index(dtype, d):
    rng = np.random.default_rng(2)
    X = rng.integers(3, size=(1100, d)).astype(dtype)
    check(InMemory(X).whole(), rng.integers(3, size=(40, d)).astype(float))


def test_rows_a_hair_from_the_bisector(dtype):
    rng = np.random.default_rng(3)
    centers = rng.normal(size=(40, 24))
    share = 0.5 + rng.normal(size=(2000, 1)) * 10.0 ** rng.uniform(-9, -2, (2000, 1))
    a = rng.integers(39, size=2000)
    X = share * centers[a] + (1 - share) * centers[a + 1]
    check(InMemory(X.astype(dtype)).whole(), centers)


def wander(X, k):
    """Move the centres slowly, with a leap now and then. Return the share of distances computed."""
    rng, block = np.random.default_rng(4), InMemory(X).whole()
    centers = X[:k].astype(float)
    for step in range(25):
        centers = centers + rng.normal(size=centers.shape) * 0.03 * (rng.random((k, 1)) < 0.5)
        if step % 8 == 7:
            centers[step % k] = X[-step] * (1e12 if step == 15 else 1)
        tracker, _ = check(block, centers)
    return tracker.work / (25 * len(X) * k)


@pytest.mark.parametrize(("d", "k"), [(2, 30), (5, 3), (20, 40)])
def test_pruning_changes_no_label(dtype, d, k):
    rng = np.random.default_rng(5)
    X = rng.normal(size=(4103, d)) + 3 * rng.normal(size=(k, d))[np.arange(4103) % k]
    assert wander(X.astype(dtype), k) < 0.5


def test_group_bounds_change_no_label():
    rng = np.random.default_rng(6)
    X = rng.normal(size=(403, 3)) @ rng.normal(size=(3, 260))
    assert wander(X, 51) < 0.2


def test_distance_table(dtype):
    rng = np.random.default_rng(7)
    X, centers = rng.normal(size=(50, 23)).astype(dtype), rng.normal(size=(7, 23))
    np.testing.assert_allclose(EUCLIDEAN.distances(X, centers), naive.distances(X, centers), 1e-14)
