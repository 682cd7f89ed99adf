"""Random inputs with what misleads a search: long tails, rare groups, repeats, uneven weights."""

from typing import Any, NamedTuple

import numpy as np

import fastclust
from fastclust_kernels.arrays import F64


class Case(NamedTuple):
    name: str
    X: F64
    weights: F64 | None
    k: int
    m: float
    """The share of the weight to drop."""
    truth: F64 | None


def _groups(rng: np.random.Generator, n: int, d: int, k: int) -> tuple[F64, F64]:
    """Sizes over up to four decades, and some groups far from the rest."""
    shares = 10 ** rng.uniform(-rng.choice([0.5, 2, 4]), 0, k)
    members = np.append(np.arange(k).repeat(2), rng.choice(k, n - 2 * k, p=shares / shares.sum()))
    centers = rng.normal(size=(k, d)) * 10 ** rng.uniform(0.5, rng.choice([1, 3]), (k, 1))
    return centers[members] + rng.normal(size=(n, d)) * rng.uniform(0.3, 2, (k, 1))[
        members
    ], centers


def _categories(rng: np.random.Generator, n: int, d: int) -> F64:
    chances = np.arange(1, 4 * d + 41) ** -rng.uniform(0.7, 1.5)
    codes = rng.normal(size=(len(chances), d))
    blur = rng.choice([0.0, 0.01]) * rng.normal(size=(n, d))
    return codes[rng.choice(len(codes), n, p=chances / chances.sum())] + blur


def drawn(seed: int, most_values: int = 600_000) -> Case:
    rng = np.random.default_rng(seed)
    d, k = int(rng.choice([2, 3, 10, 40, 200])), int(rng.choice([3, 8, 20, 40, 100]))
    n = max(6 * k, int(most_values / d * 10 ** rng.uniform(-1.5, 0)))
    kind, truth = str(rng.choice(["groups", "groups", "tails", "lognormal", "categories"])), None
    if kind == "groups":
        X, truth = _groups(rng, n, d, k)
    elif kind == "categories":
        X, k = _categories(rng, n, d), min(k, 2 * d + 10)
    else:
        X = (
            rng.standard_t(rng.choice([1, 2, 4]), (n, d))
            if kind == "tails"
            else rng.lognormal(0, 2, (n, d))
        )
    m = float(rng.choice([0, 0, 0.002, 0.05]))
    if m and rng.random() < 0.5:
        X[-int(m * n) - 1 : -1] = rng.normal(size=(int(m * n), d)) * 30 * np.abs(X).mean()
    weights = 10 ** rng.uniform(-2, 2, n) if rng.random() < 0.3 else None
    name = f"{kind}, {n:,} x {d}, k={k}, dropping {m:g}{', weighted' * (weights is not None)}"
    return Case(name, X, weights, k, m, truth)


def plain_cost(case: Case, estimator: Any = fastclust.KMeans) -> float:
    """The least cost of plain trimmed descents, from greedy k-means++ and from the true centres."""
    options = {"n_outliers": case.m, "sample_weight": case.weights}
    starts = [
        fastclust.kmeans_plusplus(case.X, case.k, random_state=s, **options)[0] for s in (0, 1)
    ]
    models = (
        estimator(case.k, n_outliers=case.m, init=start, max_iter=50)
        for start in [*starts, case.truth]
        if start is not None
    )
    return min(model.fit(case.X, sample_weight=case.weights).inertia_ for model in models)
