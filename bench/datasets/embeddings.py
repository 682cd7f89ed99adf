"""Real vectors of hundreds of columns, from public models on the Hugging Face Hub.

They are downloaded on first use. A word-embedding matrix needs no inference.
"""

import functools
import shutil
import subprocess
from pathlib import Path

import numpy as np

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


def _descriptions(count: int) -> list[str]:
    """One-line descriptions of the packages that this machine's ``apt`` knows of."""
    listed = subprocess.getoutput("apt-cache dumpavail") if shutil.which("apt-cache") else ""
    lines = {line for line in listed.splitlines() if line.startswith("Description:")}
    if len(lines) < count:
        raise Absent("absent: Debian's package lists")
    texts = sorted(line.partition(" ")[2] for line in lines)
    return [texts[i] for i in np.random.default_rng(0).permutation(len(texts))[:count]]


def sentences(count: int = 10_000) -> F32:
    """Unit vectors for the descriptions of Debian's packages."""
    if not (kept := _KEPT / f"sentences-{count}.npy").exists():
        tokenizer = need("tokenizers").Tokenizer.from_file(_download(_ENCODER, "tokenizer.json"))
        tokenizer.padding = None
        encoder = need("onnxruntime").InferenceSession(_download(_ENCODER, "onnx/model.onnx"))
        vectors = []
        for encoded in tokenizer.compile().encode_batch(_descriptions(count)):
            ids = np.array([encoded.ids])
            inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
            vectors.append(encoder.run(None, inputs)[0][0].mean(axis=0))
        _KEPT.mkdir(exist_ok=True)
        np.save(kept, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    return np.load(kept)
