"""Plain NumPy twins of the engine's kernels. They import nothing from the code they check."""

import itertools

import numpy as np


def distances(X, centers):
    X, centers = np.asarray(X, np.float64), np.asarray(centers, np.float64)
    with np.errstate(over="ignore"):
        return np.sqrt(np.stack([((X - c) ** 2).sum(axis=1) for c in centers], axis=1))


def kept_weights(values, m, weights=None):
    """What each row keeps when weight m goes, largest values and later rows first."""
    weights = np.ones(len(values)) if weights is None else np.asarray(weights, float)
    order = np.argsort(values, kind="stable")[::-1]
    kept = np.empty(len(values))
    kept[order] = np.clip(np.cumsum(weights[order]) - m, 0, weights[order])
    return kept


def evaluate(X, centers, m=0, power=2, weights=None):
    """Labels with -1 for dropped rows, the trimmed cost, and each row's kept weight."""
    table = distances(X, centers)
    nearest = table.min(axis=1)
    kept = kept_weights(nearest, m, weights)
    labels = table.argmin(axis=1)
    if m:
        order = np.argsort(nearest, kind="stable")
        labels[order[np.flatnonzero(kept[order])[-1] + 1 :]] = -1
    return labels, float(kept[kept > 0] @ nearest[kept > 0] ** power), kept


def lloyd(X, centers, m, steps, weights=None):
    X, centers = np.asarray(X, np.float64), np.array(centers, np.float64)
    for _ in range(steps):
        labels, _, kept = evaluate(X, centers, m, 2, weights)
        for j in range(len(centers)):
            centers[j] = np.average(X[labels == j], axis=0, weights=kept[labels == j])
    return centers


def geometric_median(X, steps=2000):
    center = X.mean(axis=0)
    for _ in range(steps):
        center = np.average(X, axis=0, weights=1 / distances(X, [center])[:, 0].clip(1e-14))
    return center


def best_kmeans_cost(X, k, m):
    """The optimum, over every way to drop m rows and split the rest."""
    ways = np.array(list(itertools.product(range(-1, k), repeat=len(X))))
    ways = ways[(ways < 0).sum(axis=1) == m]
    cost = (ways >= 0) @ (X**2).sum(axis=1)
    for j in range(k):
        cost -= (((ways == j) @ X) ** 2).sum(axis=1) / (ways == j).sum(axis=1).clip(1)
    return cost.min()


def same_partition(a, b):
    """Whether two labellings differ only in the numbers of their clusters."""
    a, b = np.asarray(a), np.asarray(b)
    pairs = set(zip(a.tolist(), b.tolist(), strict=True))
    return len(pairs) == len(set(a)) == len(set(b)) and np.array_equal(a < 0, b < 0)
