"""Only the labelled rows hold the cells of columns that are neither used nor described."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from fastclust.tables import TableError, explore_table, fit_table

SECRETS = "Secretname", "@clinic.example", "hiv", "ZQ#", "private remark"
USED = ["--exclude", "name,email,diagnosis,salary,id"]


@pytest.fixture
def patients():
    rng, group = np.random.default_rng(0), np.arange(200) // 100
    return pd.DataFrame(
        {
            "id": [f"ZQ#{i}" for i in range(200)],
            "name": [f"Secretname {i}" for i in range(200)],
            "email": [f"p{i}@clinic.example" for i in range(200)],
            "national_id": [f"Secretname-{i}" for i in range(200)],
            "diagnosis": np.array(["flu", "hiv"])[group],
            "comments": np.array(["", "private remark"])[group],
            "salary": 1000 * group + np.arange(200),
            "age": rng.normal(30 + 30 * group, 3).round(),
            "pulse": rng.normal(60 + 30 * group, 3).round(),
        }
    )


def leaked(text):
    """Return the secrets in a text, apart from its pictures."""
    words = " ".join(word for word in text.split('"') if not word.startswith("data:image"))
    return [secret for secret in SECRETS if secret in words]


@pytest.mark.parametrize("choice", [USED, ["--columns", "age,pulse"]])
def test_no_output_but_the_rows_quotes_an_unused_column(patients, command, tmp_path, choice):
    patients.to_csv("p.csv", index=False)
    fit = "fit", "p.csv", "-k", 2, "--outliers", 5, "--model", "m.npz", *choice
    for run in (fit, ("predict", "m.npz", "p.csv")):
        status, out, _ = command(*run, "--report", "r.html", "--json")
        assert status == 0 and not leaked(out) and not leaked((tmp_path / "r.html").read_text())
        _, rows, summary = command(*run)
        assert not leaked(summary) and len(leaked(rows)) == len(SECRETS)
    with zipfile.ZipFile("m.npz") as model:
        assert not leaked(model.read("model.json").decode())
    assert not leaked("".join(command("explore", "p.csv", "-k", "1-3", "--json", *choice)[1:]))


def test_columns_left_out_as_personal_are_not_quoted(patients):
    result = fit_table(patients.drop(columns="diagnosis"), 2, n_outliers=5)
    assert not leaked(result.to_html()) and not leaked(json.dumps(result.summary))


@pytest.mark.parametrize("name", ["id", "user_id"])
@pytest.mark.parametrize("start", ["Secretname ", "ann@clinic.example.", "4155550", "+1 415 555 0"])
def test_an_id_may_be_anything_so_it_is_quoted_only_if_described(patients, file, name, start):
    table = patients[["age", "pulse"]].assign(**{name: [f"{start}{i:03}" for i in range(200)]})
    path = file(table.to_csv(index=False))
    assert start not in fit_table(path, 2, n_outliers=5).to_html()
    assert start in fit_table(path, 2, n_outliers=5, describe=name).to_html()


def test_described_columns_are_shown_and_not_clustered_on(patients):
    patients["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(200), "D")
    described = ["name", "diagnosis", "salary", "seen"]
    fitted = fit_table(patients, 2, n_outliers=2, exclude="id", describe=described)
    assert fitted.model.columns == ["age", "pulse"]
    for result in (fitted, fitted.model.predict(patients, describe=",".join(described))):
        summary, rows = result.summary, patients[result.labels == result.labels[150]]
        cluster = summary["clusters"][result.labels[150]]
        assert cluster["categories"] == {"diagnosis": {"hiv": 1.0}}
        assert cluster["numbers"]["salary"]["median"] == rows["salary"].median()
        assert cluster["numbers"]["seen"]["median"] == str(rows["seen"].median().date())
        for row in [*cluster["typical_rows"], *summary["farthest_rows"]]:
            assert row["described"]["name"] == patients["name"][row["index"]]
        assert summary["described"] == described
        assert leaked(result.to_html()) == leaked(str(result)) == ["Secretname", "hiv"]
    found = explore_table(patients, [1, 2, 3], 0, describe=described)
    assert found.summary["columns"] == ["age", "pulse"]
    with pytest.raises(TableError, match="--describe names 'wage', which the frame lacks"):
        fit_table(patients, 2, describe="wage")


def test_each_command_takes_describe(patients, command):
    patients.to_csv("p.csv", index=False)
    for run in [
        ("fit", "p.csv", "-k", 2, "--model", "m.npz"),
        ("predict", "m.npz", "p.csv"),
        ("explore", "p.csv", "-k", "1-3"),
    ]:
        summary = json.loads(command(*run, "--describe", "diagnosis,name", "--json")[1])
        assert summary["left_out"]["diagnosis"] == summary["left_out"]["name"] == "described"


@pytest.mark.parametrize(
    "last", ["Secretname,1,2,3", "Secretname,1", '"Secretname,1,2', "Secretname,45,90"]
)
def test_an_error_about_a_row_gives_its_number_and_not_its_cells(file, last):
    rows = "".join(f"Secretname {i},{i},{2 * i}\n" for i in range(10))
    with pytest.raises(TableError, match=r"[Rr]ow,? 12") as caught:
        fit_table(file(f"name,a,b\n{rows}{last}\n"), 2, exclude="name")
    assert not leaked(str(caught.value))


def test_a_note_about_skipped_rows_does_not_quote_them(patients, file):
    path = file("Secretname's patients\n\n" + patients.to_csv(index=False))
    summary = fit_table(path, 2, columns="age,pulse").summary
    assert "Skipped 1 row" in summary["notes"][0] and not leaked(json.dumps(summary))
