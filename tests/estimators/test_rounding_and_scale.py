"""Rounding changes no outlier, and rows too small to square are refused."""

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs

from fastclust import ClusterOutlierDetector, KMeans, KMedoids, silhouette_score
from fastclust.estimators.catalog import estimator_class, estimator_names
from reference import naive
from sources import Sliceable

GROUPS = np.arange(300) // 100
FORMS = [
    np.asarray,
    csr_array,
    Sliceable,
    lambda X: X.astype("f4"),
    lambda X: csr_array(X.astype("f4")),
]


@pytest.mark.filterwarnings("ignore:.*tight group")
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("KMeans", {}),
        ("KMeans", {"metric": "cosine"}),
        ("MiniBatchKMeans", {}),
        ("BisectingKMeans", {}),
        ("SpectralClustering", {}),
    ],
)
def test_the_outliers_are_the_same_in_every_form(name, settings):
    for seed in range(6):
        X = make_blobs(400, 12, centers=4, random_state=seed)[0].astype("f4").astype("f8")
        for fitted in (FORMS[0], FORMS[1], FORMS[3]):
            model = estimator_class(name)(4, n_outliers=40, random_state=seed, **settings)
            expected = model.fit(fitted(X)).predict(fitted(X))
            for asked in FORMS:
                np.testing.assert_array_equal(model.predict(asked(X)), expected)


@pytest.mark.parametrize("name", estimator_names())
def test_tiny_rows_are_clustered_or_refused(name, three_groups):
    model = estimator_class(name)(3, random_state=0)
    assert naive.same_partition(model.fit(three_groups * 1e-150).labels_, GROUPS)
    with_ones = np.column_stack([three_groups * 1e-165, np.ones(300)])
    with_outlier = np.vstack([[1.0, 1.0], three_groups * 1e-165])
    for X in (three_groups * 1e-165, three_groups * 1e-320, with_ones, with_outlier):
        with pytest.raises(ValueError, match=r"underflow\. Rescale X"):
            model.fit(X)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [csr_array, Sliceable, lambda X: da.from_array(X, (100, 2))])
def test_tiny_rows_are_refused_in_any_storage(form, three_groups):
    for model in (KMeans(3), KMeans(3, n_outliers=3), ClusterOutlierDetector()):
        with pytest.raises(ValueError, match="underflow"):
            model.fit(form(three_groups * 1e-165))


def test_whatever_else_squares_tiny_rows_refuses_them(three_groups):
    with pytest.raises(ValueError, match="Rescale sample_weight"):
        KMeans(3).fit(three_groups * 1e-100, sample_weight=np.full(300, 1e-200))
    with pytest.raises(ValueError, match="Rescale centers"):
        KMeans.from_centers(three_groups[::100] * 1e-165)
    with pytest.raises(ValueError, match="underflow"):
        silhouette_score(three_groups * 1e-165, GROUPS)


@pytest.mark.parametrize("kind", [KMeans, KMedoids])
def test_directions_have_no_scale(kind, three_groups):
    tiny, plain = (
        kind(3, metric="cosine", random_state=0).fit_predict(three_groups * scale)
        for scale in (2.0**-550, 1.0)
    )
    np.testing.assert_array_equal(tiny, plain)


@pytest.mark.parametrize(
    ("form", "metric"), [(csr_array, "euclidean"), (csr_array, "l2"), (np.asarray, "nan_euclidean")]
)
def test_a_large_constant_column_changes_no_silhouette(form, metric, three_groups):
    X = form(np.column_stack([three_groups, np.full(300, 1.7e9)]))
    expected = silhouette_score(three_groups, GROUPS)
    assert silhouette_score(X, GROUPS, metric=metric) == pytest.approx(expected)
