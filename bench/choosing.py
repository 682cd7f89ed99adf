"""How well ``n_outliers="auto"``, ``explore`` and the warning of a tight group choose."""

import warnings

import numpy as np

from bench import datasets
from bench.harness.report import markdown
from fastclust import KMeans, TightGroupWarning, explore
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.outliers.count import junk_weight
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
    return junk_weight(Problem(as_data(X), k))


def warns(X: F64, k: int, n_outliers: float) -> bool:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        KMeans(k, n_outliers=n_outliers, random_state=0).fit(X)
    return any(warning.category is TightGroupWarning for warning in caught)


def auto_table() -> str:
    rows = []
    for n, d, k, imbalance in SHAPES:
        clean = [datasets.planted(n, d, k, imbalance=imbalance, seed=seed).X for seed in SEEDS]
        errors = [
            max(abs(auto(with_junk(X, m, seed), k) / m - 1) for seed, X in enumerate(clean))
            for m in (round(share * n / (1 - share)) for share in SHARES)
        ]
        dropped = max(auto(X, k) for X in clean) / n
        rows.append(
            [f"{n:,} x {d}, k={k}, {imbalance}:1", *(f"{e:.2%}" for e in [dropped, *errors])]
        )
    header = ["Worst of five", "Clean: dropped", *(f"{share:.1%} junk: error" for share in SHARES)]
    return markdown(header, rows)


def explore_table() -> str:
    rows = []
    for name, k in TRUE_K.items():
        X = datasets.features(f"centroids/{name}")
        for m in (0, len(X) // 50, len(X) // 10):
            found = explore(with_junk(X, m), n_outliers="auto", random_state=0)
            rows.append([name, k, m, found.n_clusters, found.n_outliers, np.nanmax(found.bends)])
    return markdown(["Set", "k", "Junk", "Suggested k", "Suggested m", "Bend"], rows)


def warning_table() -> str:
    alarms: dict[str, list[bool]] = {}
    for d in (1, 2, 5, 30):
        for n in (300, 1000, 5000):
            for seed in SEEDS:
                X, m = datasets.planted(n, d, 3, seed=seed).X, n // 50
                near = datasets.planted(n, d, 3, 2 * m, "near", seed=seed).X
                group = X.max(axis=0) + 10 + np.random.default_rng(seed).normal(size=(m, d)) / 2
                hidden = np.vstack([with_junk(X, m // 2, seed), group])
                for name, data in [
                    ("Normal tails", X),
                    ("Far scattered junk", with_junk(X, 2 * m, seed)),
                    ("Near scattered junk", near),
                    ("A tight 2% group and 1% junk", hidden),
                ]:
                    alarms.setdefault(name, []).append(warns(data, 3, 0.05))
    rows = [[name, f"{sum(raised)} of {len(raised)}"] for name, raised in alarms.items()]
    return markdown(["5% dropped, from", "Warnings"], rows)


def main() -> None:
    print(auto_table())
    print(warning_table())
    print(explore_table() if datasets.SHARED.is_dir() else "The public sets are absent.")


if __name__ == "__main__":
    main()
