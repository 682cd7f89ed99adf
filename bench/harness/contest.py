"""One race of several programs on one case, with the cost that each reaches."""

import functools
import statistics
from argparse import Namespace
from collections.abc import Iterable, Mapping

from bench.harness.cases import Case, thinned
from bench.harness.machine import same_threads_for_all
from bench.harness.memory import Resident
from bench.harness.peers import OURS, Fitted, Program
from bench.harness.report import Chart, Row, Table
from bench.harness.timing import race
from fastclust import trimmed_cost
from fastclust_kernels.arrays import Floats

RATIO = "time / first"
EXCESS = "cost above first, %"


def _fits(program: Program, X: Floats, seeds: int) -> list[Fitted]:
    return [program(X, seed) for seed in range(seeds)]


def contest(
    case: Case, programs: Mapping[str, Program], options: Namespace, seeds: int = 1
) -> dict[str, Row]:
    """Give a row for each program: its means over the seeds, and how it compares to the first."""
    calls = {name: functools.partial(_fits, p, case.X, seeds) for name, p in programs.items()}
    resident = Resident()
    same_threads_for_all()  # again, since a peer may have just been loaded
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
