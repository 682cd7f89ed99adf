"""The silhouette, beside scikit-learn's."""

import functools
from argparse import Namespace
from collections.abc import Iterator

from sklearn import metrics

import fastclust
from bench import datasets
from bench.harness.cases import rows_at_scale
from bench.harness.memory import allocated
from bench.harness.report import Part, Table, Target
from bench.harness.timing import race


def silhouette(options: Namespace) -> Iterator[Part]:
    n, rows = rows_at_scale(50_000, 500, options), []
    data = datasets.planted(n, 16, 10)
    for dtype in ("float64", "float32"):
        X = data.X.astype(dtype)
        fastclust.silhouette_score(X[:200], data.labels[:200])  # loads the kernel
        programs = {
            library.__name__: functools.partial(library.silhouette_score, X, data.labels)
            for library in (fastclust, metrics)
        }
        ours, peer = race(programs, options.repeats, patience=options.patience).values()
        rows.append(
            {
                "rows": dtype,
                "our seconds": ours.seconds,
                "times as fast": peer.seconds / ours.seconds,
                "difference": abs(ours.result - peer.result),
                "peak MB": allocated(programs["fastclust"]) / 1e6,
            }
        )
    yield Table(f"{n:,} x 16, k=10", rows)
    worst = min(row["times as fast"] for row in rows)
    yield Target("Silhouette: speed over scikit-learn, worse type", worst, ">=", 3)
