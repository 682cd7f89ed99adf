"""A process that times Lloyd iterations with the engine of one source tree.

Run as a script, it answers each line of its input with the CPU seconds of one fit. It imports
nothing else from ``bench``, since the tree may be of another age.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

ENGINE = ("fastclust", "kernels")
SHIPPED = "kernels/fastclust_kernels/compiled"
"""Where a tree looks first for compiled kernels."""


class Timer:
    """One thread's CPU time, which other processes disturb far less than they do wall time."""

    def __init__(self, tree: Path) -> None:
        settings = {
            "PYTHONPATH": os.pathsep.join(
                filter(None, [str(tree), str(tree / "kernels"), os.environ.get("PYTHONPATH")])
            ),
            "NUMBA_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        self._tree = tree
        self._process = subprocess.Popen(
            [sys.executable, "-P", __file__, str(tree)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=os.environ | settings,
        )  # fmt: skip

    def seconds(self, rows: Path, k: int, n_outliers: float) -> float:
        print(json.dumps([str(rows), k, n_outliers]), file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            raise RuntimeError(f"The timer of {self._tree} stopped; its error is above.")
        return float(answer)

    def close(self) -> None:
        with self._process:
            self._process.kill()


def _serve(tree: Path) -> None:
    import fastclust
    import fastclust_kernels

    for package in (fastclust, fastclust_kernels):
        if Path(package.__file__).parents[1] not in (tree, tree / "kernels"):
            sys.exit(f"{package.__file__} was imported in place of the one in {tree}.")

    def fit(X: np.ndarray, k: int, n_outliers: float) -> float:
        model = fastclust.KMeans(k, n_outliers=n_outliers, init=X[:k], max_iter=10, tol=0)
        start = time.process_time()
        model.fit(X)
        return time.process_time() - start

    fit(np.random.default_rng(0).normal(size=(10_000, 4)), 8, 0.01)  # compiles before it is asked
    for line in sys.stdin:
        rows, k, n_outliers = json.loads(line)
        print(fit(np.load(rows), k, n_outliers), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
