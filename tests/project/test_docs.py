"""The examples in the README, the docs and the docstrings run, and their links lead somewhere."""

import doctest
import re
from pathlib import Path

import numpy as np
import pytest

import fastclust
import fastclust.tables

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
pytestmark = pytest.mark.filterwarnings("ignore:.*tight group")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), str(page), "exec"), {"__name__": "__main__"})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)[^)\s]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_commands_are_quoted_as_every_shell_takes_them():
    """cmd.exe hands single quotes on to the program."""
    quoted = re.compile(r"(?:pip install(?: -e)?|--[a-z-]+|fastclust (?:fit|predict) \S*) '[^' ]")
    files = [*PAGES, *(ROOT / "fastclust").rglob("*.py"), *(ROOT / "examples").glob("*.py")]
    assert [file.name for file in files if quoted.search(file.read_text("utf-8"))] == []


def test_commands_have_no_comments():
    """cmd.exe, and zsh at its prompt, hand a comment on to the program."""
    blocks = re.compile(r"^```(?:sh|bat)\n(.*?)^```", re.MULTILINE | re.DOTALL)
    commands = [block for page in PAGES for block in blocks.findall(page.read_text("utf-8"))]
    assert commands and [block for block in commands if re.search(r"(?:^|\s)# ", block)] == []


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^   (\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert {*fastclust.__all__, *fastclust.tables.__all__} - {*listed} == set()


def test_the_citation_names_this_version():
    assert f"\nversion: {fastclust.__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")


@pytest.mark.parametrize("name", fastclust.__all__)
def test_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = getattr(fastclust, name)
    assert value.__doc__
    names = {"np": np, "fastclust": fastclust} | {
        n: getattr(fastclust, n) for n in fastclust.__all__
    }
    test = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, None)
    assert doctest.DocTestRunner().run(test).failed == 0
