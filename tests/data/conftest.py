import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster

from fastclust import KMeans


@pytest.fixture(autouse=True)
def _stored_as_given(nothing_is_held):
    """These tests are about the forms of storage, which small inputs would otherwise leave."""


def _client_of_two_workers():
    with dask.config.set(scheduler="sync"):  # compile once here, not in each worker
        rows = np.random.default_rng(0).normal(size=(20_000, 4))
        KMeans(5, n_outliers=200, max_iter=2).fit(da.from_array(rows, chunks=(5000, 4)))
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    yield from _client_of_two_workers()


@pytest.fixture
def own_client():
    """For a test that kills a worker. Dask does not always bring it back for the next test."""
    yield from _client_of_two_workers()


@pytest.fixture(params=["threads", "cluster"])
def anywhere(request):
    scheduler = request.getfixturevalue("client") if request.param == "cluster" else "threads"
    with dask.config.set(scheduler=scheduler, num_workers=4):
        yield request.param
