"""Fixed fits, and the figures of theirs that repeat on any machine."""

import collections
import contextlib
import functools
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from bench import datasets
from bench.harness import memory
from bench.harness.machine import using_threads
from fastclust import KMeans, KMedian
from fastclust.support import work
from fastclust_kernels.arrays import F64
from fastclust_kernels.assign import hamerly
from fastclust_kernels.runtime.jit import Kernel
from fastclust_kernels.runtime.threads import divided_into
from fastclust_kernels.search import descent, swaps

BASELINE = Path(__file__).with_name("baseline.json")
_SEEDS = 16


class Fit(NamedTuple):
    """All are in float64, which the tests have compiled already."""

    kind: Any
    rows: Callable[[], F64]
    k: int
    parameters: dict[str, Any]
    from_first_rows: bool = False

    def model(self, X: F64, seed: int) -> Any:
        start = {"init": X[: self.k], "max_iter": 30, "tol": 0} if self.from_first_rows else {}
        return self.kind(self.k, random_state=seed, **self.parameters, **start)


def _mixture(n: int, d: int, groups: int) -> Callable[[], F64]:
    return functools.partial(datasets.overlapping, n, d, groups)


def _with_junk() -> F64:
    return datasets.planted(40_000, 8, 20, 400, imbalance=30).X


_TRIM = {"n_outliers": 0.01}
FITS = {
    "lloyd-narrow": Fit(KMeans, _mixture(100_000, 2, 50), 50, {}, True),
    "lloyd-trimmed": Fit(KMeans, _mixture(50_000, 16, 32), 32, _TRIM, True),
    "lloyd-wide": Fit(KMeans, _mixture(20_000, 96, 64), 64, {}, True),
    "lloyd-grouped": Fit(KMeans, _mixture(10_000, 256, 64), 64, {}, True),
    "weiszfeld": Fit(KMedian, _mixture(50_000, 8, 20), 20, _TRIM, True),
    "seeding": Fit(KMeans, _mixture(20_000, 4, 40), 40, {"algorithm": "lloyd", "max_iter": 1}),
    "search": Fit(KMeans, _mixture(40_000, 4, 40), 25, {}),
    "search-sampled": Fit(KMeans, _mixture(400_000, 6, 30), 12, {}),
    "growth": Fit(KMeans, _mixture(8_000, 128, 40), 40, {}),
    "search-junk": Fit(KMeans, _with_junk, 20, _TRIM),
    "search-median": Fit(KMedian, _with_junk, 20, _TRIM),
}


class Figure(NamedTuple):
    value: float
    error: float = 0.0
    """The standard error, if the value is a mean over seeds."""


class Counts:
    """What one fit has done."""

    def __init__(self) -> None:
        self.shared: list[F64] = []
        """For each of the engine's launches that assign rows, the distances of each share."""
        self.distances, self.rows, self.launches = 0.0, 0, 0


@contextlib.contextmanager
def counting() -> Iterator[Counts]:
    """Count as on an idle machine whose launches take two microseconds."""
    counts, call = Counts(), Kernel.__call__

    def call_and_count(kernel: Kernel[..., Any], *args: Any) -> Any:
        result = call(kernel, *args)
        counts.launches += kernel.modes[0] or kernel is swaps.search
        if kernel is hamerly.reassign:
            counts.shared.append(args[-1].astype(np.float64))
            counts.distances += args[-1].sum()
            counts.rows += len(args[0])
        elif kernel is swaps.search:
            counts.distances += args[-1][0, descent.WORK]
        return result

    with (
        mock.patch.object(Kernel, "__call__", call_and_count),
        mock.patch.object(work, "launch_seconds", lambda: 2e-6),
    ):
        yield counts


def _mean(values: list[float]) -> Figure:
    error = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0
    return Figure(statistics.fmean(values), error)


@functools.cache
def measure(name: str) -> dict[str, Figure]:
    """The figures of a fit, which ``docs/speed-checks.md`` explains."""
    fit = FITS[name]
    X, figures = fit.rows(), collections.defaultdict(list)
    for seed in range(1 if fit.from_first_rows else _SEEDS):
        with divided_into(1), counting() as counts:
            figures["cost"].append(fit.model(X, seed).fit(X).inertia_)
        figures["distances"].append(float(counts.distances))
        figures["passes"].append(counts.rows / len(X))
        figures["launches"].append(float(counts.launches))
        with divided_into(16), counting() as counts:
            fit.model(X, seed).fit(X)
        longest, total = (sum(map(how, counts.shared)) for how in (np.max, np.sum))
        figures["serial share"].append(float(longest / total))
    with using_threads(1):  # each thread has scratch space of its own
        peak = memory.allocated(functools.partial(fit.model(X, 0).fit, X))
    return {kind: _mean(values) for kind, values in figures.items()} | {"bytes": Figure(peak)}


def baseline() -> dict[str, Any]:
    return json.loads(BASELINE.read_text(encoding="utf-8"))
