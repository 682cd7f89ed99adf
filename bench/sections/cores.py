"""What more threads give a default fit: measured where the machine has them, or else modelled."""

import functools
import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numba
import numpy as np

import fastclust
from bench import datasets
from bench.harness.cases import rows_at_scale
from bench.harness.machine import using_threads
from bench.harness.many_cores import Model
from bench.harness.memory import in_fresh_process
from bench.harness.report import Part, Table, Target
from bench.harness.timing import geometric_mean, race
from fastclust.support.work import launch_seconds
from fastclust_kernels.runtime.threads import threads

_MANY = 16
_CASES = [
    ("KMeans", 8_000_000, 4, 10, 0),
    ("KMeans", 4_000_000, 16, 32, 0.01),
    ("KMeans", 400_000, 10, 200, 0.01),
    ("KMeans", 300_000, 10, 1000, 0),
    ("KMeans", 100_000, 256, 256, 0.01),
    ("KMeans", 150_000, 128, 4096, 0),
    ("KMedian", 3_000_000, 12, 20, 0.01),
    ("KMedianPTAS", 1_000_000, 16, 10, 0.01),
    ("SubsetKMeans", 1_500_000, 16, 10, 0.01),
    ("KMedoids", 200_000, 16, 20, 0),
]
"""The estimator, rows, columns, clusters and outliers. Each takes a thread about 0.5 s or more."""


def _fits(options: Namespace) -> Iterator[tuple[str, Callable[[], Any]]]:
    for name, n, d, k, n_outliers in _CASES:
        n = rows_at_scale(n, k, options)
        X = datasets.overlapping(n, d, min(k, 300)).astype(np.float32)
        model = getattr(fastclust, name)(k, n_outliers=n_outliers, random_state=0)
        title = f"{name}, {n:,} x {d}, k={k:,}{', 1% outliers' * bool(n_outliers)}"
        yield title, functools.partial(model.fit, X)


def _modelled(options: Namespace, launch: float) -> list[dict[int, float]]:
    model, found = Model(launch), []
    for _, fit in _fits(options):
        model.path(fit, 1)  # loads the kernels
        # One thread is timed apart, since dividing the work adds a little to it.
        counts = (1, 2, _MANY) * options.repeats
        seconds = [model.path(fit, count).seconds(launch) for count in counts]
        one, two, many = (min(seconds[start::3]) for start in range(3))
        found.append({2: one / two, _MANY: one / many})
    return found


def _on_threads(count: int, fit: Callable[[], Any]) -> None:
    with using_threads(count):
        fit()


def cores(options: Namespace) -> Iterator[Part]:
    counts = [count for count in (1, 2, _MANY) if count <= threads()]
    launch, rows = launch_seconds(), []
    wanted = str(max(_MANY, numba.config.NUMBA_NUM_THREADS))
    with mock.patch.dict(os.environ, NUMBA_NUM_THREADS=wanted):
        models = in_fresh_process(_modelled, options, launch)
    for (title, fit), modelled in zip(_fits(options), models, strict=True):
        calls = {str(count): functools.partial(_on_threads, count, fit) for count in counts}
        fit()
        timings = race(calls, options.repeats, patience=options.patience)
        row = {"case": title, "seconds on one thread": timings["1"].seconds}
        for count in (2, _MANY):
            timing = timings.get(str(count))
            row[f"{count}, measured"] = timings["1"].seconds / timing.seconds if timing else np.nan
            row[f"{count}, modelled"] = modelled[count]
        rows.append(row)
    yield Table(f"Speed over one thread; a launch takes {1e6 * launch:.1f} µs here", rows, digits=3)
    yield "The model leaves out memory bandwidth and shared caches, so a real machine gives less."
    two = [row["2, measured"] for row in rows]
    yield Target("Two threads over one", geometric_mean(two), ">=", 1.8)
    error = np.mean([abs(row["2, modelled"] / row["2, measured"] - 1) for row in rows])
    yield Target("The model's mean error at two threads", float(error), "<=", 0.1)
    how = "measured" if _MANY in counts else "modelled"
    many = [row[f"{_MANY}, {how}"] for row in rows]
    yield Target(f"Sixteen threads over one, {how}", geometric_mean(many), ">=", 10)
    yield Target("The same, worst case", min(many), ">=", 6)
