"""Each script in examples/ runs, draws its picture, and shows what the manual says it shows."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def outliers(plain, trimmed, **_):
    assert (plain.cluster_centers_[:, 0] > 16).sum() == 1
    assert (trimmed.labels_[1800:] == -1).all() and (trimmed.cluster_centers_[:, 0] < 11).all()


def two_algorithms(medians, subsets, **_):
    for models in medians, subsets:
        assert models[-1].inertia_ < models[0].inertia_
        assert not models[-1].guarantee_["applies"]


def segments(result, kind, **_):
    assert (result.labels[:10] == -1).all()
    assert np.mean(result.labels == kind) > 0.98


def codebook(recall, read, **_):
    assert recall[-1] > 0.95 and read[-1] < 0.25


def quantiser(errors, codes, **_):
    assert errors[0] < errors[1] < errors[2] < 0.2 and codes.dtype == np.uint8


def test_faiss_takes_the_quantisers_codebooks(tmp_path, monkeypatch):
    faiss = pytest.importorskip("faiss")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    found = runpy.run_path(str(ROOT / "examples/quantiser.py"))
    plt.close("all")
    quantiser = faiss.ProductQuantizer(64, len(found["codebooks"]), 8)
    faiss.copy_array_to_vector(found["codebooks"].ravel(), quantiser.centroids)
    np.testing.assert_array_equal(quantiser.decode(found["codes"]), found["decoded"])
    assert np.mean(quantiser.compute_codes(found["new"]) == found["codes"]) > 0.99  # but for ties


def large_file(model, **_):
    assert (model.labels_[::100] == -1).all()
    assert np.bincount(model.labels_ + 1).tolist() == [5000] + [99_000] * 5


def vector_index(read_for_90, best, neighbours, **_):
    assert best == neighbours[0, 0]
    assert read_for_90["index_centers"] < 0.5 * read_for_90["KMeans"]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    globals()[script.stem](**runpy.run_path(str(script), run_name="__main__"))
    plt.close("all")
    assert Path(f"{script.stem}.png").exists()
    assert f"(images/{script.stem}.png)" in (ROOT / "docs/examples.md").read_text("utf-8")
