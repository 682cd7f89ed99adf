"""A fit under limits on size predicts with its clusters' prices."""

import pickle

import numpy as np
import pandas as pd
import pytest

import fastclust
from fastclust import ConstrainedKMeans
from fastclust.tables import fit_table
from sources import Sliceable


def skewed(n=1000, d=2, seed=0):
    return np.random.default_rng(seed).exponential(size=(n, d))


def limited(n_outliers=0, n=1000):
    return ConstrainedKMeans(
        8, size_min=n // 10, size_max=0.13 * n, n_outliers=n_outliers, n_init=1, random_state=0
    )


@pytest.mark.parametrize("n_outliers", [0, 10, 0.05])
@pytest.mark.parametrize(("n", "d", "dtype"), [(1000, 2, "f8"), (1000, 5, "f4"), (20_000, 3, "f8")])
def test_predict_repeats_the_labels_and_score_the_cost(n, d, dtype, n_outliers):
    X = skewed(n, d).astype(dtype)
    model = limited(n_outliers, n).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    np.testing.assert_array_equal(model.predict(Sliceable(X)), model.labels_)
    assert model.score(X) == pytest.approx(-model.inertia_, rel=1e-9)
    kept, distances = model.labels_ >= 0, -model.score_samples(X)
    own = np.linalg.norm(X.astype("f8") - model.cluster_centers_[model.labels_], axis=1)
    np.testing.assert_allclose(distances[kept], own[kept], rtol=1e-9)
    np.testing.assert_array_equal(distances <= model.threshold_, kept)
    assert (model.nearest_centers(X)[1][kept, 0] != model.labels_[kept]).any()


def test_new_rows_come_close_to_the_limits_whatever_their_batch():
    model, new = limited(n=20_000).fit(skewed(20_000)), skewed(20_000, seed=1)
    labels = model.predict(new)
    assert 1850 < np.bincount(labels).min() < np.bincount(labels).max() < 2750
    assert [model.predict(row[None])[0] for row in new[:50]] == labels[:50].tolist()


def test_prices_are_saved_and_pickled(tmp_path):
    model = limited(10).fit(X := skewed())
    fastclust.save(model, tmp_path / "model.npz")
    for copy in (fastclust.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.labels_)
        np.testing.assert_array_equal(copy.score_samples(X), model.score_samples(X))


def test_a_fit_without_limits_forgets_the_last_prices():
    model = limited().fit(X := skewed()).set_params(size_min=None, size_max=None).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.nearest_centers(X)[1][:, 0])


@pytest.mark.parametrize("n_outliers", [None, 20])
def test_a_table_model_keeps_the_limits(n_outliers, tmp_path):
    frame = pd.DataFrame(skewed(), columns=["a", "b"])
    result = fit_table(frame, 8, n_outliers=n_outliers, method=limited(), transform="none")
    fastclust.save(result.model, tmp_path / "model.npz")
    again = fastclust.load(tmp_path / "model.npz").predict(frame)
    np.testing.assert_array_equal(again.labels, result.labels)


def test_with_weights_and_pairs_few_labels_differ():
    X, weights = skewed(), np.random.default_rng(1).uniform(0.5, 1.5, 1000)
    for model in (
        limited().fit(X, sample_weight=weights),
        limited().fit(X, must_link=[(0, 1)], cannot_link=[(2, 3)]),
    ):
        assert (model.predict(X) != model.labels_).mean() < 0.02
