"""When neither k nor m is known: the spectral model beside HDBSCAN, and ``explore`` on embeddings.

Every third set and intent, in the order of their names, played no part in choosing the rules.
"""

import functools
import warnings
from argparse import Namespace
from collections.abc import Iterator

import numpy as np
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score, f1_score

from bench import datasets
from bench.datasets.topics import intent_names, intents
from bench.harness.cases import need_real_sets, some
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import geometric_mean, race
from bench.sections.choosing import auto
from fastclust import KMeans, SpectralClustering, explore

CENTROID_SETS = {"s3": 15, "s4": 15, "a2": 35, "a3": 50, "d31": 31, "dim032": 16, "birch1": 100,
                 "birch2": 100}  # fmt: skip
"""Those that the section ``choosing`` does not try."""


def _is_unseen(place: int) -> bool:
    return place % 3 == 2


def _index(y: np.ndarray, labels: np.ndarray) -> float:
    """Over the rows that are not noise. One that is called noise is a cluster of its own."""
    return adjusted_rand_score(
        y[y >= 0], np.where(labels < 0, -1 - np.arange(len(y)), labels)[y >= 0]
    )


def _contest(name: str, unseen: bool) -> Row:
    X, y = datasets.features(name), datasets.labels(name).astype(int) - 1
    k, spectral = int(y.max()) + 1, functools.partial(SpectralClustering, random_state=0)
    fits = {
        "auto": lambda: spectral("auto", n_outliers="auto").fit_predict(X),
        "k given": lambda: spectral(k).fit_predict(X),
    }
    found = race(fits, 2, rest=0.0)
    ours, theirs = found["auto"].result, HDBSCAN(max(5, len(X) // 50), copy=True).fit_predict(X)
    row: Row = {"set": name.partition("/")[2], "unseen": unseen, "k": k, "found": ours.max() + 1}
    row |= {"index": _index(y, ours), "HDBSCAN's index": _index(y, theirs)}
    for column, labels in (("F1", ours), ("HDBSCAN's F1", theirs)):
        row[column] = f1_score(y < 0, labels < 0) if y.min() < 0 else np.nan
    return row | {"time over k given": found["auto"].seconds / found["k given"].seconds}


def _folder(folder: str, prefix: str, options: Namespace) -> list[Row]:
    names = sorted(path.name.split(".")[0] for path in (datasets.SHARED / folder).glob("*.csv.gz"))
    wanted = [(place, name) for place, name in enumerate(names) if name.startswith(prefix)]
    return [_contest(f"{folder}/{name}", _is_unseen(i)) for i, name in some(wanted, options)]


def _mean(rows: list[Row], column: str) -> float:
    values = [row[column] for row in rows if not np.isnan(row[column])]
    return float(np.mean(values)) if values else np.nan


def _spectral(options: Namespace) -> Iterator[Part]:
    warnings.filterwarnings("ignore", "The graph falls into|.*tight group")
    sets, chameleons = _folder("unknown_k", "", options), _folder("shapes", "chameleon", options)
    rows = sets + chameleons
    yield Table("SpectralClustering with no parameters", rows, digits=3)
    means = []
    for part, wanted in (("seen", {False}), ("unseen", {True}), ("all", {False, True})):
        plain, every = ([row for row in of if row["unseen"] in wanted] for of in (sets, rows))
        means.append(
            {"sets": part, "true k": sum(row["k"] == row["found"] for row in plain)}
            | {column: _mean(plain, column) for column in ("index", "HDBSCAN's index")}
            | {column: _mean(every, column) for column in ("F1", "HDBSCAN's F1")}
        )
    yield Table("Means; the chameleon sets count only for F1", means, digits=3)
    yield Target("No parameters: mean index", means[-1]["index"], ">=", 0.78)
    slowdown = geometric_mean(row["time over k given"] for row in sets)
    yield Target("No parameters: time over a fit with k given, geometric mean", slowdown, "<=", 3)
    lead = means[-1]["F1"] - means[-1]["HDBSCAN's F1"]
    yield Target("No parameters: mean F1 for noise, less HDBSCAN's", lead, ">=", 0)


def _explored(X: np.ndarray, k: int) -> Row:
    programs = {
        "explore": lambda: explore(X, random_state=0),
        "fit": lambda: KMeans(k, random_state=0).fit(X),
    }
    found = race(programs, 2, patience=2.0)
    result, seconds = found["explore"].result, found["explore"].seconds
    row: Row = {"k": k, "suggested": result.n_clusters, "by": str(result.criterion)}
    return row | {"seconds": seconds, "time over one fit": seconds / found["fit"].seconds}


def _topics(options: Namespace) -> Iterator[Part]:
    names = intent_names()
    pools = {
        part: [name for i, name in enumerate(names) if _is_unseen(i) == (part == "unseen")]
        for part in ("seen", "unseen")
    } | {"all": names}
    cases = [(k, part, seed) for k in (10, 30) for part in ("seen", "unseen") for seed in (0, 1)]
    rows = []
    for k, part, seed in some([*cases, (100, "all", 0)], options):
        X = intents(pools[part], k, seed)
        rows.append({"intents": part} | _explored(X, k) | {'"auto", %': 100 * auto(X, k) / len(X)})
    yield Table("explore on embeddings of intents, with 6% off topic", rows, digits=3)
    error = max(abs(row["suggested"] - row["k"]) / row["k"] for row in rows)
    yield Target("explore on embeddings: error of k, worst case", error, "<=", 0.2)
    slowest = max(row["time over one fit"] for row in rows)
    yield Target("explore on embeddings: time over one fit, worst case", slowest, "<=", 20)
    most = max(row['"auto", %'] for row in rows)
    yield Target('"auto" on embeddings: rows dropped, %, worst case', most, "<=", 5)


def _centroids(options: Namespace) -> Iterator[Part]:
    rows = []
    for name, k in some(list(CENTROID_SETS.items()), options):
        found = explore(datasets.features(f"centroids/{name}"), n_outliers="auto", random_state=0)
        rows.append(
            {"set": name, "k": k, "suggested": found.n_clusters, "by": str(found.criterion)}
        )
    yield Table("explore on further centroid sets", rows)
    wrong = sum(row["suggested"] != row["k"] for row in rows)
    yield Target("explore: further centroid sets with a wrong k", wrong, "<=", 0)


def unknown_k(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    yield from _spectral(options)
    yield from _centroids(options)
    yield from _topics(options)
