"""The wheel's build hook, on a project whose compiler only pretends. `make check-wheel` is real."""

import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

build = pytest.importorskip("hatchling.build")
ROOT = Path(__file__).parents[2]
COMPILER = """
import os

def missing(all_levels, family=""):
    return []

def compile_all(builds):
    if "FAIL" in os.environ:
        raise SystemExit(3)

def copy_stored(folder, all_levels, family=""):
    folder.mkdir()
    if os.environ.get("FAIL") != "at once":
        (folder / f"{family or ('all' if all_levels else 'host')}.kernel").touch()
"""


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    """Build, and give the wheel's tag and the kernels in it."""
    for name in ("pyproject.toml", "hatch_build.py", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    (runtime := tmp_path / "kernels" / "fastclust_kernels" / "runtime").mkdir(parents=True)
    (runtime / "precompile.py").write_text(COMPILER)
    (runtime.parent / "__init__.py").touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTCLUST_PRECOMPILE", raising=False)

    def wheel(builder=build.build_wheel, **settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        with zipfile.ZipFile(name := builder(".")) as archive:
            kernels = [file for file in archive.namelist() if file.endswith(".kernel")]
        return name.removesuffix(".whl").split("-", 2)[2], kernels

    return wheel


@pytest.mark.parametrize(("value", "levels"), [("", "host"), ("all", "all")])
def test_a_wheel_with_kernels_is_for_one_python_and_platform(wheel, value, levels):
    tag, kernels = wheel(FASTCLUST_PRECOMPILE=value)
    assert kernels == [f"fastclust_kernels/compiled/{levels}.kernel"]
    assert tag.startswith(f"cp3{sys.version_info.minor}-cp3") and not tag.endswith("any")
    assert any(need.startswith("numba<") for need in build.get_requires_for_build_wheel())


@pytest.mark.skipif(sys.platform != "linux", reason="kernels are compiled for the system at hand")
def test_a_wheel_for_arm_is_built_on_any_processor(wheel):
    tag, kernels = wheel(FASTCLUST_PRECOMPILE="aarch64")
    assert kernels == ["fastclust_kernels/compiled/aarch64.kernel"]
    assert tag.endswith("-manylinux_2_17_aarch64")
    with pytest.raises(ChildProcessError):
        wheel(FAIL="halfway")


@pytest.mark.parametrize("levels", ["host", "all", "none"])
def test_a_wheel_with_kernels_requires_the_compiler_that_made_them(wheel, tmp_path, levels):
    wheel(FASTCLUST_PRECOMPILE=levels)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith("METADATA"))
        lines = archive.read(name).decode().splitlines()
    for name in ("llvmlite", "numba"):
        pin = f"Requires-Dist: {name}=={importlib.metadata.version(name)}"
        assert (pin in lines) == (levels != "none")


def test_skipping_needs_no_numba_and_gives_a_pure_wheel(wheel):
    assert wheel(FASTCLUST_PRECOMPILE="none") == ("py3-none-any", [])
    assert build.get_requires_for_build_wheel() == []


def test_an_editable_install_compiles_nothing(wheel):
    assert wheel(build.build_editable) == ("py3-none-any", [])


@pytest.mark.parametrize(("when", "kept"), [("at once", 0), ("halfway", 1)])
def test_a_failure_is_a_warning_and_keeps_what_was_compiled(wheel, capfd, when, kept):
    assert len(wheel(FAIL=when)[1]) == kept
    assert "not every kernel could be compiled" in capfd.readouterr().err


def test_a_wheel_with_all_levels_is_complete_or_not_made(wheel):
    with pytest.raises(ChildProcessError):
        wheel(FASTCLUST_PRECOMPILE="all", FAIL="halfway")


def test_a_mistyped_setting_is_refused(wheel):
    with pytest.raises(ValueError, match="host, all or none"):
        wheel(FASTCLUST_PRECOMPILE="nome")


@pytest.mark.parametrize("isolation", ["sitecustomize", "venv"])
@pytest.mark.parametrize(("installed", "used"), [("0.63.1", True), ("0.58.0", False), ("", False)])
def test_a_numba_that_pip_will_keep_comes_first(tmp_path, monkeypatch, installed, used, isolation):
    venv.create(tmp_path, symlinks=os.name == "posix")
    paths = sysconfig.get_paths("venv", {"base": tmp_path, "platbase": tmp_path})
    if installed:
        (record := Path(paths["purelib"], f"numba-{installed}.dist-info")).mkdir()
        (record / "METADATA").write_text(f"Name: numba\nVersion: {installed}\n")
    spec = importlib.util.spec_from_file_location("hatch_build", ROOT / "hatch_build.py")
    spec.loader.exec_module(hook := importlib.util.module_from_spec(spec))
    python = shutil.which("python", path=paths["scripts"])
    if isolation == "venv":
        prefix = tmp_path / "pip-build-env-abc"
        subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
        python = shutil.which("python", path=prefix / Path(paths["scripts"]).name)
        monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr(sys, "executable", python)
    path = hook.search_path(hook.Requirement("numba>=0.62"))
    ours = sysconfig.get_path("purelib")
    assert (paths["purelib"] in path[: path.index(ours)]) == used
