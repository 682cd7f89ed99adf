"""Real tables: recovery of the segments of dirty ones, and the command's memory on a large CSV."""

import math
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from bench import datasets
from bench.datasets.dirty import KINDS, dirty_table
from bench.harness.cases import (
    need_real_sets,
    rows_at_scale,
    some,
)
from bench.harness.report import Absent, Part, Row, Table, Target
from fastclust.tables import fit_table

_LATER_SHARES = (0.0, 0.01, 0.05)
"""Of outliers in the next month's tables, which the model labels without a new fit."""


def _index(truth: np.ndarray, labels: np.ndarray) -> float:
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def _recovery(kind: str, n: int, seeds: Sequence[int]) -> Row:
    runs = []
    for seed in seeds:
        frame, truth = dirty_table(seed, n, kind=kind)
        result = fit_table(frame, 5, n_outliers=0.01)
        robust = fit_table(frame, 5, n_outliers=0.01, scale="robust")
        later = (dirty_table(seed, n, share, kind=kind, month=1).frame for share in _LATER_SHARES)
        runs.append(
            [
                _index(truth, result.labels),
                _index(truth, robust.labels),
                np.mean(result.labels[truth < 0] < 0),
                *(np.mean(result.model.predict(new).labels < 0) for new in later),
            ]
        )
    index, robust, caught, *flagged = np.array(runs).T
    return {
        "table": kind,
        "mean index": index.mean(),
        "least index": index.min(),
        "with --scale robust": robust.mean(),
        "least outliers flagged, %": 100 * caught.min(),
    } | {
        f"predict at {share:.0%} flags, %": 100 * shares.mean()
        for share, shares in zip(_LATER_SHARES, flagged, strict=True)
    }


def tables(options: Namespace) -> Iterator[Part]:
    n, seeds = rows_at_scale(30_000, 500, options), some(range(10), options)
    rows = [_recovery(kind, n, seeds) for kind in some(KINDS, options)]
    yield Table(f"Dirty tables of {n:,} rows, {len(seeds)} of each kind", rows)
    for column, bound in (("least index", 0.95), ("least outliers flagged, %", 95)):
        yield Target(f"Dirty tables: {column}", min(row[column] for row in rows), ">=", bound)
    need_real_sets()
    path = datasets.SHARED / "tables" / "penguins_raw.csv"
    frame = pd.read_csv(path)
    labels = fit_table(path, 3, columns=list(frame.columns[9:13])).labels
    index = adjusted_rand_score(frame["Species"], labels)
    yield Target("Penguins' four body measurements, k=3: index", index, ">=", 0.7)


def _private_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(1024 * int(n.split()[1]) for n in lines if n.startswith(("RssAnon", "RssShmem")))


def csv(options: Namespace) -> Iterator[Part]:
    """At scale 1 the file has 2 GB, and all temporary files 6 GB."""
    if sys.platform != "linux":
        raise Absent("private memory is read from Linux's /proc")
    frame, truth = dirty_table(0, min(200_000, rows_at_scale(10**7, 500, options)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        header, body = frame.to_csv(index=False).encode().split(b"\n", 1)
        copies = math.ceil(options.scale * 2e9 / len(body))
        with (folder / "in.csv").open("wb") as file:
            file.writelines([header + b"\n", *[body] * copies])
        command = "fit in.csv -k 5 --outliers 1% -o out.csv --model m.npz --report r.html"
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(
            [sys.executable, "-m", "fastclust", *command.split()], cwd=name
        ) as run:
            while run.poll() is None:
                peak = max(peak, _private_bytes(run.pid))
                time.sleep(0.02)
        if run.returncode:
            raise subprocess.CalledProcessError(run.returncode, run.args)
        seconds = time.perf_counter() - start
        labels = pd.read_csv(folder / "out.csv", nrows=len(truth))["cluster"].to_numpy()
    row = {
        "CSV, GB": copies * len(body) / 1e9,
        "rows": copies * len(truth),
        "peak private GB": peak / 1e9,
        "seconds": seconds,
        "index": _index(truth, labels),
    }
    yield Table(f"fastclust {command}", [row])
    yield Target("A CSV of 2 GB: private GB", peak / 1e9, "<=", 1.5)
