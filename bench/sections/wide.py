"""Embeddings and large k: default fits beside faiss and superkmeans, and serving."""

import functools
import time
from argparse import Namespace
from collections.abc import Callable, Iterator

import numpy as np
import sklearn.cluster

from bench import datasets
from bench.datasets.embeddings import sentences, word_mixtures, word_vectors
from bench.harness.cases import Case, need_real_sets, rows_at_scale, thinned
from bench.harness.contest import EXCESS, RATIO, contest, table
from bench.harness.memory import allocated
from bench.harness.peers import OURS, Fitted, Program, default_faiss, estimator, need
from bench.harness.report import Part, Table, Target
from bench.harness.timing import geometric_mean, race
from fastclust import KMeans
from fastclust_kernels.arrays import F32
from fastclust_kernels.runtime.threads import threads

_QUICK = f"{OURS}, effort=0.25"


def _some_tokens() -> F32:
    X = word_vectors("tokens")
    return X[np.sort(np.random.default_rng(0).choice(len(X), 80_000, replace=False))]


_CASES: list[tuple[str, Callable[[], F32], int]] = [
    ("tokens", _some_tokens, 1024),
    ("GPT-2", functools.partial(word_vectors, "GPT-2"), 256),
    ("sentences", sentences, 200),
    ("MNIST", lambda: datasets.features("highdim/mnist_5k").astype(np.float32), 64),
    ("tokens", functools.partial(word_vectors, "tokens"), 100),
    ("tokens", functools.partial(word_vectors, "tokens"), 4096),
    ("BERT", functools.partial(word_vectors, "BERT"), 512),  # no constant was chosen on these
]


def _case(name: str, load: Callable[[], F32], k: int, options: Namespace) -> Case:
    X, k = load(), max(2, round(k * min(1.0, options.scale)))
    X = thinned(X, rows_at_scale(len(X), k, options))
    return Case(f"{name} {len(X):,} x {X.shape[1]}, k={k:,}", X, k)


def _superkmeans(k: int) -> Program:
    def program(X: F32, seed: int) -> Fitted:
        model = need("superkmeans").SuperKMeans(k, X.shape[1], seed=seed, n_threads=threads())
        model.assign(X, centers := model.train(X))
        return Fitted(centers)

    return program


def embeddings(options: Namespace) -> Iterator[Part]:
    need_real_sets()
    contests = []
    for case in (_case(*entry, options) for entry in _CASES):
        programs = {
            OURS: estimator(KMeans, case.k),
            _QUICK: estimator(KMeans, case.k, effort=0.25),
            "faiss": default_faiss(case.k),
            "superkmeans": _superkmeans(case.k),
        }
        contests.append(contest(case, programs, options))
    yield table("Default fits, with all rows labelled", contests, omit="iterations")
    over_faiss = [rows["faiss"][RATIO] for rows in contests]
    yield Target("Default fit: speed over faiss", geometric_mean(over_faiss), ">=", 3)
    yield Target("The same, worst case", min(over_faiss), ">=", 1)
    least = min(rows[peer][EXCESS] for rows in contests for peer in ("faiss", "superkmeans"))
    yield Target("The peers' extra cost in percent, closest case", least, ">", 0)
    quick = [(rows["superkmeans"], rows[_QUICK]) for rows in contests]
    speeds = [theirs["seconds"] / ours["seconds"] for theirs, ours in quick]
    yield Target("effort=0.25: speed over superkmeans", geometric_mean(speeds), ">=", 1.5)
    costs = [ours["cost"] / theirs["cost"] for theirs, ours in quick]
    yield Target("effort=0.25: cost over superkmeans's, worst case", max(costs), "<", 1)


def many_centres(options: Namespace) -> Iterator[Part]:
    X = datasets.overlapping(rows_at_scale(100_000, 1000, options), 10, 300).astype(np.float32)
    programs = {f"{OURS}, k={k:,}": estimator(KMeans, k) for k in (100, 200, 400, 1000)}
    rows = contest(Case(f"{len(X):,} x 10", X, 1000), programs, options)
    yield table("Default fits as k grows", [rows], omit=EXCESS)
    yield Target("Time for ten times the k", list(rows.values())[-1][RATIO], "<=", 8)


def codebook(options: Namespace) -> Iterator[Part]:
    k = max(2, round(16_384 * min(1.0, options.scale)))
    X = word_mixtures(rows_at_scale(1_000_000, k, options), np.random.default_rng(0))
    KMeans(min(k, 256)).fit(X[:5000])  # loads the kernels
    model, start = KMeans(k, random_state=0), time.perf_counter()
    peak = allocated(functools.partial(model.fit, X))
    row = {"seconds": time.perf_counter() - start, "peak MB": peak / 1e6, "cost": model.inertia_}
    yield Table(f"{len(X):,} x {X.shape[1]}, k={k:,}", [row])
    yield Target("Memory beyond the input, as a share of it", peak / X.nbytes, "<=", 0.25)


def serving(options: Namespace) -> Iterator[Part]:
    rows = []
    for d, k, dtype in (16, 32, "float64"), (384, 256, "float32"), (384, 256, "float64"):
        X = datasets.overlapping(rows_at_scale(20_000, k, options), d, k).astype(dtype)
        kinds = {OURS: KMeans, "scikit-learn": sklearn.cluster.KMeans}
        models = {name: kind(k, init=X[:k], max_iter=1).fit(X) for name, kind in kinds.items()}
        singles = np.split(X[:100], 100)
        jobs = {
            "transform": lambda model, X=X: model.transform(X),
            "predict of one row": lambda model, rows=singles: list(map(model.predict, rows)),
        }
        for work, job in jobs.items():
            job(models[OURS])
            calls = {name: functools.partial(job, model) for name, model in models.items()}
            ours, theirs = (timing.seconds for timing in race(calls, 2 * options.repeats).values())
            rows.append(
                {"case": f"{d} columns, k={k}, {dtype}", "work": work, "speed": theirs / ours}
            )
    yield Table("Speed over scikit-learn", rows)
    for work, bound in ("transform", 1), ("predict of one row", 4):
        worst = min(row["speed"] for row in rows if row["work"] == work)
        yield Target(f"{work}: speed over scikit-learn, worst case", worst, ">=", bound)
