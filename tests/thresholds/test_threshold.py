"""Whoever asks for outliers gets a threshold, from a fit or from a stream."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastclust import ConstrainedKMeans, KMeans, MiniBatchKMeans, SpectralClustering
from fastclust.estimators.catalog import estimator_class, estimator_names
from sources import Sliceable

ABSURD = [[999_999_999.0, 0.0]]


@pytest.fixture
def squares():
    """Three clusters without tails, from which "auto" drops nothing."""
    return np.random.default_rng(0).random((300, 2)) + 5 * np.eye(3, 2).repeat(100, axis=0)


@pytest.mark.parametrize("n_outliers", ["auto", 0.001])
@pytest.mark.parametrize("name", estimator_names())
def test_a_fit_that_drops_nothing_still_rejects_an_absurd_row(name, n_outliers, squares):
    X, weights = np.vstack([squares, [[500, 0]]]), np.arange(301) < 300
    model = estimator_class(name)(3, n_outliers=n_outliers, random_state=0)
    model.fit(X, sample_weight=weights)
    assert model.n_outliers_ == 0
    assert model.threshold_ == pytest.approx(-model.score_samples(squares).min())
    assert model.predict(ABSURD).tolist() == [-1]
    assert np.flatnonzero(model.labels_ < 0).tolist() == [300]
    np.testing.assert_array_equal(model.predict(X), model.labels_)


@pytest.mark.parametrize("n_outliers", [0, 0.0])
@pytest.mark.parametrize("name", estimator_names())
def test_without_outliers_every_row_gets_a_cluster(name, n_outliers, squares):
    model = estimator_class(name)(3, n_outliers=n_outliers, random_state=0).fit(squares)
    assert model.threshold_ == np.inf
    assert model.predict(ABSURD)[0] >= 0


def test_links_blocks_and_matrices_get_a_threshold_too(squares):
    linked = ConstrainedKMeans(3, n_outliers=0.001).fit(squares, must_link=[(0, 1), (5, 150)])
    for model in (linked, KMeans(3, n_outliers=0.001).fit(Sliceable(squares))):
        assert model.predict(np.vstack([squares, ABSURD])).argmin() == 300
        assert model.labels_.min() == 0
    model = SpectralClustering(3, n_outliers=0.001, affinity="precomputed", random_state=0)
    model.fit(np.exp(-cdist(squares, squares)))
    assert model.predict(np.exp(-cdist([[20, 0], [0.5, 0.5]], squares))).argmin() == 0
    assert model.threshold_ < np.inf


def stream_of(n, spreads=(1, 1, 1)):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n)
    return 30 * np.eye(3, 2)[groups] + rng.normal(size=(n, 2)) * np.c_[spreads,][groups], groups


def fed(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


@pytest.mark.parametrize(("n", "size"), [(10_007, 1000), (3001, 20)])
def test_the_threshold_describes_the_stream(n, size):
    X, _ = stream_of(n)
    model = MiniBatchKMeans(3, n_outliers=0.01, random_state=0).partial_fit(X[:1000])
    np.testing.assert_array_equal(model.predict(X[:1000]), model.labels_)
    fed(model, X[1000:], size)
    assert (model.predict(X) < 0).mean() == pytest.approx(0.01, rel=0.15)
    assert model.predict(ABSURD).tolist() == [-1]


def test_a_stream_that_ends_in_its_tightest_cluster_keeps_the_others():
    X, groups = stream_of(21_000, (3, 3, 1))
    order = np.argsort((groups == 2) & (np.arange(len(X)) >= 1000), kind="stable")
    model = fed(MiniBatchKMeans(3, n_outliers=0.01, random_state=0), X[order], 1000)
    assert (model.predict(X) < 0).mean() == pytest.approx(0.01, rel=0.15)


@pytest.mark.parametrize("begin", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_outliers", ["auto", 1e-4, 0.02])
def test_an_absurd_batch_moves_neither_threshold_nor_centres(begin, n_outliers, squares):
    model = getattr(MiniBatchKMeans(3, n_outliers=n_outliers, random_state=0), begin)(squares)
    threshold, centers = model.threshold_, model.cluster_centers_
    model = pickle.loads(pickle.dumps(model)).partial_fit(ABSURD)
    assert model.threshold_ == pytest.approx(threshold, rel=0.05)
    assert model.threshold_ < 1
    np.testing.assert_array_equal(model.cluster_centers_, centers)


def test_a_stream_without_outliers_has_no_threshold(squares):
    assert fed(MiniBatchKMeans(3, random_state=0), squares[::-1], 150).threshold_ == np.inf
