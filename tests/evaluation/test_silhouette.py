import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics

from fastclust import silhouette_score
from sources import Sliceable


def labelled(n, d, k):
    rng = np.random.default_rng(n)
    labels = np.append([0, 1, 1], rng.integers(-1, k, n - 3))
    return rng.normal(size=(n, d)) + labels[:, None] % 3, labels


def by_definition(table, labels):
    scores = []
    for i in np.flatnonzero(labels >= 0):
        mates = np.setdiff1d(np.flatnonzero(labels == labels[i]), [i])
        other = min(table[i, labels == j].mean() for j in set(labels) - {-1, labels[i]})
        own = table[i, mates].mean() if len(mates) else other
        scores.append((other - own) / max(own, other))
    return np.mean(scores)


@pytest.mark.parametrize(("n", "d", "k"), [(3, 1, 2), (17, 3, 2), (65, 16, 3), (201, 5, 70)])
@pytest.mark.parametrize("offset", [0.0, 1.7e9])
def test_equals_the_definition(n, d, k, offset):
    X, labels = labelled(n, d, k)
    X += offset
    expected = by_definition(cdist(X, X), labels)
    X[labels < 0] = 1e300
    assert silhouette_score(X, labels) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("form", "options"),
    [
        (np.float32, {}),
        (Sliceable, {}),
        (sparse.csr_array, {}),
        (sparse.csr_array, {"metric": "cosine"}),
        (np.array, {"metric": "minkowski", "p": 3}),
        (np.array, {"metric": "seuclidean"}),
        (np.array, {"metric": "mahalanobis"}),
        (np.array, {"sample_size": 90, "random_state": 0}),
    ],
)
def test_equals_scikit_learn_on_the_kept_rows(form, options, monkeypatch):
    monkeypatch.setattr("fastclust.support.work._TABLE_VALUES", 1000)
    X, labels = labelled(200, 4, 5)
    expected = metrics.silhouette_score(X[labels >= 0], labels[labels >= 0], **options)
    assert silhouette_score(form(X), labels, **options) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("form", [np.array, np.float32, sparse.csr_array])
@pytest.mark.parametrize("offset", [0.0, 4096.0])
@pytest.mark.parametrize("k", [2, 40])
def test_wide_and_sparse_rows_across_strips(form, offset, k, monkeypatch):
    monkeypatch.setattr("fastclust.evaluation.mean_distances._STRIP", 24)
    monkeypatch.setattr("fastclust.support.work._TABLE_VALUES", 24 * 17)
    X, labels = labelled(150, 60, k)
    X[np.abs(X) < 1] = 0.0
    X[:, 0] += offset
    X[5:9], X[9] = X[4], 0.0
    X = X.astype(np.float32).astype(np.float64)
    expected, tolerance = by_definition(cdist(X, X), labels), 1e-7 if form is np.float32 else 1e-12
    assert silhouette_score(form(X), labels) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_cosine_with_rows_of_zeros_and_clusters_of_one(form):
    X, labels = labelled(120, 7, 50)
    X[::9] = 0.0
    expected = by_definition(metrics.pairwise.cosine_distances(X), labels)
    assert silhouette_score(form(X), labels, metric="cosine") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("form", [np.array, np.float32, Sliceable])
def test_a_matrix_need_not_be_symmetric(form):
    X, labels = labelled(90, 3, 6)
    table = (cdist(X, X) * np.random.default_rng(0).uniform(1, 2, (90, 90))).astype(np.float32)
    expected = by_definition(table := table.astype(np.float64), labels)
    score = silhouette_score(form(table), labels, metric="precomputed")
    assert score == pytest.approx(expected, abs=1e-12)


def test_an_undefined_distance_to_any_cluster_is_an_error():
    def gap(a, b):
        return np.nan if {a[0], b[0]} == {0.0, 2.0} else abs(a[0] - b[0])

    with pytest.raises(ValueError, match="undefined"):
        silhouette_score(np.arange(6.0)[:, None], [0, 0, 1, 1, 2, 2], metric=gap)


def test_a_matrix_with_rounding_and_labels_of_text():
    X, labels = labelled(100, 9, 4)
    U = X / np.linalg.norm(X, axis=1, keepdims=True)
    expected = by_definition(cdist(X, X, "cosine"), labels)
    assert silhouette_score(1 - U @ U.T, labels, metric="precomputed") == pytest.approx(expected)
    assert silhouette_score(X, labels.astype(str)) == pytest.approx(silhouette_score(X, labels + 1))
    with pytest.raises(ValueError, match="similarity"):
        silhouette_score(np.abs(U @ U.T), labels, metric="precomputed")


def test_memory_is_linear():
    X, labels = labelled(6000, 4, 5)
    silhouette_score(X, labels)  # loads the kernels
    tracemalloc.start()
    silhouette_score(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.nbytes


@pytest.mark.parametrize(
    ("last", "labels", "word"),
    [
        (3.0, [0, 0, -1, -1], "at least 2 clusters"),
        (3.0, [0, 1, 2, -1], "more rows than clusters"),
        (3.0, [0, 1, 1], "shape"),
        (3.0, [0, 1, 1, np.nan], "missing value in row 3"),
        (np.nan, [0, 0, 1, 1], "NaN at row 3"),
        (1e300, [0, 0, 1, 1], "overflow"),
    ],
)
def test_bad_input(last, labels, word):
    with pytest.raises(ValueError, match=word):
        silhouette_score([[0.0], [1.0], [2.0], [last]], labels)
