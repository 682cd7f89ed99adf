"""SubsetKMeans: published costs, planted clusters, cost against budget, and a million rows."""

import tracemalloc

import numpy as np

from bench.datasets import SHARED, features, planted
from bench.harness.report import markdown
from bench.harness.timing import race
from fastclust import KMeans, SubsetKMeans, trimmed_cost

SHUTTLE = [(5, 21, 1.46e8), (10, 34, 5.2e7), (15, 51, 2.56e7)]


def shuttle() -> str:
    if not SHARED.is_dir():
        return "Skipped: the public benchmark sets are not in ../shared/data.\n"
    X, rows = features("outliers/shuttle")[:43_500], []
    for k, m, target in SHUTTLE:
        fits = [SubsetKMeans(k, n_outliers=m, random_state=seed).fit(X) for seed in range(10)]
        chosen = np.mean([trimmed_cost(X, X[fit.medoid_indices_], m) for fit in fits])
        complete = sum(fit.guarantee_["complete"] for fit in fits)
        rows.append((k, m, chosen, np.mean([fit.inertia_ for fit in fits]), target, complete))
    return markdown(["k", "m", "Best subset", "Polished", "Target", "Complete, of 10"], rows)


def planted_clusters() -> str:
    rows = []
    for k, d, imbalance in [(10, 2, 1), (20, 10, 100), (50, 5, 10)]:
        for junk in ("far", "clumped", "near"):
            X, centers, _ = planted(10_000, d, k, 200, junk, imbalance)
            costs = [
                SubsetKMeans(k, n_outliers=200, random_state=s).fit(X).inertia_ for s in (0, 1)
            ]
            rows.append((k, d, imbalance, junk, max(costs) / trimmed_cost(X, centers, 200)))
    return markdown(["k", "Columns", "Imbalance", "Junk", "Worst cost over planted"], rows)


def against_budget() -> str:
    X, k, m, rows = np.random.default_rng(0).random((2000, 5)), 10, 40, []
    best = KMeans(k, n_outliers=m, effort=10, random_state=0).fit(X).inertia_
    settings = [(t, 100_000) for t in (15, 30, 60, 120)] + [(240, 10**e) for e in range(5)]
    for t, budget in settings:
        fits = [
            SubsetKMeans(
                k, n_outliers=m, n_candidates=t, budget=budget, polish=False, random_state=seed
            ).fit(X)
            for seed in range(3)
        ]
        means = np.mean([(f.n_iter_, f.inertia_ / best, f.guarantee_["gap"]) for f in fits], axis=0)
        rows.append((t, budget, round(means[0]), means[1], f"{means[2]:.2%}"))
    return markdown(["Candidates", "Budget", "Passes spent", "Cost over KMeans's", "Gap"], rows)


def million_rows() -> str:
    X = planted(1_000_000, 16, 10, 10_000).X
    models = {c.__name__: c(10, n_outliers=0.01, random_state=0) for c in (KMeans, SubsetKMeans)}
    times = race({name: lambda model=model: model.fit(X) for name, model in models.items()})
    rows = []
    for name, model in models.items():
        tracemalloc.start()
        model.fit(X)
        peak = (tracemalloc.get_traced_memory()[1] + X.nbytes) / 1e6
        tracemalloc.stop()
        seconds = times[name].seconds
        rows.append((name, model.inertia_, seconds, seconds / times["KMeans"].seconds, peak))
    return markdown(["Estimator", "Cost", "Seconds", "Over KMeans", "Peak MB, with X"], rows)


def main() -> None:
    print("Shuttle, mean of ten seeds\n", shuttle(), sep="\n")
    print("Planted clusters, 10,000 rows and 2% junk\n", planted_clusters(), sep="\n")
    print("Cost against budget, uniform data, unpolished\n", against_budget(), sep="\n")
    print("1,000,000 x 16, k=10, 1% junk\n", million_rows(), sep="\n")


if __name__ == "__main__":
    main()
