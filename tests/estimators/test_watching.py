"""Prepared centres follow every change to a model."""

import copy
import gc
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.sparse import csr_array

import fastclust
from fastclust import KMeans, MiniBatchKMeans
from fastclust.estimators import watching
from fastclust.metrics.prepared.fingerprint import fingerprint_of
from reference import naive

X = np.random.default_rng(0).normal(size=(40, 5))


def assert_serves(model, centers):
    table = naive.distances(X, centers)
    for rows in (X, csr_array(X)):
        np.testing.assert_array_equal(model.predict(rows), table.argmin(axis=1))
        np.testing.assert_allclose(model.transform(rows), table, atol=1e-12)


@pytest.fixture
def model():
    model = KMeans.from_centers(X[:3])
    assert_serves(model, X[:3])
    return model


def test_a_write_through_the_attribute(model):
    model.cluster_centers_[:] = X[3:6]
    assert_serves(model, X[3:6])
    model.cluster_centers_ *= 2
    assert_serves(model, 2 * X[3:6])


@pytest.mark.parametrize("hold", [lambda a: a, lambda a: a[:], lambda a: np.asarray(a.data)])
def test_writes_through_something_held_across_calls(model, hold):
    held = hold(model.cluster_centers_)
    for start in (3, 6):
        assert_serves(model, held.copy())
        held[:] = X[start : start + 3]
    del held
    assert_serves(model, X[6:9])


def test_an_assigned_view_follows_its_base(model):
    base = X.copy()
    model.cluster_centers_ = base[:4]
    assert_serves(model, X[:4])
    base[:4] = X[4:8]
    assert_serves(model, X[4:8])


def test_a_write_through_a_shallow_copy_that_is_gone(model):
    copy.copy(model).cluster_centers_[:] = X[3:6]
    assert_serves(model, X[3:6])


def test_centres_of_any_form_and_bad_ones(model):
    for centers in (X[3:5].tolist(), X[:4].astype(int), X[:2].astype("e"), np.asfortranarray(X)):
        model.cluster_centers_ = centers
        assert_serves(model, np.array(centers, float))
    for centers, message in (X[:, :2], "5 columns"), (X[0], "shape"), (X * np.nan, "NaN"):
        model.cluster_centers_ = centers
        with pytest.raises(ValueError, match=message):
            model.predict(X)
    del model.cluster_centers_
    assert not hasattr(model, "cluster_centers_")


def test_parameters_and_the_threshold_take_effect_at_once(model):
    cosine = KMeans.from_centers(X[:3], metric="cosine")
    np.testing.assert_array_equal(
        model.set_params(metric="cosine").transform(X), cosine.transform(X)
    )
    assert_serves(model.set_params(metric="euclidean"), X[:3])
    model.threshold_ = 0.0
    assert model.predict(X[:5]).tolist() == [0, 1, 2, -1, -1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_further_fits(dtype):
    model = MiniBatchKMeans(3, random_state=0)
    for step, fit in enumerate([model.partial_fit, model.partial_fit, model.fit]):
        fit((X + step).astype(dtype))
        assert_serves(model, model.cluster_centers_.copy())


def test_copies_carry_nothing_prepared_and_go_their_own_way(model, tmp_path):
    assert pickle.dumps(model) == pickle.dumps(KMeans.from_centers(X[:3]))
    fastclust.save(model, tmp_path / "model.npz")
    pickled = [pickle.loads(pickle.dumps(model, protocol)) for protocol in (4, 5)]
    for twin in (*pickled, copy.deepcopy(model), fastclust.load(tmp_path / "model.npz")):
        assert_serves(twin, X[:3])
        twin.cluster_centers_[:] = X[3:6]
        assert_serves(twin, X[3:6])
    assert_serves(model, X[:3])


def test_what_was_prepared_goes_with_the_centres():
    model = KMeans.from_centers(X[:3])
    model.predict(X)
    key = id(model.cluster_centers_)
    assert key in watching._WATCHES
    del model
    gc.collect()
    assert key not in watching._WATCHES


def test_a_thread_sees_its_own_write_while_others_predict(model):
    def write():
        for step in range(300):
            model.cluster_centers_[0] = row = np.full(5, 10.0 + step)
            assert model.score_samples(row[None])[0] == 0

    def read():
        assert all(model.predict(X[1:3]).tolist() == [1, 2] for _ in range(600))

    with ThreadPoolExecutor(4) as pool:
        for job in [pool.submit(work) for work in (read, read, write, read)]:
            job.result()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_fingerprint_notices_signs_single_values_and_swaps(dtype):
    base = np.vstack([np.eye(7), np.zeros((2, 7))]).astype(dtype)
    variants = [base, -base, base[::-1], np.roll(base, 1, axis=0), base.reshape(7, 9)]
    for at in range(base.size):
        variants.append(changed := base.copy())
        changed.flat[at] = np.nextafter(changed.flat[at], dtype(2))
    assert len(set(map(fingerprint_of, variants))) == len(variants)
    assert fingerprint_of(base.copy()) == fingerprint_of(base)


def test_a_cosine_centre_that_is_set_to_zeros_is_refused():
    X = np.random.default_rng(0).normal(size=(50, 3))
    model = KMeans(4, metric="cosine", random_state=0).fit(X)
    model.cluster_centers_[2] = 0
    with pytest.raises(ValueError, match="Row 2"):
        model.transform(X)
