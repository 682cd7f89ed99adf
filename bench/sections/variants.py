"""Mini-batch, bisecting, constrained, annealed and genetic k-means beside their baselines."""

import functools
import time
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench import datasets
from bench.harness.cases import (
    need_real_sets,
    rows_at_scale,
    some,
)
from bench.harness.report import Chart, Part, Table, Target
from bench.harness.timing import race
from fastclust_kernels.arrays import F64

SEEDS = range(5)
METHODS = [
    "MiniBatchKMeans",
    "BisectingKMeans",
    "ConstrainedKMeans",
    "AnnealedKMeans",
    "GeneticKMeans",
]


_BESIDE_PEERS = {
    "MiniBatchKMeans": ("MiniBatchKMeans", {}),
    "BisectingKMeans": ("BisectingKMeans", {}),
    "BisectingKMeans, refined": ("BisectingKMeans", {"refine": True}),
}
_K, _GAIN, _COST = 20, "times as fast", "cost over scikit-learn's"
_features = functools.cache(datasets.features)


def _mean_cost(
    kind: Callable[..., Any], X: F64, k: int, seeds: Sequence[int], **parameters: Any
) -> float:
    return np.mean([kind(k, random_state=seed, **parameters).fit(X).inertia_ for seed in seeds])


def _speed(options: Namespace) -> Iterator[Part]:
    n, d, seeds, rows = rows_at_scale(100_000, 500, options), 16, some(SEEDS, options), []
    sets = {
        "separate": make_blobs(n, d, centers=_K, random_state=0)[0],
        "overlapping": make_blobs(n, d, centers=_K, cluster_std=6.0, random_state=0)[0],
        "no clusters, float32": datasets.gaussian(n, d),
    }
    for label, (name, settings) in _BESIDE_PEERS.items():
        for title, X in sets.items():
            mean_cost = functools.partial(_mean_cost, X=X, k=_K, seeds=seeds)
            programs = {
                "fastclust": functools.partial(mean_cost, getattr(fastclust, name), **settings),
                "sklearn": functools.partial(mean_cost, getattr(cluster, name)),
            }
            ours, peer = race(programs, 2).values()
            rows.append(
                {
                    "estimator": label,
                    "data": title,
                    "our seconds": ours.seconds / len(seeds),
                    "scikit-learn's": peer.seconds / len(seeds),
                    _GAIN: peer.seconds / ours.seconds,
                    _COST: ours.result / peer.result,
                }
            )
    yield Table(f"Fits of {n:,} x {d}, k={_K}", rows, Chart("data", _GAIN, "estimator"))
    for label in _BESIDE_PEERS:
        gains, costs = ([r[key] for r in rows if r["estimator"] == label] for key in (_GAIN, _COST))
        yield Target(f"{label}: speed over scikit-learn, worst case", min(gains), ">=", 3)
        yield Target(f"{label}: {_COST}, worst case", max(costs), "<=", 1)


def _with_outliers(options: Namespace) -> Table:
    n = rows_at_scale(20_000, 500, options)
    sets = [datasets.planted(n, 8, _K, n // 50, seed=seed) for seed in some(SEEDS, options)]

    def worst_index(name: str, share: float) -> float:
        model = getattr(fastclust, name)(_K, n_outliers=share, random_state=0)
        return min(adjusted_rand_score(data.labels, model.fit_predict(data.X)) for data in sets)

    rows = [
        {"estimator": name} | {f"n_outliers={m}": worst_index(name, m) for m in (0.02, 0)}
        for name in METHODS
    ]
    return Table("Worst adjusted Rand index on separate clusters with 2% far outliers", rows)


def variants(options: Namespace) -> Iterator[Part]:
    yield from _speed(options)
    yield _with_outliers(options)


def stochastic(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    kinds = {
        "k-means++": functools.partial(fastclust.KMeans, algorithm="lloyd"),
        **{name: getattr(fastclust, name) for name in ("KMeans", *METHODS[3:])},
    }
    cases, seeds = some(datasets.known("kmeans"), options), some(SEEDS, options)
    rows, ratios = [], {}
    for name, kind in kinds.items():
        kind(3).fit(_features(cases[0].file))
        start = time.perf_counter()
        ratios[name] = np.array(
            [
                _mean_cost(kind, _features(c.file), c.k, seeds, n_outliers=c.m) / c.value
                for c in cases
            ]
        )
        difference = ratios[name] - ratios["k-means++"]
        rows.append(
            {
                "method": name,
                "mean excess, %": 100 * (ratios[name].mean() - 1),
                "worst, %": 100 * (ratios[name].max() - 1),
                "below k-means++": (difference < -1e-9).sum(),
                "above it": (difference > 1e-9).sum(),
                "seconds a fit": (time.perf_counter() - start) / len(cases) / len(seeds),
            }
        )
    yield Table(f"{len(cases)} published k-means costs", rows, Chart("method", "mean excess, %"))
    for name in METHODS[3:]:
        share = ratios[name].mean() / ratios["k-means++"].mean()
        yield Target(f"{name}: mean cost over k-means++'s", share, "<", 1)
