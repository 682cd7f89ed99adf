"""A file larger than memory, and the messages for bad large input."""

import os
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from sklearn import cluster

from bench.datasets import planted
from bench.harness.cases import (
    rows_at_scale,
)
from bench.harness.memory import in_fresh_process, peak_private
from bench.harness.report import Part, Table, Target
from fastclust import KMeans, trimmed_cost


def _write_sorted(path: Path, n: int, d: int, k: int, m: int) -> float:
    """Write clusters one after another, then far outliers. Return the planted centres' cost."""
    rng, cost = np.random.default_rng(0), 0.0
    centers = planted(k, d, k).centers.astype(np.float32)
    X = np.lib.format.open_memmap(path, "w+", np.float32, (n, d))
    for start in range(0, n - m, 2**20):
        rows = np.arange(start, min(start + 2**20, n - m))
        noise = rng.standard_normal((len(rows), d), np.float32)
        X[start : start + len(rows)] = centers[rows * k // (n - m)] + noise
        cost += float(np.square(noise).sum(dtype=np.float64))
    X[n - m :] = rng.uniform(-100, 100, (m, d)) * np.abs(centers).max()
    X.flush()
    return cost


class _Counted(KMeans):
    def _problem(self, X: Any, sample_weight: Any) -> Any:
        problem = super()._problem(X, sample_weight)
        self.data = problem.data
        return problem


def _fit_file(path: Path, ours: bool, k: int) -> tuple[float, float, float, Any]:
    """In a fresh process: seconds, peak private bytes, passes and centres."""
    X = np.load(path, mmap_mode="r")
    model = _Counted(k, n_outliers=0.01) if ours else cluster.MiniBatchKMeans(k)
    model.set_params(random_state=0).fit(X[:: max(1, len(X) // 600_000)])  # loads the kernels
    start = time.perf_counter()
    peak = peak_private(lambda: model.fit(X))
    seconds = time.perf_counter() - start
    passes = getattr(model.data, "rows_read", np.nan) / len(X) if ours else np.nan
    return seconds, peak, passes, model.cluster_centers_


def disk(options: Namespace) -> Iterator[Part]:
    """At scale 1 this writes a temporary file of 3.2 GB."""
    n, k, rows = rows_at_scale(10**8, 5000, options), 20, []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sorted.npy")
        cost = _write_sorted(path, n, 8, k, n // 100)
        for name, ours in (("KMeans", True), ("scikit-learn MiniBatchKMeans", False)):
            seconds, peak, passes, centers = in_fresh_process(_fit_file, path, ours, k)
            found = trimmed_cost(np.load(path, mmap_mode="r"), centers, n // 100)
            rows.append(
                {"program": name, "seconds": seconds, "passes": passes}
                | {"private GB": peak / 1e9, "trimmed cost over planted": found / cost}
            )
    yield Table(f"{n:,} x 8 on disk, sorted by cluster, k={k}, 1% outliers", rows, digits=6)
    ours, theirs = rows
    for column, bound in (("private GB", 1.5), ("trimmed cost over planted", 1.005)):
        yield Target(f"On disk: {column}", ours[column], "<", bound)
    yield Target("On disk: time over scikit-learn's", ours["seconds"] / theirs["seconds"], "<", 1)


def _message(X: Any) -> str | None:
    try:
        KMeans(3).fit(X)
    except ValueError as error:
        return str(error)
    return None


def errors(options: Namespace) -> Iterator[Part]:
    """Each message should say where the fault is, which is for the reader to judge."""
    messages = {}
    with tempfile.TemporaryDirectory() as folder:
        X = np.lib.format.open_memmap(Path(folder, "bad.npy"), "w+", np.float64, (1_000_000, 4))
        X[-2, 3] = np.nan
        messages["A NaN in the last block"] = _message(X)
        os.truncate(X.filename, 20_000_000)
        messages["A truncated file"] = _message(X)
    narrowing = da.ones((9000, 4), chunks=3000).map_blocks(
        lambda block, block_id=None: block[:, : 3 if block_id[0] == 2 else 4], dtype=float
    )
    messages["A column count that changes"] = _message(narrowing)
    yield Table("Bad input", [{"input": name, "message": text} for name, text in messages.items()])
    yield Target("Bad inputs that raise no error", list(messages.values()).count(None), "<=", 0)
