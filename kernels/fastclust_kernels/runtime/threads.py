"""How many threads a kernel gets, and what makes a launch safe in any process."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import joblib
import numba
import threadpoolctl

R = TypeVar("R")


class _Process:
    """What a fork must reset."""

    launch = threading.Lock()
    launches_may_overlap = False
    """Numba's workqueue layer aborts on concurrent launches. The first launch picks the layer."""
    forked_from_openmp = False
    """GNU OpenMP kills a forked child that starts threads."""


class _Thread(threading.local):
    serial = False
    shares = 0
    fixed = 0
    """The count within ``at_most``, where launches need not ask for it again."""


_thread = _Thread()


def _after_fork() -> None:
    _Process.launch = threading.Lock()
    with contextlib.suppress(ValueError):  # raised when no thread has started yet
        _Process.forked_from_openmp = numba.threading_layer() == "omp"  # type: ignore[attr-defined]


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


@contextlib.contextmanager
def at_most(count: int = sys.maxsize) -> Iterator[None]:
    """Launch this thread's kernels on no more than ``count`` threads, nor more than are allowed.

    Finding out what is allowed takes longer than a small kernel, so a fit does it once, here.
    """
    if is_serial():
        yield
        return
    count, before = min(count, threads()), _thread.fixed or numba.get_num_threads()
    if count != before:
        numba.set_num_threads(count)
    try:
        with _setting("fixed", count):
            yield
    finally:
        if count != before:
            numba.set_num_threads(before)


def is_serial() -> bool:
    """Whether kernels must run as their serial twins here."""
    return _thread.serial or _Process.forked_from_openmp


@functools.cache
def _surroundings() -> tuple[int, list[Any]]:
    """The cores within a container's quota, and the OpenMP runtimes loaded before Numba's own."""
    runtimes = threadpoolctl.ThreadpoolController().select(user_api="openmp").lib_controllers
    return int(joblib.cpu_count()), runtimes


def _allowed() -> int:
    """The most threads that the process's surroundings allow now.

    ``OMP_NUM_THREADS`` and ``threadpoolctl.threadpool_limits`` lower every OpenMP runtime's count,
    scikit-learn's included. A library that lowers only its own does not limit us.
    """
    cores, runtimes = _surroundings()
    allowed = max([runtime.get_num_threads() for runtime in runtimes], default=cores)
    return min(cores, int(allowed))


def threads() -> int:
    """Return the number of threads that a kernel launched from here would use."""
    return 1 if is_serial() else _thread.fixed or min(_allowed(), int(numba.get_num_threads()))


def shares() -> int:
    """Return the number of parts to divide a launch into. No result may depend on it."""
    return _thread.shares or threads()


def launch(parallel: Callable[..., R], args: tuple[Any, ...]) -> R:
    """Call a parallel kernel on ``threads()`` threads."""
    if not _thread.fixed and _allowed() < numba.get_num_threads():
        with at_most():
            return launch(parallel, args)
    if _Process.launches_may_overlap:
        return parallel(*args)
    with _Process.launch:
        _Process.launches_may_overlap = numba.threading_layer() != "workqueue"  # type: ignore[attr-defined]
        return parallel(*args)
