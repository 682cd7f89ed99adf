"""The threshold and the outliers of a stream."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs

from fastclust import MiniBatchKMeans


@pytest.mark.filterwarnings("ignore:.*tight group")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_outliers", ["auto", 0.01])
def test_the_threshold_of_a_first_batch_holds_for_new_rows(metric, n_outliers):
    X, labels = make_blobs(3000, 384, centers=100, random_state=0)
    model = MiniBatchKMeans(100, n_outliers=n_outliers, metric=metric, random_state=0)
    known = labels[:1000][model.partial_fit(X[:1000]).predict(X[:1000]) >= 0]
    dropped = model.predict(X[1000:]) < 0
    assert dropped[np.isin(labels[1000:], known)].mean() < 0.03
    assert dropped.mean() < 0.03


@pytest.mark.parametrize("shape", ["lognormal", "exponential"])
def test_a_stream_keeps_a_heavy_tail_and_drops_far_rows(shape):
    rng = np.random.default_rng(0)
    batches = getattr(rng, shape)(size=(12, 500, 4))
    batches[1:, :5] = 1e4 * rng.normal(size=(11, 5, 4))
    model = MiniBatchKMeans(3, n_outliers="auto", random_state=0).partial_fit(batches[0])
    dropped = np.array([model.partial_fit(batch).labels_ < 0 for batch in batches[1:]])
    assert dropped[:, :5].all()
    assert dropped[:, 5:].mean() < 0.002


@pytest.mark.parametrize("usual", [0.0, 0.1])
def test_a_stream_that_begins_with_equal_rows_takes_in_the_amounts_that_follow(usual):
    rng = np.random.default_rng(0)
    X = usual + rng.lognormal(3, 0.5, (1000, 1)) * (rng.random((1000, 1)) < 0.1)
    X[:60] = usual
    model = MiniBatchKMeans(1, n_outliers="auto", random_state=0)
    for batch in np.split(X, 50):
        model.partial_fit(batch)
    assert (model.predict(X) < 0).mean() < 0.02
