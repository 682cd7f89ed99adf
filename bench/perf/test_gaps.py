"""The default fit's gap to optima that are known, so that a trade of cost for time shows."""

import numpy as np
import pytest

from bench import datasets
from fastclust import KMeans, trimmed_cost


def _optimum_on_a_line(values, k):
    """By dynamic programming over the runs of sorted values."""
    values = np.sort(values - values.mean())
    sums, squares = (np.append(0, np.cumsum(values**power)) for power in (1, 2))
    lengths = np.arange(len(sums)) - np.arange(len(sums))[:, None]
    runs = squares - squares[:, None] - (sums - sums[:, None]) ** 2 / np.maximum(lengths, 1)
    runs, best = np.where(lengths > 0, runs, np.inf), np.append(0, np.full(len(values), np.inf))
    for _ in range(k):
        best = (best[:, None] + runs).min(axis=0)
    return best[-1]


@pytest.mark.parametrize("k", [8, 30])
def test_rows_on_a_slanted_line(k):
    """In two columns the search runs, and has as many local optima to escape as anywhere."""
    gaps = []
    for seed in range(20):
        values = datasets.overlapping(600, 1, 12, seed)[:, 0]
        found = KMeans(k, random_state=seed).fit(np.outer(values, [0.6, 0.8])).inertia_
        gaps.append(found / _optimum_on_a_line(values, k) - 1)
    assert min(gaps) > -1e-9
    assert np.mean(gaps) < 0.002


@pytest.mark.parametrize(("n", "d", "k"), [(5000, 2, 30), (300_000, 8, 20), (10_000, 128, 40)])
def test_uneven_planted_clusters_among_junk(n, d, k):
    for seed in range(5):
        X, centers, _ = datasets.planted(n, d, k, n // 100, "near", imbalance=30, seed=seed)
        found = KMeans(k, n_outliers=n // 100, random_state=seed).fit(X).inertia_
        assert found <= 1.001 * trimmed_cost(X, centers, n // 100)
