"""Time, memory and the wait for Ctrl-C of every estimator, at a usual size and at ten times it."""

import signal
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Self

from bench import datasets
from bench.harness.cases import rows_at_scale
from bench.harness.memory import Resident
from bench.harness.report import Chart, Part, Table, Unusable
from fastclust.estimators.catalog import estimator_class, estimator_names

_COLUMNS, _CLUSTERS, _SHARE = 8, 10, 0.01
_ROWS = 100_000
_FEWER_ROWS = {"SpectralClustering": 5_000, "KernelKMeans": 20_000}
_TICK = 0.005


class Deafness:
    """The longest time for which Python could handle no signal, and where that ended.

    A timer stands in for Ctrl-C, so a long call into SciPy counts as well as a long kernel.
    """

    def __enter__(self) -> Self:
        self.seconds, self.where, self._heard = 0.0, "", time.perf_counter()
        self._handler = signal.signal(signal.SIGALRM, self._hear)
        signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
        return self

    def _hear(self, number: int, frame: FrameType | None) -> None:
        now = time.perf_counter()
        waited, self._heard = now - self._heard, now
        if waited > self.seconds:
            while frame and not frame.f_globals.get("__name__", "").startswith("fastclust."):
                frame = frame.f_back
            code = frame.f_code if frame else None
            self.seconds = waited
            self.where = f"{Path(code.co_filename).stem}.{code.co_name}" if code else ""

    def __exit__(self, *error: object) -> None:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, self._handler)


def _measure(name: str, n: int) -> tuple[float, float, Deafness]:
    """Fit once. Return the seconds, the megabytes beyond the input, and the longest wait."""
    X = datasets.planted(n, _COLUMNS, _CLUSTERS, round(_SHARE * n)).X
    model = estimator_class(name)(_CLUSTERS, n_outliers=_SHARE, random_state=0)
    resident = Resident()
    with resident.watch(name), Deafness() as deafness:
        start = time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - start
    return seconds, resident[name] / 1e6, deafness


def stress(options: Namespace) -> Iterator[Part]:
    warnings.simplefilter("ignore")
    if unknown := set(options.estimators) - set(estimator_names()):
        raise Unusable(f"--estimators takes {', '.join(estimator_names())}; got {min(unknown)}.")
    rows = []
    for name in options.estimators or estimator_names():
        n = rows_at_scale(_FEWER_ROWS.get(name, _ROWS), 3 * _CLUSTERS, options)
        _measure(name, n)  # compiles, or loads the cache
        seconds, memory, _ = _measure(name, n)
        more_seconds, more_memory, deafness = _measure(name, 10 * n)
        rows.append(
            {"estimator": name, "rows": n, "s": seconds, "s at 10x": more_seconds}
            | {"MB": memory, "MB at 10x": more_memory}
            | {"longest call at 10x, s": deafness.seconds, "in": deafness.where}
        )
    title = f"{_COLUMNS} float64 columns, k={_CLUSTERS}, {_SHARE:.0%} outliers, one fit each"
    yield Table(title, rows, Chart("estimator", "longest call at 10x, s"))
