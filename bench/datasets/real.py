"""Real inputs of three kinds, narrow, wide and sparse, that need no folder of data."""

import functools
import sysconfig
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import csr_array
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.text import TfidfVectorizer

from bench.datasets.embeddings import word_vectors
from fastclust_kernels.arrays import F32

_NOT_THE_LIBRARY = {"site-packages", "test", "tests", "idle_test"}


@functools.cache
def patches() -> F32:
    """All 2 x 2 patches of scikit-learn's two photographs: 544,428 x 12."""
    windows = [sliding_window_view(image, (2, 2, 3)) for image in load_sample_images().images]
    return np.vstack([window.reshape(-1, 12) for window in windows]).astype(np.float32)


@functools.cache
def words() -> F32:
    """The word vectors of ``intfloat/e5-small-v2``: 30,522 x 384."""
    return word_vectors("E5")


@functools.cache
def paragraphs() -> csr_array:
    """TF-IDF of the paragraphs of Python's own library: about 48,000 x 20,000, by its version."""
    library, texts = Path(sysconfig.get_path("stdlib")), []
    for path in sorted(library.rglob("*.py")):
        if _NOT_THE_LIBRARY.isdisjoint(path.relative_to(library).parts):
            texts += path.read_text(encoding="utf-8", errors="replace").split("\n\n")
    X = csr_array(TfidfVectorizer(min_df=2).fit_transform(texts))
    X.sort_indices()
    return X[np.diff(X.indptr) >= 3]
