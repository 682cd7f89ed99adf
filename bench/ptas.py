"""``KMedianPTAS``: cost against budget, against brute force, on planted clusters and at scale."""

import contextlib
import functools
import warnings
from collections.abc import Iterator

import numpy as np

from bench import datasets
from bench.harness.memory import Resident
from bench.harness.report import markdown
from bench.harness.timing import race
from fastclust import KMeans, KMedian, KMedianPTAS, TightGroupWarning, trimmed_cost
from fastclust_kernels.arrays import F64

BUDGETS = (10, 150, 1_000, None, 20_000)


@contextlib.contextmanager
def warnings_of_groups_ignored() -> Iterator[None]:
    """A small budget does drop true clusters, which the costs show."""
    with warnings.catch_warnings(action="ignore", category=TightGroupWarning):
        yield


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


def brute_force_table(seeds: int = 100) -> str:
    instances = [(*tiny(seed), optimum(*tiny(seed))) for seed in range(seeds)]
    rows = []
    for epsilon in (1.0, 0.5, 0.1):
        model = functools.partial(KMedianPTAS, epsilon=epsilon, polish=False)
        ratios = [
            model(k, n_outliers=m, random_state=seed).fit(X).inertia_ / least
            for seed, (X, k, m, least) in enumerate(instances)
        ]
        rows.append([epsilon, f"{np.mean(ratios):.4f}", f"{max(ratios):.4f}"])
    return markdown(["epsilon", f"Over the optimum: mean of {seeds}", "Worst"], rows)


@warnings_of_groups_ignored()
def budget_table(n: int = 5000, k: int = 10, m: int = 100, seeds: int = 3) -> str:
    rows = []
    for d, junk, imbalance in [
        (2, "far", 1),
        (2, "near", 30),
        (10, "clumped", 1),
        (10, "far", 100),
    ]:
        X, centers, _ = datasets.planted(n, d, k, m, junk, imbalance)
        settings = [{"budget": budget, "polish": False} for budget in BUDGETS]
        costs = [
            [
                KMedianPTAS(k, n_outliers=m, random_state=s, **kw).fit(X).inertia_
                for s in range(seeds)
            ]
            for kw in [*settings, {}]
        ]
        ratios = np.mean(costs, axis=1) / trimmed_cost(X, centers, m, power=1)
        rows.append([f"d={d}, {junk} junk, {imbalance}:1", *(f"{r:.3f}" for r in ratios)])
    budgets = [f"budget={budget or 'default'}" for budget in BUDGETS]
    return markdown(["Over the planted cost, unpolished", *budgets, "Polished"], rows)


def planted_table(n: int = 20_000, m: int = 400) -> str:
    rows = []
    for k in (10, 50):
        for junk in ("far", "clumped", "near"):
            ratios = []
            for d, imbalance in [(2, 1), (2, 100), (10, 1), (10, 100)]:
                X, centers, _ = datasets.planted(n, d, k, m, junk, imbalance)
                cost = KMedianPTAS(k, n_outliers=m, random_state=0).fit(X).inertia_
                ratios.append(f"{cost / trimmed_cost(X, centers, m, power=1):.4f}")
            rows.append([f"k={k}, {junk} junk", *ratios])
    header = [
        "Defaults over the planted cost",
        "d=2, 1:1",
        "d=2, 100:1",
        "d=10, 1:1",
        "d=10, 100:1",
    ]
    return markdown(header, rows)


def scale_table(n: int = 1_000_000) -> str:
    X, memory = datasets.planted(n, 16, 10, n // 100).X, Resident()
    models = [kind(10, n_outliers=0.01, random_state=0) for kind in (KMeans, KMedian, KMedianPTAS)]
    for model in models:
        model.fit(X[:20_000])
    fits = {type(model).__name__: functools.partial(model.fit, X) for model in models}
    times = race(fits, watch=memory.watch)
    rows = [
        [
            name,
            t.seconds,
            t.seconds / times["KMeans"].seconds,
            memory[name] / 1e6,
            t.result.inertia_,
        ]
        for name, t in times.items()
    ]
    return markdown([f"{n:,} x 16, k=10", "Seconds", "Over KMeans", "Extra MB", "Cost"], rows)


def main() -> None:
    for table in (brute_force_table, budget_table, planted_table, scale_table):
        print(table(), flush=True)


if __name__ == "__main__":
    main()
