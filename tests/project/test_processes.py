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


@pytest.mark.parametrize(
    ("limit", "variable"),
    [
        ("nullcontext()", "LOKY_MAX_CPU_COUNT"),  # joblib reads this beside a container's quota
        ("nullcontext()", "OMP_NUM_THREADS"),
        ("threadpool_limits(1)", "UNUSED"),
    ],
)
def test_limits_on_threads_hold_and_leave_the_setting_alone(limit, variable):
    counts = run(
        f"""
        import numba, sklearn
        from contextlib import nullcontext
        from threadpoolctl import threadpool_limits
        from fastclust_kernels.runtime.threads import launch

        with {limit}:
            print(launch(numba.get_num_threads, ()), numba.get_num_threads())
        """,
        NUMBA_NUM_THREADS="4",
        **{variable: "1"},
    )
    assert counts == "1 4"


def test_an_interrupt_between_passes_ends_the_fit_and_keeps_the_model(three_groups, monkeypatch):
    model = KMeans(3, random_state=0).fit(three_groups)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastclust.backends.cpu.any_metric.move", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.random.default_rng(0).normal(size=(50, 7)))
    np.testing.assert_array_equal(model.predict(three_groups), model.labels_)


@pytest.fixture
def install(tmp_path):
    """A copy of the kernels, which a script run in its folder imports first."""
    source = Path(fastclust_kernels.__file__).parent
    ignore = shutil.ignore_patterns("__pycache__", "compiled")
    shutil.copytree(source, tmp_path / source.name, ignore=ignore)
    return tmp_path / source.name


DISTANCE = """
    import numpy as np
    from fastclust_kernels.distance.table import euclidean
    from fastclust_kernels.runtime.store import Entry
    out = np.zeros((1, 1))
    euclidean(np.array([[3.0, 4.0]]), np.zeros((1, 2)), out)
    print(out[0, 0], "compiled" if Entry.announced else "loaded")
"""


def test_an_upgrade_of_a_callee_alone_runs_the_new_code(install):
    assert run(DISTANCE, cwd=install.parent, NUMBA_CACHE_DIR="") == "5.0 compiled"
    assert run(DISTANCE, cwd=install.parent, NUMBA_CACHE_DIR="") == "5.0 loaded"
    callee = install / "simd" / "rows.py"
    callee.write_text(callee.read_text().replace("+= gap * gap", "+= 4.0 * gap * gap"))
    assert run(DISTANCE, cwd=install.parent, NUMBA_CACHE_DIR="") == "10.0 compiled"


def test_without_a_writable_cache(install):
    blocked = install / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even the superuser
    nowhere = {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "NUMBA_CACHE_DIR": ""}
    assert run(DISTANCE, cwd=install.parent, **nowhere) == "5.0 compiled"


@pytest.mark.parametrize("lanes", [lanes for lanes in (4, 8, 16) if lanes != LANES])
def test_assignment_at_the_other_vector_widths(lanes):
    report = python(
        "-m", "pytest", "-q", "tests/kernels/test_assign.py", "-k", "float32 or float64",
        FASTCLUST_LANES=str(lanes), NUMBA_BOUNDSCHECK="1",
    )  # fmt: skip
    assert "passed" in report
