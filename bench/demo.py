"""Reduce a photograph to a few colours, though some of its pixels are corrupt."""

import importlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from rich.console import Console
from rich.table import Table

import fastclust
from fastclust_kernels.arrays import F64
from fastclust_kernels.runtime import precompile

CLUSTERS, JUNK_SHARE = 12, 0.01
KERNELS = {
    "assign.few_nearest": ("few_nearest",),
    "assign.hamerly": ("reassign", "refresh"),
    "discrete.multipliers": ("ascend",),
    "discrete.neighbour_lists": ("count_within", "least_costs", "list_within"),
    "discrete.subsets": ("explore_branches",),
    "discrete.swap": ("swap_search", "swap_search.loop"),
    "distance.lower": ("lower_table", "pack_vectors"),
    "distance.table": ("euclidean",),
    "local.pairing": ("lead_groups",),
    "prepare.copies": ("copy_rows",),
    "prepare.finite": ("find_poison",),
    "prepare.repeats": ("number_rows",),
    "ptas.candidates": ("costs_with", "costs_with.loop", "nearby_subsets", "subset_medians"),
    "ptas.halving": ("draw_levels",),
    "sample.d2": ("draw",),
    "sample.importance": ("thin",),
    "sample.greedy": ("add_centers",),
    "search.descent": ("descend",),
    "search.removal": ("joining_losses", "keeping_costs"),
    "search.swaps": ("search",),
    "search.trials": ("try_swaps",),
    "trim.select": ("copy_labels", "cut", "survey", "trimmed_labels"),
    "trim.total": ("trim",),
    "update.step": ("move",),
    "update.sums": ("accumulate",),
}
"""The kernels that these fits call. A test keeps the list true."""


def needed() -> list[precompile.Build]:
    """The builds of those kernels for float64 rows, with no optional arrays, as both twins."""
    names = {f"{module}.{name}" for module, names in KERNELS.items() for name in names}
    return [
        build
        for build in precompile.files()
        if build.name in names and {*build.variant} <= {"float64", "none"}
    ]


def prepare() -> None:
    """Compile on all cores, where the fits would do so on one, and load before the timing."""
    builds, missing = needed(), precompile.missing()
    if waiting := [build for build in builds if build in missing]:
        print(f"Compiling {len(waiting)} kernels. They are stored for next time.", flush=True)
    with ThreadPoolExecutor(1) as pool:
        compiling = pool.submit(precompile.compile_all, waiting)
        importlib.import_module("sklearn.cluster")  # takes seconds in a new environment
        compiling.result()
    kernels = precompile.kernels()
    for build in builds:
        kernels[build.name].compiled(build.variant, build.parallel)


def pixels_and_junk(step: int) -> tuple[F64, int]:
    """Every ``step``-th pixel's colour, then rows of 16-bit noise, and how many of those."""
    from sklearn.datasets import load_sample_image

    pixels = load_sample_image("china.jpg").reshape(-1, 3)[::step]
    m = round(JUNK_SHARE * len(pixels))
    return np.vstack([pixels, np.random.default_rng(0).uniform(0, 2**16, (m, 3))]), m


def main(step: int = 1) -> None:
    from sklearn import cluster

    X, m = pixels_and_junk(step)
    print(f"{len(X) - m:,} pixels of a photograph and {m:,} outliers, in {CLUSTERS} clusters.")
    models = {
        name: getattr(fastclust, name)(CLUSTERS, n_outliers=m, random_state=0)
        for name in ("KMeans", "SubsetKMeans", "KMedian", "KMedianPTAS")
    }
    models["scikit-learn KMeans"] = cluster.KMeans(CLUSTERS, random_state=0)
    table = Table("Estimator", box=None, pad_edge=False)
    for title in ("k-means cost", "k-median cost", "Seconds", "Outliers found"):
        table.add_column(title, justify="right")
    for name, model in models.items():
        start = time.perf_counter()
        model.fit(X)
        seconds, dropped = time.perf_counter() - start, model.labels_ < 0
        if not dropped.any():
            dropped[np.argsort(model.transform(X).min(axis=1))[-m:]] = True
        costs = [fastclust.trimmed_cost(X, model.cluster_centers_, m, power) for power in (2, 1)]
        found = f"{dropped[-m:].sum():,} of {m:,}"
        table.add_row(name, *(f"{cost:.4g}" for cost in costs), f"{seconds:.2f}", found)
    Console().print("", table, "")
    print(f"Each cost leaves out the {m:,} farthest rows. Lower is better.")
    print("KMeans and SubsetKMeans minimise the first cost, KMedian and KMedianPTAS the second.")
    print("scikit-learn drops no rows, so its farthest ones count as the outliers that it found.")


if __name__ == "__main__":
    prepare()
    main()
