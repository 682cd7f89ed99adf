"""The examples in the manual of each release still run, with their own assertions."""

import zipfile
from pathlib import Path

import pytest

PROGRAMS = {
    f"{path.stem}-{member.stem}": member
    for path in sorted(Path(__file__).parent.glob("*.zip"))
    for member in zipfile.Path(path).iterdir()
    if member.suffix == ".py"
}


@pytest.mark.filterwarnings("ignore:.*tight group")
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_documented_program_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(PROGRAMS[name].read_text("utf-8"), name, "exec"), {"__name__": "__main__"})
