import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from bench import datasets
from bench.datasets import shapes
from bench.sections.shapes import METHODS, rand_index
from fastclust import KernelKMeans, KMeans
from fastclust.metrics.kernel_functions import KernelFunction, squared_distances
from fastclust.solvers.kernel import solver
from fastclust.solvers.kernel.gamma import _narrowing_products
from fastclust.support import limits


def fit(X, k=3, sample_weight=None, **parameters):
    return KernelKMeans(k, random_state=0, **parameters).fit(X, sample_weight=sample_weight)


def textbook(K, labels, weights, k, m):
    """Iterate on the kernel matrix alone. Return labels, cost and the centres' coefficients."""
    while True:
        A = np.array([weights * (labels == j) for j in range(k)])
        A /= A.sum(axis=1, keepdims=True)
        squares = K.diagonal()[:, None] - 2 * K @ A.T + np.diag(A @ K @ A.T)
        before, labels, least = labels, squares.argmin(axis=1), squares.min(axis=1)
        labels[np.argsort(least)[len(K) - m :]] = -1
        if np.array_equal(before, labels):
            return labels, (weights * least)[labels >= 0].sum(), A


@pytest.mark.parametrize(("n", "count", "d"), [(1, 1, 1), (47, 16, 3), (50, 17, 20), (100, 33, 2)])
def test_tables_equal_numpy(n, count, d):
    rng = np.random.default_rng(n)
    X, Y = rng.normal(size=(n, d)), rng.normal(size=(count, d))
    far = cdist(X + 1e9, Y + 1e9, "sqeuclidean")
    np.testing.assert_allclose(squared_distances(X + 1e9, Y + 1e9), far, rtol=1e-13)
    products = KernelFunction("polynomial", 1.0, 1, 0.0).table(X, Y)
    np.testing.assert_allclose(products, X @ Y.T, atol=1e-13)


@pytest.mark.parametrize(
    ("kernel", "d"), [("rbf", 3), ("rbf", 20), ("polynomial", 3), ("linear", 3), ("precomputed", 3)]
)
@pytest.mark.parametrize("m", [0, 7])
def test_equals_the_textbook_method(kernel, d, m):
    rng = np.random.default_rng(m)
    X, start = rng.normal(size=(150, 3)), rng.integers(3, size=150)
    weights = np.ones(150) if m else rng.uniform(0.5, 2, 150)
    name = "laplacian" if kernel == "precomputed" else kernel
    both = np.vstack([X, rng.normal(0, 2, (20, 3))])
    both = np.hstack([both, rng.normal(0, 0.1, (170, d - 3))])
    K = pairwise_kernels(both, metric=name, filter_params=True, gamma=0.3)
    given = K[:, :150] if kernel == "precomputed" else both
    labels, cost, A = textbook(K[:150, :150], start, weights, 3, m)
    model = fit(given[:150], 3, weights, kernel=kernel, gamma=0.3, init=start, tol=0, n_outliers=m)
    np.testing.assert_array_equal(model.labels_, labels)
    np.testing.assert_array_equal(model.predict(given[:150]), labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-8)
    squares = K.diagonal()[:, None] - 2 * K[:, :150] @ A.T + np.diag(A @ K[:150, :150] @ A.T)
    np.testing.assert_allclose(model.transform(given) ** 2, squares, rtol=1e-5)


@pytest.mark.parametrize("m", [0, 10])
def test_a_linear_kernel_is_kmeans(m):
    X = np.random.default_rng(0).normal(size=(400, 5))
    plain = KMeans(6, init=X[:6], n_outliers=m).fit(X)
    for rows, kernel in ((X, "linear"), (X @ X.T, "precomputed")):
        model = fit(rows, 6, kernel=kernel, init=rows[:6], n_outliers=m, tol=0)
        np.testing.assert_array_equal(model.labels_, plain.labels_)
        assert model.inertia_ == pytest.approx(plain.inertia_, rel=1e-9)


def test_few_landmarks_give_true_distances_to_centres_in_their_span():
    X = np.random.default_rng(0).normal(size=(300, 4))
    model = fit(X, gamma=0.2, n_landmarks=12, tol=0)
    Z = X[model.landmark_indices_]
    means = [rbf_kernel(X[model.labels_ == j], Z, 0.2).mean(axis=0) for j in range(3)]
    B = np.linalg.solve(rbf_kernel(Z, Z, 0.2), np.transpose(means))
    squares = 1 - 2 * rbf_kernel(X, Z, 0.2) @ B + np.diag(means @ B)
    assert len(Z) == 12
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum())
    np.testing.assert_allclose(model.transform(X) ** 2, squares)


def test_too_few_landmarks_still_end():
    X = 100.0 * np.arange(30)[:, None]
    with pytest.warns(UserWarning, match="Only 2 of"):
        fit(X, 5, gamma=1.0, n_landmarks=1, init="random")


@pytest.mark.parametrize(("n", "d"), [(300, 2), (3000, 2), (3000, 16)])
@pytest.mark.parametrize("kernel", ["rbf", "polynomial"])
def test_two_percent_of_junk(n, d, kernel):
    X, _, truth = datasets.planted(n, d, 4, n // 50, imbalance=5)
    model = fit(X, 4, kernel=kernel, degree=2, n_outliers=0.02)
    np.testing.assert_array_equal(model.labels_ < 0, truth < 0)
    assert adjusted_rand_score(truth, model.labels_) > 0.97
    last = int(np.where(truth < 0, np.inf, model.score_samples(X)).argmin())
    assert model.predict(X[last : last + 1]) == model.labels_[last]


@pytest.mark.parametrize(("n", "scale"), [(300, 1e-6), (300, 1e6), (12_000, 1)])
def test_the_width_follows_the_data(n, scale):
    X, y = make_circles(n, noise=0.05, factor=0.5, random_state=0)
    assert adjusted_rand_score(y, fit(X * scale, 2).labels_) > 0.99


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_precomputed_kernel_gets_a_spectral_start(dtype):
    X, y = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    K = rbf_kernel(X, gamma=40).astype(dtype)
    assert adjusted_rand_score(y, fit(K, 2, kernel="precomputed").labels_) > 0.97


def test_a_row_that_overflows_the_kernel_is_an_outlier(three_groups):
    model = fit(np.vstack([three_groups, [1e200, 1e200]]), kernel="poly", gamma=0.01, n_outliers=1)
    assert model.labels_[-1] == -1
    assert model.inertia_ == pytest.approx(
        fit(three_groups, kernel="poly", gamma=0.01).inertia_, rel=0.01
    )


def test_all_pairs_are_refused_beyond_memory(monkeypatch):
    monkeypatch.setattr(limits, "memory_limit", lambda: 8e9)
    with pytest.raises(ValueError, match=r"GB.*Lower n_landmarks"):
        fit(np.zeros((100_000, 1)), n_landmarks=100_000)


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"kernel": "sigmoid"}, np.eye(4), "kernel must be one of"),
        ({"gamma": -1}, np.eye(4), "gamma"),
        ({"coef0": -1}, np.eye(4), "coef0"),
        ({"n_landmarks": 0}, np.eye(4), "n_landmarks"),
        ({"init": [0, 1, 2, 3]}, np.eye(4), "init as labels"),
        ({"init": np.eye(2)}, np.eye(4), "init has shape"),
        ({"kernel": "precomputed"}, np.ones((4, 5)), "square"),
        ({"kernel": "precomputed", "n_outliers": "auto"}, np.eye(4), "needs features"),
        ({"kernel": "precomputed"}, np.tri(4), "symmetric"),
        ({"kernel": "precomputed"}, 1 - np.eye(4), "semi-definite"),
    ],
)
def test_bad_input_is_named(parameters, X, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **parameters)


def test_nested_outlines_in_noise_do_not_slip():
    for X, y in shapes.draws(shapes.polygons):
        assert rand_index(METHODS["KernelKMeans"], X, y) > 0.97


@pytest.mark.parametrize("m", [0, 45])
def test_rows_without_near_neighbours_get_a_wide_kernel_and_true_distances(m):
    X, y = make_blobs(2500, 64, centers=8, cluster_std=7, random_state=0)
    model = fit(X, 8, n_outliers=m, n_landmarks=100, tol=0)
    kept = model.labels_ >= 0
    assert adjusted_rand_score(y[kept], model.labels_[kept]) > 0.99
    assert model.gamma_ == pytest.approx(1 / X.var(axis=0).sum(), rel=0.1)
    Z = X[model.landmark_indices_]
    K = rbf_kernel(X, Z, model.gamma_)
    means = np.array([K[model.labels_ == j].mean(axis=0) for j in range(8)])
    B = np.linalg.solve(rbf_kernel(Z, Z, model.gamma_), means.T)
    np.testing.assert_allclose(model.transform(X) ** 2, 1 - 2 * K @ B + np.diag(means @ B), 1e-5)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    last = int(np.where(kept, model.score_samples(X), np.inf).argmin())
    assert model.predict(X[last : last + 1]) == model.labels_[last]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("m", "gamma"), [(0, None), (12, None), (12, 1e-9)])
def test_no_single_move_improves_an_exact_fit_of_rows_without_near_neighbours(dtype, m, gamma):
    rng = np.random.default_rng(m)
    X, weights = (
        rng.normal(50, size=(600, 40)).astype(dtype),
        rng.integers(1, 3, 600) ** float(not m),
    )
    model = fit(X, 5, weights, n_outliers=m, gamma=gamma)
    K = np.expm1(-model.gamma_ * cdist(X, X, "sqeuclidean"))
    labels, cost, A = textbook(K, model.labels_.copy(), weights, 5, m)
    np.testing.assert_array_equal(model.labels_, labels)
    assert model.inertia_ == pytest.approx(cost, rel=1e-6)
    squares, kept = np.diag(A @ K @ A.T) - 2 * K @ A.T, labels >= 0
    np.testing.assert_allclose(model.transform(X) ** 2, squares, rtol=1e-5)
    sizes, own = np.bincount(labels[kept], weights[kept]), labels[:, None] == np.arange(5)
    prices = squares * sizes / (sizes + np.where(own, -1, 1) * weights[:, None])
    assert (prices[own] <= prices[kept].min(axis=1) * (1 + 1e-5)).all()
    np.testing.assert_array_equal(model.predict(X)[kept], labels[kept])
    assert model._basis.shape == (5, 600 - m)


@pytest.mark.parametrize("m", [0, 20])
def test_narrow_rows_under_a_narrow_kernel_fit_as_their_coordinates_would(m, monkeypatch):
    X, new = np.split(make_blobs(1000, 4, centers=4, cluster_std=2, random_state=m)[0], [700])
    on_matrix = fit(X, 4, n_outliers=m, gamma=0.1, tol=0)
    monkeypatch.setattr(solver, "are_independent", lambda *_: False)
    mapped = fit(X, 4, n_outliers=m, gamma=0.1, tol=0)
    assert len(on_matrix._basis) == 4 and len(mapped._basis) == 700
    np.testing.assert_array_equal(on_matrix.labels_, mapped.labels_)
    np.testing.assert_allclose(on_matrix.transform(new), mapped.transform(new), rtol=1e-6)
    assert on_matrix.threshold_ == pytest.approx(mapped.threshold_, rel=1e-3)


def test_rows_that_span_each_other_keep_few_landmarks():
    X, _ = make_circles(1500, noise=0.03, factor=0.4, random_state=0)
    assert len(fit(X, 2).landmark_indices_) < 750


def test_wide_rows_with_too_few_distinct_ones_or_a_start_that_lacks_a_cluster():
    X = np.random.default_rng(0).normal(size=(60, 20))
    assert len(set(fit(X, 4, init=np.arange(60) % 2).labels_)) == 4
    with pytest.warns(UserWarning, match="Only 3 of"):
        model = fit(X[:3].repeat(50, axis=0), 5)
    assert model.inertia_ == pytest.approx(0, abs=1e-9) and set(model.labels_) == {0, 1, 2}


def test_float32_values_change_no_label_even_between_two_centres():
    X, _ = make_blobs(900, 64, centers=2, cluster_std=9, random_state=0)
    model = fit(X.astype(np.float32), 2, n_landmarks=100)
    a, b = (X[model.labels_ == j].mean(axis=0) for j in range(2))
    for _ in range(30):
        middle = (a + b) / 2
        a, b = (a, middle) if model.predict([middle])[0] else (middle, b)
    rows = (a + np.random.default_rng(0).normal(0, 1e-6, (300, 64))).astype(np.float32)
    full = model._feature_map().coordinates(rows)
    np.testing.assert_array_equal(model.predict(rows), cdist(full, model._means).argmin(axis=1))


def test_shapes_among_many_columns_keep_their_spectral_start():
    X, y = make_circles(600, noise=0.03, factor=0.5, random_state=0)
    X = np.hstack([X, np.random.default_rng(0).normal(0, 0.02, (600, 30))])
    assert adjusted_rand_score(y, fit(X, 2).labels_) > 0.99


def test_a_refit_forgets_the_centres_before(three_groups):
    model = fit(three_groups)
    model.predict(three_groups)
    moved = three_groups[::-1] + 5
    np.testing.assert_array_equal(model.fit(moved).predict(moved), model.labels_)


def wide_groups(spread):
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=600)
    return rng.normal(size=(4, 32))[groups] + spread * rng.normal(size=(600, 32)), groups


@pytest.mark.parametrize("m", [0, 6])
@pytest.mark.parametrize("far", [10, 1e6])
def test_far_wide_rows_take_no_centre_since_the_kernel_caps_their_cost(far, m):
    X, groups = wide_groups(1.0)
    X[:12] = far * np.random.default_rng(1).normal(size=(12, 32))
    assert adjusted_rand_score(groups[12:], fit(X, 4, n_outliers=m).labels_[12:]) > 0.95


@pytest.mark.parametrize(("spread", "gamma"), [(1e-4, 1 / 64), (1e-2, 1 / 64), (1.0, 1e-12)])
def test_clusters_that_are_tight_under_the_kernel_keep_their_digits(spread, gamma):
    X = wide_groups(spread)[0].astype(np.float32)
    model = fit(X, 8, gamma=gamma)
    clusters = [X[model.labels_ == j] for j in range(8)]
    costs = [-np.expm1(-gamma * cdist(x, x, "sqeuclidean")).sum() / len(x) for x in clusters]
    assert model.inertia_ == pytest.approx(sum(costs), rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_shell_around_a_ball_in_many_columns(seed):
    rng = np.random.default_rng(seed)
    radii = rng.choice([1, 3], 600)
    X = rng.normal(size=(600, 32)) * radii[:, None]
    assert adjusted_rand_score(radii, fit(X, 2).labels_) > 0.95


def test_noise_that_is_not_dropped_does_not_widen_the_kernel():
    *_, (X, y) = shapes.draws(shapes.waves, [102])
    assert rand_index(METHODS["KernelKMeans"], X, y) > 0.95


@pytest.mark.parametrize("n", [1, 64, 150])
def test_strips_give_the_products_of_ever_narrower_kernels(n):
    rng = np.random.default_rng(n)
    X, vectors = rng.normal(size=(n, 3)), rng.random((4, n))
    squares = np.square(X[:, None] - X).sum(axis=2)
    for step, products in enumerate(_narrowing_products(X, 0.01, vectors)):
        K = np.exp(-0.01 * 2**step * squares) - np.eye(n)
        np.testing.assert_allclose(products, vectors @ K, atol=1e-9)
