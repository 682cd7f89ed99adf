"""Half precision is widened exactly, and never all at once in private memory."""

import tracemalloc

import numpy as np
import pytest

from fastclust import KMeans
from fastclust.data import as_data, as_matrix, memos, streamed
from fastclust.data.narrow import BFLOAT16, widened
from sources import mapped

BITS = np.arange(2**16, dtype=np.uint16).reshape(256, 256)


@pytest.mark.parametrize("view", [lambda A: A, np.transpose, lambda A: A[1::2, 3:]])
def test_every_float16_is_widened_as_numpy_does(view):
    halves = view(BITS.view(np.float16))
    expected, found = halves.astype(np.float32), widened(halves)
    np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


def test_bfloat16_is_the_upper_half_of_a_float32():
    values = np.array([[1.0, -0.375], [2.0**100, 0.0]], np.float32)
    bits = (values.view(np.uint32) >> 16).astype(np.uint16)
    np.testing.assert_array_equal(as_matrix(bits.view(BFLOAT16).T, "X"), values.T, strict=True)


@pytest.mark.parametrize("library", ["torch", "ml_dtypes", "numpy"])
def test_large_bfloat16_is_read_in_blocks(library):
    module, X = (
        pytest.importorskip(library),
        np.arange(5 * 2**20, dtype=np.float32).reshape(-1, 64) % 251,
    )
    narrow = {
        "torch": lambda: module.from_numpy(X).bfloat16(),
        "ml_dtypes": lambda: X.astype(module.bfloat16),
        "numpy": lambda: (X.view(np.uint32) >> 16).astype(np.uint16).view(BFLOAT16),
    }[library]()
    data = as_data(narrow)
    assert not data.resident and data.dtype == np.float32
    np.testing.assert_array_equal(data.take(np.array([7, 80_000])), X[[7, 80_000]])
    model = KMeans.from_centers(X[:3])
    np.testing.assert_array_equal(model.predict(narrow), model.predict(X))


@pytest.fixture
def half_map(tmp_path, monkeypatch):
    """A map of 8 MB, with the limits that depend on its size lowered to match."""
    for name in (
        "data.intake.BLOCK_BYTES",
        "data.streamed.BLOCK_BYTES",
        "engine.condensing._SMALL_COPY",
    ):
        monkeypatch.setattr(f"fastclust.{name}", 2**19)
    monkeypatch.setattr(streamed, "_MANY_VALUES", 0)
    monkeypatch.setattr(memos, "_LEAST", 0)
    rows = np.random.default_rng(0).standard_normal((16_000, 256), np.float32)
    return mapped(tmp_path / "X.npy", rows.astype(np.float16))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_fit_of_a_half_precision_map_takes_less_memory_than_the_file(half_map, metric):
    model = KMeans(64, metric=metric, effort=0.5, random_state=0)
    expected = model.fit(half_map.astype(np.float32)).inertia_
    tracemalloc.start()
    model.fit(half_map)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < half_map.nbytes
    assert model.inertia_ == pytest.approx(expected, rel=1e-3)


def test_memory_serves_where_there_is_no_temporary_folder(half_map, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    np.testing.assert_array_equal(as_data(half_map).all_rows(), half_map)
