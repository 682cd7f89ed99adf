"""Each main kernel's share of what this machine can do, measured in the same race."""

import functools
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from bench.report import Chart, Part, Row, Table, Target
from bench.sections.contest import Case, gaussian_case, gaussian_cases, rows_at_scale
from bench.timing import geometric_mean, race
from fastclust.data import as_data
from fastclust.metrics import EUCLIDEAN, Cut
from fastclust.trimming import find_cut
from fastclust_kernels.arrays import F32
from fastclust_kernels.jit import threads
from fastclust_kernels.vector import TILE, add, load, multiply_add, splat, store

_SHARE = "share of peak, %"


@numba.njit(parallel=True)
def _spin(state: F32, factor: float, steps: int) -> None:
    """Twelve or more independent multiply-adds in registers, enough to hide their latency."""
    for thread in numba.prange(len(state)):
        mine, x = state[thread], splat(factor)
        a, b, c, d = load(mine, 0), load(mine, TILE), load(mine, 2 * TILE), load(mine, 3 * TILE)
        for _ in range(steps):
            a, b = multiply_add(a, x, x), multiply_add(b, x, x)
            c, d = multiply_add(c, x, x), multiply_add(d, x, x)
        store(mine, 0, add(add(a, b), add(c, d)))


@numba.njit(parallel=True)
def _stream(values: F32, out: F32) -> None:
    for thread in numba.prange(len(values)):
        mine, total = values[thread], splat(0.0)
        for at in range(0, len(mine) - TILE + 1, TILE):
            total = add(total, load(mine, at))
        store(out[thread], 0, total)


class Job(NamedTuple):
    call: Callable[[], Any]
    amount: float
    """The least floating-point operations, or bytes moved, that the job needs."""


def _arithmetic_peak(options: Namespace) -> Job:
    state = np.ones((threads(), 4 * TILE), np.float32)
    steps = rows_at_scale(20_000_000, 1, options)
    return Job(functools.partial(_spin, state, 0.5, steps), 2.0 * state.size * steps)


def _bandwidth_peak(size: int) -> Job:
    values = np.ones((threads(), size // 4 // threads()), np.float32)
    out = np.empty((threads(), TILE), np.float32)
    return Job(functools.partial(_stream, values, out), values.nbytes)


def _shares(case: Case, peak: Job, jobs: dict[str, Job], unit: str, repeats: int) -> list[Row]:
    jobs = {"peak": peak, **jobs}
    for job in jobs.values():
        job.call()
    # Without a rest, since only our own threads run, and waking them is no part of a kernel.
    timings = race({name: job.call for name, job in jobs.items()}, repeats, rest=0)
    rates = {name: job.amount / timings[name].seconds / 1e9 for name, job in jobs.items()}
    return [
        {
            "kernel": name,
            "case": case.name,
            "ms": 1e3 * timings[name].seconds,
            "spread, %": round(100 * timings[name].spread, 1),
            unit: rates[name],
            f"peak {unit}": rates["peak"],
            _SHARE: 100 * rates[name] / rates["peak"],
        }
        for name in list(jobs)[1:]
    ]


def _assignment(case: Case) -> Job:
    block, centers = as_data(case.X).whole(), case.X[: case.k].astype(np.float64)
    tracker = EUCLIDEAN.tracker(EUCLIDEAN, block, case.k)  # has seen no centres, so scans all
    return Job(functools.partial(tracker.follow, block, centers), 2.0 * case.X.size * case.k)


def _passes(case: Case) -> dict[str, Job]:
    """The kernels that do little arithmetic for each byte."""
    data, (n, size) = as_data(case.X), (len(case.X), case.X.nbytes)
    block, centers = data.whole(), case.X[: case.k].astype(np.float64)
    tracker = EUCLIDEAN.track(block, centers)
    tracker.refresh(block)
    distances = tracker.distances.copy()
    _, band = find_cut(data, lambda block: tracker, n // 100)

    def exact_distances() -> None:
        tracker._exact_from = np.inf  # or it would know that there is nothing to do
        tracker.refresh(block)

    # Bytes for each row: 4 for a label or a mark, 8 for a bound, and twice that if rewritten.
    return {
        "finite check": Job(lambda: as_data(case.X), size),
        "bounds, no centre moved": Job(lambda: tracker.follow(block, centers), 36 * n),
        "exact distances": Job(exact_distances, size + 20 * n),
        "selection of 1%": Job(lambda: find_cut(data, lambda _: tracker, n // 100, band), 8 * n),
        "Weiszfeld sums": Job(lambda: tracker.tally(block, 1, Cut()), size + 20 * n),
        "seeding gains": Job(
            lambda: EUCLIDEAN.gains(block, centers[:4], distances, np.inf, 2), size + 12 * n
        ),
    }


def kernels(options: Namespace) -> Iterator[Part]:
    peak, repeats, rows, wide = _arithmetic_peak(options), 2 * options.repeats, [], []
    for case in gaussian_cases(options):
        rows += _shares(case, peak, {"assignment": _assignment(case)}, "GFLOP/s", repeats)
        if case.X.shape[1] >= 64:
            wide.append(rows[-1][_SHARE])
    yield Table("One full scan, against the multiply-add peak", rows, Chart("case", _SHARE))
    yield Target(
        "Assignment at d >= 64: % of the multiply-add peak", geometric_mean(wide), ">=", 70
    )

    case = gaussian_case(4_000_000, 16, 16, options)
    rows = _shares(case, _bandwidth_peak(case.X.nbytes), _passes(case), "GB/s", repeats)
    yield Table("Other passes, against the speed of reading memory", rows, Chart("kernel", _SHARE))
