"""Categories, skewed amounts, dates, vectors and coordinates."""

import io
import json
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import haversine_distances
from sklearn.preprocessing import OneHotEncoder

import fastclust
from fastclust.tables import TableError, fit_table
from fastclust.tables.prepare.skew import fit_log
from fastclust.tables.read import delimited, sources

TRUTH = np.arange(300) // 100


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def survey(rng):
    """Three groups that show only in their answers, each of which is right nine times in ten."""
    answers = np.where(rng.random((300, 8)) < 0.9, TRUTH[:, None], rng.integers(3, size=(300, 8)))
    return pd.DataFrame(np.array(["yes", "no", "maybe"])[answers]).add_prefix("q")


def reloaded(model, tmp_path):
    fastclust.save(model, tmp_path / "m.npz")
    return fastclust.load(tmp_path / "m.npz")


def test_a_table_of_categories_is_clustered_in_any_form(survey, file):
    forms = (
        survey,
        survey.astype("category"),
        pl.from_pandas(survey),
        pd.get_dummies(survey),
        file(survey.to_csv(index=False)),
        file(survey.to_csv(index=False, header=False), "bare.csv"),
    )
    for table in forms:
        assert adjusted_rand_score(TRUTH, fit_table(table, 3).labels) == 1


def test_features_are_those_of_a_one_hot_encoder(survey):
    result = fit_table(survey, 3)
    encoder = OneHotEncoder(categories=list(result.model.categories.values()), sparse_output=False)
    expected = -result.model.estimator.score_samples(encoder.fit_transform(survey))
    np.testing.assert_allclose(result.distances, expected)


def test_names_ids_and_free_text_stay_out(survey, rng):
    frame = survey[["q0"]].assign(
        name=rng.choice(["Ann", "Bo", "Cy"], 300),
        store_id=rng.choice(["S1", "S2"], 300),
        login=[f"user{i}" for i in range(300)],
        extra=rng.choice(
            ["", "", "", "the nest was never seen", "not enough blood was taken"], 300
        ),
        day=rng.choice(["2024-01-05", "2024-02-05"], 300),
        country="NL",
        travel=rng.choice(["1st", "2nd", "3rd", "3rd"], 300),
    )
    result = fit_table(frame, 3)
    assert result.model.columns == ["q0", "travel"]
    reasons = ["names", "ids", "text with 300 values", "free text", "dates", "constant"]
    assert list(result.summary["left_out"].values()) == reasons


def test_spellings_and_row_order_do_not_change_the_levels(survey, file, monkeypatch):
    monkeypatch.setattr(delimited, "STRETCH", 500)
    survey["doors"] = np.array(["2", "many", "more"])[TRUTH]  # the first blocks hold only numbers
    result = fit_table(file(survey.to_csv(index=False)), 3)
    assert result.model.categories == fit_table(survey[::-1], 3).model.categories
    assert result.model.categories["doors"] == ["2", "many", "more"]
    shouted = survey.replace("2", "2.0").map(lambda cell: f" {cell.upper()}")
    assert np.array_equal(result.model.predict(shouted).distances, result.distances)


def test_rare_unseen_and_missing_values(survey, tmp_path):
    survey.loc[0, "q0"], survey.loc[1, "q1"], survey.loc[200:, "q2"] = "what", None, None
    result = fit_table(survey, 3)
    assert "what" not in result.model.categories["q0"]
    assert "q2 100% (missing)" in str(result.summary["clusters"][result.labels[-1]])
    later = reloaded(result.model, tmp_path).predict(survey.replace("what", "never"))
    assert np.array_equal(later.distances, result.distances)
    assert "In 1 row, 'q0' has a value that was rare or absent in the fit" in str(later)


def test_coded_categories_can_be_named_and_take_bounded_memory(rng):
    frame = pd.DataFrame({"region": np.array([1, 2, 30])[TRUTH], "zip": rng.permutation(300)})
    assert fit_table(frame, 3, columns="region").model.categories == {}
    result = fit_table(frame, 3, categorical=["region", "zip"])
    assert result.model.estimator.n_features_in_ == 3 + 50
    assert adjusted_rand_score(TRUTH, result.labels) == 1


@pytest.mark.parametrize("method", ["kmeans", "gaussian", "spectral"])
def test_an_unrelated_category_does_not_take_over(rng, method):
    frame = pd.DataFrame({"x": 10.0 * TRUTH + rng.normal(size=300), "coin": rng.random(300) < 0.5})
    assert adjusted_rand_score(TRUTH, fit_table(frame, 3, method=method).labels) == 1


def test_the_plain_preparation_is_still_there(survey, rng):
    model = fit_table(
        survey.assign(x=rng.lognormal(size=300)), 3, scale="clusters", categorical="none"
    ).model
    assert model.columns == ["x"] and model.scale == "clusters"


def test_a_lognormal_column_does_not_hide_groups(three_groups, rng):
    frame = pd.DataFrame(three_groups).assign(spend=rng.lognormal(3, 1.5, 300))
    result = fit_table(frame, 3)
    assert adjusted_rand_score(TRUTH, result.labels) == 1
    assert result.summary["transforms"].keys() == {"spend"} and "Skewed:   spend (" in str(result)
    log = result.model.encoding.columns[2].log
    means = pd.Series(log.apply(frame["spend"].to_numpy())).groupby(result.labels).mean()
    np.testing.assert_allclose(result.model.centers[:, 2], log.origin + log.unit * np.expm1(means))
    assert fit_table(frame, 3, transform="none").summary["transforms"] == {}
    assert fit_table(frame, 3, transform="0").summary["transforms"].keys() == {"0"}


def test_the_transform_is_a_logarithm_and_can_be_undone(rng):
    cells = rng.lognormal(3, 1, 1000)
    log = fit_log(cells)
    inside = cells[(cells >= log.origin) & (cells <= log.top)]
    expected = np.log(1 + (inside - log.origin) / log.unit)
    np.testing.assert_allclose(log.apply(inside), expected)
    wild = np.array([-1e6, 0, 7, 1e9])
    np.testing.assert_allclose(log.undo(log.apply(wild)), wild, atol=1e-6)


@pytest.mark.parametrize("junk", [999_999_999, -999_999])
@pytest.mark.parametrize("count", [1, 100])
def test_junk_neither_decides_a_transform_nor_hides_behind_it(rng, junk, count):
    sparse = (rng.random(2000) < 0.2) * rng.lognormal(size=2000)
    clean = pd.DataFrame(
        {"age": rng.normal(40, 5, 2000), "spend": rng.lognormal(3, 1, 2000), "tips": sparse}
    )
    for name in clean:
        frame = clean.copy()
        frame.loc[: count - 1, name] = junk
        result = fit_table(frame, 2, n_outliers=count)
        assert result.summary["transforms"].keys() == {"spend", "tips"}
        assert result.distances[:count].min() > 100 * result.distances[count:].max()


def test_one_cluster_far_from_the_rest_is_reason_to_scale_within_clusters(rng):
    X, species = load_iris(return_X_y=True, as_frame=True)  # two of the three species touch
    assert adjusted_rand_score(species, fit_table(X, 3).labels) > 0.85
    assert fit_table(pd.DataFrame(rng.normal(size=(300, 4))), 3).model.scale == "trimmed"


@pytest.mark.parametrize("method", ["kmeans", "gaussian"])
def test_a_typing_error_takes_no_centre_that_the_other_rows_need(three_groups, method):
    frame = pd.DataFrame(np.vstack([three_groups, [[9999, 0]]]))
    result = fit_table(frame, 3, method=method)
    assert adjusted_rand_score(TRUTH, result.labels[:300]) == 1 and result.labels[300] >= 0
    assert result.distances.argmax() == 300 and "do not shape the clusters" in str(result)
    assert np.array_equal(result.model.predict(frame).labels, result.labels)
    with_spare = fit_table(frame, 4, method=method).labels
    assert adjusted_rand_score([*TRUTH, 3], with_spare) == 1


def test_a_small_far_segment_keeps_its_centre(rng):
    is_far = np.arange(1000) < 10
    frame = pd.DataFrame(rng.normal(size=(1000, 2)) + 500 * is_far[:, None])
    assert np.array_equal(fit_table(frame, 2).labels, is_far)


def test_the_unit_of_a_skewed_column_changes_nothing(rng):
    frame = pd.DataFrame(rng.lognormal(size=(300, 2)))
    changed = fit_table(frame * [1024, 1 / 1024] + [1e6, 0], 3)
    np.testing.assert_allclose(changed.distances, fit_table(frame, 3).distances, atol=1e-6)


@pytest.mark.parametrize(
    "form", [None, "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%Y%m%d"]
)
def test_dates_can_be_asked_for_as_days(form, tmp_path):
    days = pd.to_datetime(["2024-01-02", "2024-01-14", "2024-07-01", "2024-07-03", None])
    frame = pd.DataFrame({"date": days.strftime(form) if form else days, "x": [1, 1.5, 1, 1.5, 1]})
    assert fit_table(frame, 2).model.columns == ["x"]
    result = fit_table(frame[:4], 2, dates="date", scale="none")
    assert [c["center"]["date"] for c in result.summary["clusters"]] == ["2024-01-08", "2024-07-02"]
    # These two alone would read both ways.
    later = reloaded(result.model, tmp_path).predict(frame[2:])
    assert later.labels.tolist()[:2] == [1, 1] and later.summary["holes"]["date"]["count"] == 1


def test_dates_that_read_two_ways_are_never_guessed():
    frame = pd.DataFrame({"when": ["01/02/2024", "03/02/2024", "05/02/2024"]})
    with pytest.raises(TableError, match=r"'01/02/2024'.*--date-format"):
        fit_table(frame, 1, columns="when")
    result = fit_table(frame, 1, columns="when", date_format="%d/%m/%Y")
    assert result.summary["clusters"][0]["center"] == {"when": "2024-02-03"}
    with pytest.raises(TableError, match="Row 1, column 'when' holds 'soon', which is no date"):
        result.model.predict(frame.replace("03/02/2024", "soon"))


def test_a_column_of_vectors_is_clustered_as_its_matrix(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_CELLS", 2000)
    X = (rng.normal(size=(300, 24)) + 3 * rng.normal(size=(3, 24))[TRUTH]).astype(np.float32)
    frame = pd.DataFrame({"title": [f"t{i}" for i in range(300)], "embedding": list(X)})
    frame.to_parquet(path := tmp_path / "t.parquet")
    expected = fit_table(X, 3, n_outliers=2)
    for table in (path, frame, pl.DataFrame({"embedding": X})):
        result = fit_table(table, 3, n_outliers=2)
        assert np.array_equal(result.distances, expected.distances)
        assert np.array_equal(result.model.centers, expected.model.centers)
    assert "Worst outliers" in result.to_html() and "embedding is far" in str(result)
    model = reloaded(result.model, tmp_path)
    assert model.predict(pa.table({"embedding": [X[0], None]})).labels.tolist() == [
        result.labels[0],
        -1,
    ]
    with pytest.raises(TableError, match=r"Row 1.*no list of 24"):
        model.predict(pa.table({"embedding": [X[0], X[0, :5]]}))


def test_coordinates_are_in_degrees_and_distances_in_km(rng, tmp_path):
    places = np.array([[-17, 180], [52, 5], [41, -74]])[TRUTH] + rng.normal(size=(300, 2))
    places[:, 1] = (places[:, 1] + 180) % 360 - 180  # the first group spans the date line
    frame = pd.DataFrame({"lng": places[:, 1], "depth": rng.random(300), "Latitude": places[:, 0]})
    method = fastclust.KMedoids(metric="haversine")
    result = fit_table(frame, 3, n_outliers=1, method=method)
    assert adjusted_rand_score(TRUTH, result.nearest) == 1
    arcs = haversine_distances(np.radians(places), np.radians(result.model.centers))
    np.testing.assert_allclose(result.distances, 6371.0088 * arcs.min(axis=1), atol=1e-6)
    assert np.array_equal(reloaded(result.model, tmp_path).predict(frame).labels, result.labels)
    assert np.array_equal(
        fit_table(places, 3, n_outliers=1, method=method).distances, result.distances
    )
    with pytest.raises(TableError, match="which is no latitude"):
        fit_table(pd.DataFrame(places[:, ::-1]), 3, method=method)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"category"', '"colour"'),
        ('"yes"', "7"),
        ('"levels": [', '"levels": ["more",'),
        ('"rows": 300', '"rows": 0'),
    ],
)
def test_a_damaged_encoding_is_refused(survey, tmp_path, old, new):
    fastclust.save(fit_table(survey, 3).model, path := tmp_path / "m.npz")
    with (
        zipfile.ZipFile(io.BytesIO(path.read_bytes())) as whole,
        zipfile.ZipFile(path, "w") as damaged,
    ):
        assert json.loads(whole.read("model.json"))["version"] == 3
        for name in whole.namelist():
            damaged.writestr(name, whole.read(name).replace(old.encode(), new.encode(), 1))
    with pytest.raises(ValueError, match="is damaged"):
        fastclust.load(path)
