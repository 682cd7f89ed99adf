"""What ``n_outliers="auto"`` must keep and must drop."""

import warnings

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize, scale

from bench import datasets
from bench.sections.choosing import auto, with_junk
from bench.sections.detection import TAILS, normal_clusters, tailed_clusters, uneven_clusters
from fastclust import KMeans, explore
from fastclust.data import as_data
from fastclust.engine.problem import Problem
from fastclust.metrics import euclidean_for
from fastclust.metrics.lookup import as_metric
from fastclust.outliers.count import estimate_outliers
from sources import Sliceable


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


@pytest.mark.parametrize("shape", TAILS)
@pytest.mark.parametrize(("d", "k"), [(1, 1), (5, 1), (10, 4)])
def test_a_tail_of_any_shape_is_kept_and_far_junk_beside_it_is_counted(shape, d, k):
    X = tailed_clusters(shape, 10_000, d, k)
    assert auto(X, k) <= 0.002 * len(X)
    for m in (10, 100, 1111):
        assert auto(with_junk(X, m), k) == pytest.approx(m, rel=0.1)


@pytest.mark.parametrize("shape", ["Laplace", "exponential", "Poisson(1)", "lognormal"])
def test_a_few_far_rows_end_at_their_gap_although_they_could_continue_a_tail(shape):
    counts = [auto(with_junk(tailed_clusters(shape, 10_000, 1, 1, s), 10), 1) for s in range(4)]
    assert counts == pytest.approx([10] * 4, abs=1)


@pytest.mark.parametrize("k", [3, 4, 6])
def test_a_centre_between_two_counts_does_not_fence_off_the_next(k):
    columns = [np.random.default_rng(seed).poisson(10, (5000, 1)) * 1.0 for seed in range(3)]
    assert max(auto(X, k) for X in columns) <= 50


@pytest.mark.parametrize("seed", range(12))
def test_no_small_cluster_is_lost_in_many_columns(seed):
    assert auto(uneven_clusters(seed), 20) == 0


@pytest.mark.parametrize("k", [10, 30])
def test_no_more_embeddings_are_dropped_than_are_off_topic(k):
    rng = np.random.default_rng(k)
    X = np.einsum("kra,kad->krd", rng.normal(0, 0.45, (k, 100, 6)), rng.normal(size=(k, 6, 96)))
    X = (X + rng.normal(size=(k, 1, 96)) + rng.normal(0, 0.7, X.shape)).reshape(-1, 96)
    assert auto(normalize(np.vstack([X, rng.normal(size=(6 * k, 96))])), k) <= 6 * k


def test_real_segments_are_kept(shared_data):
    X = scale(datasets.features("labelled/segment"))
    assert auto(X, 7) < 0.03 * len(X)
    assert auto(with_junk(X, 100), 7) == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("k", [1, 2, 4, 20])
def test_a_code_beside_counts_is_dropped_even_where_centres_cover_all_counts(k):
    rng = np.random.default_rng(0)
    for X in (rng.integers(2, size=(2000, 2)) / 10, rng.poisson(0.3, (2000, 2))):
        assert auto(np.vstack([X, np.full((3, 2), 999.0)]), k) == 3


def test_more_junk_than_is_sampled_is_counted_exactly():
    assert auto(with_junk(datasets.planted(60_000, 3, 4).X, 6001), 4) == 6001


@pytest.mark.parametrize("form", [np.asarray, csr_array, Sliceable])
def test_the_order_of_the_rows_does_not_change_the_count(form):
    """The noise begins inside the tails, so any other sample would give another count."""
    rng = np.random.default_rng(0)
    X = np.vstack([rng.standard_t(4, (9000, 3)), rng.normal(0, 30, (900, 3))])
    shuffled = [as_data(form(rng.permutation(X)), sparse=True) for _ in range(3)]
    counts = {estimate_outliers(Problem(data, 5, metric=euclidean_for(data))) for data in shuffled}
    assert len(counts) == 1
    assert 500 < counts.pop() < 900


def test_a_single_sparse_row_raises_no_warning():
    with warnings.catch_warnings(action="error"):
        assert KMeans(1, n_outliers="auto").fit(csr_array(np.eye(1, 500))).n_outliers_ == 0


@pytest.mark.parametrize("name", ["s1", "s2"])
def test_heavy_tails_that_end_short_of_the_next_cluster_are_kept(name, shared_data):
    X = datasets.features(f"centroids/{name}")
    assert [auto(with_junk(X, m), 15) for m in (0, 5, 500)] == [0, 5, 500]


@pytest.mark.parametrize("name", ["shuttle", "satimage2"])
def test_the_order_of_real_rows_does_not_change_the_count(name, shared_data):
    X = scale(datasets.features(f"anomalies/{name}"))
    assert {auto(np.random.default_rng(seed).permutation(X), 8) for seed in range(3)} == {
        auto(X, 8)
    }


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


@pytest.mark.parametrize("d", [2, 20])
def test_noise_among_the_clusters_is_counted(d):
    assert 450 <= auto(datasets.planted(10_000, d, 5, 500, "near").X, 5) <= 500


def test_a_wide_class_beside_repeated_rows_is_kept(shared_data):
    X = datasets.features("outliers/kddcup99_10pct")
    X = scale(X[np.random.default_rng(0).choice(len(X), 40_000, replace=False)])
    assert auto(X, 3) / len(X) < 0.03


def test_stones_with_a_misplaced_decimal_point_go_with_any_seed(shared_data):
    pd, tables = pytest.importorskip("pandas"), pytest.importorskip("fastclust.tables")
    frame = pd.read_csv(shared_data / "tables/diamonds.csv.gz")
    fits = [tables.fit_table(frame, 8, n_outliers="auto", random_state=seed) for seed in (0, 1)]
    dropped = np.array([fit.labels < 0 for fit in fits])
    assert dropped[:, (frame[["x", "y", "z"]] > 30).any(axis=1)].all()
    assert dropped[0].sum() == pytest.approx(dropped[1].sum(), rel=0.2)
    assert dropped.mean() < 0.05


@pytest.mark.parametrize("seed", [4, 8, 21, 40])
def test_overlapping_clusters_of_counts_are_kept(seed):
    assert auto(tailed_clusters("Poisson(1)", 10_000, 1, 4, seed), 4) <= 20


def test_a_centre_amid_four_counts_does_not_fence_off_the_rest():
    columns = [np.random.default_rng(seed).geometric(0.66, (2000, 2)) * 1.0 for seed in range(8)]
    assert max(auto(X, 1) for X in columns) <= 20


def test_a_bump_in_a_tail_is_not_dropped_with_a_few_far_rows():
    X = with_junk(tailed_clusters("lognormal", 10_000, 1, 4, 34), 20, 34)
    assert auto(X, 4) == pytest.approx(20, rel=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_rows_with_a_flag_are_kept_where_all_centres_split_the_others(seed):
    rng = np.random.default_rng(seed)
    X = scale(np.c_[rng.normal(size=6000), rng.random((6000, 3)) < [0.12, 0.07, 0.04]])
    assert auto(X, 6) < 0.03 * len(X)
