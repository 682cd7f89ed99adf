"""Fits of every estimator, and the functions that judge a clustering."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import cluster, metrics, mixture
from sklearn.ensemble import IsolationForest
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline

import fastclust
from bench.breadth.case import PATCHES, TEXT, WORDS, Case, Goal, Input, Pair, case
from bench.harness.peers import need

_SOME_WORDS = Input("words", 10_000)


def _fit(kind: Any, X: Any, *args: Any, **params: Any) -> Callable[[], Any]:
    return lambda: kind(*args, random_state=0, **params).fit(X)


def _cost(X: Any) -> Callable[[Any], float]:
    return lambda model: fastclust.trimmed_cost(X, model.cluster_centers_, 0)


def _namesakes(X: Any, name: str, k: int) -> Pair:
    return Pair(*(_fit(getattr(home, name), X, k) for home in (fastclust, cluster)), loss=_cost(X))


def _stream(X: Any, k: int, size: int) -> Pair:
    first = max(size, 3 * k)
    starts = range(first, X.shape[0], size)[:100]
    batches = [X[:first], *(X[start : start + size] for start in starts)]

    def feed(kind: Any) -> Any:
        model = kind(k, random_state=0)
        for batch in batches:
            model.partial_fit(batch)
        return model

    ours, theirs = fastclust.MiniBatchKMeans, cluster.MiniBatchKMeans
    return Pair(lambda: feed(ours), lambda: feed(theirs), loss=_cost(X))


def _detector(X: Any) -> Pair:
    def scores(kind: Any) -> Callable[[], Any]:
        return lambda: kind(random_state=0).fit(X).decision_function(X)

    return Pair(scores(fastclust.ClusterOutlierDetector), scores(IsolationForest))


def _spectral(X: Any, k: int) -> Pair:
    kinds = fastclust.SpectralClustering, cluster.SpectralClustering
    graph = {"affinity": "nearest_neighbors", "n_neighbors": 10}
    return Pair(_fit(kinds[0], X, k), _fit(kinds[1], X, k, eigen_solver="lobpcg", **graph))


def nystroem(X: Any, k: int) -> Any:
    """The usual recipe for kernel k-means, fitted."""
    features = Nystroem(gamma=1 / X.var(axis=0).sum(), n_components=256, random_state=0)
    return make_pipeline(features, cluster.KMeans(k, random_state=0)).fit(X)


def _kernel(X: Any, k: int) -> Pair:
    return Pair(_fit(fastclust.KernelKMeans, X, k), lambda: nystroem(X, k), "Nystroem and KMeans")


def _mixture(X: Any, k: int, form: str) -> Pair:
    """The loss is the spread of a column under a normal law of the same likelihood."""
    if X.shape[1] < 32:  # in float32, scikit-learn fails on the repeated rows of photographs
        X = X.astype(np.float64)
    fits = (_fit(home.GaussianMixture, X, k, covariance_type=form) for home in (fastclust, mixture))
    return Pair(*fits, loss=lambda model: float(np.exp(-model.score(X) / X.shape[1])))


def _medoids(X: Any, k: int) -> Pair:
    pam = need("kmedoids").fasterpam
    return Pair(
        lambda: fastclust.KMedoids(k, random_state=0).fit(X).medoid_indices_,
        lambda: pam(metrics.pairwise_distances(X), k, random_state=0).medoids,
        "FasterPAM",
        lambda rows: fastclust.trimmed_cost(X, X[rows], 0, power=1),
    )


def _silhouette(X: Any, metric: str = "euclidean") -> Pair:
    labels = fastclust.KMeans(16, random_state=0).fit(X).labels_
    X = metrics.pairwise_distances(X) if metric == "precomputed" else X
    return Pair(
        lambda: fastclust.silhouette_score(X, labels, metric=metric),
        lambda: metrics.silhouette_score(X, labels, metric=metric),
    )


def _explore(X: Any) -> Pair:
    def elbow() -> None:
        for k in range(1, 31):
            model = need("faiss").Kmeans(X.shape[1], k, min_points_per_centroid=1)
            model.train(X)
            model.index.search(X, 1)

    return Pair(lambda: fastclust.explore(X, random_state=0), elbow, "30 faiss fits")


def _seeding(X: Any, k: int) -> Pair:
    return Pair(
        lambda: fastclust.kmeans_plusplus(X, k, random_state=0)[0],
        lambda: cluster.kmeans_plusplus(X, k, random_state=0)[0],
        loss=lambda centers: fastclust.trimmed_cost(X, centers, 0),
    )


def _beside_kmeans(X: Any, name: str, k: int, **params: Any) -> Pair:
    ours = _fit(getattr(fastclust, name), X, k, **params)
    return Pair(ours, _fit(fastclust.KMeans, X, k), "our KMeans", _cost(X))


def _size_limits(X: Any, k: int) -> Pair:
    size = X.shape[0] / k
    return _beside_kmeans(X, "ConstrainedKMeans", k, size_min=size // 2, size_max=int(1.5 * size))


def _namesake_case(name: str, given: Input, k: int) -> Case:
    return case(f"{name}.fit, k={k}", given, _namesakes, name, k)


def _variant_case(name: str, goal: Goal) -> Case:
    return case(f"{name}.fit, k=64", WORDS, _beside_kmeans, name, 64, goal=goal)


CASES = [
    *(
        case(f"partial_fit, k={k}, batches of {size}", given, _stream, k, size)
        for given, k in [(TEXT, 50), (PATCHES, 500), (WORDS, 64)]
        for size in (32, 1024)
    ),
    case("ClusterOutlierDetector", TEXT, _detector),
    case("ClusterOutlierDetector", Input("long words"), _detector),
    case("SpectralClustering.fit, k=16", _SOME_WORDS, _spectral, 16),
    case("KernelKMeans.fit, k=16", Input("words", 2000), _kernel, 16),
    case("KernelKMeans.fit, k=16", WORDS, _kernel, 16),
    *(
        case(f"GaussianMixture.fit, {form}, k=8", _SOME_WORDS, _mixture, 8, form)
        for form in ("full", "tied", "diag")
    ),
    case("GaussianMixture.fit, full, k=8", Input("patches", 50_000), _mixture, 8, "full"),
    case("FuzzyCMeans.fit, k=16", _SOME_WORDS, _beside_kmeans, "FuzzyCMeans", 16, goal=Goal.NONE),
    _namesake_case("KMeans", Input("narrow CSR"), 200),
    _namesake_case("KMeans", Input("text", 2000), 20),
    _namesake_case("KMeans", TEXT, 50),
    _namesake_case("BisectingKMeans", TEXT, 50),
    _namesake_case("BisectingKMeans", WORDS, 64),
    _namesake_case("MiniBatchKMeans", WORDS, 64),
    _namesake_case("MiniBatchKMeans", PATCHES, 64),
    case("KMedoids.fit, k=20", Input("words", 3000), _medoids, 20),
    case("KMedoids.fit, k=50", Input("patches", 6000), _medoids, 50),
    case("silhouette_score, precomputed", Input("patches", 6000), _silhouette, "precomputed"),
    case("silhouette_score", _SOME_WORDS, _silhouette),
    case("silhouette_score, cosine", _SOME_WORDS, _silhouette, "cosine"),
    case("silhouette_score", Input("text", 10_000), _silhouette),
    case("explore", _SOME_WORDS, _explore),
    case("kmeans_plusplus, k=64", WORDS, _seeding, 64),
    _variant_case("KMedian", Goal.VARIANT),
    case(
        'KMeans.fit, "auto", k=64',
        WORDS,
        _beside_kmeans,
        "KMeans",
        64,
        n_outliers="auto",
        goal=Goal.VARIANT,
    ),
    case("ConstrainedKMeans.fit, size limits, k=64", WORDS, _size_limits, 64, goal=Goal.VARIANT),
    *(
        _variant_case(name, Goal.SEARCH)
        for name in ("KMedianPTAS", "SubsetKMeans", "AnnealedKMeans", "GeneticKMeans")
    ),
]
