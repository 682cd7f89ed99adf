"""Fixed fits, and the figures of theirs that repeat on any machine."""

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
from bench.harness.many_cores import dealt
from fastclust import KMeans, KMedian
from fastclust_kernels.arrays import F64
from fastclust_kernels.assign import hamerly
from fastclust_kernels.runtime.by_address import Job
from fastclust_kernels.runtime.threads import divided_into, shares
from fastclust_kernels.search import trials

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
    "search-junk": Fit(KMeans, _with_junk, 20, _TRIM),
    "search-median": Fit(KMedian, _with_junk, 20, _TRIM),
}


class Figure(NamedTuple):
    value: float
    error: float = 0.0
    """The standard error, if the value is a mean over seeds."""


@contextlib.contextmanager
def _counting() -> Iterator[list[F64]]:
    """Collect, for each launch that assigns rows, the distances computed by each share."""
    launches: list[F64] = []
    reassign = hamerly.reassign

    def reassign_and_count(*args: Any) -> None:
        reassign(*args)
        launches.append(args[-1].astype(np.float64))

    def counting(job: Job[...], column: int) -> Any:
        for_each = job.for_each

        def descend_and_count(*args: Any) -> None:
            for_each(*args)
            launches.append(np.array(dealt(args[-1][:, column].tolist(), shares())))

        return mock.patch.object(job, "for_each", descend_and_count)

    with (
        mock.patch.object(hamerly, "reassign", reassign_and_count),
        counting(trials.descend_one, trials.WORK),
        counting(trials.descend_part, trials.PART_WORK),
    ):
        yield launches


def _mean(values: list[float]) -> Figure:
    error = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0
    return Figure(statistics.fmean(values), error)


@functools.cache
def measure(name: str) -> dict[str, Figure]:
    """The distances computed, their serial share, the cost and the peak of bytes allocated.

    The serial share is the part of the distances that lies on the critical path of sixteen threads:
    the largest share of each launch. It is 1/16 at best, and 1 if nothing is shared.
    """
    fit = FITS[name]
    X, distances, serial_shares, costs = fit.rows(), [], [], []
    for seed in range(1 if fit.from_first_rows else _SEEDS):
        with divided_into(1), _counting() as launches:
            costs.append(fit.model(X, seed).fit(X).inertia_)
        distances.append(float(sum(map(np.sum, launches))))
        with divided_into(16), _counting() as launches:
            fit.model(X, seed).fit(X)
        serial_shares.append(float(sum(map(np.max, launches))) / distances[-1])
    with using_threads(1):  # each thread has scratch space of its own
        peak = memory.allocated(functools.partial(fit.model(X, 0).fit, X))
    figures = {"distances": distances, "serial share": serial_shares, "cost": costs}
    return {kind: _mean(values) for kind, values in figures.items()} | {"bytes": Figure(peak)}


def baseline() -> dict[str, Any]:
    return json.loads(BASELINE.read_text(encoding="utf-8"))
