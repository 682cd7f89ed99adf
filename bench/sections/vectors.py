"""From stored vectors to an index: the rows that a search reads, and a fit of Parquet shards."""

import functools
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bench.datasets import embeddings
from bench.harness.cases import rows_at_scale
from bench.harness.memory import in_fresh_process, peak_private
from bench.harness.peers import OURS, need
from bench.harness.report import Part, Row, Table, Target
from bench.harness.timing import geometric_mean, race
from fastclust import KMeans, index_centers, open_rows
from fastclust_kernels.arrays import F32
from fastclust_kernels.runtime.threads import threads

NEIGHBOURS, RECALLS, QUERIES = 10, (0.9, 0.99), 2000
_SPHERICAL, _HIERARCHICAL = "faiss, spherical", "superkmeans"


class _Set(NamedTuple):
    name: str
    load: Callable[[int], F32]
    """Gives so many rows, in random order."""
    n: int
    k: int
    seeds: int = 1


def _words(model: str, count: int, unit: bool = False) -> F32:
    X = embeddings.word_vectors(model)
    X = X[np.random.default_rng(0).permutation(len(X))[:count]]
    return X / np.linalg.norm(X, axis=1, keepdims=True) if unit else X


_SETS = [
    _Set("patches", embeddings.photo_patches, 49_000, 1024),
    _Set("descriptors", embeddings.photo_descriptors, 50_000, 1024),
    # Here the programs differ by less than two seeds of one program do.
    _Set("sentences", lambda count: embeddings.sentences(30_000)[:count], 28_000, 384, seeds=3),
    _Set("tokens", functools.partial(_words, "tokens"), 100_000, 1024),
    _Set("tokens of unit length", functools.partial(_words, "tokens", unit=True), 100_000, 1024),
    _Set("GPT-2", functools.partial(_words, "GPT-2"), 48_000, 256),
]


def rows_scanned(centers: F32, X: F32, queries: F32, neighbours: Any) -> list[float]:
    """The mean rows that a query reads in a ``faiss.IndexIVFFlat``, to reach each of ``RECALLS``.

    A search finds exactly the neighbours in the lists that it reads. So the index's own lists and
    order of probing give the figures for every ``nprobe``, between which they are interpolated.
    One real search checks that.
    """
    faiss, (k, d) = need("faiss"), centers.shape
    (quantizer := faiss.IndexFlatL2(d)).add(centers)
    (index := faiss.IndexIVFFlat(quantizer, d, k)).add(X)
    sizes, lists = np.array([index.invlists.list_size(j) for j in range(k)]), np.empty(len(X), int)
    for j in np.flatnonzero(sizes).tolist():
        lists[faiss.rev_swig_ptr(index.invlists.get_ids(j), int(sizes[j]))] = j
    order = quantizer.search(queries, k)[1]
    found_at = np.take_along_axis(order.argsort(axis=1), lists[neighbours], axis=1)
    recalls = np.bincount(found_at.ravel(), minlength=k).cumsum() / found_at.size
    scanned = sizes[order].mean(axis=0).cumsum()

    index.nprobe = min(k, 2)
    faiss.cvar.indexIVF_stats.reset()
    index.search(queries, NEIGHBOURS)
    counted = faiss.cvar.indexIVF_stats.ndis / len(queries)
    np.testing.assert_allclose(counted, scanned[index.nprobe - 1], rtol=0.01)
    return np.interp(RECALLS, np.append(0, recalls), np.append(0, scanned)).tolist()


def _trainers(X: F32, k: int, seed: int) -> dict[str, Callable[[], F32]]:
    def by_faiss(spherical: bool) -> F32:
        settings = {"seed": seed, "spherical": spherical, "min_points_per_centroid": 1}
        (model := need("faiss").Kmeans(X.shape[1], k, **settings)).train(X)
        return model.centroids

    def by_superkmeans() -> F32:
        settings = {"seed": seed, "hierarchical": True, "n_threads": threads()}
        return need("superkmeans").SuperKMeans(k, X.shape[1], **settings).train(X)

    return {
        OURS: functools.partial(index_centers, X, k, seed),
        "faiss": functools.partial(by_faiss, False),
        _SPHERICAL: functools.partial(by_faiss, True),
        _HIERARCHICAL: by_superkmeans,
    }


def _compare(case: _Set, options: Namespace) -> dict[str, Row]:
    k = max(2, round(case.k * min(1.0, options.scale)))
    n = min(case.n, rows_at_scale(case.n, k, options))
    queries, X = np.split(case.load(n + QUERIES), [QUERIES])
    neighbours = KMeans.from_centers(X).nearest_centers(queries, NEIGHBOURS)[1]
    races = [
        race(_trainers(X, k, seed), max(2, options.repeats), patience=1.0)
        for seed in range(case.seeds)
    ]
    rows = {}
    for name in races[0]:
        counts = np.mean([rows_scanned(r[name].result, X, queries, neighbours) for r in races], 0)
        rows[name] = {"data": f"{case.name} {n:,} x {X.shape[1]}, k={k:,}", "centres": name}
        rows[name] |= {"seconds": min(timings[name].seconds for timings in races)}
        rows[name] |= {f"recall {r}": count for r, count in zip(RECALLS, counts, strict=True)}
    return rows


def index(options: Namespace) -> Iterator[Part]:
    cases = [_compare(case, options) for case in _SETS]
    title = f"Rows scanned for {NEIGHBOURS} neighbours, and the seconds of training"
    yield Table(title, [row for rows in cases for row in rows.values()])

    def over(column: str, *peers: str) -> list[float]:
        return [rows[OURS][column] / min(rows[peer][column] for peer in peers) for rows in cases]

    for column in (f"recall {recall}" for recall in RECALLS):
        ratios = over(column, "faiss", _SPHERICAL)
        yield Target(
            f"{column}: rows over faiss's better centres", geometric_mean(ratios), "<=", 0.85
        )
        yield Target(f"{column}: the same, worst case", max(ratios), "<=", 1.02)
    times = over("seconds", _HIERARCHICAL)
    yield Target("Time over hierarchical superkmeans's", geometric_mean(times), "<=", 1)
    yield Target("The same, worst case", max(times), "<=", 1)
    yield Target("Time over faiss's, worst case", max(over("seconds", "faiss")), "<=", 0.2)


def _write_shards(folder: Path, n: int, count: int) -> None:
    """With pyarrow's defaults, which make one row group of each file."""
    pa, parquet = need("pyarrow"), need("pyarrow.parquet")
    rng = np.random.default_rng(0)
    for number, ids in enumerate(np.array_split(np.arange(n), count)):
        rows = embeddings.word_mixtures(len(ids), rng).astype(np.float16)
        vectors = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
        table = pa.table({"id": ids, "embedding": vectors})
        parquet.write_table(table, folder / f"part-{number}.parquet")


def _fit_shards(folder: Path, k: int, centers: F32 | None) -> tuple[Row, KMeans, Any]:
    """In a fresh process: fit the files, or their rows in memory and label those by ``centers``."""
    X = open_rows(folder) if centers is None else np.asarray(open_rows(folder), np.float32)
    KMeans(min(k, 256)).fit(X[:5000])  # loads the kernels
    model, start = KMeans(k, random_state=0), time.perf_counter()
    peak = peak_private(functools.partial(model.fit, X))
    row = {"seconds": time.perf_counter() - start, "private GB": peak / 1e9, "cost": model.inertia_}
    is_same = centers is None or np.array_equal(centers, model.cluster_centers_)
    return row, model, model.labels_ if is_same else KMeans.from_centers(centers).predict(X)


def shards(options: Namespace) -> Iterator[Part]:
    k = max(2, round(4096 * min(1.0, options.scale)))
    n = rows_at_scale(2_000_000, k, options)
    with tempfile.TemporaryDirectory() as folder:
        _write_shards(Path(folder), n, 40)
        stored, model, labels = in_fresh_process(_fit_shards, Path(folder), k, None)
        held, _, expected = in_fresh_process(_fit_shards, Path(folder), k, model.cluster_centers_)
    del held["private GB"]  # most of it is the rows
    rows = [{"X": "40 Parquet files of float16", **stored}, {"X": "float32 in memory", **held}]
    yield Table(f"{n:,} x {model.n_features_in_}, k={k:,}", rows)
    yield Target(
        "Labels that differ from those in memory", int((labels != expected).sum()), "<=", 0
    )
    yield Target("Time over that in memory", stored["seconds"] / held["seconds"], "<=", 2)
    yield Target("Private GB", stored["private GB"], "<=", 1)
