"""New rows are not judged by a threshold that only holds for rows that shaped the model."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

import fastclust
from fastclust import ConstrainedKMeans, GaussianMixture, KMeans, SpectralClustering
from fastclust.estimators.catalog import estimator_class, estimator_names
from sources import Sliceable

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
QUICK = {"AnnealedKMeans": {"effort": 0.1}, "GeneticKMeans": {"n_generations": 1}}


def blobs(n, d, centers):
    """Training rows, and new rows from the same clusters."""
    X, _ = make_blobs(n + 2000, d, centers=centers, random_state=0)
    return X[:n], X[n:]


def assert_spares_new_rows(model, n, new, far):
    assert (np.asarray(model.predict(new)) < 0).mean() <= 2 * model.n_outliers_ / n + 0.01
    assert (np.asarray(model.predict(far)) < 0).all()


@pytest.mark.parametrize("n_outliers", ["auto", 0.05])
@pytest.mark.parametrize("name", estimator_names())
def test_clusters_of_few_rows_in_many_columns(name, n_outliers):
    k, (X, new) = 40, blobs(800, 384, 40)
    if name == "GaussianMixture":
        k, (X, new) = 3, blobs(500, 50, 3)
    model = estimator_class(name)(k, n_outliers=n_outliers, random_state=0, **QUICK.get(name, {}))
    assert_spares_new_rows(model.fit(X), len(X), new, new[:20] + 30)
    assert (model.labels_ < 0).sum() == model.n_outliers_


@pytest.mark.parametrize("storage", [np.asarray, csr_array, Sliceable])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_more_centres_than_clusters(metric, storage):
    X, new = blobs(1000, 384, 10)
    model = KMeans(100, n_outliers=0.01, metric=metric, random_state=0).fit(storage(X))
    assert_spares_new_rows(model, 1000, new, new[:20] + 5)


def test_far_rows_that_became_medoids():
    X, new = blobs(1000, 384, 1)
    model = fastclust.KMedoids(100, n_outliers=0.01, random_state=0).fit(X)
    assert_spares_new_rows(model, 1000, new, new[:20] + 5)


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_every_form_of_covariance(kind):
    X, new = blobs(300, 80, 5)
    model = GaussianMixture(5, n_outliers=0.05, covariance_type=kind, random_state=0).fit(X)
    assert_spares_new_rows(model, 300, new, new[:20] + 100)


def test_components_with_fewer_rows_than_columns():
    X, new = blobs(200, 100, 3)
    model = GaussianMixture(10, n_outliers=0.01, random_state=0).fit(X)
    assert_spares_new_rows(model, 200, new, new[:20] + 30)


@pytest.mark.parametrize("kind", [KMeans, fastclust.KernelKMeans])
@pytest.mark.parametrize(("d", "share"), [(10, 0.01), (30, 0.01), (30, 0.05)])
def test_small_fits_with_spare_centres_meet_the_bound_on_average(kind, d, share):
    sets = [make_blobs(1200, d, centers=3, random_state=seed)[0] for seed in range(10)]
    model = kind(10, n_outliers=share, random_state=0)
    assert np.mean([model.fit(X[:200]).predict(X[200:]) < 0 for X in sets]) <= 2 * share + 0.01


def test_a_kernel_is_not_made_so_narrow_that_all_new_rows_are_remote():
    X, new = blobs(200, 100, 3)
    model = fastclust.KernelKMeans(10, n_outliers=0.05, random_state=0).fit(X)
    assert_spares_new_rows(model, 200, new, new[:20] + 100)


@pytest.mark.parametrize(
    ("limits", "links"), [({"size_max": 20}, {}), ({}, {"must_link": [(0, 1)]})]
)
def test_under_constraints(limits, links):
    X, new = blobs(400, 128, 4)
    model = ConstrainedKMeans(20, n_outliers=0.05, n_init=1, random_state=0, **limits)
    assert_spares_new_rows(model.fit(X, **links), 400, new, new[:20] + 30)


@pytest.mark.parametrize(
    ("affinity", "of"),
    [("precomputed", lambda D: np.exp(-D * D / 20)), ("precomputed_nearest_neighbors", np.asarray)],
)
def test_a_row_of_a_matrix_does_not_vouch_for_itself(affinity, of):
    X, new = blobs(300, 50, 3)
    model = SpectralClustering(3, n_outliers=0.05, affinity=affinity, random_state=0)
    model.fit(of(cdist(X, X)))
    assert_spares_new_rows(model, 300, of(cdist(new, X)), of(cdist(new[:20] + 30, X)))


def test_the_lifted_threshold_is_that_of_refitting_without_each_row():
    X, _ = blobs(60, 200, 6)
    model = KMeans(6, n_outliers=2, random_state=0).fit(X)
    distances = -model.score_samples(X)
    for row in np.flatnonzero(model.labels_ >= 0):
        mates = (model.labels_ == model.labels_[row]) & (np.arange(60) != row)
        distances[row] = np.linalg.norm(X[row] - X[mates].mean(axis=0))
    assert model.threshold_ == pytest.approx(np.sort(distances)[-3])


def test_whole_weights_lift_it_as_repeated_rows_do():
    X, _ = blobs(60, 200, 6)
    X[:2], weights = X[:2] + np.c_[[2, -2]], 1 + np.arange(60) % 2
    model = KMeans(6, n_outliers=3, random_state=0)
    weighted = model.fit(X, sample_weight=weights).threshold_
    assert weighted > -model.score_samples(X[model.labels_ >= 0]).min()
    assert weighted == pytest.approx(model.fit(X.repeat(weights, axis=0)).threshold_)


def test_far_rows_with_centres_of_their_own_do_not_lift_it():
    X, new = blobs(100, 200, 10)
    X[:4] = 1e3 * np.eye(4, 200)
    model = KMeans(14, n_outliers=1, random_state=0).fit(X)
    assert (model.predict(new[:20] + 1.5) < 0).all()


@pytest.mark.parametrize("kind", [KMeans, GaussianMixture])
def test_large_clusters_cost_no_pass_and_keep_their_threshold(kind, monkeypatch):
    for module in ("centers", "mixtures"):
        monkeypatch.setattr(f"fastclust.thresholds.{module}._beyond", None)
    X, _ = blobs(20_000, 16, 5)
    model = kind(5, n_outliers=0.01, random_state=0).fit(X)
    assert model.threshold_ == pytest.approx(-model.score_samples(X[model.labels_ >= 0]).min())
