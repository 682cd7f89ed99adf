"""Sparse rows like those of text, beside scikit-learn."""

import functools
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from sklearn import cluster
from sklearn.feature_extraction.text import TfidfTransformer

from bench.harness.cases import (
    rows_at_scale,
)
from bench.harness.memory import allocated
from bench.harness.report import Part, Table, Target
from bench.harness.timing import race
from fastclust import KMeans, MiniBatchKMeans


def documents(n: int, d: int, k: int, entries: int, topical: float = 0.2) -> csr_array:
    """TF-IDF rows of words drawn by Zipf's law, a share of them in one of k topics' order."""
    rng, words = np.random.default_rng(0), entries * 5 // 4  # some repeat
    ranks = (d ** rng.random((n, words))).astype(np.int32) - 1
    orders = np.array([rng.permutation(d) for _ in range(k)], np.int32)
    own = orders[rng.integers(k, size=(n, 1)), ranks]
    columns = np.where(rng.random(ranks.shape) < topical, own, ranks).ravel()
    starts = np.arange(n + 1, dtype=np.int32) * words
    counts = csr_array((np.ones(len(columns)), columns, starts), (n, d))
    counts.sum_duplicates()
    return csr_array(TfidfTransformer(sublinear_tf=True).fit_transform(counts))


def sparse(options: Namespace) -> Iterator[Part]:
    n, d, k = rows_at_scale(100_000, 500, options), rows_at_scale(50_000, 250, options), 50
    X, rows = documents(n, d, k, 100), []
    for ours in (KMeans, MiniBatchKMeans):
        ours(5, n_outliers=0.01).fit(X[:9000, :200])  # loads the kernels
        kinds = {"ours": ours, "peer": getattr(cluster, ours.__name__)}
        fits = {
            who: functools.partial(kind(k, random_state=0).fit, X) for who, kind in kinds.items()
        }
        mine, peer = race(fits, options.repeats, patience=options.patience).values()
        rows.append(
            {
                "estimator": ours.__name__,
                "seconds": mine.seconds,
                "time over scikit-learn's": mine.seconds / peer.seconds,
                "cost over scikit-learn's": mine.result.inertia_ / peer.result.inertia_,
            }
        )
    yield Table(f"{n:,} x {d:,} with {X.nnz / n:.0f} entries a row, k={k}", rows)
    worst = max(row["time over scikit-learn's"] for row in rows)
    yield Target("Sparse: time over scikit-learn's, worse estimator", worst, "<", 1)
    peak = allocated(lambda: KMeans(k, n_outliers=0.01, max_iter=2, random_state=0).fit(X))
    row = {"MB": peak / 1e6, "over the entries and centres": peak / (12 * X.nnz + 8 * k * d)}
    yield Table("Peak allocation of a trimmed fit; the ratio should not grow with the size", [row])
