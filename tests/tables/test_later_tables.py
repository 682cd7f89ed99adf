"""A model reads a later table as it read its own, or says why it cannot."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import fastclust
from fastclust.tables import TableError, explore_table, fit_table


@pytest.fixture
def people(three_groups):
    age, income = three_groups[::3].T
    return pd.DataFrame({"age": 30 + 3 * age, "income": 20_000 + 2000 * income}).round().astype(int)


def written(frame, spell):
    return frame.assign(income=frame["income"].map(spell)).to_csv(sep=";", index=False)


def with_points(number):
    return f"{number:,}".replace(",", ".")


def stored(model, path):
    fastclust.save(model, path)
    with np.load(path) as content:
        return fastclust.load(path), json.loads(content["model.json"])["version"]


@pytest.mark.parametrize(
    ("spell", "options"),
    [
        (with_points, ["--thousands", "."]),
        ("{:,}".format, ["--thousands", ","]),
        ("{:,}".format, ["--decimal", ","]),
        (lambda n: -999 if n % 5 == 0 else n, ["--missing", "-999"]),
        ("{} EUR".format, ["--unit", "EUR"]),
        (lambda n: "ask" if n % 9 == 0 else n, ["--lenient"]),
    ],
)
def test_predict_repeats_the_fit_however_numbers_were_written(
    people, file, command, spell, options
):
    path = file(written(people, spell))
    status, out, _ = command("fit", path, "-k", 3, "--outliers", 3, "--model", "m.npz", *options)
    assert status == 0 and command("predict", "m.npz", path)[:2] == (0, out)


@pytest.mark.parametrize("spell", [with_points, "{:,}".format])
@pytest.mark.parametrize("rows", [1, 100])
def test_the_training_range_decides_a_mark(people, file, spell, rows):
    result = fit_table(people, 3, n_outliers=3)
    later = result.model.predict(file(written(people[:rows], spell)))
    assert np.array_equal(later.distances, result.distances[:rows])


def test_a_remembered_mark_yields_to_the_later_table(people, file):
    people["rate"] = (people["income"] / 1000).round(3)
    german = people[["age", "rate"]].assign(rate=people["rate"].map("{:.3f}".format))
    result = fit_table(file(german.to_csv(sep=";", index=False).replace(".", ",")), 3, decimal=",")
    later = result.model.predict(file(german.to_csv(index=False), "later.csv"))
    assert np.array_equal(later.distances, result.distances)


def test_a_mark_that_the_range_cannot_decide_is_refused(file):
    model = fit_table(pd.DataFrame({"spend": np.geomspace(0.1, 1e5, 60)}), 2).model
    with pytest.raises(TableError, match=r"'1\.250'.*--thousands"):
        model.predict(file("spend\n1.250\n2.500\n"))


def test_the_current_format_is_written_and_names_the_scale(people, tmp_path):
    model, version = stored(fit_table(people, 3, scale="trimmed").model, tmp_path / "m")
    assert (model.scale, version) == ("trimmed", 3)


def test_unnamed_columns_cannot_be_chosen_from_more(three_groups, file):
    frame = pd.DataFrame(three_groups[::3].round(2))
    model = fit_table(file(frame.to_csv(header=False, index=False)), 3).model
    with pytest.raises(TableError, match=r"fitted to 2 columns.*has 3"):
        model.predict(file(frame.to_csv(header=False), "later.csv"))


def test_an_array_and_its_frame_stand_for_each_other(three_groups):
    forms = three_groups, pd.DataFrame(three_groups)
    for ours, theirs in (forms, forms[::-1]):
        result = fit_table(ours, 3)
        assert np.array_equal(result.model.predict(theirs).labels, result.labels)


def test_the_exact_name_wins(people):
    result = fit_table(people, 3)
    both = people.assign(Income=0.5)[["Income", "age", "income"]]
    assert np.array_equal(result.model.predict(both).distances, result.distances)
    with pytest.raises(TableError, match="may be 'Income' or 'INCOME'"):
        result.model.predict(both.rename(columns={"income": "INCOME"}))


def test_names_that_differ_by_case_are_two_columns(people, tmp_path):
    frame = people.rename(columns={"age": "Income"})
    result = fit_table(frame, 3)
    model = stored(result.model, tmp_path / "m")[0]
    assert np.array_equal(model.predict(frame.iloc[:, ::-1]).distances, result.distances)
    with pytest.raises(TableError, match="needs both"):
        model.predict(people)


def test_a_name_that_occurs_twice_is_refused(people, file):
    text = people[["age", "income", "age"]].to_csv(index=False)
    with pytest.raises(TableError, match="has twice"):
        fit_table(people, 3).model.predict(file(text))


def test_an_estimator_checks_the_names_of_a_record_batch(people):
    model = fastclust.KMeans(3, random_state=0).fit(pa.record_batch(people))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pa.record_batch(people[["income", "age"]]))


@pytest.mark.parametrize("form", [pa.record_batch, lambda frame: pl.from_pandas(frame).lazy()])
def test_record_batches_and_lazy_frames_are_tables(people, form):
    result = fit_table(form(people), 3)
    assert np.array_equal(result.labels, fit_table(people, 3).labels)
    assert np.array_equal(result.model.predict(form(people.iloc[:, ::-1])).labels, result.labels)
    assert explore_table(form(people), range(2, 5), 0).n_clusters == 3


@pytest.mark.parametrize("sample", [None, 80])
@pytest.mark.parametrize("n_outliers", ["auto", 0.001])
def test_whoever_asks_for_outliers_can_get_them(people, n_outliers, sample):
    result = fit_table(people, 3, n_outliers=n_outliers, sample=sample)
    assert (result.labels < 0).sum() <= 2
    assert result.model.predict(people[:1].assign(income=999_999_999)).labels.tolist() == [-1]


@pytest.mark.parametrize("method", ["kmeans", "kernel", "bare"])
def test_without_outliers_far_rows_are_counted(people, file, command, method):
    if method == "bare":
        fastclust.save(fastclust.KMeans(3).fit(people), "m.npz")
    else:
        fastclust.save(fit_table(people, 3, method=method).model, "m.npz")
    assert "far beyond" not in command("predict", "m.npz", file(people.to_csv(index=False)))[2]
    people.loc[[4, 9], "income"] = 999_999_999
    _, out, err = command("predict", "m.npz", file(people.to_csv(index=False)))
    assert "2 rows far beyond the training data" in err and ",-1," not in out


@pytest.mark.parametrize("n_outliers", [0.01, "auto"])
def test_clean_new_rows_of_a_wide_table_are_no_outliers(n_outliers):
    rng = np.random.default_rng(0)
    X = 3 * rng.normal(size=(40, 250))[np.arange(800) % 40] + rng.normal(size=(800, 250))
    result = fit_table(X[:400], 40, n_outliers=n_outliers)
    dropped = np.mean(result.labels < 0)
    assert np.mean(result.model.predict(X[400:]).labels < 0) <= 2 * dropped + 0.01


def test_a_model_with_limits_on_size_repeats_its_labels():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)))
    result = fit_table(frame, 8, method=fastclust.ConstrainedKMeans(size_min=48, size_max=52))
    assert np.mean(result.model.predict(frame).labels == result.labels) >= 0.98
