"""Dask's settings that change how a fit is run."""

import gc
import os
import subprocess
import sys

import dask
import dask.array as da
import numpy as np
import psutil
import pytest

from fastclust import KMeans

X = np.random.default_rng(0).normal(size=(600, 2)) + 20 * (np.arange(600) % 2)[:, None]


def test_the_processes_scheduler_starts_one_pool(tmp_path):
    def signed(rows):
        (tmp_path / str(os.getpid())).touch()
        return rows

    rows, model = da.from_array(X, (300, 2)), KMeans(2, n_outliers=5, init=X[:2])
    expected = model.fit(rows).inertia_
    with dask.config.set(scheduler="processes", num_workers=1):
        assert model.fit(rows.map_blocks(signed, meta=X[:0])).inertia_ == pytest.approx(expected)
    [worker] = tmp_path.iterdir()
    gc.collect()
    assert not psutil.pid_exists(int(worker.name))


PLANNED = """
import dask, dask.array as da, dask.dataframe as dd, numpy as np, pandas as pd, pytest
from distributed import Client
from fastclust import KMeans

assert da.array_expr_enabled()
X = np.random.default_rng(0).normal(size=(600, 2)) + 20 * (np.arange(600) % 2)[:, None]
frame = dd.from_pandas(pd.DataFrame(X, columns=["x", "y"]).assign(id=range(600)), 3).shuffle("id")

def check():
    array = da.from_array(X, chunks=(250, 1))
    model = KMeans(2, n_outliers=5, init=X[:2]).fit(array)
    assert isinstance(model.labels_, da.Array)
    labels = model.labels_.compute()
    assert (labels == -1).sum() == 5 and (labels == np.arange(600) % 2).sum() == 595
    assert (model.predict(array).compute() == labels).all()
    assert model.transform(array).compute().shape == (600, 2)
    model.fit(frame[["x", "y"]])
    assert (model.labels_ == -1).sum().compute() == 5
    assert (model.predict(frame[["x", "y"]]) == -1).sum().compute() == 5
    for listed in (np.asarray, lambda labels: labels.compute()):
        with pytest.raises(ValueError, match="persist"):
            listed(model.labels_)
    assert (frame.assign(label=model.labels_).compute().sort_values("id").label == labels).all()

check()
with Client(processes=False, host="tcp://127.0.0.1", dashboard_address=None, n_workers=1):
    check()
"""


def test_query_planning_for_arrays():
    settings = {**os.environ, "DASK_ARRAY__QUERY_PLANNING": "True"}  # read once, at import
    run = subprocess.run([sys.executable, "-c", PLANNED], env=settings, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
