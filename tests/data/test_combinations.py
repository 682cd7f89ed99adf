"""Random combinations of storage, size and settings, each checked against plain NumPy.

The sizes lie on both sides of those at which a coreset, a band around the cut and the search by
growth set in, since each of them meets every form of storage in its own way.
"""

import warnings

import dask.array as da
import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

import fastclust
from sources import Sliceable

FORMS = {
    "array": np.asarray,
    "sparse": csr_array,
    "blocks": Sliceable,
    "dask": lambda X: da.from_array(X, chunks=(len(X) // 3, -1)),
}
ESTIMATORS = {  # the forms and metrics that each takes
    "KMeans": (list(FORMS), ["euclidean", "cosine"]),
    "MiniBatchKMeans": (list(FORMS), ["euclidean", "cosine"]),
    "KMedian": (["array", "blocks", "dask"], ["euclidean"]),
}


def check_combination(name, form, metric, seed):
    rng = np.random.default_rng(seed)
    n, d, k = rng.choice([300, 5000, 12_000]), rng.choice([2, 20, 130]), rng.choice([1, 3, 40])
    X = 3 * rng.normal(size=(k, d))[rng.integers(k, size=n)] + rng.standard_t(4, (n, d))
    X = X.astype(rng.choice(["float32", "float64"]))
    weights = rng.integers(0, 4, n) if rng.random() < 0.5 else None
    model = getattr(fastclust, name)(k, random_state=seed)
    model.n_outliers = [0, 5, 0.02, 0.2, "auto"][rng.integers(5)]
    if metric == "cosine":
        model.metric = metric
    with warnings.catch_warnings(action="ignore", category=fastclust.TightGroupWarning):
        model.fit(FORMS[form](X), sample_weight=weights)

    table = cdist(X, model.cluster_centers_, metric)
    costs = table.min(axis=1) ** (2 if name != "KMedian" and metric != "cosine" else 1)
    order, weights = np.argsort(-costs), np.ones(n) if weights is None else weights
    kept = np.clip(np.cumsum(weights[order]) - model.n_outliers_, 0, weights[order])
    assert model.inertia_ == pytest.approx(kept @ costs[order], rel=1e-4)
    labels = np.asarray(model.labels_)
    assert weights[labels < 0].sum() == pytest.approx(model.n_outliers_, abs=3)
    own = table[np.arange(n), labels]
    np.testing.assert_allclose(own[labels >= 0], table.min(axis=1)[labels >= 0], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "form", "metric"),
    [
        (name, form, metric)
        for name, (forms, metrics) in ESTIMATORS.items()
        for form in forms
        for metric in metrics
    ],
)
def test_a_fit_reports_the_labels_and_cost_of_its_centres(name, form, metric):
    for seed in range(6):
        check_combination(name, form, metric, seed)
