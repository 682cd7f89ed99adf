"""Sentence embeddings of queries with known intents, and of queries that have none of them."""

import csv
import functools
import gzip

import numpy as np

from bench import datasets
from bench.datasets.embeddings import encoded_once
from fastclust_kernels.arrays import F32

_OFF_TOPIC = "oos"


@functools.cache
def _queries() -> tuple[F32, np.ndarray]:
    with gzip.open(datasets.SHARED / "topics" / "clinc.csv.gz", "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    X = encoded_once("topics", lambda: [row["text"] for row in rows])
    return X, np.array([row["label"] for row in rows])


def intent_names() -> list[str]:
    return sorted(set(_queries()[1].tolist()) - {_OFF_TOPIC})


def intents(names: list[str], k: int, seed: int) -> F32:
    """Shuffled unit vectors for ``k`` of the named intents, and their share of off-topic rows."""
    (X, labels), rng = _queries(), np.random.default_rng(seed)
    chosen = np.flatnonzero(np.isin(labels, rng.choice(names, k, replace=False)))
    strays = rng.permutation(np.flatnonzero(labels == _OFF_TOPIC))
    return X[rng.permutation(np.append(chosen, strays[: len(strays) * k // len(intent_names())]))]
