"""How low the default solver's costs are: ``python -m bench.quality``."""

import importlib.util
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import cluster

import fastclust
from bench import datasets
from bench.harness.report import markdown

SEEDS = 3
CENTROID_SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]
PAPER_ESTIMATORS = {"KMeans": 2, "KMedian": 1, "SubsetKMeans": 2, "KMedianPTAS": 1}
SHUTTLE = [(5, 21, 1.46e8), (10, 34, 5.2e7), (15, 51, 2.56e7)]


def _breathing(k: int, seed: int) -> Any:
    from bkmeans import BKMeans

    return BKMeans(n_clusters=k, random_state=seed)


def published_optima() -> str:
    """Gaps to published k-means costs. Each program's centres are priced by ``trimmed_cost``."""
    programs: dict[str, Callable[[int, int], Any]] = {
        "fastclust": lambda k, seed: fastclust.KMeans(k, random_state=seed),
        "fastclust, effort=20": lambda k, seed: fastclust.KMeans(k, effort=20, random_state=seed),
        "scikit-learn": lambda k, seed: cluster.KMeans(k, random_state=seed),
        "scikit-learn, ten starts": lambda k, seed: cluster.KMeans(k, n_init=10, random_state=seed),
    }
    if importlib.util.find_spec("bkmeans"):
        programs["bkmeans"] = _breathing
    cases = [c for c in datasets.known("kmeans") if not c.m and "skin" not in c.file]
    gaps: dict[str, list[float]] = {name: [] for name in programs}
    seconds = dict.fromkeys(programs, 0.0)
    for case in cases:
        X = datasets.features(case.file)
        for name, make in programs.items():
            time.sleep(0.05)
            if case is cases[0]:
                make(case.k, 0).fit(X)
            for seed in range(SEEDS):
                start = time.perf_counter()
                centers = make(case.k, seed).fit(X).cluster_centers_
                seconds[name] += (time.perf_counter() - start) / SEEDS
                gaps[name].append(100 * (fastclust.trimmed_cost(X, centers, 0) / case.value - 1))
    rows: list[list[Any]] = [
        [name, f"{np.mean(g):.3f}", f"{np.maximum(g, 0).mean():.3f}", seconds[name]]
        for name, g in gaps.items()
    ]
    rows += [["bkmeans", "absent", "", ""]] * ("bkmeans" not in programs)
    header = [f"{len(cases)} cases", "Mean gap, %", "Counting no gap below 0, %", "Seconds"]
    return markdown(header, rows)


def _finds_all(found: Any, truth: Any) -> bool:
    """Whether the centroid index of Fränti et al. is 0: nearest neighbours pair off both ways."""
    apart = cdist(found, truth)
    return len(set(apart.argmin(axis=0))) == len(set(apart.argmin(axis=1))) == len(truth)


def true_centres() -> str:
    rows = []
    for name in CENTROID_SETS:
        X, truth = (datasets.features(f"centroids/{name}{end}") for end in ("", "_centres"))
        m = len(X) // 50
        junk = X.mean(axis=0) + np.ptp(X) * np.random.default_rng(0).uniform(-20, 20, (m, 2))
        row: list[Any] = [name]
        for data, count in ((X, 0), (np.vstack([X, junk]), m)):
            fits = (
                fastclust.KMeans(len(truth), n_outliers=count, random_state=s) for s in range(20)
            )
            row.append(sum(_finds_all(fit.fit(data).cluster_centers_, truth) for fit in fits))
        rows.append(row)
    return markdown(["Set", "Fits of 20 with every centre", "With 2% junk"], rows)


def shuttle() -> str:
    X, rows = datasets.features("outliers/shuttle")[:43_500], []
    for k, m, target in SHUTTLE:
        row: list[Any] = [f"{k}, {m}", target]
        for estimator in (fastclust.KMeans, fastclust.SubsetKMeans):
            fits = (estimator(k, n_outliers=m, random_state=seed).fit(X) for seed in range(10))
            row.append(float(np.mean([fit.inertia_ for fit in fits])))
        rows.append(row)
    return markdown(["k, m", "Target", "KMeans", "SubsetKMeans"], rows)


def planted() -> str:
    """The worst cost, over three kinds of junk, as a multiple of the planted centres' cost."""
    rows = []
    shapes = [(5000, 2, 10, 1), (5000, 10, 20, 100), (20_000, 3, 30, 100), (20_000, 10, 50, 100)]
    for seed, (n, d, k, imbalance) in enumerate(shapes):
        m, row = n // 50, [f"{n:,} x {d}, k={k}, sizes {imbalance} to 1"]
        sets = [
            datasets.planted(n, d, k, m, j, imbalance, seed) for j in ("far", "clumped", "near")
        ]
        for name, power in PAPER_ESTIMATORS.items():
            model = getattr(fastclust, name)(k, n_outliers=m, random_state=seed)
            ratios = [
                model.fit(data.X).inertia_ / fastclust.trimmed_cost(data.X, data.centers, m, power)
                for data in sets
            ]
            row.append(f"{max(ratios):.4f}")
        rows.append(row)
    return markdown(["Planted clusters", *PAPER_ESTIMATORS], rows)


def main() -> None:
    warnings.filterwarnings("ignore", ".*tight group")
    print(planted(), flush=True)
    if not datasets.SHARED.is_dir():
        print("The public sets are not in ../shared/data, so the other tables are skipped.")
        return
    for table in (published_optima, true_centres, shuttle):
        print(table(), flush=True)


if __name__ == "__main__":
    main()
