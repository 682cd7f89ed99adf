"""A distance that rounding made negative counts as 0, wherever distances are given."""

import numpy as np
import pytest
from scipy import sparse

from fastclust import KMedoids, SpectralClustering, SubsetKMeans


@pytest.fixture(params=["float64", "float32", "widened"])
def table(request):
    rng = np.random.default_rng(0)
    U = (rng.normal(size=(3, 20)).repeat(20, axis=0) + rng.normal(0, 0.2, (60, 20))).astype(
        "f8" if request.param == "float64" else "f4"
    )
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    table = 1 - U @ U.T
    assert table.min() < 0
    return table.astype("f8") if request.param == "widened" else table


MODELS = {
    "medoids": lambda: KMedoids(3, metric="precomputed", random_state=0),
    "subset": lambda: SubsetKMeans(3, metric="precomputed", random_state=0),
    "spectral": lambda: SpectralClustering(
        3, affinity="precomputed_nearest_neighbors", random_state=0
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_matrix_gives_what_its_clipped_copy_gives(name, table):
    before, clipped = table.copy(), np.maximum(table, 0)
    model, expected = MODELS[name]().fit(table), MODELS[name]().fit(clipped)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.score_samples(table), expected.score_samples(clipped))
    row = table.min(axis=1).argmin()
    assert model.predict(table[[row]]) == model.labels_[row]
    np.testing.assert_array_equal(table, before)


def test_a_sparse_matrix_too(table):
    labels = MODELS["spectral"]().fit_predict(sparse.csr_array(table))
    assert sorted(np.bincount(labels)) == [20, 20, 20]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_function_too(dtype):
    U = np.random.default_rng(0).normal(size=(30, 7)).astype(dtype)
    U /= np.linalg.norm(U, axis=1, keepdims=True)
    model = KMedoids(30, metric=lambda a, b: 1 - a @ b, random_state=0).fit(U)
    assert model.transform(U).min() == 0


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e9])
@pytest.mark.parametrize("name", MODELS)
def test_a_truly_negative_distance_is_refused_even_beside_a_huge_one(name, unit, table):
    table[5, 7], table[0, 1] = -0.01, 1e15
    with pytest.raises(ValueError, match=r"Negative.* row 5, column 7"):
        MODELS[name]().fit(table * unit)


def test_degrees_near_the_equator_are_not_taken_for_radians():
    with pytest.raises(ValueError, match=r"longitude at row 0, column 1 is 103\.8"):
        KMedoids(1, metric="haversine").fit([[1.3, 103.8], [-1.29, 36.8]])
