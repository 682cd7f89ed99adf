import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust.solvers.spectral.neighbours import InvertedIndex, KDTree, Screen, index_of


def by_sorting(X, queries, count):
    distances = cdist(queries, X)
    rows = np.argsort(distances, axis=1, kind="stable")[:, :count]
    return np.take_along_axis(distances, rows, axis=1), rows


@pytest.mark.parametrize("n", [1, 5, 64, 65, 129, 700])
@pytest.mark.parametrize("d", [1, 3, 4, 9])
@pytest.mark.parametrize("lattice", [False, True])
@pytest.mark.parametrize("index", [KDTree, Screen])
def test_equals_sorting_all_distances(index, n, d, lattice):
    rng = np.random.default_rng(n + d)
    rows = rng.integers(4, size=(n + 37, d)) if lattice else rng.normal(1e9, 1, (n + 37, d))
    X, queries = rows[:n].astype(float), rows[n // 2 :].astype(float)
    found, (distances, nearest) = index(X).query(queries, 7), by_sorting(X, queries, 7)
    np.testing.assert_array_equal(found.rows, nearest)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12)


@pytest.mark.parametrize("index", [KDTree, Screen, lambda X: InvertedIndex(sparse.csr_array(X))])
def test_a_row_whose_squares_overflow_still_has_neighbours(index):
    X = np.vstack([np.random.default_rng(0).normal(size=(200, 2)), [1e308, -1e308]])
    found = index(X).query(X, 4)
    np.testing.assert_array_equal(found.rows[-1], [200, 0, 1, 2])
    np.testing.assert_array_equal(found.rows[:-1], by_sorting(X[:-1], X[:-1], 4)[1])
    assert np.isfinite(found.distances).all()


def test_queries_of_another_width_are_refused():
    with pytest.raises(ValueError, match="3 columns"):
        KDTree(np.zeros((4, 2))).query(np.zeros((1, 3)), 1)


@pytest.mark.parametrize("offset", [0.0, 1.7e9])
@pytest.mark.parametrize("density", [0.0, 0.1, 1.0])
def test_sparse_rows_and_queries_give_what_dense_ones_give(density, offset):
    rng = np.random.default_rng(0)
    rows = 1.0 * rng.integers(-3, 4, (130, 12)) * (rng.random((130, 12)) < density)
    rows[:, 5] += offset
    X, queries = rows[:100], rows[80:]
    distances, nearest = by_sorting(X, queries, 7)
    for index in (InvertedIndex(sparse.csr_array(X)), KDTree(X), Screen(X)):
        for form in (sparse.csr_array, np.array):
            np.testing.assert_equal(tuple(index.query(form(queries), 7)), (distances, nearest))


@pytest.mark.parametrize("kind", ["normal", "ties", "twins", "scales", "tiny", "huge"])
@pytest.mark.parametrize(("n", "d", "count"), [(767, 17, 1), (1541, 64, 25), (2400, 33, 100)])
def test_the_screen_is_exact_where_its_bounds_are_blurred(kind, n, d, count):
    rng = np.random.default_rng(n)
    rows = rng.normal(size=(n + 70, d))
    if kind == "ties":
        rows = 1.0 * (rows > 1)
    elif kind == "twins":  # half of the rows are closer together than float32 can tell
        rows[1::2] = 3 + 1e-7 * rows[1::2]
    elif kind == "scales":
        rows *= 10.0 ** rng.choice([0, 0, 0, -20, 5, 13, 30], (len(rows), 1))
    rows *= {"tiny": 1e-120, "huge": 1e120}.get(kind, 1)
    X, queries = rows[:n], rows[-130:]
    found, (distances, nearest) = Screen(X).query(queries, count), by_sorting(X, queries, count)
    np.testing.assert_allclose(found.distances, distances, rtol=1e-12)
    if kind != "scales":  # there, small rows are equally far from a large one within rounding
        np.testing.assert_array_equal(found.rows, nearest)


def test_many_wide_rows_get_a_tree_only_if_they_lie_in_few_dimensions():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 24))
    assert isinstance(index_of(X), Screen)
    assert isinstance(index_of(X[:, :2] @ X[:2]), KDTree)
