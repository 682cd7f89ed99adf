import numpy as np
import pytest
from scipy import linalg, sparse

from fastclust.solvers.spectral.embedding import slowest_modes
from fastclust_kernels.graph.products import laplacian_product


def symmetric(n, a, b, weights):
    W = sparse.csr_array((weights, (a, b)), (n, n))
    return W + W.T


def random_graph(rng, n=500):
    return symmetric(n, np.arange(4 * n) // 4, rng.integers(n, size=4 * n), rng.random(4 * n))


GRAPHS = {
    "small": lambda rng: random_graph(rng, 40),
    "expander": random_graph,
    "components": lambda rng: sparse.block_diag(
        [random_graph(rng, n) for n in (300, 90, 5)], "csr"
    ),
    "rough path": lambda rng: symmetric(600, range(599), range(1, 600), rng.lognormal(0, 2, 599)),
    "scales apart": lambda rng: sparse.block_diag(
        [random_graph(rng, 200) * 1e-25, random_graph(rng, 200) * 1e25], "csr"
    ),
    "star": lambda rng: symmetric(300, [0] * 299, range(1, 300), np.ones(299)),
    "complete": lambda rng: sparse.csr_array(np.ones((200, 200))),
    "loops only": lambda rng: sparse.eye_array(400, format="csr"),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_equals_the_dense_solution(name):
    rng = np.random.default_rng(0)
    W = GRAPHS[name](rng)
    modes = slowest_modes(W, 5, 1e-9, rng)
    root = np.sqrt(W.sum(axis=1))[:, None]
    L = np.eye(len(root)) - W.toarray() / root / root.T
    exact, U = linalg.eigvalsh(L)[:6], root * modes.vectors[:, :5]
    assert modes.converged
    np.testing.assert_allclose(modes.values[:5], exact[:5], rtol=1e-5, atol=1e-11)
    np.testing.assert_allclose(modes.values[5], exact[5], rtol=0.1, atol=1e-11)
    np.testing.assert_allclose(U.T @ U, np.eye(5), atol=1e-7)
    np.testing.assert_allclose(L @ U, U * exact[:5], atol=1e-4)


def test_a_long_ring_has_its_known_spectrum():
    n = 20_000
    W = symmetric(n, np.arange(n), (np.arange(n) + 1) % n, np.ones(n))
    modes = slowest_modes(W, 3, 1e-4, np.random.default_rng(0))
    np.testing.assert_allclose(modes.values[1:3], 1 - np.cos(2 * np.pi / n), rtol=1e-2)


@pytest.mark.parametrize("width", [1, 3, 4, 7, 16, 17, 35])
def test_the_laplacian_product_equals_the_dense_one(width):
    rng = np.random.default_rng(width)
    W, diagonal, V = random_graph(rng, 40), rng.random(40), rng.normal(size=(40, width))
    edges, out = (W.indptr.astype(np.int64), W.indices.astype(np.int32), W.data), np.empty_like(V)
    laplacian_product(*edges, diagonal, V, out)
    np.testing.assert_allclose(out, (np.diag(diagonal) - W.toarray()) @ V, atol=1e-12)


@pytest.mark.parametrize("name", ["expander", "rough path"])
def test_only_a_gap_that_is_out_of_reach_is_left_rough(name):
    rng = np.random.default_rng(0)
    W = GRAPHS[name](rng)
    exact = slowest_modes(W, 5, 1e-9, rng)
    gap = exact.values[5] / exact.values[4]
    reached, missed = (slowest_modes(W, 5, 1e-9, rng, share * gap) for share in (0.99, 1.5))
    assert reached.converged and not missed.converged
    np.testing.assert_array_equal(reached.values, exact.values)
    assert missed.values[5] / missed.values[4] < 1.5 * gap
