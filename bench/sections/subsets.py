"""``SubsetKMeans``: cost against budget, and on planted clusters."""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np

from bench import datasets
from bench.harness.cases import rows_at_scale, some
from bench.harness.report import Part, Row, Table, Target
from fastclust import KMeans, SubsetKMeans, trimmed_cost

_SETTINGS = [(t, 100_000) for t in (15, 30, 60, 120)] + [(240, 10**e) for e in range(5)]
"""Candidates and budget."""
_SETS = [(10, 2, 1), (20, 10, 100), (50, 5, 10)]
"""Clusters, columns, and the largest cluster's size over the smallest's."""


def _against_budget(options: Namespace) -> Table:
    X, k, m, rows = np.random.default_rng(0).random((2000, 5)), 10, 40, []
    best = KMeans(k, n_outliers=m, effort=10, random_state=0).fit(X).inertia_
    for t, budget in some(_SETTINGS, options):
        fits = [
            SubsetKMeans(
                k, n_outliers=m, n_candidates=t, budget=budget, polish=False, random_state=seed
            ).fit(X)
            for seed in range(options.seeds)
        ]
        rows.append(
            {
                "candidates": t,
                "budget": budget,
                "passes spent": round(np.mean([fit.n_iter_ for fit in fits])),
                "cost over KMeans's": np.mean([fit.inertia_ for fit in fits]) / best,
                "gap, %": 100 * np.mean([fit.guarantee_["gap"] for fit in fits]),
            }
        )
    return Table("Unpolished cost against budget, 2,000 x 5 uniform, k=10, m=40", rows)


def _on_planted_clusters(options: Namespace) -> Iterator[Part]:
    n, rows, kinds = rows_at_scale(10_000, 500, options), [], ("far", "clumped", "near")
    m = n // 50
    for k, d, imbalance in some(_SETS, options):
        row: Row = {"case": f"k={k}, d={d}, {imbalance}:1"}
        for kind in kinds:
            X, centers, _ = datasets.planted(n, d, k, m, kind, imbalance)
            costs = [SubsetKMeans(k, n_outliers=m, random_state=s).fit(X).inertia_ for s in (0, 1)]
            row[kind] = max(costs) / trimmed_cost(X, centers, m)
        rows.append(row)
    title = f"Default cost over the planted centres' by kind of outliers, {n:,} rows, worse seed"
    yield Table(title, rows, digits=5)
    worst = max(row[kind] for row in rows for kind in kinds)
    yield Target("SubsetKMeans: cost over the planted centres', worst case", worst, "<=", 1.01)


def subsets(options: Namespace) -> Iterator[Part]:
    yield _against_budget(options)
    if options.full:
        yield from _on_planted_clusters(options)
