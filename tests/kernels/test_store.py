"""The store's files: where they go, and what survives damage, crowds and full disks."""

import errno
import io
import os
import platform
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs
import pytest
from llvmlite import binding

from fastclust_kernels.runtime import levels, numba_internals, store
from fastclust_kernels.runtime.store import Entry

CODE = bytes(range(256)) * 400
LONG_AGO = (time.time() - 61 * 24 * 3600,) * 2


@pytest.fixture(autouse=True)
def places(tmp_path, monkeypatch):
    """The shipped folder, then the three that take new kernels. None exists yet."""
    monkeypatch.setattr(store, "SHIPPED", tmp_path / "shipped")
    monkeypatch.setattr(store, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "home" / name)
    monkeypatch.setattr(Entry, "announced", False)
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    return [store.SHIPPED, *store.folders()]


@pytest.fixture
def entry():
    return Entry("sums.float64.serial", "digest")


def block(folder):
    """A file in a folder's place stops even the superuser."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    folder.touch()


def move(entry, folder, target=levels.TARGET):
    folder.mkdir(parents=True, exist_ok=True)
    return entry.find()[0].rename(folder / entry.file_name(target))


@pytest.mark.parametrize("place", range(4))
def test_every_folder_is_read(entry, places, place):
    entry.write(CODE)
    path = move(entry, places[place])
    assert entry.find() == (path, CODE)


@pytest.mark.parametrize("blocked", range(4))
def test_a_kernel_goes_to_the_first_folder_that_takes_it(entry, places, blocked, tmp_path):
    for folder in places[1:][:blocked]:
        block(folder)
    entry.write(CODE)
    assert [path.parent for path in tmp_path.rglob("*.kernel*")] == places[1 + blocked :][:1]


@pytest.mark.parametrize("answer", [Path("~/.cache/fastclust"), RuntimeError("no home")])
def test_a_user_without_a_home_gets_no_folder_in_the_current_one(places, answer, monkeypatch):
    def user_cache_path(name):
        if isinstance(answer, Exception):
            raise answer
        return answer

    monkeypatch.setattr(platformdirs, "user_cache_path", user_cache_path)
    assert store.folders() == places[1:3]


def test_the_name_holds_the_source_and_the_tools(entry, monkeypatch):
    entry.write(CODE)
    assert Entry(entry.name, "digest").find()
    assert Entry(entry.name, "edited").find() is None
    monkeypatch.setattr(store, "_TOOLS", f"another {store._TOOLS}")
    assert Entry(entry.name, "digest").find() is None


def test_no_path_is_longer_than_those_of_scikit_learn(tmp_path, monkeypatch):
    """Windows ends a path at 260 characters, and the Store's Python needs most for itself."""
    written = []
    monkeypatch.delenv("NUMBA_CACHE_DIR")
    monkeypatch.setattr(store, "_PACKAGE", tmp_path / "fastclust_kernels")
    monkeypatch.setattr(Path, "replace", lambda *paths: written.extend(paths))
    Entry("long" * 50, "digest").write(CODE)
    assert max(len(str(path.relative_to(tmp_path))) for path in written) <= 106


def test_names_that_differ_only_at_their_ends_get_files_of_their_own():
    assert len({Entry("long" * 50 + end, "digest").file_name() for end in "ab"}) == 2


@pytest.mark.parametrize(
    ("hardware", "triple", "level"),
    [
        ("ARM64", "x86_64-pc-windows-msvc", "x86-64-v3"),
        ("x86_64", "arm64-apple-darwin24.1.0", "armv8-a"),
        ("ARM64", "aarch64-pc-windows-msvc", "armv8-a"),
        ("AMD64", "i686-pc-windows-msvc", None),
    ],
)
def test_the_level_is_for_the_process_and_not_the_hardware(monkeypatch, hardware, triple, level):
    features = levels.levels_of(levels.X86)[-1].environment["NUMBA_CPU_FEATURES"]
    monkeypatch.setattr(platform, "machine", lambda: hardware)
    monkeypatch.setattr(binding, "get_process_triple", lambda: triple)
    monkeypatch.setattr(numba_internals, "processor", lambda: ("generic", features))
    chosen = runpy.run_path(levels.__file__)["LEVEL"]
    assert (chosen and chosen.name) == level


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-1],
        lambda data: bytes(len(data)),
        lambda data: data[:99] + bytes([data[99] ^ 4]) + data[100:],
    ],
    ids=["empty", "half", "one short", "zeros", "one bit"],
)
@pytest.mark.parametrize("place", [0, 1])
def test_a_damaged_file_counts_as_absent_until_it_is_written_again(entry, places, damage, place):
    entry.write(CODE)
    path = move(entry, places[place])
    path.write_bytes(damage(path.read_bytes()))
    assert entry.fetch() is None
    entry.write(CODE)
    assert entry.fetch() == CODE


def test_a_full_disk_leaves_no_scraps_and_spares_the_old_file(entry, tmp_path, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    entry.write(CODE)
    monkeypatch.setattr(Path, "write_bytes", write_half)
    entry.write(b"newer")
    assert entry.fetch() == CODE and len(list(tmp_path.rglob("*.kernel*"))) == 1


def test_readers_see_a_whole_file_while_many_write(entry, places):
    versions = [os.urandom(200_000) for _ in range(8)]

    def write_and_read(code):
        entry.write(code)
        return [entry.fetch() for _ in range(5)]

    with ThreadPoolExecutor(8) as pool:
        seen = {code for codes in pool.map(write_and_read, versions * 5) for code in codes}
    assert seen <= set(versions)
    assert [path.name for path in places[1].iterdir()] == [entry.file_name()]


def test_a_write_clears_what_has_long_gone_unread_and_nothing_else(entry, places):
    shipped, folder = places[:2]
    unread, read, came = (Entry(name, "digest") for name in ("unread", "read", "came"))
    for old in (unread, read, came):
        old.write(CODE)
    move(came, shipped)
    (folder / f"{entry.file_name()}.scratch").touch()
    (folder / "notes.txt").touch()
    for path in [*folder.iterdir(), *shipped.iterdir()]:
        os.utime(path, LONG_AGO)
    assert read.fetch() == came.fetch() == CODE
    entry.write(CODE)
    kept = {path.name for path in folder.iterdir()}
    assert kept == {entry.file_name(), read.file_name(), "notes.txt"}
    assert (shipped / came.file_name()).stat().st_mtime == pytest.approx(LONG_AGO[0], abs=2)


@pytest.mark.parametrize("level", [*(level.name for level in levels._ALL), "znver9-0123abcd"])
def test_only_code_of_this_level_is_loaded(entry, places, level):
    entry.write(CODE)
    move(entry, places[0], level)
    assert (entry.fetch() == CODE) == (levels.LEVEL is not None and level == levels.LEVEL.name)


@pytest.mark.parametrize("level", [level for level in levels.LEVELS if level.features])
def test_a_processor_that_lacks_one_feature_does_not_get_the_level(level):
    assert levels.best_level(level.environment["NUMBA_CPU_FEATURES"]) == level
    for absent in level.features:
        flags = ",".join(("-" if name == absent else "+") + name for name in level.features)
        lower = levels.best_level(flags)
        assert lower is None or {*lower.features} <= {*level.features} - {absent}


def test_one_line_explains_all_of_the_compiling(entry, capsys):
    entry.write(CODE)
    entry.fetch()
    assert capsys.readouterr() == ("", "")
    for name in "abc":
        Entry(name, "digest").fetch()
    out, err = capsys.readouterr()
    assert not out and err.startswith("fastclust: compiling") and err.count("\n") == 1


@pytest.mark.parametrize("closed", [True, False])
def test_standard_error_may_be_closed_or_absent(entry, closed, capsys, monkeypatch):
    (stream := io.StringIO()).close()
    monkeypatch.setattr(sys, "stderr", stream if closed else None)
    assert entry.fetch() is None and capsys.readouterr().out == ""
