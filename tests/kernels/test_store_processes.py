"""Real machine code on its way through the store, from one process to the next."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import fastclust
import fastclust_kernels
from fastclust_kernels.runtime import levels, precompile

SOURCE = Path(fastclust_kernels.__file__).parent
SMALL = """
from numba import prange
from fastclust_kernels.arrays import F64, Writes
from fastclust_kernels.callee import step
from fastclust_kernels.runtime.jit import kernel

@kernel
def advance(values: Writes[F64, "n"]) -> None:
    for i in prange(len(values)):
        values[i] = step(values[i])
"""
CALLEE = """
from fastclust_kernels.runtime.jit import routine

@routine
def step(value):
    return value + 1.0
"""
PROLOGUE = """
import os, numpy as np
from fastclust_kernels.runtime import precompile, store, threads
from fastclust_kernels.small import advance

def use():
    advance(values := np.ones(100))
    print(values.mean(), "compiled" if store.Entry.announced else "loaded", flush=True)

def use_serially():
    with threads.serial():
        use()
"""


class Install:
    """A copy of the runtime with one small kernel, and a home of its own."""

    def __init__(self, root):
        self.root, self.package = root, root / SOURCE.name
        self.shipped = self.package / "compiled"

    def start(self, code, **settings):
        home = str(self.root / "home")
        own = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"], home)
        own |= {"NUMBA_CACHE_DIR": "", "PYTHONPATH": ""}
        return subprocess.Popen(
            [sys.executable, "-B", "-c", PROLOGUE + textwrap.dedent(code)], cwd=self.root,
            env=os.environ | own | settings, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            text=True,
        )  # fmt: skip

    def run(self, code, **settings):
        process = self.start(code, **settings)
        out, self.stderr = process.communicate(timeout=300)
        assert process.returncode == 0, self.stderr
        return out.strip()

    def forbid_writing(self):
        for name in (self.package / "__pycache__", self.root / "home"):
            name.touch()  # a file in a folder's place stops even the superuser


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """An install with both of its builds shipped, as from a wheel."""
    install = Install(tmp_path_factory.mktemp("built"))
    ignore = shutil.ignore_patterns("__pycache__", "by_address.py")
    shutil.copytree(SOURCE / "runtime", install.package / "runtime", ignore=ignore)
    for name in ("__init__.py", "arrays.py"):
        shutil.copy(SOURCE / name, install.package)
    (install.package / "small.py").write_text(SMALL)
    (install.package / "callee.py").write_text(CALLEE)
    counts = install.run("""
        print(len(precompile.missing()))
        precompile.compile_all(precompile.missing(), jobs=2)
        precompile.copy_stored(store.SHIPPED)
        print(len(precompile.missing()))
    """)
    assert counts.split() == ["2", "0"] and install.stderr == ""
    shutil.rmtree(install.package / "__pycache__")
    return install


@pytest.fixture
def install(built, tmp_path):
    shutil.copytree(built.package, tmp_path / SOURCE.name)
    return Install(tmp_path)


def test_a_user_who_can_write_nothing_loads_in_silence(install):
    install.forbid_writing()
    install.shipped.chmod(0o555)
    assert install.run("use()") == "2.0 loaded" and install.stderr == ""


def test_a_user_who_can_write_nothing_can_still_compile_but_not_precompile(install):
    install.forbid_writing()
    shutil.rmtree(install.shipped)
    used, refusal = install.run("""
        use_serially()
        try:
            precompile.compile_all([b for b in precompile.missing() if not b.parallel])
        except OSError as error:
            print(error)
    """).splitlines()
    assert used == "2.0 compiled" and "Set NUMBA_CACHE_DIR" in refusal
    assert install.stderr.startswith("fastclust: compiling") and install.stderr.count("\n") == 1


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_loads(install):
    said = install.run("""
        use()
        if os.fork():
            raise SystemExit(os.wait()[1])
        use()
    """)
    assert said.splitlines() == ["2.0 loaded"] * 2


def test_many_processes_replace_an_empty_file_at_once(install):
    for path in install.shipped.iterdir():
        path.write_bytes(b"")
    crowd = [install.start("use_serially()") for _ in range(3)]
    assert [process.communicate(timeout=300)[0].split()[0] for process in crowd] == ["2.0"] * 3
    assert len(list((install.package / "__pycache__" / "compiled").iterdir())) == 1
    assert install.run("use_serially()") == "2.0 loaded"


def test_an_upgrade_of_a_callee_alone_runs_the_new_code(install):
    (install.package / "callee.py").write_text(CALLEE.replace("1.0", "4.0"))
    assert install.run("use_serially()") == "5.0 compiled"


@pytest.mark.skipif(not (levels.LEVEL and levels.LEVEL.features), reason="no lower level")
def test_an_older_processor_compiles_its_own(install):
    older = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert install.run("use_serially()", **older) == "2.0 compiled"


def test_a_setting_that_changes_the_code_changes_the_key(install):
    assert install.run("print(len(precompile.missing()))", NUMBA_OPT="0") == "2"


def test_all_levels_can_be_compiled_on_any_processor_of_the_family(install):
    left = install.run("""
        precompile.compile_all([b for b in precompile.missing(all_levels=True) if not b.parallel])
        precompile.copy_stored(store.SHIPPED.with_name("all"), all_levels=True)
        print({build.parallel for build in precompile.missing(all_levels=True)} - {True})
    """)
    assert left == "set()"
    assert len(list(install.package.glob("all/*.serial.*"))) == max(1, len(levels.LEVELS))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux builds wheels for other processors")
def test_kernels_for_arm_can_be_compiled_on_any_processor(install):
    said = install.run("""
        import zlib
        precompile.compile_all([b for b in precompile.missing(True, "aarch64") if not b.parallel])
        code = zlib.decompress(precompile.files(True, "aarch64").popitem()[1].read_bytes())
        header = code[code.index(b"\\x7fELF") :]
        print(int.from_bytes(header[18:20], "little"))
    """)
    assert said == "183"  # EM_AARCH64


def test_a_kernel_that_does_not_compile_is_named(install):
    (install.package / "callee.py").write_text(CALLEE.replace("1.0", "'text'"))
    process = install.start("precompile.compile_all(precompile.missing(), jobs=1)")
    error = process.communicate(timeout=300)[1]
    assert "TypingError" in error and "compiled small.advance ended with status 1" in error


def test_every_stored_kernel_loads_without_the_compiler():
    """A symbol that only the compiler's set-up registers would abort the process."""
    if precompile.missing():
        pytest.skip("the store is not full; `make test` fills it")
    code = """
        from numba.core.base import BaseContext
        from fastclust_kernels.runtime import precompile
        kernels = precompile.kernels()
        BaseContext.refresh = None
        for build in precompile.files():
            kernels[build.name].compiled(build.variant, build.parallel)
    """
    subprocess.run([sys.executable, "-c", textwrap.dedent(code)], check=True)


def test_precompile_hands_on_what_is_missing(monkeypatch):
    calls = []
    monkeypatch.setattr("fastclust.support.compiling.missing", lambda every: "abc"[: 1 + 2 * every])
    monkeypatch.setattr("fastclust.support.compiling.compile_all", lambda *a: calls.append(a[:2]))
    assert fastclust.precompile(n_jobs=-1) == 1
    assert fastclust.precompile(all_levels=True, n_jobs=3) == 3
    assert calls == [("a", None), ("abc", 3)]
    for n_jobs in (0, -2, 1.5):
        with pytest.raises(ValueError, match="n_jobs"):
            fastclust.precompile(n_jobs=n_jobs)


def test_a_fit_names_the_setting_that_turns_the_compiler_off():
    code = "import fastclust; fastclust.KMeans(1).fit([[0.0], [1.0]])"
    settings = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", code], env=settings, capture_output=True)
    assert done.stderr.splitlines()[-1].startswith(b"RuntimeError: NUMBA_DISABLE_JIT is set")
