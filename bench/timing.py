"""Paired timing and plain tables. Only ratios within one ``race`` mean anything."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Timing(NamedTuple):
    seconds: float
    """The least of the repeats."""
    spread: float
    """How far the median lies above the least, as a share of it."""
    result: Any


def race(
    programs: Mapping[str, Callable[[], Any]], repeats: int = 3, rest: float = 0.05
) -> dict[str, Timing]:
    """Alternate the programs, which the caller has warmed up or repeats at least twice.

    The ``rest`` before each lets the spinning threads of the one before go to sleep.
    """
    times: dict[str, list[float]] = {name: [] for name in programs}
    results = {}
    for _ in range(repeats):
        for name, program in programs.items():
            time.sleep(rest)
            start = time.perf_counter()
            results[name] = program()
            times[name].append(time.perf_counter() - start)
    return {
        name: Timing(min(t), sorted(t)[(len(t) - 1) // 2] / min(t) - 1, results[name])
        for name, t in times.items()
    }


def geometric_mean(values: Iterable[float]) -> float:
    logs = [math.log(value) for value in values]
    return math.exp(sum(logs) / len(logs))


def markdown(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    def line(cells: Sequence[Any]) -> str:
        return (
            "| " + " | ".join(f"{c:.4g}" if isinstance(c, float) else str(c) for c in cells) + " |"
        )

    return "\n".join([line(header), "|" + "---|" * len(header), *map(line, rows)]) + "\n"
