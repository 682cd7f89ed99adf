"""Dask arrays on two workers: the same result as in memory, and the time that it takes."""

import math
import tempfile
import warnings
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import psutil
from dask import delayed
from distributed import Client, LocalCluster
from sklearn import clone

from bench.datasets import planted
from bench.harness import peers
from bench.harness.cases import rows_at_scale
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import race
from fastclust import KMeans

_LABELS, _COST = "labels that differ", "relative difference of cost"
_ROUNDING = 1e-12
"""What another order of summing may do to a float64 cost."""


def _cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        silence_logs=100,
    )  # fmt: skip


def _difference(model: KMeans, reference: KMeans) -> Row:
    changed = (np.asarray(model.labels_) != reference.labels_).sum()
    return {_LABELS: changed, _COST: abs(model.inertia_ / reference.inertia_ - 1)}


def _unchanged(claim: str, rows: list[Row]) -> Iterator[Target]:
    for column, bound in ((_LABELS, 0), (_COST, _ROUNDING)):
        yield Target(f"{claim}: {column}", max(row[column] for row in rows), "<=", bound)


def agreement(options: Namespace) -> Iterator[Part]:
    n = max(300_000, round(1e6 * options.scale))  # a smaller memory map counts as an array
    X, centers, _ = planted(n, 8, 20, n // 100, junk="near")
    model = KMeans(20, n_outliers=0.02, init=centers + 1)
    reference = clone(model).fit(X)
    warnings.filterwarnings("ignore", "Sending large graph")  # these rows start in this process
    with tempfile.TemporaryDirectory() as folder, _cluster() as workers, Client(workers):
        np.save(path := Path(folder, "rows.npy"), X)
        uneven = tuple(np.diff([0, 0, 1, n // 7, n // 7, n - 5, n]).tolist())
        forms = {
            "Memory map": np.load(path, mmap_mode="r"),
            "Dask, 3 blocks": da.from_array(X, (n // 3 + 1, 8)),
            "Dask, 61 blocks": da.from_array(X, (n // 61 + 1, 8)),
            "Dask, empty and uneven blocks": da.from_array(X, (uneven, 3)),
        }
        rows = [{"form": name, **_difference(model.fit(A), reference)} for name, A in forms.items()]
    yield Table(f"Against the fit in memory, {n:,} x 8 from the same start", rows)
    yield from _unchanged("Other storage", rows)


class _Killer:
    """A callback that ends one of the benchmark's own workers once the coreset is drawn."""

    def __init__(self, workers: LocalCluster) -> None:
        self.victims = [psutil.Process(next(iter(workers.workers.values())).pid)]

    def on_fit_task_end(self, estimator: Any, context: Any) -> None:
        if context.task_name == "search" and self.victims:
            self.victims.pop().kill()

    def setup(self, estimator: Any, context: Any) -> None:
        pass

    teardown = on_fit_task_begin = setup


def _block(n: int, seed: int, centers: Any) -> Any:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, centers.shape[1]), np.float32)
    X += centers[rng.integers(len(centers), size=n)]
    X[: n // 100] = rng.uniform(-1000, 1000, X[: n // 100].shape)
    return X


def dask(options: Namespace) -> Iterator[Part]:
    n, k = rows_at_scale(10**7, 25_000, options) // 8, 20
    centers = planted(k, 16, k).centers.astype(np.float32)
    blocks = [delayed(_block)(n, seed, centers) for seed in range(8)]
    X = np.vstack([_block(n, seed, centers) for seed in range(8)])
    model = KMeans(k, n_outliers=0.01, random_state=0)
    with _cluster() as workers, Client(workers):
        spread = da.vstack([da.from_delayed(b, (n, 16), np.float32) for b in blocks]).persist()
        programs = {"memory": lambda: clone(model).fit(X), "Dask": lambda: clone(model).fit(spread)}
        timings = race(programs, options.repeats + 1)  # the first run loads the kernels
        if dask_ml := peers.installed("dask_ml.cluster"):
            peer = dask_ml.KMeans(k, random_state=0)
            peer.fit(spread[:: max(1, len(X) // 10_000)])
            timings |= race({"dask-ml": lambda: peer.fit(spread)}, repeats=1)
        seconds = {name: timing.seconds for name, timing in timings.items()}
        rows = [{"program": name, "seconds": value} for name, value in seconds.items()]
        yield Table(
            f"{len(X):,} x 16, k={k}, two one-thread workers", rows, Chart("program", "seconds")
        )
        yield Target("Dask: time over memory's", seconds["Dask"] / seconds["memory"], "<=", 2)
        share, caveat = seconds["Dask"] / seconds.get("dask-ml", math.nan), "absent: dask-ml"
        yield Target("Dask: time over dask-ml's", share, "<=", 1 / 3, "" if dask_ml else caveat)

        reference, killer = timings["Dask"].result, _Killer(workers)
        reference.labels_ = reference.labels_.compute()
        model.set_callbacks(killer).fit(spread)
        if killer.victims:
            raise RuntimeError("The fit had no search phase, so no worker was ended.")
        yield from _unchanged("A worker ended in mid-fit", [_difference(model, reference)])
