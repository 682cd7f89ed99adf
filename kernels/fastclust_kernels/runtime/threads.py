"""How many threads a kernel gets, and what makes a launch safe in any process."""

import contextlib
import functools
import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numba
import threadpoolctl

from fastclust_kernels.runtime.load import Load

R = TypeVar("R")

_FORKED_WITHOUT_EXEC = 0x40
"""Linux's ``PF_FORKNOEXEC``, among the flags of a process."""


def _numba_started_openmp() -> bool:
    try:
        return bool(numba.threading_layer() == "omp")  # type: ignore[attr-defined]
    except ValueError:  # no layer has started yet
        return False


def _is_forked() -> bool:
    """Whether this process is a forked copy of another, for forks that no hook of ours saw."""
    try:
        after_name = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return False
    return bool(int(after_name[6]) & _FORKED_WITHOUT_EXEC)


class _Process:
    """What a fork must reset."""

    launch = threading.Lock()
    launches_may_overlap = False
    """Numba's workqueue layer aborts on concurrent launches. The first launch picks the layer."""
    forked_from_openmp = _numba_started_openmp() and _is_forked()
    """GNU OpenMP kills a forked child that starts threads."""
    load = Load()


class _Thread(threading.local):
    serial = False
    shares = 0
    sparing = False
    """Whether the work at hand is too small to share. An inner step may say otherwise."""
    fixed: tuple[int, int] | None = None
    """Within ``at_most``, its count and Numba's own, so that launches need not ask for them."""
    free = sys.maxsize
    """The cores that other processes left free, as of this thread's last kernel."""


_thread = _Thread()


def _after_fork() -> None:
    _Process.launch, _Process.load = threading.Lock(), Load()
    _Process.forked_from_openmp = _numba_started_openmp()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    before = getattr(_thread, name)
    setattr(_thread, name, value)
    try:
        yield
    finally:
        setattr(_thread, name, before)


def serial() -> contextlib.AbstractContextManager[None]:
    """Run this thread's kernels on this thread alone, for callers with their own pool."""
    return _setting("serial", True)


def divided_into(count: int) -> contextlib.AbstractContextManager[None]:
    """Divide this thread's work as for ``count`` threads, however many there are to do it."""
    return _setting("shares", count)


def sparing(is_small: bool) -> contextlib.AbstractContextManager[None]:
    """Say whether the following launches are too short to repay waking other threads."""
    return _setting("sparing", is_small)


def at_most(count: int = sys.maxsize) -> contextlib.AbstractContextManager[None]:
    """Launch this thread's kernels on no more than ``count`` threads, nor more than are allowed.

    Finding out what is allowed takes longer than a small kernel, so a fit does it once, here.
    """
    if _must_be_serial():
        return contextlib.nullcontext()
    allowed, numbas = _counts()
    _thread.free = _Process.load.free_cores()
    return _setting("fixed", (min(count, allowed), numbas))


def _must_be_serial() -> bool:
    return _thread.serial or _Process.forked_from_openmp


def is_serial() -> bool:
    """Whether the next kernel is to run as its serial twin."""
    if _thread.sparing or _must_be_serial():
        return True
    _thread.free = _Process.load.free_cores()
    return _useful() == 1


def control_groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of every group above them, in both versions.

    A container's limits are at the root. Slurm and systemd set theirs on a group further down.
    """
    groups = {"": "/", controller: "/"}  # version 2 has one tree, version 1 one per controller
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text(errors="surrogateescape").splitlines():
            _, controllers, group = line.split(":", 2)
            groups |= dict.fromkeys(controllers.split(","), group)
    for tree in ("", controller):
        path = Path(groups[tree].lstrip("/"))
        yield from (Path("/sys/fs/cgroup", tree, folder) for folder in (path, *path.parents))


def cores() -> int:
    """Return the number of cores that this process may use, within every CPU quota above it."""
    limits = [int(joblib.cpu_count())]
    for folder in control_groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                words = " ".join((folder / name).read_text() for name in names).split()
                quota, period = map(int, words)
                if quota > 0:
                    limits.append(math.ceil(quota / period))
    return min(limits)


def _omp_num_threads(runtimes: list[Any]) -> int:
    """The limit that ``OMP_NUM_THREADS`` sets for this process, or else ``sys.maxsize``.

    The runtimes alone cannot tell, since Numba overwrites the count of its own when it starts.
    Nor can the variable: Dask sets it late, for its workers. So it holds unless there are
    runtimes that Numba left alone, and none of them follows it.
    """
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    if not outermost.isdecimal() or not (asked := int(outermost)):
        return sys.maxsize
    counts = [runtime.get_num_threads() for runtime in runtimes]
    left_alone = len(counts) - _numba_started_openmp()
    return asked if asked in counts or left_alone <= 0 else sys.maxsize


@functools.cache
def _surroundings() -> tuple[int, list[Any]]:
    """The most threads for the whole process, and the OpenMP runtimes loaded so far."""
    runtimes = threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers
    return min(cores(), _omp_num_threads(runtimes)), runtimes


def _allowed() -> int:
    """The most threads that the process's surroundings allow now.

    ``threadpoolctl.threadpool_limits`` lowers every OpenMP runtime's count, scikit-learn's
    included. A library that lowers only its own does not limit us.
    """
    most, runtimes = _surroundings()
    allowed = max([runtime.get_num_threads() for runtime in runtimes], default=most)
    return min(most, int(allowed))


def _counts() -> tuple[int, int]:
    """The threads that are allowed, and the number that Numba is set to."""
    if _thread.fixed:
        return _thread.fixed
    allowed = _allowed()  # first, since asking Numba starts its runtime, which knows no limit
    numbas = int(numba.get_num_threads())
    return min(allowed, numbas), numbas


def threads() -> int:
    """Return the most threads that a kernel launched from here may use."""
    return 1 if _must_be_serial() else _counts()[0]


def _useful() -> int:
    return 1 if _thread.sparing else min(threads(), _thread.free)


def shares() -> int:
    """Return the number of parts to divide a launch into. No result may depend on it.

    It follows the load of the machine, so it may change whenever a kernel is called.
    """
    return _thread.shares or _useful()


def launch(parallel: Callable[..., R], args: tuple[Any, ...]) -> R:
    """Call a parallel kernel, or one that calls such by address, on the threads that are useful."""
    allowed, numbas = _counts()
    if (count := min(allowed, _thread.free)) != numbas:
        numba.set_num_threads(count)
    try:
        if _Process.launches_may_overlap:
            return parallel(*args)
        with _Process.launch:
            _Process.launches_may_overlap = numba.threading_layer() != "workqueue"  # type: ignore[attr-defined]
            return parallel(*args)
    finally:
        if count != numbas:
            numba.set_num_threads(numbas)
