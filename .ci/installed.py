"""Checks of an installed fastclust. ``check-installs`` names them on the command line."""

import csv
import importlib.metadata
import importlib.util
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np

import fastclust
from fastclust_kernels.runtime import levels, precompile, store

CHECKOUT = Path(__file__).resolve().parents[1]
COMMAND = Path(sys.executable).with_name("fastclust")


def planted(n, d):
    """Return three groups of rows, of which the first three rows are junk, and their labels."""
    labels = np.arange(n) % 3
    X = np.random.default_rng(0).normal(size=(n, d)) + 20 * labels[:, None]
    X[:3] += [[900], [-2000], [5000]]
    labels[:3] = -1
    return X, labels


def assert_finds(found, labels):
    found = np.asarray(found)
    np.testing.assert_array_equal(found == -1, labels == -1)
    assert len({*zip(found, labels, strict=True)}) == len({*found}) == len({*labels})


def contents():
    installed = {
        file.as_posix()
        for file in importlib.metadata.files("fastclust")
        if file.parts[0] != ".."
        and not file.parts[0].endswith(".dist-info")
        and file.suffix not in (".kernel", ".pyc")
    }
    sources = {
        file.relative_to(package.parent).as_posix()
        for package in (CHECKOUT / "fastclust", CHECKOUT / "kernels" / "fastclust_kernels")
        for file in package.rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert installed == sources, installed ^ sources
    assert fastclust.__version__ == importlib.metadata.version("fastclust")


def versions():
    names = ("numba", "llvmlite", "numpy", "scipy", "scikit-learn")
    found = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)
    print(f"  {sys.platform}, {levels.MACHINE}, Python {platform.python_version()}, {found}")


def pinned():
    for name in ("llvmlite", "numba"):
        pin = f"{name}=={importlib.metadata.version(name)}"
        assert pin in importlib.metadata.requires("fastclust"), pin


def signatures():
    """Every public name loads, and the annotations of every kernel give Numba's types."""
    for name in fastclust.__all__:
        getattr(fastclust, name)
    kernels = precompile.kernels()
    for build in precompile.files():
        assert kernels[build.name].signatures.argument_types(build.variant), build


def plain_install():
    """Every public name loads without the extras, and what needs one says how to get it."""
    for module in ("dask", "matplotlib", "pyarrow", "typer"):
        assert importlib.util.find_spec(module) is None, module
    for name in fastclust.__all__:
        getattr(fastclust, name)
    for arguments in ([COMMAND], [sys.executable, "-c", "import fastclust.tables"]):
        done = subprocess.run(arguments, capture_output=True, text=True)
        assert done.returncode and 'pip install "fastclust[cli]"' in done.stderr, done.stderr


def cost():
    assert fastclust.trimmed_cost([[0.0, 1.0], [2.0, 0.0], [50.0, 50.0]], [[0.0, 0.0]], 1) == 5


def beside_kernels():
    """Hugging Face's package is found, even by a Python started beside our ``kernels/``."""
    code = "from kernels import get_kernel; import fastclust_kernels"
    for directory in (".", CHECKOUT):
        subprocess.run([sys.executable, "-B", "-c", code], cwd=directory, check=True)


def fit():
    for n, d in ((300, 2), (30_000, 67)):
        X, labels = planted(n, d)
        model = fastclust.KMeans(3, n_outliers=3, random_state=0).fit(X)
        assert_finds(model.labels_, labels)
        groups = [X[labels == label] for label in range(3)]
        least = sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups)
        np.testing.assert_allclose(model.inertia_, least, rtol=1e-9)

        centers = X[3:200]  # close enough to each other for a wrong screen to show
        nearest = np.min([((X[:2000] - center) ** 2).sum(axis=1) for center in centers], axis=0)
        np.testing.assert_allclose(
            fastclust.trimmed_cost(X[:2000], centers, 3), np.sort(nearest)[:-3].sum(), rtol=1e-9
        )


def short_fits():
    """Few enough kernels to compile within a minute: those of small fits, and a parallel one."""
    from fastclust_kernels.prepare.finite import find_poison

    X, labels = planted(300, 2)
    for estimator in (fastclust.KMeans, fastclust.MiniBatchKMeans):
        model = estimator(3, n_outliers=3, random_state=0).fit(X)
        assert_finds(model.labels_, labels)
        fastclust.save(model, "model.npz")
        assert_finds(fastclust.load("model.npz").predict(X), labels)
    find_poison.compiled(("float64",), parallel=True)(np.array([1, np.inf]), found := np.ones(2))
    np.testing.assert_array_equal(found, [0, np.nan])


def command():
    X, labels = planted(300, 2)
    np.savetxt("rows.csv", X, delimiter=",", header="a,b", comments="")
    for line in (
        "fit rows.csv -k 3 --outliers 1% -o fit.parquet --model model.npz --report report.html",
        "predict model.npz rows.csv -o labelled.csv",
    ):
        subprocess.run([COMMAND, *line.split()], check=True)
    with open("labelled.csv", newline="") as file:
        assert_finds([int(row["cluster"]) for row in csv.DictReader(file)], labels)
    assert "<html" in Path("report.html").read_text()


def estimators():
    X, labels = planted(150, 2)
    for name in fastclust.__all__:
        if hasattr(estimator := getattr(fastclust, name), "_count_parameter"):
            print(" ", name, flush=True)
            model = estimator(3, n_outliers=3, random_state=0).fit(X)
            assert_finds(model.labels_, labels)
            fastclust.save(model, "model.npz")
            np.testing.assert_array_equal(fastclust.load("model.npz").predict(X), model.labels_)


def storage():
    import dask.array
    import dask.dataframe
    import distributed
    import scipy.sparse

    X, labels = planted(3000, 4)
    model = fastclust.KMeans(3, n_outliers=3, random_state=0)
    blocks = dask.array.from_array(X, chunks=(1000, 4))
    assert_finds(model.fit(blocks).labels_, labels)
    frame = dask.dataframe.from_dask_array(blocks, columns=list("abcd"))
    assert_finds(model.fit(frame).labels_, labels)
    with distributed.Client(processes=False, protocol="inproc", dashboard_address=None):
        assert_finds(model.fit(blocks).labels_, labels)
    assert_finds(model.fit(scipy.sparse.csr_array(X)).labels_, labels)


def shipped(all_levels=False):
    """Every kernel came with the install, and no file besides."""
    files = precompile.files(all_levels)
    assert set(files.values()) == set(store.SHIPPED.iterdir()), precompile.missing(all_levels)


def all_levels_shipped():
    shipped(all_levels=True)


def nothing_shipped():
    assert not store.SHIPPED.exists()


def nothing_compiled():
    """Neither this process nor one that it started has added a kernel."""
    assert not store.Entry.announced
    assert not [path for folder in store.folders() for path in folder.glob("*.kernel")]


def cross_compile():
    """Compile the assignment for the level that the environment names, without running it."""
    from fastclust_kernels.assign.hamerly import reassign

    types = reassign.signatures.argument_types(reassign.signatures.variants()[0])
    function = reassign.dispatcher(parallel=False)
    function.compile(types)
    lines = function.inspect_asm(types).splitlines()
    wide = {line.split()[0] for line in lines if "%zmm" in line}
    assert "vfmadd231ps" in wide
    assert ("vpdpwssd" in wide) == levels.TARGET.endswith("vnni"), (levels.TARGET, wide)


if __name__ == "__main__":
    assert Path(fastclust.__file__).is_relative_to(sys.prefix), fastclust.__file__
    for check in sys.argv[1:]:
        print(check, flush=True)
        globals()[check]()
