"""Dask arrays and frames, on Dask's local schedulers and on a cluster of two processes."""

import gc
import os
import pickle
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from bench.datasets import planted
from fastclust import KMeans, KMedian, trimmed_cost
from fastclust.data import as_data
from fastclust.data.dask import schedulers
from fastclust.engine.problem import Problem
from fastclust_kernels.runtime.threads import threads
from sources import assert_same_fit

X, CENTERS, TRUTH = planted(20_000, 4, 5, 200)
UNEVEN = ((0, 1, 12_000, 0, 7_499, 500, 0), (3, 1))
FRAME = pd.DataFrame(X, columns=list("abcd"))


def from_start():
    return KMeans(5, n_outliers=300, init=CENTERS + 1)


@pytest.fixture(autouse=True)
def local_unless_asked(request):
    scheduler = request.getfixturevalue("client") if "client" in request.fixturenames else "threads"
    with dask.config.set(scheduler=scheduler):
        yield


def unknown_sizes():
    padded = da.from_array(np.vstack([X[:9000], np.full((6000, 4), np.nan), X[9000:]]), (3000, 4))
    return padded[~da.isnan(padded[:, 0])]


def unknown_frame():
    frame = dd.from_pandas(pd.concat([FRAME[:5000] * np.nan, FRAME], ignore_index=True), 5)
    return frame.dropna()


COLLECTIONS = {
    "uneven": lambda: da.from_array(X, chunks=UNEVEN),
    "single": lambda: da.from_array(X, chunks=-1),
    "unknown": unknown_sizes,
    "frame": unknown_frame,
}


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_any_blocks_give_the_result_of_memory(anywhere, kind):
    rows = COLLECTIONS[kind]()
    model, reference = from_start().fit(rows), from_start().fit(X)
    assert isinstance(model.labels_, da.Array)
    assert model.labels_.shape == (len(X),)
    assert_same_fit(model, reference)
    for method in ("predict", "score_samples", "transform"):
        found, expected = getattr(model, method)(rows), getattr(reference, method)(X)
        assert found.dtype == expected.dtype
        np.testing.assert_allclose(found.compute(), expected, atol=1e-9)
    assert model.score(rows) == pytest.approx(reference.score(X))


@pytest.mark.parametrize("estimator", [KMeans, KMedian])
def test_the_default_solver_finds_what_it_finds_in_memory(anywhere, estimator):
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    model = estimator(5, n_outliers=0.02, random_state=0)
    model.fit(da.from_array(X, chunks=UNEVEN), sample_weight=da.from_array(weights, 7000))
    reference = estimator(5, n_outliers=0.02, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ == pytest.approx(reference.inertia_, rel=1e-4)
    power = 2 if estimator is KMeans else 1
    exact = trimmed_cost(X, model.cluster_centers_, 0.02, power, weights)
    assert model.inertia_ == pytest.approx(exact)


def test_tied_rows_are_dropped_from_the_end(anywhere):
    rows = np.tile([[1.0], [-1.0]], (10_000, 1))
    problem = Problem(as_data(da.from_array(rows, chunks=3000)), 1, 7001.0)
    problem.data.report_rows = 10
    labels = problem.labels(problem.evaluate(np.zeros((1, 1)))).compute()
    np.testing.assert_array_equal(labels, np.repeat([0, -1], [12_999, 7001]))


@pytest.mark.parametrize("kind", COLLECTIONS)
def test_prediction_computes_nothing(kind):
    def refuse(*args, **kwargs):
        raise AssertionError("computed")

    model, rows = from_start().fit(FRAME if kind == "frame" else X), COLLECTIONS[kind]()
    with dask.config.set(scheduler=refuse):
        results = model.predict(rows), model.score_samples(rows), model.transform(rows)
    assert all(isinstance(result, da.Array) for result in results)


def test_frames_keep_their_names_and_take_labels_back():
    frame = dd.from_pandas(FRAME.assign(d=FRAME.d.round().astype("Int64")), 3)
    model = from_start().fit(frame)
    assert list(model.feature_names_in_) == list("abcd")
    assert (frame.assign(label=model.labels_).compute().label < 0).sum() == 300
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(frame[list("badc")])
    with pytest.raises(ValueError, match="Column 'note' of X holds"):
        model.fit(frame.assign(note="text"))


def test_integers_are_converted():
    rows = np.rint(X).astype(np.int32)
    assert_same_fit(from_start().fit(da.from_array(rows, 6000)), from_start().fit(rows))


def test_a_nan_in_the_last_block_is_located(anywhere):
    bad = X.copy()
    bad[19_990, 2] = np.nan
    with pytest.raises(ValueError, match="NaN at row 19990, column 2"):
        KMeans(5).fit(da.from_array(bad, chunks=UNEVEN))
    frame = dd.from_pandas(pd.DataFrame(bad, columns=FRAME.columns), 4)
    with pytest.raises(ValueError, match=r"NaN at row 19990, column 2 \('c'\)"):
        KMeans(5).fit(frame)
    with pytest.raises(ValueError, match="Block 3 of X contains NaN at row 4990, column 2"):
        from_start().fit(FRAME).predict(frame).compute()


def test_a_change_in_columns_or_rows_is_located(anywhere):
    def pieces(last):
        parts = [X[:15_000], last]
        shapes = [(15_000, 4), (5000, 4)]
        return da.concatenate(map_blocks(parts, shapes))

    def map_blocks(parts, shapes):
        return [
            da.from_delayed(dask.delayed(p), s, float) for p, s in zip(parts, shapes, strict=True)
        ]

    with pytest.raises(ValueError, match="4 columns, but the block at row 15000 has 3"):
        KMeans(5).fit(pieces(X[15_000:, :3]))
    with pytest.raises(ValueError, match="truncated at row 19000"):
        KMeans(5).fit(pieces(X[15_000:19_000]))
    parts = [dask.delayed(FRAME), dask.delayed(FRAME[list("abc")])]
    with pytest.raises(ValueError, match="partition 1 has the 3 columns"):
        KMeans(5).fit(dd.from_delayed(parts, meta=FRAME[:0], verify_meta=False))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (lambda A: A[:, 0], "rows and columns"),
        (lambda A: dd.from_pandas(FRAME, 2).a, "rows and columns"),
        (lambda A: A[A[:, 0] > 1e9], "at least one row"),
        (lambda A: A[:, A[0] > 0], "unknown number of columns"),
    ],
)
def test_unusable_collections_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        KMeans(5).fit(rows(da.from_array(X, 5000)))


def test_workers_run_blocks_on_one_thread_and_keep_their_memos(client):
    def visit(block):
        block.memo["visits"] = block.memo.get("visits", 0) + 1
        return os.getpid(), threads(), block.memo["visits"]

    data = as_data(da.from_array(X, chunks=(2500, 4)))
    data.map(visit)
    pids, used, visits = zip(*data.map(visit), strict=True)
    assert os.getpid() not in pids
    assert set(used) == {1}
    assert max(visits) == 2


def test_only_summaries_travel_and_nothing_is_left_behind(client, monkeypatch):
    sizes, run = [], schedulers.Cluster.run

    def measured(self, calls):
        results = run(self, calls)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(schedulers.Cluster, "run", measured)
    n = 2_000_000
    rows = da.random.default_rng(0).normal(size=(n, 2), chunks=(n // 4, 2))
    model = KMeans(1, n_outliers=n // 2, max_iter=2, random_state=0).fit(rows)
    assert max(sizes) < 8 * n / 5  # a fifth of the distances, with the cut where they are densest
    assert (model.labels_ < 0).sum().compute() == n // 2
    gc.collect()
    deadline = time.monotonic() + 30
    while client.cluster.scheduler.tasks and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not [key for key in client.cluster.scheduler.tasks if "fastclust" in str(key)]


def test_losing_a_worker_changes_nothing(client, monkeypatch):
    rows, passes, run = da.from_array(X, chunks=(2500, 4)), [], schedulers.Cluster.run
    reference = KMeans(5, n_outliers=300, random_state=0).fit(rows)

    def interrupted(self, calls):
        passes.append(calls[0].function.__name__)
        if passes[-1] == "_sums" and passes.count("_sums") == 2:  # a cut has just been found
            (address,) = next(iter(client.who_has(self._partitions[:1]).values()))
            workers = client.cluster.workers.values()
            nanny = next(worker for worker in workers if worker.worker_address == address)
            os.kill(nanny.pid, 9)
        return run(self, calls)

    monkeypatch.setattr(schedulers.Cluster, "run", interrupted)
    model = KMeans(5, n_outliers=300, random_state=0).fit(rows)
    assert passes.count("_sums") > 2
    assert_same_fit(model, reference)
