"""The hardware and software that a figure was measured on, and control of its threads."""

import contextlib
import importlib.metadata
import os
import platform
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numba
import threadpoolctl
from llvmlite import binding

from fastclust_kernels.runtime.threads import threads
from fastclust_kernels.simd.vector import LANES

ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = (
    "numpy", "numba", "llvmlite", "scikit-learn", "scikit-learn-intelex", "faiss-cpu",
    "superkmeans", "bkmeans", "kmedoids", "scikit-fuzzy", "dask-ml",
)  # fmt: skip


def start_threads() -> None:
    """Fix Numba's threading layer before a peer loads TBB, which Numba would then prefer."""
    numba.get_num_threads()


def same_threads_for_all() -> threadpoolctl.threadpool_limits:
    """Give each BLAS and OpenMP library loaded so far as many threads as our kernels have."""
    return threadpoolctl.threadpool_limits(threads())


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    """Run fastclust's kernels on ``count`` threads."""
    before = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)


def git(*arguments: str) -> str | None:
    """The output of a Git command in this repository, or None if it cannot answer."""
    try:
        done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    except FileNotFoundError:
        return None
    return None if done.returncode else done.stdout.strip()


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "absent"


def describe() -> dict[str, Any]:
    pools = [
        f"{Path(pool['filepath']).parent.name}: {pool['internal_api']} "
        f"{pool.get('architecture') or ''} x{pool['num_threads']}".replace("  ", " ")
        for pool in threadpoolctl.threadpool_info()
    ]
    return {
        "processor": f"{platform.machine()} {binding.get_host_cpu_name()}",
        "cores": joblib.cpu_count(),
        "float32 lanes": LANES,
        "threads": f"{threads()} ({numba.threading_layer()})",
        "system": f"{platform.system()}, Python {platform.python_version()}",
        "commit": git("describe", "--always", "--dirty") or "unknown",
        **{package: _version(package) for package in _PACKAGES},
        "OPENBLAS_CORETYPE": os.environ.get("OPENBLAS_CORETYPE", "not set"),
        "thread pools": "; ".join(sorted(pools)),
    }
