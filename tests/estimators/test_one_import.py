"""What a program that was written for scikit-learn finds."""

import inspect
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import cluster, mixture

import fastclust
from fastclust import KernelKMeans, KMeans, KMedoids, MiniBatchKMeans, k_means, kmeans_plusplus
from sources import Sliceable

PAGE = (Path(__file__).parents[2] / "docs/scikit-learn.md").read_text("utf-8")
PEERS = [
    cluster.KMeans, cluster.MiniBatchKMeans, cluster.BisectingKMeans, cluster.SpectralClustering,
    mixture.GaussianMixture,
]  # fmt: skip


@pytest.mark.parametrize("peer", PEERS, ids=lambda peer: peer.__name__)
def test_every_parameter_and_attribute_exists_and_other_defaults_are_documented(peer, three_groups):
    ours, theirs = (kind(3).fit(three_groups) for kind in (getattr(fastclust, peer.__name__), peer))
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []
    section = PAGE.split(f"## `{peer.__name__}`")[1].split("\n## ")[0]
    for name, parameter in inspect.signature(peer).parameters.items():
        same = inspect.signature(type(ours)).parameters[name].default == parameter.default
        assert same or f"`{name}`" in section


def test_k_means_returns_what_the_estimator_finds(three_groups):
    options, weights = {"n_outliers": 9, "random_state": 0}, np.arange(300) % 3
    model = KMeans(3, **options).fit(three_groups, sample_weight=weights)
    found = k_means(three_groups, 3, sample_weight=weights, return_n_iter=True, **options)
    np.testing.assert_equal(
        found, (model.cluster_centers_, model.labels_, model.inertia_, model.n_iter_)
    )
    assert len(k_means(three_groups, 3, n_init=2, algorithm="lloyd")) == 3


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, Sliceable])
def test_kmeans_plusplus_takes_a_row_of_each_group_and_no_outlier(form, three_groups):
    X = np.vstack([np.tile(three_groups, (40, 1)), [[1e6, 1e6]] * 5]).astype("f4")
    centers, rows = kmeans_plusplus(form(X), 3, n_outliers=5, random_state=0)
    np.testing.assert_array_equal(centers, X[rows], strict=True)
    assert rows.max() < 12_000 and sorted(rows % 300 // 100) == [0, 1, 2]
    assert kmeans_plusplus(form(X), 3, random_state=0)[1].max() >= 12_000


def test_kmeans_plusplus_with_one_trial_draws_by_weight_and_squared_distance():
    X, weights, counts = np.array([[0.0], [1.0], [3.0]]), np.array([2, 1, 1]), np.zeros((3, 3))
    for seed in range(1000):
        rows = kmeans_plusplus(X, 2, sample_weight=weights, n_local_trials=1, random_state=seed)[1]
        counts[tuple(rows)] += 1
    masses = weights * (X - X.T) ** 2
    expected = masses / masses.sum(axis=1)[:, None] * weights[:, None] / 4
    assert counts / 1000 == pytest.approx(expected, abs=0.04)


def test_centres_set_by_hand_predict():
    model = KMeans(2)
    model.cluster_centers_ = np.array([[0.0], [10.0]])
    assert model.predict([[9.0], [1.0]]).tolist() == [1, 0]
    assert model.score([[9.0], [2.0]]) == -5


def test_from_centers_keeps_names_a_metric_and_a_stream():
    frame = pd.DataFrame({"a": [0.0, 3.0], "b": [0.0, 4.0]})
    model = KMedoids.from_centers(frame, metric="manhattan")
    assert model.transform(frame).tolist() == [[0, 7], [7, 0]]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])
    stream = MiniBatchKMeans.from_centers([[0.0], [10.0]]).partial_fit([[2.0]])
    assert stream.cluster_centers_.tolist() == [[1.0], [10.0]]


@pytest.mark.parametrize(
    ("kind", "centers", "options", "word"),
    [
        (KMeans, [[np.nan]], {}, "centers contains NaN"),
        (KMeans, [1.0, 2.0], {}, "2D"),
        (KMeans, [[1.0]], {"threshold": -1}, "threshold"),
        (KMeans, [[1.0]], {"threshold": np.nan}, "threshold"),
        (KMeans, [[1.0]], {"n_clusters": 2}, "n_clusters"),
        (KMedoids, [[1.0]], {"metric": "precomputed"}, "precomputed"),
        (KernelKMeans, [[1.0]], {}, "save and load"),
    ],
)
def test_from_centers_refuses_what_cannot_predict(kind, centers, options, word):
    with pytest.raises((ValueError, TypeError), match=word):
        kind.from_centers(centers, **options)


def test_with_too_few_distinct_rows_the_labels_leave_no_gap():
    with pytest.warns(UserWarning, match="distinct"):
        labels = KMeans(4, random_state=42).fit_predict([[0, 0], [0, 1], [1, 0], [1, 0]])
    assert set(labels) == {0, 1, 2}
