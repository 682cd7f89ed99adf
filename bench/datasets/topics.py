"""Sentence embeddings of queries with known intents, and of queries that have none of them."""

import csv
import functools
import gzip

import numpy as np

from bench import datasets
from bench.datasets.embeddings import _ENCODER, _KEPT, _download
from bench.harness.peers import need
from fastclust_kernels.arrays import F32

_OFF_TOPIC = "oos"


def _embedded(texts: list[str]) -> F32:
    """Texts of equal length go through the model together, so that none is padded."""
    tokenizer = need("tokenizers").Tokenizer.from_file(_download(_ENCODER, "tokenizer.json"))
    tokenizer.padding = None
    encoder = need("onnxruntime").InferenceSession(_download(_ENCODER, "onnx/model.onnx"))
    tokens = [encoded.ids for encoded in tokenizer.compile().encode_batch(texts)]
    lengths, X = np.array([len(ids) for ids in tokens]), np.empty((len(texts), 384), np.float32)
    for rows in (np.flatnonzero(lengths == length) for length in np.unique(lengths)):
        ids = np.array([tokens[row] for row in rows])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        X[rows] = encoder.run(None, inputs)[0].mean(axis=1)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


@functools.cache
def _queries() -> tuple[F32, np.ndarray]:
    with gzip.open(datasets.SHARED / "topics" / "clinc.csv.gz", "rt", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    if not (kept := _KEPT / "topics.npy").exists():
        _KEPT.mkdir(exist_ok=True)
        np.save(kept, _embedded([row["text"] for row in rows]))
    return np.load(kept), np.array([row["label"] for row in rows])


def intent_names() -> list[str]:
    return sorted(set(_queries()[1].tolist()) - {_OFF_TOPIC})


def intents(names: list[str], k: int, seed: int) -> F32:
    """Shuffled unit vectors for ``k`` of the named intents, and their share of off-topic rows."""
    (X, labels), rng = _queries(), np.random.default_rng(seed)
    chosen = np.flatnonzero(np.isin(labels, rng.choice(names, k, replace=False)))
    strays = rng.permutation(np.flatnonzero(labels == _OFF_TOPIC))
    return X[rng.permutation(np.append(chosen, strays[: len(strays) * k // len(intent_names())]))]
