import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import fastclust
from bench.datasets.dirty import KINDS, SPREADS, dirty_table
from fastclust.tables import TableError, explore_table, fit_table, spool
from fastclust.tables.prepare.missing import filled
from fastclust.tables.read import sources


def agreement(truth, labels):
    return adjusted_rand_score(truth[truth >= 0], labels[truth >= 0])


def spreads(result):
    return [result.summary["spreads"][name] for name in SPREADS]


@pytest.fixture(scope="module")
def dirty():
    frame, truth = dirty_table(0, 4000)
    return frame, truth, fit_table(frame, 5, n_outliers=0.01)


@pytest.mark.parametrize("kind", KINDS)
def test_segments_and_junk_are_found(kind):
    frame, truth = dirty_table(1, 4000, kind=kind)
    result = fit_table(frame, 5, n_outliers=0.01)
    assert agreement(truth, result.labels) >= 0.95
    assert (result.labels == -1).sum() == 40
    assert (result.labels[truth < 0] == -1).mean() >= 0.95


def test_scaling_finds_the_spread_within_segments(dirty):
    np.testing.assert_allclose(spreads(dirty[2]), list(SPREADS.values()), rtol=0.08)


def test_centres_are_in_the_tables_units_and_numbered_by_size(dirty):
    frame, truth, result = dirty
    centers = pd.DataFrame(result.model.centers, columns=result.model.columns)
    means = frame[truth >= 0].groupby(truth[truth >= 0])[list(SPREADS)].mean().to_numpy()
    assert (
        np.abs(centers[list(SPREADS)].to_numpy() - means) < 0.1 * np.array([*SPREADS.values()])
    ).all()
    assert np.array_equal(
        fit_table(frame, 5, n_outliers=0.01, random_state=7).labels, result.labels
    )


@pytest.mark.parametrize("junk", [0, 0.01, 0.05])
def test_predict_flags_the_share_that_is_there(dirty, junk):
    frame, truth = dirty_table(0, 4000, junk, month=1)
    labels = dirty[2].model.predict(frame).labels
    assert (labels == -1).mean() == pytest.approx(junk, abs=0.002)
    assert (labels == truth).mean() > 0.98


def test_predict_matches_names_and_ignores_the_batch(dirty):
    frame, _, result = dirty
    turned = frame.iloc[:, ::-1].rename(columns=lambda name: f" {name.upper()}").assign(more=1)
    assert np.array_equal(result.model.predict(turned).labels, result.labels)
    for row in (frame["age"].isna().argmax(), result.labels.argmin()):
        assert result.model.predict(frame[row : row + 1]).distances[0] == result.distances[row]
    with pytest.raises(TableError, match="The model needs 'income', which the frame lacks"):
        result.model.predict(frame.drop(columns="income"))


def test_units_and_the_size_of_junk_change_nothing(dirty):
    frame, _, result = dirty
    changed = frame.replace(999_999_999, 1e300)
    changed["age"] = changed["age"] * 1024 + 1e6
    assert np.array_equal(fit_table(changed, 5, n_outliers=0.01).labels, result.labels)


def test_junk_that_was_not_declared_leaves_the_scale_alone(dirty):
    result = fit_table(dirty[0], 5)
    np.testing.assert_allclose(spreads(result), list(SPREADS.values()), rtol=0.3)
    assert "--outliers" in result.summary["notes"][0]


@pytest.mark.parametrize("holes", [0.1, 0.3])
def test_holes_make_no_outliers(holes):
    frame, truth = dirty_table(2, 3000, junk=0, holes=holes)
    result = fit_table(frame, 5, n_outliers=0.01)
    holed = frame.isna().any(axis=1).to_numpy()
    assert result.summary["rows_with_holes"] == holed.sum()
    assert (result.labels[holed] == -1).mean() < (result.labels[~holed] == -1).mean()
    assert agreement(truth, result.nearest) > 0.85


def test_a_segment_that_lacks_a_column_is_found(three_groups):
    X = np.c_[three_groups, np.random.default_rng(1).normal(size=300)]
    X[200:, 2] = np.nan
    labels = fit_table(pd.DataFrame(X), 3).labels
    assert adjusted_rand_score(np.arange(300) // 100, labels) == 1


def test_a_row_without_cells_is_in_no_cluster_and_no_outlier(three_groups):
    frame = pd.DataFrame([*three_groups[60:250], [np.nan, np.nan]])
    result = fit_table(frame, 3, n_outliers=2)
    assert result.labels[-1] == result.nearest[-1] == -1 and np.isnan(result.distances[-1])
    assert (result.labels[:-1] == -1).sum() == result.summary["outliers"] == 2
    assert sum(cluster["rows"] for cluster in result.summary["clusters"]) == 188
    assert pd.isna(result.to_frame()["outlier_column"].iloc[-1])
    assert "none of the columns" in result.model.predict(frame[-1:]).to_html()


def test_filling_matches_its_twin():
    rng = np.random.default_rng(0)
    donors, X = rng.normal(size=(7, 5)), rng.normal(size=(200, 5))
    X[rng.random(X.shape) < 0.4] = np.nan
    nearest = np.nansum((X[:, None] - donors) ** 2, axis=2).argmin(axis=1)
    assert np.array_equal(filled(X, donors), np.where(np.isnan(X), donors[nearest], X))


@pytest.mark.parametrize("zeros", [0.8, 0.95])
def test_a_mostly_zero_column_is_scaled(three_groups, zeros):
    rng = np.random.default_rng(1)
    spend = np.where(rng.random(300) < zeros, 0, rng.uniform(0, 1e5, 300))
    result = fit_table(pd.DataFrame(np.c_[three_groups, spend]), 3)
    assert adjusted_rand_score(np.arange(300) // 100, result.labels) == 1


def test_a_coin_toss_does_not_take_over(three_groups):
    coins = np.random.default_rng(1).integers(2, size=(300, 2))
    labels = fit_table(pd.DataFrame(np.c_[three_groups, coins]), 3).labels
    assert adjusted_rand_score(np.arange(300) // 100, labels) == 1


@pytest.mark.parametrize("nuisance", ["wide segment", "coin toss"])
def test_a_small_segment_is_found_before_a_large_one_is_halved(nuisance):
    rng = np.random.default_rng(0)
    truth = rng.choice(3, 4000, p=[0.5, 0.48, 0.02])
    X = rng.normal(size=(4000, 3)) + np.array([[0, 0, 0], [9, 0, 0], [9, 6, 0]])[truth]
    if nuisance == "wide segment":
        X[truth == 0, 2] *= 4
    else:  # with a few stray values between the two sides
        X[30:, 2], X[:30, 2] = rng.integers(2, size=3970), rng.random(30)
    assert agreement(truth, fit_table(pd.DataFrame(X), 3, n_outliers=0.005).labels) > 0.95


def test_an_array_is_not_scaled(three_groups):
    X = three_groups * [1, 3]
    result = fit_table(X, 3, n_outliers=4)
    plain = fastclust.KMeans(3, n_outliers=4, random_state=0).fit(X)
    assert adjusted_rand_score(plain.labels_, result.labels) == 1
    assert np.array_equal(result.distances, -plain.score_samples(X))
    assert result.model.threshold == plain.threshold_
    with pytest.raises(TableError, match="fitted to 2 columns"):
        result.model.predict(np.ones((4, 3)))


def test_standard_scaling(three_groups):
    scaling = fit_table(three_groups, 3, scale="standard").model.scaling
    np.testing.assert_allclose(scaling, [three_groups.mean(axis=0), three_groups.std(axis=0)])


def test_ties_drop_the_later_rows():
    labels = fit_table(np.array([0.0] * 6 + [5.0] * 3), 1, n_outliers=2).labels
    assert labels.tolist() == [0] * 7 + [-1, -1]


def test_weights_act_like_repeated_rows():
    frame = pd.DataFrame({"x": [0.0, 1, 10, 11, 10.5, 30, 900], "w": [90, 30, 40, 40, 0, 2, 1]})
    result = fit_table(frame, 2, n_outliers=3, weights="w")
    assert result.labels.tolist() == [0, 0, 1, 1, 1, -1, -1]
    np.testing.assert_allclose(result.model.centers.ravel(), [0.25, 10.5])


def test_a_sampled_fit_ranks_all_rows(monkeypatch):
    monkeypatch.setattr(spool, "IN_MEMORY", 1000)
    monkeypatch.setattr(sources, "BLOCK_CELLS", 5000)
    frame, truth = dirty_table(3, 10_000)
    order = np.argsort(truth, kind="stable")
    result = fit_table(frame.iloc[order], 5, n_outliers=0.01, sample=1500)
    assert len(result.model.estimator.labels_) == 1500
    assert agreement(truth[order], result.labels) >= 0.95
    assert set(np.flatnonzero(result.labels < 0)) == set(np.argsort(result.distances)[-100:])


@pytest.mark.parametrize("sample", [None, 1500])
def test_k_and_the_junk_are_found_unaided(dirty, sample):
    frame, truth, _ = dirty
    found = explore_table(frame, range(1, 9), "auto", sample=sample)
    assert found.n_clusters == 5
    assert found.n_outliers == (pytest.approx(0.01, abs=0.005) if sample else 40)
    labels = fit_table(frame, 5, n_outliers="auto", sample=sample).labels
    assert (labels[truth < 0] == -1).all() and (labels[truth >= 0] == -1).mean() < 0.002


def test_a_dropped_group_is_named_by_its_row_in_the_file(three_groups, file):
    X = np.r_[three_groups, three_groups[:12] / 5 + 30]
    lines = pd.DataFrame(X, columns=["x", "y"]).to_csv(index=False).splitlines()
    result = fit_table(file("\n\n".join(lines)), 3, n_outliers=12)
    row = int(re.search(r"tight group, row (\d+)", result.summary["notes"][0])[1])
    assert row in range(603, 626, 2)


def test_impossible_requests(three_groups):
    for options, message in [
        ({"n_clusters": 301}, "301 clusters .* 300 rows"),
        ({"n_clusters": 3, "n_outliers": 298}, "298 outliers"),
        ({"n_clusters": 3, "scale": "log"}, "scale must be one of"),
        ({"n_clusters": 3, "method": "dbscan"}, "must be one of .*KMeans"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit_table(three_groups, **options)


def test_real_tables_need_only_k(shared_data):
    expected = {
        "auto_mpg.csv": (398, 8),
        "gapminder.tsv": (1704, 5),
        "penguins_raw.csv": (344, 11),
        "r_datasets.xlsx": (32, 11),
        "wholesale_customers.csv": (440, 8),
    }
    for name, shape in expected.items():
        result = fit_table(shared_data / "tables" / name, 3)
        assert (len(result.labels), len(result.model.columns)) == shape
        assert set(result.labels) == {0, 1, 2}


def test_penguins_fall_into_species(shared_data):
    path = shared_data / "tables" / "penguins_raw.csv"
    frame = pd.read_csv(path)
    result = fit_table(path, 3, columns=list(frame.columns[9:13]))
    assert adjusted_rand_score(frame["Species"], result.labels) >= 0.7


@pytest.mark.parametrize(("kind", "seed"), [("correlated", 5), ("mostly-zero", 3)])
def test_explore_does_not_take_the_smallest_segment_for_outliers(kind, seed):
    frame = dirty_table(seed, 4000, kind=kind).frame
    assert explore_table(frame, range(1, 9), "auto").n_clusters == 5


def test_segments_survive_wild_cells_when_no_outliers_are_asked_for(dirty):
    frame, truth, _ = dirty
    labels = fit_table(frame, 5).labels
    assert labels.min() == 0 and adjusted_rand_score(truth[truth >= 0], labels[truth >= 0]) > 0.95
