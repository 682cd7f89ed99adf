"""``n_clusters="auto"``, and ``n_outliers="auto"`` where it judges by density."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, f1_score

import fastclust
from bench import datasets
from bench.datasets import shapes
from bench.sections.choosing import with_junk
from fastclust import KernelKMeans, SpectralClustering
from fastclust.outliers import density

GROUPS = np.repeat([0, 1, 2], 100)
BY_DENSITY = pytest.mark.parametrize("estimator", [SpectralClustering, KernelKMeans])


def fit(X, sample_weight=None, **parameters):
    model = SpectralClustering("auto", random_state=0, **{"n_outliers": "auto"} | parameters)
    return model.fit(X, sample_weight=sample_weight)


def lattice_of_blobs(side):
    return make_blobs(60 * side**2, centers=7.0 * np.indices((side, side)).reshape(2, -1).T,
                      random_state=0)  # fmt: skip


@pytest.mark.parametrize(
    ("X", "y"),
    [
        make_moons(1000, noise=0.08, random_state=0),
        make_blobs(60, centers=[[0, 0], [9, 0], [0, 9]], random_state=0),
        make_blobs(2000, 40, centers=12, cluster_std=3, random_state=0),
        shapes.tiles(np.random.default_rng(0)),
        shapes.worms(np.random.default_rng(0)),
        lattice_of_blobs(8),
    ],
)
def test_it_finds_the_clusters_with_no_parameter(X, y):
    model = fit(X)
    assert model.n_clusters_ == y.max() + 1
    assert adjusted_rand_score(y, model.labels_) > 0.95
    assert (model.n_clusters, model.n_outliers) == ("auto", "auto")


@pytest.mark.parametrize("law", ["random", "standard_normal", "lognormal"])
@pytest.mark.parametrize("shape", [(300, 2), (3000, 2), (1000, 3), (500, 50)])
def test_data_without_clusters_gives_one(law, shape):
    model = fit(getattr(np.random.default_rng(1), law)(size=shape))
    assert model.n_clusters_ == 1
    assert model.n_outliers_ < (0.04 if law == "lognormal" else 0.02) * shape[0]


@pytest.mark.parametrize("n", [1, 2, 4, 11])
@pytest.mark.parametrize("step", [0.0, 1.0])
def test_a_few_even_rows_are_one_cluster(n, step):
    assert fit(step * np.arange(n)[:, None]).labels_.tolist() == [0] * n


def test_a_background_of_noise_is_left_out_and_new_rows_are_judged_alike(tmp_path):
    rng = np.random.default_rng(0)
    X, y = shapes.with_noise(rng, *shapes.worms(rng))
    model = fit(X)
    assert adjusted_rand_score(y[y >= 0], model.labels_[y >= 0]) > 0.98
    assert f1_score(y < 0, model.labels_ < 0) > 0.8
    assert model.n_outliers_ == (model.labels_ < 0).sum()
    np.testing.assert_array_equal(model.score_samples(X) < -model.threshold_, model.labels_ < 0)
    fastclust.save(model, tmp_path / "model")
    np.testing.assert_array_equal(fastclust.load(tmp_path / "model").predict(X), model.labels_)


def test_a_sparse_cluster_stays_while_denser_rows_beside_a_dense_one_go():
    rng = np.random.default_rng(0)
    strays = [[4.0, 0.0], [-3.0, 2.0], [0.0, -3.0]]
    X = np.vstack([rng.random((2000, 2)), 200 + 40 * rng.random((300, 2)), strays])
    assert fit(X).labels_.tolist() == [0] * 2000 + [1] * 300 + [-1] * 3


@BY_DENSITY
def test_clean_rings_lose_no_row(estimator):
    X, y = make_circles(1000, noise=0.04, factor=0.5, random_state=0)
    model = estimator(2, n_outliers="auto", random_state=0).fit(X)
    assert (model.n_outliers_, adjusted_rand_score(y, model.labels_)) == (0, 1)


@pytest.mark.parametrize("d", [2, 16])
@pytest.mark.parametrize("m", [4, 40, 400])
def test_far_junk_is_counted_and_is_no_cluster(d, m):
    model = fit(with_junk(datasets.planted(4000, d, 4).X, m))
    assert model.n_clusters_ == 4
    assert (model.labels_[4000:] == -1).all()
    assert model.n_outliers_ <= 1.1 * m + 4


@BY_DENSITY
@pytest.mark.filterwarnings("ignore:.*tight group")
def test_the_count_does_not_depend_on_the_order_or_the_seed(estimator):
    rng = np.random.default_rng(0)
    X, _ = shapes.with_noise(rng, *shapes.polygons(rng))
    models = (estimator(3, n_outliers="auto", random_state=seed) for seed in range(3))
    (count,) = {model.fit(rng.permutation(X)).n_outliers_ for model in models}
    assert count > 0


@pytest.mark.parametrize("d", [8, 300])
def test_many_rows_are_counted_against_some(d, monkeypatch):
    monkeypatch.setattr(density, "_SURVEYED_ROWS", 1000)
    X = with_junk(datasets.planted(4000, d, 3).X, 60)
    assert KernelKMeans(3, n_outliers="auto", n_landmarks=32).fit(X).n_outliers_ == 60


def test_weights_equal_repeats(three_groups):
    X = with_junk(three_groups, 5)
    weights = np.random.default_rng(0).integers(4, size=len(X))
    weighted, repeated = fit(X, weights), fit(X.repeat(weights, 0))
    assert weighted.n_outliers_ == repeated.n_outliers_ >= weights[300:].sum()
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))


@pytest.mark.parametrize(
    "affinity", ["nearest_neighbors", "rbf", "precomputed", "precomputed_nearest_neighbors"]
)
def test_every_graph_can_be_counted(affinity, three_groups):
    X = cdist(three_groups, three_groups) if "precomputed" in affinity else three_groups
    X = np.exp(-(X**2) / 4) if affinity == "precomputed" else X
    model = fit(X, n_outliers=0, affinity=affinity, gamma=0.25)
    assert adjusted_rand_score(GROUPS, model.labels_) == 1


def test_sparse_rows_give_what_dense_ones_give():
    X = with_junk(datasets.planted(400, 12, 3).X, 5)
    np.testing.assert_array_equal(fit(sparse.csr_array(X)).labels_, fit(X).labels_)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"n_components": 2}, "n_components"), ({"affinity": "precomputed"}, "needs features")],
)
def test_a_refused_fit_leaves_the_parameters(parameters, message):
    model = SpectralClustering("auto", n_outliers="auto", **parameters)
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4))
    assert (model.n_clusters, model.n_outliers) == ("auto", "auto")
