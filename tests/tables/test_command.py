import csv
import ctypes
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastclust
from fastclust.cli.arguments import outliers_from
from fastclust.estimators.catalog import estimator_names
from fastclust.tables import Labelled, phases


@pytest.fixture
def table(three_groups, file):
    frame = pd.DataFrame([*three_groups[::3].round(3), [999, 0]], columns=["x", "y"])
    frame.iloc[50, 1] = np.nan
    return file(frame.assign(note="text").to_csv(index_label="id"))


def labels(text):
    return pd.read_csv(io.StringIO(text))["cluster"].tolist()


EXPECTED = [0] * 34 + [2] * 33 + [1] * 33 + [-1]


def test_fit_then_predict(command, table, tmp_path):
    outputs = "-o", "out.csv", "--model", "m.npz", "--report", "r.html"
    status, out, err = command("fit", table, "-k", 3, "--outliers", "1%", *outputs)
    assert (status, out) == (0, "")
    for part in (
        "Used:     x, y",
        "id (row ids), note (constant)",
        "1 outlier ",
        "1 row with missing",
    ):
        assert part in err
    written = (tmp_path / "out.csv").read_text()
    assert labels(written) == EXPECTED
    assert "Worst outliers" in (tmp_path / "r.html").read_text()
    assert command("predict", "m.npz", table, "-q") == (0, written, "")


@pytest.mark.parametrize("name", estimator_names())
def test_every_method_is_reached(command, table, name):
    options = "--method", name.lower(), "--outliers", 1, "--model", "m.npz"
    status, out, err = command("fit", table, "-k", 3, *options)
    assert status == 0 and f"by {name} " in err
    assert labels(out) == EXPECTED
    assert command("predict", "m.npz", table)[1] == out


def test_json_is_alone_on_standard_output(command, table):
    settings = "--set", "effort=2", "--set", "algorithm=auto", "--model", "m.npz"
    _, out, err = command("fit", table, "-k", 3, "--outliers", 1, "--json", *settings)
    summary = json.loads(out)
    assert err == "" and [cluster["rows"] for cluster in summary["clusters"]] == [34, 33, 33]
    assert summary["holes"] == {"y": {"count": 1, "first_row": 52, "first_cell": ""}}
    assert fastclust.load("m.npz").estimator.effort == 2


def test_explore_suggests_what_fit_takes(command, table, tmp_path):
    status, out, err = command(
        "explore", table, "-k", "2-5,7", "--outliers", "0,5%", "--plot", "c.svg", "-o", "-"
    )
    assert status == 0 and err.endswith("To fit: -k 3 --outliers 1\n")
    costs = pd.read_csv(io.StringIO(out))
    assert set(costs["n_clusters"]) == {2, 3, 4, 5, 7} and set(costs["n_outliers"]) == {0, 1, 5}
    assert "<svg" in (tmp_path / "c.svg").read_text()
    assert labels(command("fit", table, "-k", 3, "--outliers", "auto")[1]) == EXPECTED


def test_standard_input_and_progress(command, table, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(table.read_bytes())))
    monkeypatch.setattr(phases, "_PAUSE", 0)
    _, out, err = command("fit", "-", "-k", 3, "--outliers", 1)
    assert labels(out) == EXPECTED and "writing [####################] 100%" in err


def test_a_bare_estimator_labels_tables(command, table, three_groups):
    model = fastclust.KMeans(3, n_outliers=1, random_state=0)
    fastclust.save(model.fit(pd.DataFrame(three_groups[:, ::-1], columns=["y", "x"])), "m.npz")
    found = labels(command("predict", "m.npz", table)[1])
    assert found[:50] == model.labels_[:150:3].tolist() and found[-1] == -1


@pytest.mark.parametrize(
    ("text", "value"),
    [("300", 300), ("1%", 0.01), (" 0.7 %", 0.007), ("0.05", 0.05), ("AUTO", "auto")],
)
def test_outliers_option(text, value):
    assert outliers_from(text) == value and type(outliers_from(text)) is type(value)


NOT_FOUND = ctypes.FormatError(2).rstrip(".") if sys.platform == "win32" else "No such file"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit table.csv", "-k"),
        ("fit table.csv -k 0", "at least 1"),
        ("fit table.csv -k 3 --frobnicate", "No such option"),
        ("fit absent.csv -k 3", f"absent.csv: {NOT_FOUND}"),
        ("fit . -k 3", "No .npy or Parquet files"),
        ("fit table.csv -k 3 --outliers 100%", "--outliers takes"),
        ("fit table.csv -k 3 --outliers nan", "--outliers takes"),
        ("fit table.csv -k 3 --set speed=9", "--set takes"),
        ("fit table.csv -k 3 --set effort=-1", "effort must be"),
        ("fit table.csv -k 3 --encoding zip", "no text encoding"),
        ("fit table.csv -k 3 --sheet a", "--sheet is for workbooks"),
        ("fit table.csv -k 3 -o ./table.csv", "is the input"),
        ("fit table.csv -k 3 --report table.csv", "is the input"),
        ("fit table.csv -k 3 -o a.csv --model a.csv", "the same file"),
        ("fit table.csv -k 3 -o a.xlsx", "not .xlsx"),
        ("fit table.csv -k 3 -o a.csv --model absent/m.npz", "absent/m.npz: No such file"),
        ("explore table.csv -k 9-2", "-k takes"),
        ("explore table.csv --method spectral", "kmeans or kmedian"),
        ("predict table.csv table.csv", "not a fastclust model"),
    ],
)
def test_an_error_is_one_line_and_writes_nothing(command, table, arguments, message):
    before = table.read_bytes()
    status, out, err = command(*arguments.split())
    assert status != 0 and out == "" and err.count("\n") == 1 and message in err
    assert list(table.parent.iterdir()) == [table] and table.read_bytes() == before


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()])
def test_a_failed_run_leaves_all_files_whole(command, table, file, monkeypatch, failure):
    def fail(self, file, *_, **__):
        file.write(b"half")
        raise failure

    monkeypatch.setattr(Labelled, "write_to", fail)
    old = [file("old", "m.npz"), file("old", "out.csv")]
    assert command("fit", table, "-k", 3, "--model", old[0], "-o", old[1])[0] != 0
    assert [path.read_text() for path in old] == ["old", "old"]
    assert sorted(table.parent.iterdir()) == [*old, table]


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_help_imports_nothing_heavy():
    done = run_python(
        "import sys; from fastclust.cli import main; main(['fit', '--help']);"
        "sys.exit(len({'numpy', 'numba', 'pyarrow', 'sklearn'} & set(sys.modules)))"
    )
    assert done.returncode == 0 and "--outliers" in done.stdout


def test_errors_about_arguments_import_nothing_heavy():
    lines = [
        "frobnicate", "fit", "fit - -k three", "fit - -k 0", "fit - -k 3 --outliers 200%",
        "fit - -k 3 -o a.csv --method magic", "fit absent.csv -k 3", "predict absent.npz -",
        "explore - -k 9-2", "explore - --plot costs.gif", "compile --jobs 0",
        "fit - -k 3 -o a.xlsx", "fit - -k 3 --set effort", "fit - -k 3 --scale big",
        "fit - -k 3 --seed -1", "explore - --sample 0", "explore - --decimal x",
        "predict - - --encoding martian",
    ]  # fmt: skip
    done = run_python(
        f"import sys; from fastclust.cli import main; [main(line.split()) for line in {lines}];"
        "sys.exit(len({'numba', 'sklearn'} & set(sys.modules)))"
    )
    assert done.returncode == 0 and done.stderr.count("fastclust: error:") == len(lines)


@pytest.mark.parametrize("module", ["typer", "pyarrow"])
def test_a_missing_extra_names_the_install_command(module):
    done = run_python(
        f"import sys; sys.modules[{module!r}] = None; from fastclust.cli import main;"
        "sys.exit(main(['fit', '-', '-k', '2']))"
    )
    assert done.returncode == 1 and done.stderr.endswith('pip install "fastclust[cli]"\n')


def test_limits_on_size_hold_in_the_output(command, three_groups, file):
    frame = pd.DataFrame([*three_groups[:210], [999, 0]], columns=["x", "y"])
    table = file(frame.to_csv(index=False))
    fit = "fit", table, "-k", 3, "--outliers", 1, "--method", "constrained", "--set", "size_min=60"
    status, out, _ = command(*fit, "--set", "size_max=80")
    sizes = np.bincount(labels(out)[:-1]).tolist()
    assert status == 0 and labels(out)[-1] == -1 and sizes == sorted(sizes, reverse=True)
    assert sizes[0] <= 80 and sizes[2] >= 60
    for more, message in [(["--sample", 99], "--sample 211"), (["--set", "size_max=69"], "to 70")]:
        status, out, err = command(*fit, *more)
        assert status and not out and message in err


def test_the_command_does_without_the_slowest_modules_until_they_are_used(table, tmp_path):
    program = """
import sys
from fastclust.cli import main
assert main() == 0
slow = {"scipy.stats.distributions", "scipy.spatial", "asyncio.events", "pandas", "yaml.loader"}
assert not slow & set(sys.modules)
import scipy.stats
from scipy.stats.distributions import norm
assert scipy.stats.norm is norm
"""
    arguments = "fit", table, "-k", "2", "--set", "effort=1", "-o", tmp_path / "out.csv"
    subprocess.run([sys.executable, "-c", program, *arguments], check=True)


def test_the_command_spells_nanoseconds_in_nested_cells_without_pandas(tmp_path):
    time, span = pa.timestamp("ns"), pa.duration("ns")
    columns = {
        "x": [0.5, 1.5, 9.5],
        "list": pa.array([[1, None], None, []], pa.list_(time)),
        "struct": pa.array([{"a": 1, "b": 2}, None, {}], pa.struct({"a": span, "b": pa.int8()})),
        "map": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), span)),
    }
    pq.write_table(pa.table(columns), tmp_path / "in.parquet")
    arguments = "-m", "fastclust", "fit", "in.parquet", "-k", "2", "-o", "out.csv"
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    rows = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row[1:4] for row in rows[1:]] == [
        [
            '["1970-01-01 00:00:00.000000001", null]',
            '{"a": "0:00:00.000000001", "b": 2}',
            '[{"key": "a", "value": "0:00:00.000000001"}]',
        ],
        ["", "", ""],
        ["[]", '{"a": null, "b": null}', "[]"],
    ]
