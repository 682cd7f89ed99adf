"""Large data: a file on disk, Dask, and sparse text. ``--scale`` multiplies the rows.

At scale 1 the first part writes a temporary file of 3.2 GB.
"""

import argparse
import multiprocessing
import os
import tempfile
import threading
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
import psutil
import sklearn.cluster
from distributed import Client, LocalCluster
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer

from bench.datasets import planted
from bench.harness.report import markdown
from bench.harness.timing import race
from fastclust import KMeans, MiniBatchKMeans, trimmed_cost

Row = tuple[str, Any, str]
"""What is measured, the figure, and its target."""


def write_sorted(path: Path, n: int, d: int, k: int, m: int) -> float:
    """Write clusters one after another, then far junk. Return the planted centres' cost."""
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
    X, peak, done = np.load(path, mmap_mode="r"), [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.01):
            memory = psutil.Process().memory_info()
            peak[0] = max(peak[0], memory.rss - getattr(memory, "shared", 0))

    model = _Counted(k, n_outliers=0.01) if ours else sklearn.cluster.MiniBatchKMeans(k)
    model.set_params(random_state=0).fit(X[:: max(1, len(X) // 600_000)])  # loads the kernels
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - start
    done.set()
    passes = getattr(model.data, "rows_read", np.nan) / len(X) if ours else np.nan
    return seconds, peak[0], passes, model.cluster_centers_


def on_disk(scale: float, folder: Path) -> Iterator[Row]:
    n, k, path = int(1e8 * scale), 20, folder / "sorted.npy"
    cost, seconds = write_sorted(path, n, 8, k, n // 100), {}
    for name, ours in (("KMeans", True), ("scikit-learn MiniBatchKMeans", False)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            seconds[ours], peak, passes, centers = pool.submit(_fit_file, path, ours, k).result()
        found = trimmed_cost(np.load(path, mmap_mode="r"), centers, n // 100)
        what = f"{n:,} x 8 on disk, {name}"
        yield f"{what}: seconds", seconds[ours], ""
        yield f"{what}: private GB", peak / 1e9, "< 1.5" * ours
        yield f"{what}: trimmed cost / planted", f"{found / cost:.5f}", "< 1.005" * ours
        if ours:
            yield f"{what}: passes", passes, ""
    yield "On disk: time / scikit-learn's", seconds[True] / seconds[False], "< 1"
    path.unlink()


def _cluster() -> LocalCluster:
    return LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
        silence_logs=100,
    )  # fmt: skip


def _difference(model: KMeans, reference: KMeans) -> str:
    changed = int((np.asarray(model.labels_) != reference.labels_).sum())
    return f"{changed}, {abs(model.inertia_ / reference.inertia_ - 1):.0e}"


def agreement(scale: float, folder: Path) -> Iterator[Row]:
    n = max(300_000, int(1e6 * scale))
    X, centers, _ = planted(n, 8, 20, n // 100, junk="near")
    np.save(folder / "agree.npy", X)
    uneven = tuple(np.diff([0, 0, 1, n // 7, n // 7, n - 5, n]).tolist())
    forms = {
        "Memory map": np.load(folder / "agree.npy", mmap_mode="r"),
        "Dask, 3 blocks": da.from_array(X, (n // 3 + 1, 8)),
        "Dask, 61 blocks": da.from_array(X, (n // 61 + 1, 8)),
        "Dask, empty and uneven blocks": da.from_array(X, (uneven, 3)),
    }
    warnings.filterwarnings("ignore", "Sending large graph")  # these rows start in this process
    reference = KMeans(20, n_outliers=0.02, init=centers + 1).fit(X)
    with _cluster() as cluster, Client(cluster):
        for name, rows in forms.items():
            model = KMeans(20, n_outliers=0.02, init=centers + 1).fit(rows)
            what = f"{name}: labels and cost unlike memory's"
            yield what, _difference(model, reference), "0, rounding"


class _Killer:
    """A callback that ends one of the benchmark's own workers once the summary is drawn."""

    def __init__(self, cluster: LocalCluster) -> None:
        self.victims = [psutil.Process(next(iter(cluster.workers.values())).pid)]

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


def on_dask(scale: float, folder: Path) -> Iterator[Row]:

    import dask_ml.cluster

    rows, k = int(1e7 * scale) // 8, 20
    centers = planted(k, 16, k).centers.astype(np.float32)
    blocks = [dask.delayed(_block)(rows, seed, centers) for seed in range(8)]
    X = np.vstack([_block(rows, seed, centers) for seed in range(8)])
    with _cluster() as cluster, Client(cluster):
        spread = da.vstack([da.from_delayed(b, (rows, 16), np.float32) for b in blocks]).persist()
        model = KMeans(k, n_outliers=0.01, random_state=0)
        fit = lambda A: sklearn.clone(model).fit(A)  # noqa: E731
        programs = {"memory": lambda: fit(X), "Dask": lambda: fit(spread)}
        times = race(programs, repeats=4)
        peer = dask_ml.cluster.KMeans(k, random_state=0)
        peer.fit(spread[::1000])
        times |= race({"dask-ml": lambda: peer.fit(spread)}, repeats=1)
        for name, timing in times.items():
            yield f"{len(X):,} x 16, {name}: seconds", timing.seconds, ""
        ours = times["Dask"].seconds
        yield "Two Dask workers: time / memory's", ours / times["memory"].seconds, "<= 2"
        yield "Two Dask workers: time / dask-ml's", ours / times["dask-ml"].seconds, "<= 0.333"
        reference, killer = times["Dask"].result, _Killer(cluster)
        reference.labels_ = reference.labels_.compute()
        model.set_callbacks(killer).fit(spread)
        figure = "none was ended" if killer.victims else _difference(model, reference)
        yield "A worker ended in mid-fit: labels and cost changed", figure, "0, rounding"


def documents(n: int, d: int, k: int, entries: int, topical: float = 0.2) -> sparse.csr_array:
    """TF-IDF rows of words drawn by Zipf's law, a share of them in one of k topics' order."""
    rng, words = np.random.default_rng(0), entries * 5 // 4  # some repeat
    ranks = (d ** rng.random((n, words))).astype(np.int32) - 1
    orders = np.array([rng.permutation(d) for _ in range(k)], np.int32)
    own = orders[rng.integers(k, size=(n, 1)), ranks]
    columns = np.where(rng.random(ranks.shape) < topical, own, ranks).ravel()
    starts = np.arange(n + 1, dtype=np.int32) * words
    counts = sparse.csr_array((np.ones(len(columns)), columns, starts), (n, d))
    counts.sum_duplicates()
    return sparse.csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))


def on_text(scale: float, folder: Path) -> Iterator[Row]:
    n, d, k = max(2000, int(1e5 * scale)), max(1000, int(5e4 * scale)), 50
    X = documents(n, d, k, 100)
    KMeans(5, n_outliers=0.01).fit(X[:9000, :200])
    for ours in (KMeans, MiniBatchKMeans):
        name = ours.__name__
        models = {"ours": ours, "peer": getattr(sklearn.cluster, name)}
        times = race({w: lambda M=M: M(k, random_state=0).fit(X) for w, M in models.items()}, 1)
        mine, peer = times["ours"], times["peer"]
        what = f"Sparse {n:,} x {d:,}, {X.nnz / n:.0f} entries a row, {name}"
        yield f"{what}: seconds", mine.seconds, ""
        yield f"{what}: time / scikit-learn's", mine.seconds / peer.seconds, "< 1"
        ratio = mine.result.inertia_ / peer.result.inertia_
        yield f"{what}: cost / scikit-learn's", f"{ratio:.4f}", ""
    tracemalloc.start()
    KMeans(k, n_outliers=0.01, max_iter=2, random_state=0).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield "Sparse: peak memory / entries and centres", peak / (12 * X.nnz + 8 * k * d), "constant"


def _message(X: Any) -> str:
    try:
        KMeans(3).fit(X)
    except ValueError as error:
        return str(error)
    return "no error"


def errors(scale: float, folder: Path) -> Iterator[Row]:
    X = np.lib.format.open_memmap(folder / "bad.npy", "w+", np.float64, (1_000_000, 4))
    X[-2, 3] = np.nan
    yield "A NaN in the last block", _message(X), "says where"
    os.truncate(folder / "bad.npy", 20_000_000)
    yield "A truncated file", _message(X).replace(f"{folder}{os.sep}", ""), "says where"
    narrowing = da.ones((9000, 4), chunks=3000).map_blocks(
        lambda block, block_id=None: block[:, : 3 if block_id[0] == 2 else 4], dtype=float
    )
    yield "A column count that changes", _message(narrowing), "says where"


PARTS: dict[str, Callable[[float, Path], Iterator[Row]]] = {
    "disk": on_disk,
    "agreement": agreement,
    "dask": on_dask,
    "sparse": on_text,
    "errors": errors,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--folder", help="where to write the temporary file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        rows = [row for name in options.only for row in PARTS[name](options.scale, Path(folder))]
    print(markdown(["Measure", "Figure", "Target"], rows))


if __name__ == "__main__":
    main()
