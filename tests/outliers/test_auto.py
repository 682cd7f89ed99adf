"""What ``n_outliers="auto"`` must keep and must drop, and the model of a cluster behind it."""

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import scale

from bench import datasets
from bench.sections.choosing import auto, with_junk
from bench.sections.detection import normal_clusters
from fastclust import KMeans, explore
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.metrics import euclidean_for
from fastclust.metrics.lookup import as_metric
from fastclust.outliers.count import estimate_outliers
from fastclust.outliers.lines import halves
from fastclust.outliers.radii import describe, has_heavy_tails


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("scales", [[1], [1, 1], [5, 1, 1, 1], [1] * 40, [4] + [1] * 39])
def test_radii_predict_the_tail_of_a_normal_cluster(scales, form):
    X = np.random.default_rng(0).normal(size=(100_000, len(scales))) * scales
    spans, rows, data = np.linalg.norm(X, axis=1), np.arange(5000), as_data(form(X), sparse=True)
    problem = Problem(data, 1, metric=euclidean_for(data))
    radii = describe(problem, np.zeros((1, len(scales))), rows, 0 * rows, spans[rows])
    for share in (0.025, 0.002):
        fences = radii.fences(share)
        assert (spans > fences).mean() == pytest.approx(share, rel=0.5)
        assert radii.expected_beyond(fences) == pytest.approx(5000 * share)


def test_many_narrow_clusters_are_described_as_each_is_alone():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(500, 3)) * [1, 2, 5], rng.integers(12, size=500)
    problem, spans = Problem(as_data(X), 12), np.linalg.norm(X, axis=1)
    together = describe(problem, np.zeros((12, 3)), np.arange(500), labels, spans)
    for j in range(12):
        rows = np.flatnonzero(labels == j)
        alone = describe(problem, np.zeros((1, 3)), rows, 0 * rows, spans[rows])
        np.testing.assert_allclose(together.at([j]), alone)


@pytest.mark.parametrize(("n", "d"), [(2000, 2), (2000, 30), (200, 300)])
def test_heavy_tails_are_told_from_elongation(n, d):
    rng, weights = np.random.default_rng(0), np.ones(n)
    X = rng.normal(size=(n, d)) * np.geomspace(1, 30, d)
    assert not has_heavy_tails(X, weights, 1.0)
    assert has_heavy_tails(X / np.sqrt(rng.chisquare(5, (n, 1))), weights, 1.0)


@pytest.mark.parametrize("d", [2, 20, 384])
@pytest.mark.parametrize("spreads", [(1, 1, 2), (1, 1, 5), (5, 5, 1)])
@pytest.mark.parametrize("sizes", [(500, 500, 500), (2000, 200, 20)])
def test_clean_clusters_of_any_spread_and_size_are_kept(d, spreads, sizes):
    assert auto(normal_clusters(d, spreads, sizes), 3) < min(0.005 * sum(sizes), 10)


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize(
    ("d", "apart", "spreads", "sizes"),
    [(60, 25, (3, 3, 2), (2000, 600, 2000)), (60, 25, (3, 3, 1), (500, 150, 1500)),
     (200, 25, (2, 5, 1, 1), (200, 20, 200, 2000)), (200, 60, (2, 1, 5, 1), (20, 60, 20, 2000))],
)  # fmt: skip
def test_clusters_that_are_nearer_than_their_radii_are_kept(d, apart, spreads, sizes, form):
    labels = np.repeat(np.arange(len(sizes)), sizes)
    X = np.random.default_rng(0).normal(size=(len(labels), d)) * np.array(spreads)[labels, None]
    data = as_data(form(X + np.eye(d)[labels] * apart / np.sqrt(2)), sparse=True)
    assert estimate_outliers(Problem(data, len(sizes), metric=euclidean_for(data))) < 10


def test_only_two_clusters_fall_into_halves():
    rng, rows = np.random.default_rng(0), np.arange(400)
    X = rng.normal(size=(400, 50))
    for one in (X, X * np.geomspace(1, 20, 50), rng.random((400, 1)), np.ones((400, 3))):
        assert halves(Problem(as_data(one), 2), rows, 10) is None
    X[:100, 7] += 12
    side = halves(Problem(as_data(X), 2), rows, 10)
    np.testing.assert_array_equal(side == side[0], rows < 100)
    assert halves(Problem(as_data(X), 2), rows, 190) is None


def test_heavy_tails_lose_only_their_farthest_rows():
    """Student's t with three degrees of freedom has longer tails than most labelled anomalies."""
    X = np.random.default_rng(0).standard_t(3, (4000, 5))
    dropped = KMeans(3, n_outliers="auto", random_state=0).fit(X).labels_ < 0
    assert 0.05 < dropped.mean() < 0.15
    spans = np.linalg.norm(X, axis=1)
    assert spans[dropped].min() > np.quantile(spans, 0.75)
    assert dropped[spans > np.quantile(spans, 0.98)].all()


@pytest.mark.parametrize("name", ["s1", "s2"])
def test_heavy_tails_that_end_short_of_the_next_cluster_are_kept(name, shared_data):
    X = datasets.features(f"centroids/{name}")
    assert [auto(with_junk(X, m), 15) for m in (0, 5, 500)] == [0, 5, 500]


@pytest.mark.parametrize("name", ["shuttle", "ionosphere"])
def test_the_order_of_real_rows_changes_the_count_little(name, shared_data):
    X = scale(datasets.features(f"anomalies/{name}"))
    counts = [auto(np.random.default_rng(seed).permutation(X), 8) for seed in range(5)]
    assert min(counts) > 0.7 * max(counts)


@pytest.mark.parametrize("d", [2, 20])
def test_repeats_elongation_and_a_wrong_k_cost_no_rows(d):
    X = normal_clusters(d, (1, 1, 2), (600, 600, 60))
    for rows, k in ((X.repeat(8, axis=0), 3), (X * np.append(np.ones(d - 1), 5), 3), (X, 8)):
        assert auto(rows, k) <= 0.005 * len(rows)
    many = datasets.planted(6000, d, 12).X
    assert auto(many, 8) <= 0.005 * len(many)


@pytest.mark.parametrize("d", [2, 20])
def test_spare_centres_do_not_hide_scattered_outliers(d):
    X = with_junk(normal_clusters(d, (5, 1, 1), (1500, 1500, 300)), 100)
    assert auto(X, 8) == pytest.approx(100, rel=0.1)


def test_explore_sees_a_wider_cluster():
    found = explore(normal_clusters(50, (1, 1, 2), (400,) * 3), range(1, 7), 0, random_state=0)
    assert (found.n_clusters, found.n_outliers) == (3, 0)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_groups_beside_a_mass_of_zeros_are_kept(d):
    groups = np.repeat([5.0, -8.0], 100)[:, None] + np.random.default_rng(0).normal(
        0, 0.1, (200, d)
    )
    assert auto(np.vstack([np.zeros((1800, d)), groups]), 3) == 0


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_other_metrics_keep_a_wide_cluster_and_drop_far_rows(metric):
    rng = np.random.default_rng(0)
    X = 60 * np.eye(3, 12).repeat(600, axis=0)
    X += rng.normal(size=X.shape) * np.repeat([1, 1, 3], 600)[:, None]
    for m in (0, 40):
        data = as_data(np.vstack([X, -np.abs(rng.normal(0, 300, (m, 12)))]))
        assert estimate_outliers(Problem(data, 3, metric=as_metric(metric))) == pytest.approx(
            m, abs=4
        )


def test_noise_that_leaves_no_gap_is_counted(shared_data):
    X, noise = datasets.features("outliers/m5data"), datasets.labels("outliers/m5data") == "0"
    dropped = KMeans(3, n_outliers="auto", random_state=0).fit(X).labels_ < 0
    assert dropped.sum() == pytest.approx(200, rel=0.25)
    assert noise[dropped].mean() > 0.8


def test_a_wide_class_beside_repeated_rows_is_kept(shared_data):
    X = datasets.features("outliers/kddcup99_10pct")
    X = scale(X[np.random.default_rng(0).choice(len(X), 40_000, replace=False)])
    assert 0.01 < auto(X, 3) / len(X) < 0.08


def test_impossible_stones_go_with_any_seed(shared_data):
    pd, tables = pytest.importorskip("pandas"), pytest.importorskip("fastclust.tables")
    frame = pd.read_csv(shared_data / "tables/diamonds.csv.gz")
    fits = [tables.fit_table(frame, 8, n_outliers="auto", random_state=seed) for seed in (0, 1)]
    dropped = np.array([fit.labels < 0 for fit in fits])
    assert dropped[:, (frame[["x", "y", "z"]] == 0).any(axis=1)].all()
    assert dropped[0].sum() == pytest.approx(dropped[1].sum(), rel=0.2)
    assert dropped.mean() < 0.05
