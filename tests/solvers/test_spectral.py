import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import kneighbors_graph

from bench import datasets
from bench.datasets import shapes
from bench.sections.shapes import METHODS, rand_index
from fastclust import SpectralClustering
from fastclust.support import limits

GROUPS = np.repeat([0, 1, 2], 100)


def fit(X, k=3, sample_weight=None, **parameters):
    return SpectralClustering(k, random_state=0, **parameters).fit(X, sample_weight=sample_weight)


def same(labels, truth):
    return adjusted_rand_score(truth, labels) == 1 and ((labels < 0) == (truth < 0)).all()


def given_as(affinity, rows, training):
    distances = cdist(rows, training)
    forms = {"precomputed": np.exp(-(distances**2) / 4), "precomputed_nearest_neighbors": distances}
    return forms.get(affinity, rows)


def test_public_shapes(shared_data):
    method = METHODS["SpectralClustering"]
    scores = [rand_index(method, X, y) for X, y in shapes.public_sets().values()]
    assert len(scores) == 12
    assert np.mean(scores) >= 0.85


def test_generated_shapes_in_noise():
    rng, method = np.random.default_rng(7), METHODS["SpectralClustering"]
    sets = [shapes.with_noise(rng, *make(rng)) for make in shapes.TUNED_ON + shapes.HELD_OUT]
    assert np.mean([rand_index(method, X, y) for X, y in sets]) >= 0.85


@pytest.mark.parametrize("seed", range(4))
def test_finds_the_least_normalised_cut_of_a_small_graph(seed):
    rng = np.random.default_rng(seed)
    side = rng.permutation(10) < 4
    A = np.triu(rng.uniform(0.3, 1, (10, 10)) * np.where(side == side[:, None], 1, 0.2), 1)
    A += A.T
    cuts = [np.array(bits) for bits in itertools.product([False, True], repeat=10)][1:-1]
    best = min(cuts, key=lambda s: A[s][:, ~s].sum() * (1 / A[s].sum() + 1 / A[~s].sum()))
    assert same(fit(A, 2, affinity="precomputed").labels_, best.astype(int))


@pytest.mark.parametrize(
    "affinity",
    [
        "auto",
        "nearest_neighbors",
        "rbf",
        "laplacian",
        "precomputed",
        "precomputed_nearest_neighbors",
    ],
)
def test_each_affinity_drops_junk_and_predicts(three_groups, affinity):
    junk = np.random.default_rng(1).uniform(-900, 900, (6, 2))
    X, truth = np.vstack([three_groups, junk]), np.append(GROUPS, [-1] * 6)
    given = given_as(affinity, X, X)
    model = fit(given, affinity=affinity, n_outliers=0.02)
    assert same(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(given), model.labels_)
    assert set(np.argsort(model.score_samples(given))[:6]) == set(range(300, 306))
    new = given_as(affinity, np.array([[0.1, 0], [10, 0.1], [0, 10.1], [50, 50]]), X)
    np.testing.assert_array_equal(model.predict(new), model.labels_[[0, 100, 200, 300]])


@pytest.mark.parametrize(
    ("method", "n_components"), [("kmeans", 4), ("discretize", None), ("cluster_qr", 3)]
)
def test_each_assignment_cuts_a_connected_graph(three_groups, method, n_components):
    model = fit(three_groups, gamma=0.1, assign_labels=method, n_components=n_components)
    assert model.n_connected_components_ == 1
    assert adjusted_rand_score(GROUPS, model.labels_) > 0.97


def test_the_plain_graph_is_scikit_learns(three_groups):
    listed = kneighbors_graph(three_groups, 7).toarray()
    for X, affinity in (
        (three_groups, "nearest_neighbors"),
        (
            kneighbors_graph(three_groups, 12, mode="distance", include_self=True),
            "precomputed_nearest_neighbors",
        ),
    ):
        graph = fit(X, affinity=affinity, n_neighbors=8).affinity_matrix_
        np.testing.assert_array_equal(graph.toarray(), (listed + listed.T) / 2)


def test_outliers_leave_no_trace_in_the_graph(three_groups):
    X = np.vstack([three_groups, [[5.0, 5.0], [1e300, 0.0]]])
    graph = fit(X, n_outliers=2).affinity_matrix_.toarray()
    np.testing.assert_array_equal(graph[:300, :300], fit(three_groups).affinity_matrix_.toarray())
    assert not graph[300:].any()


@pytest.mark.filterwarnings("ignore:.*tight group")
@pytest.mark.parametrize("junk", ["far", "clumped", "one clump", "one value"])
def test_two_percent_of_junk(junk):
    X, _, truth = datasets.planted(2000, 4, 5, 40, junk if junk == "clumped" else "far")
    if junk.startswith("one"):
        X[truth < 0] = 9999 + (junk == "one clump") * np.random.default_rng(0).normal(
            0, 0.1, (40, 4)
        )
    model = fit(X, 5, n_outliers=0.02)
    assert same(model.labels_, truth)
    np.testing.assert_array_equal(model.predict(X), model.labels_)


def test_spare_components_join_their_nearest():
    X, y = make_blobs(240, centers=[[0, 0], [30, 0], [500, 0], [530, 0]], random_state=0)
    with pytest.warns(UserWarning, match="4 parts"):
        assert same(fit(X, 2).labels_, y // 2)


def test_spare_components_of_a_sparse_matrix_join_the_smallest():
    A = sparse.block_diag([np.ones((n, n)) for n in (5, 1, 9, 7, 1)], "coo")
    with pytest.warns(UserWarning, match="5 parts"):
        labels = fit(A, affinity="precomputed").labels_
    assert same(labels, np.repeat([2, 2, 0, 1, 2], [5, 1, 9, 7, 1]))


def test_fewer_components_than_clusters():
    X, y = make_blobs(600, centers=[[0, 0], [5.5, 0], [500, 0]], random_state=0)
    model = fit(X)
    assert model.n_connected_components_ == 2
    assert adjusted_rand_score(y, model.labels_) > 0.97


def test_a_remote_row_takes_only_a_spare_cluster(three_groups):
    X = np.vstack([three_groups, [1e15, 1e15]])
    assert same(fit(X, 4).labels_, np.append(GROUPS, 3))
    assert same(fit(X, 3).labels_[:300], GROUPS)


def test_rounded_rows_do_not_fall_into_cliques():
    X, y = make_blobs(6000, centers=[[0, 0], [8, 0], [0, 8]], random_state=0)
    assert adjusted_rand_score(y, fit(X.round()).labels_) > 0.99


def test_a_repeated_row_can_be_a_cluster(three_groups):
    X = np.vstack([three_groups[:200], np.tile([0.0, 10.0], (100, 1))])
    assert same(fit(X).labels_, GROUPS)


def test_weights_equal_repeats():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(200, 2)), rng.integers(4, size=200)
    weighted, repeated = fit(X, 3, weights, n_outliers=9), fit(X.repeat(weights, 0), n_outliers=9)
    assert weighted.threshold_ == repeated.threshold_
    np.testing.assert_array_equal(weighted.labels_, repeated.predict(X))


def test_a_refit_forgets_the_rows_before(three_groups):
    model = fit(three_groups)
    model.predict(three_groups)
    moved = three_groups[::-1] + 5
    np.testing.assert_array_equal(model.fit(moved).predict(moved), model.labels_)


def test_all_pairs_are_refused_beyond_memory(monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 8e9)
    with pytest.raises(ValueError, match=r"640\.0 GB.*default affinity"):
        fit(np.zeros((100_000, 1)), affinity="rbf")


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"affinity": "near"}, np.eye(4), "affinity must be one of"),
        ({"n_neighbors": 1}, np.eye(4), "n_neighbors"),
        ({"gamma": 0}, np.eye(4), "gamma"),
        ({"n_components": 5}, np.eye(4), "n_components"),
        ({"n_components": 2, "assign_labels": "cluster_qr"}, np.eye(4), "n_components"),
        ({"affinity": "linear"}, np.eye(4) - 0.5 * np.eye(4, k=1), "negative"),
        ({"affinity": "precomputed"}, np.ones((4, 5)), "square"),
        ({"affinity": "precomputed"}, -np.eye(4, k=2), "row 0, column 2"),
        ({"affinity": "precomputed"}, sparse.eye_array(4, k=-2) * np.nan, "row 2, column 0"),
    ],
)
def test_bad_input_is_named(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **parameters)


@pytest.mark.parametrize("columns", [32, 64])
def test_wide_rows_are_not_cut_by_splitting_off_a_pair(columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, columns)) * rng.choice([1, 3], (600, 1))
    assert np.bincount(fit(X, 2).labels_).min() > 100
