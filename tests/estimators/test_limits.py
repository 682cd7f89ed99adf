"""Requests that cannot be met are refused before any work, with the figure and the way out."""

import numpy as np
import pytest
from scipy import sparse

import fastclust
from fastclust.backends.cpu.any_metric import AnyMetric
from fastclust.data import InMemory
from fastclust.estimators.catalog import estimator_class, estimator_names

FIGURE = r"(\d GB|e\+\d+ operations).*\. "


class Declared:
    """Storage that claims a shape, and fails the test if it is read."""

    dtype = np.dtype(np.float64)

    def __init__(self, *shape):
        self.shape = shape

    def __getitem__(self, rows):
        pytest.fail("The rows were read.")


@pytest.fixture(autouse=True)
def small_machine(monkeypatch):
    monkeypatch.setattr("fastclust.support.limits.memory_limit", lambda: 8e9)


@pytest.fixture
def no_distances(monkeypatch):
    monkeypatch.setattr(AnyMetric, "_track", lambda *args, **kwargs: pytest.fail("The fit began."))


@pytest.mark.parametrize("name", estimator_names())
@pytest.mark.parametrize("shape", [(10**11, 4), (10**18, 4), (10, 10**11)])
def test_a_declared_size(name, shape):
    with pytest.raises(ValueError, match=f"{FIGURE}|needs all rows at once"):
        estimator_class(name)(3).fit(Declared(*shape))


@pytest.mark.parametrize("shape", [(5, 10**11), (10**11, 5)])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_declared_sparse_size(shape, method):
    X = sparse.coo_array((np.ones(5), (np.arange(5), np.arange(5))), shape)
    with pytest.raises(ValueError, match=FIGURE):
        getattr(fastclust.MiniBatchKMeans(3), method)(X)


@pytest.mark.parametrize("name", estimator_names())
def test_many_clusters_runs_or_much_effort(name, no_distances):
    X, make = np.zeros((3_000_000, 1)), estimator_class(name)
    with pytest.raises(ValueError, match=FIGURE + "Lower n_c"):
        make(2_000_000).fit(X)
    for parameter in {"n_init", "effort"} & set(make().get_params()):
        with pytest.raises(ValueError, match=f"{FIGURE}Lower {parameter}"):
            make(1000, **{parameter: 10**6}).fit(X)


@pytest.mark.parametrize("name", ["KMedianPTAS", "SubsetKMeans"])
def test_a_huge_budget(name, three_groups):
    with pytest.raises(ValueError, match=FIGURE + "Lower budget"):
        estimator_class(name)(3, budget=10**15).fit(three_groups)


def test_more_rows_than_a_block_can_number():
    with pytest.raises(ValueError, match=r"2,147,483,648 rows.*memory map"):
        InMemory(sparse.coo_array((2**31, 1)))


def test_a_dask_collection_may_take_more_work_than_one_machine():
    da = pytest.importorskip("dask.array")
    shape, model = (10**8, 128), fastclust.KMeans(4096)
    with pytest.raises(ValueError, match=FIGURE):
        model.fit(Declared(*shape))
    assert model._problem(da.zeros(shape, chunks=(10**6, 128)), None).k == 4096
