import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench.datasets import planted
from fastclust import MiniBatchKMeans, trimmed_cost
from fastclust.data import InMemory
from fastclust.engine.problem import Problem
from fastclust.solvers.lloyd import plus_plus_start
from fastclust.solvers.minibatch import Seeding, Stopping, minibatch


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
