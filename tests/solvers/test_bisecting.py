import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from bench.datasets import planted
from fastclust import BisectingKMeans, load, lower_bound, save, trimmed_cost
from fastclust.solvers.bisecting import without_leaf
from sources import Sliceable

STRATEGIES = ["biggest_inertia", "largest_cluster"]


@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize(
    ("strategy", "sizes"), [("biggest_inertia", [5, 5, 100]), ("largest_cluster", [10, 50, 50])]
)
def test_each_strategy_splits_its_own_choice(strategy, sizes, refine):
    X = np.repeat([0.0, 1.0, 1000.0, 1100.0], [50, 50, 5, 5])[:, None]
    model = BisectingKMeans(3, bisecting_strategy=strategy, refine=refine, random_state=0).fit(X)
    assert sorted(np.bincount(model.labels_)) == sizes


def test_the_largest_cluster_is_the_heaviest():
    model = BisectingKMeans(3, bisecting_strategy="largest_cluster", random_state=0)
    labels = model.fit([[0.0], [1], [2], [3], [900], [901]], sample_weight=[1] * 4 + [9, 9]).labels_
    assert len(set(labels[:4])) == 1 and labels[4] != labels[5]


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_clusters_of_equal_rows_are_passed_over(strategy, init):
    X = np.append(np.full(500, 0.1), [50.0, 51.0, 52.0, 53.0])[:, None]
    model = BisectingKMeans(5, init=init, bisecting_strategy=strategy, refine=False, random_state=0)
    assert sorted(np.bincount(model.fit(X).labels_)) == [1, 1, 1, 1, 500]
    np.testing.assert_allclose(model.tree_.inertia[-2], 5.0)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("refine", [True, False])
def test_the_tree_describes_the_labels(strategy, refine):
    rng = np.random.default_rng(0)
    X, k = rng.normal(size=(400, 3)), 9
    model = BisectingKMeans(k, n_outliers=20, bisecting_strategy=strategy, refine=refine)
    tree = model.set_params(random_state=0).fit(X).tree_
    members = [model.labels_ == j for j in range(k)]
    for left, right in tree.children:
        assert not (members[left] & members[right]).any()
        members.append(members[left] | members[right])
    for node, rows in enumerate(members):
        np.testing.assert_allclose(tree.centers[node], X[rows].mean(axis=0), atol=1e-12)
        assert tree.weights[node] == rows.sum()
        assert tree.inertia[node] == pytest.approx(X[rows].var(axis=0).sum() * rows.sum())
    assert tree.weights[-1] == 380

    standing = {2 * k - 2}
    for count in range(1, k + 1):
        labels = model.labels_at(count)
        assert set(labels) == set(range(-1, count))
        assert all(len(set(labels[members[node]])) == 1 for node in standing)
        standing = standing - {2 * k - 1 - count} | set(tree.children[k - 1 - count])
    np.testing.assert_array_equal(labels, model.labels_)


def test_the_first_split_separates_the_two_families():
    X = np.array([0.0, 10, 1000, 1010]).repeat(30)[:, None]
    X += np.random.default_rng(0).normal(size=X.shape)
    model = BisectingKMeans(4, random_state=0).fit(X)
    assert adjusted_rand_score(model.labels_at(2), np.arange(120) // 60) == 1


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("seed", range(3))
def test_junk_of_any_size_does_no_harm(seed, init):
    data = planted(20_000, 8, 12, 400, seed=seed)
    X = np.where(data.labels[:, None] < 0, data.X * 10.0 ** (100 * seed), data.X)
    model = BisectingKMeans(12, n_outliers=0.02, init=init, refine=True, random_state=seed).fit(X)
    assert adjusted_rand_score(data.labels, model.labels_) == 1


def families(parents, names):
    """The set of leaves under each node."""
    under = [frozenset([name]) for name in names]
    found = set(under)
    for born in range(len(parents) - 1, 0, -1):
        under[parents[born]] |= under[born]
        found.add(under[parents[born]])
    return found


def test_removing_a_leaf_keeps_the_rest_of_the_tree():
    rng = np.random.default_rng(0)
    for _ in range(100):
        parents, j = [0, *rng.integers(np.arange(1, 7)).tolist()], int(rng.integers(7))
        expected = {family - {j} for family in families(parents, range(7))} - {frozenset()}
        assert families(*without_leaf(parents, j)) == expected


def test_groups_that_a_split_cut_through_are_joined_again():
    for seed in range(6):
        data = planted(3000, 3, 40, imbalance=3, seed=seed)
        model = BisectingKMeans(40, refine=True, random_state=seed).fit(data.X)
        assert model.inertia_ < 1.01 * trimmed_cost(data.X, data.centers, 0)


def test_refining_lowers_the_cost():
    X = np.random.default_rng(0).uniform(size=(3000, 2))
    plain, refined = (BisectingKMeans(24, refine=r, random_state=0).fit(X) for r in (False, True))
    assert refined.inertia_ < 0.95 * plain.inertia_


def test_bad_arguments(three_groups):
    with pytest.raises(ValueError, match="init"):
        BisectingKMeans(2, init=three_groups[:2]).fit(three_groups)
    with pytest.raises(ValueError, match="bisecting_strategy"):
        BisectingKMeans(2, bisecting_strategy="widest").fit(three_groups)
    with pytest.raises(ValueError, match="n_clusters must be at most 3"):
        BisectingKMeans(3).fit(three_groups).labels_at(4)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("n", "m"), [(300, 0), (300, 10), (10_000, 100)])
def test_clusters_nest_from_one_k_to_the_next(n, m, strategy):
    X, coarse = np.random.default_rng(0).uniform(size=(n, 2)), np.zeros(n, int)
    for k in range(2, 11):
        model = BisectingKMeans(k, n_outliers=m, bisecting_strategy=strategy, random_state=0)
        fine = model.fit_predict(X)
        kept = (fine >= 0) & (coarse >= 0)
        assert len(set(zip(fine[kept], coarse[kept], strict=True))) == k
        np.testing.assert_array_equal(model.labels_at(k - 1)[kept], coarse[kept])
        coarse = fine


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("m", [0, 17])
def test_labels_cost_and_predictions_follow_the_splits(m, dtype, tmp_path):
    X = np.random.default_rng(0).normal(size=(400, 3)).astype(dtype)
    model = BisectingKMeans(7, n_outliers=m, random_state=0).fit(X)
    kept, table = model.labels_ >= 0, model.transform(X)
    assert (table.argmin(axis=1) != model.labels_)[kept].any() and (~kept).sum() == m
    distances = np.linalg.norm(X.astype(float) - model.cluster_centers_[model.labels_], axis=1)
    assert model.inertia_ == pytest.approx(np.square(distances[kept]).sum(), rel=1e-12)
    assert model.score(X) == pytest.approx(-model.inertia_)
    assert 0 < lower_bound(model, X, budget=20) < model.inertia_
    np.testing.assert_allclose(-model.score_samples(X)[kept], distances[kept])
    save(model, tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    for one, rows in [(model, X), (loaded, X), (loaded, Sliceable(X))]:
        np.testing.assert_array_equal(one.predict(rows), model.labels_)


@pytest.mark.parametrize("seed", range(3))
def test_outliers_of_any_size_bend_no_split(seed):
    data = planted(5000, 8, 6, 100, seed=seed)
    near, far = (
        BisectingKMeans(6, n_outliers=100, random_state=seed).fit(
            np.where(data.labels[:, None] < 0, data.X * size, data.X)
        )
        for size in (1e3, 1e200)
    )
    np.testing.assert_array_equal(far.labels_ < 0, data.labels < 0)
    assert far.inertia_ == pytest.approx(near.inertia_, rel=0.02)


def test_no_cluster_ends_up_with_outliers_alone():
    for seed in range(60):
        X = np.random.default_rng(seed).standard_cauchy((25, 2))
        assert set(BisectingKMeans(8, n_outliers=8, random_state=seed).fit_predict(X)) == set(
            range(-1, 8)
        )


def sparse_rows(kind):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 60)) * (rng.random((1500, 60)) < 0.1)
    if kind == "ties":
        X = np.ceil(X)
    X[:, 0] += 1e9 * (kind == "far from the origin")
    return X


@pytest.mark.parametrize("kind", ["plain", "ties", "far from the origin"])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_new_rows_follow_the_splits_that_the_fit_made(form, kind):
    X = sparse_rows(kind)
    model = BisectingKMeans(12, random_state=0).fit(form(X))
    np.testing.assert_array_equal(model.predict(form(X)), model.labels_)
    means = np.array([X[model.labels_ == j].mean(axis=0) for j in range(12)])
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-12, atol=1e-12)
    assert model.inertia_ == pytest.approx(np.square(X - means[model.labels_]).sum())
    assert model.inertia_ < 0.93 * len(X) * X.var(axis=0).sum()


@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_no_single_row_gains_by_changing_halves(form):
    X, weights = sparse_rows("plain")[:300], np.random.default_rng(1).uniform(1, 3, 300)
    model = BisectingKMeans(2, tol=0, random_state=0).fit(form(X), sample_weight=weights)
    sizes, own, rows = np.bincount(model.labels_, weights), model.labels_, np.arange(300)
    squares = np.square(X[:, None] - model.cluster_centers_).sum(axis=2)
    saved = squares[rows, own] * sizes[own] / (sizes[own] - weights)
    paid = squares[rows, 1 - own] * sizes[1 - own] / (sizes[1 - own] + weights)
    assert (paid >= saved * (1 - 1e-6)).all()
