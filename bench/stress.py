"""Time, memory and the wait for Ctrl-C of every estimator, at a usual size and at ten times it."""

import argparse
import signal
import time
import warnings
from pathlib import Path
from types import FrameType
from typing import Any, Self

from bench import datasets
from bench.harness.memory import Resident
from bench.harness.report import markdown
from fastclust.estimators.catalog import estimator_class, estimator_names

_COLUMNS, _CLUSTERS, _JUNK = 8, 10, 0.01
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


def measure(name: str, n: int) -> tuple[float, float, Deafness]:
    """Fit once. Return the seconds, the megabytes beyond the input, and the longest wait."""
    X = datasets.planted(n, _COLUMNS, _CLUSTERS, round(_JUNK * n)).X
    model = estimator_class(name)(_CLUSTERS, n_outliers=_JUNK, random_state=0)
    resident = Resident()
    with resident.watch(name), Deafness() as deafness:
        start = time.perf_counter()
        model.fit(X)
        seconds = time.perf_counter() - start
    return seconds, resident[name] / 1e6, deafness


def table(names: list[str], scale: float) -> str:
    rows: list[list[Any]] = []
    for name in names:
        n = max(10 * _CLUSTERS, round(scale * _FEWER_ROWS.get(name, _ROWS)))
        measure(name, n)  # compiles, or loads the cache
        seconds, memory, _ = measure(name, n)
        more_seconds, more_memory, deafness = measure(name, 10 * n)
        growth = [seconds, more_seconds, memory, more_memory]
        rows.append([name, f"{n:,}", *growth, deafness.seconds, deafness.where])
    header = [
        "estimator",
        "rows",
        "s",
        "s at 10x",
        "MB",
        "MB at 10x",
        "longest call at 10x, s",
        "in",
    ]
    return markdown(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=estimator_names(), help="all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the rows")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"{_COLUMNS} float64 columns, {_CLUSTERS} clusters, {_JUNK:.0%} junk, one fit each.\n")
    print(table(options.names, options.scale))


if __name__ == "__main__":
    main()
