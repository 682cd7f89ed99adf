"""Which rows are dropped: labelled anomalies, and inputs on which a count easily goes wrong."""

import functools
import itertools
import math
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import random_array
from sklearn.datasets import load_wine, make_blobs, make_circles
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

from bench import datasets
from bench.harness.cases import need_real_sets, rows_at_scale, some
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import race
from bench.sections.choosing import auto, with_junk
from fastclust import ClusterOutlierDetector, KMeans, SpectralClustering
from fastclust_kernels.arrays import F64

FOLDERS = {"adbench": 0.78, "anomalies": 0.89}
"""Sets with labelled anomalies, and the target for the mean ROC AUC."""
TABLES = ["breast_w", "dermatology", "ecoli", "ionosphere", "iris", "page_blocks", "segment",
          "spambase", "thy", "wdbc", "wholesale", "wine"]  # fmt: skip
"""The numeric tables of ``labelled``."""
TAILS = {
    "t(5)": lambda rng, size: rng.standard_t(5, size),
    "Laplace": lambda rng, size: rng.laplace(size=size),
    "exponential": lambda rng, size: rng.exponential(size=size),
    "Poisson(1)": lambda rng, size: rng.poisson(1, size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
}
SEEDS = range(3)
DETECTOR, FOREST = "ClusterOutlierDetector", "IsolationForest"
MEASURES = "ROC AUC", "average precision", "F1", "flagged, %"
COLUMNS = 2, 5, 20, 100, 384
SPREADS = (1, 1, 1), (1, 1, 2), (1, 1, 5), (5, 5, 1)
SIZES = (700, 700, 700), (2000, 2000, 20), (20, 200, 2000)


def normal_clusters(d: int, spreads: Sequence[float], sizes: Sequence[int], seed: int = 0) -> F64:
    """Round clusters in a line, 20 apart."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(seed).normal(size=(len(labels), d)) * np.array(spreads)[labels, None]
    X[:, 0] += 20 * labels
    return X


def tailed_clusters(shape: str, n: int, d: int, k: int, seed: int = 0) -> F64:
    """Clusters that lie well apart, with one of ``TAILS`` in each column."""
    rng = np.random.default_rng(seed)
    return TAILS[shape](rng, (n, d)) + 30 * rng.normal(size=(k, d))[rng.integers(k, size=n)]


def uneven_clusters(seed: int) -> F64:
    """Twenty normal clusters in 100 columns, of 15 to 200 rows, with deviations from 0.4 to 2."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(20), rng.integers(15, 201, 20))
    noise = rng.normal(size=(len(labels), 100)) * rng.uniform(0.4, 2, 20)[labels, None]
    return (1 + seed % 4) * rng.normal(size=(20, 100))[labels] + noise


def _part(place: int) -> str:
    """Every third set in alphabetical order was not looked at until the rules were final."""
    return "set aside" if place % 3 == 2 else "design"


def _detect(kind: Any, X: F64, seed: int) -> tuple[F64, Any]:
    margins = kind(random_state=seed).fit(X).decision_function(X)
    return -margins, margins < 0


def _local_factor(X: F64, seed: int) -> tuple[F64, Any]:
    flags = (model := LocalOutlierFactor()).fit_predict(X) < 0
    return -model.negative_outlier_factor_, flags


METHODS = {
    DETECTOR: functools.partial(_detect, ClusterOutlierDetector),
    FOREST: functools.partial(_detect, IsolationForest),
    "LocalOutlierFactor": _local_factor,
}


def _measured(name: str, options: Namespace) -> Iterator[Row]:
    X = scale(datasets.features(name))
    truth = datasets.labels(name).astype(float) > 0
    for method, run in METHODS.items():
        seeds = [0] if run is _local_factor else some(SEEDS, options)  # it draws nothing
        figures = [
            (roc_auc_score(truth, scores), average_precision_score(truth, scores),
             f1_score(truth, flags), 100 * flags.mean())
            for scores, flags in (run(X, seed) for seed in seeds)
        ]  # fmt: skip
        means = dict(zip(MEASURES, np.mean(figures, axis=0), strict=True))
        yield {"set": name, "method": method} | means


def _anomalies(folder: str, options: Namespace) -> Iterator[Part]:
    names = sorted(path.name.split(".")[0] for path in (datasets.SHARED / folder).iterdir())
    rows = [
        row | {"part": _part(place)}
        for place, name in some(list(enumerate(names)), options)
        for row in _measured(f"{folder}/{name}", options)
    ]
    yield Table(f"Labelled anomalies of {folder}, in standardised columns", rows, digits=3)
    means: dict[tuple[str, str], Row] = {}
    for part, method in itertools.product(("all", "design", "set aside"), METHODS):
        if own := [row for row in rows if part in ("all", row["part"]) and row["method"] == method]:
            figures = {measure: np.mean([row[measure] for row in own]) for measure in MEASURES}
            means[part, method] = {"sets": part, "method": method} | figures
    yield Table(f"Means over {folder}", list(means.values()), digits=3)
    area = means["all", DETECTOR]["ROC AUC"]
    yield Target(f"{DETECTOR}: ROC AUC on {folder}", area, ">=", FOLDERS[folder])


def _tails(options: Namespace) -> Iterator[Part]:
    rows = []
    for shape in some(list(TAILS), options):
        cases = some(list(itertools.product((1, 2, 10), (1, 4), SEEDS)), options)
        sets = [(tailed_clusters(shape, 10_000, d, k, seed), k) for d, k, seed in cases]
        row: Row = {"tail": shape, "clean rows dropped, %": max(auto(X, k) for X, k in sets) / 100}
        for m in (10, 100, 1111):
            errors = [abs(auto(with_junk(X, m), k) - m) for X, k in sets]
            row[f"error of {m:,} far rows, %"] = 100 * max(errors) / m
        rows.append(row)
    yield Table('"auto" beside heavy tails, worst case', rows)
    lost = max(row["clean rows dropped, %"] for row in rows)
    yield Target('"auto": clean rows of heavy tails dropped, %', lost, "<", 2)
    worst = max(value for row in rows for key, value in row.items() if key.startswith("error"))
    yield Target('"auto": error of the count beside heavy tails, %', worst, "<=", 10)
    lost = max(auto(uneven_clusters(seed), 20) for seed in some(range(12), options))
    yield Target('"auto": rows lost from twenty uneven clusters', lost, "<=", 0)


def _hard_counts() -> Iterator[Target]:
    X = scale(datasets.features("labelled/segment"))
    yield Target('"auto": rows of segment dropped, %', 100 * auto(X, 7) / len(X), "<=", 3)
    X = scale(datasets.features("anomalies/satimage2"))
    counts = [auto(np.random.default_rng(seed).permutation(X), 8) for seed in range(11)]
    yield Target('"auto": range of the count over orders of satimage2', np.ptp(counts), "<=", 0)
    rings = make_circles(1000, noise=0.04, factor=0.5, random_state=0)[0]
    lost = SpectralClustering(2, n_outliers="auto", random_state=0).fit(rings).n_outliers_
    yield Target('"auto": rows lost from clean rings', lost, "<=", 0)


def _hard_anomalies() -> Iterator[Target]:
    X, rows = load_wine().data, np.r_[:10, 59:178]
    areas = [roc_auc_score(rows < 10, METHODS[DETECTOR](X[rows], seed)[0]) for seed in range(10)]
    yield Target(f"{DETECTOR}: ROC AUC for ten other wines, worst seed", min(areas), ">=", 0.88)
    rng, shares = np.random.default_rng(0), []
    pair = np.vstack([rng.laplace(size=(2600, 10)), 40 + 4 * rng.laplace(size=(400, 10))])
    for X, y in (make_blobs(3000, 10, centers=12, random_state=0), (pair, np.arange(3000) // 2600)):
        shares += list(100 * np.bincount(y, METHODS[DETECTOR](X, 0)[1]) / np.bincount(y))
    yield Target(f"{DETECTOR}: flagged of a clean cluster, %, worst case", max(shares), "<", 15)
    x, flags = rng.uniform(0, 100, 1000), rng.integers(2, size=(200, 2))
    cases = [
        (np.c_[x, x + rng.normal(size=1000)], [20, 80]),
        (np.c_[x * 1e6, np.zeros(1000)], [5e7, 100]),
        (np.vstack([flags, [999999, 0]]), [999999, 0]),
    ]
    missed = sum(
        ClusterOutlierDetector(random_state=0).fit(X).predict([row])[0] > 0 for X, row in cases
    )
    yield Target(f"{DETECTOR}: a row off a line, a jump and a code, missed", missed, "<=", 0)
    model = ClusterOutlierDetector(contamination=0.05, random_state=0).fit(X := pair[::10])
    changed = (model.predict(X) != [model.predict([row])[0] for row in X]).sum()
    yield Target(f"{DETECTOR}: labels that differ alone and in a batch", changed, "<=", 0)
    model, flagged = ClusterOutlierDetector(random_state=0), METHODS[DETECTOR](pair, 0)[1]
    changed = (flagged != (model.fit_predict(pair * np.geomspace(1e-6, 1e6, 10)) < 0)).sum()
    yield Target(f"{DETECTOR}: flags that change with the units", changed, "<=", 0)


def _real_tables(options: Namespace) -> Iterator[Part]:
    rows = []
    for place, name in some(list(enumerate(TABLES)), options):
        frame = pd.read_csv(datasets.SHARED / f"labelled/{name}.csv.gz")
        k = frame.pop("label").nunique()
        X, m = scale(frame.fillna(frame.median()).to_numpy(float)), len(frame) // 20
        rows.append(
            {"table": name, "part": _part(place), "dropped, %": 100 * auto(X, k) / len(X)}
            | {"far rows added": m, "dropped then": auto(with_junk(X, m), k)}
        )
    yield Table('"auto" on standardised tables, with the true k', rows)
    mean = float(np.mean([row["dropped, %"] for row in rows]))
    yield Target('"auto": rows of real tables dropped, %', mean, "<=", 3)
    m = auto(datasets.features("outliers/m5data"), 3)
    yield Table(
        '"auto" on noise that overlaps the clusters', [{"set": "m5data", "m": 200, "found": m}]
    )


def _clean(options: Namespace) -> Iterator[Part]:
    rows = []
    for d in some(COLUMNS, options):
        cases = some(list(itertools.product(SPREADS, SIZES)), options)
        sets = [normal_clusters(d, spreads, sizes) for spreads, sizes in cases]
        sets.append(normal_clusters(d, (1, 1, 2), (200, 200, 20)).repeat(10, axis=0))
        sets.append(sets[0] * np.append(np.ones(d - 1), 5))  # elongated
        lost = [100 * auto(X, 3) / len(X) for X in sets]
        flagged = [100 * METHODS[DETECTOR](X, 0)[1].mean() for X in sets]
        rows.append(
            {"columns": d, "data sets": len(sets), '"auto", worst': max(lost)}
            | {"detector, median": np.median(flagged), "detector, worst": max(flagged)}
        )
    yield Table("Rows lost from clean normal clusters, %", rows, digits=3)
    worst = max(row['"auto", worst'] for row in rows)
    yield Target('"auto": clean rows lost, %, worst case', worst, "<=", 0.5)
    worst = max(row["detector, worst"] for row in rows)
    yield Target(f"{DETECTOR}: clean rows flagged, %, worst case", worst, "<=", 2)


def _speed(options: Namespace) -> Iterator[Part]:
    rows = []
    shapes = [
        (5000, 10),
        (5000, 100),
        (50_000, 10),
        (30_000, 384),
        (1_000_000, 16),
        (50_000, 20_000),
    ]
    for full, d in some(shapes, options):
        n = rows_at_scale(full, 500, options)
        if d > 1000:
            X = random_array((n, d), density=30 / d, format="csr", rng=0)
        else:
            X = np.exp(datasets.overlapping(n, d, 5) / 4)
        runs = {name: functools.partial(METHODS[name], X, 0) for name in (DETECTOR, FOREST)}
        runs[DETECTOR]()
        timings = race(runs, options.repeats, patience=options.patience)
        rows.append({"rows": n, "columns": d} | {name: timings[name].seconds for name in runs})
    yield Table(
        "Seconds to fit and score skewed rows, or sparse ones where they are widest", rows, digits=3
    )
    slowest = max(row[DETECTOR] / row[FOREST] for row in rows)
    yield Target(f"{DETECTOR}: time over {FOREST}'s, worst case", slowest, "<", 1)
    n = rows_at_scale(100_000, 500, options)
    X, k = datasets.planted(n, 10, n // 100, n // 100).X, n // 100
    fits = {
        str(m): functools.partial(KMeans(k, n_outliers=m, random_state=0).fit, X)
        for m in ("auto", 0.01)
    }
    timings = race(fits, 1, patience=math.inf)
    ratio = timings["auto"].seconds / timings["0.01"].seconds
    yield Target(f'{n:,} x 10, k={k:,}: a fit with "auto" over one with a share', ratio, "<=", 3)


def detection(options: Namespace) -> Iterator[Part]:
    yield from _clean(options)
    yield from _tails(options)
    yield from _speed(options)
    yield from _hard_anomalies()
    need_real_sets()
    yield from _hard_counts()
    for folder in FOLDERS:
        yield from _anomalies(folder, options)
    yield from _real_tables(options)
