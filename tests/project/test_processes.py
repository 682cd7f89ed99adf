"""Living in other people's processes, and on other processors."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import fastclust_kernels
from fastclust import KMeans
from fastclust_kernels.simd.vector import LANES

ROOT = Path(__file__).parents[2]


def python(*args, cwd=ROOT, **environment):
    done = subprocess.run(
        [sys.executable, *args], cwd=cwd, env=os.environ | environment,
        capture_output=True, text=True, timeout=500, check=False,
    )  # fmt: skip
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def run(code, **options):
    return python("-c", textwrap.dedent(code), **options)


def test_importing_compiles_nothing_and_needs_no_extra():
    loaded = run("""
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            from fastclust import *
        print(len(compiled.buffer), *{"dask", "matplotlib", "typer"} & set(sys.modules))
    """)
    assert loaded == "0"


@pytest.mark.parametrize("layer", ["default", "workqueue"])
def test_threads_forks_spawns_and_joblib_agree(tmp_path, layer):
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import multiprocessing, sys
        from concurrent.futures import ThreadPoolExecutor
        import joblib, numpy as np
        from fastclust import KMeans

        def fit(_):
            X = np.random.default_rng(0).normal(size=(20_000, 3))
            return KMeans(5, n_outliers=9, init=X[:5]).fit(X).inertia_

        if __name__ == "__main__":
            costs = [fit(0), *ThreadPoolExecutor(2).map(fit, range(6))]
            for method in sys.argv[1:]:
                if method == "joblib":
                    costs += joblib.Parallel(2)(joblib.delayed(fit)(i) for i in range(2))
                elif method in multiprocessing.get_all_start_methods():
                    with multiprocessing.get_context(method).Pool(1) as pool:
                        costs += pool.map(fit, range(2))
            print(len(set(costs)))
        """)
    )
    methods = ["fork", "spawn", "joblib"] if layer == "default" else ["fork"]
    assert python(script, *methods, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="2") == "1"


def test_a_cpu_quota_limits_the_threads_and_leaves_the_setting_alone():
    counts = run(
        """
        import numba, numpy as np
        from fastclust_kernels.runtime import jit

        def ids(out):
            for i in numba.prange(len(out)):
                out[i] = numba.get_thread_id()

        kernel, out = jit.kernel(jit.threads), np.zeros(64)
        kernel.parallel = numba.njit(parallel=True)(ids)
        kernel(out)
        print(len(set(out)), jit.threads(), numba.get_num_threads())
        """,
        NUMBA_NUM_THREADS="4",
        LOKY_MAX_CPU_COUNT="1",  # joblib reads this beside the container's quota
    )
    assert counts == "1 1 4"


def test_an_interrupt_between_passes_ends_the_fit_and_keeps_the_model(three_groups, monkeypatch):
    model = KMeans(3, random_state=0).fit(three_groups)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastclust.engine.descent.move", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.random.default_rng(0).normal(size=(50, 7)))
    np.testing.assert_array_equal(model.predict(three_groups), model.labels_)


@pytest.fixture
def install(tmp_path):
    """A copy of the kernels, which a script run in its folder imports first."""
    source = Path(fastclust_kernels.__file__).parent
    shutil.copytree(source, tmp_path / source.name, ignore=shutil.ignore_patterns("__pycache__"))
    return tmp_path / source.name


DISTANCE = """
    import numpy as np
    from fastclust_kernels.distance.table import euclidean
    out = np.zeros((1, 1))
    euclidean(np.array([[3.0, 4.0]]), np.zeros((1, 2)), out)
    print(out[0, 0], sum(euclidean.parallel.stats.cache_hits.values()))
"""
OWN_CACHE = {"NUMBA_CACHE_DIR": "", "NUMBA_CACHE_LOCATOR_CLASSES": ""}


def test_an_upgrade_of_a_callee_alone_runs_the_new_code(install):
    assert run(DISTANCE, cwd=install.parent, **OWN_CACHE) == "5.0 0"
    assert run(DISTANCE, cwd=install.parent, **OWN_CACHE) == "5.0 1"
    callee = install / "simd" / "rows.py"
    callee.write_text(callee.read_text().replace("+= gap * gap", "+= 4.0 * gap * gap"))
    assert run(DISTANCE, cwd=install.parent, **OWN_CACHE) == "10.0 0"


def test_without_a_writable_cache(install):
    blocked = install / "distance" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even the superuser
    nowhere = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked)}
    assert run(DISTANCE, cwd=install.parent, **OWN_CACHE, **nowhere) == "5.0 0"


@pytest.mark.parametrize("lanes", [lanes for lanes in (4, 8, 16) if lanes != LANES])
def test_assignment_at_the_other_vector_widths(lanes):
    report = python(
        "-m", "pytest", "-q", "tests/kernels/test_assign.py", "-k", "float32 or float64",
        FASTCLUST_LANES=str(lanes), NUMBA_BOUNDSCHECK="1",
    )  # fmt: skip
    assert "passed" in report
