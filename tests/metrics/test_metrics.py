import numba
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from fastclust import KMedoids, SubsetKMeans
from fastclust.metrics.lookup import as_metric

SCIPY = {name: name for name in ("euclidean", "chebyshev", "cosine", "hamming")}
SCIPY["manhattan"] = "cityblock"


def twin(name, X, Y):
    return haversine_distances(X, Y) if name == "haversine" else cdist(X, Y, SCIPY[name])


def manhattan(a, b):
    total = 0.0
    for c in range(len(a)):
        total += abs(a[c] - b[c])
    return total


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 3, 16, 37])
@pytest.mark.parametrize("name", ["manhattan", "chebyshev", "cosine", "hamming"])
def test_tables_match_scipy_and_do_not_depend_on_the_batch(name, d, dtype):
    X = (np.random.default_rng(d).integers(-3, 3, (20, d)) + 0.3).astype(dtype)
    centers, metric = X[:7].astype(np.float64), as_metric(name)
    table = metric.distances(X, centers)
    assert table == pytest.approx(twin(name, X.astype(np.float64), centers), abs=1e-12)
    assert not table.diagonal().any()
    assert metric.distances(X[11:12], centers[3:4]) == table[11, 3]


@pytest.mark.parametrize("estimator", [KMedoids, SubsetKMeans])
@pytest.mark.parametrize("name", [*SCIPY, "haversine"])
def test_attributes_agree_in_every_metric(estimator, name):
    X = np.random.default_rng(0).uniform(-1.5, 1.5, (80, 2))
    X = X.round() if name == "hamming" else X
    model = estimator(3, n_outliers=4, metric=name, random_state=0).fit(X)
    table, kept = twin(name, X, model.cluster_centers_), model.labels_ >= 0
    power = 1 if estimator is KMedoids else 2
    assert kept.sum() == 76
    assert model.transform(X) == pytest.approx(table, abs=1e-12)
    assert model.inertia_ == pytest.approx(np.sort(table.min(axis=1) ** power)[:76].sum())
    assert np.array_equal(model.labels_[kept], table.argmin(axis=1)[kept])
    assert np.array_equal(model.predict(X)[kept], model.labels_[kept])


def test_cosine_takes_zero_tiny_and_huge_rows():
    X = np.array([[0.0, 0.0], [1e-200, 0.0], [-1e200, 0.0]])
    expected = np.array([[0, 1, 1], [1, 0, 2], [1, 2, 0]])
    assert as_metric("cosine").distances(X, X) == pytest.approx(expected)


def test_haversine_resolves_a_millimetre_and_crosses_the_date_line():
    X = np.array([[0.0, np.pi - 1e-10], [0.0, 1e-10 - np.pi]])
    assert as_metric("haversine").distances(X, X)[0, 1] == pytest.approx(2e-10, rel=1e-4)


def test_functions_and_matrices_give_the_named_result(three_groups):
    X = three_groups[::3]
    named = KMedoids(3, n_outliers=2, metric="manhattan", random_state=0).fit(X)
    D = cdist(X, X, "cityblock")
    for data, metric in [(X, manhattan), (X, numba.njit(manhattan)), (D, "precomputed")]:
        model = KMedoids(3, n_outliers=2, metric=metric, random_state=0).fit(data)
        assert np.array_equal(model.medoid_indices_, named.medoid_indices_)
        assert np.array_equal(model.predict(data[:60]), named.labels_[:60])


def test_a_function_cannot_alter_the_rows(three_groups):
    def careless(a, b):
        a -= b
        return abs(a).sum()

    X = three_groups[::10].copy()
    KMedoids(3, metric=careless, random_state=0).fit(X)
    assert np.array_equal(X, three_groups[::10])


def test_a_matrix_runs_from_rows_to_centres():
    D = np.array([[0.0, 1.0, 9.0], [9.0, 0.0, 9.0], [1.0, 1.0, 0.0]])
    assert KMedoids(1, metric="precomputed").fit(D).medoid_indices_ == [1]


@pytest.mark.parametrize("estimator", [KMedoids, SubsetKMeans])
@pytest.mark.parametrize(
    ("metric", "X", "message"),
    [
        ("precomputed", np.ones((4, 3)), "square"),
        ("precomputed", [[0, 1], [-2, 0]], "-2 at row 1, column 0"),
        ("precomputed", [[0, np.nan], [1, 0]], "NaN at row 0, column 1"),
        ("haversine", np.zeros((4, 3)), "two columns"),
        ("haversine", [[0.5, 0.1], [48.9, 2.3]], "radians.*row 1"),
        ("taxi", np.eye(2), "metric must be"),
        (None, np.eye(2), "metric must be"),
        (lambda a, b: -1.0, np.eye(2), "metric must return"),
        (lambda a, b: np.nan, np.eye(2), "metric must return"),
    ],
)
def test_bad_distances_are_explained(estimator, metric, X, message):
    with pytest.raises(ValueError, match=message):
        estimator(1, metric=metric).fit(X)


def test_predicting_checks_the_matrix_and_the_medoids():
    D = 1 - np.eye(4)
    model = KMedoids(2, metric="precomputed").fit(D)
    with pytest.raises(ValueError, match="Negative"):
        model.predict(-D)
    with pytest.raises(ValueError, match="expecting 4"):
        model.predict(D[:, :3])
    model.medoid_indices_ = np.array([0, -1])
    with pytest.raises(ValueError, match="medoid_indices_"):
        model.predict(D)
