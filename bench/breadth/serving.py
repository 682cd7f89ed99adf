"""Fitted models at work, on a few rows at a time and in bulk."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from scipy.sparse import issparse
from sklearn import cluster, mixture, preprocessing

import fastclust
from bench.breadth.case import PATCHES, TEXT, WORDS, Goal, Input, Pair, case
from bench.breadth.fits import nystroem
from bench.harness.peers import need

_CALLS = 100
_NEAREST = 10


def _calls(method: Callable[[Any], Any], X: Any, size: int | None) -> Callable[[], Any]:
    """Call ``method`` on all rows at once, or on many batches of ``size`` rows."""
    starts = range(0, X.shape[0], size or 1)[:_CALLS]
    batches = [X[start : start + size] for start in starts] if size else [X]
    return lambda: [method(batch) for batch in batches]


def _centers(X: Any, k: int) -> Any:
    """Means of clusters, which for sparse rows have more entries than any row."""
    return fastclust.KMeans(k, init=_dense(X[-k:]), max_iter=2).fit(X[-20 * k :]).cluster_centers_


def _dense(X: Any) -> Any:
    return X.toarray() if issparse(X) else X


def _search(vectors: Any, count: int, metric: str = "euclidean") -> Callable[[Any], Any]:
    """faiss's exact search. For cosines it leaves the queries' lengths as they are."""
    faiss, cosine = need("faiss"), metric == "cosine"
    index = (faiss.IndexFlatIP if cosine else faiss.IndexFlatL2)(vectors.shape[1])
    index.add(preprocessing.normalize(vectors) if cosine else vectors)
    return lambda X: index.search(X, count)


def _method(model: Any, name: str) -> Callable[[Any], Any]:
    if name == "nearest_centers":
        return lambda X: model.nearest_centers(X, _NEAREST)
    return getattr(model, name)


def _beside_faiss(X: Any, name: str, k: int, size: int | None, metric: str = "euclidean") -> Pair:
    centers = _centers(X, k)
    ours = _method(fastclust.KMeans.from_centers(centers, metric=metric), name)
    theirs = _search(centers, _NEAREST if name == "nearest_centers" else 1, metric)
    return Pair(_calls(ours, X, size), _calls(theirs, X, size), "faiss")


def _beside_scikit_learn(X: Any, name: str, k: int, size: int | None, frame: bool = False) -> Pair:
    centers = _centers(X, k)
    X = pd.DataFrame(X).add_prefix("x") if frame else X
    models = [
        home.KMeans(k, init=centers, n_init=1, max_iter=1).fit(X[-20 * k :])
        for home in (fastclust, cluster)
    ]
    return Pair(*(_calls(getattr(model, name), X, size) for model in models))


def _mixture(X: Any, k: int, size: int | None) -> Pair:
    models = [
        home.GaussianMixture(k, max_iter=2, random_state=0).fit(X) for home in (fastclust, mixture)
    ]
    return Pair(*(_calls(model.predict, X, size) for model in models))


def _spectral(X: Any, k: int) -> Pair:
    known, new = X[len(X) // 5 :], X[: len(X) // 5]
    model = fastclust.SpectralClustering(k, random_state=0).fit(known)
    return Pair(
        _calls(model.predict, new, None), _calls(_search(known, _NEAREST), new, None), "faiss"
    )


def _kernel(X: Any, k: int, size: int | None) -> Pair:
    models = fastclust.KernelKMeans(k, random_state=0).fit(X[:5000]), nystroem(X[:5000], k)
    return Pair(*(_calls(model.predict, X, size) for model in models), "Nystroem and KMeans")


_SHAPES = [(WORDS, 1000), (PATCHES, 256)]
_METHODS = "predict", "transform", "score", "score_samples", "nearest_centers"

CASES = [
    *(
        case(
            f"serve {name}, k={k}, {size} a call",
            given,
            _beside_faiss,
            name,
            k,
            size,
            goal=Goal.FEW_ROWS,
        )
        for given, k in _SHAPES
        for name in _METHODS
        for size in (1, 32)
    ),
    *(
        case(
            f"serve cosine predict, k=1000, {size} a call",
            WORDS,
            _beside_faiss,
            "predict",
            1000,
            size,
            "cosine",
            goal=Goal.FEW_ROWS,
        )
        for size in (1, 32)
    ),
    *(
        case(f"serve {name}, k=50, {size} a call", TEXT, _beside_scikit_learn, name, 50, size)
        for name, size in [("predict", 1), ("predict", 32), ("transform", 1)]
    ),
    case(
        "serve predict, k=256, a frame of 1", PATCHES, _beside_scikit_learn, "predict", 256, 1, True
    ),
    *(
        case(f"bulk {name}, k=256", given, _beside_scikit_learn, name, 256, None)
        for given in (PATCHES, WORDS)
        for name in ("predict", "transform", "score")
    ),
    *(
        case("bulk nearest_centers, k=256", given, _beside_faiss, "nearest_centers", 256, None)
        for given in (PATCHES, WORDS)
    ),
    case("bulk predict, k=50", TEXT, _beside_scikit_learn, "predict", 50, None),
    case("GaussianMixture.predict, full, k=8, 1 a call", Input("words", 5000), _mixture, 8, 1),
    case("SpectralClustering.predict, k=16", Input("words", 10_000), _spectral, 16),
    case("KernelKMeans.predict, k=16", WORDS, _kernel, 16, None),
    case("KernelKMeans.predict, k=16, 1 a call", WORDS, _kernel, 16, 1),
]
