"""The default fit where it is hardest to be fast: few centres, other storage, a busy machine."""

import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.datasets import load_sample_images

from bench import datasets
from bench.datasets import embeddings, real
from bench.harness import peers
from bench.harness.cases import Case, need_real_sets, rows_at_scale, thinned
from bench.harness.contest import EXCESS, RATIO, contest, table
from bench.harness.machine import using_threads
from bench.harness.memory import in_fresh_process
from bench.harness.peers import OURS, estimator
from bench.harness.report import Part, Table, Target
from bench.harness.timing import geometric_mean, race
from fastclust import KMeans
from fastclust_kernels.arrays import F32
from fastclust_kernels.runtime.load import WINDOW


def _turned_patches() -> F32:
    turned = (np.rot90(real.patches().reshape(-1, 2, 2, 3), turns, (1, 2)) for turns in range(4))
    return np.vstack([patches.reshape(-1, 12) for patches in turned])


def _pixels() -> F32:
    return np.vstack([image.reshape(-1, 3) for image in load_sample_images().images]).astype("f4")


_CASES: list[tuple[str, Callable[[], F32], int]] = [
    ("patches, turned", _turned_patches, 32),
    ("patches", real.patches, 16),
    ("pixels", _pixels, 256),
    ("sentences", lambda: embeddings.sentences(30_000)[:, :8].copy(), 256),
    ("RoBERTa", functools.partial(embeddings.word_vectors, "RoBERTa"), 8),
]


def _case(name: str, load: Callable[[], F32], k: int, options: Namespace) -> Case:
    X = thinned(whole := load(), rows_at_scale(len(whole), k, options))
    return Case(f"{name} {len(X):,} x {X.shape[1]}, k={k}", X, k)


def many_rows(options: Namespace) -> Iterator[Part]:
    """faiss trains on 256 rows for each centre, so here it has the least to do."""
    contests, passes = [], []
    for case in (_case(*entry, options) for entry in _CASES):
        programs = {OURS: estimator(KMeans, case.k), "faiss": peers.default_faiss(case.k)}
        programs["scikit-learn"] = estimator(cluster.KMeans, case.k)
        contests.append(contest(case, programs, options, options.seeds))
        model = KMeans(case.k, random_state=0).fit(case.X)
        calls = {
            name: functools.partial(getattr(model, name), case.X) for name in ("fit", "predict")
        }
        fit, predict = race(calls, options.repeats).values()
        passes.append({"case": case.name, "fit over predict": fit.seconds / predict.seconds})
    yield table("Default fits, with all rows labelled", contests, omit="iterations")
    yield Table("The time of a fit, in labelling passes", passes, digits=2)
    speeds = [rows["faiss"][RATIO] for rows in contests]
    yield Target("Few centres or columns: speed over faiss", geometric_mean(speeds), ">=", 2)
    yield Target("The same, worst case", min(speeds), ">=", 1)
    least = min(rows[peer][EXCESS] for rows in contests for peer in ("faiss", "scikit-learn"))
    yield Target("The peers' extra cost in percent, closest case", least, ">", 0)
    yield Target("The largest fit, in labelling passes", passes[0]["fit over predict"], "<=", 3)


def storage(options: Namespace) -> Iterator[Part]:
    _, X, k = case = _case(*_CASES[1], options)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        forms = {"float32": X, "float16": X.astype(np.float16), "uint8": X.astype(np.uint8)}
        forms |= {"CSR": csr_array(X), "memory map": np.load(path, mmap_mode="r")}
        forms["Dask frame"] = peers.need("dask.dataframe").from_pandas(
            pd.DataFrame(X).rename(columns=str), 4
        )
        fits = {
            name: functools.partial(KMeans(k, random_state=0).fit, rows)
            for name, rows in forms.items()
        }
        timings = race(fits, 2 + options.repeats)
        del forms, fits  # Windows cannot delete a file that is mapped
    ratios = {name: timing.seconds / timings["float32"].seconds for name, timing in timings.items()}
    rows = [
        {"form": name, "seconds": timings[name].seconds, "over float32": ratio}
        for name, ratio in ratios.items()
    ]
    yield Table(case.name, rows, digits=3)
    yield Target("Time of a Dask frame over the array", ratios.pop("Dask frame"), "<=", 4)
    yield Target("Time of any other form over the array", max(ratios.values()), "<=", 2)


def _median_seconds(options: Namespace, counts: tuple[int, ...]) -> dict[str, dict[int, float]]:
    """The median, since the least would pick the runs that no other process disturbed."""
    cases = {
        "spambase, k=40": (datasets.features("outliers/spambase"), 40),
        "d15112, k=200": (datasets.features("mssc/d15112"), 200),
        "pla85900, k=60": (datasets.features("mssc/pla85900"), 60),
        "12 columns, k=40": (datasets.overlapping(rows_at_scale(10**6, 40, options), 12, 40), 40),
    }
    found = {}
    for name, (X, k) in cases.items():
        times: dict[int, list[float]] = {count: [] for count in counts}
        time.sleep(WINDOW)  # for the load to be read anew
        for count in counts * (4 + 2 * options.repeats):
            with using_threads(count):
                start = time.perf_counter()
                KMeans(k, random_state=0).fit(X)
                times[count].append(time.perf_counter() - start)
        found[name] = {count: statistics.median(seconds[1:]) for count, seconds in times.items()}
    return found


@contextlib.contextmanager
def _busy_processes() -> Iterator[None]:
    """Keep all cores but one busy."""
    command = [sys.executable, "-c", "while True: pass"]
    others = [subprocess.Popen(command) for _ in range(max(1, (os.cpu_count() or 2) - 1))]
    try:
        yield
    finally:
        for process in others:
            process.kill()
            process.wait()


def _under(options: Namespace, counts: tuple[int, ...], **settings: str) -> Any:
    with mock.patch.dict(os.environ, settings):
        return in_fresh_process(_median_seconds, options, counts)


def busy(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    idle = _under(options, (1, 2))
    sleeping = _under(options, (2,), NUMBA_THREADING_LAYER="workqueue")
    with _busy_processes():
        shared = _under(options, (1, 2))
    rows = [
        {
            "case": name,
            "seconds on one thread": seconds[1],
            "idle": seconds[2] / seconds[1],
            "busy": shared[name][2] / shared[name][1],
            "workqueue": sleeping[name][2] / seconds[1],
        }
        for name, seconds in idle.items()
    ]
    yield Table("Time on two threads over one", rows, digits=3)
    yield Target("Beside a busy process, worst case", max(row["busy"] for row in rows), "<=", 1.15)
    yield Target("Under workqueue, worst case", max(row["workqueue"] for row in rows), "<=", 1.1)
