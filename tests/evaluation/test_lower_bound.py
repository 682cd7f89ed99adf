import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

from bench.datasets import graph_distances, known, planted
from fastclust import KernelKMeans, KMeans, KMedian, KMedoids, SubsetKMeans, load, lower_bound, save
from fastclust_kernels.arrays import frozen
from fastclust_kernels.discrete.spatial_bound import bound_boxes
from reference.brute import best_columns, instance, relaxed_optimum


@pytest.mark.parametrize("seed", range(36))
def test_medoid_bound_reaches_the_linear_programme_and_never_passes_the_optimum(seed):
    (X, weights), k, m = instance(seed, 18), 1 + seed % 4, seed % 5
    D = cdist(X, X, "cityblock") if seed < 18 else np.random.default_rng(seed).random((18, 18))
    model = SubsetKMeans(
        k, n_outliers=m, metric="precomputed", n_candidates=k, polish=False, random_state=seed
    ).fit(D, sample_weight=weights)
    posed = D[:, weights > 0] ** 2, k, weights, m
    best = best_columns(*posed)
    assert 0 <= lower_bound(model, D, weights, budget=3) <= best
    assert 0.99 * relaxed_optimum(*posed) <= lower_bound(model, D, weights) <= best


@pytest.mark.parametrize("power", [1, 2])
def test_a_box_bounds_every_point_in_it_and_a_point_is_exact(power):
    rng = np.random.default_rng(0)
    X, weights, prices = rng.random((40, 3)), rng.random(40), 0.4 * rng.random(40)
    lows = rng.random((200, 3))
    highs = lows + rng.random((200, 3)) * np.linspace(0, 0.7, 200)[:, None] ** 2
    found, peaks = np.empty(200), np.empty((200, 3))
    bound_boxes(frozen(X), frozen(weights), prices, power, lows, highs, found, peaks)
    inside = [lows + (highs - lows) * rng.random((200, 3)) for _ in range(30)]
    values = np.max([np.maximum(prices - cdist(c, X) ** power, 0) @ weights for c in inside], 0)
    assert (values <= found + 1e-12).all()
    assert found[:20] == pytest.approx(values[:20], abs=0.02)
    assert found[0] == pytest.approx(values[0])


@pytest.mark.parametrize(
    ("estimator", "d", "share"),
    [
        (KMeans, 2, 0.99),
        (KMedian, 2, 0.99),
        (KMeans, 12, 0.995),
        (KMedian, 12, 0.7),
        (KMedoids, 12, 0.995),
    ],
)
def test_certifies_planted_clusters(estimator, d, share):
    X = planted(300, d, 4, 6).X
    model = estimator(4, n_outliers=6, random_state=0).fit(X)
    assert share * model.inertia_ <= lower_bound(model, X, budget=400) <= model.inertia_


@pytest.mark.parametrize("estimator", [KMeans, KMedoids])
@pytest.mark.parametrize(("k", "m", "far"), [(3, 1, 1e200), (4, 0, 1e15)])
def test_an_extreme_row_does_not_spoil_the_bound(three_groups, estimator, k, m, far):
    X = np.vstack([three_groups[::3], [[far, far]]])
    model = estimator(k, n_outliers=m, random_state=0).fit(X)
    assert 0.9 * model.inertia_ <= lower_bound(model, X, budget=300) <= model.inertia_


def test_published_optima(shared_data):
    for file, k, _, value in known("kmedian_graph")[:6]:
        D = graph_distances(file)
        model = KMedoids(k, metric="precomputed", random_state=0).fit(D)
        assert 0.99 * value <= lower_bound(model, D) <= value


def test_refusals(three_groups):
    weights = np.full(300, 0.5)
    model = KMeans(3, random_state=0).fit(three_groups, sample_weight=weights)
    with pytest.raises(ValueError, match="sample_weight must be the ones"):
        lower_bound(model, three_groups)
    with pytest.raises(ValueError, match="budget"):
        lower_bound(model, three_groups, weights, budget=0)
    for confidence in (0, 1.5, np.nan):
        with pytest.raises(ValueError, match="confidence"):
            lower_bound(model, three_groups, weights, confidence=confidence)
    with pytest.raises(TypeError, match="confidence"):
        lower_bound(model, three_groups, weights, confidence="0.9")
    with pytest.raises(TypeError, match="dense X"):
        lower_bound(model, csr_array(three_groups), weights)
    with pytest.raises(NotFittedError):
        lower_bound(KMeans(3), three_groups)
    with pytest.raises(TypeError, match="model"):
        lower_bound(KernelKMeans(3), three_groups)


class _Unreadable:
    shape, dtype = (10**7, 16), np.dtype(np.float32)

    def __getitem__(self, rows):
        raise AssertionError("no row may be read")


def test_hours_of_work_are_refused_before_any_row_is_read():
    model = KMeans.from_centers(np.eye(10, 16))
    with pytest.raises(ValueError, match=r"hours.*Pass confidence=0\.999"):
        lower_bound(model, _Unreadable())


def test_a_loaded_model_gets_the_same_bound(three_groups, tmp_path):
    model = KMedoids(3, n_outliers=3, random_state=0).fit(three_groups)
    save(model, tmp_path / "model.npz")
    assert lower_bound(load(tmp_path / "model.npz"), three_groups) == lower_bound(
        model, three_groups
    )
