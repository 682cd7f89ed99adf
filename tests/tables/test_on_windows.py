"""What Windows does otherwise. Each test runs anywhere, and for real by `make test-windows`."""

import codecs
import errno
import gzip
import io
import os
import subprocess
import sys

import pandas as pd
import pytest

import fastclust
from fastclust.tables import Labelled, explore_table, fit_table
from fastclust.tables.options import as_argument

TEXT = "x,größe\n1.5,2\n2.5,3\n9.5,8\n8.5,9\n"
FIT = "fit", "table.csv", "-k", 2
OUTPUTS = "--model", "m.npz", "--report", "r.html", "-o", "out.csv"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def run_into_a_closed_pipe(folder, *arguments):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        line = [sys.executable, *map(str, arguments)]
        return subprocess.call(line, cwd=folder, stdout=pipe, stderr=pipe)


@pytest.mark.parametrize("options", [[], ["--json"], ["-o", "out.csv"]])
def test_a_closed_pipe_does_not_lose_the_model(file, tmp_path, options):
    file(TEXT)
    line = "-m", "fastclust", *FIT, "--model", "m.npz", *options
    assert run_into_a_closed_pipe(tmp_path, *line) == 0
    assert fastclust.load(tmp_path / "m.npz").columns == ["x", "größe"]


TALKATIVE = {
    "progress": "phases._PAUSE = 0; sys.exit(main())",
    "warning": "fitting.interpret = lambda *_: warnings.warn('odd'); sys.exit(main())",
    "verbose fit": "save(KMeans(2, verbose=1).fit([[0, 0], [1, 2], [9, 9]]), 'm.npz')",
}


@pytest.mark.parametrize("talk", TALKATIVE)
def test_nor_does_one_that_is_met_during_the_fit(file, tmp_path, talk):
    file(TEXT)
    script = f"""import sys, warnings
from fastclust import KMeans, save
from fastclust.cli import main
from fastclust.tables import fitting, phases
{TALKATIVE[talk]}"""
    assert run_into_a_closed_pipe(tmp_path, "-c", script, *FIT, "--model", "m.npz") == 0
    assert (tmp_path / "m.npz").exists()


def test_nor_does_the_lack_of_standard_error(file, command, tmp_path, monkeypatch):
    """As under pythonw.exe, or after ``2>&-``."""
    file(TEXT)
    monkeypatch.setattr(sys, "stderr", None)
    assert command(*FIT, "--model", "m.npz")[0] == 0
    assert (tmp_path / "m.npz").exists()


@pytest.mark.parametrize("is_pipe", [True, False])
def test_an_invalid_argument_is_a_closed_pipe_only_on_a_pipe(
    file, command, tmp_path, monkeypatch, is_pipe
):
    def refuse(*_, **__):
        raise OSError(errno.EINVAL, "Invalid argument")

    file(TEXT)
    monkeypatch.setattr(Labelled, "write_to", refuse)
    reader, writer = os.pipe()
    with open(reader), open(writer, "w") as pipe, (tmp_path / "rows").open("w") as rows:
        monkeypatch.setattr(sys, "stdout", pipe if is_pipe else rows)
        status = command(*FIT, "--model", "m.npz")[0]
    assert (status == 0) == (tmp_path / "m.npz").exists() == is_pipe


@pytest.fixture
def hold(monkeypatch):
    """Keep a file open as Excel does. Other systems do not mind, so there the refusal is staged."""
    held = {}

    def refusing(move):
        def checked(*paths):
            if held.keys() & {os.path.basename(path) for path in paths}:
                raise PermissionError(errno.EACCES, "Access is denied", *paths[:1])
            move(*paths)

        return checked

    if os.name != "nt":
        monkeypatch.setattr(os, "rename", refusing(os.rename))
        monkeypatch.setattr(os, "replace", refusing(os.replace))
    yield lambda path: held.update({path.name: path.open("rb")})
    for opened in held.values():
        opened.close()


@pytest.mark.parametrize("name", OUTPUTS[1::2])
def test_an_open_output_is_named_before_the_fit(file, command, tmp_path, hold, monkeypatch, name):
    file(TEXT)
    hold(file("old", name))
    before = contents(tmp_path)
    monkeypatch.setattr("fastclust.tables.fit_table", lambda *_, **__: pytest.fail("It fitted."))
    status, _, err = command(*FIT, *OUTPUTS)
    assert status == 1 and err.startswith(f"fastclust: error: {name}: ") and "close it" in err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["m.npz", "out.csv"])
def test_an_output_opened_during_the_fit_keeps_all_old_files(
    file, command, tmp_path, hold, monkeypatch, name
):
    file(TEXT), file("old", "m.npz"), file("older", "out.csv")
    before = contents(tmp_path)
    monkeypatch.setattr(Labelled, "write_to", lambda *_, **__: hold(tmp_path / name))
    status, _, err = command(*FIT, *OUTPUTS, "-q")
    assert status == 1 and err.startswith(f"fastclust: error: {name}: ") and "close it" in err
    assert contents(tmp_path) == before


def test_replacing_several_files_leaves_no_copy(file, command, tmp_path):
    paths = [file(TEXT), *(file("old", name) for name in OUTPUTS[1::2])]
    assert command(*FIT, *OUTPUTS)[0] == 0
    assert sorted(tmp_path.iterdir()) == sorted(paths) and b"old" not in contents(tmp_path).values()


@pytest.mark.skipif(os.name != "nt", reason="other systems replace a read-only file")
def test_a_read_only_output_is_refused_and_leaves_no_draft(file, command, tmp_path):
    file(TEXT), file("old", "out.csv").chmod(0o444)
    before = contents(tmp_path)
    status, _, err = command(*FIT, *OUTPUTS)
    assert status == 1 and "out.csv: The file is read-only" in err and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("encoding", "name"), [("cp1252", r"\u58f2\u4e0a"), ("ascii", r"\u58f2"), ("utf-8", "売上")]
)
def test_results_are_printed_in_any_encoding(three_groups, monkeypatch, encoding, name):
    frame = pd.DataFrame(three_groups[::5], columns=["売上", "größe"])
    result = fit_table(frame, 3)
    for value in (result, result.model, explore_table(frame, [2, 3], [0])):
        monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), encoding))
        print(value, flush=True)
        assert name in written.getvalue().decode(encoding) and "売上" in repr(value)


@pytest.mark.parametrize("subcommand", ["fit", "predict", "explore", "compile"])
def test_the_help_can_be_printed_in_any_encoding(command, subcommand):
    assert command(subcommand, "--help")[1].isascii()


@pytest.mark.parametrize("labels_only", [False, True])
@pytest.mark.parametrize(
    ("codec", "encoding", "name"),
    [
        ("utf-8", "utf-8", "t.csv"),
        ("utf-8-sig", "utf-8", "t.csv"),
        ("utf-8-sig", "utf-8", "t.csv.gz"),
        ("utf-16", "utf-16", "t.txt"),
    ],
)
def test_text_keeps_its_byte_order_mark(file, codec, encoding, name, labels_only):
    data = TEXT.encode(codec)
    path = file(gzip.compress(data) if name.endswith(".gz") else data, name)
    fit_table(path, 2, encoding=encoding).write_to(out := io.BytesIO(), labels_only=labels_only)
    header = "cluster," if labels_only else "x,größe,"
    assert out.getvalue().startswith(codecs.BOM_UTF8 * (codec != "utf-8") + header.encode())
    assert out.getvalue().count(codecs.BOM_UTF8) <= 1


def test_a_workbook_is_written_with_a_byte_order_mark(workbook, tmp_path):
    path = workbook(data=[["x", "größe"], [1.5, 2], [2.5, 3], [9.5, 8]])
    fit_table(path, 2).write(out := tmp_path / "out.csv")
    assert out.read_bytes().startswith(codecs.BOM_UTF8 + "x,größe,".encode())
    assert list(pd.read_csv(out))[:2] == ["x", "größe"]


@pytest.mark.parametrize(
    ("text", "quoted"),
    [("kg", '"kg"'), ("US$", '"US$"'), ("%", '"%"'), ("$US", "'$US'"), ('"', "'\"'")],
)
def test_advice_has_double_quotes_unless_a_shell_would_change_the_text(text, quoted):
    assert as_argument(text) == quoted
