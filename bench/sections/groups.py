"""Many clusterings in one call, and the exact optimum in one column."""

import functools
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import cluster
from threadpoolctl import ThreadpoolController

from bench.datasets.embeddings import word_vectors
from bench.harness.cases import rows_at_scale
from bench.harness.machine import using_threads
from bench.harness.peers import need
from bench.harness.report import Part, Table, Target
from bench.harness.timing import Timing, race
from fastclust import GroupedKMeans, KMeans
from fastclust_kernels.runtime.threads import threads

_HELD_OUT, _SLICES = 5000, 16


def _beside(
    ours: Callable[[], Any], peer: Callable[[], Any], options: Namespace
) -> tuple[dict, Timing, Timing]:
    """Race on one thread each, and ours also on two."""
    pools, most = ThreadpoolController(), min(2, threads())

    def on_threads(count: int) -> Any:
        with using_threads(count):
            return ours()

    runs = {"ours": lambda: on_threads(1), "peer": pools.wrap(limits=1)(peer)}
    runs["two"] = lambda: on_threads(most)
    runs["ours"](), runs["two"]()  # loads the kernels
    mine, other, two = race(runs, options.repeats, patience=options.patience).values()
    row = {
        "our seconds": mine.seconds,
        "peer's seconds": other.seconds,
        "speed over the peer": other.seconds / mine.seconds,
        "two threads over one": mine.seconds / two.seconds if threads() > 1 else np.nan,
    }
    return row, mine, other


def _quantiser(name: str, width: int, options: Namespace) -> dict:
    faiss, vectors = need("faiss"), word_vectors(name)[:, : _SLICES * width]
    vectors = vectors[np.random.default_rng(0).permutation(len(vectors))]
    new, X = vectors[:_HELD_OUT], vectors[_HELD_OUT:]
    X = X[: rows_at_scale(len(X), 2500, options)]
    slices = X.reshape(len(X), _SLICES, width).transpose(1, 0, 2)
    quantiser = faiss.ProductQuantizer(X.shape[1], _SLICES, 8)

    def error() -> float:
        return float(
            np.square(quantiser.decode(quantiser.compute_codes(new)) - new).sum(dtype="f8")
        )

    fit = functools.partial(GroupedKMeans(256, random_state=0).fit, slices)
    row, mine, _ = _beside(fit, lambda: quantiser.train(X), options)
    theirs = error()
    faiss.copy_array_to_vector(mine.result.cluster_centers_.ravel(), quantiser.centroids)
    case = f"{name}, {len(X):,} rows, {width} columns"
    return {"case": case, **row, "held-out error over faiss's": error() / theirs}


def _small_groups(options: Namespace) -> dict:
    rng, count = np.random.default_rng(0), rows_at_scale(5000, 12, options)
    ids = rng.permutation(np.repeat(np.arange(count), rng.integers(2, 501, count)))
    X = 2 * rng.normal(size=(count, 4, 4))[ids, rng.integers(4, size=len(ids))]
    X += rng.normal(size=X.shape)
    parts = np.split(X[ids.argsort(kind="stable")], np.bincount(ids).cumsum()[:-1])
    row, mine, peer = _beside(
        lambda: GroupedKMeans(3, random_state=0).fit(X, groups=ids).inertia_.sum(),
        lambda: sum(cluster.KMeans(min(3, len(x)), random_state=0).fit(x).inertia_ for x in parts),
        options,
    )
    return {"groups": count, **row, "cost over scikit-learn's": mine.result / peer.result}


def _weight_matrix() -> np.ndarray:
    """A layer of a language model, 576 x 1,536, widened from bfloat16."""
    path = need("huggingface_hub").hf_hub_download(
        "HuggingFaceTB/SmolLM2-135M", "model.safetensors"
    )
    tensors = dict(need("safetensors").deserialize(Path(path).read_bytes()))
    tensor = tensors["model.layers.10.mlp.down_proj.weight"]
    bits = np.frombuffer(tensor["data"], np.uint16).astype(np.uint32) << 16
    return bits.view(np.float32).reshape(tensor["shape"]).astype(np.float64)


def _weight_rows(options: Namespace) -> dict:
    ckwrap, W = need("ckwrap"), _weight_matrix()[: rows_at_scale(576, 3, options)]
    weights = np.random.default_rng(0).lognormal(size=W.shape[1])
    row, mine, peer = _beside(
        lambda: GroupedKMeans(16).fit(W[:, :, None], sample_weight=weights).inertia_,
        lambda: [ckwrap.ckmeans(x, 16, weights=weights).withinss.sum() for x in W],
        options,
    )
    return {"rows": len(W), **row, "worst cost over the peer's": max(mine.result / peer.result)}


def _one_column(name: str, x: np.ndarray, k: int, options: Namespace) -> dict:
    ckwrap = need("ckwrap")

    def peer() -> float:
        values, counts = np.unique(x, return_counts=True)
        return ckwrap.ckmeans(values, k, weights=counts.astype(np.float64)).withinss.sum()

    row, mine, other = _beside(lambda: KMeans(k).fit(x[:, None]).inertia_, peer, options)
    case = f"{name}, {len(np.unique(x)):,} distinct, k={k}"
    return {"case": case, **row, "cost over the peer's": mine.result / other.result}


def groups(options: Namespace) -> Iterator[Part]:
    speed = "speed over the peer"
    small = _small_groups(options)
    yield Table("Groups of 2 to 500 shuffled rows, k=3, beside a loop of scikit-learn", [small])
    yield Target("Small groups: speed over scikit-learn", small[speed], ">=", 20)
    yield Target(
        "Small groups: cost over scikit-learn's", small["cost over scikit-learn's"], "<", 1
    )

    rows = [_quantiser(name, width, options) for name in ("BERT", "GPT-2") for width in (4, 8)]
    yield Table(f"Product quantisers of {_SLICES} slices, k=256, beside faiss", rows, digits=5)
    yield Target("Quantisers: least speed over faiss", min(row[speed] for row in rows), ">=", 3)
    worst = max(row["held-out error over faiss's"] for row in rows)
    yield Target("Quantisers: worst held-out error over faiss's", worst, "<=", 1)

    levels = _weight_rows(options)
    yield Table("The weighted rows of a weight matrix, k=16, beside ckwrap", [levels], digits=10)
    yield Target("Weight rows: speed over ckwrap", levels[speed], ">=", 2)
    excess = levels["worst cost over the peer's"] - 1
    yield Target("Weight rows: worst excess over ckwrap's cost", excess, "<=", 1e-9)
    scaling = min(row["two threads over one"] for row in (small, *rows, levels))
    yield Target("Many groups: two threads over one, worst case", scaling, ">=", 1.9)

    n = rows_at_scale(10**6, 2500, options)
    columns = {
        "GPT-2's weights": word_vectors("GPT-2").ravel()[:n].astype(np.float64),
        "whole minutes": np.rint(np.random.default_rng(0).lognormal(3, 1, n)),
    }
    rows = [_one_column(name, x, k, options) for name, x in columns.items() for k in (16, 256)]
    yield Table(
        f"{n:,} values, beside numpy.unique and ckwrap, which label no rows", rows, digits=10
    )
    yield Target("One column: least speed over the peer", min(row[speed] for row in rows), ">=", 2)
    excess = max(row["cost over the peer's"] for row in rows) - 1
    yield Target("One column: worst excess over the peer's cost", excess, "<=", 1e-9)
