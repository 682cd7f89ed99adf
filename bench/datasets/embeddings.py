"""Real vectors of hundreds of columns, from photographs and public models on the Hugging Face Hub.

The models are downloaded on first use. A word-embedding matrix needs no inference.
"""

import functools
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from bench.harness.peers import need
from bench.harness.report import Absent
from fastclust_kernels.arrays import F32

_MATRICES = {
    "tokens": (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "embeddings.word_embeddings.weight",
    ),
    "GPT-2": ("openai-community/gpt2", "wte.weight"),
    "BERT": ("google-bert/bert-base-uncased", "bert.embeddings.word_embeddings.weight"),
    "E5": ("intfloat/e5-small-v2", "embeddings.word_embeddings.weight"),
    "RoBERTa": ("FacebookAI/roberta-base", "roberta.embeddings.word_embeddings.weight"),
}
_ENCODER = "Xenova/all-MiniLM-L6-v2"
_KEPT = Path(__file__).resolve().parents[1] / "results"


def _download(model: str, file: str) -> str:
    return need("huggingface_hub").hf_hub_download(model, file)


@functools.lru_cache(maxsize=1)
def word_vectors(name: str) -> F32:
    model, tensor = _MATRICES[name]
    with need("safetensors").safe_open(_download(model, "model.safetensors"), "np") as file:
        return file.get_tensor(tensor).astype(np.float32, copy=False)


def word_mixtures(count: int, rng: np.random.Generator) -> F32:
    """Each row is a word vector plus half of another, since no public matrix has a million."""
    words = word_vectors("tokens")
    X = words[rng.integers(len(words), size=count)]
    for part in np.array_split(X, 64):
        part += 0.5 * words[rng.integers(len(words), size=len(part))]
    return X


def _photos() -> list[np.ndarray]:
    need("PIL")
    return load_sample_images().images


def photo_patches(count: int) -> F32:
    """Patches of 8 x 8 colour pixels from scikit-learn's two photographs, shuffled."""
    patches = np.vstack([
        extract_patches_2d(photo, (8, 8), max_patches=-(-count // 2), random_state=0)
        for photo in _photos()
    ])  # fmt: skip
    rows = patches.reshape(len(patches), -1).astype(np.float32)
    return np.random.default_rng(0).permutation(rows)[:count]


def _gradient_histograms(photo: np.ndarray, cell: int, count: int, rng: np.random.Generator) -> F32:
    """Around random places, 4 x 4 cells of ``cell`` pixels, each with 8 directions."""
    down, across = np.gradient(ndimage.gaussian_filter(photo.mean(axis=2), cell / 4))
    turns = np.arctan2(down, across)[..., None] * 4 / np.pi - np.arange(8)
    votes = np.hypot(down, across)[..., None] * np.maximum(0, 1 - np.abs((turns + 4) % 8 - 4))
    pooled, steps = ndimage.uniform_filter(votes, (cell, cell, 1)), cell * np.arange(4)
    tops, lefts = (rng.integers(size - 3 * cell, size=(count, 1, 1)) for size in photo.shape[:2])
    return pooled[tops + steps[:, None], lefts + steps].reshape(count, 128)


def photo_descriptors(count: int) -> F32:
    """Dense SIFT descriptors of the same photographs at three scales, as whole numbers to 255."""
    rng = np.random.default_rng(0)
    parts = [_gradient_histograms(p, c, -(-count // 6), rng) for p in _photos() for c in (2, 3, 5)]
    X = rng.permutation(np.vstack(parts))[:count]
    X = np.minimum(X / (np.linalg.norm(X, axis=1, keepdims=True) + 1e-6), 0.2)
    X /= np.linalg.norm(X, axis=1, keepdims=True) + 1e-6
    return np.rint(512 * X).clip(0, 255).astype(np.float32)


def _descriptions(count: int) -> list[str]:
    """One-line descriptions of the packages that this machine's ``apt`` knows of."""
    listed = subprocess.getoutput("apt-cache dumpavail") if shutil.which("apt-cache") else ""
    lines = {line for line in listed.splitlines() if line.startswith("Description:")}
    if len(lines) < count:
        raise Absent("absent: Debian's package lists")
    texts = sorted(line.partition(" ")[2] for line in lines)
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:count]]


def _encoded(texts: list[str]) -> F32:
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


def encoded_once(name: str, texts: Callable[[], list[str]]) -> F32:
    """Unit vectors for some texts. Encoding is slow, so they are kept in a file of this name."""
    if not (kept := _KEPT / f"{name}.npy").exists():
        vectors = _encoded(texts())
        _KEPT.mkdir(exist_ok=True)
        np.save(kept, vectors)
    return np.load(kept)


def sentences(count: int = 10_000) -> F32:
    """Unit vectors for the descriptions of Debian's packages."""
    return encoded_once(f"sentences-{count}", lambda: _descriptions(count))
