"""``KMedianPTAS``: cost against budget, against brute force and on planted clusters."""

import functools
from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from bench import datasets
from bench.harness.cases import (
    rows_at_scale,
    some,
)
from bench.harness.report import Part, Row, Table, Target
from fastclust import KMedianPTAS, trimmed_cost
from fastclust_kernels.arrays import F64

BUDGETS = (10, 150, 1_000, None, 20_000)
_SETS = [(2, "far", 1), (2, "near", 30), (10, "clumped", 1), (10, "far", 100)]
"""Columns, the kind of outliers, and the largest cluster's size over the smallest's."""


def optimum(X: F64, k: int, m: int) -> float:
    """The least k-median cost of a dozen rows at most, over every way to split and drop them."""
    n = len(X)
    members = (np.arange(1, 2**n)[:, None] >> np.arange(n)) & 1
    medians = members @ X / members.sum(axis=1, keepdims=True)
    for _ in range(200):
        apart = np.maximum(np.linalg.norm(X - medians[:, None], axis=2), 1e-12)
        medians = (members / apart) @ X / (members / apart).sum(axis=1, keepdims=True)
    # Weiszfeld's steps only creep towards a median that is a row, so try the rows as well.
    at_rows = (members @ np.linalg.norm(X - X[:, None], axis=2)).min(axis=1)
    alone = np.append(0.0, np.minimum((members * apart).sum(axis=1), at_rows))
    sets = np.arange(2**n)
    left, right = np.nonzero((sets[:, None] & sets) == 0)
    best = alone.copy()
    for _ in range(k - 1):
        np.minimum.at(best, left | right, best[left] + alone[right])
    return float(best[np.bitwise_count(sets) == n - m].min())


def tiny(seed: int) -> tuple[F64, int, int]:
    """Nine rows at very different distances from the origin, and a k and m for them."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(9, rng.integers(1, 5))) * rng.lognormal(size=(9, 1))
    return X, int(rng.integers(1, 4)), int(rng.integers(3))


def _against_budget(options: Namespace) -> Table:
    n, k = rows_at_scale(5000, 125, options), 10
    settings = {f"budget={b or 'default'}": {"budget": b, "polish": False} for b in BUDGETS}
    rows, m = [], n // 50
    for d, kind, imbalance in some(_SETS, options):
        X, centers, _ = datasets.planted(n, d, k, m, kind, imbalance)
        row: Row = {"case": f"d={d}, {kind} outliers, {imbalance}:1"}
        for column, setting in (settings | {"polished": {}}).items():
            models = (
                KMedianPTAS(k, n_outliers=m, random_state=s, **setting)
                for s in range(options.seeds)
            )
            cost = np.mean([model.fit(X).inertia_ for model in models])
            row[column] = cost / trimmed_cost(X, centers, m, power=1)
        rows.append(row)
    return Table(f"Cost over the planted centres' against budget, {n:,} rows, k={k}, m={m}", rows)


def _against_brute_force(options: Namespace) -> Iterator[Part]:
    instances = [(*tiny(seed), optimum(*tiny(seed))) for seed in some(range(100), options)]
    rows = []
    for epsilon in (1.0, 0.5, 0.1):
        model = functools.partial(KMedianPTAS, epsilon=epsilon, polish=False)
        ratios = [
            model(k, n_outliers=m, random_state=seed).fit(X).inertia_ / least
            for seed, (X, k, m, least) in enumerate(instances)
        ]
        rows.append({"epsilon": epsilon, "mean": np.mean(ratios), "worst": max(ratios)})
    yield Table(f"Unpolished cost over the optimum, {len(instances)} problems of nine rows", rows)
    for row in rows:
        claim = f"KMedianPTAS at epsilon={row['epsilon']:g}: cost over the optimum, worst case"
        yield Target(claim, row["worst"], "<=", 1 + row["epsilon"])


def _on_planted_clusters(options: Namespace) -> Iterator[Part]:
    n, rows = rows_at_scale(20_000, 500, options), []
    m, shapes = n // 50, {f"d={d}, {i}:1": (d, i) for d in (2, 10) for i in (1, 100)}
    for k, kind in some([(k, j) for k in (10, 50) for j in ("far", "clumped", "near")], options):
        row: Row = {"case": f"k={k}, {kind} outliers"}
        for column, (d, imbalance) in shapes.items():
            X, centers, _ = datasets.planted(n, d, k, m, kind, imbalance)
            cost = KMedianPTAS(k, n_outliers=m, random_state=0).fit(X).inertia_
            row[column] = cost / trimmed_cost(X, centers, m, power=1)
        rows.append(row)
    yield Table(f"Default cost over the planted centres', {n:,} rows", rows, digits=5)
    worst = max(row[column] for row in rows for column in shapes)
    yield Target("KMedianPTAS: cost over the planted centres', worst case", worst, "<=", 1.01)


def ptas(options: Namespace) -> Iterator[Part]:
    yield _against_budget(options)
    if options.full:
        yield from _against_brute_force(options)
        yield from _on_planted_clusters(options)
