"""Programs that search harder than Lloyd's method, on real sets."""

import shutil
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.harness import peers
from bench.harness.cases import (
    SHUTTLE_TASKS,
    Case,
    need_real_sets,
    real_case,
    shuttle_rows,
)
from bench.harness.contest import contest, table
from bench.harness.peers import OURS
from bench.harness.report import Absent, Chart, Part, Table, Target
from bench.harness.timing import geometric_mean
from bench.sections.growth import on_threads
from fastclust import KMeans, trimmed_cost
from fastclust_kernels.arrays import F64

# The half row keeps the rounding of alpha from changing how many rows are dropped.
_R_PROGRAM = """
given <- as.numeric(commandArgs(TRUE))
x <- matrix(readBin("rows", "double", given[1] * given[2]), given[1], byrow = TRUE)
library(tclust)
set.seed(0)
seconds <- system.time(fit <- tkmeans(x, given[3], (given[4] - 0.5) / given[1]))[["elapsed"]]
writeBin(c(seconds, sum(fit$cluster == 0), fit$centers), "result")
"""


def _tclust_version() -> str | None:
    if not shutil.which("Rscript"):
        return None
    ask = ["Rscript", "-e", 'cat(format(packageVersion("tclust")))']
    done = subprocess.run(ask, capture_output=True, text=True)
    return None if done.returncode else done.stdout.strip()


def _run_tkmeans(X: F64, k: int, m: int) -> tuple[float, F64]:
    """The seconds that R counts for the call alone, and its centres."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        X.tofile(folder / "rows")
        (folder / "fit.R").write_text(_R_PROGRAM)
        command = ["Rscript", "fit.R", *map(str, (*X.shape, k, m))]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds, dropped, *centers = np.fromfile(folder / "result").tolist()
    if dropped != m:
        raise RuntimeError(f"tkmeans dropped {dropped:g} rows where {m} were asked for.")
    return seconds, np.reshape(centers, (-1, X.shape[1]))


def _beside_tkmeans(options: Namespace) -> Iterator[dict]:
    X = shuttle_rows(options)
    for k, m in SHUTTLE_TASKS:
        ours = peers.estimator(KMeans, k, n_outliers=m)
        programs = {OURS: ours, f"{OURS}, one thread": on_threads(ours, 1)}
        usual, alone = contest(Case("", X, k), programs, options, seeds=10).values()
        seconds, centers = _run_tkmeans(X, k, m)
        yield {
            "case": f"k={k}, m={m}",
            "our seconds": usual["seconds"],
            "spread, %": usual["spread, %"],
            "on one thread": alone["seconds"],
            "R's seconds": seconds,
            "R / ours": seconds / usual["seconds"],
            "R / ours on one thread": seconds / alone["seconds"],
            "our cost": usual["cost"],
            "R's cost": trimmed_cost(X, centers, m),
            "our peak MB": usual["peak MB"],
        }


def tkmeans(options: Namespace) -> Iterator[Part]:
    claim, version = "Trimmed shuttle: speed over tkmeans", _tclust_version()
    if not version:
        raise Absent("absent: Rscript with tclust")
    need_real_sets()
    rows = list(_beside_tkmeans(options))
    title = f"Default KMeans (mean of ten seeds) and tkmeans of tclust {version} (one thread)"
    yield Table(title, rows, Chart("case", "R / ours"))
    yield Target(claim, geometric_mean(row["R / ours"] for row in rows), ">=", 200)
    alone = geometric_mean(row["R / ours on one thread"] for row in rows)
    yield Target(f"{claim}, both on one thread", alone, ">=", 200)
    worst = max(row["our cost"] / row["R's cost"] for row in rows)
    yield Target("Trimmed shuttle: cost over tkmeans's in the worst case", worst, "<", 1)


def breathing(options: Namespace) -> Iterator[Part]:
    bkmeans = peers.need("bkmeans")
    need_real_sets()
    kinds, contests = {OURS: KMeans, "bkmeans": bkmeans.BKMeans}, []
    for name in ("birch1", "shuttle", "letter"):  # it would need minutes for the others
        case = real_case(name, options)
        programs = {label: peers.estimator(kind, case.k) for label, kind in kinds.items()}
        contests.append(contest(case, programs, options))
    yield table("Default KMeans and breathing k-means, one seed", contests, omit="iterations")
