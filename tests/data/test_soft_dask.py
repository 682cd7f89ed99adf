import dask
import dask.array as da
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bench.datasets import planted
from fastclust import FuzzyCMeans, GaussianMixture

X, CENTERS, _ = planted(6000, 3, 4, 60)


@pytest.mark.parametrize(
    ("method", "start"), [(GaussianMixture, "means_init"), (FuzzyCMeans, "init")]
)
def test_a_dask_array_gives_the_same_fit_and_lazy_results(method, start):
    rows = da.from_array(X, chunks=((0, 1, 4000, 0, 1999), (3,)))
    with dask.config.set(scheduler="threads"):
        whole, parts = (method(4, n_outliers=90, **{start: CENTERS + 1}).fit(x) for x in (X, rows))
        assert_array_equal(parts.labels_.compute(), whole.labels_)
        assert_allclose(parts.predict_proba(rows).compute(), whole.predict_proba(X), atol=1e-10)

    def refuse(*args, **kwargs):
        raise AssertionError("predicting computed something")

    with dask.config.set(scheduler=refuse):
        unknown = rows[rows[:, 0] > 0]
        for predict in (parts.predict, parts.predict_proba, parts.score_samples):
            assert isinstance(predict(unknown), da.Array)
