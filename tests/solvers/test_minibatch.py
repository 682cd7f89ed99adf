import tracemalloc

import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench.datasets import planted
from fastclust import MiniBatchKMeans, trimmed_cost
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.solvers.lloyd import plus_plus_start
from fastclust.solvers.minibatch.fitting import Stopping, minibatch
from fastclust.solvers.minibatch.regrouping import _join
from fastclust.solvers.minibatch.seeding import Seeding


def stream(model, X, size):
    for start in range(0, len(X), size):
        model.partial_fit(X[start : start + size])
    return model


def test_steps_are_sculleys_running_means():
    rng = np.random.default_rng(0)
    centers, counts = rng.normal(size=(4, 3)), np.zeros(4)
    model = MiniBatchKMeans(4, init=centers.copy(), reassignment_ratio=0)
    for size in (30, 1, 7, 50):
        X, weights = rng.normal(size=(size, 3)), rng.uniform(0.1, 3, size)
        nearest = np.linalg.norm(X[:, None] - centers, axis=2).argmin(axis=1)
        for x, weight, j in zip(X, weights, nearest, strict=True):
            counts[j] += weight
            centers[j] += weight / counts[j] * (x - centers[j])
        model.partial_fit(X, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
        np.testing.assert_array_equal(model.labels_, model.predict(X))
        assert model.inertia_ == pytest.approx(trimmed_cost(X, centers, 0, sample_weight=weights))
    assert model.n_steps_ == 4


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("init", ["k-means++", "random", np.full((15, 3), 50.0)])
def test_no_cluster_is_empty(method, init):
    for seed in range(3):
        X = np.random.default_rng(seed).normal(size=(20, 3))
        model = getattr(MiniBatchKMeans(15, init=init, random_state=seed), method)(X)
        assert len(set(model.labels_)) == 15


def test_a_first_batch_of_duplicates_warns_and_later_rows_fill_the_clusters(three_groups):
    with pytest.warns(UserWarning, match="distinct"):
        model = MiniBatchKMeans(3, random_state=0).partial_fit(np.zeros((10, 2)))
    labels = model.partial_fit(three_groups).labels_
    assert adjusted_rand_score(np.arange(300) // 100, labels) == 1


@pytest.mark.parametrize("junk", [0, 1000])
def test_a_sorted_stream_is_as_good_as_a_shuffled_one(junk):
    data = planted(50_000, 4, 10, junk)
    place = np.where(data.labels < 0, np.arange(50_000) % 10, data.labels)
    X = data.X[np.argsort(place, kind="stable")]
    model = stream(MiniBatchKMeans(10, n_outliers=junk / 50_000, random_state=0), X, 1024)
    cost = trimmed_cost(X, model.cluster_centers_, junk)
    assert cost < 1.005 * trimmed_cost(X, data.centers, junk)


@pytest.mark.parametrize("size", [3, 200])
def test_junk_that_falls_unevenly_into_batches_does_no_harm(size):
    data = planted(3000, 3, 4, 60)
    X = np.where(data.labels[:, None] < 0, data.X * 1e9, data.X)
    model = MiniBatchKMeans(4, n_outliers=0.02, random_state=0).partial_fit(X[:300])
    stream(model, X[300:], size)
    assert trimmed_cost(X, model.cluster_centers_, 60) < 1.01 * trimmed_cost(X, data.centers, 60)


@pytest.mark.parametrize("seed", range(3))
def test_fit_on_large_data_is_unhurt_by_junk_and_reports_all_rows(seed):
    data = planted(30_000, 8, 12, 600, seed=seed)
    model = MiniBatchKMeans(12, n_outliers=0.02, random_state=seed).fit(data.X)
    assert adjusted_rand_score(data.labels, model.labels_) == 1
    assert model.inertia_ == pytest.approx(trimmed_cost(data.X, model.cluster_centers_, 600))


def test_a_lone_far_row_keeps_its_centre():
    X = np.vstack([planted(20_000, 2, 3).X, [[1e6, 1e6]]])
    model = MiniBatchKMeans(4, max_iter=3, max_no_improvement=None, random_state=0).fit(X)
    np.testing.assert_allclose(model.cluster_centers_[model.labels_[-1]], X[-1])


def test_a_starved_centre_is_reassigned_only_if_asked():
    X = np.repeat([0.0, 100.0, 200.0, -10.0], [3000, 3000, 3000, 10])[:, None]
    X = X + np.random.default_rng(0).normal(size=X.shape)
    init = [[0.0], [150.0], [-10.0]]
    moved, left = (
        MiniBatchKMeans(3, init=init, reassignment_ratio=ratio, random_state=0).fit(X)
        for ratio in (0.01, 0)
    )
    assert moved.inertia_ < 2 * len(X) and left.inertia_ > 1000 * len(X)


def test_stopping_rules():
    X = np.random.default_rng(0).normal(size=(2000, 2))
    endless = {"batch_size": 100, "max_iter": 4, "max_no_improvement": None, "random_state": 0}
    model = MiniBatchKMeans(3, **endless).fit(X)
    assert (model.n_steps_, model.n_iter_) == (80, 4)
    assert MiniBatchKMeans(3, **endless, tol=1.0).fit(X).n_steps_ == 1
    assert MiniBatchKMeans(3, **endless | {"max_no_improvement": 2}).fit(X).n_steps_ < 80


def test_storage_is_read_for_many_batches_at_once():
    class Elsewhere(InMemory):
        resident, reads = False, 0

        def take(self, rows):
            self.reads += 1
            return super().take(rows)

        def whole(self):
            raise AssertionError("asked for all rows at once")

    X = planted(20_000, 4, 5).X
    plan = Seeding(plus_plus_start, 1, 1000, True), Stopping(1, 0.0, np.inf), 200, 0.01
    far = Elsewhere(X)
    there, here = (
        minibatch(Problem(data, 5, 100.0), np.random.default_rng(0), *plan)
        for data in (far, InMemory(X))
    )
    np.testing.assert_array_equal(there.centers, here.centers)
    assert there.n_steps == 100 and far.reads <= 6


def test_partial_fit_continues_a_fit(three_groups):
    model = MiniBatchKMeans(1, random_state=0).fit(three_groups).partial_fit([[304.0, 304.0]])
    np.testing.assert_allclose(model.cluster_centers_[0], (three_groups.sum(axis=0) + 304) / 301)


def test_a_junk_row_right_after_a_fit_or_a_load_moves_no_centre(three_groups, tmp_path):
    model = MiniBatchKMeans(3, n_outliers=0.02, random_state=0).fit(three_groups)
    before = model.cluster_centers_.copy()
    fastclust.save(model, tmp_path / "model.npz")
    for each in (model, fastclust.load(tmp_path / "model.npz")):
        np.testing.assert_array_equal(each.partial_fit([[1e9, 1e9]]).cluster_centers_, before)
        assert (each.partial_fit([[0.5, 0.5]]).cluster_centers_ != before).any()


def test_without_labels(three_groups):
    model = MiniBatchKMeans(3, random_state=0).fit(three_groups)
    labels, cost = model.labels_, model.inertia_
    model.set_params(compute_labels=False)
    np.testing.assert_array_equal(model.fit_predict(three_groups), labels)
    assert not hasattr(model, "labels_") and model.inertia_ == cost


def test_a_bad_batch_is_refused_and_changes_nothing(three_groups):
    model = MiniBatchKMeans(3, random_state=0).partial_fit(three_groups)
    before = model.cluster_centers_.copy()
    for X, message in [([[1.0]], "features"), ([[0, np.nan]], "row 0"), ([[1e200, 0]], "overflow")]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(X)
    with pytest.raises(ValueError, match="n_clusters=4"):
        model.set_params(n_clusters=4).partial_fit(three_groups)
    np.testing.assert_array_equal(model.cluster_centers_, before)
    assert model.n_steps_ == 1


@pytest.mark.filterwarnings("ignore:.*tight group")
def test_a_repeated_code_takes_no_centre():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 2)) + rng.integers(6, size=(300, 1)) * [30, 0]
        X[:24] = 999_999_999
        assert (MiniBatchKMeans(6, n_outliers=24, random_state=seed).fit(X).labels_[:24] < 0).all()


def blobs(centers, n, rng, junk=0):
    """Rows around ``centers``, of which the first ``junk`` are scattered far away."""
    X = centers[rng.integers(len(centers), size=n)] + rng.normal(size=(n, centers.shape[1]))
    X[:junk] = rng.uniform(300, 3000, (junk, X.shape[1])) * rng.choice([-1, 1], X[:junk].shape)
    return X


def assert_fits(model, centers, rng, slack=1.05):
    X = blobs(centers, 3000, rng)
    assert trimmed_cost(X, model.cluster_centers_, 0) < slack * trimmed_cost(X, centers, 0)


@pytest.mark.parametrize(("k", "d"), [(3, 2), (6, 40)])
@pytest.mark.parametrize(("first", "size", "later"), [
    (0, 500, [15] * 5), (50, 500, [0] * 5), (15, 500, [100, 0, 1]), (0, 20, [0, 3, 0, 20, 1]),
    (0, 1, [1, 0, 1]),
])  # fmt: skip
def test_auto_leaves_out_each_batch_s_own_outliers(k, d, first, size, later):
    rng = np.random.default_rng(0)
    centers = 20 * np.eye(k, d)
    model = MiniBatchKMeans(k, n_outliers="auto", random_state=0)
    model.partial_fit(blobs(centers, 500, rng, first))
    for junk in later:
        model.partial_fit(blobs(centers, size, rng, junk))
        np.testing.assert_array_equal(model.labels_ < 0, np.arange(size) < junk)
        assert model.n_outliers_ == junk
    assert_fits(model, centers, rng)
    labels = model.predict(blobs(centers, 1000, rng, 10))
    assert (labels[:10] < 0).all() and (labels[10:] < 0).mean() < 0.02


@pytest.mark.parametrize("begin", ["fit", "from_centers"])
def test_auto_goes_on_from_a_model_without_a_stream(begin, tmp_path):
    rng, centers = np.random.default_rng(0), 20 * np.eye(3, 2)
    model = MiniBatchKMeans.from_centers(centers, n_outliers="auto")
    if begin == "fit":
        fastclust.save(model.fit(blobs(centers, 500, rng, 50)), tmp_path / "model.npz")
        model = fastclust.load(tmp_path / "model.npz")
    for junk in (15, 0, 40):
        labels = model.partial_fit(blobs(centers, 500, rng, junk)).labels_
        assert (labels[:junk] < 0).all() and (labels[junk:] < 0).sum() <= 2
    assert_fits(model, centers, rng)


@pytest.mark.parametrize("n_outliers", [0, "auto"])
@pytest.mark.parametrize("size", [32, 500])
@pytest.mark.parametrize("alone", [False, True])
def test_clusters_that_appear_later_get_centres(n_outliers, size, alone):
    rng, centers = np.random.default_rng(0), 12 * np.eye(6)
    model = MiniBatchKMeans(6, n_outliers=n_outliers, random_state=0)
    model.partial_fit(blobs(centers[:4], 500, rng))
    stream(model, blobs(centers[:4], 4000, rng), size)
    stream(model, blobs(centers[4 * alone :], 4000, rng), size)
    assert_fits(model, centers, rng)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("size", [1000, 100])
def test_a_young_stream_keeps_clean_new_rows(metric, size):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(60, 200))
    X, first = blobs(centers, 1000, rng), max(size, 500)
    model = MiniBatchKMeans(60, n_outliers=0.01, metric=metric, random_state=0)
    stream(model.partial_fit(X[:first]), X[first:], size)
    assert (model.predict(blobs(centers, 2000, rng)) < 0).mean() < 0.04


def test_a_steady_stream_is_seldom_regrouped(monkeypatch):
    def counted(*args):
        copies.append(args)
        return on_rows(*args)

    rng, copies, on_rows = np.random.default_rng(0), [], Problem.on_rows
    X = rng.normal(size=(10_000, 30))
    X[0] = 20  # its centre starves for ever
    model = MiniBatchKMeans(50, random_state=0).partial_fit(X[:400])
    monkeypatch.setattr(Problem, "on_rows", counted)
    stream(model, X[400:], 32)
    assert len(copies) < 15  # of 300 batches


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_batches_give_the_stream_of_dense_ones(dtype, offset):
    rng = np.random.default_rng(0)
    X = (rng.random((120, 300)) * (rng.random((120, 300)) < 0.05)).astype(dtype)
    X[:, 7], X[50], X[60] = offset if dtype is np.float64 else 0, X[49], X[0]
    weights = rng.integers(3, size=120)
    models = [MiniBatchKMeans(4, n_outliers=2, init=X[:4], reassignment_ratio=0) for _ in "ds"]
    for rows in (slice(0, 40), slice(40, 52), slice(52, 120)):
        for model, form in zip(models, (np.asarray, sparse.csr_array), strict=True):
            model.partial_fit(form(X[rows]), sample_weight=weights[rows])
        np.testing.assert_array_equal(models[0].labels_, models[1].labels_)
        assert models[0].inertia_ == pytest.approx(models[1].inertia_, rel=1e-5)
    np.testing.assert_allclose(*(model.cluster_centers_ for model in models), atol=1e-6)


def test_a_sparse_batch_needs_little_memory_beside_the_new_centres():
    X = sparse.random_array((400, 50_000), density=4e-4, format="csr", rng=0)
    model = MiniBatchKMeans(10, reassignment_ratio=0, random_state=0).partial_fit(X[:100])
    model.partial_fit(X[100:200])
    tracemalloc.start()
    model.partial_fit(X[200:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * model.cluster_centers_.nbytes


def test_batches_may_be_read_in_blocks(three_groups):
    here, there = (
        MiniBatchKMeans(3, n_outliers=4, init=three_groups[::100])
        .partial_fit(form(three_groups))
        .partial_fit(form(three_groups[::-2]))
        for form in (np.asarray, lambda X: da.from_array(X, (70, 2)))
    )
    np.testing.assert_allclose(here.cluster_centers_, there.cluster_centers_)
    np.testing.assert_array_equal(here.labels_, there.labels_.compute())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_centres_may_be_kept_or_changed_between_batches(dtype):
    model = MiniBatchKMeans(1).partial_fit(np.array([[2.0]], dtype))
    kept = model.cluster_centers_
    assert model.partial_fit(np.array([[4.0]], dtype)).cluster_centers_ == 3 and kept == 2
    model.cluster_centers_[0] = 9.0
    assert model.partial_fit(np.array([[0.0]], dtype)).cluster_centers_ == 6


def test_merges_are_the_cheapest_in_turn():
    rng = np.random.default_rng(0)
    centers, counts = rng.normal(size=(20, 3)), rng.integers(1, 30, 20).astype(float)
    clusters, total = list(zip(centers.copy(), counts.copy(), strict=True)), 0.0
    for _ in range(12):
        price, i, j = min(
            (a * b / (a + b) * np.square(x - y).sum(), i, j)
            for j, (y, b) in enumerate(clusters)
            for i, (x, a) in enumerate(clusters[:j])
        )
        (y, b), (x, a), total = clusters.pop(j), clusters[i], total + price
        clusters[i] = (a * x + b * y) / (a + b), a + b
    left, price = _join(centers, counts, 12)
    assert price == pytest.approx(total)
    np.testing.assert_allclose(centers[left], [center for center, _ in clusters])


@pytest.mark.parametrize("shape", [0.5, 0.3])
def test_heavy_tails_cost_little_more_than_a_full_fit(shape):
    rng = np.random.default_rng(4)
    X, weights = rng.pareto(shape, (20_000, 2)), 10 ** rng.uniform(-3, 3, 20_000)
    ours, full, theirs = (
        kind(100, random_state=0).fit(X, sample_weight=weights).inertia_
        for kind in (MiniBatchKMeans, fastclust.KMeans, cluster.MiniBatchKMeans)
    )
    assert ours < min(theirs, 1.5 * full)
