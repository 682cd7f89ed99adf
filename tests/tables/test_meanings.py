"""What a column's cells are taken for: values, dates, vectors, names, answers or placeholders."""

import csv
import io

import numpy as np
import pandas as pd
import pytest

import fastclust
from fastclust.tables import TableError, fit_table
from fastclust.tables.read import delimited

N = 120
GROUP = np.arange(N) % 2


@pytest.fixture
def frame():
    return pd.DataFrame({"x": np.random.default_rng(0).normal(10 * GROUP).round(2)})


@pytest.fixture
def as_csv(file):
    return lambda frame, name="table.csv": file(frame.to_csv(index=False), name)


@pytest.mark.parametrize(
    "values", [("NA", "EU"), ("-", "+"), ("Na", "K"), ("Nan", "Tak"), ("Missing", "Found")]
)
def test_a_common_value_may_be_spelled_like_a_missing_one(as_csv, tmp_path, monkeypatch, values):
    monkeypatch.setattr(delimited, "STRETCH", 100)
    frame = pd.DataFrame({"c": np.array(values)[GROUP], "x": np.nan, "name": "a"})
    frame.loc[:9, "c"], frame.loc[:9, "x"] = None, np.arange(10) / 7
    for source in (frame, as_csv(frame)):
        result = fit_table(source, 3, scale="standard")
        assert sorted(result.model.categories["c"]) == sorted(values)
        assert result.summary["holes"]["c"]["count"] == 10
        assert result.labels.min() == 0 and result.labels[10] != result.labels[11]
        fastclust.save(result.model, tmp_path / "m.npz")
        assert fastclust.load(tmp_path / "m.npz").predict(frame[10:11]).labels == result.labels[10]


@pytest.mark.parametrize(
    ("values", "hole", "count", "options"),
    [
        (["red", "blue"], "NA", 1, {}),
        (["red", "blue"], "NA", 20, {"missing": "NA"}),
        (["red", "blue"], "#N/A", 20, {}),
        (["Nan", "Tak"], "nan", 20, {}),
        (["1", "2"], "NA", 20, {"categorical": "c"}),
    ],
)
def test_other_spellings_of_missing_stay_missing(frame, as_csv, values, hole, count, options):
    frame["c"] = np.array(values, object)[GROUP]
    frame.loc[5 : 4 + count, "c"] = hole
    result = fit_table(as_csv(frame), 2, **options)
    assert sorted(result.model.categories["c"]) == sorted(values)
    assert result.summary["holes"]["c"] == {"count": count, "first_row": 7, "first_cell": hole}


def test_where_missing_numbers_are_na_so_are_missing_words_of_another_shape(frame, file):
    frame["sex"] = np.array(["MALE", "FEMALE", None])[np.arange(N) % 3]
    frame["region"], frame.loc[3, "x"] = np.array(["NA", "EU"])[GROUP], np.nan
    result = fit_table(file(frame.to_csv(index=False, na_rep="NA")), 2)
    assert result.model.categories == {"sex": ["FEMALE", "MALE"], "region": ["EU", "NA"]}
    assert np.array_equal(result.distances, fit_table(frame, 2).distances)


def test_na_is_missing_to_a_model_without_such_a_value(frame):
    frame["c"] = np.array(["red", "blue", None])[np.arange(N) % 3]
    result = fit_table(frame, 2)
    assert np.array_equal(result.model.predict(frame.fillna("NA")).distances, result.distances)


def test_free_text_is_no_category_for_being_mostly_na(frame):
    frame["why"] = [f"reason{i}" if i < 15 else "NA" for i in range(N)]
    assert fit_table(frame, 2).model.columns == ["x"]


DAYS = pd.to_datetime("2024-01-01") + pd.to_timedelta(40 * GROUP, "D")
CATEGORIES = {
    "bins": pd.cut(10 + 40 * GROUP, [0, 30, 60.5, 100]),
    "open bins": pd.cut(GROUP, [-np.inf, 1e-5, 1e16], right=False),
    "quantiles": pd.qcut(np.arange(N), 2),
    "bins of dates": pd.cut(DAYS, pd.date_range("2023-12-31", periods=3, freq="30D")),
    "bins of durations": pd.cut(DAYS - DAYS[0], 2),
    "durations": DAYS - DAYS[1],
    "zoned times": DAYS.tz_localize("CET"),
    "float32": np.float32([0.1, 1e-7])[GROUP],
}


@pytest.mark.parametrize("kind", CATEGORIES)
def test_a_frames_categories_are_known_in_its_csv(frame, as_csv, kind):
    frame["c"] = pd.Categorical(CATEGORIES[kind])
    for ours, theirs in ((frame, as_csv(frame)), (as_csv(frame), frame)):
        result = fit_table(ours, 2, categorical="c")
        assert np.array_equal(result.model.predict(theirs).distances, result.distances)


def test_numbers_that_differ_only_as_text_stay_two_values(frame):
    frame["version"] = np.array(["1.1", "1.10", "1E3", "1000"])[np.arange(N) % 4]
    assert len(fit_table(frame, 2, categorical="version").model.categories["version"]) == 4


@pytest.mark.parametrize(
    "spell",
    [
        lambda days: days + 25569,
        lambda days: days + 25569.0,
        lambda days: days * 86400,
        lambda days: days * 86400_000,
        lambda days: [d + 25569 if d % 3 == 0 else str(np.datetime64(int(d), "D")) for d in days],
    ],
)
def test_dates_may_be_day_numbers_or_epoch_times(frame, as_csv, spell):
    days = 18702 + np.arange(N) + 900 * GROUP
    dated = frame.assign(when=days.astype("M8[D]"))
    assert str(dated["when"][0].date()) == "2021-03-16"  # which spreadsheets count as 44271
    expected, frame["when"] = fit_table(dated, 2, dates="when"), spell(days)
    for source in (frame, as_csv(frame)):
        result = fit_table(source, 2, dates="when")
        assert np.array_equal(result.model.centers, expected.model.centers)
        assert np.array_equal(result.model.predict(dated).distances, expected.distances)


def test_day_numbers_keep_their_time_and_years_are_none():
    result = fit_table(pd.DataFrame({"when": [9000.25, 44271.75]}), 2, dates="when")
    assert sorted(result.model.centers.ravel()) == pytest.approx([-16568.75, 18702.75])
    with pytest.raises(TableError, match="holds '2020', which is no date"):
        fit_table(pd.DataFrame({"when": [2020, 2021]}), 2, dates="when")


SPELLINGS = {
    "JSON": lambda v: str(v.tolist()),
    "NumPy": lambda v: np.array2string(v, max_line_width=15),
    "tuple": lambda v: str(tuple(v.tolist())),
    "SQL": lambda v: "{" + ",".join(map(str, v)) + "}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("length", [2, 5])
def test_a_named_column_of_written_lists_is_a_vector(frame, as_csv, spelling, length):
    vectors = np.random.default_rng(0).normal(5 * GROUP[:, None], size=(N, length)).round(3)
    typed = frame.assign(v=[*vectors[:-1], None])
    frame["v"] = [*map(SPELLINGS[spelling], vectors[:-1]), ""]
    expected, result = (fit_table(s, 2, columns="v") for s in (typed, as_csv(frame)))
    assert result.summary["kinds"] == {"v": "vector"}
    for found in (result, expected.model.predict(as_csv(frame))):
        assert np.array_equal(found.distances, expected.distances, equal_nan=True)
    for wrong in ("[0.5]", "[0.1, ..., 0.2]", "[0,1 0,2]"):
        frame.loc[3, "v"] = wrong
        with pytest.raises(TableError, match=f"column 'v' holds '.0.* no list of {length} finite"):
            fit_table(as_csv(frame), 2, columns="v")


def test_closed_bins_are_no_vectors(frame):
    frame["bin"] = np.array(["[0, 30]", "[31, 60]"])[GROUP]
    assert fit_table(frame, 2, columns="bin").summary["kinds"] == {"bin": "category"}


@pytest.mark.parametrize(
    "name",
    ["CONTACTLASTNAME", "contact_first_name", "EmployeeName", "ADDRESSLINE1", "owner_surname"],
)
def test_names_are_left_out_however_their_header_is_written(frame, name):
    frame[name] = [f"Name{i % 30}" for i in range(N)]
    frame["PRODUCTNAME"] = np.array(["tea", "jam"])[GROUP]
    frame["sent to"] = [f"{i % 5}@example.org" for i in range(N)]
    assert fit_table(frame, 2).summary["left_out"] == {name: "names", "sent to": "names"}


def test_an_id_with_a_few_values_is_no_row_id(frame, as_csv):
    i = np.arange(N)
    frame = frame.assign(
        QTR_ID=i % 4 + 1, MONTH_ID=i % 12 + 1, regionId=np.array(["N", "S"])[GROUP]
    )
    frame = frame.assign(patient_id=i % 6, BATCH_ID=i % 30, LINE_ID=i)
    result = fit_table(as_csv(frame), 2)
    assert list(result.model.categories) == ["QTR_ID", "MONTH_ID", "regionId"]
    left_out = {"patient_id": "ids", "BATCH_ID": "ids", "LINE_ID": "row ids"}
    assert result.summary["left_out"] == left_out


QUESTIONS = ["Respondent ID", "Your age?", "Do you\ncook?", "How do we reach you?", "", "", "Why?"]
OPTIONS = ["", "Response", "Response", "Email", "By post to my home", "Name", "Response"]
NAMES = [*QUESTIONS[1:3], *(f"{QUESTIONS[3]}: {option}" for option in OPTIONS[3:6]), "Why?"]


def answers(tick=None):
    rng = np.random.default_rng(0)
    return [
        [
            str(3_292_879_000 + 17 * i),
            str(rng.choice(["18-29", "30-44", "45-60"])),
            ["Yes", "No"][i % 2],
            *((tick or option) if rng.random() < 0.3 else "" for option in OPTIONS[3:6]),
            str(rng.choice(["Cost", "Taste"])),
        ]
        for i in range(N)
    ]


def text(rows):
    csv.writer(buffer := io.StringIO()).writerows(rows)
    return buffer.getvalue()


@pytest.mark.parametrize("tick", [None, "1", "x"])
@pytest.mark.parametrize("form", ["plain", "titled", "without ids", "named row", "workbook"])
def test_a_survey_has_names_from_both_rows_and_its_ticks_are_categories(file, workbook, form, tick):
    rows = [QUESTIONS, OPTIONS, *answers(tick)]
    rows = [row[1:] for row in rows] if form == "without ids" else rows
    title = "Our survey\n\n" * (form == "titled")
    path = workbook(data=rows) if form == "workbook" else file(title + text(rows))
    result = fit_table(path, 2, header_row=1 if form == "named row" else None)
    assert list(result.model.categories) == NAMES and len(result.labels) == N
    assert list(result.to_frame().columns[-10:-4]) == NAMES


@pytest.mark.parametrize("start", [0, 1])
def test_a_survey_of_single_choices_is_named_by_its_questions(file, start):
    rows = [row[start:3] + row[6:] for row in [QUESTIONS, OPTIONS, *answers()]]
    result = fit_table(file(text(rows)), 2)
    assert result.model.columns == [*NAMES[:2], "Why?"] and len(result.labels) == N


def test_a_model_that_knows_one_row_of_the_header_finds_its_columns(file):
    path = file(text([QUESTIONS, OPTIONS, *answers()]))
    result = fit_table(path, 2, header_row=2)
    assert "Response_3" in result.model.columns
    assert np.array_equal(result.model.predict(path).distances, result.distances)


def test_groups_of_measurements_are_named_from_both_rows(three_groups, file):
    columns = pd.MultiIndex.from_product([["May", "June"], ["low", "high"]])
    path = file(pd.DataFrame(np.c_[three_groups, -three_groups], columns=columns).to_csv())
    assert fit_table(path, 3).model.columns == ["May: low", "May: high", "June: low", "June: high"]


def test_an_unusual_first_row_of_text_is_no_header(file):
    rows = [
        ["role", "unit", "site"],
        ["Chair", "Board", "Bern"],
        *[["a", "b", "c"], list("def")] * 9,
    ]
    assert len(fit_table(file(text(rows)), 2).labels) == 19


@pytest.mark.parametrize(("code", "n_columns"), [(-200, 4), (9999, 1), (-999.9, 2)])
def test_a_placeholder_is_named_in_a_note(code, n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal([1000, 2, 20, 250], [200, 0.5, 5, 90], (400, 4)).clip(0)
    X[::15, -n_columns:] = code
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))
    (note,) = [note for note in fit_table(frame, 3).summary["notes"] if "--missing" in note]
    assert note.endswith(f"--missing {code}.")
    assert ("3 more columns" in note) == (n_columns == 4)
    assert "--missing" not in str(fit_table(frame, 3, missing=str(code)).summary["notes"])


def test_zeros_caps_and_scales_are_no_placeholders():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "spend": rng.normal(500, 20, 400) * (rng.random(400) < 0.5),
            "capped": rng.normal(90, 10, 400).clip(max=100),
            "rating": rng.integers(1, 6, 400),
            "plan": rng.choice([10, 20, 500], 400),
            "visits": rng.poisson(1, 400) + 1,
        }
    )
    assert "--missing" not in str(fit_table(frame, 3).summary["notes"])
