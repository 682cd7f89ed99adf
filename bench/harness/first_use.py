"""A script that times the first use of an installed fastclust, and prints its rows as JSON.

It runs in another environment, so it imports nothing from ``bench``. Each case gets a forked
child, which has imported everything but has loaded no kernel.
"""

import json
import multiprocessing
import os
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import fastclust
from fastclust.estimators.catalog import estimator_names
from fastclust_kernels.runtime import store

_SIZES = [(500, 4, 3), (2_000, 24, 64)]
_LLOYD = [(100_000, 2, 50), (50_000, 32, 64), (10_000, 256, 64)]
_ROUNDS = 5


def _rows(n: int, d: int, k: int, dtype: str) -> np.ndarray:
    generator = np.random.default_rng(0)
    centers = 4 * generator.normal(size=(k, d))
    return (centers[np.arange(n) % k] + generator.normal(size=(n, d))).astype(dtype)


def _in_child(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(function, arguments)


def _seconds(model: Any, X: np.ndarray) -> np.ndarray:
    """On the clock, and of the processor."""
    start = time.perf_counter(), time.process_time()
    model.fit(X)
    return np.subtract((time.perf_counter(), time.process_time()), start)


def _first_fit(name: str, dtype: str, n: int, d: int, k: int) -> dict[str, Any]:
    model, X = getattr(fastclust, name)(k, n_outliers=0.01, random_state=0), _rows(n, d, k, dtype)
    wall, cpu = _seconds(model, X) - _seconds(model, X)
    case = f"{name}, {dtype}, k={k}"
    return {"case": case, "seconds": wall, "CPU seconds": cpu, "compiled": store.Entry.announced}


def first_fits() -> Iterator[dict[str, Any]]:
    for name in estimator_names():
        getattr(fastclust, name)
        for dtype in ("float64", "float32"):
            yield from (_in_child(_first_fit, name, dtype, *size) for size in _SIZES)


def _fit_seconds(shipped: bool) -> dict[str, float]:
    if not shipped:
        store.SHIPPED = Path("nowhere")
        store.Entry.announced = True
    seconds = {}
    for n, d, k in _LLOYD:
        X = np.random.default_rng(0).normal(size=(n, d)).astype("float32")
        model = fastclust.KMeans(k, n_outliers=0.01, init=X[:k], max_iter=10, tol=0)
        seconds[f"Lloyd, {n:,} x {d}, k={k}"] = min(_seconds(model, X)[1] for _ in range(4))
    X, model = _rows(40_000, 4, 40, "float32"), fastclust.KMeans(25, random_state=0)
    seconds["Default fit, 40,000 x 4, k=25"] = min(_seconds(model, X)[1] for _ in range(4))
    return seconds


def speeds() -> Iterator[dict[str, Any]]:
    """The shipped code and code compiled for this very processor take turns."""
    os.environ["NUMBA_CACHE_DIR"] = "host"
    assert fastclust.KMeans  # imported once for all children
    runs = [_in_child(_fit_seconds, shipped) for shipped in (True, False) * _ROUNDS]
    for case in runs[0]:
        shipped, host = (min(run[case] for run in runs[first::2]) for first in (0, 1))
        yield {"case": case, "shipped": shipped, "host": host, "ratio": shipped / host}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(list({"first_fits": first_fits, "speeds": speeds}[sys.argv[1]]())))
