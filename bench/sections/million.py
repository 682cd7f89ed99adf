"""The two algorithms of Feng et al. on a million rows, beside the default solver."""

import functools
from argparse import Namespace
from collections.abc import Iterator

from bench import datasets
from bench.harness.cases import (
    rows_at_scale,
)
from bench.harness.memory import allocated
from bench.harness.report import Chart, Part, Table, Target
from bench.harness.timing import race
from fastclust import KMeans, KMedian, KMedianPTAS, SubsetKMeans


def million(options: Namespace) -> Iterator[Part]:
    n = rows_at_scale(1_000_000, 500, options)
    X = datasets.planted(n, 16, 10, n // 100).X
    fits = {
        kind.__name__: functools.partial(kind(10, n_outliers=0.01, random_state=0).fit, X)
        for kind in (KMeans, SubsetKMeans, KMedian, KMedianPTAS)
    }
    for fit in fits.values():
        fit()
    timings = race(fits, options.repeats, patience=options.patience)
    rows = {
        name: {
            "estimator": name,
            "seconds": timing.seconds,
            "over KMeans": timing.seconds / timings["KMeans"].seconds,
            "peak MB, with X": (allocated(fits[name]) + X.nbytes) / 1e6,
            "cost": timing.result.inertia_,
        }
        for name, timing in timings.items()
    }
    title = f"{n:,} x 16, k=10, 1% outliers"
    yield Table(title, list(rows.values()), Chart("estimator", "seconds"))
    for name in ("SubsetKMeans", "KMedianPTAS"):
        yield Target(f"{name}: time over KMeans's", rows[name]["over KMeans"], "<=", 20)
        yield Target(f"{name}: peak MB", rows[name]["peak MB, with X"], "<=", 1000)
