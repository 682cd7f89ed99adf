"""Each main kernel's share of what this machine can do, measured in the same race."""

import functools
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numba
import numpy as np

from bench.harness.cases import Case, gaussian_case, gaussian_cases, rows_at_scale
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import geometric_mean, race
from fastclust.backends import Cut
from fastclust.backends.cpu.dense import BoundedTracker
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.engine.trimming import find_cut
from fastclust.metrics import EUCLIDEAN
from fastclust_kernels.arrays import F32
from fastclust_kernels.runtime.threads import threads
from fastclust_kernels.simd.vector import (
    FAST_PAIRS,
    TILE,
    add,
    load,
    multiply_add,
    pair_dot,
    splat,
    store,
)


def _spinner(step: Any) -> Any:
    """Twelve or more independent multiply-adds in registers, enough to hide their latency."""

    @numba.njit(parallel=True)
    def spin(state: F32, factor: float, steps: int, out: F32) -> None:
        for thread in numba.prange(len(state)):
            mine, x = state[thread], splat(factor)
            a, b = load(mine, 0), load(mine, TILE)
            c, d = load(mine, 2 * TILE), load(mine, 3 * TILE)
            for _ in range(steps):
                a, b, c, d = step(a, x, a), step(b, x, b), step(c, x, c), step(d, x, d)
            store(out[thread], 0, add(add(a, b), add(c, d)))

    return spin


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


def _arithmetic_peaks(options: Namespace) -> dict[str, Job]:
    state = np.ones((threads(), 4 * TILE), np.float32)
    steps = rows_at_scale(10_000_000, 1, options)
    kinds = {"float32": (multiply_add, 2), **({"int16": (pair_dot, 4)} if FAST_PAIRS else {})}
    # A factor of 0 keeps the floats at 1, away from overflow and from slow subnormals.
    arguments = state, 0.0, steps, np.empty_like(state)
    return {
        name: Job(functools.partial(_spinner(step), *arguments), operations * state.size * steps)
        for name, (step, operations) in kinds.items()
    }


def _bandwidth_peak(size: int) -> Job:
    values = np.ones((threads(), size // 4 // threads()), np.float32)
    out = np.empty((threads(), TILE), np.float32)
    return Job(functools.partial(_stream, values, out), values.nbytes)


def _shares(case: Case, peaks: dict[str, Job], jobs: dict[str, Job], repeats: int) -> list[Row]:
    both = peaks | jobs
    for job in both.values():
        job.call()
    # Without a rest, since only our own threads run, and waking them is no part of a kernel.
    timings = race({name: job.call for name, job in both.items()}, 2 * repeats, rest=0)
    rates = {name: job.amount / timings[name].seconds / 1e9 for name, job in both.items()}
    return [
        {
            "kernel": name,
            "case": case.name,
            "ms": 1e3 * timings[name].seconds,
            "spread, %": round(100 * timings[name].spread, 1),
            "rate": rates[name],
            **{f"{peak} peak": rates[peak] for peak in peaks},
            **{f"% of {peak} peak": 100 * rates[name] / rates[peak] for peak in peaks},
        }
        for name in jobs
    ]


def _assignment(case: Case) -> Job:
    block, centers = as_data(case.X).whole(), case.X[: case.k].astype(np.float64)
    tracker = BoundedTracker(EUCLIDEAN, block, case.k)  # has seen no centres, so scans all
    return Job(functools.partial(tracker.reassign, block, centers), 2.0 * case.X.size * case.k)


def _passes(case: Case) -> dict[str, Job]:
    """The kernels that do little arithmetic for each byte."""
    data, (n, size) = as_data(case.X), (len(case.X), case.X.nbytes)
    block, centers = data.whole(), case.X[: case.k].astype(np.float64)
    problem = Problem(data, case.k)
    assignment, tracker = problem.assign(centers), block.memo["tracker"]
    sampler = problem.sampler_at(assignment.distances().copy())
    _, hint = find_cut(data, lambda _: assignment, n // 100)

    def exact_distances() -> None:
        tracker._exact_from = np.inf  # or it would know that there is nothing to do
        tracker.refresh(block)

    # Bytes for each row: 4 for a label or a mark, 8 for a bound, and twice that if rewritten.
    return {
        "finite check": Job(lambda: as_data(case.X), size),
        "bounds, no centre moved": Job(lambda: tracker.reassign(block, centers), 36 * n),
        "exact distances": Job(exact_distances, size + 20 * n),
        "selection of 1%": Job(lambda: find_cut(data, lambda _: assignment, n // 100, hint), 8 * n),
        "Weiszfeld sums": Job(lambda: tracker.sums(block, 1, Cut()), size + 20 * n),
        "seeding gains": Job(lambda: sampler.gains(centers[:4]), size + 12 * n),
    }


def kernels(options: Namespace) -> Iterator[Part]:
    peaks, share, rows, wide = _arithmetic_peaks(options), "% of float32 peak", [], []
    for case in gaussian_cases(options):
        rows += _shares(case, peaks, {"assignment": _assignment(case)}, options.repeats)
        if case.X.shape[1] >= 64:
            wide.append(rows[-1][share])
    yield Table("One full scan, in billions of operations a second", rows, Chart("case", share))
    if FAST_PAIRS:
        yield "With many columns and centres the screen multiplies in int16, so it can pass 100%."
    yield Target(f"Assignment at d >= 64: {share}", geometric_mean(wide), ">=", 70)

    case = gaussian_case(4_000_000, 16, 16, options)
    peaks = {"reading": _bandwidth_peak(case.X.nbytes)}
    rows = _shares(case, peaks, _passes(case), options.repeats)
    yield Table("Other passes, in GB a second", rows, Chart("kernel", "% of reading peak"))
