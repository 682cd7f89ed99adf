"""KMedoids against published p-median costs and FasterPAM, and what lower_bound certifies.

``--full`` uses three seeds on the TSPLIB sets and adds ``effort=20`` there, which takes minutes.
"""

import argparse
import functools
import importlib.util
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist

from bench.datasets import SHARED, features, known, planted
from bench.harness.report import markdown
from fastclust import KMeans, KMedian, KMedoids, lower_bound
from fastclust_kernels.arrays import F64

Solver = Callable[[F64, int, int], float]


@functools.lru_cache(maxsize=1)
def graph_distances(file: str) -> F64:
    u, v, lengths = features(file).astype(np.int32).T
    n = max(u.max(), v.max()) + 1
    return shortest_path(coo_array((lengths, (u, v)), (n, n)).tocsr(), directed=False)


@functools.lru_cache(maxsize=1)
def floored_distances(file: str) -> F64:
    X = features(file)
    return np.floor(cdist(X, X))


def ours(D: F64, k: int, seed: int, effort: float = 1.0) -> float:
    return KMedoids(k, metric="precomputed", effort=effort, random_state=seed).fit(D).inertia_


def fasterpam(D: F64, k: int, seed: int) -> float:
    import kmedoids

    return kmedoids.fasterpam(D, k, random_state=seed).loss


def gaps(objective: str, distances: Callable[[str], F64], seeds: int, thorough: bool) -> str:
    solvers: dict[str, Solver] = {"KMedoids": ours}
    if thorough:
        solvers["KMedoids, effort=20"] = functools.partial(ours, effort=20)
    if present := importlib.util.find_spec("kmedoids"):
        solvers["FasterPAM"] = fasterpam
    warm_up = np.random.default_rng(0).random((60, 2))
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in solvers}
    for solve in solvers.values():
        solve(cdist(warm_up, warm_up), 9, 0)
    for file, k, _, value in known(objective):
        D = distances(file)
        for name, solve in solvers.items():
            for seed in range(seeds):
                start = time.perf_counter()
                runs[name].append((solve(D, k, seed) / value - 1, time.perf_counter() - start))
    rows = [] if present else [("FasterPAM", "absent", "", "", "")]
    for name, results in runs.items():
        gap, seconds = np.array(results).T
        reached = f"{(gap <= 0).sum()} of {len(gap)}"
        rows.append((name, f"{gap.mean():.3%}", f"{gap.max():.2%}", reached, seconds.sum()))
    return markdown(["Solver", "Mean gap", "Worst", "Published cost reached", "Seconds"], rows)


def large() -> str:
    X, centers, _ = planted(200_000, 10, 20, 2000)
    model = KMedoids(20, n_outliers=0.01, metric="manhattan", random_state=0).fit(X[:500])
    tracemalloc.start()
    start = time.perf_counter()
    model.fit(X)
    seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1] + X.nbytes
    tracemalloc.stop()
    central = X[cdist(X, centers).argmin(axis=0)]
    reference = np.sort(cdist(X, central, "cityblock").min(axis=1))[:-2000].sum()
    header = [
        "Cost over that of the rows nearest the planted centres",
        "Seconds",
        "Peak MB, with X",
    ]
    return markdown(header, [(model.inertia_ / reference, seconds, peak / 1e6)])


def certified_for_graphs() -> str:
    shortfalls = []
    for file, k, _, value in known("kmedian_graph"):
        D = graph_distances(file)
        model = KMedoids(k, metric="precomputed", random_state=0).fit(D)
        shortfalls.append(1 - lower_bound(model, D) / value)
    figures = [f"{summary(shortfalls):.3%}" for summary in (np.mean, min, max)]
    return markdown(["Mean shortfall from the optimum", "Least", "Largest"], [figures])


def certified_for_free_centres() -> str:
    sets = [(f"planted, {d} columns", planted(1500, d, 10, 30).X, 10, 30) for d in (2, 5, 8, 20)]
    sets += [
        (f"uniform, {d} columns", np.random.default_rng(0).random((1500, d)), 10, 0)
        for d in (2, 20)
    ]
    if SHARED.is_dir():
        public = ("mssc/iris", 3, 0), ("outliers/m5data", 3, 200), ("mssc/glass", 6, 0)
        sets += [(name, features(name), k, m) for name, k, m in public]
    rows = []
    for name, X, k, m in sets:
        models = (cls(k, n_outliers=m, random_state=0).fit(X) for cls in (KMeans, KMedian))
        rows.append((name, k, m, *(f"{lower_bound(f, X) / f.inertia_:.1%}" for f in models)))
    return markdown(["Data", "k", "m", "KMeans", "KMedian"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true")
    full = parser.parse_args().full
    print("200,000 x 10, manhattan, k=20, 1% junk\n", large(), sep="\n")
    print("lower_bound as a share of the cost\n", certified_for_free_centres(), sep="\n")
    if not SHARED.is_dir():
        print("Skipped the rest: the public benchmark sets are not in ../shared/data.")
        return
    print("lower_bound on the pmed graphs\n", certified_for_graphs(), sep="\n")
    print("pmed graphs\n", gaps("kmedian_graph", graph_distances, 3, True), sep="\n")
    tsplib = gaps("kmedian_floor_euclidean", floored_distances, 3 if full else 1, full)
    print("TSPLIB p-median\n", tsplib, sep="\n")


if __name__ == "__main__":
    main()
