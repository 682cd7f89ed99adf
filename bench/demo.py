"""Reduce a photograph to a few colours, though some of its pixels are corrupt."""

import time
from typing import Any

import numpy as np
from numba.core import event
from rich.console import Console
from rich.table import Table
from sklearn import cluster
from sklearn.datasets import load_sample_image

import fastclust
from fastclust_kernels.arrays import F64

CLUSTERS, JUNK_SHARE = 12, 0.01


class _Notice(event.Listener):
    """Says once that Numba is compiling. Kernels that come from its cache raise no event."""

    def __init__(self, name: str) -> None:
        self.name, self.said = name, False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            print(f"Compiling kernels for {self.name}. They are cached for next time.", flush=True)
        self.said = True

    def on_end(self, _: event.Event) -> None:
        pass


def pixels_and_junk(step: int) -> tuple[F64, int]:
    """Every ``step``-th pixel's colour, then rows of 16-bit noise, and how many of those."""
    pixels = load_sample_image("china.jpg").reshape(-1, 3)[::step]
    m = round(JUNK_SHARE * len(pixels))
    return np.vstack([pixels, np.random.default_rng(0).uniform(0, 2**16, (m, 3))]), m


def timed_fit(name: str, model: Any, X: F64) -> float:
    """The seconds of a second fit, so that neither compiling nor loading counts."""
    with event.install_listener("numba:compile", _Notice(name)):
        model.fit(X)
    start = time.perf_counter()
    model.fit(X)
    return time.perf_counter() - start


def main(step: int = 1) -> None:
    X, m = pixels_and_junk(step)
    print(f"{len(X) - m:,} pixels of a photograph and {m:,} junk rows, in {CLUSTERS} clusters.")
    models = {
        name: getattr(fastclust, name)(CLUSTERS, n_outliers=m, random_state=0)
        for name in ("KMeans", "SubsetKMeans", "KMedian", "KMedianPTAS")
    }
    models["scikit-learn KMeans"] = cluster.KMeans(CLUSTERS, random_state=0)
    table = Table("Estimator", box=None, pad_edge=False)
    for title in ("k-means cost", "k-median cost", "Seconds", "Junk found"):
        table.add_column(title, justify="right")
    for name, model in models.items():
        seconds, dropped = timed_fit(name, model, X), model.labels_ < 0
        if not dropped.any():
            dropped[np.argsort(model.transform(X).min(axis=1))[-m:]] = True
        costs = [fastclust.trimmed_cost(X, model.cluster_centers_, m, power) for power in (2, 1)]
        found = f"{dropped[-m:].sum():,} of {m:,}"
        table.add_row(name, *(f"{cost:.4g}" for cost in costs), f"{seconds:.2f}", found)
    Console().print("", table, "")
    print(f"Each cost leaves out the {m:,} farthest rows. Lower is better.")
    print("KMeans and SubsetKMeans minimise the first cost, KMedian and KMedianPTAS the second.")
    print("scikit-learn drops no rows, so its farthest ones count as the junk that it found.")


if __name__ == "__main__":
    main()
