"""``index_centers``: even lists, none for junk, from any rows."""

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclust import KMeans, index_centers, open_rows
from sources import Sliceable

pytestmark = pytest.mark.filterwarnings("error")


def lists_of(X, centers):
    return cdist(X, centers).argmin(axis=1)


def rows_read(X, queries, centers, recall=0.9):
    lists, order = lists_of(X, centers), cdist(queries, centers).argsort(axis=1)
    neighbours = np.argpartition(cdist(queries, X), 10, axis=1)[:, :10]
    found = (lists[neighbours][:, :, None] == order[:, None]).cumsum(axis=2).mean(axis=(0, 1))
    read = np.bincount(lists, minlength=len(centers))[order].mean(axis=0).cumsum()
    return np.interp(recall, found, read)


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def uneven(d, least, n=6200):
    """Groups whose spreads range from ``least`` to 1."""
    rng, groups = np.random.default_rng(0), np.arange(n) % 8
    spreads = np.geomspace(least, 1, 8)[groups, None]
    return rng.normal(size=(8, d))[groups] + spreads * rng.normal(size=(n, d))


@pytest.mark.parametrize("prepare", [np.asarray, unit])
def test_a_search_reads_fewer_rows_than_with_the_centres_of_least_cost(prepare):
    queries, X = np.split(prepare(uneven(6, 0.03)), [200])
    plain = KMeans(100, random_state=0).fit(X).cluster_centers_
    assert rows_read(X, queries, index_centers(X, 100, 0)) < 0.6 * rows_read(X, queries, plain)


def test_loose_clusters_move_further_out_than_tight_ones():
    rng, corners = np.random.default_rng(0), 10 * np.vstack([np.eye(2, 20), -np.eye(2, 20)])
    spreads = np.array([0.1, 1.0, 0.1, 1.0])
    X = (corners + spreads[:, None] * rng.normal(size=(1000, 4, 20))).reshape(-1, 20) + 50
    centers = index_centers(X, 4, 0) - 50
    lengths = np.linalg.norm(centers[lists_of(corners, centers)], axis=1)
    np.testing.assert_allclose(lengths, np.sqrt(100 + 0.4 * 20 * spreads**2), atol=0.1)


@pytest.mark.parametrize("size", [1e2, 1e6, 1e30])
@pytest.mark.parametrize("share", [0.002, 0.05])
@pytest.mark.parametrize("d", [3, 64])
def test_junk_gets_no_list(d, share, size):
    X, count = uneven(d, 0.5, 3000).astype(np.float32), int(3000 * share)
    junk = np.random.default_rng(1).normal(0, size, (count, d)).astype(np.float32)
    centers = index_centers(np.vstack([junk, X]), 40, 0)
    assert np.bincount(lists_of(X, centers), minlength=40).min() >= 10


def test_a_far_group_of_many_rows_gets_its_share():
    X = np.random.default_rng(0).normal(size=(5000, 4)) + 1000 * (np.arange(5000) < 400)[:, None]
    assert 5 <= (index_centers(X, 100, 0)[:, 0] > 500).sum() <= 12


def test_unit_rows_get_unit_centres_in_spite_of_junk():
    X = unit(uneven(32, 0.5, 3000)).astype(np.float16)
    centers = index_centers(np.vstack([X, np.zeros((200, 32), X.dtype), 50 * X[:20]]), 40, 0)
    np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1, rtol=1e-6)
    assert np.bincount(lists_of(X, centers), minlength=40).min() >= 10


def test_every_form_gives_the_same_centres(tmp_path):
    X = uneven(4, 0.3, 12_000).astype(np.float32)
    np.save(tmp_path / "1.npy", X[:700]), np.save(tmp_path / "2.npy", X[700:])
    expected = index_centers(X, 8, 0)
    assert expected.dtype == np.float32 and expected.shape == (8, 4)
    for form in open_rows(tmp_path), sparse.csr_array(X), da.from_array(X, (5000, 4)):
        np.testing.assert_array_equal(index_centers(form, 8, 0), expected)
    np.testing.assert_array_equal(index_centers(source := Sliceable(X), 8, 0), expected)
    assert source.passes <= 1


@pytest.mark.parametrize("normalise", [False, True])
def test_wide_sparse_rows(normalise):
    rng, topics = np.random.default_rng(0), np.arange(600) % 3
    X = np.zeros((600, 3000))
    np.put_along_axis(X, 1000 * topics[:, None] + rng.integers(20, size=(600, 8)), 1, axis=1)
    X = unit(X) if normalise else X
    lists = lists_of(X, index_centers(sparse.csr_array(X), 3, 0))
    assert len(set(lists)) == len(set(zip(lists, topics, strict=True))) == 3


@pytest.mark.parametrize(
    ("X", "k"),
    [
        ([[3.0]], 1),
        ([[1.0], [-1.0]], 1),
        (np.zeros((50, 2)), 5),
        (np.eye(4).repeat(100, axis=0), 9),
        (7 * np.eye(4).repeat([970, 10, 10, 10], axis=0), 4),
        (np.arange(20.0).reshape(10, 2) ** 3, 10),
    ],
)
def test_few_distinct_rows(X, k):
    centers = index_centers(X, k, 0)
    assert centers.shape == (k, np.shape(X)[1]) and np.isfinite(centers).all()
    assert len(set(lists_of(X, centers))) == min(k, len(np.unique(X, axis=0)))


@pytest.mark.parametrize(
    ("X", "k", "message"),
    [
        (np.eye(3), 4, "n_lists=4 is more than the 3 rows"),
        (np.eye(3), 0, "n_lists must be at least 1"),
        ([[0.0], [np.nan]], 1, "NaN at row 1"),
        ([[1e50], [3e50]], 1, "too large for float32"),
    ],
)
def test_bad_input(X, k, message):
    with pytest.raises(ValueError, match=message):
        index_centers(X, k)


def test_centres_that_float32_cannot_tell_apart_are_refused():
    with pytest.raises(ValueError, match="cannot tell"):
        index_centers(np.random.default_rng(0).normal(size=(200, 3)) + 1e9, 10)
