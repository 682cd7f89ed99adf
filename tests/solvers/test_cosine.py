"""Spherical k-means."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import cosine_distances
from sklearn.preprocessing import normalize

import fastclust
from fastclust import KMeans, MiniBatchKMeans
from reference import naive
from sources import Sliceable

STORAGE = [np.asarray, csr_array, Sliceable, lambda X: da.from_array(X, chunks=(700, -1))]


def rays(n=2000, d=12, k=5, dtype=np.float64):
    """Rows of very different lengths around k directions, and their groups."""
    rng = np.random.default_rng(0)
    groups = np.arange(n) % k
    X = (np.eye(k, d)[groups] + 0.1 * rng.normal(size=(n, d))) * rng.lognormal(0, 3, (n, 1))
    return X.astype(dtype), groups


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_everything_is_in_cosine_distance(kind, storage, dtype, tmp_path):
    X, groups = rays(dtype=dtype)
    X[:3], X[3:7], groups[:7] = 0, -X[3:7], -1
    model = kind(5, n_outliers=7, metric="cosine", random_state=0).fit(storage(X))
    labels, table = np.asarray(model.labels_), cosine_distances(X, model.cluster_centers_)
    assert naive.same_partition(labels, groups) and model.n_outliers_ == 7
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1, atol=1e-6)
    kept = table.min(axis=1)[7:]
    assert model.inertia_ == pytest.approx(kept.sum(), rel=1e-5) == -model.score(storage(X))
    assert model.threshold_ == pytest.approx(kept.max(), rel=1e-5)
    np.testing.assert_allclose(np.asarray(model.transform(storage(X)))[3:], table[3:], atol=1e-6)
    np.testing.assert_allclose(np.asarray(model.score_samples(storage(X)))[7:], -kept, atol=1e-6)
    fastclust.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(
        fastclust.load(tmp_path / "model.npz").predict(storage(X)), labels
    )


def test_iterations_are_those_of_spherical_k_means():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(500, 6)) + 0.5, rng.uniform(0, 2, 500)
    centers = normalize(X[:4])
    for _ in range(5):
        labels, _, kept = naive.evaluate(normalize(X), centers, 20, 2, weights)
        centers = normalize([(kept * (labels == j)) @ normalize(X) for j in range(4)])
    model = KMeans(4, n_outliers=20, metric="cosine", init=X[:4], max_iter=5, tol=0)
    np.testing.assert_allclose(model.fit(X, sample_weight=weights).cluster_centers_, centers)


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("storage", STORAGE)
def test_a_row_of_zeros_is_named_unless_it_can_be_dropped(kind, storage):
    X, _ = rays()
    clean = kind(5, metric="cosine", random_state=0).fit(X)
    X[[1234, 1500]] = 0
    for n_outliers in (0, 1):
        with pytest.raises(ValueError, match="Row 1234 of X is all zeros"):
            kind(5, n_outliers=n_outliers, metric="cosine").fit(storage(X))
    found = np.asarray(clean.predict(storage(X)))
    np.testing.assert_array_equal(found, np.where(X.any(axis=1), clean.labels_, -1))
    assert (np.asarray(clean.score_samples(storage(X)))[[1234, 1500]] == -2).all()
    for n_outliers in (2, "auto"):
        model = kind(5, n_outliers=n_outliers, metric="cosine", random_state=0).fit(storage(X))
        assert (np.asarray(model.labels_)[[1234, 1500]] == -1).all()
        assert model.n_outliers_ == (np.asarray(model.labels_) == -1).sum()


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_a_given_centre_needs_a_direction_but_no_sensible_length(kind):
    with pytest.raises(ValueError, match="Row 1 of centers is all zeros"):
        kind.from_centers([[0.0, 1.0], [0.0, 0.0]], metric="cosine")
    model = kind.from_centers([[0, 1e-200], [-1e200, 0], [3, 0]], metric="cosine")
    np.testing.assert_allclose(model.transform([[0.0, 5.0], [2.0, 0.0]]), [[0, 1, 1], [1, 2, 0]])


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_lengths_change_nothing(scale):
    X, _ = rays()
    fits = [KMeans(5, metric="cosine", random_state=0).fit(rows) for rows in (X, X * scale)]
    np.testing.assert_allclose(fits[0].cluster_centers_, fits[1].cluster_centers_, atol=1e-12)


def test_a_stream_of_directions():
    X, groups = rays()
    X[1500], groups[1500] = 0, -1
    model = MiniBatchKMeans(5, n_outliers=0.001, metric="cosine", random_state=0)
    for start in range(0, 2000, 250):
        labels = model.partial_fit(X[start : start + 250]).labels_
        assert (labels[groups[start : start + 250] < 0] == -1).all()
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    assert (model.predict(X) == -1).sum() < 10
    assert naive.same_partition(model.nearest_centers(X[:1500])[1][:, 0], groups[:1500])


def test_many_centres_need_no_normalised_copy():
    X, groups = rays(60_000, 256, 200, np.float32)
    model = KMeans(200, metric="cosine", random_state=0)
    model.fit(X[:3000])
    tracemalloc.start()
    model.fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.6 * X.nbytes
    assert fastclust.mapped_accuracy(groups, model.labels_) > 0.98


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fewer_directions_than_centres_converge_at_once(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, 20))[np.arange(300) % 3] * rng.uniform(1, 9, (300, 1))
    model = KMeans(6, metric="cosine", random_state=0).fit(X.astype(dtype))
    assert model.n_iter_ <= 2 and model.inertia_ == 0
