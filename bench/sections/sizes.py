"""Limits on cluster size: beside k-means-constrained, and on a million rows."""

import functools
import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench import datasets
from bench.harness import peers
from bench.harness.cases import need_real_sets, rows_at_scale, thinned
from bench.harness.machine import using_threads
from bench.harness.memory import allocated
from bench.harness.report import Chart, Part, Row, Table, Target
from fastclust import ConstrainedKMeans, KMeans
from fastclust_kernels.arrays import Floats

PEER = "k-means-constrained"
CASES = [("highdim/pendigits", 50, 200, 240), ("mssc/d15112", 100, 0, 160)]
"""The set, k, and the least and most rows in a cluster."""


def _timed(fit: Callable[[], Any]) -> tuple[float, Any]:
    """Processor seconds on one thread, since the peer's flow solver has only one."""
    with using_threads(1):
        start, model = time.process_time(), fit()
        return time.process_time() - start, model


def _cost(X: Floats, model: Any, lower: int, upper: int) -> float:
    """The cost of the model's labels, or infinity if they break a limit."""
    sizes = np.bincount(model.labels_, minlength=len(model.cluster_centers_))
    cost = np.square(X - model.cluster_centers_[model.labels_], dtype=np.float64).sum()
    return float(cost) if lower <= sizes.min() and sizes.max() <= upper else math.inf


def _beside_the_peer(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    theirs = peers.need("k_means_constrained").KMeansConstrained
    for path, k, lower, upper in CASES:
        every, name = datasets.features(path), path.partition("/")[2]
        X = thinned(every, rows_at_scale(len(every), k, options))
        lower, upper = lower * len(X) // len(every), -(-upper * len(X) // len(every))
        settings = {"n_clusters": k, "size_min": lower, "size_max": upper, "n_init": 1}
        runs = [(peers.OURS, ConstrainedKMeans, seed) for seed in range(options.seeds)]
        rows = []
        for program, kind, seed in [*runs, (PEER, theirs, 0)]:
            seconds, model = _timed(functools.partial(kind(**settings, random_state=seed).fit, X))
            cost = _cost(X, model, lower, upper)
            rows.append({"program": program, "seed": seed, "seconds": seconds, "cost": cost})
        yield Table(f"{name}, k={k}, {lower} to {upper} rows, one start", rows)
        *ours, peer = rows
        speed = peer["seconds"] / np.mean([row["seconds"] for row in ours])
        yield Target(f"{name}: speed over {PEER}", speed, ">=", 20)
        worst = max(row["cost"] for row in ours) / peer["cost"]
        yield Target(f"{name}: cost over {PEER}'s, worst seed", worst, "<=", 1)


def _nearly_equal(X: Floats, k: int) -> ConstrainedKMeans:
    lower, upper = 9 * len(X) // (10 * k), -(-11 * len(X) // (10 * k))
    return ConstrainedKMeans(k, size_min=lower, size_max=upper, n_init=1, random_state=0).fit(X)


def _against_plain(name: str, X: Floats, k: int) -> Row:
    plain_seconds, plain = _timed(functools.partial(KMeans(k, random_state=0).fit, X))
    seconds, model = _timed(functools.partial(_nearly_equal, X, k))
    sizes = np.bincount(plain.labels_) * k / len(X)
    return {
        "data": name,
        "KMeans's sizes over equal": f"{sizes.min():.2f} to {sizes.max():.2f}",
        "KMeans's seconds": plain_seconds,
        "seconds": seconds,
        "time over KMeans's": seconds / plain_seconds,
        "cost over KMeans's": _cost(X, model, model.size_min, model.size_max) / plain.inertia_,
    }


def sizes(options: Namespace) -> Iterator[Part]:
    n, d, k = rows_at_scale(1_000_000, 1000, options), 16, 100
    sets = {
        "overlapping groups": lambda n: datasets.overlapping(n, d, k),
        "noise": lambda n: datasets.gaussian(n, d, np.float64),
        "far-apart groups, 1 to 3 in size": lambda n: datasets.planted(n, d, k, imbalance=3).X,
    }
    _nearly_equal(sets["overlapping groups"](30_000), k)  # loads the kernels
    rows = [_against_plain(name, make(n), k) for name, make in sets.items()]
    title = f"{n:,} x {d}, k={k}, within 10% of equal, one start"
    yield Table(title, rows, Chart("data", "time over KMeans's"))
    for row in rows:
        yield Target(f"{row['data']}: time over KMeans's", row["time over KMeans's"], "<=", 5)
    peaks = {
        count: allocated(functools.partial(_nearly_equal, sets["overlapping groups"](count), k))
        for count in (n // 4, n)
    }
    rows = [{"rows": count, "bytes a row": peak / count} for count, peak in peaks.items()]
    yield Table("Peak memory beyond X", rows)
    yield Target("Memory for four times the rows", peaks[n] / peaks[n // 4], "<=", 4.4)
    yield from _beside_the_peer(options)
