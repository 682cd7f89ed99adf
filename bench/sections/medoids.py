"""``KMedoids`` against published costs and FasterPAM, and what ``lower_bound`` certifies."""

import functools
import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from scipy.spatial.distance import cdist

from bench import datasets
from bench.datasets import features, graph_distances, known, planted
from bench.harness import peers
from bench.harness.cases import (
    need_real_sets,
    rows_at_scale,
    some,
)
from bench.harness.memory import allocated
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import race
from fastclust import KMeans, KMedian, KMedoids, lower_bound
from fastclust_kernels.arrays import F64

Solver = Callable[[F64, int, int], float]
_THOROUGH = "KMedoids, effort=20"


@functools.lru_cache(maxsize=1)
def _floored_distances(file: str) -> F64:
    X = features(file)
    return np.floor(cdist(X, X))


def _ours(D: F64, k: int, seed: int, effort: float = 1.0) -> float:
    return KMedoids(k, metric="precomputed", effort=effort, random_state=seed).fit(D).inertia_


def _fasterpam(D: F64, k: int, seed: int) -> float:
    return peers.need("kmedoids").fasterpam(D, k, random_state=seed).loss


def _gaps(
    cases: Sequence[datasets.Known], distances: Callable[[str], F64], seeds: int, thorough: bool
) -> dict[str, Row]:
    solvers: dict[str, Solver] = {"KMedoids": _ours}
    if thorough:
        solvers[_THOROUGH] = functools.partial(_ours, effort=20)
    if peers.installed("kmedoids"):
        solvers["FasterPAM"] = _fasterpam
    warm_up = np.random.default_rng(0).random((60, 2))
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in solvers}
    for solve in solvers.values():
        solve(cdist(warm_up, warm_up), 9, 0)
    for file, k, _, value in cases:
        D = distances(file)
        for name, solve in solvers.items():
            for seed in range(seeds):
                start = time.perf_counter()
                runs[name].append((solve(D, k, seed) / value - 1, time.perf_counter() - start))
    rows = {}
    for name, results in runs.items():
        gap, seconds = np.array(results).T
        rows[name] = {
            "solver": name,
            "mean gap, %": 100 * gap.mean(),
            "worst gap, %": 100 * gap.max(),
            "fits": len(gap),
            "published cost reached": (gap <= 0).sum(),
            "seconds": seconds.sum(),
        }
    return rows


def _figure(rows: dict[str, Row], solver: str, column: str) -> float:
    return rows[solver][column] if solver in rows else math.nan


def _many_rows(options: Namespace) -> Iterator[Part]:
    n = rows_at_scale(200_000, 500, options)
    X, centers, _ = planted(n, 10, 20, m := n // 100)
    model = KMedoids(20, n_outliers=m, metric="manhattan", random_state=0)
    fit = functools.partial(model.fit, X)
    seconds = race({"fit": fit}, 2)["fit"].seconds
    peak = (allocated(fit) + X.nbytes) / 1e6
    central = X[cdist(X, centers).argmin(axis=0)]
    reference = np.sort(cdist(X, central, "cityblock").min(axis=1))[:-m].sum()
    row = {
        "cost over that of the rows nearest the planted centres": model.inertia_ / reference,
        "seconds": seconds,
        "peak MB, with X": peak,
    }
    yield Table(f"{n:,} x 10, manhattan, k=20, 1% outliers", [row])
    yield Target("KMedoids on many rows: peak MB", peak, "<=", 1000)


def medoids(options: Namespace) -> Iterator[Part]:
    """``--full`` adds seeds and ``effort=20`` on the TSPLIB sets, which takes minutes."""
    yield from _many_rows(options)
    need_real_sets()
    rows = _gaps(some(known("kmedian_graph"), options), graph_distances, options.seeds, True)
    yield Table("pmed graphs", list(rows.values()))
    yield Target("pmed: mean gap, %", rows["KMedoids"]["mean gap, %"], "<=", 0.08)
    yield Target("pmed: worst gap at effort=20, %", rows[_THOROUGH]["worst gap, %"], "<=", 0)
    ratio = rows["KMedoids"]["seconds"] / _figure(rows, "FasterPAM", "seconds")
    caveat = "" if "FasterPAM" in rows else "absent: kmedoids"
    yield Target("pmed: time over FasterPAM's", ratio, "<=", 3, caveat)

    cases = some(known("kmedian_floor_euclidean"), options)
    rows = _gaps(cases, _floored_distances, options.seeds if options.full else 1, options.full)
    yield Table("TSPLIB p-median", list(rows.values()))
    yield Target("TSPLIB: mean gap, %", rows["KMedoids"]["mean gap, %"], "<=", 0.4)
    gap, caveat = _figure(rows, _THOROUGH, "mean gap, %"), "" if options.full else "needs --full"
    yield Target("TSPLIB: mean gap at effort=20, %", gap, "<=", 0.1, caveat)


def _certified(name: str, X: F64, k: int, m: int) -> Row:
    models = (kind(k, n_outliers=m, random_state=0).fit(X) for kind in (KMeans, KMedian))
    shares = {type(f).__name__: 100 * lower_bound(f, X) / f.inertia_ for f in models}
    return {"data": name, "k": k, "m": m, **shares}


def _published_means(options: Namespace) -> Iterator[Part]:
    shares = []
    for file, k, m, value in some(known("kmeans"), options):
        model = KMeans(k, n_outliers=m, random_state=0).fit(X := features(file))
        shares.append(100 * lower_bound(model, X) / value)
    row = {"cases": len(shares), "mean": np.mean(shares), "least": min(shares), "most": max(shares)}
    yield Table("lower_bound for k-means, in % of the published costs", [row], digits=6)
    yield Target("lower_bound: most of a published k-means cost, %", row["most"], "<=", 100)


def certificates(options: Namespace) -> Iterator[Part]:
    n = rows_at_scale(1500, 50, options)
    sets = [
        (f"planted, {d} columns", planted(n, d, 10, n // 50).X, 10, n // 50) for d in (2, 5, 8, 20)
    ]
    sets += [
        (f"uniform, {d} columns", np.random.default_rng(0).random((n, d)), 10, 0) for d in (2, 20)
    ]
    title = "lower_bound for free centres, in % of the cost"
    yield Table(f"{title}: {n:,} generated rows", [_certified(*s) for s in some(sets, options)])
    need_real_sets()
    public = some([("mssc/iris", 3, 0), ("outliers/m5data", 3, 200), ("mssc/glass", 6, 0)], options)
    yield Table(f"{title}: public sets", [_certified(f, features(f), k, m) for f, k, m in public])
    yield from _published_means(options)

    shortfalls = []
    for file, k, _, value in some(known("kmedian_graph"), options):
        D = graph_distances(file)
        model = KMedoids(k, metric="precomputed", random_state=0).fit(D)
        shortfalls.append(100 * (1 - lower_bound(model, D) / value))
    row = {"mean": np.mean(shortfalls), "least": min(shortfalls), "largest": max(shortfalls)}
    yield Table("lower_bound on the pmed graphs, in % below the optimum", [row])
    yield Target("lower_bound: mean shortfall on the pmed graphs, %", row["mean"], "<=", 1)
    yield Target("lower_bound: least shortfall, as it is a bound, %", row["least"], ">=", 0)
