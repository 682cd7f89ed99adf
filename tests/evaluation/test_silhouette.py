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
