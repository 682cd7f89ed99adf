"""What the sections share: their data, and one race of programs on one case."""

import functools
import statistics
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import threadpoolctl
from sklearn.cluster import kmeans_plusplus
from sklearn.exceptions import ConvergenceWarning

from bench import datasets
from bench.peak_memory import Resident
from bench.peers import OURS, Fitted, Program
from bench.report import Chart, Row, Table
from bench.timing import race
from fastclust import TightGroupWarning, trimmed_cost
from fastclust_kernels.arrays import Floats
from fastclust_kernels.runtime.jit import threads

RATIO = "time / first"
EXCESS = "cost above first, %"
_STAND_INS = [(100_000, 2, 100), (200_000, 8, 25), (20_000, 16, 100), (5_000, 512, 64)]
_real_set = functools.cache(datasets.real_set)


class Case(NamedTuple):
    name: str
    X: Floats
    k: int


def rows_at_scale(n: int, k: int, options: Namespace) -> int:
    return max(round(n * options.scale), 4 * k)


def thinned(X: Floats, rows: int) -> Floats:
    """At least ``rows`` evenly spaced rows."""
    return np.ascontiguousarray(X[:: max(1, len(X) // rows)])


def gaussian_case(n: int, d: int, k: int, options: Namespace) -> Case:
    n = rows_at_scale(n, k, options)
    return Case(f"{n:,} x {d}, k={k}", datasets.gaussian(n, d), k)


def gaussian_cases(options: Namespace) -> Iterator[Case]:
    return (gaussian_case(*shape, options) for shape in datasets.GAUSSIAN_SHAPES)


def real_case(name: str, options: Namespace) -> Case:
    X, k = _real_set(name)
    return Case(name, thinned(X, rows_at_scale(len(X), k, options)), k)


def stand_in_caveat(options: Namespace) -> str:
    """Empty if ``clustered_cases`` gives the real sets."""
    return "" if options.full and datasets.SHARED.is_dir() else "generated data for the real sets"


def clustered_cases(
    options: Namespace, dtypes: Iterable[str] = ("float32", "float64")
) -> Iterator[Case]:
    """The real sets if they are asked for and present, and generated mixtures otherwise."""
    if stand_in_caveat(options):
        shapes = [(rows_at_scale(n, k, options), d, k) for n, d, k in _STAND_INS]
        cases = (Case(f"{n:,} x {d}", datasets.overlapping(n, d, k), k) for n, d, k in shapes)
    else:
        cases = (real_case(name, options) for name in datasets.REAL_SETS)
    for name, X, k in cases:
        for dtype in dtypes:
            yield Case(f"{name}, k={k}, {dtype}", X.astype(dtype, copy=False), k)


def first_rows(case: Case) -> Floats:
    """A start for noise."""
    return case.X[: case.k].copy()


def spread_start(case: Case) -> Floats:
    """A start for clustered data, which favours no program and does not change with ours."""
    return kmeans_plusplus(case.X, case.k, random_state=0)[0]


def _fits(program: Program, X: Floats, seeds: int) -> list[Fitted]:
    return [program(X, seed) for seed in range(seeds)]


def contest(
    case: Case, programs: Mapping[str, Program], options: Namespace, seeds: int = 1
) -> dict[str, Row]:
    """Give a row for each program: its means over the seeds, and how it compares to the first."""
    calls = {name: functools.partial(_fits, p, case.X, seeds) for name, p in programs.items()}
    resident = Resident()
    threadpoolctl.threadpool_limits(threads())  # here, since a peer may have just been loaded
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.simplefilter("ignore", TightGroupWarning)
        for name, program in programs.items():
            if name.startswith(OURS):  # which kernels are compiled depends on the data's size
                calls[name]()
            else:
                program(thinned(case.X, 4 * case.k), 0)
        timings = race(calls, options.repeats, patience=options.patience, watch=resident.watch)
    rows: dict[str, Row] = {}
    for name, (seconds, spread, fits) in timings.items():
        cost = statistics.fmean(
            trimmed_cost(case.X, f.centers, f.n_outliers, f.power) for f in fits
        )
        steps = [fit.iterations for fit in fits if fit.iterations is not None]
        first = next(iter(rows.values()), {"seconds": seconds / seeds, "cost": cost})
        rows[name] = {
            "case": case.name,
            "program": name,
            "seconds": seconds / seeds,
            "spread, %": round(100 * spread, 1),
            RATIO: seconds / seeds / first["seconds"],
            "iterations": statistics.fmean(steps) if steps else None,
            "cost": cost,
            EXCESS: round(100 * (cost / first["cost"] - 1), 4) + 0.0 if first["cost"] else None,
            "peak MB": round(resident[name] / 1e6, 1),
        }
    return rows


def table(title: str, contests: Iterable[Mapping[str, Row]], omit: str = "") -> Table:
    """All rows of some contests, without the column ``omit``."""
    rows = [row for rows in contests for row in rows.values()]
    rows = [{column: cell for column, cell in row.items() if column != omit} for row in rows]
    return Table(title, rows, Chart("case", RATIO, "program"))


def ratios(contests: Iterable[Mapping[str, Row]], prefix: str = "") -> list[float]:
    """For each contest, the best time among the rivals whose names start so, over the first's."""
    return [
        min(row[RATIO] for name, row in list(rows.items())[1:] if name.startswith(prefix))
        for rows in contests
    ]


def seconds_per_iteration(row: Row) -> float:
    return row["seconds"] / row["iterations"]
