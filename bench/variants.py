"""Mini-batch, bisecting, constrained, annealed and genetic k-means beside their baselines.

Run ``python -m bench.variants [speed] [costs] [junk]``.
"""

import functools
import sys
import time

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench import datasets
from bench.harness.report import markdown
from bench.harness.timing import race

SEEDS = range(5)
METHODS = [
    "MiniBatchKMeans",
    "BisectingKMeans",
    "ConstrainedKMeans",
    "AnnealedKMeans",
    "GeneticKMeans",
]


def _mean_cost(Method, X, k):
    return np.mean([Method(k, random_state=seed).fit(X).inertia_ for seed in SEEDS])


_features = functools.cache(datasets.features)


def _over_published(Method, row):
    trimmed = functools.partial(Method, n_outliers=row.m)
    return _mean_cost(trimmed, _features(row.file), row.k) / row.value


def speed(n=100_000, d=16, k=20):
    """Default fits against scikit-learn's. The target is 3 times as fast at no higher cost."""
    sets = {
        "separate": make_blobs(n, d, centers=k, random_state=0)[0],
        "overlapping": make_blobs(n, d, centers=k, cluster_std=6.0, random_state=0)[0],
        "no clusters, float32": datasets.gaussian(n, d),
    }
    rows = []
    for name in METHODS[:2]:
        for title, X in sets.items():
            programs = {
                library.__name__: functools.partial(_mean_cost, getattr(library, name), X, k)
                for library in (fastclust, cluster)
            }
            ours, peer = race(programs, 2).values()
            seconds = [timing.seconds / len(SEEDS) for timing in (ours, peer)]
            rows.append([name, title, *seconds, seconds[1] / seconds[0], ours.result / peer.result])
    header = ["Seconds", "scikit-learn", "Times as fast", "Cost over scikit-learn's"]
    print(markdown([f"{n:,} x {d}, k={k}", "Data", *header], rows))


def costs():
    """Mean costs over the published ones. The target is to be below k-means++."""
    if not datasets.SHARED.is_dir():
        print("costs: skipped, as the public benchmark sets are not in ../shared/data\n")
        return
    methods = {
        "k-means++": functools.partial(fastclust.KMeans, algorithm="lloyd"),
        **{name: getattr(fastclust, name) for name in ("KMeans", *METHODS[3:])},
    }
    known = datasets.known("kmeans")
    rows, baseline = [], None
    for name, Method in methods.items():
        Method(3).fit(_features(known[0].file))
        start = time.perf_counter()
        ratios = np.array([_over_published(Method, row) for row in known])
        seconds = (time.perf_counter() - start) / len(known) / len(SEEDS)
        baseline = ratios if baseline is None else baseline
        lower, higher = (ratios < baseline - 1e-9).sum(), (ratios > baseline + 1e-9).sum()
        rows.append(
            [name, 100 * (ratios.mean() - 1), 100 * (ratios.max() - 1), lower, higher, seconds]
        )
    header = ["Mean excess, %", "Worst, %", "Below k-means++", "Above it", "Seconds a fit"]
    print(markdown([f"{len(known)} published costs", *header], rows))


def junk(n=20_000, d=8, k=20):
    """Separate clusters and 2% of far junk, with and without ``n_outliers``."""
    sets = [datasets.planted(n, d, k, n // 50, seed=seed) for seed in SEEDS]

    def worst_index(name, share):
        model = getattr(fastclust, name)(k, n_outliers=share, random_state=0)
        return min(adjusted_rand_score(data.labels, model.fit_predict(data.X)) for data in sets)

    rows = [[name, worst_index(name, 0.02), worst_index(name, 0)] for name in METHODS]
    print(markdown(["Worst adjusted Rand index", "n_outliers=0.02", "n_outliers=0"], rows))


if __name__ == "__main__":
    parts = {"speed": speed, "costs": costs, "junk": junk}
    for part in sys.argv[1:] or parts:
        parts[part]()
