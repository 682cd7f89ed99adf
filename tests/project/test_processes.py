"""Living in other people's processes, and on other processors."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

from fastclust import KMeans
from fastclust_kernels.runtime import store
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


@pytest.mark.parametrize(
    "before",
    [
        "import sklearn; numba.get_num_threads()",
        "numba.get_num_threads(); import sklearn",
        "numba.get_num_threads()",  # one OpenMP runtime for all, as under conda
        "pass",
    ],
)
def test_omp_num_threads_holds_whenever_numba_started(before):
    code = f"""
        import numba
        {before}
        from fastclust_kernels.runtime.threads import launch
        print(launch(numba.get_num_threads, ()), launch(numba.get_num_threads, ()))
    """
    assert run(code, NUMBA_NUM_THREADS="4", OMP_NUM_THREADS="1") == "1 1"


def test_a_variable_that_was_set_for_child_processes_is_no_limit():
    code = """
        import joblib, numba, os, sklearn
        os.environ["OMP_NUM_THREADS"] = "1"  # as a Dask cluster does when it starts its workers
        from fastclust_kernels.runtime.threads import threads
        print(threads() == min(2, joblib.cpu_count()))
    """
    assert run(code, NUMBA_NUM_THREADS="2", OMP_NUM_THREADS="2") == "True"


@pytest.mark.skipif(sys.platform != "linux", reason="only GNU OpenMP kills a forked child")
@pytest.mark.parametrize("parent", ["import fastclust", "pass"])
def test_a_child_fits_after_its_parent_ran_parallel_code_of_its_own(parent):
    code = f"""
        import os, numba, numpy as np
        {parent}
        X = np.random.default_rng(0).normal(size=(20_000, 3))
        numba.njit(parallel=True)(lambda X: X.sum())(X)
        if os.fork() == 0:
            from fastclust import KMeans
            os._exit(len(KMeans(5, init=X[:5]).fit(X).cluster_centers_))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run(code, NUMBA_NUM_THREADS="2") == "5"


def test_a_plain_import_loads_no_library():
    code = "import sys, fastclust; print(*{'numba', 'numpy', 'sklearn'} & set(sys.modules))"
    assert run(code) == ""


def test_new_dask_workers_load_the_stored_kernels(tmp_path):
    pytest.importorskip("distributed")
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent("""
        import dask.array, distributed, numpy as np
        from fastclust import KMeans
        from fastclust_kernels.runtime import precompile, store

        def loaded_without_compiling():
            loaded = any(kernel._ready for kernel in precompile.kernels().values())
            return loaded and not store.Entry.announced

        if __name__ == "__main__":
            X = np.random.default_rng(0).normal(size=(4000, 3))
            model = KMeans(3, n_outliers=9, init=X[:3], max_iter=2)
            with distributed.Client(n_workers=1, dashboard_address=None) as client:
                model.fit(dask.array.from_array(X, chunks=(1000, 3)))
                print(*client.run(loaded_without_compiling).values())
        """)
    )
    # If the store lacked a kernel, as it may after an edit, the first worker has added it.
    assert python(script) == "True" or python(script) == "True"


def test_a_compiled_metric_is_announced_once_and_a_plain_one_never():
    said = run("""
        import sys, numba, numpy as np
        from fastclust.metrics.function import Function
        sys.stderr, X = sys.stdout, np.eye(2)

        def gap(a, b):
            return abs(a[0] - b[0])

        Function(gap).distances(X, X)
        print("plain")
        compiled = Function(numba.njit(gap))
        print(compiled.distances(X, X).sum(), compiled.distances(X, X).sum())
    """).splitlines()
    assert len(said) == 3 and said[0] == "plain" and said[2] == "2.0 2.0"
    assert said[1].startswith("fastclust: compiling a loop around your metric")


def test_an_interrupt_between_passes_ends_the_fit_and_keeps_the_model(three_groups, monkeypatch):
    model = KMeans(3, random_state=0).fit(three_groups)

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr("fastclust.backends.cpu.any_metric.move", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(np.random.default_rng(0).normal(size=(50, 7)))
    np.testing.assert_array_equal(model.predict(three_groups), model.labels_)


@pytest.mark.parametrize("lanes", [lanes for lanes in (4, 8, 16) if lanes != LANES])
def test_assignment_at_the_other_vector_widths(lanes):
    """One dtype for each, and the serial twins, since all of this has to be compiled."""
    report = run(
        f"""
        import pytest
        from fastclust_kernels.runtime.threads import serial

        with serial():
            chosen = ["tests/kernels/test_assign.py", "-k", "float{64 if lanes == 4 else 32}"]
            raise SystemExit(pytest.main(["-q", *chosen]))
        """,
        FASTCLUST_LANES=str(lanes), NUMBA_BOUNDSCHECK="1",
        NUMBA_CACHE_DIR=str(store.folders()[0] / "other-widths"),  # these are meant to be compiled
    )  # fmt: skip
    assert "passed" in report
