"""fastclust against itself: what outliers, medians, threads and size do to its time."""

import itertools
import math
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from bench.harness.cases import (
    Case,
    clustered_cases,
    first_rows,
    gaussian_case,
    gaussian_cases,
    spread_start,
    stand_in_caveat,
)
from bench.harness.contest import EXCESS, contest, ratios, seconds_per_iteration, table
from bench.harness.machine import using_threads
from bench.harness.peers import OURS, Fitted, Program, descent
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import geometric_mean
from fastclust import KMeans, KMedian
from fastclust_kernels.arrays import Floats
from fastclust_kernels.runtime.threads import threads as thread_count

_BASE = {"n": 200_000, "d": 16, "k": 32}
_SWEEPS = {
    "n": [10**4, 10**5, 10**6, 10**7],
    "d": [2, 8, 32, 128, 512],
    "k": [4, 16, 64, 256, 1024],
}
_OUTLIER_SHARES = [0.0001, 0.001, 0.01, 0.1, 0.5]
_PER_ITERATION = "ms per iteration"


def on_threads(program: Program, count: int) -> Program:
    def limited(X: Floats, seed: int) -> Fitted:
        with using_threads(count):
            return program(X, seed)

    return limited


def _ten_steps(case: Case, n_outliers: float = 0) -> Program:
    return descent(KMeans, first_rows(case), 10, n_outliers=n_outliers)


def trimming(options: Namespace) -> Iterator[Part]:
    contests = [
        contest(c, {OURS: _ten_steps(c), f"{OURS}, 1%": _ten_steps(c, n_outliers=0.01)}, options)
        for c in gaussian_cases(options)
    ]
    yield table("Ten iterations on noise, without and with outliers", contests, omit=EXCESS)
    added = ratios(contests)
    yield Target("Trimming 1%: time over none", geometric_mean(added), "<=", 1.25)
    yield Target("Trimming 1%: time over none, worst case", max(added), "<=", 1.25)


def kmedian(options: Namespace) -> Iterator[Part]:
    families = [
        ("noise", gaussian_cases(options), first_rows, ""),
        ("clusters", clustered_cases(options, ["float32"]), spread_start, stand_in_caveat(options)),
    ]
    for family, cases, choose_start, caveat in families:
        contests = []
        for case in cases:
            start = choose_start(case)
            programs = {f"{OURS} {e.__name__}": descent(e, start, 10) for e in (KMeans, KMedian)}
            contests.append(contest(case, programs, options))
        yield table(f"Ten iterations on {family}", contests, omit=EXCESS)
        pairs = (map(seconds_per_iteration, rows.values()) for rows in contests)
        ratio = geometric_mean(median / mean for mean, median in pairs)
        claim = f"KMedian on {family}: time per iteration over KMeans's"
        yield Target(claim, ratio, "<=", 1.5, caveat)


def _by_threads(case: Case, counts: list[int], options: Namespace) -> dict[str, Row]:
    programs = {f"{OURS} on {count}": on_threads(_ten_steps(case), count) for count in counts}
    return contest(case, programs, options)


def threads(options: Namespace) -> Iterator[Part]:
    claim = "Two threads: speed over one"
    if thread_count() < 2:
        yield Target(claim, math.nan, ">=", 1.8, "there is only one thread")
        return
    contests = [_by_threads(case, [2, 1], options) for case in gaussian_cases(options)]
    yield table("Ten iterations on noise, on two threads and on one", contests)
    yield Target(claim, geometric_mean(ratios(contests)), ">=", 1.8)


def _curve(size: str, values: list[Any], results: list[Row]) -> Table:
    rows = [
        {size: value, _PER_ITERATION: 1e3 * seconds_per_iteration(row)}
        | {column: row[column] for column in ("case", "spread, %", "cost", "peak MB")}
        for value, row in zip(values, results, strict=True)
    ]
    return Table(f"Scaling in {size}, ten iterations on noise", rows, Chart(size, _PER_ITERATION))


def scaling(options: Namespace) -> Iterator[Part]:
    for size, values in _SWEEPS.items():
        results, actual = [], []
        for value in values:
            case = gaussian_case(**{**_BASE, size: value}, options=options)
            results.append(contest(case, {OURS: _ten_steps(case)}, options)[OURS])
            actual.append(len(case.X) if size == "n" else value)
        yield _curve(size, actual, results)
        if size == "n":
            steps = itertools.pairwise(map(seconds_per_iteration, results))
            worst = max(after / before for before, after in steps)
            yield Target("Ten times the rows: time per iteration, worst step", worst, "<=", 12)

    case = gaussian_case(**_BASE, options=options)
    counts = sorted({math.ceil(share * len(case.X)) for share in _OUTLIER_SHARES})
    programs = {f"{OURS}, m={m}": _ten_steps(case, n_outliers=m) for m in counts}
    yield _curve("m", counts, list(contest(case, programs, options).values()))

    most = thread_count()
    counts = sorted({most, *(2**power for power in range(most.bit_length()))})
    case = gaussian_case(**{**_BASE, "n": 10**6}, options=options)
    yield _curve("threads", counts, list(_by_threads(case, counts, options).values()))
