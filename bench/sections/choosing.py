"""How well ``n_outliers="auto"``, ``explore`` and the warning of a tight group choose."""

import itertools
import warnings
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from bench import datasets
from bench.harness.cases import need_real_sets, some
from bench.harness.report import Part, Row, Table, Target
from fastclust import KMeans, TightGroupWarning, explore
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.outliers.count import estimate_outliers
from fastclust_kernels.arrays import F64

TRUE_K = {"s1": 15, "s2": 15, "a1": 20, "r15": 15, "unbalance": 8}
SHAPES = [(5000, 2, 5, 1), (20000, 2, 50, 1), (20000, 2, 10, 100), (10000, 16, 10, 1),
          (20000, 16, 20, 100), (5000, 100, 8, 5)]  # fmt: skip
"""Rows, columns, clusters, and the largest cluster's size over the smallest's."""
SHARES = (0.001, 0.01, 0.03, 0.1)
SEEDS = range(5)


def with_junk(X: F64, m: int, seed: int = 0) -> F64:
    """Append ``m`` rows, in random directions at 2 to 10 times the radius of ``X``."""
    rng, middle = np.random.default_rng(seed), X.mean(axis=0)
    rays = rng.normal(size=(m, X.shape[1]))
    rays *= rng.uniform(2, 10, (m, 1)) / np.linalg.norm(rays, axis=1, keepdims=True)
    return np.vstack([X, middle + rays * np.linalg.norm(X - middle, axis=1).max()])


def auto(X: F64, k: int) -> float:
    """The ``n_outliers_`` of any estimator, without the fit."""
    return estimate_outliers(Problem(as_data(X), k))


def warns(X: F64, k: int, n_outliers: float) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        KMeans(k, n_outliers=n_outliers, random_state=0).fit(X)
    return any(warning.category is TightGroupWarning for warning in caught)


def _counts(options: Namespace) -> Iterator[Part]:
    rows, errors, clean = (
        [],
        [f"error at {share:.1%}, %" for share in SHARES],
        "clean rows dropped, %",
    )
    for n, d, k, imbalance in some(SHAPES, options):
        seeds = some(SEEDS, options)
        sets = [datasets.planted(n, d, k, imbalance=imbalance, seed=seed).X for seed in seeds]
        row: Row = {"case": f"{n:,} x {d}, k={k}, {imbalance}:1"}
        row[clean] = 100 * max(auto(X, k) for X in sets) / n
        for column, share in zip(errors, SHARES, strict=True):
            m = round(share * n / (1 - share))
            found = [auto(with_junk(X, m, seed), k) for seed, X in enumerate(sets)]
            row[column] = 100 * max(abs(count / m - 1) for count in found)
        rows.append(row)
    yield Table('"auto" by the share of far outliers, worst seed', rows)
    yield Target(f'"auto": {clean}, worst case', max(row[clean] for row in rows), "<", 0.2)
    worst = max(row[column] for row in rows for column in errors)
    yield Target('"auto": error of the count, %, worst case', worst, "<=", 10)


def _warnings(options: Namespace) -> Table:
    alarms: dict[str, list[bool]] = {}
    for d, n, seed in some(
        list(itertools.product((1, 2, 5, 30), (300, 1000, 5000), SEEDS)), options
    ):
        X, m = datasets.planted(n, d, 3, seed=seed).X, n // 50
        group = X.max(axis=0) + 10 + np.random.default_rng(seed).normal(size=(m, d)) / 2
        sets = {
            "Normal tails": X,
            "Far scattered outliers": with_junk(X, 2 * m, seed),
            "Near scattered outliers": datasets.planted(n, d, 3, 2 * m, "near", seed=seed).X,
            "A tight 2% group and 1% outliers": np.vstack([with_junk(X, m // 2, seed), group]),
        }
        for name, data in sets.items():
            alarms.setdefault(name, []).append(warns(data, 3, 0.05))
    rows = [{"data": name, "fits": len(a), "warnings": sum(a)} for name, a in alarms.items()]
    return Table("Warnings of a tight group, with 5% dropped", rows)


def _suggestions(options: Namespace) -> Iterator[Part]:
    rows = []
    for name, k in some(list(TRUE_K.items()), options):
        X = datasets.features(f"centroids/{name}")
        for m in (0, len(X) // 50, len(X) // 10):
            found = explore(with_junk(X, m), n_outliers="auto", random_state=0)
            rows.append(
                {"set": name, "k": k, "m": m, "suggested k": found.n_clusters}
                | {"suggested m": found.n_outliers, "bend": np.nanmax(found.bends)}
            )
    yield Table("explore on public sets, with far outliers added", rows, digits=5)
    wrong = sum(row["suggested k"] != row["k"] for row in rows)
    yield Target("explore: cases with a wrong k", wrong, "<=", 0)
    miscounted = sum(abs(row["suggested m"] - row["m"]) > row["m"] / 10 for row in rows)
    yield Target("explore: cases whose count is not within a tenth", miscounted, "<=", 0)


def choosing(options: Namespace) -> Iterator[Part]:
    yield from _counts(options)
    yield _warnings(options)
    need_real_sets()
    yield from _suggestions(options)
