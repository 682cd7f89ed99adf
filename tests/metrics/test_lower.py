import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastclust.metrics.lower import PackedRows


def bounds(X, candidates):
    packed = PackedRows(X)
    return packed.unit * packed.bounds(candidates)[:, : len(X)].astype(np.float64)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n", "t", "d"), [(1, 1, 1), (70, 5, 3), (130, 9, 63), (65, 6, 97)])
@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1e4, 1), (0, 1e-25), (0, 1e25)])
def test_bounds_are_below_the_distances_and_close_to_them(dtype, n, t, d, offset, scale):
    rng = np.random.default_rng(d)
    X = (rng.normal(offset, size=(n, d)) * scale).astype(dtype)
    candidates = np.vstack([X[:1], rng.normal(offset, size=(t, d)) * scale])
    found, exact = bounds(X, candidates), cdist(candidates, X)
    assert (found <= exact).all()
    assert n == 1 or (found >= exact - 0.02 * exact.mean()).all()


@pytest.mark.parametrize("d", [2, 100])
def test_a_vector_beyond_float32_spoils_no_other_bound(d):
    X = np.random.default_rng(0).normal(size=(80, d))
    X[[0, 7]] *= [[1e150], [1e30]]
    found, exact = bounds(X, X[:12]), cdist(X[:12], X)
    assert (found <= exact).all()
    np.testing.assert_allclose(found[1:7, 8:], exact[1:7, 8:], atol=0.02)
