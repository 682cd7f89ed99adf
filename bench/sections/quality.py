"""How low the default solver's costs are, against published and planted ones."""

import functools
import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import cluster

import fastclust
from bench import datasets
from bench.harness import peers
from bench.harness.cases import (
    SHUTTLE_TASKS,
    need_real_sets,
    shuttle_rows,
    some,
)
from bench.harness.report import Chart, Part, Row, Table, Target
from bench.harness.timing import race
from fastclust import KMeans, SubsetKMeans, trimmed_cost

CENTROID_SETS = ["s1", "s2", "s3", "s4", "a1", "a2", "a3", "unbalance", "birch1", "birch2"]
PAPER_ESTIMATORS = {"KMeans": 2, "KMedian": 1, "SubsetKMeans": 2, "KMedianPTAS": 1}
_PLANTED = [(5000, 2, 10, 1), (5000, 10, 20, 100), (20_000, 3, 30, 100), (20_000, 10, 50, 100)]
"""Rows, columns, clusters, and the largest cluster's size over the smallest's."""
_SHUTTLE_TARGETS = (1.46e8, 5.2e7, 2.56e7)
_GAP = "counting no gap below 0, %"


def optima(options: Namespace) -> Iterator[Part]:
    """Gaps to published k-means costs. Each program's centres are priced by ``trimmed_cost``."""
    need_real_sets()
    makers: dict[str, Callable[..., Any]] = {
        "fastclust": KMeans,
        "fastclust, effort=20": functools.partial(KMeans, effort=20),
        "scikit-learn": cluster.KMeans,
        "scikit-learn, ten starts": functools.partial(cluster.KMeans, n_init=10),
    }
    if bkmeans := peers.installed("bkmeans"):
        makers["bkmeans"] = bkmeans.BKMeans
    cases = some([c for c in datasets.known("kmeans") if not c.m and "skin" not in c.file], options)
    gaps: dict[str, list[float]] = {name: [] for name in makers}
    seconds = dict.fromkeys(makers, 0.0)
    for case in cases:
        X = datasets.features(case.file)
        programs = {name: peers.estimator(make, case.k) for name, make in makers.items()}
        for seed in range(options.seeds):
            fits = {name: functools.partial(fit, X, seed) for name, fit in programs.items()}
            repeats = 2 if case is cases[0] and not seed else 1  # the first fits load code
            for name, timing in race(fits, repeats).items():
                seconds[name] += timing.seconds / options.seeds
                gaps[name].append(
                    100 * (trimmed_cost(X, timing.result.centers, 0) / case.value - 1)
                )
    rows = {
        name: {"program": name, "mean gap, %": np.mean(gap), _GAP: np.maximum(gap, 0).mean()}
        | {"seconds": seconds[name]}
        for name, gap in gaps.items()
    }
    title = f"{len(cases)} published k-means costs, mean of {options.seeds} seeds"
    yield Table(title, list(rows.values()), Chart("program", _GAP))
    yield Target("k-means: mean gap, %", rows["fastclust"][_GAP], "<=", 0.05)
    worst = max(
        KMeans(case.k, random_state=seed).fit(X).inertia_ / case.value
        for case in cases
        for X in [datasets.features(case.file)]
        for seed in range(10)
    )
    yield Target("k-means: the worst gap of ten seeds on any case, %", 100 * (worst - 1), "<=", 1.5)
    yield Target(
        "k-means: mean gap at effort=20, %", rows["fastclust, effort=20"][_GAP], "<=", 0.05
    )
    share = seconds["fastclust"] / seconds.get("bkmeans", math.nan)
    yield Target(
        "k-means: time over bkmeans's", share, "<=", 0.5, "" if bkmeans else "absent: bkmeans"
    )


def _finds_all(found: Any, truth: Any) -> bool:
    """Whether the centroid index of Fränti et al. is 0: nearest neighbours pair off both ways."""
    apart = cdist(found, truth)
    return len(set(apart.argmin(axis=0))) == len(set(apart.argmin(axis=1))) == len(truth)


def centres(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    rows, seeds, columns = [], some(range(20), options), ("clean", "with 2% far outliers")
    for name in some(CENTROID_SETS, options):
        X, truth = (datasets.features(f"centroids/{name}{end}") for end in ("", "_centres"))
        m = len(X) // 50
        far = X.mean(axis=0) + np.ptp(X) * np.random.default_rng(0).uniform(-20, 20, (m, 2))
        row: Row = {"set": name}
        for column, data in zip(columns, (X, np.vstack([X, far])), strict=True):
            models = (
                KMeans(len(truth), n_outliers=len(data) - len(X), random_state=s) for s in seeds
            )
            row[column] = sum(
                _finds_all(model.fit(data).cluster_centers_, truth) for model in models
            )
        rows.append(row)
    yield Table(f"Default fits, of {len(seeds)}, that find every true centre", rows)
    worst = min(row[column] for row in rows for column in columns) / len(seeds)
    yield Target("Share of fits that find every true centre, worst set", worst, ">=", 0.95)


def shuttle(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    X, seeds, rows = shuttle_rows(options), some(range(10), options), []
    for (k, m), target in zip(SHUTTLE_TASKS, _SHUTTLE_TARGETS, strict=True):
        means, subsets = (
            [kind(k, n_outliers=m, random_state=seed).fit(X) for seed in seeds]
            for kind in (KMeans, SubsetKMeans)
        )
        rows.append(
            {
                "case": f"k={k}, m={m}",
                "target": target,
                "KMeans": np.mean([fit.inertia_ for fit in means]),
                "SubsetKMeans": np.mean([fit.inertia_ for fit in subsets]),
                "its best subset": np.mean(
                    [trimmed_cost(X, X[f.medoid_indices_], m) for f in subsets]
                ),
                "its complete searches": sum(fit.guarantee_["complete"] for fit in subsets),
            }
        )
    yield Table(f"Trimmed shuttle, mean cost of {len(seeds)} seeds", rows)
    for name in ("KMeans", "SubsetKMeans"):
        worst = max(row[name] / row["target"] for row in rows)
        yield Target(f"{name} on shuttle: cost over the target, worst case", worst, "<=", 1)


def planted(options: Namespace) -> Iterator[Part]:
    rows = []
    for seed, (n, d, k, imbalance) in enumerate(some(_PLANTED, options)):
        m, kinds = n // 50, ("far", "clumped", "near")
        sets = [datasets.planted(n, d, k, m, kind, imbalance, seed) for kind in kinds]
        row: Row = {"case": f"{n:,} x {d}, k={k}, sizes {imbalance} to 1"}
        for name, power in PAPER_ESTIMATORS.items():
            model = getattr(fastclust, name)(k, n_outliers=m, random_state=seed)
            row[name] = max(
                model.fit(X).inertia_ / trimmed_cost(X, centers, m, power) for X, centers, _ in sets
            )
        rows.append(row)
    yield Table("Cost over the planted centres', worst of three kinds of outliers", rows, digits=5)
    worst = max(row[name] for row in rows for name in PAPER_ESTIMATORS)
    yield Target("Cost over the planted centres', worst case", worst, "<=", 1.01)
