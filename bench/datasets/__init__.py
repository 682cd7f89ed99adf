"""Data for the benchmarks and tests: generated, or read from ``../shared/data`` if it is there."""

import csv
import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import shortest_path

from fastclust_kernels.arrays import F64, I64, Floats

SHARED = Path(__file__).resolve().parents[3] / "shared" / "data"

GAUSSIAN_SHAPES = [
    (1_000_000, 2, 100),
    (1_000_000, 16, 12),
    (500_000, 16, 64),
    (200_000, 64, 256),
    (100_000, 128, 256),
    (20_000, 768, 256),
]
"""Rows, columns and clusters."""

REAL_SETS = {
    "birch1": ("centroids/birch1", 100),
    "skin": ("outliers/skin", 25),
    "shuttle": ("outliers/shuttle", 15),
    "kdd": ("outliers/kddcup99_10pct", 50),
    "letter": ("highdim/letter", 100),
    "mnist": ("highdim/mnist_5k", 64),
}


def _table(name: str) -> tuple[list[str], Path]:
    path = SHARED / f"{name.removesuffix('.csv.gz')}.csv.gz"
    return np.loadtxt(path, str, delimiter=",", max_rows=1, ndmin=1).tolist(), path


def features(name: str) -> F64:
    """The columns other than ``label`` of a public set, such as ``"mssc/iris"``."""
    header, path = _table(name)
    columns = [c for c, title in enumerate(header) if title != "label"]
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=columns, ndmin=2)


def labels(name: str) -> np.ndarray:
    """The ``label`` column of a public set, as text."""
    header, path = _table(name)
    return np.loadtxt(path, str, delimiter=",", skiprows=1, usecols=header.index("label"))


def real_set(name: str) -> tuple[F64, int]:
    """One of ``REAL_SETS`` and its number of clusters."""
    path, k = REAL_SETS[name]
    return (np.log1p(features(path)) if name == "kdd" else features(path)), k


class Known(NamedTuple):
    """A published cost."""

    file: str
    k: int
    m: int
    value: float


def known(objective: str) -> list[Known]:
    with (SHARED / "known.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["objective"] == objective]
    return [Known(row["file"], int(row["k"]), int(row["m"]), float(row["value"])) for row in rows]


@functools.lru_cache(maxsize=1)
def graph_distances(file: str) -> F64:
    """The shortest paths of a public graph, whose file lists its edges."""
    u, v, lengths = features(file).astype(np.int32).T
    n = max(u.max(), v.max()) + 1
    return shortest_path(coo_array((lengths, (u, v)), (n, n)).tocsr(), directed=False)


def gaussian(n: int, d: int, dtype: type = np.float32, seed: int = 0) -> Floats:
    """Noise without clusters, on which bounds prune least."""
    return np.random.default_rng(seed).standard_normal((n, d), dtype=dtype)


def overlapping(n: int, d: int, groups: int, seed: int = 0) -> F64:
    """Groups of uneven size and spread that run into each other, as in real data."""
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(groups, d)) * groups ** (1 / d)
    spreads = rng.uniform(0.5, 1.5, (groups, 1))
    members = rng.choice(groups, n, p=rng.dirichlet(np.full(groups, 2.0)))
    return centers[members] + spreads[members] * rng.normal(size=(n, d))


class Planted(NamedTuple):
    X: F64
    centers: F64
    labels: I64
    """-1 for junk."""


def planted(
    n: int, d: int, k: int, m: int = 0, junk: str = "far", imbalance: float = 1.0, seed: int = 0
) -> Planted:
    """``n`` shuffled rows: unit-normal clusters, and ``m`` of junk.

    The largest cluster is ``imbalance`` times the smallest. Junk is ``"far"`` and scattered,
    ``"clumped"`` in many far groups too small to deserve a centre, or ``"near"`` the clusters.
    """
    rng = np.random.default_rng(seed)
    side = 12.0 * k ** (1 / d) * (2 if d <= 3 else 1)
    centers = rng.uniform(-side, side, (k, d))
    shares = imbalance ** np.linspace(0, 1, k)
    truth = np.searchsorted(np.cumsum(shares) / shares.sum(), (np.arange(n - m) + 0.5) / (n - m))
    if junk == "clumped":
        clumps = rng.uniform(-10 * side, 10 * side, (m // 4 + 1, d))
        extra = clumps[np.arange(m) // 4] + rng.normal(size=(m, d))
    else:
        extra = rng.uniform(-side, side, (m, d)) * {"far": 100.0, "near": 1.2}[junk]
    X = np.vstack([centers[truth] + rng.normal(size=(n - m, d)), extra])
    order = rng.permutation(n)
    return Planted(X[order], centers, np.append(truth, np.full(m, -1))[order])
