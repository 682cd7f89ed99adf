"""``ClusterOutlierDetector``."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.datasets import load_wine, make_blobs
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import check_estimator

import fastclust
from bench.sections.choosing import with_junk
from bench.sections.detection import normal_clusters
from fastclust import ClusterOutlierDetector
from sources import Sliceable


def fitted(X, **parameters):
    return ClusterOutlierDetector(random_state=0, **parameters).fit(X)


@pytest.fixture
def skewed():
    """2,000 skewed rows, then a tight group of 80 anomalies and 20 scattered ones."""
    rng = np.random.default_rng(0)
    group, scattered = 12 + rng.normal(size=(80, 6)) / 2, rng.uniform(-20, 20, (20, 6))
    return np.vstack([rng.lognormal(0, 0.6, (2000, 6)), group, scattered])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_scikit_learn_checks(contamination):
    check_estimator(ClusterOutlierDetector(contamination=contamination))


def test_a_group_of_anomalies_gets_no_centre(skewed):
    model, truth = fitted(skewed), np.arange(2100) >= 2000
    assert roc_auc_score(truth, -model.score_samples(skewed)) > 0.99
    flagged = model.predict(skewed) < 0
    assert flagged[truth].all()
    assert flagged[~truth].mean() < 0.15


def test_no_seed_takes_skewed_rows_for_normal_or_anomalies_for_a_cluster(skewed):
    X = np.vstack([skewed, np.full(6, 1e300)])
    for seed in range(6):
        assert (ClusterOutlierDetector(random_state=seed).fit_predict(X)[2000:] < 0).all()


def test_the_units_of_columns_and_an_absurd_row_do_not_matter(skewed):
    scores = fitted(skewed).score_samples(skewed)
    X = skewed * [1e-6, 1, 1e3, 1, 1e9, 5] + [0, 1e6, 0, 0, 0, -3]
    np.testing.assert_allclose(fitted(X).score_samples(X), scores, rtol=1e-6)
    X = np.vstack([skewed, np.full(6, 1e300)])
    spoilt = fitted(X).score_samples(X)
    assert spoilt.argmin() == 2100
    assert np.isfinite(spoilt).all()
    assert np.corrcoef(spoilt[:-1], scores)[0, 1] > 0.99


@pytest.mark.parametrize("d", [2, 20, 150])
@pytest.mark.parametrize("spreads", [(1, 1, 2), (5, 1, 1)])
def test_clean_normal_clusters_are_no_anomalies(d, spreads):
    X = normal_clusters(d, spreads, (1500, 1500, 300))
    assert (fitted(X).predict(X) < 0).mean() <= 0.005
    flagged = ClusterOutlierDetector(random_state=0).fit_predict(with_junk(X, 100)) < 0
    assert flagged[-100:].all()
    assert flagged[:-100].mean() <= 0.005


@pytest.mark.parametrize("d", [100, 384])
def test_repeats_of_clean_rows_are_no_anomalies(d):
    X = normal_clusters(d, (1, 1, 2), (200, 200, 20)).repeat(10, axis=0)
    assert (fitted(X).predict(X) < 0).mean() <= 0.005


def test_a_wide_shell_that_the_first_fit_passes_over_is_a_cluster():
    X = normal_clusters(384, (1, 1, 5), (700, 700, 700))
    assert (fitted(X).predict(X) < 0).mean() <= 0.005


def test_a_small_normal_cluster_is_kept_but_ranked_above_the_large_ones():
    X = normal_clusters(5, (1, 1, 1), (1500, 1500, 60))
    model = fitted(X)
    assert (model.predict(X[-60:]) < 0).sum() <= 2
    assert roc_auc_score(np.arange(3060) >= 3000, -model.score_samples(X)) > 0.97


def test_a_small_separate_group_ranks_above_the_clusters():
    X = normal_clusters(5, (1, 1, 1), (1500, 1500, 30))
    assert roc_auc_score(np.arange(3030) >= 3000, -fitted(X).score_samples(X)) > 0.95


@pytest.mark.parametrize("seed", range(10))
def test_ten_wines_of_another_cultivar_rank_first(seed):
    X, cultivars = load_wine(return_X_y=True)
    rows = np.r_[:10, 59:178]
    scores = ClusterOutlierDetector(random_state=seed).fit(X[rows]).score_samples(X[rows])
    assert roc_auc_score(cultivars[rows] == 0, -scores) > 0.88


@pytest.mark.parametrize("d", [2, 10, 50])
def test_no_whole_cluster_is_flagged(d):
    rng = np.random.default_rng(0)
    pair = np.vstack([rng.laplace(size=(2600, d)), 40 + 4 * rng.laplace(size=(400, d))])
    for X, labels in (
        make_blobs(3000, d, centers=12, random_state=0),
        (pair, np.arange(3000) // 2600),
    ):
        flagged = fitted(X).predict(X) < 0
        assert flagged.mean() < 0.02
        assert (np.bincount(labels, flagged) / np.bincount(labels)).max() < 0.15


def test_a_row_off_a_line_is_flagged():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, 1000)
    assert fitted(np.c_[x, x + rng.normal(size=1000)]).predict([[20, 80], [20, 20]]).tolist() == [
        -1,
        1,
    ]


@pytest.mark.parametrize("form", [np.asarray, csr_array])
@pytest.mark.parametrize("constant", [0.0, 0.1])
def test_a_constant_column_that_changes_is_flagged_in_any_units(form, constant):
    X = np.c_[np.random.default_rng(0).normal(size=(1000, 30)), np.full(1000, constant)]
    new = np.c_[np.zeros((3, 30)), [np.float32(constant), 100, 0.1 - constant]]
    for units in (1.0, np.geomspace(1e6, 1e-6, 31), np.geomspace(1e-6, 1e6, 31)):
        assert fitted(form(X * units)).predict(form(new * units)).tolist() == [1, -1, -1]


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_a_code_among_zeros_and_ones_is_flagged(copies, seed):
    X = np.random.default_rng(seed).integers(2, size=(200, 2)) * 1.0
    X[:copies, 0] = 999999
    flagged = ClusterOutlierDetector(random_state=seed).fit_predict(X) < 0
    assert np.flatnonzero(flagged).tolist() == list(range(copies))


@pytest.mark.parametrize("d", [3, 40])
def test_a_row_scores_the_same_alone_as_in_a_batch(d):
    X = np.random.default_rng(0).lognormal(size=(300, d))
    model = fitted(X, contamination=0.05)
    margins = model.decision_function(X)
    assert (margins == 0).any()
    assert [model.decision_function(row[None])[0] for row in X] == margins.tolist()


@pytest.mark.parametrize(("n", "d"), [(1000, 30), (1000, 384)])
@pytest.mark.parametrize("shape", ["normal", "lognormal"])
def test_the_threshold_holds_for_new_rows(shape, n, d):
    draw = getattr(np.random.default_rng(0), shape)
    models = [fitted(draw(size=(n, d)), contamination=0.01) for _ in range(6)]
    assert 0.005 < np.mean([model.predict(draw(size=(1000, d))) < 0 for model in models]) < 0.017


def test_sparse_rows_score_as_dense_ones_do():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 200)) * (rng.random((900, 200)) < np.geomspace(1, 1e-4, 200))
    X[:, 5] = 3.0
    X[-2:, 5] = 0.0, 4.0
    expected = fitted(X[:600]).score_samples(X)
    np.testing.assert_allclose(fitted(csr_array(X[:600])).score_samples(csr_array(X)), expected)


def test_sparse_rows_are_never_made_dense():
    """One dense table of the sample would take 130 GB. The last row has words of its own."""
    rng, d = np.random.default_rng(0), 4_000_000
    words = rng.integers(300, size=(4000, 10)) * 13_000
    words[-1] += np.arange(1, 11)
    X = csr_array((np.ones(40_000), (np.arange(4000).repeat(10), words.ravel())), (4000, d))
    assert np.flatnonzero(fitted(X, contamination=1 / 4000).predict(X) < 0).tolist() == [3999]


def test_stored_arrays_that_do_not_fit_together_are_refused(three_groups):
    model = fitted(three_groups)
    model._arrays[3] = model._arrays[3][:, :1]
    with pytest.raises(ValueError, match="do not fit"):
        model.predict(three_groups)


@pytest.mark.parametrize("d", [2, 30])
def test_a_few_far_rows_beside_normal_ones_are_no_cluster(d):
    X = np.random.default_rng(0).normal(size=(3000, d))
    X[-20:, -1] += np.tile([-20, 20], 10)
    flagged = fitted(X).predict(X) < 0
    assert flagged[-20:].all()
    assert flagged[:-20].mean() <= 0.005


@pytest.mark.parametrize("units", [[1e3, 1, 1e-3, 1], [1e9, 1e-9, 1, 1]])
def test_a_column_in_small_units_counts_in_normal_clusters(units):
    X = np.c_[normal_clusters(3, (1, 1, 2), (1000,) * 3), np.full(3000, 0.1)]
    model, new = fitted(X * units), [[0, 0, 0, 0.1], [0, 15, 0, 0.1], [0, 0, 15, 0.1]]
    assert (model.predict(X * units) < 0).mean() <= 0.005
    assert model.predict(np.multiply(new, units)).tolist() == [1, -1, -1]


def test_an_absurd_value_hides_no_anomaly_in_its_column():
    X = np.random.default_rng(0).lognormal(0, 0.5, (3000, 30))
    X[-20:, 0] = [12] * 19 + [1e4]
    assert (fitted(X).predict(X[-20:]) < 0).all()
    assert fitted(X).score_samples(X).argmin() == 2999
    assert roc_auc_score(np.arange(3000) >= 2980, -fitted(X).score_samples(X)) > 0.99


@pytest.mark.parametrize("share", [0.001, 0.1, 0.5])
def test_contamination_is_the_share_flagged(share, skewed):
    model = fitted(skewed, contamination=share)
    assert (model.predict(skewed) < 0).sum() == round(share * 2100)
    np.testing.assert_array_equal(model.score_samples(skewed), fitted(skewed).score_samples(skewed))


@pytest.mark.parametrize("rows", [[3.0], [3.0] * 50, [0.0, 1.0] * 40, [1.0, 2.0, 3.0]])
def test_few_distinct_rows(rows):
    X = np.array(rows)[:, None]
    assert fitted(X).predict(np.vstack([X, [[999]]])).tolist() == [1] * len(X) + [-1]


@pytest.mark.parametrize("contamination", ["auto", 0.02])
def test_every_storage_gives_the_same_answer(contamination, skewed):
    X = np.tile(skewed, (5, 1)) + np.random.default_rng(0).normal(size=(10_500, 6)) / 100
    expected = fitted(X, contamination=contamination).decision_function(X)
    in_dask = pytest.importorskip("dask.array").from_array(X, (3000, 6))
    for form in (Sliceable(X), csr_array(X), in_dask):
        found = fitted(form, contamination=contamination).decision_function(form)
        np.testing.assert_allclose(np.asarray(found), expected, atol=1e-12)


def test_saving_and_loading(skewed, three_groups, tmp_path):
    for X in (pd.DataFrame(skewed, columns=list("abcdef")), three_groups):
        model = fitted(X, contamination=0.05)
        fastclust.save(model, tmp_path / "detector.npz")
        for copy in (fastclust.load(tmp_path / "detector.npz"), pickle.loads(pickle.dumps(model))):
            np.testing.assert_array_equal(copy.decision_function(X), model.decision_function(X))
            assert copy.get_params() == model.get_params()


@pytest.mark.parametrize("contamination", [0, 0.6, "some", None, float("nan")])
def test_a_bad_contamination_is_named(contamination, three_groups):
    with pytest.raises((ValueError, TypeError), match="contamination"):
        fitted(three_groups, contamination=contamination)


@pytest.mark.parametrize(("spreads", "seed"), [((1, 1, 1), 3), ((5, 5, 1), 1), ((5, 5, 1), 7)])
def test_a_wide_cluster_next_to_a_giant_one_is_not_flagged(spreads, seed):
    X = normal_clusters(5, spreads, (20, 200, 2000), seed)
    assert (ClusterOutlierDetector(random_state=seed).fit_predict(X)[20:220] < 0).mean() < 0.15


def test_over_a_tenth_of_the_rows_are_flagged_only_if_far_beyond_the_tail():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(rng.normal(size=(3, 3))[rng.integers(3, size=1000)], 0.7)
        assert (fitted(X).predict(X) < 0).mean() <= 0.1
    X = with_junk(normal_clusters(5, (1, 1, 1), (600,) * 3), 300)
    assert (fitted(X).predict(X[-300:]) < 0).all()
