"""Fixed fits, and the figures of theirs that repeat on any machine."""

import contextlib
import functools
import json
import statistics
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from bench import datasets
from bench.harness import memory
from bench.harness.machine import using_threads
from fastclust import KMeans, KMedian
from fastclust.backends.cpu.any_metric import Tracker
from fastclust_kernels.arrays import F64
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
def _counting() -> Iterator[list[float]]:
    """Collect the distances computed by every tracker and every trial descent, once it ends."""
    counts: list[float] = []
    trackers: list[Tracker] = []
    build, for_each = Tracker.__init__, trials.descend_one.for_each

    def build_and_keep(tracker: Tracker, *args: Any, **kwargs: Any) -> None:
        build(tracker, *args, **kwargs)
        trackers.append(tracker)

    def descend_and_count(*args: Any) -> None:
        for_each(*args)
        counts.extend(args[-1][:, trials.WORK])

    with (
        mock.patch.object(Tracker, "__init__", build_and_keep),
        mock.patch.object(trials.descend_one, "for_each", descend_and_count),
    ):
        yield counts
    counts.extend(tracker.work for tracker in trackers)


def _mean(values: list[float]) -> Figure:
    error = statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else 0.0
    return Figure(statistics.fmean(values), error)


@functools.cache
def measure(name: str) -> dict[str, Figure]:
    """The distances computed, the cost reached and the peak of bytes allocated."""
    fit = FITS[name]
    X, distances, costs = fit.rows(), [], []
    for seed in range(1 if fit.from_first_rows else _SEEDS):
        with _counting() as counts:
            costs.append(fit.model(X, seed).fit(X).inertia_)
        distances.append(float(sum(counts)))
    with using_threads(1):  # each thread has scratch space of its own
        peak = memory.allocated(functools.partial(fit.model(X, 0).fit, X))
    return {"distances": _mean(distances), "cost": _mean(costs), "bytes": Figure(peak)}


def baseline() -> dict[str, Any]:
    return json.loads(BASELINE.read_text(encoding="utf-8"))
