"""How well, how fast and in how much memory the graph methods recover shapes."""

import functools
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench.datasets.shapes import HELD_OUT, TUNED_ON, draws, public_sets
from bench.harness.cases import (
    need_real_sets,
    rows_at_scale,
    some,
)
from bench.harness.memory import in_fresh_process, peak_resident
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import race

_DISCONNECTED = "Graph is not fully connected"
PEERS = {
    "scikit-learn spectral": lambda k: cluster.SpectralClustering(
        k, affinity="nearest_neighbors", random_state=0
    ),
}
METHODS = {
    name: lambda k, name=name: getattr(fastclust, name)(k, random_state=0)
    for name in ("SpectralClustering", "KernelKMeans", "KMeans")
}


def rand_index(method, X, y):
    """The adjusted Rand index over the rows that are not noise, given only the true k."""
    labels = method(int(y.max()) + 1).fit_predict(X)
    return adjusted_rand_score(y[y >= 0], labels[y >= 0])


def _scores(cases: dict[str, list]) -> list[Row]:
    """A row for each case, and last the mean of those rows."""
    warnings.filterwarnings("ignore", _DISCONNECTED)
    methods = METHODS | PEERS
    scores = {
        name: [np.mean([rand_index(method, X, y) for X, y in sets]) for method in methods.values()]
        for name, sets in cases.items()
    }
    scores["mean"] = np.mean(list(scores.values()), axis=0)
    return [{"set": name, **dict(zip(methods, row, strict=True))} for name, row in scores.items()]


def shapes(options: Namespace) -> Iterator[Part]:
    seeds = some((100, 101, 102), options)
    for title, generators in (("generated", TUNED_ON), ("held-out", HELD_OUT)):
        cases = {make.__name__: list(draws(make, seeds)) for make in some(generators, options)}
        yield Table(f"Adjusted Rand index on {title} shapes", _scores(cases), digits=3)
    need_real_sets()
    rows = _scores({name: [pair] for name, pair in some(list(public_sets().items()), options)})
    yield Table("Adjusted Rand index on the public sets", rows, digits=3)
    index = rows[-1]["SpectralClustering"]
    yield Target("SpectralClustering: mean index on the public sets", index, ">=", 0.85)


_TIMED_SETS = {
    "16 columns, k=20": functools.partial(make_blobs, n_features=16, centers=20),
    "16 columns, k=20, spread 2.5": functools.partial(
        make_blobs, n_features=16, centers=20, cluster_std=2.5
    ),
    "moons": functools.partial(make_moons, noise=0.1),
}


def _speed(n: int) -> Iterator[Part]:
    methods = {
        "default": METHODS["SpectralClustering"],
        "same graph": lambda k: fastclust.SpectralClustering(
            k, affinity="nearest_neighbors", random_state=0
        ),
        **PEERS,
    }
    rows, gains = [], []
    for case, make in _TIMED_SETS.items():
        X, y = make(n, random_state=0)
        fits = {name: functools.partial(rand_index, m, X, y) for name, m in methods.items()}
        found = race(fits, 2)
        rows += [
            {"case": case, "program": name, "seconds": timing.seconds, "index": timing.result}
            for name, timing in found.items()
        ]
        gains.append(found["scikit-learn spectral"].seconds / found["default"].seconds)
    yield Table(f"Spectral clustering of {n:,} rows", rows, Chart("case", "seconds", "program"))
    yield Target("SpectralClustering: speed over scikit-learn, worst case", min(gains), ">=", 1.5)


def _peak(name: str, case: str, n: int) -> Row:
    X, y = _TIMED_SETS[case](n, random_state=0)
    start = time.perf_counter()
    index = rand_index(METHODS[name], X, y)
    seconds = time.perf_counter() - start
    peak = peak_resident() / 1e9
    return {"estimator": name, "case": case, "GB": peak, "seconds": seconds, "index": index}


def spectral(options: Namespace) -> Iterator[Part]:
    """Where clusters touch, scikit-learn's factorisation takes minutes."""
    warnings.filterwarnings("ignore", _DISCONNECTED)
    yield from _speed(rows_at_scale(20_000, 100, options))
    n = rows_at_scale(200_000, 100, options)
    rows = [
        in_fresh_process(_peak, name, case, n)
        for name in ("SpectralClustering", "KernelKMeans")
        for case in ("16 columns, k=20, spread 2.5", "moons")
    ]
    yield Table(f"Peak resident size of a fresh process, {n:,} rows", rows)
    yield Target("Spectral and kernel k-means: GB, worst case", max(r["GB"] for r in rows), "<=", 2)
