"""``lower_bound`` and ``certify=True`` on large real sets, and on a file."""

import math
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.datasets import features, overlapping
from bench.harness.cases import need_real_sets, rows_at_scale, some, thinned
from bench.harness.report import Part, Row, Table, Target
from fastclust import KMeans, KMedianPTAS, SubsetKMeans, lower_bound
from fastclust_kernels.arrays import Floats

SETS = {
    "pendigits": ("highdim/pendigits", 10),
    "MNIST": ("highdim/mnist_5k", 10),
    "letter": ("highdim/letter", 26),
    "shuttle": ("outliers/shuttle", 10),
    "pla85900": ("mssc/pla85900", 10),
    "skin": ("outliers/skin", 10),
    "kddcup99": ("outliers/kddcup99_10pct", 10),
}
"""Each set's file and k. They are not scaled, and 1% of their rows are dropped."""
CERTIFIED = {
    "KMedianPTAS": (KMedianPTAS, True, 1.5),
    "SubsetKMeans": (SubsetKMeans, True, 1.25),
    "SubsetKMeans, unpolished": (SubsetKMeans, False, 7.0),
}
"""Each estimator, whether it polishes, and the factor that it should prove."""


def _case(name: str, options: Namespace) -> tuple[Floats, int]:
    file, k = SETS[name]
    X = features(file)
    return thinned(X, rows_at_scale(len(X), k, options)), k


def _bounded(X: Floats, k: int, **how: Any) -> Row:
    model = KMeans(k, n_outliers=0.01, random_state=0).fit(X)
    start = time.perf_counter()
    bound = lower_bound(model, X, **how)
    seconds, factor = time.perf_counter() - start, model.inertia_ / bound if bound else math.inf
    return {"shape": f"{len(X):,} x {X.shape[1]}", "k": k, "factor": factor, "seconds": seconds}


def on_disk(options: Namespace) -> Iterator[Part]:
    n = rows_at_scale(10_000_000, 500, options)
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), overlapping(n, 16, 10).astype(np.float32))
        row = _bounded(np.load(path, mmap_mode="r"), 10, confidence=0.999, random_state=0)
    yield Table("k-means on overlapping groups in a file: cost over bound, at 0.999", [row])
    yield Target("lower_bound of a file: cost over bound", row["factor"], "<=", 1.15)
    yield Target("lower_bound of a file: seconds", row["seconds"], "<=", 60)


def proofs(options: Namespace) -> Iterator[Part]:
    rows = [{"data": name} | _bounded(*_case(name, options)) for name in some([*SETS][:4], options)]
    yield Table("k-means with 1% outliers: cost over proved bound", rows)
    mean = math.exp(np.mean([math.log(row["factor"]) for row in rows]))
    yield Target("lower_bound: cost over bound, geometric mean", mean, "<=", 1.06)
    yield Target("lower_bound: longest proof, s", max(row["seconds"] for row in rows), "<=", 30)


def certified(title: str, options: Namespace) -> Iterator[Part]:
    (estimator, polish, goal), rows = CERTIFIED[title], list[Row]()
    for name in some([*SETS], options):
        X, k = _case(name, options)
        model = estimator(k, n_outliers=0.01, polish=polish, certify=True, random_state=0)
        start = time.perf_counter()
        claim = model.fit(X).guarantee_
        row = {"data": name, "factor": claim["proved_factor"], "confidence": claim["confidence"]}
        rows.append(row | {"seconds": time.perf_counter() - start})
    yield Table(f"{title}, with certify=True and 1% outliers", rows)
    yield Target(f"{title}: worst proved factor", max(row["factor"] for row in rows), "<=", goal)


def bounds(options: Namespace) -> Iterator[Part]:
    """At scale 1 this writes a temporary file of 640 MB."""
    yield from on_disk(options)
    need_real_sets()
    yield from proofs(options)
    for title in CERTIFIED:
        yield from certified(title, options)
