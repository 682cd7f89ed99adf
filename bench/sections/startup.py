"""What a new user waits for: installs of the last commit, outside the checkout, and first fits."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bench import datasets
from bench.harness.machine import ROOT, git
from bench.harness.report import Absent, Chart, Part, Row, Table, Target
from bench.harness.timing import geometric_mean
from fastclust_kernels.runtime.precompile import copy_stored

_PROBE = ROOT / "bench" / "harness" / "first_use.py"
_INHERITED_BY_MISTAKE = ("PYTHONPATH", "NUMBA_CACHE_DIR", "FASTCLUST_PRECOMPILE", "MAKEFLAGS")
_FIT = """
import numpy
from {} import KMeans
KMeans(8, random_state=0).fit(numpy.random.default_rng(0).normal(size=(20_000, 4)))
"""


class _Run(NamedTuple):
    seconds: float
    cpu: float
    output: str

    def row(self, what: str) -> Row:
        return {"what": what, "seconds": self.seconds, "CPU seconds": self.cpu}


def _run(folder: Path, *command: str | Path, **settings: str) -> _Run:
    """Run a command that sees no kernel stored on this machine. pip keeps its downloads."""
    clean = {name: value for name, value in os.environ.items() if name not in _INHERITED_BY_MISTAKE}
    downloads = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pip")
    clean.setdefault("PIP_CACHE_DIR", str(downloads))
    clean["XDG_CACHE_HOME"] = str(folder / "cache")
    start, before = time.perf_counter(), os.times()
    done = subprocess.run(
        command, cwd=folder, env=clean | settings, check=True, stdout=subprocess.PIPE, text=True
    )
    cpu = sum(os.times()[2:4]) - sum(before[2:4])
    return _Run(time.perf_counter() - start, cpu, done.stdout)


def _install(folder: Path, requirement: str) -> _Run:
    folder.mkdir()
    _run(folder, sys.executable, "-m", "venv", "env")
    return _run(folder, folder / "env/bin/pip", "install", "--quiet", requirement)


def _use(folder: Path, program: str, *arguments: str | Path, **settings: str) -> _Run:
    """Run a program of an install with an empty home."""
    with tempfile.TemporaryDirectory() as home:
        empty = {"HOME": home, "XDG_CACHE_HOME": home}
        return _run(folder, folder / "env" / "bin" / program, *arguments, **empty, **settings)


def _table(folder: Path) -> Path:
    """The 344 penguins, or without the real sets as many generated rows."""
    if (penguins := datasets.SHARED / "tables" / "penguins_raw.csv").is_file():
        return penguins
    rows = datasets.planted(344, 4, 3, 3).X
    np.savetxt(folder / "rows.csv", rows, "%.3f", ",", header="a,b,c,d", comments="")
    return folder / "rows.csv"


def _first_use(source: str, folder: Path, repeats: int) -> Iterator[Part]:
    explore = _use(folder, "fastclust", "explore", _table(folder), "--quiet")
    fits = json.loads(_use(folder, "python", "-P", _PROBE, "first_fits").output)
    slowest = sorted(fits, key=lambda row: -row["seconds"])[:5]
    yield Table(f"From {source}: first fit less second, the slowest 5 of {len(fits)}", slowest)
    yield Target(f"From {source}: first fit beyond a second, s", slowest[0]["seconds"], "<=", 1)
    yield Target(f"From {source}: fits that compiled", sum(r["compiled"] for r in fits), "<=", 0)

    codes = [_FIT.format(module) for module in ("fastclust", "sklearn.cluster")]
    runs = [_use(folder, "python", "-c", code) for code in codes * repeats]
    ours, theirs = min(runs[0::2]), min(runs[1::2])
    rows = [
        ours.row("import and fit 20,000 x 4"),
        theirs.row("the same with scikit-learn"),
        explore.row("first explore of 344 rows"),
    ]
    yield Table(f"From {source}: whole processes", rows, Chart("what", "seconds"))
    ratio = ours.seconds / theirs.seconds
    yield Target(f"From {source}: import and first fit, over scikit-learn's", ratio, "<=", 1.5)
    yield Target(f"From {source}: first explore, s", explore.seconds, "<=", 6)


def _clone(folder: Path) -> Path:
    if git("clone", "--quiet", str(ROOT), str(folder)) is None:
        raise Absent("this is no Git repository")
    return folder


def _from_wheel(scratch: Path, repeats: int) -> Iterator[Part]:
    clone = _clone(scratch / "source")
    copy_stored(scratch / "store" / "fastclust", all_levels=True)  # the build is not timed
    settings = {"FASTCLUST_PRECOMPILE": "all", "NUMBA_CACHE_DIR": str(scratch / "store")}
    _run(scratch, sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", clone, **settings)
    (wheel,) = scratch.glob("*.whl")
    yield Target(f"MB of {wheel.name}", wheel.stat().st_size / 1e6, "<", 25)
    _install(folder := scratch / "wheel", f"{wheel}[cli]")
    yield from _first_use("the wheel", folder, repeats)
    rows = json.loads(_use(folder, "python", "-P", _PROBE, "speeds", NUMBA_NUM_THREADS="1").output)
    yield Table("CPU seconds on one thread: shipped code, and code for this processor", rows)
    ratio = geometric_mean(row["ratio"] for row in rows)
    yield Target("Shipped code's time over the host's own", ratio, "<=", 1.03)


def _from_source(scratch: Path, repeats: int) -> Iterator[Part]:
    demo = _run(_clone(scratch / "demo"), "make", "demo", f"PYTHON={sys.executable}")
    yield Table("With pip's install of the dependencies", [demo.row("make demo in a fresh clone")])
    yield Target("make demo in a fresh clone, s", demo.seconds, "<=", 65)
    url = f"fastclust[cli] @ git+file://localhost{_clone(scratch / 'remote')}"
    install = _install(scratch / "git", url)
    yield Table("With the dependencies", [install.row("pip install from a git URL")])
    yield from _first_use("a git URL", scratch / "git", repeats)


def startup(options: Namespace) -> Iterator[Part]:
    for measure in (_from_wheel, _from_source):
        with tempfile.TemporaryDirectory() as scratch:
            yield from measure(Path(scratch), options.repeats)
