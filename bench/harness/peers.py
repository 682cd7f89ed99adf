"""fastclust and its peers behind one call, each set up to do its best."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import fastclust
from bench.harness.report import Absent
from fastclust_kernels.arrays import Floats
from fastclust_kernels.runtime.threads import threads

OURS = "fastclust"


class Fitted(NamedTuple):
    centers: Floats
    iterations: int | None = None
    n_outliers: float = 0
    power: int = 2


Program = Callable[[Floats, int], Fitted]
"""Takes the rows and a seed."""


def estimator(kind: Any, k: int, **parameters: Any) -> Program:
    """The public ``fit`` of any class with scikit-learn's interface."""

    def program(X: Floats, seed: int) -> Fitted:
        model = kind(n_clusters=k, random_state=seed, **parameters).fit(X)
        power = 1 if kind is fastclust.KMedian else 2
        return Fitted(model.cluster_centers_, model.n_iter_, parameters.get("n_outliers", 0), power)

    return program


def descent(kind: Any, start: Floats, iterations: int, **parameters: Any) -> Program:
    """Iterations from ``start`` that stop early only when nothing changes."""
    return estimator(kind, len(start), init=start, max_iter=iterations, tol=0, **parameters)


def _scikit(module: Any, start: Floats, iterations: int, **parameters: Any) -> Program:
    return descent(module.KMeans, start, iterations, n_init=1, **parameters)


def _intelex(module: Any, start: Floats, iterations: int) -> Program:
    return _scikit(module, start, iterations, n_jobs=threads())


def _faiss(module: Any, start: Floats, iterations: int, pruned: bool = False) -> Program:
    k, d = start.shape

    def program(X: Floats, seed: int) -> Fitted:
        model = (module.SuperKmeans if pruned else module.Kmeans)(
            d, k, niter=iterations, min_points_per_centroid=1, max_points_per_centroid=len(X)
        )
        model.train(X, init_centroids=None if pruned else start)
        return Fitted(model.centroids, len(model.obj))

    return program


def _superkmeans(module: Any, start: Floats, iterations: int) -> Program:
    def program(X: Floats, seed: int) -> Fitted:
        model = module.SuperKMeans(
            *start.shape, hierarchical=False, iters=iterations, early_termination=False,
            sampling_fraction=1.0, max_points_per_cluster=len(X),
        )  # fmt: skip
        return Fitted(model.train(X), len(model.iteration_stats))

    return program


class Peer(NamedTuple):
    module: str
    lloyd: Callable[[Any, Floats, int], Program]
    float64: bool = True
    least_columns: int = 1
    attribute: str = "__name__"
    """Something that the installed version must have."""

    def load(self) -> Any:
        """The module, or None if it is absent."""
        module = installed(self.module)
        return module if module and hasattr(module, self.attribute) else None


SCIKIT_LEARN = {
    "scikit-learn lloyd": Peer("sklearn.cluster", _scikit),
    "scikit-learn elkan": Peer("sklearn.cluster", functools.partial(_scikit, algorithm="elkan")),
}
# The last two cannot be given a start. They draw their own and make as many iterations.
OTHERS = {
    "intelex": Peer("sklearnex.cluster", _intelex),
    "faiss": Peer("faiss", _faiss, float64=False),
    "faiss super": Peer("faiss", functools.partial(_faiss, pruned=True), False, 32, "SuperKmeans"),
    "superkmeans": Peer("superkmeans", _superkmeans, float64=False),
}


@functools.cache
def installed(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        return None


def need(module: str) -> Any:
    """The module of a peer, without which the section ends here."""
    if not installed(module):
        raise Absent(f"absent: {module}")
    return installed(module)


def default_faiss(k: int) -> Program:
    """faiss as it comes, which trains on a sample, and then its labelling of all rows."""

    def program(X: Floats, seed: int) -> Fitted:
        model = need("faiss").Kmeans(X.shape[1], k, seed=seed, min_points_per_centroid=1)
        model.train(X)
        model.index.search(X, 1)
        return Fitted(model.centroids)

    return program


def absent(full: bool) -> list[str]:
    """The peers that take no part, whether they are not installed or not asked for."""
    return [name for name, peer in OTHERS.items() if not (full and peer.load())]


def lloyd_programs(start: Floats, iterations: int, full: bool) -> dict[str, Program]:
    """Ours, then every peer that can work in the dtype and columns of ``start``."""
    programs, missing = {OURS: descent(fastclust.KMeans, start, iterations)}, absent(full)
    for name, peer in {**SCIKIT_LEARN, **OTHERS}.items():
        able = (peer.float64 or start.dtype == np.float32) and start.shape[1] >= peer.least_columns
        if able and name not in missing:
            programs[name] = peer.lloyd(peer.load(), start, iterations)
    return programs
