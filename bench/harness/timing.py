"""Paired timing. Only ratios within one ``race`` mean anything."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple


class Timing(NamedTuple):
    seconds: float
    """The least of the repeats."""
    spread: float
    """How far the median lies above the least, as a share of it. NaN after one run."""
    result: Any


def race(
    programs: Mapping[str, Callable[[], Any]],
    repeats: int = 3,
    rest: float = 0.05,
    patience: float = math.inf,
    watch: Callable[[str], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext,
) -> dict[str, Timing]:
    """Alternate the programs, which the caller has warmed up or repeats at least twice.

    The ``rest`` before each lets the spinning threads of the one before go to sleep. A program
    that has used ``patience`` seconds is not repeated. Its first run is inside ``watch(name)``.
    """
    times: dict[str, list[float]] = {name: [] for name in programs}
    results = {}
    for repeat in range(repeats):
        for name, program in programs.items():
            if repeat and sum(times[name]) >= patience:
                continue
            time.sleep(rest)
            with contextlib.nullcontext() if repeat else watch(name):
                start = time.perf_counter()
                results[name] = program()
                times[name].append(time.perf_counter() - start)
    return {name: Timing(min(t), _spread(t), results[name]) for name, t in times.items()}


def _spread(times: list[float]) -> float:
    return statistics.median(times) / min(times) - 1 if len(times) > 1 else math.nan


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))
