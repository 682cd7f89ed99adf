"""Which rows are dropped: labelled anomalies, and inputs on which a count easily goes wrong."""

import functools
import itertools
import math
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import average_precision_score, f1_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import scale

from bench import datasets
from bench.harness.cases import need_real_sets, rows_at_scale, some
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import race
from bench.sections.choosing import auto
from fastclust import ClusterOutlierDetector, KMeans, TightGroupWarning
from fastclust_kernels.arrays import F64

DESIGN = ["glass", "cardio", "pendigits", "shuttle", "vowels"]
"""The sets that were looked at while the constants were chosen."""
HELD_OUT = ["ionosphere", "mnist", "pima", "satimage2"]
SEEDS = range(3)
DETECTOR, AUTO, FOREST = "ClusterOutlierDetector", 'KMeans(8, "auto")', "IsolationForest"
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


def _detect(kind: Any, X: F64, seed: int) -> tuple[F64, Any]:
    margins = kind(random_state=seed).fit(X).decision_function(X)
    return -margins, margins < 0


def _kmeans(X: F64, seed: int) -> tuple[F64, Any]:
    with warnings.catch_warnings(action="ignore", category=TightGroupWarning):
        model = KMeans(8, n_outliers="auto", random_state=seed).fit(X)
    return -model.score_samples(X), model.labels_ < 0


def _local_factor(X: F64, seed: int) -> tuple[F64, Any]:
    flags = (model := LocalOutlierFactor()).fit_predict(X) < 0
    return -model.negative_outlier_factor_, flags


METHODS = {
    DETECTOR: functools.partial(_detect, ClusterOutlierDetector),
    AUTO: _kmeans,
    FOREST: functools.partial(_detect, IsolationForest),
    "LocalOutlierFactor": _local_factor,
}


def _measured(name: str, options: Namespace) -> Iterator[Row]:
    X = scale(datasets.features(f"anomalies/{name}"))
    truth = datasets.labels(f"anomalies/{name}").astype(float) > 0
    for method, run in METHODS.items():
        seeds = [0] if run is _local_factor else some(SEEDS, options)  # it draws nothing
        figures = [
            (roc_auc_score(truth, scores), average_precision_score(truth, scores),
             f1_score(truth, flags), 100 * flags.mean())
            for scores, flags in (run(X, seed) for seed in seeds)
        ]  # fmt: skip
        means = dict(zip(MEASURES, np.mean(figures, axis=0), strict=True))
        yield {"set": name, "method": method} | means


def _anomalies(options: Namespace) -> Iterator[Part]:
    rows = [row for name in some(DESIGN + HELD_OUT, options) for row in _measured(name, options)]
    yield Table("Labelled anomalies, in standardised columns", rows, digits=3)
    means: dict[tuple[str, str], Row] = {}
    groups = {"all": DESIGN + HELD_OUT, "design": DESIGN, "held out": HELD_OUT}
    for (group, names), method in itertools.product(groups.items(), METHODS):
        if own := [row for row in rows if row["set"] in names and row["method"] == method]:
            figures = {measure: np.mean([row[measure] for row in own]) for measure in MEASURES}
            means[group, method] = {"sets": group, "method": method} | figures
    yield Table("Means over the sets", list(means.values()), digits=3)
    for measure, bound in (("ROC AUC", 0.9), ("average precision", 0.58), ("F1", 0.42)):
        yield Target(f"{DETECTOR}: {measure}", means["all", DETECTOR][measure], ">=", bound)
    yield Target(f"{AUTO}: F1", means["all", AUTO]["F1"], ">=", 0.3)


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


def _hard_cases(options: Namespace) -> Iterator[Part]:
    m = auto(datasets.features("outliers/m5data"), 3)
    yield Target('"auto" on m5data: distance of the count from 200', abs(m - 200), "<=", 50)
    if options.scale >= 1:
        X = datasets.features("outliers/kddcup99_10pct")
        X = scale(X[np.random.default_rng(0).choice(len(X), 40_000, replace=False)])
        yield Target('"auto" on 40,000 rows of kddcup99, k=3: %', auto(X, 3) / 400, "<=", 8)


def _speed(options: Namespace) -> Iterator[Part]:
    rows = []
    for full, d in some([(5000, 10), (5000, 100), (50_000, 10), (1_000_000, 16)], options):
        n = rows_at_scale(full, 500, options)
        X = np.exp(datasets.overlapping(n, d, 5) / 4)
        runs = {name: functools.partial(METHODS[name], X, 0) for name in (DETECTOR, FOREST)}
        runs[DETECTOR]()
        timings = race(runs, options.repeats, patience=options.patience)
        rows.append({"rows": n, "columns": d} | {name: timings[name].seconds for name in runs})
    yield Table("Seconds to fit and score skewed rows", rows, digits=3)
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
    yield from _speed(options)
    need_real_sets()
    yield from _anomalies(options)
    yield from _hard_cases(options)
