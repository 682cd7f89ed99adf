"""Limits on cluster size: beside k-means-constrained, on a million rows, and in a vector index."""

import functools
import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.neighbors import NearestNeighbors

from bench import datasets
from bench.harness import peers
from bench.harness.cases import need_real_sets, rows_at_scale, thinned
from bench.harness.machine import using_threads
from bench.harness.memory import allocated
from bench.harness.report import Absent, Chart, Part, Row, Table, Target
from fastclust import ConstrainedKMeans, KMeans
from fastclust_kernels.arrays import Floats

PEER = "k-means-constrained"
CASES = [("highdim/pendigits", 50, 200, 240), ("mssc/d15112", 100, 0, 160)]
"""The set, k, and the least and most rows in a cluster."""
NEIGHBOURS, RECALLS = 10, (0.9, 0.95, 0.99)


def _timed(fit: Callable[[], Any]) -> tuple[float, Any]:
    """Processor seconds on one thread, since the peer's flow solver has only one."""
    with using_threads(1):
        start, model = time.process_time(), fit()
        return time.process_time() - start, model


def _cost(X: Floats, model: Any, lower: int, upper: int) -> float:
    """The cost of the model's labels, or infinity if they break a limit."""
    sizes = np.bincount(model.labels_, minlength=len(model.cluster_centers_))
    cost = np.square(X - model.cluster_centers_[model.labels_], dtype=np.float64).sum()
    return float(cost) if lower <= sizes.min() and sizes.max() <= upper else math.inf


def _beside_the_peer(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    theirs = peers.need("k_means_constrained").KMeansConstrained
    for path, k, lower, upper in CASES:
        every, name = datasets.features(path), path.partition("/")[2]
        X = thinned(every, rows_at_scale(len(every), k, options))
        lower, upper = lower * len(X) // len(every), -(-upper * len(X) // len(every))
        settings = {"n_clusters": k, "size_min": lower, "size_max": upper, "n_init": 1}
        runs = [(peers.OURS, ConstrainedKMeans, seed) for seed in range(options.seeds)]
        rows = []
        for program, kind, seed in [*runs, (PEER, theirs, 0)]:
            seconds, model = _timed(functools.partial(kind(**settings, random_state=seed).fit, X))
            cost = _cost(X, model, lower, upper)
            rows.append({"program": program, "seed": seed, "seconds": seconds, "cost": cost})
        yield Table(f"{name}, k={k}, {lower} to {upper} rows, one start", rows)
        *ours, peer = rows
        speed = peer["seconds"] / np.mean([row["seconds"] for row in ours])
        yield Target(f"{name}: speed over {PEER}", speed, ">=", 20)
        worst = max(row["cost"] for row in ours) / peer["cost"]
        yield Target(f"{name}: cost over {PEER}'s, worst seed", worst, "<=", 1)


def _nearly_equal(X: Floats, k: int) -> ConstrainedKMeans:
    lower, upper = 9 * len(X) // (10 * k), -(-11 * len(X) // (10 * k))
    return ConstrainedKMeans(k, size_min=lower, size_max=upper, n_init=1, random_state=0).fit(X)


def _against_plain(name: str, X: Floats, k: int) -> Row:
    plain_seconds, plain = _timed(functools.partial(KMeans(k, random_state=0).fit, X))
    seconds, model = _timed(functools.partial(_nearly_equal, X, k))
    sizes = np.bincount(plain.labels_) * k / len(X)
    return {
        "data": name,
        "KMeans's sizes over equal": f"{sizes.min():.2f} to {sizes.max():.2f}",
        "KMeans's seconds": plain_seconds,
        "seconds": seconds,
        "time over KMeans's": seconds / plain_seconds,
        "cost over KMeans's": _cost(X, model, model.size_min, model.size_max) / plain.inertia_,
    }


def sizes(options: Namespace) -> Iterator[Part]:
    n, d, k = rows_at_scale(1_000_000, 1000, options), 16, 100
    sets = {
        "overlapping groups": lambda n: datasets.overlapping(n, d, k),
        "noise": lambda n: datasets.gaussian(n, d, np.float64),
        "far-apart groups, 1 to 3 in size": lambda n: datasets.planted(n, d, k, imbalance=3).X,
    }
    _nearly_equal(sets["overlapping groups"](30_000), k)  # loads the kernels
    rows = [_against_plain(name, make(n), k) for name, make in sets.items()]
    title = f"{n:,} x {d}, k={k}, within 10% of equal, one start"
    yield Table(title, rows, Chart("data", "time over KMeans's"))
    for row in rows:
        yield Target(f"{row['data']}: time over KMeans's", row["time over KMeans's"], "<=", 5)
    peaks = {
        count: allocated(functools.partial(_nearly_equal, sets["overlapping groups"](count), k))
        for count in (n // 4, n)
    }
    rows = [{"rows": count, "bytes a row": peak / count} for count, peak in peaks.items()]
    yield Table("Peak memory beyond X", rows)
    yield Target("Memory for four times the rows", peaks[n] / peaks[n // 4], "<=", 4.4)
    yield from _beside_the_peer(options)


def photo_patches(count: int) -> Floats:
    """Patches of 8 x 8 colour pixels from scikit-learn's two photographs, shuffled."""
    if not peers.installed("PIL"):
        raise Absent("absent: pillow")
    patches = np.vstack([
        extract_patches_2d(photo, (8, 8), max_patches=-(-count // 2), random_state=0)
        for photo in load_sample_images().images
    ])  # fmt: skip
    rows = patches.reshape(len(patches), -1).astype(np.float32)
    return np.random.default_rng(0).permutation(rows)[:count]


def rows_scanned(centers: Floats, lists: Any, queries: Floats, neighbours: Any) -> list[float]:
    """The mean rows that a query reads to reach each of ``RECALLS``.

    Every query reads the lists of its p nearest centres. Values of p in between are interpolated.
    """
    k = len(centers)
    order = NearestNeighbors(n_neighbors=k).fit(centers).kneighbors(queries, return_distance=False)
    found_at = np.take_along_axis(order.argsort(axis=1), lists[neighbours], axis=1)
    recalls = np.bincount(found_at.ravel(), minlength=k).cumsum() / found_at.size
    scanned = np.bincount(lists, minlength=k)[order].mean(axis=0).cumsum()
    return np.interp(RECALLS, np.append(0, recalls), np.append(0, scanned)).tolist()


def index(options: Namespace) -> Iterator[Part]:
    faiss, n = peers.need("faiss"), rows_at_scale(49_000, 250, options)
    k, (X, queries) = 1024 * n // 49_000, np.split(photo_patches(n + 1000), [n])
    neighbours = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(X).kneighbors(queries)[1]

    def trained_by_faiss() -> Floats:
        model = faiss.Kmeans(X.shape[1], k, seed=0)
        model.train(X)
        return model.centroids

    def row(program: str, seconds: float, centers: Floats, lists: Any = None) -> Row:
        if lists is None:  # as an index fills them
            lists = NearestNeighbors(n_neighbors=1).fit(centers).kneighbors(X)[1][:, 0]
        scanned = rows_scanned(centers, lists, queries, neighbours)
        figures = {f"recall {r}": count for r, count in zip(RECALLS, scanned, strict=True)}
        longest = np.bincount(lists).max()
        return {"centres": program, "seconds": seconds, "longest list": longest, **figures}

    upper = math.ceil(1.1 * n / k)
    limited = ConstrainedKMeans(k, size_max=upper, n_init=1, random_state=0)
    seconds, _ = _timed(functools.partial(limited.fit, X))
    plain_seconds, plain = _timed(functools.partial(KMeans(k, random_state=0).fit, X))
    rows = [
        row("faiss", *_timed(trained_by_faiss)),
        row("KMeans", plain_seconds, plain.cluster_centers_),
        row(f"size_max={upper}, lists by nearest centre", seconds, limited.cluster_centers_),
        row(
            f"size_max={upper}, lists by labels_",
            seconds,
            limited.cluster_centers_,
            limited.labels_,
        ),
    ]
    yield Table(f"Rows read for {NEIGHBOURS} neighbours among {n:,} patches, k={k:,}", rows)
    for ours in rows[2:]:
        worst = max(ours[f"recall {r}"] / rows[0][f"recall {r}"] for r in RECALLS)
        yield Target(f"{ours['centres']}: rows read over faiss's, worst recall", worst, "<=", 1)
