"""Every estimator either works on rows in blocks, or says so before it reads one."""

import contextlib

import dask
import dask.array as da
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench.datasets import planted
from fastclust.data.dask import partitioned, partitions
from sources import Sliceable

X, CENTERS, TRUTH = planted(20_000, 3, 3, 100)
NEED_ALL_ROWS = ["BisectingKMeans", "ConstrainedKMeans", "KernelKMeans", "SpectralClustering"]
STREAM = [
    name
    for name in fastclust.__all__
    if hasattr(getattr(fastclust, name), "_count_parameter") and name not in NEED_ALL_ROWS
]


def refuse(*args, **kwargs):
    raise AssertionError("computed")


@pytest.mark.parametrize("name", STREAM)
def test_an_estimator_streams(name):
    source = Sliceable(X)
    model = getattr(fastclust, name)(3, n_outliers=100, random_state=0).fit(source)
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    np.testing.assert_array_equal(model.predict(source), model.labels_)
    np.testing.assert_array_equal(model.score_samples(source), model.score_samples(X))
    assert max(stop - start for start, stop in source.reads) <= 4096


@pytest.mark.parametrize("name", STREAM)
def test_an_estimator_works_on_dask_and_predicts_lazily(name, monkeypatch):
    # One thread runs all blocks here, so the kernels need not be compiled a second time.
    for module in (partitioned, partitions):
        monkeypatch.setattr(module, "serial", contextlib.nullcontext)
    rows = da.from_array(X, chunks=((0, 13_000, 1, 6999), 3))
    rows = rows[rows[:, 0] < np.inf]
    with dask.config.set(scheduler="sync"):
        model = getattr(fastclust, name)(3, n_outliers=100, random_state=0).fit(rows)
    methods = [m for m in ("predict", "score_samples", "predict_proba") if hasattr(model, m)]
    with dask.config.set(scheduler=refuse):
        results = [getattr(model, method)(rows) for method in methods]
    assert adjusted_rand_score(TRUTH, model.labels_.compute(scheduler="sync")) == 1
    for method, result in zip(methods, results, strict=True):
        np.testing.assert_allclose(result.compute(scheduler="sync"), getattr(model, method)(X))


@pytest.mark.parametrize(
    ("name", "columns", "more"),
    [(name, 3, {}) for name in STREAM]
    + [("KMeans", 3, {"n_outliers": "auto"}), ("KMeans", 900, {}), ("KMeans", 9, {"effort": 4})],
)
def test_rows_too_few_for_a_coreset_work_on_a_cluster(name, columns, more, client):
    few, _, truth = planted(600, columns, 3, 3)
    model = getattr(fastclust, name)(3, n_outliers=3, random_state=0).set_params(**more)
    with dask.config.set(scheduler=client):
        labels = model.fit(da.from_array(few, chunks=(200, columns))).labels_.compute()
    assert adjusted_rand_score(truth, labels) == 1


@pytest.mark.parametrize("name", NEED_ALL_ROWS)
def test_a_method_that_needs_all_rows_says_so_unread(name):
    source, rows = Sliceable(X), da.from_array(X, 5000)
    for data in (source, rows[rows[:, 0] > 0]):
        with dask.config.set(scheduler=refuse), pytest.raises(ValueError, match="all rows at once"):
            getattr(fastclust, name)(3, n_outliers="auto").fit(data)
    assert not source.reads
